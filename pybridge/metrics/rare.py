"""Counts of people by level, and the arms and labels that reach the minimum cell size."""

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.profile import Profile
from pybridge.privacy.suppression import count_levels


def level_counts(table: Profile) -> list[np.ndarray]:
    """Per variable, the people at each level. It is empty for a number."""
    return [
        count_levels(v, cells)
        for v, cells in zip(table.schema.variables, table.ordered, strict=True)
    ]


def common_arms(real: Profile) -> list[tuple[int, str]]:
    """The code and label of each arm of three or more real people, control first."""
    schema = real.schema
    labels = schema.variables[schema.arm].levels
    codes = np.flatnonzero(real[level_counts][schema.arm] >= MIN_CELL_SIZE).tolist()
    return [(k, str(labels[k])) for k in sorted(codes, key=lambda k: k != schema.control)]


def rare_label_shares(real: Profile) -> np.ndarray:
    """Per variable, the share of values that are a rare label. A generator may omit them."""
    return np.array([n[n < MIN_CELL_SIZE].sum() / max(n.sum(), 1) for n in real[level_counts]])
