"""Cross-validated AUCs of boosted trees: synthetic against real, and the arm from baseline.

The first is a classifier two-sample test, and the second a check of randomization. Permutation
importance says which columns give a synthetic table away.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtri

from pybridge.metrics.classification import roc_auc
from pybridge.metrics.design_effects import design_effect, of_means
from pybridge.metrics.features import feature_matrix, one_hot, one_hot_plan
from pybridge.metrics.null_distribution import ALPHA, ALPHA_SERIOUS, MARGIN
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import rare_label_shares
from pybridge.metrics.score import ALL, GradedScore, grade
from pybridge.metrics.similarity.detection import (
    FEWEST_PEOPLE,
    MOST_PEOPLE,
    TOO_FEW,
    fit_xgboost,
    log_odds,
    stacked,
)
from pybridge.metrics.similarity.pairs import ranks

_FOLDS = 5
_TREES: dict[str, Any] = {"rounds": 40, "max_depth": 4, "eta": 0.4, "max_bin": 64}
_MOST_PERMUTED, _USED = 8, 0.15  # variables; and the importance from which one is listed
_FOLD_INFLATION = math.sqrt(2)  # folds train on each other, which can double the variance of an AUC
_AUC_MARGIN, _SERIOUS_AUC = 0.1, 0.75
_QUANTILES = (np.arange(50) + 0.5) / 50
_FEWEST_EXPECTED = 5  # people off a feature's commonest value in the smallest arm


class _CrossValidation:
    """Boosted trees, fitted in stratified five-fold cross-validation to rows in a random order.

    Clusters stay whole, or the trees would know a person's class by their cluster's other people.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, clusters: np.ndarray | None = None) -> None:
        self.x, self.y, self.clusters = x, y, None
        units, classes, folds = np.arange(len(y)), y, _FOLDS
        if clusters is not None:
            _, first, own = np.unique(2 * clusters + y, return_index=True, return_inverse=True)
            if (fewest := int(min(y[first].sum(), (~y[first]).sum()))) >= 2:
                self.clusters, units, classes, folds = own, own, y[first], min(fewest, _FOLDS)
        fold = classes.argsort(kind="stable").argsort()[units] % folds  # each class in turn
        self.tests = [fold == k for k in range(folds)]
        trains = [~test for test in self.tests]
        with ThreadPoolExecutor(_FOLDS) as threads:
            self.boosters = list(threads.map(lambda k: fit_xgboost(x[k], y[k], **_TREES), trains))

    def auc(self, x: np.ndarray | None = None) -> float:
        """The mean AUC over the test folds, of the rows or of a changed copy of them."""
        x = self.x if x is None else x
        folds = zip(self.boosters, self.tests, strict=True)
        return float(np.mean([roc_auc(self.y[k], log_odds(trees, x[k])) for trees, k in folds]))

    def critical_excess(self) -> float:
        """How far the AUC may exceed its null mean: by the Mann–Whitney SE, or else the margin."""
        y = self.y
        variance = (len(y) + 1) / (12 * y.sum() * (~y).sum())
        if self.clusters is not None:  # the AUC is a mean of the ranks within folds
            shares = np.zeros(len(y))
            for trees, k in zip(self.boosters, self.tests, strict=True):
                shares[k] = (log_odds(trees, self.x[k]).argsort().argsort() + 0.5) / k.sum()
            variance *= design_effect(shares, self.clusters, y)
        return max(float(-ndtri(ALPHA)) * _FOLD_INFLATION * math.sqrt(variance), _AUC_MARGIN)


def _permutation_importances(
    real: Profile, folds: _CrossValidation, seed: int
) -> list[GradedScore]:
    """Permutation importance (Breiman 2001): the share of AUC − 0.5 lost by permuting a variable.

    Permuting either of a pair destroys their interaction. So a pair's importance is the sum of
    their own losses less their joint loss.
    """
    variable_of, rng = real[one_hot_plan][0], np.random.default_rng(seed)
    gains = np.zeros(len(real.columns))
    for booster in folds.boosters:
        for feature, gain in booster.get_score(importance_type="total_gain").items():
            gains[variable_of[int(feature[1:])]] += float(np.sum(gain))
    orders = {int(j): rng.permutation(len(folds.y)) for j in np.argsort(-gains)[:_MOST_PERMUTED]}
    whole = folds.auc()

    def loss(*variables: int) -> float:
        x = folds.x.copy()
        for j in variables:
            x[:, variable_of == j] = x[:, variable_of == j][orders[j]]
        return (whole - folds.auc(x)) / (whole - 0.5)

    losses: dict[tuple[int, ...], float] = {(j,): loss(j) for j in orders}
    used = sorted(j for (j,), lost in losses.items() if lost >= _USED)
    for j, k in combinations(used, 2):
        losses[j, k] = losses[j,] + losses[k,] - loss(j, k)
    named = sorted(losses, key=losses.__getitem__, reverse=True)
    return [
        GradedScore(
            "observed", "detection_importance", ":".join(real.names(at)), losses[at], involves=at
        )
        for at in named
        if losses[at] >= _USED or at == named[0]
    ]


def detection_auc(real: Profile, other: Profile, seed: int) -> list[GradedScore]:
    """The AUC of synthetic against real and, if it is flagged, the permutation importances.

    A second sample is exchangeable with the first, so it gets 0.5.
    """
    if min(len(real), len(other)) < FEWEST_PEOPLE:
        return [GradedScore("observed", "detection_auc", ALL, math.nan, TOO_FEW)]
    folds = _CrossValidation(*stacked(real, other, feature_matrix, seed))
    value = folds.auc()
    allowance = (1 - np.prod(1 - real[rare_label_shares])) / 2
    limit = min(0.5 + folds.critical_excess() + float(allowance), 1)
    flag = grade(value > limit, value > _SERIOUS_AUC)
    score = GradedScore("observed", "detection_auc", ALL, value, "", 0.5, limit, flag)
    return [score, *(_permutation_importances(real, folds, seed) if flag else ())]


def _baseline_features(real: Profile) -> np.ndarray:
    """The features of the baseline, less any variable that is the arm's own or restates it."""
    schema = real.schema
    arm = schema.variables[schema.arm].name
    free = [
        j
        for j in schema.having("baseline")
        if schema.variables[j].arms is None
        and arm not in getattr(schema.variables[j].derived, "parents", ())
    ]
    return np.flatnonzero(np.isin(real[one_hot_plan][0], free))


def _arm_auc(table: Profile, seed: int) -> tuple[float, float]:
    """The AUC for being in the control arm, and its critical excess."""
    arm, rng = table.columns[table.schema.arm], np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(~np.isnan(arm)))[: 2 * MOST_PEOPLE]
    y = arm[rows] == table.schema.control
    if min(y.sum(), (~y).sum()) < FEWEST_PEOPLE:
        return math.nan, math.nan
    x = table[feature_matrix][np.ix_(rows, table.real[_baseline_features])]
    folds = _CrossValidation(x, y, None if table.clusters is None else table.clusters[rows])
    return folds.auc(), folds.critical_excess()


def arm_auc(real: Profile, other: Profile, seed: int) -> GradedScore:
    """Whether the synthetic baseline predicts the arm. Randomization gives 0.5.

    Where the real baseline predicts it too, as in a cohort, the real AUC is the yardstick.
    """
    if not len(real[_baseline_features]):
        return GradedScore(
            "observed", "arm_auc", ALL, math.nan, "the trial has no baseline variables"
        )
    value, excess = _arm_auc(other, seed)
    if math.isnan(value):
        return GradedScore("observed", "arm_auc", ALL, value, TOO_FEW)
    yardstick = 0.5
    if value > yardstick + excess or not real.schema.randomized:
        own, own_excess = _arm_auc(real, seed)
        if own > yardstick + own_excess / 2 or not real.schema.randomized:
            yardstick, excess = own, math.hypot(excess, own_excess)
    lost = not real.schema.randomized and value < yardstick  # a cohort's confounding must stay
    limit = yardstick - excess if lost else min(yardstick + excess, 1)
    flag = grade(value < limit if lost else value > limit, abs(value - yardstick) > 1.25 * excess)
    return GradedScore("observed", "arm_auc", ALL, value, "", yardstick, limit, flag)


def _correlation_ratios(table: Profile) -> tuple[np.ndarray, np.ndarray]:
    """Per baseline feature, the correlation ratio (eta) of its ranks on the arm, and its n."""
    x = one_hot(table.real, table[ranks])[table.real[_baseline_features]]
    arm = table.columns[table.schema.arm]
    within = (arm[:, None] == np.unique(table.ordered[table.schema.arm])).astype(float)
    seen = ~np.isnan(x) & ~np.isnan(arm)
    x, people = np.where(seen, x, 0), seen.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        x = np.where(seen, x - (x.sum(axis=1) / people)[:, None], 0)
        sizes, squares = seen @ within, (x**2).sum(axis=1)
        ratio = np.sqrt(np.nansum((x @ within) ** 2 / sizes, axis=1) / squares)
        # For a rare indicator, the kurtosis is about one over its prevalence.
        off_mode = squares**2 / (x**4).sum(axis=1)
        enough = off_mode * sizes.min(axis=1, initial=len(arm)) / people >= _FEWEST_EXPECTED
    return np.where(enough, ratio, np.nan), np.maximum(people, 2)


def arm_imbalance(real: Profile, other: Profile) -> list[GradedScore]:
    """Baseline imbalance between arms, per variable, by the Kruskal–Wallis test.

    It finds what the trees miss: a slight dependence, or one among the active arms.
    """
    variable_of = real[one_hot_plan][0][real[_baseline_features]]
    degrees = len(np.unique(real.ordered[real.schema.arm])) - 1
    if not (real.schema.randomized and len(variable_of) and degrees):
        return []
    (ours, n), (theirs, m) = _correlation_ratios(real), _correlation_ratios(other)
    design = real[of_means]
    effects = np.array([(design.expected([j]), design.critical([j])) for j in variable_of]).T
    critical = chdtri(degrees, ALPHA / len(variable_of))
    surely = math.sqrt(chdtri(degrees, ALPHA_SERIOUS / len(variable_of)) / critical)
    tied = ours > np.sqrt(
        chdtri(degrees, 0.05 / len(variable_of)) * effects[1] / (n - 1)
    )  # as by unequal strata
    # A variable stands as the largest of its features, whose mean is taken over even quantiles.
    largest = _QUANTILES ** (1 / np.bincount(variable_of)[variable_of, None])
    by_chance = np.sqrt(chdtri(degrees, 1 - largest)).mean(axis=1) / np.sqrt((m - 1) / effects[0])
    yardstick = np.where(tied, ours, by_chance)
    excess = np.sqrt(critical * effects[1] * (1 / (m - 1) + tied / (n - 1))) + np.where(
        tied, ours, 0
    )
    limit = np.maximum(excess, yardstick + 2 * MARGIN)
    scores = []
    for j in np.unique(variable_of).tolist():
        own = np.flatnonzero(variable_of == j)
        at = own[np.nan_to_num(theirs[own] / limit[own], nan=-1).argmax()]
        value, most = float(theirs[at]), float(limit[at])
        reason = "too few people differ in it" * math.isnan(value)
        fields = ("observed", "arm_imbalance", real.schema.variables[j].name, value, reason)
        flag = grade(value > most, value > most * surely)
        scores.append(GradedScore(*fields, float(yardstick[at]), most, flag, (j,)))
    return scores
