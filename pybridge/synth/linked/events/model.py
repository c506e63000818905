"""A table of events: who has which terms, their episodes, and each record's other columns."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.synth.linked.events.attributes import Attribute, Records
from pybridge.synth.linked.events.columns import (
    Carriers,
    Nested,
    draw_attributes,
    empty_notes,
    fit_attributes,
    link_features,
    linked_first,
)
from pybridge.synth.linked.events.ends import Ends
from pybridge.synth.linked.events.episodes import BEFORE, DURING, UNDATED, Episodes, records_of
from pybridge.synth.linked.events.numbers import Numbers
from pybridge.synth.linked.events.occurrence import Occurrence
from pybridge.synth.linked.events.terms import Path, released_terms
from pybridge.synth.linked.lives import Lives
from pybridge.trial.linked.derive.cells import Cells, Kind, people_in
from pybridge.trial.linked.links import at_risk, date_grids, elapsed, onsets
from pybridge.trial.linked.spec import Events, Link
from pybridge.trial.rows import no_column

_CLASSES = 40  # the rarer ones beyond share one model of their rate and onset


class EventsModel(Document, tag="events"):
    """Any number of events per person, given their row."""

    id: str
    kinds: dict[str, Kind]  # of the source table's columns
    terms: tuple[str, ...]
    start: str | None
    until: str | None
    grids: dict[str, str]  # the unit to which each column of dates is recorded
    notes: tuple[Note, ...] = ()
    paths: tuple[Path, ...] = ()  # none if too few people have any event
    horizon: float | None = None  # the end of the time at risk, if nothing tells each person's
    carriers: Carriers | None = None
    occurrence: Occurrence | None = None
    episodes: Episodes | None = None
    nested: tuple[Nested, ...] = ()
    linked: tuple[Attribute, ...] = ()
    ends: Ends | None = None
    attributes: tuple[Attribute, ...] = ()

    @classmethod
    def fit(cls, table: pd.DataFrame, stated: Events, id: str, name: str, lives: Lives) -> Self:
        """Fit it to a source table."""
        start = stated.start or stated.end
        kinds = {x: Cells.of(table[x]).kind for x in (*stated.structure, *stated.modelled)}
        grids = date_grids(table[list(kinds)])
        for at in (x.at for x in stated.links if x.at and x.at not in lives.people):
            raise InputError(f"[tables.{name}] links: {no_column(at, lives.people)}")
        person, people = table[id].to_numpy(np.int64), len(lives.arm)
        levels = [Cells.of(table[x]) for x in stated.terms] or [Cells(np.zeros(len(table)))]
        paths, term, replaced = released_terms(levels, person, people)
        if not paths:
            note = Note("release", name, "left empty: too few people have a row")
            return cls(id, kinds, stated.terms, start, stated.until, grids, (note,))
        message = "terms that too few people have were replaced within their class"
        notes = [
            Note("release", f"{name}.{x}", message) for x in stated.terms[-1:] if replaced.any()
        ]
        window = at_risk(stated.until, lives.people, lives.start, lives.follow_up)
        time = onsets(table, stated, lives.start[person])
        horizon, timed = None, time >= 0
        if np.isinf(window).all() and (times := Numbers.fit(time[timed], person[timed])):
            window = np.full(people, horizon := float(times.at(np.ones(1))[0]))
        phase = np.select([time >= 0, time < 0], [DURING, BEFORE], UNDATED)
        time = np.minimum(np.nan_to_num(time), window[person])
        rows = pd.DataFrame({"person": person, "term": term, "phase": phase, "time": time})
        rows = rows[term >= 0].sort_values(list(rows))
        table, own, person = table.iloc[rows.index], ~replaced[rows.index], person[rows.index]
        classes = pd.factorize(pd.Series([path[0] for path in paths], dtype=object))[0]
        sizes = people_in(classes[rows.term], person, classes.max() + 1)
        classes = np.argsort(np.argsort(-sizes, kind="stable")).clip(0, _CLASSES - 1)[classes]
        carriers, flags = Carriers.fit(stated.links, table, person, lives, window)
        lives = _knowing(lives, flags[list(carriers.some)])
        episodes = Episodes.fit(rows, classes, lives, window)
        ever, during = np.zeros((2, people, len(paths)), bool)
        ever[person, rows.term] = True
        during[person[rows.phase == DURING], rows.term[rows.phase == DURING]] = True
        pairs = records_of(ever.nonzero()[0], ever.nonzero()[1], classes, lives, window)
        share = episodes.share_during(pairs, len(paths))
        # A term that mostly starts during follow-up is as frequent then as it was.
        mostly = (share > 0.75) & (during.sum(axis=0) >= MIN_CELL_SIZE)
        has, needed = np.where(mostly, during, ever), carriers.needed(flags)
        occurrence = Occurrence.fit(has, classes, lives, episodes.exposure(window, classes), needed)
        occurrence = replace(occurrence, levels=occurrence.levels / np.where(mostly, share, 1))

        records = _all_records(rows, classes, lives, window, flags)
        names, zero = [path[-1] for path in paths], lives.start[person] + rows.time.to_numpy()
        fits = (Nested.fit(x, Cells.of(table[x]), records, own, names) for x in stated.modelled)
        nested = tuple(filter(None, fits))
        rest = [x for x in stated.modelled if all(x != column.name for column in nested)]
        rest = linked_first(rest, stated.links)
        count = len({link.column for link in stated.links} & set(rest))
        linked, ends = fit_attributes(table, rest[:count], stated.links, records, zero), None
        if stated.start and stated.end:
            end = elapsed(table[stated.end], lives.start[person])
            moved = ~np.isnan(_due(stated.links, table, lives, person))
            ends = Ends.fit(stated.end, end, rows, records, window, lives.follow_up, moved)
        attributes = fit_attributes(table, rest[count:], (), records, zero)
        notes += empty_notes(name, (*linked, *attributes))
        parts = horizon, carriers, occurrence, episodes, nested, linked, ends, attributes
        return cls(id, kinds, stated.terms, start, stated.until, grids, tuple(notes), paths, *parts)

    def draw(self, lives: Lives, rng: np.random.Generator) -> pd.DataFrame:
        """The source table of these people, in the order of person and start."""
        if not (self.carriers and self.occurrence and self.episodes):
            blank = {x: Cells.listed((), kind).array() for x, kind in self.kinds.items()}
            return pd.DataFrame({self.id: np.zeros(0, np.int64)} | blank)
        links, classes = self.carriers.links, np.array(self.occurrence.classes)
        window = at_risk(self.until, lives.people, lives.start, lives.follow_up)
        window = window if self.horizon is None else np.minimum(window, self.horizon)
        flags = self.carriers.draw(lives, window, rng)
        lives = _knowing(lives, flags[list(self.carriers.some)])
        needed = self.carriers.needed(flags)
        has = self.occurrence.draw(lives, self.episodes.exposure(window, classes), needed, rng)
        for link, concerned in zip(links, flags, strict=True):
            has[~concerned & (link.only and not link.column)] = False
        rows = self.episodes.draw(has, classes, lives, window, needed & has.any(axis=1), rng)
        person, term, phase, time = (x.to_numpy(copy=True) for _, x in rows.items())
        records, zero = _all_records(rows, classes, lives, window, flags), lives.start[person]
        span = zero + time, zero + lives.follow_up[person]
        columns: dict[str, Any] = {self.id: person}
        for k, name in enumerate(self.terms):
            labels = Cells.listed([path[k] for path in self.paths], self.kinds[name])
            columns[name] = labels[term].array()
        columns |= {x.name: x.draw(term, rng).array() for x in self.nested}
        columns |= draw_attributes(self.linked, links, records, time, span, rng)
        clocks, due = {self.start: time} if self.start else {}, _due(links, columns, lives, person)
        moved, latest = ~np.isnan(due), due
        if self.ends:
            end = self.ends.draw(rows, records, window, lives.follow_up, moved, rng)
            clocks[self.ends.name] = np.where(moved, due, end)
            latest = due - np.nan_to_num(end - time)
        time[moved], phase[moved] = latest.clip(0, window[person])[moved], DURING
        time[phase == UNDATED] = np.nan
        for name, values in clocks.items():
            dated = self.kinds[name] == "date"
            columns[name] = Cells(values + zero * dated, "date" if dated else "number").array()
        columns |= draw_attributes(self.attributes, (), records, time, span, rng)
        table = pd.DataFrame(columns)[[self.id, *self.kinds]]
        table = table.assign(**{x: table[x].dt.floor(unit) for x, unit in self.grids.items()})
        return table.iloc[np.lexsort((time, person))].reset_index(drop=True)

    def summaries(self, rows: pd.DataFrame, lives: Lives) -> pd.DataFrame:
        """The logarithm of each person's number of rows."""
        counts = np.bincount(rows[self.id], minlength=len(lives.arm))
        return pd.DataFrame({"events": np.log1p(counts.clip(0, 20))})


def _due(links: Iterable[Link], columns: Any, lives: Lives, person: np.ndarray) -> np.ndarray:
    """The time at which a link says that each row ends, or NaN."""
    due = np.full(len(person), np.nan)
    for link in (link for link in links if link.at and link.column in columns):
        at = elapsed(lives.people[link.at], lives.start)[person].clip(0)
        due = np.where(np.asarray(columns[link.column] == link.value), at, due)
    return due


def _knowing(lives: Lives, carriers: np.ndarray) -> Lives:
    """The people, with whether they have, say, a fatal event among their predictors."""
    predictors = lives.predictors.assign(**link_features(carriers, np.arange(len(lives.arm))))
    return dataclasses.replace(lives, predictors=predictors)


def _all_records(
    rows: pd.DataFrame,
    classes: np.ndarray,
    lives: Lives,
    window: np.ndarray,
    flags: np.ndarray,
) -> Records:
    """The table's rows, with each one's place in its episode: alone, first, between or last."""
    place = 2 * rows.duplicated().to_numpy() + rows.duplicated(keep="last").to_numpy()
    person, term, phase, _ = (x.to_numpy() for _, x in rows.items())
    records = records_of(person, term, classes, lives, window, phase=phase, place=place)
    records.features["(continued)"] = 1 * (np.diff(records.series, append=-1) == 0)
    records.features |= link_features(flags, person)
    records.chained = True
    return records
