"""The set of scores of Petrakos, Moodie and Savy (arXiv 2512.00183), for one real table."""

import numpy as np

from pybridge.analysis.effects import pooled_effect
from pybridge.analysis.endpoints import Endpoint, endpoints
from pybridge.analysis.profile_likelihood import profile_limits
from pybridge.engines import get_engine
from pybridge.metrics.profile import Profile
from pybridge.metrics.score import Score
from pybridge.metrics.similarity.detection import KNN, XGBOOST
from pybridge.metrics.similarity.margins import KS, TVD
from pybridge.metrics.similarity.missingness import MISSING
from pybridge.metrics.similarity.pairs import CONTINGENCY, PEARSON, SPEARMAN
from pybridge.metrics.similarity.pca import VARIANCE_SHARE
from pybridge.metrics.utility.interval_overlap import SUFFIXES
from pybridge.trial.trial import Trial

_SHAPES = (KS, TVD, SPEARMAN, PEARSON, CONTINGENCY, VARIANCE_SHARE)
METRICS = {"observed": (*_SHAPES, XGBOOST, KNN, MISSING), "complete": _SHAPES}


class PublishedScores:
    """Scores many synthetic tables against one real one, whose summaries are computed once.

    `complete` is the real table before its gaps, where that is known.
    """

    def __init__(self, observed: Trial, complete: Trial | None = None) -> None:
        tables = {"observed": observed, "complete": complete}
        self._real = {name: Profile(table) for name, table in tables.items() if table is not None}

    def score(self, observed: Trial, complete: Trial | None = None, seed: int = 0) -> list[Score]:
        """Every score of a synthetic table, with its gaps and before them, in the real encoding."""
        scores = []
        for comparison, table in (("observed", observed), ("complete", complete)):
            if table is None or comparison not in self._real:
                continue
            real = self._real[comparison]
            other = Profile(table, real)
            for metric in METRICS[comparison]:
                scores += metric.scores(comparison, real, other, seed)
            scores += effect_scores(comparison, table)
        return scores


def effect_scores(comparison: str, trial: Trial) -> list[Score]:
    """All active arms against control, as `odds_ratio`, `odds_ratio_lower` and so on.

    An odds ratio has the paper's profile-likelihood limits, in place of Wald's.
    """
    scores = []
    for endpoint in endpoints(trial.schema):
        values, reason = _odds_ratio(trial, endpoint), ""
        if np.isnan(values[0]):
            effect = pooled_effect(trial, endpoint, get_engine("python"))
            values, reason = effect.reported(), effect.reason
        for suffix, value in zip(SUFFIXES, values, strict=True):
            metric = endpoint.measure + suffix
            scores.append(Score(comparison, metric, endpoint.name, value, reason))
    return scores


def _odds_ratio(trial: Trial, endpoint: Endpoint) -> tuple[float, float, float]:
    """The ratio of a 2 x 2 table, which needs no regression, and its limits. NaN if it has none."""
    if endpoint.kind != "binary":
        return np.nan, np.nan, np.nan
    (event,), arm = endpoint.columns(trial), trial.values[:, trial.schema.arm]
    known = ~np.isnan(event + arm)
    treated, event = arm[known] != trial.schema.control, event[known]
    a, b, c, d = np.bincount((2 * treated + event).astype(int), minlength=4).tolist()
    return a * d / (b * c) if a * b * c * d else np.nan, *profile_limits(treated, event)
