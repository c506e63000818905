"""Cell suppression and recoding of what falls below the minimum cell size.

Before a fit, a rare label is merged into common ones. On a page it is masked or pooled as "other",
and a small count is withheld.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.trial.schema import Schema, Variable
from pybridge.trial.trial import Trial

SMALL_COUNT, WITHHELD = f"<{MIN_CELL_SIZE}", "·"  # as a page shows them


def is_small_cell(counts: np.ndarray | int) -> np.ndarray:
    """Which counts are below the minimum cell size. A zero describes nobody, so it is not."""
    return np.greater(counts, 0) & np.less(counts, MIN_CELL_SIZE)


def count_levels(variable: Variable, codes: np.ndarray) -> np.ndarray:
    """The people at each level of a variable. It is empty for a number."""
    if not variable.discrete:
        return np.zeros(0, int)
    return np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(variable.levels))


def merge_rare_labels(variable: Variable, codes: np.ndarray) -> tuple[Variable, np.ndarray]:
    """Recode rare labels: to the nearest common level or, if unordered, in proportion to size.

    Returns the variable with its common levels alone, and the new codes.
    """
    counts = count_levels(variable, codes)
    kept = np.flatnonzero(counts >= MIN_CELL_SIZE)
    nearest = np.abs(np.arange(len(counts))[:, None] - kept).argmin(axis=1)
    merged, rare = nearest[codes], counts[codes] < MIN_CELL_SIZE
    if variable.kind != "ordinal" and isinstance(variable.levels[0], str):
        commonest = np.argsort(-counts[kept], kind="stable")
        shares = np.cumsum(counts[kept][commonest]) / counts[kept].sum()
        merged[rare] = commonest[np.searchsorted(shares, np.linspace(0, 1, rare.sum(), False))]
    return variable.keeping(kept), merged


def rare_labels(trial: Trial) -> np.ndarray:
    """A mask of the baseline cells whose unordered label `merge_rare_labels` replaces."""
    rare = np.zeros(trial.values.shape, dtype=bool)
    for j in trial.schema.having("baseline"):
        variable, codes = trial.schema.variables[j], trial.values[:, j]
        if variable.kind == "categorical":
            small = is_small_cell(count_levels(variable, codes))
            rare[:, j] = np.isin(codes, np.flatnonzero(small))
    return rare


def mask_rare_labels(trial: Trial) -> Schema:
    """The schema with a placeholder for each rare label, so that no later step can print one."""
    schema, variables, events = trial.schema, [], trial.schema.events
    for variable, codes in zip(schema.variables, trial.values.T, strict=True):
        both = enumerate(zip(variable.levels, count_levels(variable, codes), strict=True))
        levels = tuple(label if n >= MIN_CELL_SIZE else f"(rare {k + 1})" for k, (label, n) in both)
        if variable.role in ("event", "outcome"):
            renamed = zip(variable.levels, levels, strict=True)
            events = tuple(new for old, new in renamed if old in schema.events)
        variables.append(replace(variable, levels=levels))
    return replace(schema, variables=tuple(variables), events=events)


def pool_rare_levels(
    levels: Sequence[object], counts: np.ndarray, most: int
) -> tuple[list[str], np.ndarray]:
    """The `most` commonest labels and "(other)" for the rest, and each level's index among them."""
    common = (counts >= MIN_CELL_SIZE).sum()
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(most, common)])
    index = np.full(len(levels), len(shown))
    index[shown] = np.arange(len(shown))
    return [str(levels[k]) for k in shown] + ["(other)"] * (len(shown) < len(levels)), index


def format_counts(counts: np.ndarray) -> list[str]:
    """Counts as "n (%)", with primary and complementary cell suppression.

    A small cell is withheld. If it is the only one, so is the next smallest, or the total would
    give it away.
    """
    small, total = is_small_cell(counts), max(counts.sum(), 1)
    texts = [
        SMALL_COUNT if hide else f"{n:,} ({n / total:.0%})"
        for n, hide in zip(counts, small, strict=True)
    ]
    others = np.flatnonzero(counts >= MIN_CELL_SIZE)
    if small.sum() == 1 and len(others):
        texts[others[counts[others].argmin()]] = WITHHELD
    return texts
