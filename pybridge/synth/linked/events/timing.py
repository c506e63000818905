"""When a person's term first starts, and when it starts again."""

import dataclasses
from typing import Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.synth.linked.events.numbers import Numbers, row_weights
from pybridge.synth.linked.events.rates import Rate
from pybridge.synth.linked.lives import Lives
from pybridge.trial.linked.derive.cells import people_in

_BINS, _PEOPLE_PER_PERIOD = 16, 6
_TERMS = "(terms)"
_SIMULATED = 3000  # first episodes, on which the recurrences are calibrated
_STRATA = (2, 3, 5, 9, 17)  # the episodes from which the hazard of the next may differ


class Onsets(Document):
    """First onsets, right-truncated at the end of each person's time at risk.

    The density is piecewise, and has factors for the arm, the class, and the two together.
    """

    times: Numbers
    density: np.ndarray  # (classes, arms, bins)
    together: np.ndarray  # by class: the probability of starting on the person's common occasion

    @classmethod
    def fit(
        cls, times: np.ndarray, person: np.ndarray, window: np.ndarray, group: np.ndarray,
        shape: tuple[int, int],
    ) -> Self | None:  # fmt: skip
        """`group` is each onset's class and arm, as a flat index into this `shape`."""
        if (numbers := Numbers.fit(times, person, _BINS)) is None:
            return None
        codes, reached, weights = numbers.codes(times), numbers.reached(window), row_weights(person)
        reached[np.arange(len(codes)), codes] = reached[np.arange(len(codes)), codes].clip(0.05)
        density = np.tile(np.diff(numbers.edges), (shape[0] * shape[1], 1))
        classes, arms = np.divmod(np.arange(len(density)), shape[1])
        for strata in (0 * arms, arms, classes, np.arange(len(density))):
            for stratum in np.unique(strata[group]):
                rows = np.flatnonzero(strata[group] == stratum)
                period = _periods(people_in(codes[rows], person[rows], numbers.bins))
                observed = np.bincount(period[codes[rows]], weights[rows], period[-1] + 1)
                for _ in range(8 * (period[-1] > 0)):  # iterative proportional fitting
                    p = density[group[rows]] * reached[rows]
                    expected = np.bincount(period, (weights[rows] / p.sum(axis=1)) @ p)
                    density[strata == stratum] *= ((observed + 0.1) / (expected + 0.1))[period]
        density = (density / density.sum(axis=1, keepdims=True)).round(5) + 1e-6
        together = _together(times, person, group // shape[1], shape[0])
        return cls(numbers, density.reshape(*shape, -1), together)

    def draw(
        self, person: np.ndarray, window: np.ndarray, group: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Terms of one occasion share their random numbers, which leaves each margin as it is."""
        count, bins = len(person), self.times.bins
        shared = rng.random(count) < self.together[group // self.density.shape[1]]
        occasion = np.unique(np.where(shared, -1 - person, np.arange(count)), False, True)[1]
        reached = self.times.reached(window)
        race = rng.exponential(size=(count, bins))[occasion]
        codes = (self.density.reshape(-1, bins)[group] * reached / race).argmax(axis=1)
        parts = rng.random(count)[occasion] * reached[np.arange(count), codes]
        return np.minimum(self.times.within(codes, parts), window)


class Recurrence(Document):
    """Gap times between a term's episodes (Prentice, Williams and Peterson 1981), as a life table.

    The hazard has factors for the term, the person, and the number of episodes so far.
    """

    gaps: Numbers
    hazards: np.ndarray  # (strata, bins)
    by_term: np.ndarray
    by_person: Rate

    @classmethod
    def fit(cls, episodes: pd.DataFrame, terms: int, lives: Lives) -> Self | None:
        """`episodes` have a `person`, `term`, `number`, the time `left`, and a `gap` or NaN."""
        person, term, number, left, gap = (
            episodes[name].to_numpy() for name in ("person", "term", "number", "left", "gap")
        )
        again = ~np.isnan(gap)
        if (gaps := Numbers.fit(gap[again], person[again])) is None:
            return None
        codes, stratum = gaps.codes(gap[again]), np.searchsorted(_STRATA, number, "right")
        exposed, weights = gaps.reached(left), row_weights(person)
        exposed[again] = np.arange(gaps.bins) <= codes[:, None]
        exposed *= weights[:, None]

        def ratios(group: np.ndarray, expected: np.ndarray, size: int) -> np.ndarray:
            """Observed over expected recurrences, shrunk, and from three people or none."""
            observed = np.bincount(group, weights * again, size)
            own = people_in(group[again], person[again], size) >= MIN_CELL_SIZE
            expected = np.bincount(group, expected, size)
            rest = (observed[~own].sum() + 1) / (expected[~own].sum() + 1)
            return np.where(own, (observed + 1) / (expected + 1), rest).round(2)

        pooled = np.bincount(codes, weights[again], gaps.bins) / (exposed.sum(axis=0) + 1e-9)
        by_term = ratios(term, exposed @ pooled, terms)
        hazards = np.outer(
            ratios(stratum, exposed @ pooled * by_term[term], len(_STRATA) + 1), pooled
        )
        expected = (exposed * (hazards[stratum] * by_term[term, None]).clip(0, 1)).sum(axis=1)
        counts, exposure = (
            np.bincount(person, x, len(lives.arm)) for x in (weights * again, expected)
        )
        x = _with_terms(lives, person[number == 1])
        model = cls(gaps, hazards, by_term, Rate.fit(counts, exposure, lives.arm, x, (_TERMS,)))
        return model._calibrated(episodes[number == 1], counts, lives)

    def _calibrated(self, firsts: pd.DataFrame, counts: np.ndarray, lives: Lives) -> Self:
        """With each arm's hazard such that as many episodes follow the real first ones as did."""
        repeats, model = -(-_SIMULATED // len(firsts)), self
        person, term, left = (np.tile(firsts[x], repeats) for x in ("person", "term", "left"))
        people = np.tile(np.arange(len(lives.arm)), repeats)
        copies = person + len(lives.arm) * np.repeat(np.arange(repeats), len(firsts))
        many = dataclasses.replace(
            lives, arm=lives.arm[people], predictors=lives.predictors.iloc[people]
        )
        real = np.bincount(lives.arm, counts)
        enough = np.bincount(lives.arm, counts > 0) >= MIN_CELL_SIZE
        for _ in range(4):
            which = model.draw(
                np.zeros(len(left)), copies, term, left, many, np.random.default_rng(0)
            )[0]
            drawn = np.bincount(lives.arm[person[which]], minlength=len(real)) / repeats
            factors = np.where(enough, (real + 1) / (drawn + 1), 1).clip(0.5, 2) ** 0.5
            model = replace(
                model, by_person=replace(self.by_person, by_arm=model.by_person.by_arm * factors)
            )
        return model

    def draw(
        self,
        first: np.ndarray,
        person: np.ndarray,
        term: np.ndarray,
        window: np.ndarray,
        lives: Lives,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The episodes after these first ones: which each follows, and when it starts."""
        factors = self.by_person.predict(lives.arm, _with_terms(lives, person))[person]
        factors *= self.by_term[term]
        alive, now = np.arange(len(first)), first
        which, when = [alive[:0]], [now[:0]]
        while len(alive) and len(which) < 5000:
            hazards = self.hazards[np.searchsorted(_STRATA, len(which), "right")]
            hit = rng.random((len(alive), self.gaps.bins)) < np.outer(factors[alive], hazards)
            gaps = self.gaps.within(hit.argmax(axis=1), rng.random(len(alive)))
            now = now + gaps.clip(self.gaps.unit)
            going = hit.any(axis=1) & (now <= window[alive] + 1e-9)
            alive, now = alive[going], now[going]
            which.append(alive)
            when.append(now)
        return np.concatenate(which), np.concatenate(when)


def _with_terms(lives: Lives, person: np.ndarray) -> pd.DataFrame:
    """The predictors, and the number of terms: someone with more has them more often."""
    counts = np.bincount(person, minlength=len(lives.arm))
    return lives.predictors.assign(**{_TERMS: np.log(counts.clip(1, 20))})


def _periods(people: np.ndarray) -> np.ndarray:
    """Neighbouring bins, joined so that each period rests on several people."""
    period, held = np.zeros(len(people), int), 0
    for k in range(1, len(people)):
        held += people[k - 1]
        full = held >= _PEOPLE_PER_PERIOD and people[k:].sum() >= _PEOPLE_PER_PERIOD
        period[k], held = period[k - 1] + full, 0 if full else held
    return period


def _together(times: np.ndarray, person: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    """From how often two terms of one person start at the same time."""
    occasion = pd.factorize(pd.factorize(times)[0] * (person.max() + 1) + person)[0]
    others = np.bincount(person)[person] - 1
    tied = (np.bincount(occasion)[occasion] - 1) / others.clip(1)
    if len(np.unique(person[tied > 0])) < MIN_CELL_SIZE:
        return np.zeros(size)
    overall = tied[others > 0].mean()
    own = people_in(classes[tied > 0], person[tied > 0], size) >= _PEOPLE_PER_PERIOD
    shares = np.bincount(classes, tied, size) / np.bincount(classes, others > 0, size).clip(1)
    return (np.where(own, shares, overall) / np.sqrt(overall)).clip(0, 1).round(2)
