"""Whether a classifier can tell synthetic rows from real ones, or the arm from the baseline."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pybridge.metrics.neighbours import euclidean_nearest, imputed
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import Measured, Metric

MOST_PEOPLE = 5000  # of each table; more would add time and no insight
_FEWEST_PEOPLE = 10
_TOO_FEW = f"it needs {_FEWEST_PEOPLE} people of each kind"
_MOST_INDICATORS = 20  # of one variable: its commonest levels in the real table
_FOLDS = 5
_PAPER_TREES = {"rounds": 2, "max_depth": 6, "eta": 1}
_AUC_TREES = {"rounds": 200, "max_depth": 4, "eta": 0.1}
_RATES = ["accuracy", "balanced_accuracy", "precision", "recall", "f1"]


def feature_plan(real: Profile) -> tuple[np.ndarray, np.ndarray]:
    """Per feature, its variable and the level that it indicates, or -1 for the value itself."""
    plan = []
    for j, nominal in enumerate(real.nominal):
        if nominal:
            counts = np.bincount(real.ordered[j].astype(int))
            common = np.argsort(-counts, kind="stable")[: min(_MOST_INDICATORS, (counts > 0).sum())]
            plan += [(j, level) for level in np.sort(common)]
        else:
            plan.append((j, -1))
    variables, levels = np.array(plan, dtype=int).reshape(-1, 2).T
    return variables, levels


def expand(real: Profile, columns: np.ndarray) -> np.ndarray:
    """(features, people): the columns with unordered levels as indicators. Gaps stay NaN."""
    variables, levels = real[feature_plan]
    x, coded = columns[variables], levels >= 0
    x[coded] = np.where(np.isnan(x[coded]), np.nan, x[coded] == levels[coded, None])
    return x


def _with_gaps(table: Profile) -> np.ndarray:
    return np.ascontiguousarray(expand(table.real, table.columns).T, dtype=np.float32)


def _without_gaps(table: Profile) -> np.ndarray:
    return expand(table.real, imputed(table)).T


def _boost(
    x: np.ndarray, y: np.ndarray, new: np.ndarray, rounds: int, **settings: Any
) -> np.ndarray:
    """XGBoost's log odds for the new rows."""
    import xgboost

    data = xgboost.DMatrix(x, y, nthread=1)
    fixed = {"objective": "binary:logistic", "base_score": 0.5, "nthread": 1}
    booster = xgboost.Booster(fixed | settings, [data])
    for step in range(rounds):
        booster.update(data, step)
    return booster.inplace_predict(new, predict_type="margin", validate_features=False)


def _xgboost(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    return _boost(x, y, new, **_PAPER_TREES) > 0


def _knn(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    usable = np.ptp(x, axis=0) > 0  # false for a column that one table lacks
    x, new = x[:, usable], new[:, usable]
    centre, scale = x.mean(axis=0), x.std(axis=0)
    x, new = (((rows - centre) / scale).astype(np.float32) for rows in (x, new))
    return y[euclidean_nearest(new, x, 5)].sum(axis=1) >= 3


def _stacked(
    real: Profile, other: Profile, features: Callable[[Profile], np.ndarray], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Equally many rows of each table in a random order, and which of them are real."""
    rng = np.random.default_rng(seed)
    people = min(len(real), len(other), MOST_PEOPLE)
    x = np.concatenate([table.at_most(people, rng)[features] for table in (real, other)])
    order = rng.permutation(2 * people)
    return x[order], order < people


def _complements(
    real: Profile,
    other: Profile,
    seed: int,
    features: Callable[[Profile], np.ndarray],
    classify: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> Measured:
    """One minus each rate, on 30% of rows after training on 70%. Real is the positive class."""
    if min(len(real), len(other)) < _FEWEST_PEOPLE:
        return Measured(_RATES, np.full(len(_RATES), np.nan), _TOO_FEW)
    x, y = _stacked(real, other, features, seed)
    cut = round(0.7 * len(y))
    called = classify(x[:cut], y[:cut], x[cut:])
    passed, false, missed, found = np.bincount(2 * y[cut:] + called, minlength=4)
    with np.errstate(invalid="ignore"):
        recall = found / (found + missed)
        rates = [
            (found + passed) / len(called),
            (recall + passed / (passed + false)) / 2,
            found / (found + false),
            recall,
            2 * found / (2 * found + false + missed),
        ]
    return Measured(_RATES, 1 - np.array(rates), "the test rows or the answers are of one class")


def _xgboost_complement(real: Profile, other: Profile, seed: int) -> Measured:
    return _complements(real, other, seed, _with_gaps, _xgboost)


def _knn_complement(real: Profile, other: Profile, seed: int) -> Measured:
    return _complements(real, other, seed, _without_gaps, _knn)


XGBOOST = Metric("xgboost_complement", _xgboost_complement, averaged=False)
KNN = Metric("knn_complement", _knn_complement, averaged=False)
