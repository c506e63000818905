"""The propensity-score estimators: weighting, weighted regression and matching.

Each compares one arm with control among the people of those two arms.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pybridge.analysis.causal.balance import IMBALANCE, weighted_differences
from pybridge.analysis.causal.propensity import (
    EXTREME,
    fitted_logits,
    inverse_chances,
    match,
    overlapping,
)
from pybridge.analysis.causal.weight_diagnostics import BINS, WeightDiagnostics, describe_weights
from pybridge.analysis.context import AnalysisContext, AnalysisSet, Estimates
from pybridge.analysis.sandwich import weighted_sum
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.table.design import Term, design, main_effects

_UNMATCHED = 0.1  # the share of the treated whose loss gets a note


class PropensityGroups(NamedTuple):
    """One arm's people and control's, with their scores. A sample's estimators share it."""

    treated: np.ndarray
    y: np.ndarray
    covariates: np.ndarray
    logits: np.ndarray  # of the propensity score
    weights: np.ndarray  # one over the chance of the arm received, times any that make up for gaps
    extreme: bool  # some scores are near 0 or 1


# The effect, its variance and degrees of freedom, and each person's weight in it.
Effect = tuple[float, float, float, np.ndarray]


def weighting(question: AnalysisContext, sample: AnalysisSet) -> Estimates:
    """The difference of the weighted means."""
    return _each_arm(question, sample, _compare_means)


def weighted_regression(question: AnalysisContext, sample: AnalysisSet) -> Estimates:
    """The arm's coefficient in a weighted regression on the covariates too."""
    return _each_arm(question, sample, lambda groups: _regress(question, groups))


def matching(question: AnalysisContext, sample: AnalysisSet) -> Estimates:
    """The mean difference within matched pairs."""
    return _each_arm(question, sample, lambda groups: _pair(question, groups), student=True)


def _compare_means(groups: PropensityGroups) -> Effect:
    """With the HC0 variance, which takes the weights as known."""
    from pybridge.analysis.causal.kernels import mean_contrast

    effect, variance = mean_contrast(groups.y, groups.treated, groups.weights)
    return effect, variance, len(groups.y) - 2, groups.weights


def _regress(question: AnalysisContext, groups: PropensityGroups) -> Effect:
    x = np.concatenate([groups.covariates.T, groups.treated[None]]).T
    return *weighted_sum(question.engine, x, groups.y, groups.weights, 1), groups.weights


def _pair(question: AnalysisContext, groups: PropensityGroups) -> Effect:
    from pybridge.analysis.causal.kernels import pair_contrast

    pairs = match(groups.logits, groups.treated, seed=question.seed)
    if len(pairs) < 2:
        raise MethodError("Too few treated people have a control with a score near theirs.")
    effect, variance, matched = pair_contrast(groups.y, pairs)
    if variance <= 0:
        raise MethodError("Every matched pair differs by the same amount, so there is no interval.")
    if len(pairs) < (1 - _UNMATCHED) * np.count_nonzero(groups.treated):
        question.note(
            f"over {_UNMATCHED:.0%} of the treated have no control near enough, and are left out"
        )
    return effect, variance, len(pairs) - 1, matched


def _each_arm(
    question: AnalysisContext,
    sample: AnalysisSet,
    estimate: Callable[[PropensityGroups], Effect],
    student: bool = False,
) -> Estimates:
    found = []
    for arm in question.arms:
        if arm not in sample.memo:
            sample.memo[arm] = groups_of(question, sample, arm)
        groups = sample.memo[arm]
        if groups.extreme:
            question.note(
                "some propensity scores lie outside 0.01 to 0.99, so overlap is poor there"
            )
        *effect, weights = estimate(groups)
        found.append(effect)
        if question.checks is not None:
            question.checks.append(_inspect(question, sample, arm, weights))
    effects, variances, dfs = zip(*found, strict=True)
    return Estimates(effects, variances, min(dfs), student)


def _check_covariates(question: AnalysisContext) -> None:
    baseline = (v for v in question.trial.schema.variables if v.role == "baseline")
    if question.approach.adjust is True and (apart := [v.name for v in baseline if v.arms]):
        raise MethodError(
            f"Nobody in an arm has {listing(apart)}, so the arms cannot be balanced on it. If it "
            "is no confounder, name the columns to adjust for."
        )
    if not question.covariates:
        raise InputError("A propensity score needs baseline columns to adjust for. Name some.")


def _compared(question: AnalysisContext, sample: AnalysisSet, arm: int) -> slice | np.ndarray:
    """The sample's rows in this arm or control."""
    if len(question.arms) == 1:
        return slice(None)
    return (sample.arm == arm) | (sample.arm == question.trial.schema.control)


def groups_of(
    question: AnalysisContext, sample: AnalysisSet, arm: int, logits: np.ndarray | None = None
) -> PropensityGroups:
    """This arm and control. Arms that are nearly empty, or apart, are refused.

    `logits` are the whole sample's scores, if not the logistic model's. That model still judges
    the overlap, as a smoother score would hide a lack of it.
    """
    _check_covariates(question)
    schema, rows = question.trial.schema, _compared(question, sample, arm)
    treated, x, y = sample.arm[rows] == arm, sample.covariates[rows], sample.outcome[0, rows]
    count = np.count_nonzero(treated)
    for code, people in ((arm, count), (schema.control, len(x) - count)):
        if people < 2:
            label = str(schema.variables[schema.arm].levels[code])
            raise MethodError(f"There is no estimate, as arm {label!r} has under two people left.")
    for_gaps = None if sample.weights is None else sample.weights[rows]
    fitted = fitted_logits(question.engine, x, treated, for_gaps)
    if not overlapping(fitted, treated):
        raise MethodError(
            "The arms do not overlap: the covariates all but determine who is treated. Leave out "
            "a column that restates the arm, or keep the people who could have had either."
        )
    if (y == y[0]).all():
        raise MethodError(f"{question.endpoint.name!r} does not vary among the people analysed.")
    logits = fitted if logits is None else logits[rows]
    weights = inverse_chances(logits, treated)
    if for_gaps is not None:
        weights *= for_gaps
    return PropensityGroups(treated, y.copy(), x, logits, weights, np.abs(logits).max() > EXTREME)


def _inspect(
    question: AnalysisContext, sample: AnalysisSet, arm: int, weights: np.ndarray
) -> WeightDiagnostics:
    variables, groups = question.trial.schema.variables, sample.memo[arm]
    if "terms" not in question.memo:  # the same for every arm and table
        question.memo["terms"] = _shown_terms(question, sample.values)
    terms, values = question.memo["terms"], sample.values[_compared(question, sample, arm)]
    x = design(terms, values).T[1:]
    balance = weighted_differences(x, groups.treated, weights)
    bins = np.minimum(BINS * expit(groups.logits), BINS - 1).astype(int)
    scores = np.bincount(bins + BINS * groups.treated, minlength=2 * BINS).reshape(2, BINS)
    names = tuple(term.name(variables) for term in terms)
    return WeightDiagnostics(describe_weights(weights), "", names, balance, scores)


def _shown_terms(question: AnalysisContext, values: np.ndarray) -> list[Term]:
    """The covariates' terms, with the first level of a category that has more than two."""
    variables, shown = question.trial.schema.variables, []
    for j in question.covariates:
        terms = main_effects(variables, values, [j])
        first = len(variables[j].levels) > 2 and Term(j, 0) not in terms
        shown += [Term(j, 0)] * first + list(terms)
    return shown


def note_imbalance(question: AnalysisContext, check: WeightDiagnostics) -> None:
    """Name the terms in which the arms still differ."""
    if apart := [
        t for t, d in zip(check.terms, check.balance[1], strict=True) if abs(d) > IMBALANCE
    ]:
        question.note(f"the arms still differ by over {IMBALANCE} SD in {listing(apart, 4)}")
