"""The propensity-score estimators: weighting, weighted regression and matching.

Each compares one arm with control among the people of those two arms.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pybridge.base.errors import InputError, MethodError, listing
from pybridge.estimate.balance import IMBALANCE, weighted_differences
from pybridge.estimate.checks import BINS, Check, describe_weights
from pybridge.estimate.propensity import EXTREME, match, overlapping
from pybridge.estimate.question import Estimates, Question, Sample
from pybridge.estimate.sandwich import weighted_sum
from pybridge.trial.design import Term, main_effects

_TIED = 9  # decimals of a logit; beyond them, rounding would choose among equal controls


class Groups(NamedTuple):
    """One arm's people and control's."""

    treated: np.ndarray
    y: np.ndarray
    covariates: np.ndarray
    logits: np.ndarray  # of the propensity score
    weights: np.ndarray | None  # that make up for gaps

    def inverse(self) -> np.ndarray:
        """One over the chance of the arm received, untrimmed."""
        inverse = 1 + np.exp(self.logits * (1.0 - 2 * self.treated))
        return inverse if self.weights is None else inverse * self.weights


# The effect, its variance and degrees of freedom, and each person's weight in it.
Effect = tuple[float, float, float, np.ndarray]


def weighting(question: Question, sample: Sample) -> Estimates:
    """The difference of the weighted means."""
    return _each_arm(question, sample, _compare_means)


def weighted_regression(question: Question, sample: Sample) -> Estimates:
    """The arm's coefficient in a weighted regression on the covariates too."""
    return _each_arm(question, sample, lambda groups: _regress(question, groups))


def matching(question: Question, sample: Sample) -> Estimates:
    """The mean difference within matched pairs."""
    return _each_arm(question, sample, lambda groups: _pair(question, groups), student=True)


def _compare_means(groups: Groups) -> Effect:
    """With the HC0 variance, which takes the weights as known."""
    weights, arm = groups.inverse(), groups.treated.astype(np.intp)
    shares = weights / np.bincount(arm, weights)[arm]
    means = np.bincount(arm, shares * groups.y)
    influence = shares * (groups.y - means[arm])
    return means[1] - means[0], influence @ influence, len(arm) - 2, weights


def _regress(question: Question, groups: Groups) -> Effect:
    x, weights = np.vstack([groups.covariates.T, groups.treated]).T, groups.inverse()
    return *weighted_sum(question.engine, x, groups.y, weights, 1), weights


def _pair(question: Question, groups: Groups) -> Effect:
    """People with equal scores are taken at random, as a file may be sorted by its outcome."""
    if len(order := question.memo.get("order", ())) != len(groups.y):
        rng = np.random.default_rng(question.seed)
        order = question.memo["order"] = rng.permutation(len(groups.y))
    pairs = order[match(groups.logits.round(_TIED)[order], groups.treated[order])]
    differences = groups.y[pairs[:, 0]] - groups.y[pairs[:, 1]]
    if len(pairs) < 2 or np.ptp(differences) == 0:
        raise MethodError("Too few treated people have a control with a score near theirs.")
    matched = np.bincount(pairs.ravel(), minlength=len(order)).astype(float)
    return differences.mean(), differences.var(ddof=1) / len(pairs), len(pairs) - 1, matched


def _each_arm(
    question: Question, sample: Sample, estimate: Callable[[Groups], Effect], student: bool = False
) -> Estimates:
    _check_covariates(question)
    found = []
    for arm in question.arms:
        rows = compared(question, sample, arm)
        groups = _groups(question, sample, arm, rows)
        *effect, weights = estimate(groups)
        found.append(effect)
        if question.checks is not None:
            question.checks.append(_inspect(question, sample.values[rows], groups, weights))
    effects, variances, dfs = np.array(found).T
    return Estimates(effects, variances, dfs.min(), student)


def _check_covariates(question: Question) -> None:
    baseline = (v for v in question.trial.schema.variables if v.role == "baseline")
    if question.approach.adjust is True and (apart := [v.name for v in baseline if v.arms]):
        raise MethodError(
            f"Nobody in an arm has {listing(apart)}, so the arms cannot be balanced on it. If it "
            "is no confounder, name the columns to adjust for."
        )
    if not question.covariates:
        raise InputError("A propensity score needs baseline columns to adjust for. Name some.")


def compared(question: Question, sample: Sample, arm: int) -> slice | np.ndarray:
    """The sample's rows in this arm or control."""
    if len(question.arms) == 1:
        return slice(None)
    return (sample.arm == arm) | (sample.arm == question.trial.schema.control)


def fit_score(question: Question, sample: Sample, arm: int) -> np.ndarray:
    """Those rows' log odds of this arm. Arms that are nearly empty, or apart, are refused."""
    schema, rows = question.trial.schema, compared(question, sample, arm)
    treated, x = sample.arm[rows] == arm, sample.covariates[rows]
    count = np.count_nonzero(treated)
    for code, people in ((arm, count), (schema.control, len(x) - count)):
        if people < 2:
            label = str(schema.variables[schema.arm].levels[code])
            raise MethodError(f"There is no estimate, as arm {label!r} has under two people left.")
    weights = None if sample.weights is None else sample.weights[rows]
    fit = question.engine.glm(x, treated.astype(float), "binomial", weights)
    logits = x @ np.where(np.isnan(fit.coefficients), 0, fit.coefficients)
    if not overlapping(logits, treated):
        raise MethodError(
            "The arms do not overlap: the covariates all but determine who is treated. Leave out "
            "a column that restates the arm, or keep the people who could have had either."
        )
    return logits


def _groups(question: Question, sample: Sample, arm: int, rows: slice | np.ndarray) -> Groups:
    if arm not in sample.logits:
        sample.logits[arm] = fit_score(question, sample, arm)
    logits, y = sample.logits[arm], sample.outcome[0, rows]
    if np.ptp(y) == 0:
        raise MethodError(f"{question.endpoint.name!r} does not vary among the people analysed.")
    if np.abs(logits).max() > EXTREME:
        question.note("some propensity scores lie outside 0.01 to 0.99, so overlap is poor there")
    weights = None if sample.weights is None else sample.weights[rows]
    return Groups(sample.arm[rows] == arm, y, sample.covariates[rows], logits, weights)


def _inspect(question: Question, values: np.ndarray, groups: Groups, weights: np.ndarray) -> Check:
    variables = question.trial.schema.variables
    if "terms" not in question.memo:  # the same for every arm and table
        question.memo["terms"] = _shown_terms(question, values)
    terms = question.memo["terms"]
    x = np.array([term.column(values) for term in terms], dtype=float).reshape(-1, len(values))
    balance = [weighted_differences(x, groups.treated, w) for w in (np.ones(len(values)), weights)]
    bins = np.minimum(BINS / (1 + np.exp(-groups.logits)), BINS - 1).astype(int)
    scores = np.bincount(bins + BINS * groups.treated, minlength=2 * BINS).reshape(2, BINS)
    names = tuple(term.name(variables) for term in terms)
    return Check(describe_weights(weights), "", names, np.array(balance), scores)


def _shown_terms(question: Question, values: np.ndarray) -> list[Term]:
    """The covariates' terms, with the first level of a category that has more than two."""
    variables, shown = question.trial.schema.variables, []
    for j in question.covariates:
        terms = main_effects(variables, values, [j])
        first = len(variables[j].levels) > 2 and Term(j, 0) not in terms
        shown += [Term(j, 0)] * first + list(terms)
    return shown


def note_imbalance(question: Question, check: Check) -> None:
    """Name the terms in which the arms still differ."""
    if apart := [
        t for t, d in zip(check.terms, check.balance[1], strict=True) if abs(d) > IMBALANCE
    ]:
        question.note(f"the arms still differ by over {IMBALANCE} SD in {listing(apart, 4)}")
