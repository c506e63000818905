"""A replica, with the list of what it matches and how closely."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.results import Result
from pybridge.regression.likelihoods import maximize
from pybridge.synth.replica.regressions import RegressionTarget
from pybridge.synth.replica.sampling import matched_statistics
from pybridge.synth.replica.targets import ArmEffect, Coefficient, Statistic, Targets
from pybridge.trial.decode import decode
from pybridge.trial.schema import Schema

_DISPERSION = {"linear": "residual variance", "poisson": "overdispersion"}
_COLUMNS = ["group", "statistic", "real", "replica", "difference_se"]


class ReplicaResult(Result):
    """What the replicas of one table and of linked tables share."""

    _matched: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """A row per matched statistic, in order of priority."""
        return self._matched.copy()

    def summary(self) -> pd.DataFrame:
        """Per group of statistics: their number, and the median and worst difference."""
        groups = self._matched.difference_se.abs().groupby(self._matched.group, sort=False)
        table = groups.agg(statistics="size", median="median", worst="max").round(2)
        return table.reset_index().rename(columns={"group": "matched"})

    def _headline(self, people: int, also: str = "") -> str:
        return (
            f"A replica of {people:,} people, which matches {also}{len(self._matched)} statistics."
            "\nDifferences are in standard errors, from the real trial after disclosure control."
        )


class Replica(ReplicaResult):
    """Synthetic people on whom the real trial's analyses come out as they did.

    `Model.replica` returns it. `table` is the synthetic trial. `to_frame()` lists each matched
    statistic: its real value after disclosure control, its value in the replica, and their
    difference in real standard errors.

    Examples
    --------
    >>> trial = pybridge.data("lalonde")
    >>> replica = pybridge.fit(trial, seed=1).replica(seed=1)
    >>> len(replica.table) == len(trial)
    True
    >>> list(replica.to_frame())
    ['group', 'statistic', 'real', 'replica', 'difference_se']
    """

    def __init__(
        self,
        schema: Schema,
        targets: Targets,
        observed: np.ndarray,
        complete: np.ndarray,
        complete_table: bool,
    ) -> None:
        self._schema, self._targets, self._complete_table = schema, targets, complete_table
        self._tables = observed, complete

    @cached_property
    def table(self) -> pd.DataFrame:
        """The synthetic trial, in the real one's shape."""
        return decode(self._schema, self._tables[self._complete_table])

    def headline(self) -> str:
        """The replica's size, and how many statistics it matches."""
        return self._headline(len(self._tables[0]), "the arms' shares and ")

    @cached_property
    def _matched(self) -> pd.DataFrame:
        statistics = matched_statistics(self._targets, len(self._tables[0]))
        return pd.DataFrame(self._compared(statistics), columns=_COLUMNS)

    def _compared(self, statistics: Sequence[Statistic]) -> Iterator[tuple[Any, ...]]:
        schema, targets = self._schema, self._targets
        people, refitted = sum(targets.arm_sizes), {}
        for statistic, spread in zip(statistics, targets.spreads, strict=False):
            if isinstance(statistic, ArmEffect):
                found = statistic.by.effects(schema, self._tables[0])[statistic.contrast, 0]
                name, values, error = statistic.name, (statistic.value, found), statistic.error
            elif isinstance(statistic, Coefficient):
                real = targets.analyses[statistic.analysis]
                if statistic.analysis not in refitted:
                    refitted[statistic.analysis] = self._refit(real)
                (beta, dispersion, share), k = refitted[statistic.analysis], statistic.column
                if k is None:
                    what = _DISPERSION.get(real.analysis.family, "share with an event")
                    values, error = (real.dispersion, dispersion), spread / share / np.sqrt(people)
                else:
                    what = real.analysis.columns[k - 1].name
                    values, error = (real.coefficients[k], beta[k]), real.errors[k]
                name = f"{real.analysis.name}: {what}"
            else:
                cells = statistic.cells(schema, self._tables[statistic.complete], {})
                seen = ~np.isnan(cells)
                values = statistic.value, cells[seen].mean() if seen.any() else np.nan
                name, error = statistic.name, spread / max(seen.mean(), 1e-9) / np.sqrt(people)
            yield statistic.group, name, *values, (values[1] - values[0]) / error

    def _refit(self, real: RegressionTarget) -> tuple[np.ndarray, float, float]:
        """The replica's coefficients and dispersion, and the share of people analysed."""
        values = self._tables[real.analysis.complete]
        rows = real.analysis.rows(self._schema, values)
        if not rows.used.any():
            return np.nan * real.coefficients, np.nan, 1.0
        likelihood = rows.likelihood(np.ones(len(values)))
        beta = maximize(likelihood, rows.x, real.precision * len(values), real.coefficients)
        return beta, float(rows.dispersion(beta).mean()), float(rows.used.mean())
