"""Who has which terms: complementary log-log margins, joined by a Gaussian copula."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import ndtri

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.privacy.suppression import is_small_cell
from pybridge.synth.linked.events.numbers import blurred
from pybridge.synth.linked.events.rates import Rate
from pybridge.synth.linked.lives import Lives

_OVERALL, _TIME = "(any term)", "(time at risk)"
_ORDERS, _GRID = 16, np.linspace(-0.9, 0.9, 91)  # of the tetrachoric series
_PAIRED = 60  # the commonest terms, whose pairs may have correlations of their own
_SIGNIFICANT = 2.0
_SIMULATED, _STEPS = 4000, (0.12, 0.08, 0.06, 0.04, 0.03, 0.02, 0.01, 0.01)  # of the calibration
_CELLS = 2_000_000  # people times terms that are drawn at once
_SLACK = 0.15  # of a class's correlation, which its frailty supplies, so that an arm may have less


class Occurrence(Document):
    """Each term is as frequent in each arm as it was, whatever the correlations are."""

    classes: tuple[int, ...]  # of each term
    overall: Rate
    by_class: tuple[Rate, ...]  # given the overall rate
    levels: np.ndarray  # (arms, terms): multiples of the class's rate
    correlations: np.ndarray  # of two terms, by their classes
    pairs: tuple[tuple[int, int, float], ...]  # and of those that come together more, or less
    # By arm: the share of people who have none (zero inflation), and then for each class the share
    # of the variance that its terms have in common.
    frailties: np.ndarray

    @classmethod
    def fit(
        cls,
        has: np.ndarray,
        classes: np.ndarray,
        lives: Lives,
        exposure: np.ndarray,
        needed: np.ndarray,
    ) -> Self:
        """`has` has a row per person and a column per term, and `exposure` one per class."""
        arm, predictors = lives.arm, lives.predictors
        ones, time = np.ones(len(arm)), _log_exposure(exposure)

        def rate_of(terms: np.ndarray, x: pd.DataFrame, *kept: str) -> Rate:
            sizes = terms.sum(axis=0)  # which amount to so many equally frequent terms:
            return Rate.fit(
                terms.sum(axis=1), ones, arm, x, kept, sizes.sum() ** 2 / (sizes @ sizes)
            )

        overall = rate_of(has, x := _with(predictors, time[:, 0]), _TIME)
        x[_OVERALL], by_class = overall.score(x), list[Rate]()
        for k in range(classes.max() + 1):
            rate = rate_of(has[:, classes == k], _with(x, time[:, k + 1]), _OVERALL, _TIME)
            by_class.append(Rate(np.ones(1), rate.slopes or {_OVERALL: 1.0}))
        risks = _risks(overall, by_class, predictors, exposure)[:, classes]
        levels = np.array([_levels(has[arm == k], risks[arm == k]) for k in range(arm.max() + 1)])
        p = -np.expm1(-levels[arm] * risks)
        immune = np.zeros(len(levels))
        for _ in range(2):  # the second correlations are net of the zero inflation
            correlations, pairs, slack = _correlations(has, p, classes, immune[arm] * ~needed)
            frailties = np.column_stack([immune, np.tile(slack, (len(levels), 1))])
            parts = levels, (correlations - np.diag(slack)).round(2), pairs, frailties
            model = cls(tuple(classes.tolist()), overall, tuple(by_class), *parts)
            model = model._calibrated(has, p, arm, needed)
            if not (immune := model.frailties[:, 0]).any():
                break
        return model

    def _calibrated(
        self, has: np.ndarray, p: np.ndarray, arm: np.ndarray, needed: np.ndarray
    ) -> Self:
        """With frailties that keep each arm's share with any term, and with each class."""
        members = np.column_stack([[1] * has.shape[1], np.eye(len(self.by_class))[[*self.classes]]])
        arms, frailties = np.eye(len(self.frailties))[arm], self.frailties
        real, repeats = arms.T @ (has @ members > 0), -(-_SIMULATED // len(arm))
        free = np.minimum(real, arms.T @ (has @ members > 1)) >= MIN_CELL_SIZE
        rows = np.tile(np.arange(len(arm)), repeats)
        noise = self._noise(self._root(), len(rows), np.random.default_rng(0))
        for step in _STEPS:
            drawn = self._terms(noise, p[rows], frailties[arm[rows]], needed[rows])
            excess = arms[rows].T @ (drawn @ members > 0) / repeats - real
            frailties = (frailties + step * free * np.tanh(excess)).clip(0, 0.6)
        return replace(self, frailties=frailties.round(2))

    def _root(self) -> np.ndarray:
        """A square root of the terms' correlations, made positive semidefinite."""
        classes = np.array(self.classes)
        matrix = self.correlations[np.ix_(classes, classes)]
        for first, second, value in self.pairs:
            matrix[first, second] = matrix[second, first] = value
        np.fill_diagonal(matrix, 1)
        values, vectors = np.linalg.eigh(matrix)
        root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
        return root / np.linalg.norm(root, axis=0)

    def _noise(
        self, root: np.ndarray, people: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Correlated normal numbers by term, and independent ones for the frailties."""
        z = rng.standard_normal((people, len(root))) @ root
        return z, rng.standard_normal((people, 1 + len(self.by_class)))

    def _terms(
        self,
        noise: tuple[np.ndarray, np.ndarray],
        p: np.ndarray,
        frailties: np.ndarray,
        needed: np.ndarray,
    ) -> np.ndarray:
        """Who has which. Someone who is `needed` to have one gets the term that came nearest."""
        classes = list(self.classes)
        immune, shared = frailties[:, :1] * ~needed[:, None], frailties[:, 1:]
        z = (
            np.sqrt(1 - shared)[:, classes] * noise[0]
            + (np.sqrt(shared) * noise[1][:, 1:])[:, classes]
        )
        margin = ndtri(np.minimum(p / (1 - immune), 1)) - z
        has = (margin > 0) & (noise[1][:, :1] >= ndtri(immune))
        has[needed, margin[needed].argmax(axis=1)] = True
        return has

    def draw(
        self, lives: Lives, exposure: np.ndarray, needed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Who has which. Those who are `needed` to have one do."""
        arm, predictors = lives.arm, lives.predictors
        risks, root = _risks(self.overall, self.by_class, predictors, exposure), self._root()
        has = np.empty((len(arm), len(root)), bool)
        for rows in np.array_split(np.arange(len(arm)), 1 + has.size // _CELLS):
            p = -np.expm1(-self.levels[arm[rows]] * risks[rows][:, list(self.classes)])
            noise = self._noise(root, len(rows), rng)
            has[rows] = self._terms(noise, p, self.frailties[arm[rows]], needed[rows])
        return has


def _log_exposure(exposure: np.ndarray) -> np.ndarray:
    """Overall, and by class."""
    return np.log(np.column_stack([exposure.mean(axis=1), exposure]) + 0.02)


def _with(predictors: pd.DataFrame, time: np.ndarray) -> pd.DataFrame:
    return predictors.assign(**{_TIME: time})


def _risks(
    overall: Rate, by_class: Sequence[Rate], predictors: pd.DataFrame, exposure: np.ndarray
) -> np.ndarray:
    time = _log_exposure(exposure)
    x = predictors.assign(**{_OVERALL: overall.score(_with(predictors, time[:, 0]))})
    return np.exp([rate.score(_with(x, time[:, k + 1])) for k, rate in enumerate(by_class)]).T


def _levels(has: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """The multiples of one arm's risks at which as many people have each term as had it."""
    counts, people = has.sum(axis=0), len(has)
    counts = np.where(2 * counts > people, people - blurred(people - counts), blurred(counts))
    levels = counts / (risks.sum(axis=0) + 1e-300)
    for _ in range(25):  # Newton's method, which rises to the root of a concave function
        spared = np.exp(-levels * risks)
        short = counts * (1 - 1e-5) - people + spared.sum(axis=0)
        levels = levels + short / ((spared * risks).sum(axis=0) + 1e-300)
        if np.abs(short).max() < 0.01:
            break
    return levels.clip(0) * (counts > 0)


def _correlations(
    has: np.ndarray, p: np.ndarray, classes: np.ndarray, immune: np.ndarray
) -> tuple[np.ndarray, tuple[tuple[int, int, float], ...], np.ndarray]:
    """Tetrachoric correlations by classes, those of single pairs, and each class's slack.

    All have one value, unless enough people show a class, or a pair, to differ.
    """
    # The residuals of someone with very many terms are shrunk, to the length of the third longest.
    lengths = np.linalg.norm(has - p, axis=1, keepdims=True) + 1e-9
    residuals = (has - p) * np.minimum(np.sort(lengths[:, 0])[-MIN_CELL_SIZE] / lengths, 1)
    shared = p * np.sqrt(immune / (1 - immune))[:, None]
    members = np.eye(classes.max() + 1)[classes]
    expected, observed, spread, together = _moments(has, p, residuals, shared, members)
    apart, common = ~np.eye(len(observed), dtype=bool), len(_GRID) // 2
    if together[apart].max(initial=0) >= MIN_CELL_SIZE:
        common = np.abs((expected - observed)[:, apart].sum(axis=1)).argmin()
    misfit = np.abs(expected - observed)
    within = ~apart & (together >= MIN_CELL_SIZE)
    own = within | (misfit[common] > _SIGNIFICANT * spread) & ~is_small_cell(together)
    place = np.where(own, misfit.argmin(axis=0), common)

    top = np.sort(np.argsort(-has.sum(axis=0), kind="stable")[:_PAIRED])
    expected, observed, spread, together = _moments(
        has[:, top], p[:, top], residuals[:, top], shared[:, top], np.eye(len(top))
    )
    misfit, usual = np.abs(expected - observed), place[np.ix_(classes[top], classes[top])]
    differs = np.take_along_axis(misfit, usual[None], 0)[0] > (_SIGNIFICANT + 1) * spread
    pairs = tuple(
        (int(top[j]), int(top[k]), round(float(_GRID[misfit[:, j, k].argmin()]), 2))
        for j, k in np.argwhere(np.triu(differs & ~is_small_cell(together), 1))
    )
    return _GRID[place], pairs, _SLACK * within.diagonal()


def _moments(
    has: np.ndarray, p: np.ndarray, residuals: np.ndarray, shared: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The sums of products of different terms' residuals, for each two groups of terms.

    Returns their expectation at each correlation of the grid, by Pearson's (1900) tetrachoric
    series; their value, less that of `shared`; its SD; and the people who have a term of each
    group.
    """

    def products(x: np.ndarray) -> np.ndarray:
        return (x @ members).T @ (x @ members) - np.diag((x * x).sum(axis=0) @ members)

    threshold, terms = ndtri(p.clip(1e-9, 1 - 1e-9)), []
    before, hermite = 0 * p, np.exp(-(threshold**2) / 2) / np.sqrt(2 * np.pi)
    for k in range(1, _ORDERS + 1):
        terms.append(products(hermite) / k)
        before, hermite = hermite, (threshold * hermite - np.sqrt(k - 1) * before) / np.sqrt(k)
    expected = np.tensordot(_GRID[:, None] ** np.arange(1, _ORDERS + 1), terms, 1)
    variances, counts = (p * (1 - p)) @ members, has @ members
    together = (counts > 0).T @ (1.0 * (counts > 0))
    np.fill_diagonal(together, (counts > 1).sum(axis=0))
    spread = np.sqrt(variances.T @ variances) + 0.5
    return np.maximum.accumulate(expected), products(residuals) - products(shared), spread, together
