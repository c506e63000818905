"""The propensity-score estimators: weighting, weighted regression and matching.

Each compares one arm with control among the people of those two arms.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pybridge.analysis.causal.balance import weighted_differences
from pybridge.analysis.causal.propensity import (
    EXTREME,
    PropensityGroups,
    fitted_logits,
    inverse_probabilities,
    match,
    overlapping,
)
from pybridge.analysis.causal.weight_diagnostics import BINS, WeightDiagnostics, describe_weights
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit
from pybridge.analysis.sandwich import (
    Sandwich,
    WorkingModel,
    last_terms,
    sandwich,
    side_by_side,
    summed_coefficients,
    two_groups,
)
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.base.matrices import centred, solve_scaled, weighted_gram
from pybridge.table.design import Term, design

_UNMATCHED = 0.1  # the share of the treated whose loss gets a note


class _Comparison(NamedTuple):
    effect: float
    variance: Sandwich
    df: float
    weights: np.ndarray  # each person's, in the effect


def weighting(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Inverse probability of treatment weighting (IPTW): the difference of weighted means."""
    if context.options.published and analysis_set.clusters is None:
        return _each_arm(context, analysis_set, _compare_with_known_weights)
    return _each_arm(context, analysis_set, _compare_means, student=True)


def weighted_regression(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Doubly robust: the arm's coefficient in an IPTW regression on the covariates too."""
    return _each_arm(
        context, analysis_set, partial(_regress, context), not context.options.published
    )


def matching(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Propensity-score matching: the mean difference within pairs, with a paired t interval."""
    return _each_arm(context, analysis_set, partial(_pair, context), student=True)


def _compare_with_known_weights(groups: PropensityGroups, _: AnalysisSet) -> _Comparison:
    """With the HC0 variance, which is too large: it ignores that the weights balance the arms."""
    from pybridge.analysis.causal.kernels import mean_contrast

    effect, variance = mean_contrast(groups.y, groups.treated, groups.weights)
    return _Comparison(effect, Sandwich(np.array([variance])), len(groups.y) - 2, groups.weights)


def _compare_means(groups: PropensityGroups, people: AnalysisSet) -> _Comparison:
    """With the variance of the stacked estimating equations (Lunceford and Davidian 2004).

    Each person's influence loses the part that acts through the propensity score's coefficients.
    What is left is a residual from the covariates, and is corrected for leverage as one.
    """
    treated, x = groups.treated, centred(groups.covariates)
    effect, known = _mean_difference(groups.y, treated, groups.weights)
    x[:, 0], score = 1, expit(groups.logits)
    information = people.case_weights * score * (1 - score)
    slopes = solve_scaled(weighted_gram(x, information), (known * (treated - score)) @ x)
    influence = known - people.case_weights * (treated - score) * (x @ slopes)
    model = two_groups(treated, groups.weights, influence)
    x = np.column_stack([x, treated])
    model = model._replace(x=x, contrasts=last_terms(x, 1), influence=influence[:, None])
    df = max(len(x) - x.shape[1], 1)
    return _Comparison(effect, sandwich(people, model, hc2=True), df, groups.weights)


def _mean_difference(
    y: np.ndarray, treated: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The difference of weighted means, and each person's influence with the weights as known."""
    side = treated.astype(int)
    shares = weights / np.bincount(side, weights)[side]
    means = np.bincount(side, shares * y)
    return float(means[1] - means[0]), (2 * side - 1) * shares * (y - means[side])


def _regress(
    context: AnalysisContext, groups: PropensityGroups, people: AnalysisSet
) -> _Comparison:
    x, weights = np.concatenate([groups.covariates.T, groups.treated[None]]).T, groups.weights
    effect, variance, df, residuals = summed_coefficients(context.engine, x, groups.y, weights, 1)
    if context.options.published and people.clusters is None:
        return _Comparison(effect, Sandwich(np.array([variance])), df, weights)
    model = WorkingModel(x, weights, weights * residuals, last_terms(x, 1))
    return _Comparison(effect, sandwich(people, model), df, weights)


def _pair(context: AnalysisContext, groups: PropensityGroups, people: AnalysisSet) -> _Comparison:
    from pybridge.analysis.causal.kernels import pair_contrast

    pairs = match(groups.logits, groups.treated, seed=context.seed)
    if len(pairs) < 2:
        raise MethodError("Too few treated people have a control with a score near theirs.")
    effect, variance, matched = pair_contrast(groups.y, pairs)
    if variance <= 0:
        raise MethodError("Every matched pair differs by the same amount, so there is no interval.")
    if len(pairs) < (1 - _UNMATCHED) * np.count_nonzero(groups.treated):
        context.note(
            f"over {_UNMATCHED:.0%} of the treated have no control near enough, and are left out"
        )
    found = Sandwich(np.array([variance]))
    if people.clusters is not None:
        influence = _mean_difference(groups.y, groups.treated, matched)[1]
        found = sandwich(people, two_groups(groups.treated, matched, influence))
    return _Comparison(effect, found, len(pairs) - 1, matched)


def _each_arm(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    estimate: Callable[[PropensityGroups, AnalysisSet], _Comparison],
    student: bool = False,
) -> EstimatorFit:
    comparisons = {}
    for arm in context.arms:
        if arm not in analysis_set.propensity:
            analysis_set.propensity[arm] = propensity_groups(context, analysis_set, arm)
        groups, rows = analysis_set.propensity[arm], _compared(context, analysis_set, arm)
        if groups.extreme:
            context.note(
                "some propensity scores lie outside 0.01 to 0.99, so overlap is poor there"
            )
        people = analysis_set if isinstance(rows, slice) else analysis_set.subset(rows)
        comparisons[arm] = estimate(groups, people)
    df, estimates = min(one.df for one in comparisons.values()), []
    for arm, one in comparisons.items():
        labels = [context.arm_labels[arm]]
        estimates += one.variance.estimates(labels, np.array([one.effect]), df, student)
    return EstimatorFit(
        estimates,
        lambda: [_diagnose(context, analysis_set, k, c.weights) for k, c in comparisons.items()],
        side_by_side([one.variance for one in comparisons.values()]),
    )


def _check_covariates(context: AnalysisContext) -> None:
    baseline = (v for v in context.trial.schema.variables if v.role == "baseline")
    if context.options.adjust is True and (apart := [v.name for v in baseline if v.arms]):
        raise MethodError(
            f"Nobody in an arm has {listing(apart)}, so the arms cannot be balanced on it. If it "
            "is no confounder, name the columns to adjust for."
        )
    if not context.covariates:
        raise InputError("A propensity score needs baseline columns to adjust for. Name some.")


def _compared(context: AnalysisContext, analysis_set: AnalysisSet, arm: int) -> slice | np.ndarray:
    """The rows of the set that are in this arm or control."""
    if len(context.arms) == 1:
        return slice(None)
    return (analysis_set.arm == arm) | (analysis_set.arm == context.trial.schema.control)


def propensity_groups(
    context: AnalysisContext, analysis_set: AnalysisSet, arm: int, logits: np.ndarray | None = None
) -> PropensityGroups:
    """Fit the propensity score of this arm against control. Arms without overlap are refused.

    `logits` are the whole set's scores, if not the logistic model's. That model still judges
    the overlap, as a smoother score would hide a lack of it.
    """
    _check_covariates(context)
    schema, rows = context.trial.schema, _compared(context, analysis_set, arm)
    treated, x, y = (
        analysis_set.arm[rows] == arm,
        analysis_set.covariates[rows],
        analysis_set.outcome[0, rows],
    )
    count = np.count_nonzero(treated)
    for code, people in ((arm, count), (schema.control, len(x) - count)):
        if people < 2:
            label = context.arm_labels[code]
            raise MethodError(f"There is no estimate, as arm {label!r} has under two people left.")
    response_weights = None if analysis_set.weights is None else analysis_set.weights[rows]
    fitted = fitted_logits(context.engine, x, treated, response_weights)
    if not overlapping(fitted, treated):
        raise MethodError(
            "The arms do not overlap: the covariates all but determine who is treated. Leave out "
            "a column that restates the arm, or keep the people who could have had either."
        )
    context.check_varies(y)
    logits = fitted if logits is None else logits[rows]
    weights = inverse_probabilities(logits, treated)
    if response_weights is not None:
        weights *= response_weights
    return PropensityGroups(treated, y.copy(), x, logits, weights, np.abs(logits).max() > EXTREME)


def _diagnose(
    context: AnalysisContext, analysis_set: AnalysisSet, arm: int, weights: np.ndarray
) -> WeightDiagnostics:
    variables, groups = context.trial.schema.variables, analysis_set.propensity[arm]
    terms = _shown_terms(context, analysis_set)
    values = analysis_set.values[_compared(context, analysis_set, arm)]
    x = design(terms, values).T[1:]
    balance = weighted_differences(x, groups.treated, weights)
    bins = np.minimum(BINS * expit(groups.logits), BINS - 1).astype(int)
    scores = np.bincount(bins + BINS * groups.treated, minlength=2 * BINS).reshape(2, BINS)
    names = tuple(term.name(variables) for term in terms)
    return WeightDiagnostics(describe_weights(weights), names, balance, scores)


def _shown_terms(context: AnalysisContext, analysis_set: AnalysisSet) -> list[Term]:
    """The covariates' terms, with the first level of a category that has more than two."""
    variables, shown = context.trial.schema.variables, []
    for j in context.covariates:
        terms = [term for term in analysis_set.terms if term.variable == j]
        first = len(variables[j].levels) > 2 and Term(j, 0) not in terms
        shown += [Term(j, 0)] * first + terms
    return shown
