"""The Gibbs-like sampler of chained equations (van Buuren and Groothuis-Oudshoorn 2011).

It draws in mice's order: by iteration, then chain, then column. A sweep is one iteration.

All chains share one design matrix, and each writes its values into it in turn. A model starts from
the cross-products of that matrix, of which only the part that imputation changes is summed again.
"""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name

import numpy as np

from pybridge.base.compiled import compiled
from pybridge.base.progress import progress
from pybridge.engines.predictors import MIN_EIGENVALUE, MIN_VARIANCE, contrasts, independent
from pybridge.engines.protocol import LEFT_OUT, Chains, Draws, Event, Imputer
from pybridge.engines.python.algebra import cholesky, cross_products
from pybridge.engines.python.stream import Stream
from pybridge.engines.python.target import Target

_MANY_ROWS = 16  # of incomplete columns, from which it pays to keep totals over everyone


def sample_chains(chains: Chains, m: int, iterations: int, seed: int) -> Draws:
    """mice's chained equations: the last sweep of each of m chains."""
    return _sweeps(chains, m, [iterations], seed)


def sample_one_chain(chains: Chains, m: int, iterations: int, seed: int) -> Draws:
    """m tables from one chain, with a burn-in of `iterations` sweeps and a thinning of two.

    They are not independent, so they suit an estimate from all of them, and not Rubin's rules.
    """
    return _sweeps(chains, 1, range(iterations, iterations + 2 * m, 2), seed)


def _sweeps(chains: Chains, count: int, kept: Sequence[int], seed: int) -> Draws:
    """The tables of `count` chains, after each of the `kept` numbers of sweeps."""
    stream = Stream(seed)
    design = _Design(chains)
    targets = [design.target(chains, j) for j in design.incomplete]
    draws = {j: _draw_function(imputer) for j, imputer in enumerate(chains.imputers) if imputer}
    cells, tables = {}, []
    for target in targets:
        pool = chains.values[:, target.column]
        pool = np.resize(pool[~np.isnan(pool)], max(len(pool) - len(target.recipients), 2))
        picks = stream.sample(len(pool), count * len(target.recipients))
        cells[target.column] = pool[picks].reshape(count, -1)

    left_out = {target.column: set[int]() for target in targets}
    moments = {target.column: np.empty((2, kept[-1], count)) for target in targets}
    with progress("Imputing", kept[-1] * count) as advance:
        for sweep in range(1, kept[-1] + 1):
            for chain in range(count):
                if count > 1 or sweep == 1:
                    for target in targets[1:]:  # the first is about to be drawn anew
                        design.write(target, cells[target.column][chain])
                for target in targets:
                    design.sum_donors(target)
                    rows = _usable(target)
                    if rows is not target.predictors:
                        left_out[target.column].update(np.setdiff1d(target.predictors, rows))
                    drawn = draws[target.column](target, rows, stream)
                    cells[target.column][chain] = drawn
                    design.write(target, cells[target.column][chain])
                advance(1)
            for j, drawn in cells.items():
                _record_moments(drawn, moments[j], sweep - 1)
            if sweep in kept[:-1]:
                tables.append({j: drawn.copy() for j, drawn in cells.items()})
    events = [
        Event(j, LEFT_OUT, tuple(sorted({design.owners[row] for row in rows})))
        for j, rows in left_out.items()
        if rows
    ]
    events += [Event(t.column, warning) for t in targets for warning in sorted(t.warnings)]
    cells = {j: np.vstack([t[j] for t in (*tables, cells)]) for j in cells}
    return Draws(cells, tuple(events), moments)


@compiled
def _record_moments(drawn: np.ndarray, moments: np.ndarray, sweep: int) -> None:
    for chain, values in enumerate(drawn):
        moments[0, sweep, chain] = values.mean()
        moments[1, sweep, chain] = values.var() * len(values) / (len(values) - 1)


def _draw_function(imputer: Imputer) -> Callable[[Target, np.ndarray, Stream], np.ndarray]:
    """A bundled imputer's function, or a user's behind the same signature."""
    if isinstance(function := imputer.draw, str):
        return resolve_name(function)

    def draw(target: Target, rows: np.ndarray, stream: Stream) -> np.ndarray:
        x = target.x[rows[1:]].T
        return np.asarray(
            function(target.values, x[target.donors], x[target.recipients], stream.generator())
        )

    return draw


class _Design:
    """One row per design column: the intercept, the complete columns, then the incomplete ones."""

    def __init__(self, chains: Chains) -> None:
        missing = np.isnan(chains.values).any(axis=0)
        self.incomplete = [j for j, one in enumerate(chains.imputers) if one and missing[j]]
        complete = [
            j for j in range(len(missing)) if not missing[j] and chains.predictors[:, j].any()
        ]
        self.owners = [-1]  # each row's column
        self.first: dict[int, int] = {}  # each column's first row
        self.coding: dict[int, np.ndarray] = {}  # per category, its rows; empty for a number
        for j in complete + self.incomplete:
            levels = chains.levels[j]
            coding = contrasts(levels, chains.ordered[j]) if levels else np.empty((0, 1))
            imputer = chains.imputers[j]
            if levels and imputer and imputer.name == "pmm":  # which regresses the codes themselves
                coding = np.column_stack([coding, np.arange(levels)])
            self.first[j], self.coding[j] = len(self.owners), np.ascontiguousarray(coding)
            self.owners += [j] * coding.shape[1]
        self.fixed = self.first[self.incomplete[0]]  # the number of rows that never change
        self.x = np.ones((len(self.owners), len(chains.values)))
        everyone = np.arange(len(chains.values))
        for j, first in self.first.items():
            _write(self.x, first, self.coding[j], everyone, np.nan_to_num(chains.values[:, j]))
        self.scratch = np.empty((len(self.x), len(self.x)))  # shared by the narrow models
        self.totals: np.ndarray | None = None

    def target(self, chains: Chains, j: int) -> Target:
        """Column j, ready to be imputed."""
        missing = np.isnan(chains.values[:, j])
        is_donor = ~missing & ~chains.absent[:, j]
        predictors = [0]
        for k in np.flatnonzero(chains.predictors[j]).tolist():
            predictors += range(self.first[k], self.first[k] + max(chains.levels[k] - 1, 1))
        gram = self.scratch
        if 2 * len(predictors) > len(self.x):  # or else it is narrow, and sums its own rows afresh
            gram = np.empty_like(gram)
            cross_products(self.x, is_donor.astype(float), 0, gram)
            if self.totals is None and len(self.x) - self.fixed >= _MANY_ROWS:
                self.totals = self.x @ self.x.T
        return Target(
            column=j,
            levels=chains.levels[j],
            x=self.x,
            gram=gram,
            predictors=np.array(predictors),
            response=self.first[j] + self.coding[j].shape[1] - 1,
            is_donor=is_donor.astype(float),
            donors=np.flatnonzero(is_donor),
            values=chains.values[is_donor, j],
            recipients=np.flatnonzero(missing),
            shift=chains.shifts[j][missing] if j in chains.shifts else 0.0,
        )

    def write(self, target: Target, values: np.ndarray) -> None:
        """Put one chain's values in the target's missing cells."""
        first, coding = self.first[target.column], self.coding[target.column]
        _write(self.x, first, coding, target.recipients, values)
        if self.totals is not None:
            for row in range(first, first + coding.shape[1]):
                self.totals[row] = self.totals[:, row] = self.x @ self.x[row]

    def sum_donors(self, target: Target) -> None:
        """Bring the target's cross-products up to date, by the shortest way."""
        if target.gram is self.scratch:
            rows = np.append(target.predictors, target.response)
            sums = np.empty((len(rows), len(rows)))
            cross_products(self.x[rows], target.is_donor, 0, sums)
            target.gram[np.ix_(rows, rows)] = sums
        elif self.totals is None or 3 * len(target.donors) < 2 * self.x.shape[1]:
            cross_products(self.x, target.is_donor, self.fixed, target.gram)
        else:
            others = self.x.compress(target.is_donor == 0, axis=1)
            np.subtract(self.totals, others @ others.T, out=target.gram)


@compiled
def _write(
    x: np.ndarray, first: int, coding: np.ndarray, people: np.ndarray, values: np.ndarray
) -> None:
    for row in range(coding.shape[1]):
        for k in range(len(people)):
            x[first + row, people[k]] = coding[int(values[k]), row] if len(coding) else values[k]


def _usable(target: Target) -> np.ndarray:
    """The target's predictors, less any that are constant or collinear among its donors."""
    rows = target.predictors
    if _clearly_independent(target.gram, rows):
        return rows
    moments = target.gram[np.ix_(rows, rows)]
    centred = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / moments[0, 0]
    kept = independent(centred / max(moments[0, 0] - 1, 1), MIN_EIGENVALUE)
    return rows if len(kept) == len(centred) else np.r_[0, rows[1:][kept]]


@compiled
def _clearly_independent(gram: np.ndarray, rows: np.ndarray) -> bool:
    """Whether `independent` would keep every predictor, shown without finding eigenvalues.

    No eigenvalue exceeds a matrix's Frobenius norm, and all exceed t if subtracting t from the
    diagonal leaves a matrix that Cholesky's method can factor.
    """
    size, count = len(rows) - 1, gram[0, 0]
    means, scales = np.empty(size), np.empty(size)
    for i in range(size):
        means[i] = gram[0, rows[i + 1]] / count
        squares = gram[rows[i + 1], rows[i + 1]] - count * means[i] * means[i]
        if not squares > MIN_VARIANCE * count:
            return False
        scales[i] = 1 / np.sqrt(squares)
    correlation, norm = np.empty((size, size)), 0.0
    for i in range(size):
        for j in range(size):
            product = gram[rows[i + 1], rows[j + 1]] - count * means[i] * means[j]
            correlation[i, j] = product * scales[i] * scales[j]
            norm += correlation[i, j] * correlation[i, j]
    for i in range(size):
        correlation[i, i] -= MIN_EIGENVALUE * np.sqrt(norm)
    return len(cholesky(correlation, np.arange(size), 0.0)) == size
