"""Classifier two-sample tests: whether XGBoost and KNN can tell synthetic rows from real.

The settings are those of Petrakos, Moodie and Savy (arXiv 2512.00183).
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pybridge.metrics.classification import RATES, confusion_rates
from pybridge.metrics.features import feature_matrix, one_hot
from pybridge.metrics.neighbours import euclidean_nearest, knn_imputed
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import GradedScore, Metric, MetricValues, with_yardsticks

if TYPE_CHECKING:
    from xgboost import Booster

MOST_PEOPLE = 3000  # of each table; more would add time and no insight
FEWEST_PEOPLE = 10
TOO_FEW = f"it needs {FEWEST_PEOPLE} people of each kind"


def _imputed_features(table: Profile) -> np.ndarray:
    return one_hot(table.real, knn_imputed(table)).T


def fit_xgboost(x: np.ndarray, y: np.ndarray, rounds: int, **settings: Any) -> "Booster":
    """Fit XGBoost's binary classifier on one thread."""
    import xgboost

    data = xgboost.DMatrix(x, y, nthread=1)
    fixed = {"objective": "binary:logistic", "base_score": 0.5, "nthread": 1}
    booster = xgboost.Booster(fixed | settings, [data])
    for step in range(rounds):
        booster.update(data, step)
    return booster


def log_odds(booster: "Booster", new: np.ndarray) -> np.ndarray:
    """The booster's predicted log odds for new rows."""
    return booster.inplace_predict(new, predict_type="margin", validate_features=False)


def _xgboost(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    return log_odds(fit_xgboost(x, y, rounds=2, max_depth=6, eta=1), new) > 0


def _knn(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Classify by the majority of the five nearest neighbours, on standardized columns."""
    usable = np.ptp(x, axis=0) > 0  # false for a column that one table lacks
    x, new = x[:, usable], new[:, usable]
    centre, scale = x.mean(axis=0), x.std(axis=0)
    x, new = (((rows - centre) / scale).astype(np.float32) for rows in (x, new))
    return y[euclidean_nearest(new, x, 5)].sum(axis=1) >= 3


def stacked(
    real: Profile, other: Profile, features: Callable[[Profile], np.ndarray], seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Equally many rows of each table in a random order, which are real, and any clusters."""
    rng = np.random.default_rng(seed)
    people = min(len(real), len(other), MOST_PEOPLE)
    ours, theirs = (table.at_most(people, rng) for table in (real, other))
    order, clusters = rng.permutation(2 * people), None
    if ours.clusters is not None and theirs.clusters is not None:
        clusters = np.r_[2 * ours.clusters, 2 * theirs.clusters + 1][order]
    return np.concatenate([ours[features], theirs[features]])[order], order < people, clusters


def _complements(
    real: Profile,
    other: Profile,
    seed: int,
    features: Callable[[Profile], np.ndarray],
    classify: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> MetricValues:
    """One minus each rate, on 30% of rows after training on 70%. Real is the positive class."""
    if min(len(real), len(other)) < FEWEST_PEOPLE:
        return MetricValues(RATES, np.full(len(RATES), np.nan), TOO_FEW)
    x, y, _ = stacked(real, other, features, seed)
    cut = round(0.7 * len(y))
    rates = confusion_rates(y[cut:], classify(x[:cut], y[:cut], x[cut:]))
    return MetricValues(RATES, 1 - rates, "the test rows or the answers are of one class")


def _xgboost_complement(real: Profile, other: Profile, seed: int) -> MetricValues:
    return _complements(real, other, seed, feature_matrix, _xgboost)


def _knn_complement(real: Profile, other: Profile, seed: int) -> MetricValues:
    return _complements(real, other, seed, _imputed_features, _knn)


XGBOOST = Metric("xgboost_complement", _xgboost_complement, averaged=False)
KNN = Metric("knn_complement", _knn_complement, averaged=False)


def published_detection(real: Profile, other: Profile, seed: int) -> list[GradedScore]:
    """Both classifiers' scores. On a second real sample they can only guess, which scores 0.5."""
    scores = [s for metric in (XGBOOST, KNN) for s in metric.scores("observed", real, other, seed)]
    return with_yardsticks(scores, [0.5] * len(scores))
