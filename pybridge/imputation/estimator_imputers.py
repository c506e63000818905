"""A scikit-learn estimator as an imputer.

It is fitted to a bootstrap sample, which stands for a draw of its parameters. A classifier then
draws from its probabilities. A regressor's predictions are matched to donors, as in `pmm`. Only
those left out of the sample are donors: a flexible model would predict the others too well, and
the imputed values would vary too little.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from pybridge.base.errors import InputError
from pybridge.base.seeds import LIMIT
from pybridge.engines.protocol import OutsideModel
from pybridge.engines.python.predictive_mean_matching import match
from pybridge.engines.python.stream import seeded

_DONORS = 5


def classifies(estimator: Any) -> bool:
    """Whether it is a classifier. Refuses a class, and a classifier without probabilities."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError("As an imputer, give a scikit-learn estimator itself, as in Ridge().")
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise InputError(f"{type(estimator).__name__} needs `predict_proba` to be an imputer.")
    return bool(is_classifier(estimator))


def fit_estimator(
    estimator: Any, observed: np.ndarray, x: np.ndarray, rng: np.random.Generator
) -> OutsideModel:
    """A copy of the estimator, seeded from `rng` and fitted to a bootstrap sample."""
    picks = rng.integers(len(observed), size=len(observed))
    if not x.shape[1] or np.ptp(observed[picks]) == 0:
        return partial(_any_of, observed[picks])
    model = clone(estimator)
    seeds = [name for name in model.get_params() if name.endswith("random_state")]
    model.set_params(**{name: int(rng.integers(LIMIT)) for name in seeds})
    if is_classifier(model):
        return partial(_by_probability, model.fit(x[picks], observed[picks].astype(int)))
    model.fit(x[picks], observed[picks])
    donors = np.setdiff1d(np.arange(len(observed)), picks)
    donors = donors if len(donors) else picks
    return partial(_by_matching, model, _scores(model, x[donors]), observed[donors])


def _any_of(values: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(values, len(x))


def _by_probability(model: Any, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    cumulative = model.predict_proba(x).cumsum(axis=1)[:, :-1]
    return model.classes_[(rng.random((len(x), 1)) > cumulative).sum(axis=1)]


def _by_matching(
    model: Any, scores: np.ndarray, values: np.ndarray, x: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    # A tree gives many rows one score. Without a jitter, they would all share five donors.
    jitter = 1e-9 * (np.ptp(scores) or abs(scores[0]) or 1)
    donors, recipients = (s + jitter * rng.random(len(s)) for s in (scores, _scores(model, x)))
    return values[match(donors, recipients, _DONORS, seeded(int(rng.integers(LIMIT))))]


def _scores(model: Any, x: np.ndarray) -> np.ndarray:
    return np.asarray_chkfinite(model.predict(x), float).ravel()
