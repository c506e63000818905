"""One line of a cross-check: what was compared, the largest difference and the most allowed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

# Relative. R stops iterating at a change in deviance of 1e-8, which fixes about six digits.
EXACT = 1e-6
# Relative, for weights that rest on a separated fit, where R's last steps are rounding noise.
SEPARATED = 1e-4


class Check(NamedTuple):
    """Some values, compared."""

    scenario: str
    method: str
    what: str
    values: int
    difference: float
    limit: float
    unit: str  # "relative", "people", "cells" or "standard errors"
    where: str = ""  # of the largest difference

    @property
    def agrees(self) -> bool:
        """Whether the difference is within the limit. NaN is not."""
        return bool(self.difference <= self.limit)


def relative(ours: np.ndarray, theirs: np.ndarray, floor: np.ndarray | float = 0) -> np.ndarray:
    """Differences as shares of the larger size, or of `floor`. A NaN on one side only is inf."""
    size = np.maximum(np.maximum(np.abs(ours), np.abs(theirs)), floor)
    with np.errstate(invalid="ignore"):
        apart = np.abs(ours - theirs) / size
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(same, 0, np.where(np.isnan(apart), np.inf, apart))


def largest(
    cell: tuple[str, str], what: str, apart: pd.Series, limit: float, unit: str = "relative"
) -> Check:
    """The check of labelled differences."""
    worst = int(np.argmax(apart.to_numpy()))
    difference = float(apart.iloc[worst])
    where = str(apart.index[worst]) if difference else ""
    return Check(*cell, what, len(apart), difference, limit, unit, where)


def by_term(coefficients: pd.DataFrame) -> pd.Series:
    """A table of coefficients as estimates labelled "model: term"."""
    return coefficients.estimate.set_axis(coefficients.model + ": " + coefficients.term)
