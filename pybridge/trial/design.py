"""Design matrices: main effects of variables, with an intercept."""

from collections.abc import Sequence

import numpy as np

from pybridge.base.documents import Document
from pybridge.trial.schema import Variable


class Term(Document, array_like=True):
    """One column of a design. It is 0 wherever its variable is empty."""

    variable: int
    level: int | None = None  # the indicator of this level, instead of the value
    seen: bool = False  # the indicator that the variable is not empty, instead of the value

    def name(self, variables: Sequence[Variable]) -> str:
        """As tables of coefficients show it: `age`, `arms=1` or `seen(cd420)`."""
        variable = variables[self.variable]
        if self.seen:
            return f"seen({variable.name})"
        if self.level is None:
            return variable.name
        return f"{variable.name}={variable.levels[self.level]}"


def main_effects(
    variables: Sequence[Variable], values: np.ndarray, predictors: Sequence[int]
) -> tuple[Term, ...]:
    """The terms for `predictors` on these rows.

    A variable V with empty cells enters as seen(V) and seen(V)·V. The reference level is the
    lowest that these rows have, and a level that they lack gets no term.
    """
    terms = []
    for j in predictors:
        cells = values[:, j]
        empty = np.isnan(cells)
        if empty.all():
            continue
        if empty.any():
            terms.append(Term(j, seen=True))
        if variables[j].discrete:
            present = np.flatnonzero(np.bincount(cells[~empty].astype(int)))
            terms += [Term(j, int(level)) for level in present[1:]]
        else:
            terms.append(Term(j))
    return tuple(terms)


def design(terms: Sequence[Term], values: np.ndarray) -> np.ndarray:
    """The matrix of an intercept and the terms, stored column by column."""
    x = np.empty((len(values), len(terms) + 1), order="F")
    x[:, 0] = 1
    for k, term in enumerate(terms, start=1):
        cells = values[:, term.variable]
        if term.seen:
            x[:, k] = ~np.isnan(cells)
        elif term.level is None:
            x[:, k] = np.where(np.isnan(cells), 0, cells)
        else:
            x[:, k] = cells == term.level
    return x
