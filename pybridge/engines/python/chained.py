"""The Gibbs-like sampler of chained equations (van Buuren and Groothuis-Oudshoorn 2011).

It draws in mice's order: by iteration, then chain, then column. A sweep is one iteration.
"""

from collections.abc import Callable, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from pybridge.base.compiled import summing
from pybridge.base.errors import InputError, MethodError
from pybridge.base.progress import progress
from pybridge.engines.protocol import LEFT_OUT, Chains, Draws, Event, Imputer, OutsideModel
from pybridge.engines.python.collinearity import usable
from pybridge.engines.python.design import ChainDesign
from pybridge.engines.python.regression_imputers import RandomDraw
from pybridge.engines.python.stream import seeded
from pybridge.engines.python.target import ColumnModel, Target
from pybridge.engines.python.variates import generator, normals
from pybridge.engines.python.warm_logit import MOST_CLASSES, WarmLogit

Fitter = Callable[[Target, np.ndarray, np.ndarray], ColumnModel]


def sample_chains(chains: Chains, m: int, iterations: int, seed: int) -> Draws:
    """mice's chained equations: the last sweep of each of m chains."""
    return _sweeps(chains, m, [iterations], seed, {})


def sample_one_chain(chains: Chains, m: int, iterations: int, seed: int) -> Draws:
    """m tables from one chain, with a burn-in of `iterations` sweeps and a thinning of two.

    They are not independent, so they suit an estimate from all of them, and not Rubin's rules.
    R has no such sampler, so its logistic models need not take R's steps.
    """
    warm: dict[int, Fitter] = {
        j: WarmLogit(draws_coefficients=imputer.name == "logreg")
        for j, imputer in enumerate(chains.imputers)
        if imputer and imputer.name in ("logreg", "polyreg") and not imputer.outside
        if chains.levels[j] <= MOST_CLASSES
    }
    return _sweeps(chains, 1, range(iterations, iterations + 2 * m, 2), seed, warm)


def _sweeps(
    chains: Chains, count: int, kept: Sequence[int], seed: int, fitters: dict[int, Fitter]
) -> Draws:
    """The tables of `count` chains, after each of the `kept` numbers of sweeps.

    `fitters` stand in for some columns' imputers.
    """
    if name := next((c.name for c in chains.imputers if c and c.only_in_r), None):
        raise InputError(f"Only the R engine has the imputer {name!r}.")
    stream = seeded(seed) if chains.stream is None else chains.stream.copy()
    sampler, tables = _Sampler(chains, stream), []
    sampler.fitters |= fitters
    if chains.start is None:
        cells = {j: sampler.start(j, count) for j in chains.sequence}
    else:
        cells = {j: drawn.copy() for j, drawn in chains.start.items()}
    moments = {j: np.empty((2, kept[-1], count)) for j in cells}
    with progress("Imputing", kept[-1] * count) as advance:
        for sweep in range(1, kept[-1] + 1):
            for chain in range(count):
                if count > 1 or sweep == 1:
                    for j, drawn in cells.items():
                        sampler.write(j, drawn[chain])
                for j in chains.sequence:
                    cells[j][chain] = sampler.visit(j)
                    sampler.write(j, cells[j][chain])
                advance(1)
            for j, drawn in cells.items():
                _record_moments(drawn, moments[j], sweep - 1)
            if sweep in kept[:-1]:
                tables.append({j: drawn.copy() for j, drawn in cells.items()})
    cells = {j: np.vstack([t[j] for t in (*tables, cells)]) for j in cells} if tables else cells
    return Draws(cells, sampler.events(), moments, stream)


class _Sampler:
    """The table as the current chain has it, and one step of that chain."""

    def __init__(self, chains: Chains, stream: np.ndarray) -> None:
        self.chains, self.stream, self.design = chains, stream, ChainDesign(chains)
        self.targets = {j: self.design.target(j) for j in dict.fromkeys(chains.sequence)}
        self.fitters = {j: fitter(one) for j, one in enumerate(chains.imputers) if one and one.draw}
        self.left_out = {j: set[int]() for j in self.targets}
        self.values = chains.values.copy(order="F") if chains.passive else None
        # An observed value that is imputed as well still predicts the others as it was observed.
        missing = {j: self.design.missing[t.recipients, j] for j, t in self.targets.items()}
        self.overimputed = {j: cells for j, cells in missing.items() if not cells.all()}

    def start(self, j: int, count: int) -> np.ndarray:
        """Each chain's first values of column j: drawn from those observed, if there are any."""
        chains, target = self.chains, self.targets[j]
        known = ~self.design.missing[:, j]
        pool = chains.values[known if chains.ignore is None else known & ~chains.ignore, j]
        size = count * len(target.recipients)
        if not len(pool) and not target.levels:
            return normals(self.stream, size).reshape(count, -1)
        model = RandomDraw(pool if len(pool) else np.arange(float(target.levels)))
        return model.draw(target.x, np.empty(size), self.stream).reshape(count, -1)

    def write(self, j: int, drawn: np.ndarray) -> None:
        """Put the recipients' values into the table."""
        people = self.targets[j].recipients
        if j in self.overimputed:
            people, drawn = people[self.overimputed[j]], drawn[self.overimputed[j]]
        self.design.write(j, people, drawn)
        if self.values is not None:
            self.values[people, j] = drawn
            self.design.has_unfilled |= bool(np.isnan(drawn).any())  # a formula may give no value

    def visit(self, j: int) -> np.ndarray:
        """New values for the recipients of column j. NaN where a predictor has no value."""
        target = self.targets[j]
        if self.values is not None and (passive := self.chains.passive.get(j)):
            drawn = passive.compute(self.values[np.ix_(target.recipients, passive.parents)])
        elif self.design.has_unfilled:
            able = self.design.without_missing_predictors(target)
            drawn = np.full(len(target.recipients), np.nan)
            if len(able.recipients):
                drawn[np.isin(target.recipients, able.recipients)] = self._draw(able)
        else:
            drawn = self._draw(target)
        return drawn.clip(*self.chains.bounds[j]) if j in self.chains.bounds else drawn

    def _draw(self, target: Target) -> np.ndarray:
        if not len(target.donors):
            raise MethodError(
                "A column has no observed value in the rows that its model can use. Leave the "
                "columns that are not imputed out of its predictors, or ignore fewer rows."
            )
        self.design.sum_donors(target)
        rows = usable(target)
        if len(rows) < len(target.predictors):
            self.left_out[target.column] |= set(target.predictors.tolist()) - set(rows.tolist())
        model = self.fitters[target.column](target, rows, self.stream)
        return model.draw(target.x, target.recipients, self.stream)

    def events(self) -> tuple[Event, ...]:
        """The predictors that were ever left out, and what the imputers reported."""
        events = [
            Event(j, LEFT_OUT, tuple(sorted({self.design.owners[row] for row in rows})))
            for j, rows in sorted(self.left_out.items())
            if rows
        ]
        said = (Event(j, text) for j, t in self.targets.items() for text in sorted(t.warnings))
        return (*events, *said)


class _OutsideDraw(NamedTuple):
    rows: np.ndarray
    model: OutsideModel

    def draw(self, x: np.ndarray, people: np.ndarray, stream: np.ndarray) -> np.ndarray:
        return np.asarray(self.model(x[np.ix_(self.rows, people)].T, generator(stream)))

    def pick(self, x: np.ndarray, people: np.ndarray, u: np.ndarray) -> np.ndarray:
        rows, seeds = x[np.ix_(self.rows, people)].T, (u * 2**52).astype(int)
        drawn = map(self.model, rows[:, None], map(np.random.default_rng, seeds))
        return np.concatenate([np.asarray(value) for value in drawn])


_bundled = cache(resolve_name)


def fitter(imputer: Imputer) -> Fitter:
    """A bundled imputer's function, or a user's behind the same signature."""
    if isinstance(function := imputer.draw, str):
        return _bundled(function)

    def fit(target: Target, rows: np.ndarray, stream: np.ndarray) -> ColumnModel:
        x = target.x[np.ix_(rows[1:], target.donors)].T
        return _OutsideDraw(rows[1:], function(target.values, x, generator(stream)))

    return fit


@summing
def _record_moments(drawn: np.ndarray, moments: np.ndarray, sweep: int) -> None:
    for chain in range(len(drawn)):
        count = total = squares = 0.0
        for k in range(drawn.shape[1]):
            known = not np.isnan(drawn[chain, k])
            count, total = count + known, total + (drawn[chain, k] if known else 0.0)
        for k in range(drawn.shape[1]):
            square = (drawn[chain, k] - total / count) ** 2
            squares += 0.0 if np.isnan(square) else square
        moments[0, sweep, chain] = total / count
        moments[1, sweep, chain] = squares / (count - 1) if count > 1 else np.nan
