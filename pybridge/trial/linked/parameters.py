"""Parameters that a formula gives from others: totals, ratios, and changes over time.

A formula names parameters of the same occasion, and columns of the person's row. `ALB@previous`
is the value at the visit before, and `ALB@baseline` the last one by the start of follow-up.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, listing, suggest
from pybridge.table.cleaning import numbers_of
from pybridge.table.column import Column
from pybridge.table.expressions import parse
from pybridge.trial.linked.spec import Measures

PREVIOUS, BASELINE = "@previous", "@baseline"
_MOST_REPLICATES = 6


def parameter_name(label: Any) -> str:
    """A parameter's label as a formula writes it."""
    return f"{label:g}" if isinstance(label, float) else str(label)


def is_replicate_number(cells: pd.Series) -> bool:
    """Whether a column could number the few replicates of a measurement, as of a triplicate ECG."""
    return bool(cells.dtype == float and cells.dropna().isin(range(_MOST_REPLICATES + 1)).all())


def parameter_in(name: str) -> str:
    """The parameter that a name in a formula reads."""
    return name.removesuffix(PREVIOUS).removesuffix(BASELINE)


@dataclass(frozen=True)
class ParameterValues:
    """Each parameter's values on occasions that are in the order of people and of time."""

    values: Mapping[str, np.ndarray]
    person: np.ndarray
    time: np.ndarray  # since the start; NaN if unknown
    people: pd.DataFrame

    def evaluate(self, formula: str, wanted: np.ndarray) -> np.ndarray:
        """The formula's value on the wanted occasions."""
        expression = parse(formula)
        read = [self._column(name, wanted) for name in expression.names if self._has(name)]
        cells = np.column_stack([np.empty((len(wanted), 0)), *(cells for _, cells in read)])
        result = expression.evaluate([column for column, _ in read], cells)
        return np.where(wanted, result.round(10) + 0.0, np.nan)

    def read(self, name: str, wanted: np.ndarray) -> np.ndarray:
        """A parameter's values.

        The previous one skips the visits, such as unscheduled ones, at which no change is wanted,
        but for the first.
        """
        if name in self.values:
            return self.values[name]
        cells = pd.Series(self.values[parameter_in(name)])
        first = cells.notna() & (cells.notna().groupby(self.person).cumsum() == 1)
        if name.endswith(BASELINE):
            early = cells.where(first | (self.time <= 0))
            return early.groupby(self.person).transform("last").to_numpy()
        latest = cells.where(first | wanted).groupby(self.person).ffill()
        return latest.groupby(self.person).shift().to_numpy()

    def _has(self, name: str) -> bool:
        return name in self.values or parameter_in(name) in self.values or name in self.people

    def _column(self, name: str, wanted: np.ndarray) -> tuple[Column, np.ndarray]:
        if name in self.values or name not in self.people:
            return Column(name, "continuous"), self.read(name, wanted)
        cells = self.people[name]
        if cells.dtype.kind != "O":
            return Column(name, "continuous"), numbers_of(cells)[self.person]
        codes, labels = pd.factorize(cells)
        column = Column(name, "categorical", tuple(labels.tolist()))
        return column, np.where(codes < 0, np.nan, codes)[self.person]


def formula_problems(
    name: str, stated: Measures, table: pd.DataFrame, people: pd.DataFrame
) -> Iterator[str]:
    """What is wrong with a table's `formulas`."""
    place, parents = f"[tables.{name}.formulas]", {}
    labels = table[stated.parameter].dropna().unique() if stated.parameter else ()
    values = {parameter_name(label): np.zeros(0) for label in labels}
    nobody = ParameterValues(values, np.zeros(0, int), np.zeros(0), people)
    for parameter, text in stated.formulas.items():
        if parameter not in values:
            yield f"{place}: there is no parameter {parameter!r}. {suggest(parameter, values)}"
        try:
            nobody.evaluate(text, np.zeros(0, bool))
            parents[parameter] = [parameter_in(parent) for parent in parse(text).names]
        except InputError as error:
            yield f"{place} {parameter}: {error}"
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        yield f"{place}: {listing(error.args[1][1:])} would come from itself. Remove a formula."
