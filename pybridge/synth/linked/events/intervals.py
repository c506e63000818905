"""Start-stop rows of recurrent events: the Andersen-Gill (1982) model with a gamma frailty.

Every row but a person's last ends at an event of that process, and the last with follow-up.
"""

from typing import Self

import numpy as np
import pandas as pd
from scipy.special import gammaln

from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.synth.linked.events.attributes import Attribute, Records
from pybridge.synth.linked.events.columns import (
    Carriers,
    draw_attributes,
    empty_notes,
    fit_attributes,
    link_features,
)
from pybridge.synth.linked.events.numbers import Numbers, capped, row_weights
from pybridge.synth.linked.events.rates import Rate
from pybridge.synth.linked.events.trees import choose
from pybridge.synth.linked.lives import Lives
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.endpoints import NEARLY_ALL
from pybridge.trial.linked.links import elapsed
from pybridge.trial.linked.spec import Events

_VARIANCES = np.geomspace(0.005, 20, 80)  # of the frailty


class Intensity(Document):
    """A person's rate of events over time."""

    times: Numbers
    baseline: np.ndarray  # the cumulative hazard within each bin of `times`
    rate: Rate
    variance: float  # of the frailty

    @classmethod
    def fit(
        cls, times: np.ndarray, person: np.ndarray, length: np.ndarray, lives: Lives
    ) -> Self | None:
        """None if too few people have an event."""
        if (numbers := Numbers.fit(times, person)) is None:
            return None
        counts = capped(np.bincount(person, minlength=len(length)))
        reached = numbers.reached(length - numbers.unit)
        events = np.bincount(numbers.codes(times), row_weights(person), numbers.bins)
        baseline = events / (reached.sum(axis=0) + 1e-9)
        rate = Rate.fit(counts, reached @ baseline, lives.arm, lives.predictors)
        means = rate.predict(lives.arm, lives.predictors) * (reached @ baseline) + 1e-9
        shape = 1 / _VARIANCES[:, None]
        likelihood = gammaln(counts + shape) - gammaln(shape) + shape * np.log(shape)
        likelihood -= (counts + shape) * np.log(shape + means)
        return cls(numbers, baseline, rate, float(_VARIANCES[likelihood.sum(axis=1).argmax()]))

    def draw(
        self, length: np.ndarray, lives: Lives, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each event's person and time. One that falls on another is drawn again."""
        reached = self.times.reached(length - self.times.unit)
        means = self.rate.predict(lives.arm, lives.predictors) * (reached @ self.baseline)
        means *= rng.gamma(1 / self.variance, self.variance, len(length))
        person = np.repeat(np.arange(len(length)), rng.poisson(means))
        times, again = np.zeros(len(person)), np.ones(len(person), bool)
        for _ in range(5):
            codes = choose(reached[who := person[again]] * self.baseline, rng)
            times[again] = self.times.within(codes, rng.random(len(who)) * reached[who, codes])
            again = pd.DataFrame({"person": person, "time": times}).duplicated().to_numpy()
        return person, times


class IntervalsModel(Document, tag="start-stop"):
    """Rows that tile each person's follow-up."""

    id: str
    start: str | None
    end: str
    dated: bool
    carriers: Carriers
    entry: Attribute  # the start of a person's first row; blank if they have none
    early: Attribute  # by how much their last row stops before follow-up does
    length: Attribute  # or when it stops, if nothing tells when follow-up does
    intensity: Intensity | None
    attributes: tuple[Attribute, ...]  # the first is whether a row ends in an event
    notes: tuple[Note, ...]

    @classmethod
    def fit(cls, table: pd.DataFrame, stated: Events, id: str, name: str, lives: Lives) -> Self:
        """Fit it to a source table."""
        assert stated.end
        assert stated.event
        table = table.dropna(subset=stated.end).sort_values([id, stated.end])
        person = table[id].to_numpy(np.int64)
        stop = elapsed(table[stated.end], zero := lives.start[person])
        start = elapsed(table[stated.start], zero) if stated.start else 0 * stop
        entry, length = np.full((2, len(lives.arm)), np.nan)
        np.fmin.at(entry, person, start)
        np.fmax.at(length, person, stop)
        everybody, known = _people(lives), np.isfinite(lives.follow_up + length)
        early = lives.follow_up - length
        if np.sum(early[known] >= 0) >= NEARLY_ALL * known.sum():  # then the others are mistakes
            early = early.clip(0)
        spans = (
            Attribute.of_numbers("(entry)", entry, everybody),
            Attribute.of_numbers("(early)", early, everybody, known),
            Attribute.of_numbers("(length)", length, everybody, ~known & ~np.isnan(length)),
        )
        inner = np.diff(person, append=-1) == 0
        intensity = Intensity.fit(stop[inner], person[inner], np.nan_to_num(length), lives)
        names = dict.fromkeys([stated.event, *stated.terms, *stated.modelled])
        carriers, flags = Carriers.fit(stated.links, table, person, lives, lives.follow_up)
        records = _rows(person, lives, flags)
        attributes = fit_attributes(table, names, stated.links, records, zero + stop)
        notes = empty_notes(name, attributes)
        if intensity is None:
            notes.append(Note("release", name, "too few people have several rows, so each has one"))
        head = id, stated.start, stated.end, table[stated.end].dtype.kind == "M", carriers
        return cls(*head, *spans, intensity, attributes, tuple(notes))

    def draw(self, lives: Lives, rng: np.random.Generator) -> pd.DataFrame:
        """The source table of these people, in the order of person and time."""
        everybody = _people(lives)
        entry, early, own = (
            x.values(everybody, rng) for x in (self.entry, self.early, self.length)
        )
        length = np.where(np.isfinite(lives.follow_up), lives.follow_up - np.nan_to_num(early), own)
        length = np.where(length > entry, length, np.where(np.isnan(own), lives.follow_up, entry))
        entry = np.minimum(entry, length)
        person = np.flatnonzero(np.isfinite(entry + length))
        stop = length[person]
        if self.intensity:
            who, when = self.intensity.draw(np.nan_to_num(length, posinf=0), lives, rng)
            inside = (entry[who] < when) & (when < length[who])
            person, stop = np.r_[person, who[inside]], np.r_[stop, when[inside]]
        rows = pd.DataFrame({"person": person, "stop": stop}).drop_duplicates()
        person, stop = (x.to_numpy() for _, x in rows.sort_values(list(rows)).items())
        start = np.where(np.diff(person, prepend=-1), entry[person], np.roll(stop, 1))
        zero = lives.start[person]
        records = _rows(person, lives, self.carriers.draw(lives, lives.follow_up, rng))
        clocks = {
            name: Cells(values + zero, "date").array() if self.dated else values
            for name, values in ((self.start, start), (self.end, stop))
            if name
        }
        span = zero + stop, zero + length[person]
        columns = draw_attributes(self.attributes, self.carriers.links, records, stop, span, rng)
        return pd.DataFrame({self.id: person} | clocks | columns)

    def summaries(self, rows: pd.DataFrame, lives: Lives) -> pd.DataFrame:
        """The logarithm of each person's number of rows."""
        counts = np.bincount(rows[self.id], minlength=len(lives.arm))
        return pd.DataFrame({"events": np.log(counts.clip(1, 20))})


def _people(lives: Lives) -> Records:
    return Records(np.arange(len(lives.arm)), np.arange(len(lives.arm)), {"arm": lives.arm})


def _rows(person: np.ndarray, lives: Lives, flags: np.ndarray) -> Records:
    last, first = (1 * (np.diff(person, **{end: -1}) != 0) for end in ("append", "prepend"))
    features = {"arm": lives.arm[person], "last": last, "first": first}
    return Records(person, person, features | link_features(flags, person))
