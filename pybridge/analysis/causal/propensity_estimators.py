"""The propensity-score estimators: weighting, weighted regression and matching.

Each compares one arm with control among the people of those two arms.
"""

from collections.abc import Callable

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
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit
from pybridge.analysis.sandwich import summed_coefficients
from pybridge.base.errors import InputError, MethodError, listing
from pybridge.table.design import Term, design

_UNMATCHED = 0.1  # the share of the treated whose loss gets a note


# The effect, its variance and degrees of freedom, and each person's weight in it.
_Comparison = tuple[float, float, float, np.ndarray]


def weighting(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Inverse probability of treatment weighting (IPTW): the difference of weighted means."""
    return _each_arm(context, analysis_set, _compare_means)


def weighted_regression(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Doubly robust: the arm's coefficient in an IPTW regression on the covariates too."""
    return _each_arm(context, analysis_set, lambda groups: _regress(context, groups))


def matching(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """Propensity-score matching: the mean difference within pairs, with a paired t interval."""
    return _each_arm(context, analysis_set, lambda groups: _pair(context, groups), student=True)


def _compare_means(groups: PropensityGroups) -> _Comparison:
    """With the HC0 variance, which takes the weights as known."""
    from pybridge.analysis.causal.kernels import mean_contrast

    effect, variance = mean_contrast(groups.y, groups.treated, groups.weights)
    return effect, variance, len(groups.y) - 2, groups.weights


def _regress(context: AnalysisContext, groups: PropensityGroups) -> _Comparison:
    x = np.concatenate([groups.covariates.T, groups.treated[None]]).T
    return *summed_coefficients(context.engine, x, groups.y, groups.weights, 1), groups.weights


def _pair(context: AnalysisContext, groups: PropensityGroups) -> _Comparison:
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
    return effect, variance, len(pairs) - 1, matched


def _each_arm(
    context: AnalysisContext,
    analysis_set: AnalysisSet,
    estimate: Callable[[PropensityGroups], _Comparison],
    student: bool = False,
) -> EstimatorFit:
    comparisons = {}
    for arm in context.arms:
        if arm not in analysis_set.propensity:
            analysis_set.propensity[arm] = propensity_groups(context, analysis_set, arm)
        groups = analysis_set.propensity[arm]
        if groups.extreme:
            context.note(
                "some propensity scores lie outside 0.01 to 0.99, so overlap is poor there"
            )
        comparisons[arm] = estimate(groups)
    df = min(one[2] for one in comparisons.values())
    return EstimatorFit(
        [
            EffectEstimate.of(context.arm_labels[arm], effect, variance, df, student)
            for arm, (effect, variance, _, _) in comparisons.items()
        ],
        lambda: [_diagnose(context, analysis_set, arm, one[3]) for arm, one in comparisons.items()],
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
    if (y == y[0]).all():
        raise MethodError(f"{context.endpoint.name!r} does not vary among the people analysed.")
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
