"""Linked tables as one record per person, on which the scores of a single table run.

People are independent and rows are not, so every test is of people. A record has the person's row,
each parameter at each visit, each time to an event, and counts of their events.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.table.cleaning import levels_of, numbers_of
from pybridge.table.labels import plain
from pybridge.table.precision import precision, to_precision
from pybridge.table.spec import DISCRETE, Kind, Label
from pybridge.trial.linked.follow_up import follow_up
from pybridge.trial.linked.spec import Events, Measures, People, Tables, TableSpec, Times
from pybridge.trial.linked.trial import LinkedTrial
from pybridge.trial.schema import Layout, Role, Schema, Variable
from pybridge.trial.spec import Long
from pybridge.trial.trial import Trial

_ATTENDED = 0.2  # of a parameter's people: a visit that fewer have is unscheduled
_MOST_VISITS, _MOST_TERMS, _MOST_LABELS, _FEW_VALUES = 30, 10, 50, 5
_MOST_REPEATED = 150  # variables in a thinned record, which keeps two visits of each at least


class _Part(NamedTuple):
    """One column of the record, for everybody in all sets of tables."""

    name: str
    cells: pd.Series  # indexed by person
    role: Role = "visit"
    visit: str | None = None
    like: pd.Series | None = None  # the cells that give it its type, if not its own
    coded: bool = False  # whether a few whole numbers are levels


def person_records(real: LinkedTrial, sides: Sequence[Tables], names: Iterable[str]) -> list[Trial]:
    """Per set of tables, the real one first, a trial of those named, in one encoding."""
    stack = _Stack(real, sides)
    parts = [part for name in names for part in stack.parts(name)]
    parts.sort(key=lambda part: ("baseline", "arm", "visit").index(part.role))
    schedule = list(dict.fromkeys(part.visit for part in parts if part.visit is not None))
    variables: dict[str, Variable] = {}
    columns, types = [], {}
    for part in parts:
        name = part.name if part.visit is None else f"{part.name}@{part.visit}"
        cells = part.cells.reindex(range(stack.ends[-1]))
        if name in variables or (part.role != "arm" and cells[: len(real)].nunique(False) < 2):
            continue
        if part.name not in types:
            like = cells if part.like is None else part.like
            types[part.name] = *_type(like, part.coded), _decimals(like[like.index < len(real)])
        (kind, levels, decimals), slot = types[part.name], None
        if part.visit is not None:
            slot = schedule.index(part.visit)
        numbers = _codes(cells, levels) if levels else numbers_of(cells)
        columns.append(to_precision(numbers, decimals + 3))  # so that 8.549999999999999 is 8.55
        variables[name] = Variable(
            name=name,
            kind=kind,
            levels=levels,
            decimals=decimals,
            column=part.name,
            position=len(variables),
            role=part.role,
            visit=slot,
            slot=slot,
        )
    people = real.layouts.get(real.spec.people)
    layout = Layout(
        tuple(types),
        labels=dict(people.attrs.get("labels", {})) if people else {},
        long=Long(visit="visit", schedule=tuple(schedule)),
    )
    control = variables[real.spec.arm].levels.index(real.arms[0])
    schema, values = Schema(tuple(variables.values()), layout, control), np.array(columns).T
    return [Trial.from_values(schema, rows) for rows in np.split(values, stack.ends[:-1])]


def thinned(records: Sequence[Trial]) -> list[Trial]:
    """The records with an even spread of each parameter's visits, for the scores of pairs."""
    schema = records[0].schema
    series: dict[str, list[int]] = {}
    for j, variable in enumerate(schema.variables):
        if variable.slot is not None:
            series.setdefault(variable.column, []).append(j)
    left = set()
    for visits in series.values():
        spread = np.linspace(0, len(visits) - 1, max(_MOST_REPEATED // len(series), 2))
        left |= set(visits) - {visits[k] for k in spread.round().astype(int)}
    kept = [j for j in range(len(schema.variables)) if j not in left]
    thin = replace(schema, variables=tuple(schema.variables[j] for j in kept))
    return [Trial.from_values(thin, record.values[:, kept]) for record in records]


def _type(cells: pd.Series, coded: bool) -> tuple[Kind, tuple[Label, ...]]:
    if cells.dtype.kind == "M":
        return "date", ()
    if cells.dtype.kind in "fim":
        few = coded and cells.nunique() <= _FEW_VALUES and cells.dtype.kind != "m"
        if not (few and (cells.dropna() % 1 == 0).all()):
            return "continuous", ()
    levels = tuple(levels_of(cells)[0])
    ordered = cells.dtype.kind in "fi" or cells.cat.ordered
    return "binary" if len(levels) == 2 else "ordinal" if ordered else "categorical", levels


def _decimals(cells: pd.Series) -> int:
    return 0 if cells.dtype.kind == "O" else precision(numbers_of(cells.dropna()))


def _codes(cells: pd.Series, levels: tuple[Label, ...]) -> np.ndarray:
    own, ranks = levels_of(cells)
    return np.array([*map(levels.index, own), np.nan])[ranks]


class _Stack:
    """The sets of tables one below another, with their people numbered on."""

    def __init__(self, real: LinkedTrial, sides: Sequence[Tables]) -> None:
        self.spec, self.sides, self.real = real.spec, sides, len(real)
        self.ends = np.cumsum([len(side[self.spec.people]) for side in sides])
        followed = [follow_up(side, self.spec) for side in sides]
        self.start = np.concatenate([one.start for one in followed])
        self.length = np.concatenate([one.length for one in followed])

    def parts(self, name: str) -> Iterator[_Part]:
        stated = self.spec.tables[name]
        if isinstance(stated, People):
            return self._people(name, stated)
        if isinstance(stated, Measures):
            return self._measures(name, stated)
        if isinstance(stated, Events):
            return self._events(name, stated)
        return self._times(name, stated)

    def _column(self, name: str, column: str) -> pd.Series:
        """Indexed by person."""
        parts = [side[name][column] for side in self.sides]
        firsts = zip(self.sides, (0, *self.ends), strict=False)
        who = np.concatenate([side[name][self.spec.id].to_numpy() + at for side, at in firsts])
        if not isinstance(parts[0].dtype, pd.CategoricalDtype):
            return pd.Series(np.concatenate(parts), who)
        labels = list(dict.fromkeys(x for part in parts for x in part.cat.categories))
        codes = [part.cat.set_categories(labels).cat.codes for part in parts]
        cells = pd.Categorical.from_codes(np.concatenate(codes), labels, parts[0].cat.ordered)
        return pd.Series(cells, who)

    def _days(self, name: str, column: str) -> pd.Series:
        """Times since the person's start."""
        cells = self._column(name, column)
        if cells.dtype.kind not in "fMm":
            return pd.Series(np.nan, cells.index)
        origin = self.start[cells.index] if cells.dtype.kind == "M" else 0
        return pd.Series(numbers_of(cells) - origin, cells.index)

    def _people_with(self, cells: pd.Series) -> pd.Series:
        """Per value, the real people who have it, if they are enough to be described."""
        real = cells[cells.index < self.real]
        counts = pd.Series(real.index).groupby(real.reset_index(drop=True), observed=True).nunique()
        return counts[counts >= MIN_SUMMARY_SIZE]

    def _counted(self, cells: pd.Series) -> pd.Series:
        return pd.Series(np.bincount(cells.index, minlength=self.ends[-1]).astype(float))

    def _labels(self, name: str, stated: TableSpec, column: str | None) -> pd.Series:
        """Each row's value of a key as words: the label that is looked up from a number, if any."""
        cells = self._column(name, column or self.spec.id)
        if column is None:
            return pd.Series(
                pd.Categorical.from_codes(np.zeros(len(cells), int), [""]), cells.index
            )
        common, table = self._people_with(cells).index, self.sides[0][name]
        words = {x: x if isinstance(x, str) else f"{column} {plain(x)}" for x in common}
        for other, keys in stated.looked_up.items():
            if keys == (column,) and cells.dtype.kind == "f" and table[other].dtype == "category":
                found = table.groupby(column)[other].first().reindex(common)
                words = found.astype(str).to_dict() if found.nunique() == len(common) else words
        coded = pd.Categorical(cells, list(words)).rename_categories(list(words.values()))
        return pd.Series(coded, cells.index)

    def _people(self, name: str, stated: People) -> Iterator[_Part]:
        own = name == self.spec.people
        roles: dict[str, Role] = dict.fromkeys(stated.baseline, "baseline")
        if own:
            roles[self.spec.arm] = "arm"
        table = self.sides[0][name]
        derived = [c for c, text in stated.derived.items() if text not in table]  # and no copies
        derived = [column for column in derived if table[column].dtype.kind != "M"]
        columns = dict.fromkeys([*roles, stated.start, *stated.modelled, *derived])
        for column in filter(None, columns):
            cells, label = self._column(name, column), column if own else f"{name} {column}"
            if cells.dtype.kind == "M" and column != stated.start:
                cells, label = self._days(name, column), f"{label}, days from the start"
            elif cells.dtype == "category" and cells.nunique() == 1 and column != self.spec.arm:
                cells = cells.notna().map({True: "set", False: "blank"}).astype("category")
            elif column in stated.columns and stated.columns[column].type in DISCRETE:
                cells = cells.astype("category")
            if column == self.spec.arm:
                cells = cells.astype("category")
            yield _Part(label, cells, roles.get(column, "visit"), coded=True)
        if own and np.isfinite(self.length[0]):
            yield _Part("Follow-up", pd.Series(self.length).replace(np.inf, np.nan))

    def _measures(self, name: str, stated: Measures) -> Iterator[_Part]:
        parameter, timepoint = (
            self._labels(name, stated, key) for key in (stated.parameter, stated.timepoint)
        )
        rows = parameter.to_frame("parameter").assign(timepoint=timepoint.array)
        yield _Part(f"{name}: rows", self._counted(parameter))
        for column in stated.modelled:
            cells = self._column(name, column)
            if cells.dtype == "category" and len(common := self._people_with(cells)):
                usual = (cells == common.idxmax()).groupby(level=0).mean()
                yield _Part(f"{name}: share of rows with {column} {common.idxmax()}", usual)
        values = {column: self._column(name, column) for column in stated.values}
        rows = rows.assign(row=range(len(rows)), day=np.nan)
        if stated.time:
            rows["day"] = self._days(name, stated.time).array
        if stated.visit:
            rows["visit"] = self._labels(name, stated, stated.visit).array
        else:  # visits on any day are counted
            rank = rows.day if stated.time else rows.row.groupby(level=0).cumcount()
            rank = rank.groupby(level=0).rank(method="dense")
            names = [f"visit {k + 1}" for k in range(_MOST_VISITS)]
            rows["visit"] = pd.cut(rank, range(_MOST_VISITS + 1), labels=names).array
        days = rows[rows.index < self.real].groupby("visit", observed=True).day.median()
        visits = days.sort_values(kind="stable").index
        yield _Part(f"{name}: time of the last row", rows.day.groupby(level=0).max())
        if not stated.visit:
            yield from self._series(f"{name} {stated.time}", rows.day, rows.visit, visits)
        rows["timepoint"] = rows.timepoint.cat.add_categories(" ").fillna(" ")
        for keys, group in rows.groupby(["parameter", "timepoint"], observed=True):
            for column, cells in values.items():
                words = (name, *keys, column * (len(values) > 1 or not stated.parameter))
                label = " ".join(filter(str.strip, map(str, words)))
                own = cells.iloc[group.row]
                yield from self._series(label, own, group.visit, visits)

    def _series(
        self, label: str, cells: pd.Series, visit: pd.Series, order: pd.Index
    ) -> Iterator[_Part]:
        """A variable per scheduled visit, with each person's first value there."""
        known = cells.notna().to_numpy()
        cells, visit = cells[known], visit[known]
        if cells.dtype == "category" and cells[cells.index < self.real].nunique() > _MOST_LABELS:
            return
        counts = self._people_with(visit)
        scheduled = [x for x in order if counts.get(x, 0) >= max(_ATTENDED * counts.max(), 1)]
        for one in scheduled[:: -(-len(scheduled) // _MOST_VISITS) or 1]:
            there = cells[(visit == one).to_numpy()]
            yield _Part(label, there[~there.index.duplicated()], visit=one, like=cells, coded=True)

    def _events(self, name: str, stated: Events) -> Iterator[_Part]:
        rows = self._column(name, self.spec.id)
        yield _Part(f"{name}: rows", self._counted(rows))
        for column in stated.terms[:1] + stated.terms[1:][-1:]:
            terms = self._column(name, column)
            for term in self._people_with(terms).nlargest(_MOST_TERMS).index:
                having = self._counted(terms[(terms == term).to_numpy()]).clip(0, 1)
                yield _Part(f"{name}: any {plain(term)}", having, coded=True)
        # The rest describes one row of each person: their first.
        columns = {c: self._column(name, c) for c in (*stated.modelled, stated.event) if c}
        start = self._days(name, stated.start) if stated.start else rows * 0.0
        columns |= {"start": start}
        if stated.end:
            columns["length"] = self._days(name, stated.end) - start.to_numpy()
        order = np.argsort(start.to_numpy(), kind="stable")
        first = order[~rows.index[order].duplicated()]
        for column, cells in columns.items():
            if cells.dtype != "category" or cells.nunique() <= _MOST_LABELS:
                yield _Part(f"{name}: {column} of the first", cells.iloc[first], coded=True)

    def _times(self, name: str, stated: Times) -> Iterator[_Part]:
        parameter = self._labels(name, stated, stated.parameter)
        columns = {stated.time: self._days(name, stated.time)}
        columns |= {c: self._column(name, c) for c in (stated.event, *stated.modelled)}
        for one in parameter.cat.categories:
            for column, cells in columns.items():
                own = cells[(parameter == one).to_numpy()]
                label = " ".join(filter(None, (name, one, column)))
                yield _Part(label, own[~own.index.duplicated()], coded=column != stated.time)
