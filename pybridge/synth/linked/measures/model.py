"""The model of all tables of repeated measures, and how it draws them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.synth.linked.lives import Lives
from pybridge.synth.linked.measures.codings import Storage, as_labels, stored
from pybridge.synth.linked.measures.covariance import Covariance
from pybridge.synth.linked.measures.occasions import AFTER, Occasions
from pybridge.synth.linked.measures.presence import Flag, FlagChain
from pybridge.synth.linked.measures.scales import Scale
from pybridge.synth.linked.measures.schedule import Schedule
from pybridge.synth.linked.measures.series import Series, SeriesRows
from pybridge.synth.linked.measures.trees import Tree
from pybridge.table.spec import Label
from pybridge.trial.linked.parameters import ParameterValues
from pybridge.trial.linked.spec import Tables

_LONG = 1e9  # stands for an endless follow-up
_OWN_FEATURES = 3  # before those of the person's row
_ENDING = 4.0  # the rate, per serial range, at which the nearness of the last visit fades
_BISECTIONS, _REACH = 10, 4.0  # of the shift that gives items their total


class ParameterFormula(Document):
    """A parameter that others give."""

    text: str
    parents: dict[str, int]  # the quantity of each parameter that it reads
    items: dict[int, int] = {}  # noqa: RUF012  of a total: each item's quantity, and its sign
    always: bool = False  # a total has a value even where the formula has none


class Measure(Document):
    """What one column holds for one parameter and time point."""

    slot: int
    column: str
    filled: Flag
    series: Series | None = None
    labels: tuple[Label, ...] = ()  # whose codes its values are
    formula: ParameterFormula | None = None
    source: int | None = None  # the quantity that it repeats, or of which it is a recoding or grade
    recoded: tuple[Scale, Scale] | None = None  # the source's scale, and its own
    graded: Tree | None = None  # its label, given the source's value and the person's features
    constant: float | None = None
    in_follow_up: bool = False  # a date that never passes the end


class Slot(Document):
    """A parameter at a time point."""

    labels: tuple[Label | None, ...]
    present: Flag


class MeasuresTable(Document):
    """A table's rows are its slots on occasions."""

    storage: dict[str, Storage]  # of each column but the id
    present: Flag = Flag()
    slot_columns: tuple[str, ...] = ()
    slots: tuple[Slot, ...] = ()
    quantities: tuple[int, ...] = ()
    visit: str | None = None
    visits: dict[int, Label | None] = {}  # noqa: RUF012  those that it has, with their labels
    time: str | None = None
    unique: tuple[str, ...] = ()
    grids: dict[str, str] = {}  # noqa: RUF012  the unit to which each column of dates is recorded


@dataclass(frozen=True)
class Courses:
    """All that is random in some people's measures. Tables follow from it without chance."""

    lives: Lives
    at: Occasions
    present: dict[str, np.ndarray]  # each table's occasions by its slots
    filled: np.ndarray  # occasions by quantities
    later: np.ndarray  # residuals: occasions by series
    first: np.ndarray  # and people by series, at baseline
    uniforms: dict[int, np.ndarray]  # of each graded quantity, by occasion

    def take(self, people: np.ndarray) -> "Courses":
        """Those of some different people, who are numbered anew in this order."""
        number = np.full(len(self.first), -1)
        number[people] = np.arange(len(people))
        rows = np.flatnonzero(number[self.at.person] >= 0)
        rows = rows[np.argsort(number[self.at.person[rows]], kind="stable")]
        at, old = self.at.take(rows), self.lives
        frames = [x.iloc[people].reset_index(drop=True) for x in (old.people, old.predictors)]
        lives = Lives(
            frames[0], old.arm[people], old.start[people], old.follow_up[people], frames[1]
        )
        return Courses(
            lives,
            Occasions(number[at.person], at.visit, at.time, at.state),
            {name: slots[rows] for name, slots in self.present.items()},
            self.filled[rows],
            self.later[rows],
            self.first[people],
            {q: uniforms[rows] for q, uniforms in self.uniforms.items()},
        )


class MeasuresModel(Document):
    """The tables of repeated measures, given each person's row."""

    id: str
    predictors: tuple[str, ...] = ()
    tables_by_name: dict[str, MeasuresTable] = {}  # noqa: RUF012
    schedule: Schedule = Schedule()
    quantities: tuple[Measure, ...] = ()
    covariance: Covariance | None = None
    notes: tuple[Note, ...] = ()

    def draw(
        self,
        lives: Lives,
        rng: np.random.Generator,
        names: Collection[str] | None = None,
        balanced: bool = False,
    ) -> Tables:
        """These people's source tables."""
        return self.tables(self.courses(lives, rng), names, balanced)

    def courses(self, lives: Lives, rng: np.random.Generator) -> Courses:
        """These people's calendars, rows and residuals."""
        x, visits = features(lives, self.predictors), len(self.schedule.visits)
        none = np.zeros(0, int)
        at = self.schedule.draw(lives, x, rng) if visits else Occasions(none, none, none, none)
        tables, present = FlagChain(at, x, visits), {}
        filled = np.zeros((len(at), len(self.quantities)), bool, order="F")
        for name, table in self.tables_by_name.items():
            has = tables.draw(table.present, np.isin(at.visit, list(table.visits)), rng)
            chain = FlagChain(at, x, visits)
            slots = [chain.draw(slot.present, has, rng) for slot in table.slots]
            present[name] = np.array(slots, bool).reshape(len(slots), len(at)).T
            for q in table.quantities:
                quantity = self.quantities[q]
                filled[:, q] = chain.draw(quantity.filled, slots[quantity.slot], rng)
        later, first = np.zeros((len(at), 0)), np.zeros((len(x), 0))
        if self.covariance:
            later, first = self.covariance.draw(at.person, self.schedule.clock(at), len(x), rng)
        uniforms = {q: rng.random(len(at)) for q, x in enumerate(self.quantities) if x.graded}
        return Courses(lives, at, present, filled, later, first, uniforms)

    def tables(
        self, courses: Courses, names: Collection[str] | None = None, balanced: bool = False
    ) -> Tables:
        """The source tables with these names, or all.

        If `balanced`, their means and mean changes by arm and visit are the real trial's.
        """
        values = _Values(self, courses, balanced)
        return {
            name: self._table(table, courses.present[name], courses, values)
            for name, table in self.tables_by_name.items()
            if names is None or name in names
        }

    def _table(
        self, table: MeasuresTable, present: np.ndarray, courses: Courses, values: "_Values"
    ) -> pd.DataFrame:
        at, lives = courses.at, courses.lives
        row, slot = np.nonzero(present)
        start, place = lives.start[at.person], np.cumsum(present).reshape(present.shape) - 1
        cells: dict[str, np.ndarray] = {
            name: np.full(len(row), None if storage == "label" else np.nan)
            for name, storage in table.storage.items()
        }
        for k, name in enumerate(table.slot_columns):
            cells[name] = np.array([s.labels[k] for s in table.slots], cells[name].dtype)[slot]
        if table.visit:
            labels = [table.visits.get(v) for v in range(len(self.schedule.visits))]
            cells[table.visit] = np.array(labels, cells[table.visit].dtype)[at.visit[row]]
        if table.time:
            cells[table.time] = (at.time + start * (table.storage[table.time] == "date"))[row]
        for q in table.quantities:
            quantity, own = self.quantities[q], courses.filled[:, q]
            numbers, storage = values.of(q), table.storage[quantity.column]
            if storage == "date":
                end = lives.follow_up[at.person] if quantity.in_follow_up else np.inf
                numbers = start + np.minimum(numbers + np.nan_to_num(at.time), end)
            found = as_labels(numbers[own], quantity.labels) if storage == "label" else numbers[own]
            cells[quantity.column][place[own, quantity.slot]] = found
        columns = {name: stored(cells[name], storage) for name, storage in table.storage.items()}
        frame = pd.DataFrame({self.id: at.person[row]} | columns)
        frame = frame.assign(**{x: frame[x].dt.floor(unit) for x, unit in table.grids.items()})
        return (
            frame.drop_duplicates([self.id, *table.unique], ignore_index=True)
            if table.unique
            else frame
        )


def features(lives: Lives, predictors: Collection[str]) -> np.ndarray:
    """What the trees know of a person: their follow-up, their arm and their row."""
    arms = [lives.arm == 0, lives.arm]
    row = lives.predictors[list(predictors)].to_numpy(float)
    return np.column_stack([np.minimum(lives.follow_up, _LONG), *arms, row])


def series_rows(lives: Lives, x: np.ndarray, at: Occasions, schedule: Schedule) -> SeriesRows:
    """What the series know of these occasions, and of the people with the features x."""
    last, clock = np.zeros(len(x)), schedule.clock(at)
    np.maximum.at(last, at.person, np.where(at.state == AFTER, 0, clock))
    ending = np.exp(-_ENDING * np.abs(last[at.person] - clock))
    x = np.column_stack([np.ones(len(x)), np.log1p(last), x[:, _OWN_FEATURES:]])
    return SeriesRows(at.person, schedule.periods(at), ending, lives.arm, x)


def anchor_values(cells: pd.Series, labels: tuple[Label, ...]) -> np.ndarray:
    """A column of the people's table as a series' numbers or codes."""
    cells = cells.astype(object)
    codes = {label: k for k, label in enumerate(labels)}
    return pd.to_numeric(cells.map(codes) if labels else cells, errors="coerce").to_numpy(float)


class _Values:
    """Each quantity's number on each occasion, worked out when it is first asked for."""

    def __init__(self, model: MeasuresModel, courses: Courses, balanced: bool) -> None:
        self.quantities, self.courses, self.balanced = model.quantities, courses, balanced
        modelled = [q for q, quantity in enumerate(self.quantities) if quantity.series]
        self.residual = {q: k for k, q in enumerate(modelled)}
        self.total_of = {
            item: q for q, x in enumerate(self.quantities) if x.formula for item in x.formula.items
        }
        self.of, self.scores, self.items = cache(self._of), cache(self._scores), cache(self._items)
        self.x = features(courses.lives, model.predictors)
        if modelled:
            self.rows = series_rows(courses.lives, self.x, courses.at, model.schedule)

    def _of(self, q: int) -> np.ndarray:
        quantity, filled = self.quantities[q], self.courses.filled[:, q]
        if quantity.source is not None:
            values = self.of(quantity.source)
            if quantity.recoded:
                values = quantity.recoded[1](quantity.recoded[0].scores(values))
            if quantity.graded:
                person = self.courses.at.person
                used = {split.feature for split in quantity.graded.splits}
                row = [x[person] if j in used else x for j, x in enumerate(self.x.T, 1)]
                values = quantity.graded.classify([values, *row], self.courses.uniforms[q])
            return np.where(filled, values, np.nan)
        if formula := quantity.formula:
            values = self._evaluate(q, {p: self.of(p) for p in formula.parents.values()})
            return np.where(np.isnan(values), self._drawn(q), values) if formula.always else values
        return self.items(self.total_of[q])[q] if q in self.total_of else self._drawn(q)

    def _scores(self, q: int) -> tuple[np.ndarray, np.ndarray]:
        """Its normal scores where it has a value, and each person's anchor."""
        quantity, courses, k = self.quantities[q], self.courses, self.residual[q]
        assert quantity.series is not None
        series, own = quantity.series, courses.filled[:, q]
        rows, anchors = self.rows.take(own), np.full(len(courses.first), np.nan)
        if series.anchor:
            anchors = anchor_values(courses.lives.people[series.anchor], quantity.labels)
        scores = series.scores(rows, courses.later[own, k], courses.first[:, k], anchors)[0]
        if self.balanced:
            scores = series.balanced(rows, scores, anchors)
        return scores, anchors

    def _drawn(self, q: int, shift: np.ndarray | None = None) -> np.ndarray:
        series, own = self.quantities[q].series, self.courses.filled[:, q]
        values = np.full(len(own), np.nan)
        values[own] = self.quantities[q].constant  # None is NaN
        if series:
            scores, anchors = self.scores(q)
            scores = scores if shift is None else scores + shift[own]
            values[own] = series.values(self.rows.take(own), scores, anchors)
        return values

    def _items(self, q: int) -> dict[int, np.ndarray]:
        """The items of a total, all shifted alike on each occasion until they give the drawn total.

        So the total has its own margin and effect, which a sum of modelled items would only nearly.
        """
        formula, total = self.quantities[q].formula, self._drawn(q)
        assert formula is not None
        shift, best, least = np.zeros(len(total)), np.zeros(len(total)), np.full(len(total), np.inf)

        def items(by: np.ndarray) -> dict[int, np.ndarray]:
            return {item: self._drawn(item, sign * by) for item, sign in formula.items.items()}

        for k in range(1, _BISECTIONS + 1):
            error = np.nan_to_num(self._evaluate(q, items(shift)) - total)
            closer = np.abs(error) < least
            best[closer], least[closer] = shift[closer], np.abs(error[closer])
            shift = shift - np.sign(error) * _REACH / 2**k
        return items(best)

    def _evaluate(self, q: int, parents: dict[int, np.ndarray]) -> np.ndarray:
        formula, at = self.quantities[q].formula, self.courses.at
        assert formula is not None
        named = {name: parents[p] for name, p in formula.parents.items()}
        parameters = ParameterValues(named, at.person, at.time, self.courses.lives.people)
        return parameters.evaluate(formula.text, self.courses.filled[:, q])
