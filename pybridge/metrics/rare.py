"""What fewer than three real people have: never shown, and never asked of a synthetic table."""

import numpy as np
from msgspec.structs import replace
from scipy.special import stdtrit

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.notes import Note
from pybridge.metrics.profile import Profile
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

_FAR = 6  # standard deviations of the other values
_BY_CHANCE = 1e-4  # that a normal value lies so far from a handful of others


def level_counts(table: Profile) -> list[np.ndarray]:
    """Per variable, the people at each level. It is empty for a number."""
    return [
        np.bincount(cells.astype(int), minlength=len(v.levels)) if v.discrete else np.zeros(0, int)
        for v, cells in zip(table.schema.variables, table.ordered, strict=True)
    ]


def common_arms(real: Profile) -> list[tuple[int, str]]:
    """The code and label of each arm of three or more real people, control first."""
    schema = real.schema
    labels = schema.variables[schema.arm].levels
    codes = np.flatnonzero(real[level_counts][schema.arm] >= MIN_CELL_SIZE).tolist()
    return [(k, str(labels[k])) for k in sorted(codes, key=lambda k: k != schema.control)]


def unreleased_shares(real: Profile) -> np.ndarray:
    """Per variable, the share of values that are a rare label. A generator may omit them."""
    return np.array([n[n < MIN_CELL_SIZE].sum() / max(n.sum(), 1) for n in real[level_counts]])


def without_rare_labels(real: Profile) -> Schema:
    """The schema with a placeholder for each rare label, so that no later step can print one."""
    schema, variables, events = real.schema, [], real.schema.events
    for variable, counts in zip(schema.variables, real[level_counts], strict=True):
        both = enumerate(zip(variable.levels, counts, strict=True))
        levels = tuple(label if n >= MIN_CELL_SIZE else f"(rare {k + 1})" for k, (label, n) in both)
        if variable.role in ("event", "outcome"):
            renamed = zip(variable.levels, levels, strict=True)
            events = tuple(new for old, new in renamed if old in schema.events)
        variables.append(replace(variable, levels=levels))
    return replace(schema, variables=tuple(variables), events=events)


def without_extremes(trial: Trial, step: str) -> Trial:
    """The trial with any lone extreme moved to the nearest other value.

    One or two values far from the rest of their arm decide its mean and SD, from which a reader
    could work them out. The notes name the variables.
    """
    schema, values, notes = trial.schema, trial.values.copy(), []
    arm = values[:, schema.arm]
    groups = [np.arange(len(arm)), *(np.flatnonzero(arm == k) for k in np.unique(arm))]
    for variable, cells, given in zip(schema.variables, values.T, trial.values.T, strict=True):
        if variable.discrete:
            continue
        for people in groups:
            seen = people[~np.isnan(cells[people])]
            cells[seen] = _pulled_in(cells[seen], 10.0**-variable.decimals)
        if not np.array_equal(cells, given, equal_nan=True):
            message = "in means and effects, a lone extreme counts as the nearest other value"
            notes.append(Note(step, variable.name, message))
    return Trial.from_values(schema, values, tuple(notes))


def pulled_in_alike(other: Trial, real: Trial, pulled: Trial) -> Trial:
    """Another table, clipped wherever `without_extremes` made `pulled` of the real one.

    A copy of a real extreme then counts as the real one does. Any other extreme counts in full.
    """
    values, arm = other.values.copy(), real.schema.arm
    for j in (real.schema.index(note.column) for note in pulled.notes):
        for code in np.unique(real.values[:, arm]):
            ours, theirs = real.values[:, arm] == code, values[:, arm] == code
            given, kept = real.values[ours, j], pulled.values[ours, j]
            low = np.nanmin(kept) if (kept > given).any() else -np.inf
            high = np.nanmax(kept) if (kept < given).any() else np.inf
            values[theirs, j] = values[theirs, j].clip(low, high)
    return Trial.from_values(other.schema, values)


def _pulled_in(cells: np.ndarray, unit: float) -> np.ndarray:
    if len(cells) <= MIN_CELL_SIZE:
        return cells
    by_distance = cells[np.argsort(np.abs(cells - np.median(cells)))]
    for count in range(min(MIN_CELL_SIZE - 1, len(cells) - MIN_CELL_SIZE), 0, -1):
        rest, far = by_distance[:-count], by_distance[-count:]
        # The last is the distance at which one value adds a quarter to the variance.
        reach = max(_FAR, -stdtrit(len(rest) - 1, _BY_CHANCE), np.sqrt(len(rest)) / 2)
        pulled = far.clip(rest.min(), rest.max())
        decisive = np.abs(far - rest.mean()) > reach * max(rest.std(ddof=1), unit)
        if (decisive & (np.abs(far - pulled) > np.ptp(rest))).all():  # and not just a long tail
            return cells.clip(rest.min(), rest.max())
    return cells
