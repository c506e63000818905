"""What fewer than three real people have: never shown, and never asked of a synthetic table."""

import numpy as np
from msgspec.structs import replace

from pybridge.metrics.profile import Profile
from pybridge.synth.release import CROWD
from pybridge.trial.schema import Schema


def level_counts(table: Profile) -> list[np.ndarray]:
    """Per variable, the people at each level. It is empty for a number."""
    return [
        np.bincount(cells.astype(int), minlength=len(v.levels)) if v.discrete else np.zeros(0, int)
        for v, cells in zip(table.schema.variables, table.ordered, strict=True)
    ]


def unreleased_shares(real: Profile) -> np.ndarray:
    """Per variable, the share of values that are a rare label. A generator may omit them."""
    return np.array([n[n < CROWD].sum() / max(n.sum(), 1) for n in real[level_counts]])


def without_rare_labels(real: Profile) -> Schema:
    """The schema with a placeholder for each rare label, so that no later step can print one."""
    schema, variables, events = real.schema, [], real.schema.events
    for variable, counts in zip(schema.variables, real[level_counts], strict=True):
        both = enumerate(zip(variable.levels, counts, strict=True))
        levels = tuple(label if n >= CROWD else f"(rare {k + 1})" for k, (label, n) in both)
        if variable.role in ("event", "outcome"):
            renamed = zip(variable.levels, levels, strict=True)
            events = tuple(new for old, new in renamed if old in schema.events)
        variables.append(replace(variable, levels=levels))
    return replace(schema, variables=tuple(variables), events=events)
