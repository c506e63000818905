"""A table of events: a person's terms, each term's episodes, and each episode's records.

An episode is a term with a start. It has several records where, say, its severity changed.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.errors import InputError
from pybridge.base.notes import Note
from pybridge.synth.linked.events.attributes import (
    Attribute,
    Nested,
    Records,
    draw_attributes,
    empty_notes,
    fit_attributes,
    link_features,
    linked_first,
)
from pybridge.synth.linked.events.ends import Ends
from pybridge.synth.linked.events.numbers import people_by
from pybridge.synth.linked.events.occurrence import Occurrence
from pybridge.synth.linked.events.terms import Path, released_terms
from pybridge.synth.linked.events.timing import Onsets, Recurrence
from pybridge.synth.linked.lives import Lives
from pybridge.trial.linked.derive.cells import Cells, Kind
from pybridge.trial.linked.links import at_risk, elapsed, onsets, persons_row, whom
from pybridge.trial.linked.spec import Events, Link
from pybridge.trial.rows import no_column

DURING, BEFORE, UNDATED = range(3)  # an episode's phase
_CLASSES = 40  # the rarer ones beyond share one model of their rate and onset


class Episodes(Document):
    """The episodes of the terms that people have."""

    phases: Attribute  # those in which a person has the term, as bits
    onsets: Onsets | None
    recurrence: Recurrence | None
    earlier: Attribute  # the number of episodes before the start
    before: Attribute  # and their times
    records: Attribute  # the number that an episode has

    @classmethod
    def fit(cls, rows: pd.DataFrame, classes: np.ndarray, lives: Lives, window: np.ndarray) -> Self:
        """`rows` are sorted by `person`, `term`, `phase` and `time`."""
        episodes = rows.groupby(["person", "term", "phase", "time"]).size().reset_index(name="size")
        series = episodes.groupby(["person", "term"]).ngroup().to_numpy()
        person, term, phase, time, size = (x.to_numpy() for _, x in episodes.items())
        first = np.flatnonzero(np.diff(series, prepend=-1))
        pairs = _records(person[first], term[first], classes, lives, window)
        phases = Attribute.of_numbers("(phases)", np.bitwise_or.reduceat(2**phase, first), pairs)
        count = np.bincount(series, phase == BEFORE)
        earlier = Attribute.of_numbers("(earlier)", count, pairs, count > 0)
        each = _records(person, term, classes, lives, window, phase=phase)
        before = Attribute.of_numbers("(before)", time, each, phase == BEFORE)
        records = Attribute.of_numbers("(records)", size, each)
        during = episodes[phase == DURING].assign(left=(window[person] - time)[phase == DURING])
        grouped = during.groupby(["person", "term"]).time
        during = during.assign(number=grouped.cumcount() + 1, gap=-grouped.diff(-1))
        recurrence = Recurrence.fit(during, len(classes), lives)
        k, arms = first[phase[first] == DURING], lives.arm.max() + 1
        group = classes[term[k]] * arms + lives.arm[person[k]]
        starts = Onsets.fit(time[k], person[k], window[person[k]], group, (classes.max() + 1, arms))
        return cls(phases, starts, recurrence, earlier, before, records)

    def exposure(self, window: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """By person and class, the share of onsets that fall within their time at risk."""
        if self.onsets:
            return self.onsets.times.reached(window) @ self.onsets.density.mean(axis=1).T
        return np.ones((len(window), classes.max() + 1))

    def share_during(self, pairs: Records, terms: int) -> np.ndarray:
        """Of those who have each term, the share whom the model gives it after their start."""
        shares = self.phases.probabilities(pairs)[:, :-1] @ (np.array(self.phases.labels, int) & 1)
        term = pairs.features["term"]
        return np.bincount(term, shares, terms) / np.bincount(term, minlength=terms)

    def draw(
        self,
        has: np.ndarray,
        classes: np.ndarray,
        lives: Lives,
        window: np.ndarray,
        needed: np.ndarray,
        rng: np.random.Generator,
    ) -> pd.DataFrame:
        """Rows like those that it was fitted to. Someone `needed` has one that is not earlier."""
        person, term = np.nonzero(has)
        pairs = _records(person, term, classes, lives, window)
        bits = np.nan_to_num(self.phases.values(pairs, rng), nan=1).astype(int)
        lacking = needed & (np.bincount(person, bits != 2**BEFORE, len(has)) == 0)
        bits[np.searchsorted(person, np.flatnonzero(lacking))] = 2**DURING
        during, before, undated = (np.flatnonzero(bits >> k & 1) for k in range(3))
        who = person[during]
        if self.onsets:
            group = classes[term[during]] * self.onsets.density.shape[1] + lives.arm[who]
            times = self.onsets.draw(who, window[who], group, rng)
        else:
            times = np.floor(rng.random(len(who)) * np.nan_to_num(window[who], posinf=0))
        if again := self.recurrence:
            which, later = again.draw(times, who, term[during], window[who], lives, rng)
            during, times = np.r_[during, during[which]], np.r_[times, later]
        before = np.repeat(before, _count(self.earlier.values(pairs, rng))[before])
        pair = np.r_[during, before, undated]
        phase = np.repeat(np.arange(3), [len(during), len(before), len(undated)])
        order = np.argsort(pair, kind="stable")
        person, term, phase = person[pair[order]], term[pair[order]], phase[order]
        each = _records(person, term, classes, lives, window, phase=phase)
        earlier = np.where((earlier := self.before.values(each, rng)) < 0, earlier, -1)
        time = np.where(phase == BEFORE, earlier, np.pad(times, (0, len(pair) - len(times)))[order])
        rows = pd.DataFrame({"person": person, "term": term, "phase": phase, "time": time})
        rows = rows.iloc[np.repeat(rows.index, _count(self.records.values(each, rng)))]
        return rows.sort_values(list(rows), ignore_index=True)


class EventsModel(Document, tag="events"):
    """Any number of events per person, given their row."""

    id: str
    kinds: dict[str, Kind]  # of the source table's columns
    terms: tuple[str, ...]
    start: str | None
    until: str | None
    links: tuple[Link, ...]
    notes: tuple[Note, ...]
    paths: tuple[Path, ...] = ()  # none if too few people have any event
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
        head = id, kinds, stated.terms, start, stated.until, stated.links
        for at in (x.at for x in stated.links if x.at and x.at not in lives.people):
            raise InputError(f"[tables.{name}] links: {no_column(at, lives.people)}")
        person, people = table[id].to_numpy(np.int64), len(lives.arm)
        levels = [Cells.of(table[x]) for x in stated.terms] or [Cells(np.zeros(len(table)))]
        paths, term, replaced = released_terms(levels, person, people)
        if not paths:
            return cls(*head, (Note("release", name, "left empty: too few people have a row"),))
        message = "terms that too few people have were replaced within their class"
        notes = [
            Note("release", f"{name}.{x}", message) for x in stated.terms[-1:] if replaced.any()
        ]
        window = at_risk(stated.until, lives.people, lives.start, lives.follow_up)
        time = onsets(table, stated, lives.start[person])
        phase = np.select([time >= 0, time < 0], [DURING, BEFORE], UNDATED)
        time = np.minimum(np.nan_to_num(time), window[person])
        rows = pd.DataFrame({"person": person, "term": term, "phase": phase, "time": time})
        rows = rows[term >= 0].sort_values(list(rows))
        table, own, person = table.iloc[rows.index], ~replaced[rows.index], person[rows.index]
        classes = pd.factorize(pd.Series([path[0] for path in paths], dtype=object))[0]
        sizes = people_by(classes[rows.term], person, classes.max() + 1)
        classes = np.argsort(np.argsort(-sizes, kind="stable")).clip(0, _CLASSES - 1)[classes]
        episodes = Episodes.fit(rows, classes, lives, window)
        ever, during = np.zeros((2, people, len(paths)), bool)
        ever[person, rows.term] = True
        during[person[rows.phase == DURING], rows.term[rows.phase == DURING]] = True
        pairs = _records(ever.nonzero()[0], ever.nonzero()[1], classes, lives, window)
        share = episodes.share_during(pairs, len(paths))
        # A term that mostly starts during follow-up is as frequent then as it was.
        mostly = (share > 0.75) & (during.sum(axis=0) >= MIN_CELL_SIZE)
        has, needed = np.where(mostly, during, ever), _needed(stated.links, lives)
        occurrence = Occurrence.fit(has, classes, lives, episodes.exposure(window, classes), needed)
        occurrence = replace(occurrence, levels=occurrence.levels / np.where(mostly, share, 1))

        records = _all_records(rows, classes, lives, window, stated.links)
        names, zero = [path[-1] for path in paths], lives.start[person] + rows.time.to_numpy()
        fits = (Nested.fit(x, Cells.of(table[x]), records, own, names) for x in stated.modelled)
        nested = tuple(filter(None, fits))
        rest = [x for x in stated.modelled if all(x != column.name for column in nested)]
        rest = linked_first(rest, stated.links)
        count = len({link.column for link in stated.links} & set(rest))
        linked, ends = fit_attributes(table, rest[:count], stated.links, records, zero), None
        if stated.start and stated.end:
            end = elapsed(table[stated.end], lives.start[person])
            ends = Ends.fit(stated.end, end, rows, records, window, lives.follow_up)
        attributes = fit_attributes(table, rest[count:], (), records, zero)
        notes += empty_notes(name, (*linked, *attributes))
        parts = occurrence, episodes, nested, linked, ends, attributes
        return cls(*head, tuple(notes), paths, *parts)

    def draw(self, lives: Lives, rng: np.random.Generator) -> pd.DataFrame:
        """The source table of these people, in the order of person and start."""
        if not (self.occurrence and self.episodes):
            blank = {x: Cells.listed((), kind).array() for x, kind in self.kinds.items()}
            return pd.DataFrame({self.id: np.zeros(0, np.int64)} | blank)
        row, classes = persons_row(lives.people), np.array(self.occurrence.classes)
        window = at_risk(self.until, lives.people, lives.start, lives.follow_up)
        needed = _needed(self.links, lives)
        has = self.occurrence.draw(lives, self.episodes.exposure(window, classes), needed, rng)
        for link in self.links:
            has[~whom(link, row) & (link.only and not link.column)] = False
        rows = self.episodes.draw(has, classes, lives, window, needed & has.any(axis=1), rng)
        person, term, phase, time = (x.to_numpy(copy=True) for _, x in rows.items())
        records, zero = _all_records(rows, classes, lives, window, self.links), lives.start[person]
        span = zero + time, zero + lives.follow_up[person]
        columns: dict[str, Any] = {self.id: person}
        for k, name in enumerate(self.terms):
            labels = Cells.listed([path[k] for path in self.paths], self.kinds[name])
            columns[name] = labels[term].array()
        columns |= {x.name: x.draw(term, rng).array() for x in self.nested}
        columns |= draw_attributes(self.linked, self.links, records, time, span, rng)
        clocks = {self.start: time} if self.start else {}
        if self.ends:
            clocks[self.ends.name] = self.ends.draw(rows, records, window, lives.follow_up, rng)
        lengths = clocks[self.ends.name] - time if self.ends else 0 * time
        for link in self.links:
            if link.at and link.column in columns:
                at = elapsed(lives.people[link.at], lives.start)[person]
                moved = np.asarray(columns[link.column] == link.value) & ~np.isnan(at)
                latest = np.minimum(at - np.nan_to_num(lengths), window[person])
                time[moved], phase[moved] = np.maximum(latest, 0)[moved], DURING
                if self.ends:
                    clocks[self.ends.name][moved] = np.maximum(at, 0)[moved]
        time[phase == UNDATED] = np.nan
        for name, values in clocks.items():
            dated = self.kinds[name] == "date"
            columns[name] = Cells(values + zero * dated, "date" if dated else "number").array()
        columns |= draw_attributes(self.attributes, (), records, time, span, rng)
        table = pd.DataFrame(columns)[[self.id, *self.kinds]]
        return table.iloc[np.lexsort((time, person))].reset_index(drop=True)

    def summaries(self, rows: pd.DataFrame, lives: Lives) -> pd.DataFrame:
        """The logarithm of each person's number of rows."""
        counts = np.bincount(rows[self.id], minlength=len(lives.arm))
        return pd.DataFrame({"events": np.log1p(counts.clip(0, 20))})


def _needed(links: tuple[Link, ...], lives: Lives) -> np.ndarray:
    """The people who must have an event."""
    row, nobody = persons_row(lives.people), np.zeros(len(lives.arm), bool)
    return np.any([nobody, *(whom(link, row) for link in links if link.each)], axis=0)


def _count(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values).clip(1).astype(int)


def _records(
    person: np.ndarray,
    term: np.ndarray,
    classes: np.ndarray,
    lives: Lives,
    window: np.ndarray,
    **more: np.ndarray,
) -> Records:
    """Rows in series of one person and term."""
    length = np.log2(1 + np.nan_to_num(window, posinf=0)).astype(int)
    features = {"arm": lives.arm[person], "class": classes[term], "term": term}
    series = np.cumsum(np.diff(person * len(classes) + term, prepend=-1) != 0)
    return Records(person, series, features | {"(time at risk)": length[person]} | more)


def _all_records(
    rows: pd.DataFrame,
    classes: np.ndarray,
    lives: Lives,
    window: np.ndarray,
    links: tuple[Link, ...],
) -> Records:
    """The table's rows, with each one's place in its episode: alone, first, between or last."""
    place = 2 * rows.duplicated().to_numpy() + rows.duplicated(keep="last").to_numpy()
    person, term, phase, _ = (x.to_numpy() for _, x in rows.items())
    records = _records(person, term, classes, lives, window, phase=phase, place=place)
    records.features["(continued)"] = 1 * (np.diff(records.series, append=-1) == 0)
    records.features["(to the end)"] = 1 * (window >= lives.follow_up)[person]
    link_features(links, lives.people, records)
    return records
