"""Follow-up by arm: means at each visit, and Kaplan–Meier curves."""

import numpy as np

from pybridge.analysis.estimates import Z
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts
from pybridge.privacy.summaries import mean_and_sd, round_steps, survival_curve
from pybridge.table.spec import Label

_SURVIVAL_STEPS = 60


def tracked_level(real: Profile, j: int) -> Label | None:
    """The level whose share stands for a discrete variable: the second of two, or the commonest."""
    counts = real[level_counts][j]
    if not len(counts):
        return None
    second = len(counts) == 2 and counts[1] >= MIN_CELL_SIZE
    return real.schema.variables[j].levels[1 if second else counts.argmax()]


def visit_means(table: Profile, variables: list[int], arm: int, level: Label | None) -> np.ndarray:
    """(3, variables): an arm's means, or its shares at `level`, with their 95% limits.

    A mean that would describe one or two people is NaN.
    """
    cells = table.columns[variables][:, table.columns[table.schema.arm] == arm]
    if level is not None:
        levels = [table.schema.variables[j].levels for j in variables]
        codes = np.array([own.index(level) if level in own else np.nan for own in levels])[:, None]
        cells = np.where(np.isnan(cells + codes), np.nan, cells == codes)
    means, sds = np.array([mean_and_sd(row) for row in cells]).T
    half_width = Z * sds / np.sqrt(np.maximum((~np.isnan(cells)).sum(axis=1), 1))
    return np.array([means, means - half_width, means + half_width])


def arm_survival(table: Profile, arm: int) -> tuple[np.ndarray, np.ndarray]:
    """An arm's Kaplan–Meier curve, as times and shares, on round times of the real table."""
    schema = table.schema
    (j,) = schema.having("time")
    times = table.real.ordered[j]
    grid = round_steps(0, times[-MIN_CELL_SIZE:][0] if len(times) else 1, _SURVIVAL_STEPS)
    event = schema.happened(table.trial.values)
    rows = (table.columns[schema.arm] == arm) & table.seen[j] & ~np.isnan(event)
    return survival_curve(table.columns[j, rows], event[rows], grid)
