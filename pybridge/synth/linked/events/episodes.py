"""The episodes of a person's term. An episode is a term with a start.

It has several records where, say, its severity changed.
"""

from typing import Self

import numpy as np
import pandas as pd

from pybridge.base.documents import Document
from pybridge.synth.linked.events.attributes import Attribute, Records
from pybridge.synth.linked.events.timing import Onsets, Recurrence
from pybridge.synth.linked.lives import Lives

DURING, BEFORE, UNDATED = range(3)  # an episode's phase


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
        pairs = records_of(person[first], term[first], classes, lives, window)
        phases = Attribute.of_numbers("(phases)", np.bitwise_or.reduceat(2**phase, first), pairs)
        count = np.bincount(series, phase == BEFORE)
        earlier = Attribute.of_numbers("(earlier)", count, pairs, count > 0)
        each = records_of(person, term, classes, lives, window, phase=phase)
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
        pairs = records_of(person, term, classes, lives, window)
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
        each = records_of(person, term, classes, lives, window, phase=phase)
        earlier = np.where((earlier := self.before.values(each, rng)) < 0, earlier, -1)
        time = np.where(phase == BEFORE, earlier, np.pad(times, (0, len(pair) - len(times)))[order])
        rows = pd.DataFrame({"person": person, "term": term, "phase": phase, "time": time})
        rows = rows.iloc[np.repeat(rows.index, _count(self.records.values(each, rng)))]
        return rows.sort_values(list(rows), ignore_index=True)


def _count(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values).clip(1).astype(int)


def records_of(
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
