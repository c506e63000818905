"""The design matrix of chained equations, which all chains share and write their values into.

A model starts from the cross-products of that matrix, of which only the part that imputation
changes is summed again.
"""

from dataclasses import replace

import numpy as np

from pybridge.base.compiled import compiled
from pybridge.engines.predictors import contrasts
from pybridge.engines.protocol import Chains
from pybridge.engines.python.algebra import cross_products
from pybridge.engines.python.target import Target

_MANY_ROWS = 16  # of incomplete columns, from which it pays to keep totals over everyone
_NUMBER = np.empty((0, 1))  # the coding of a column without levels


class ChainDesign:
    """One row per design column: the intercept, the complete columns, then the incomplete ones."""

    def __init__(self, chains: Chains, values: np.ndarray | None = None) -> None:
        """`values` are other rows than those of `chains`, to be laid out in the same way."""
        self.chains, where = chains, chains.imputed
        self.missing = np.isnan(chains.values if values is None else values)
        imputed = sorted(set(chains.sequence))
        used = chains.predictors[imputed].any(axis=0)
        complete = [j for j in np.flatnonzero(used).tolist() if j not in imputed]
        # A missing value that is never imputed keeps its row out of each model that it predicts.
        unfilled = (self.missing & ~where).any(axis=0) if values is None else np.zeros_like(used)
        self.has_unfilled = bool(unfilled[complete + imputed].any())
        self.owners = [-1]  # each row's column
        self.first: dict[int, int] = {}  # each column's first row
        self.coding: dict[int, np.ndarray] = {}  # per category, its rows; empty for a number
        for j in complete + imputed:
            levels, imputer = chains.levels[j], chains.imputers[j]
            coding = contrasts(levels, chains.ordered[j]) if levels else _NUMBER
            if levels and imputer and (imputer.name == "pmm" or chains.as_mice):
                coding = np.column_stack([coding, np.arange(levels)])  # the codes as a response
            self.first[j], self.coding[j] = len(self.owners), np.ascontiguousarray(coding)
            self.owners += [j] * coding.shape[1]
        self.fixed = self.first[imputed[0]]  # the number of rows that never change
        self.x = np.empty((len(self.owners), len(self.missing)))
        self.x[0], everyone = 1, np.arange(len(self.missing))
        for j, first in self.first.items():
            cells = (chains.values if values is None else values)[:, j].copy()
            empty = np.nan if self.has_unfilled else 0.0
            _write(self.x, first, self.coding[j], everyone, cells, empty)
        self.scratch = np.empty((len(self.x), len(self.x)))  # shared by the narrow models
        self.totals: np.ndarray | None = None

    def target(self, j: int) -> Target:
        """Column j, ready to be imputed."""
        chains, cells = self.chains, self.chains.values[:, j]
        observed = ~self.missing[:, j] & ~chains.absent[:, j]
        is_donor = observed if chains.ignore is None else observed & ~chains.ignore
        donors, weights, predictors = is_donor.nonzero()[0], is_donor.astype(float), [0]
        for k in chains.predictors[j].nonzero()[0].tolist():
            predictors += range(self.first[k], self.first[k] + max(chains.levels[k] - 1, 1))
        gram = self.scratch
        if 2 * len(predictors) > len(self.x) and not self.has_unfilled:  # or else it sums afresh
            gram = np.empty_like(gram)
            cross_products(self.x, weights, 0, gram)
            if self.totals is None and len(self.x) - self.fixed >= _MANY_ROWS:
                self.totals = self.x @ self.x.T
        recipients, classes = chains.imputed[:, j].nonzero()[0], donors[:0]
        if levels := chains.levels[j]:
            order = np.argsort(chains.sorted_as[j]) if j in chains.sorted_as else np.arange(levels)
            classes = order[np.bincount(cells[observed].astype(int), minlength=levels)[order] > 0]
        return Target(
            chains=chains,
            column=j,
            levels=levels,
            x=self.x,
            fixed=self.fixed,
            gram=gram,
            predictors=np.array(predictors),
            response=self.first[j] + self.coding[j].shape[1] - 1,
            is_donor=weights,
            donors=donors,
            values=cells[donors],
            recipients=recipients,
            classes=classes,
            shift=chains.shifts[j][recipients] if j in chains.shifts else 0.0,
        )

    def without_missing_predictors(self, target: Target) -> Target:
        """The target with only those donors and recipients whose predictors all have a value."""
        known = ~np.isnan(self.x[target.predictors]).any(axis=0)
        stay = known[target.donors]
        return replace(
            target,
            is_donor=target.is_donor * known,
            donors=target.donors[stay],
            values=target.values[stay],
            recipients=target.recipients[known[target.recipients]],
        )

    def write(self, j: int, people: np.ndarray, values: np.ndarray) -> None:
        """Put one chain's values in these cells of column j."""
        first, coding = self.first[j], self.coding[j]
        _write(self.x, first, coding, people, values, np.nan)
        if self.totals is not None:
            for row in range(first, first + coding.shape[1]):
                self.totals[row] = self.totals[:, row] = self.x @ self.x[row]

    def sum_donors(self, target: Target) -> None:
        """Bring the target's cross-products up to date, by the shortest way."""
        if target.gram is self.scratch or self.has_unfilled:
            rows = np.append(target.predictors, target.response)
            sums = np.empty((len(rows), len(rows)))
            x = np.nan_to_num(self.x[rows]) if self.has_unfilled else self.x[rows]
            cross_products(x, target.is_donor, 0, sums)
            target.gram[np.ix_(rows, rows)] = sums
        elif self.totals is None or 3 * len(target.donors) < 2 * self.x.shape[1]:
            cross_products(self.x, target.is_donor, self.fixed, target.gram)
        else:
            others = self.x.compress(target.is_donor == 0, axis=1)
            np.subtract(self.totals, others @ others.T, out=target.gram)


@compiled
def _write(
    x: np.ndarray,
    first: int,
    coding: np.ndarray,
    people: np.ndarray,
    values: np.ndarray,
    empty: float,
) -> None:
    for row in range(coding.shape[1]):
        for k in range(len(people)):
            value = values[k]
            if np.isnan(value):
                value = empty
            elif len(coding):
                value = coding[int(value), row]
            x[first + row, np.uint64(people[k])] = value
