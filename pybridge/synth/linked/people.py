"""The model of a person's row: the default generator, on the tables that have one row each.

Follow-up enters as its start and its length. Any other date enters as its distance from the start
or the end, whichever it keeps closer to, so the dates of one person move together.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.generator import Generator
from pybridge.synth.linked.lives import Lives
from pybridge.synth.methods.calibrated import calibrated
from pybridge.synth.plan import GenerationPlan, TrainingData
from pybridge.table.cleaning import levels_of, numbers_of
from pybridge.table.dates import from_seconds
from pybridge.table.design import MOST_LEVELS, common_levels, round_centres
from pybridge.table.expressions import quote
from pybridge.table.labels import plain
from pybridge.table.spec import ColumnSpec, Label
from pybridge.trial.linked.follow_up import FollowUp
from pybridge.trial.linked.spec import LinkedSpec, People, Tables
from pybridge.trial.schema import Schema
from pybridge.trial.spec import Spec
from pybridge.trial.trial import Trial

START, LENGTH = "start of follow-up", "follow-up"
_MAX_SCORE = 4.0  # SDs from its mean, at which a predictor is capped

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


class Predictor(Document):
    """A standardized number, or the indicator of a level. It is 0 where the value is missing."""

    name: str
    variable: int
    level: int | None = None
    centre: float = 0.0
    scale: float = 1.0

    def cells(self, values: np.ndarray) -> np.ndarray:
        """Its value for each person."""
        cells = values[:, self.variable]
        if self.level is not None:
            return (cells == self.level).astype(float)
        return np.nan_to_num((cells - self.centre) / self.scale).clip(-_MAX_SCORE, _MAX_SCORE)


class PeopleModel(Document):
    """The generator of people, and what turns its rows into tables and into `Lives`."""

    fitted: FittedModel
    columns: tuple[SourceColumn, ...]
    predictors: tuple[Predictor, ...]
    dated: bool
    followed: bool  # some table tells how long
    labels: tuple[tuple[str, Label], ...] = ()  # of derived columns, which are predictors too

    @property
    def notes(self) -> tuple[Note, ...]:
        """What was decided in the fit."""
        return self.fitted.notes

    def follow_up(self, values: np.ndarray) -> FollowUp:
        """The follow-up of people whom the generator drew."""
        schema = self.fitted.schema
        start, length = (
            schema.variables[j].numbers(values[:, j]) for j in map(schema.index, (START, LENGTH))
        )
        return FollowUp(start, length if self.followed else length + np.inf, self.dated)

    def tables(self, values: np.ndarray, spec: LinkedSpec) -> Tables:
        """The source tables of people whom the generator drew."""
        schema, times, tables = self.fitted.schema, self.follow_up(values), {}
        for name in spec.of_kind("people"):
            own = {
                x.column: x.cells(schema, values, times) for x in self.columns if x.table == name
            }
            table = pd.DataFrame({spec.id: np.arange(len(values))} | own)
            if _has(name) in schema.names:
                j = schema.index(_has(name))
                table = table[schema.variables[j].numbers(values[:, j]) == 1]
            tables[name] = table.reset_index(drop=True)
        return tables

    def lives(self, values: np.ndarray, people: pd.DataFrame, times: FollowUp) -> Lives:
        """The people with these encoded rows, whose completed table is `people`."""
        schema = self.fitted.schema
        code = values[:, schema.arm].astype(int)
        arm = np.where(code == schema.control, 0, code + (code < schema.control))
        predictors = {x.name: x.cells(values) for x in self.predictors}
        predictors |= {f"{x}={label}": (people[x] == label) * 1.0 for x, label in self.labels}
        return Lives(people, arm, times.start, times.length, pd.DataFrame(predictors, people.index))


def fit_people(
    sources: Tables, people: pd.DataFrame, spec: LinkedSpec, times: FollowUp, seed: int
) -> tuple[PeopleModel, np.ndarray]:
    """The model, and the real people's encoded rows after disclosure control."""
    row = _Row(spec, times)
    for name in spec.of_kind("people"):
        row.add_table(name, sources[name])
    generator = Generator(row.trial())
    fitted, released = generator.fit(_without_replica, seed).fitted, generator.released
    followed = bool(np.isfinite(times.length).all())
    model = PeopleModel(fitted, (*row.columns,), (*_predictors(released),), times.dated, followed)
    derived = people.drop(columns=list(sources[spec.people]))
    labels = _derived_labels(derived, model.lives(released.values, people, times))
    return replace(model, labels=tuple(labels)), released.values


def _without_replica(data: TrainingData, seed: int) -> GenerationPlan:
    return dataclasses.replace(calibrated(data, seed), replicable=False)


@dataclass
class _Row:
    """The generator's table as it is put together."""

    spec: LinkedSpec
    times: FollowUp

    def __post_init__(self) -> None:
        start, length = self.times.start, np.nan_to_num(self.times.length, posinf=0)
        dates = np.datetime64(0, "s") + from_seconds(start * 86400) if self.times.dated else start
        self.cells: dict[str, Any] = {START: dates, LENGTH: length}
        self.stated = {LENGTH: ColumnSpec("continuous", min=0)} if np.ptp(length) else {}
        self.baseline, self.columns = [START], list[SourceColumn]()

    def add_table(self, name: str, table: pd.DataFrame) -> None:
        spec, stated, main = self.spec, self.spec.tables[name], name == self.spec.people
        assert isinstance(stated, People)
        everybody = np.arange(len(self.times.start))
        having = np.isin(everybody, table[spec.id])
        when = self._flag(_has(name), having, bool(stated.baseline))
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

    def _flag(self, name: str, having: np.ndarray, early: bool) -> str | None:
        """Add a variable that says who has something, and return that as a condition."""
        if having.all():
            return None
        self.cells[name] = having.astype(float)
        self.baseline += [name] * early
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
        given = ColumnSpec(when=self._flag(_has(source.variable), seen, early))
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
            return 1 if name == LENGTH else 2 if not labels else 0 if levels[name] > 2 else 3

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


def _predictors(released: Trial) -> Iterator[Predictor]:
    schema = released.schema
    for j, (variable, cells) in enumerate(zip(schema.variables, released.values.T, strict=True)):
        cells = cells[~np.isnan(cells)]
        if j == schema.arm or not len(cells) or not np.ptp(cells):
            continue
        if variable.kind in ("binary", "categorical"):
            common = common_levels(cells, np.ones(len(cells)), MIN_CELL_SIZE)
            for k in sorted(common, key=lambda k: -(cells == k).sum())[1:]:
                yield Predictor(f"{variable.name}={variable.levels[k]}", j, k)
        else:
            centre, scale = round_centres(np.array([cells.mean(), cells.std()]), cells.std())
            yield Predictor(variable.name, j, None, float(centre), float(scale))


def _derived_labels(people: pd.DataFrame, lives: Lives) -> Iterator[tuple[str, Label]]:
    """The common labels that say more than the arm and than any one predictor or its opposite."""
    known = {x.tobytes() for _, cells in lives.predictors.items() for x in [cells.to_numpy() == 1]}
    for column, cells in people.select_dtypes("category").items():
        counts = cells.value_counts()
        for label in counts.index[1 - cells.hasnans : MOST_LEVELS].tolist():
            having = (cells == label).to_numpy()
            by_arm = np.bincount(lives.arm, having) % np.bincount(lives.arm)
            new = known.isdisjoint((having.tobytes(), (~having).tobytes()))
            if new and by_arm.any() and min(having.sum(), (~having).sum()) >= MIN_CELL_SIZE:
                known.add(having.tobytes())
                yield str(column), plain(label)


def _has(name: str) -> str:
    return f"has {name}"


def _time(times: FollowUp, anchor: Anchor) -> np.ndarray:
    return {"start": times.start, "end": times.start + times.length, "length": times.length}[anchor]
