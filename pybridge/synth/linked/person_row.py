"""The tables that have one row per person, as one table for the generator, and back.

Follow-up enters as its start and its length. Any other date enters as its distance from the start
or the end, whichever it keeps closer to, so the dates of one person move together.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_TRIAL_SIZE
from pybridge.base.documents import Document
from pybridge.table.cleaning import levels_of, numbers_of
from pybridge.table.dates import from_seconds
from pybridge.table.expressions import quote
from pybridge.table.spec import ColumnSpec
from pybridge.trial.linked.follow_up import FollowUp
from pybridge.trial.linked.spec import LinkedSpec, People
from pybridge.trial.schema import Schema
from pybridge.trial.spec import Spec
from pybridge.trial.trial import Trial

START, LENGTH = "start of follow-up", "follow-up"
_AT_CUTOFF, TO_CUTOFF = "followed to the cutoff", "days to the cutoff"
_PAST_CUTOFF = 0.05  # of people, were their follow-up independent of their start: then there is one

Anchor = Literal["start", "end", "length"]


class SourceColumn(Document):
    """A column of a people table, and how it follows from the generator's variable."""

    table: str
    column: str
    variable: str
    dtype: str  # NumPy's kind: f for numbers, M for dates, m for times of day, O for labels
    anchor: Anchor | None = None  # the variable is the distance from this time
    after_start: bool = False
    before_end: bool = False

    def cells(self, schema: Schema, values: np.ndarray, times: FollowUp) -> Any:
        """The clean column of these people."""
        numbers = np.full(len(values), np.nan)
        if self.variable in schema.names:
            j = schema.index(self.variable)
            variable = schema.variables[j]
            if self.dtype == "O":
                codes = np.nan_to_num(values[:, j], nan=-1).astype(int)
                labels = pd.Categorical.from_codes(codes, pd.Index(variable.levels, dtype=object))
                return labels.remove_categories([""] * ("" in variable.levels))
            numbers = variable.numbers(values[:, j])
            numbers = numbers if variable.discrete else numbers.round(variable.decimals)
        if self.anchor:
            low = times.start if self.after_start else -np.inf
            high = _time(times, "end") if self.before_end else np.inf
            numbers = np.clip(numbers + _time(times, self.anchor), low, high).round(6)
        if self.dtype == "M":
            return np.datetime64(0, "s") + from_seconds(numbers * 86400)
        return from_seconds(numbers * 60) if self.dtype == "m" else numbers


@dataclass
class PersonRow:
    """The generator's table, as it is put together."""

    spec: LinkedSpec
    times: FollowUp

    def __post_init__(self) -> None:
        start, length = self.times.start, np.nan_to_num(self.times.length, posinf=0)
        dates = np.datetime64(0, "s") + from_seconds(start * 86400) if self.times.dated else start
        self.cells: dict[str, Any] = {START: dates, LENGTH: length}
        self.stated = {LENGTH: ColumnSpec("continuous", min=0)} if np.ptp(length) else {}
        self.baseline, self.columns, self.flags = [START], list[SourceColumn](), dict[bytes, str]()

    def add_table(self, name: str, table: pd.DataFrame) -> None:
        """Add the source columns of a table that has a row per person, or lacks some people."""
        spec, stated, main = self.spec, self.spec.tables[name], name == self.spec.people
        assert isinstance(stated, People)
        everybody = np.arange(len(self.times.start))
        having = np.isin(everybody, table[spec.id])
        self.flags = {}
        when = self._flag(has_name(name), having, bool(stated.baseline))
        table = table.set_index(spec.id).reindex(everybody)
        for column in dict.fromkeys((*[spec.arm] * main, *stated.structure, *stated.modelled)):
            cells, variable = table[column], column if main else f"{name}.{column}"
            source = SourceColumn(name, column, variable, cells.dtype.kind)
            early = column in (*stated.baseline, stated.start)
            given = stated.columns.get(column, ColumnSpec())
            given = given if main else replace(given, when=when, after=None)
            if main:
                bound = {stated.end: "end", stated.start: "start"}.get(column)
            if (main and bound) or (source.dtype == "M" and self.times.dated):
                source, cells, given = self._anchored(source, cells, early, bound if main else None)
            elif source.dtype == "m":
                cells, given = pd.Series(numbers_of(cells)), ColumnSpec(when=given.when)
            elif source.dtype == "O" and column != spec.arm:
                given = with_blank_level(cells[having], given)
            self.columns.append(source)
            if cells.count() >= MIN_CELL_SIZE:
                self.cells[variable], self.stated[variable] = cells.array, given
                self.baseline += [variable] * early

    def add_cutoff(self) -> float | None:
        """The day on which the study ended, if those who started late were followed for less."""
        start, length = self.times.start, self.times.length
        if not (self.times.dated and np.isfinite(length).all() and len(start) >= MIN_TRIAL_SIZE):
            return None
        end = start + length
        latest = np.sort(end)[-2 - MIN_CELL_SIZE : -2]  # but for the two extremes
        cutoff = float(np.ceil(latest.mean()))
        passing = 1 - np.searchsorted(np.sort(length), cutoff - start, "right") / len(start)
        near = cutoff - end <= np.ptp(np.percentile(start, [25, 75])) / 4
        if passing.mean() < _PAST_CUTOFF + 2 / len(start) or near.sum() < 2 * MIN_CELL_SIZE:
            return None
        when = self._flag(_AT_CUTOFF, near, early=False)
        self.cells[TO_CUTOFF] = np.where(near, np.maximum(cutoff - end, 0), np.nan)
        self.stated[TO_CUTOFF] = ColumnSpec("continuous", min=0, when=when)
        return cutoff

    def _flag(self, name: str, having: np.ndarray, early: bool) -> str | None:
        """A condition for who has something. Its variable is added, unless there is one."""
        if having.all():
            return None
        name = self.flags.setdefault(having.tobytes(), name)
        if name not in self.cells:
            self.cells[name] = having.astype(float)
        self.baseline += [name] * (early and name not in self.baseline)
        return f"{quote(name)} == 1" if having.any() else None

    def _anchored(
        self, source: SourceColumn, cells: pd.Series, early: bool, bound: str | None
    ) -> tuple[SourceColumn, pd.Series, ColumnSpec]:
        """A time as a distance. Whether somebody has it is drawn first, as for a date of death."""
        times, numbers = self.times, numbers_of(cells)
        seen = ~np.isnan(numbers)
        if seen.sum() < MIN_CELL_SIZE or (source.dtype == "M" and not times.dated):
            return source, cells, ColumnSpec()
        options: list[Anchor] = ["start"]
        if bound == "end":
            options = ["end" if (source.dtype == "M") == times.dated else "length"]
        elif not early and np.isfinite(times.length).all():
            options.append("end")
        distances = {anchor: (numbers - _time(times, anchor)).round(6) for anchor in options}
        anchor = min(options, key=lambda anchor: np.nanmean(np.abs(distances[anchor])))
        x, inside = distances[anchor], not (early or bound)
        source = replace(
            source,
            anchor=anchor,
            after_start=inside and bool((numbers < times.start).sum() < MIN_CELL_SIZE),
            before_end=inside and bool((numbers > _time(times, "end")).sum() < MIN_CELL_SIZE),
        )
        given = ColumnSpec(when=self._flag(has_name(source.variable), seen, early))
        if np.ptp(x[seen]):
            low, high = (0 if (sign * x[seen] >= 0).all() else None for sign in (1, -1))
            given = replace(given, min=low, max=high)
        return source, pd.Series(x), given

    def trial(self) -> Trial:
        """After the arm come labels such as a disposition, then follow-up, numbers and flags."""
        frame, spec = pd.DataFrame(self.cells), self.spec
        later = [name for name in frame if name not in (*self.baseline, spec.arm)]
        levels = {name: frame[name].nunique(dropna=False) for name in later}

        def rank(name: str) -> int:
            labels = frame[name].dtype.kind == "O" or levels[name] <= 3
            if name in (_AT_CUTOFF, LENGTH):
                return 1 + (name == LENGTH)
            return 3 if not labels or name == TO_CUTOFF else 0 if levels[name] > 2 else 4

        keys = Spec(
            spec.arm,
            control=spec.control,
            baseline=tuple(self.baseline),
            secondary=tuple(sorted(later, key=rank)),
            columns=self.stated,
        )
        return Trial(frame, keys)


def with_blank_level(cells: pd.Series, given: ColumnSpec) -> ColumnSpec:
    """An empty label is an answer, as in a flag or a reason for stopping."""
    if given.type == "ordinal" or given.levels or given.when:
        return given
    levels = ("", *levels_of(cells)[0]) if cells.isna().any() else None
    return replace(given, type="categorical", levels=levels)


def has_name(name: str) -> str:
    """The variable that says who has a date, or a row in a table."""
    return f"has {name}"


def _time(times: FollowUp, anchor: Anchor) -> np.ndarray:
    return {"start": times.start, "end": times.start + times.length, "length": times.length}[anchor]
