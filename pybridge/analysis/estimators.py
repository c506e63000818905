"""The registry of estimators, and the choice of an estimator and a missing-data method."""

from collections.abc import Callable
from functools import partial

from pybridge.analysis import regressions, two_sample
from pybridge.analysis.causal import propensity_estimators as propensity
from pybridge.analysis.causal.msm import MSM_METHODS, MarginalStructuralModel
from pybridge.analysis.causal.multitask import MULTITASK
from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.endpoints import EndpointKind
from pybridge.analysis.estimates import Measure
from pybridge.analysis.longitudinal.events import AS_STATED
from pybridge.analysis.longitudinal.methods import IMPUTATIONS, LIKELIHOOD, MMRM, imputable
from pybridge.analysis.longitudinal.mmrm import fit_analysis_set
from pybridge.analysis.missing_data import MISSING_AS_FAILURE, MISSING_DATA_METHODS, NON_RESPONDER
from pybridge.analysis.outside import outside_estimator
from pybridge.analysis.protocol import AnalysisSet, Estimator, EstimatorFit, MissingDataMethod
from pybridge.analysis.standardization import standardized
from pybridge.base.errors import InputError, choose
from pybridge.base.registry import Registry

_DIFFERENCES: dict[EndpointKind, Measure] = {
    "continuous": Measure.MEAN_DIFFERENCE,
    "count": Measure.MEAN_DIFFERENCE,
    "ordinal": Measure.MEAN_LEVEL_DIFFERENCE,
    "binary": Measure.RISK_DIFFERENCE,
}
_PROPENSITY_MODEL = "the log odds of the arm are linear in the covariates"
_NETWORK = {"mtnn": MULTITASK}


def _stateless(
    fit: Callable[[AnalysisContext, AnalysisSet], EstimatorFit],
) -> Callable[[AnalysisContext], Callable[[AnalysisSet], EstimatorFit]]:
    """`Estimator.prepare` for a fit that keeps nothing from one analysis set to the next."""
    return lambda context: partial(fit, context)


def _standardized(measure: Measure) -> Estimator:
    return Estimator(
        _stateless(partial(standardized, measure)),
        {"binary": measure},
        "Standardized logistic regression",
        "the arm is randomized, or else the log odds are linear in its terms",
        variance="robust",
    )


# An endpoint's default is the first that takes it.
_BUNDLED = {
    "logistic": Estimator(
        _stateless(regressions.logistic),
        {"binary": Measure.ODDS_RATIO},
        "Logistic regression",
        "the log odds are linear in its terms",
        variance="model-based",
    ),
    "cox": Estimator(
        _stateless(regressions.cox),
        {"time_to_event": Measure.HAZARD_RATIO},
        "Cox regression",
        "hazards are proportional, and censoring is independent given its terms",
        variance="model-based",
        takes=("stratify",),
    ),
    "linear": Estimator(
        _stateless(regressions.linear),
        _DIFFERENCES,
        "Linear regression",
        "the mean is linear in its terms",
        variance="model-based",
    ),
    "rate_ratio": Estimator(
        _stateless(two_sample.rate_ratio),
        {"count": Measure.RATE_RATIO},
        "The ratio of mean counts",
        "everyone is followed for as long",
        variance="robust",
        adjustment="refused",
        refused_methods=("ipw", "aipw"),
    ),
    "negative_binomial": Estimator(
        _stateless(regressions.negative_binomial),
        dict.fromkeys(("count", "ordinal", "continuous"), Measure.RATE_RATIO),
        "Negative binomial regression",
        "each person's rate is constant in time, and its logarithm is linear in the terms",
        variance="model-based",
        takes=("exposure",),
    ),
    "proportional_odds": Estimator(
        _stateless(regressions.proportional_odds),
        dict.fromkeys(("ordinal", "count"), Measure.ODDS_RATIO),
        "Proportional-odds regression",
        "the odds ratio of a higher level is the same at every cut of the scale",
        variance="model-based",
    ),
    "risk_difference": _standardized(Measure.RISK_DIFFERENCE),
    "risk_ratio": _standardized(Measure.RISK_RATIO),
    "marginal_odds_ratio": _standardized(Measure.ODDS_RATIO),
    "win_odds": Estimator(
        _stateless(two_sample.win_odds),
        {"ordinal": Measure.WIN_ODDS},
        "A comparison of ranks",
        "the levels are in order",
        variance="robust",
        adjustment="refused",
        refused_methods=("ipw", "aipw"),
    ),
    MMRM: Estimator(
        _stateless(fit_analysis_set),
        {kind: measure for kind, measure in _DIFFERENCES.items() if kind != "binary"},
        "A mixed model for repeated measures",
        "the mean at each visit is linear in its terms, and a person's values are jointly normal",
        variance="the MMRM's",
        own_methods={"mar": LIKELIHOOD},
        refused_methods=("ipw", "aipw"),
    ),
    "weighting": Estimator(
        _stateless(propensity.weighting),
        _DIFFERENCES,
        "Propensity weighting",
        _PROPENSITY_MODEL,
        variance="robust",
        adjustment="required",
        own_methods=_NETWORK,
    ),
    "weighted_regression": Estimator(
        _stateless(propensity.weighted_regression),
        _DIFFERENCES,
        "Propensity-weighted regression",
        f"{_PROPENSITY_MODEL}, or else the outcome's mean is",
        variance="robust",
        adjustment="required",
        own_methods=_NETWORK,
    ),
    "matching": Estimator(
        _stateless(propensity.matching),
        _DIFFERENCES,
        "Propensity matching",
        _PROPENSITY_MODEL,
        variance="paired",
        adjustment="required",
        own_methods=_NETWORK,
        refused_methods=("ipw", "aipw"),
        resamples=None,  # Abadie and Imbens (2008)
    ),
    "msm": Estimator(
        MarginalStructuralModel,
        _DIFFERENCES,
        "A marginal structural model",
        "a visit's treatment follows its measurements, and depends only on them, the last "
        "treatment and the baseline; the visits' effects add up",
        adjustment="required",
        own_methods=MSM_METHODS,
        refused_methods=("aipw", "indicator", "mi_indicator", "missforest"),
        time_varying=True,
        resamples=500,
    ),
}
ESTIMATORS: Registry[Estimator] = Registry("estimator", _BUNDLED, outside_estimator)


def choose_estimator(context: AnalysisContext) -> tuple[str, Estimator]:
    """The estimator that was asked for, or else the endpoint's default, with its name."""
    endpoint, name = context.endpoint, context.options.estimator
    varying = context.trial.schema.time_varying

    def suits(estimator: Estimator) -> bool:
        return endpoint.kind in estimator.measures and estimator.time_varying == varying

    suitable = [key for key, estimator in _BUNDLED.items() if suits(estimator)]
    if not suitable:
        raise InputError(
            "No estimator takes a time to an event under a time-varying treatment. Give a visit as "
            "the outcome, or name the arm that was assigned."
        )
    given = [option for option in ("exposure", "stratify") if getattr(context.options, option)]
    name = name or next((k for k in suitable if {*given} <= {*_BUNDLED[k].takes}), suitable[0])
    estimator = ESTIMATORS.resolve(context.functions.get(name, name))
    if not suits(estimator):
        if estimator.time_varying and not varying:
            raise InputError(
                f"The {name} estimator needs a long table whose arm changes within people. Here it "
                f"never does: use {' or '.join(suitable)}."
            )
        context.trial.require_fixed_arm(f"the {name} estimator")
        if name == MMRM and context.options.responder:
            raise InputError(
                "An MMRM takes a score, and a response is binary. Leave out the estimator, and "
                "impute the score from an MMRM with the missing-data method mar or j2r."
            )
        raise InputError(
            f"The {name} estimator does not suit {endpoint.name!r}. Use {' or '.join(suitable)}."
        )
    if estimator.adjustment == "refused" and context.covariates:
        raise InputError(
            f"The {name} estimator takes no covariates. Adjust for none, or use {suitable[0]}."
        )
    for option in (option for option in given if option not in estimator.takes):
        (taker,) = (key for key, other in _BUNDLED.items() if option in other.takes)
        raise InputError(f"`{option}` goes with the {taker} estimator, and not with {name}.")
    return name, estimator


def measure_of(context: AnalysisContext) -> Measure:
    """What the analysis estimates, such as an odds ratio."""
    return choose_estimator(context)[1].measures[context.endpoint.kind]


def estimators_by_measure(kind: EndpointKind) -> dict[Measure, str]:
    """The first bundled estimator of each measure of an endpoint. The default's comes first."""
    names: dict[Measure, str] = {}
    for name, estimator in _BUNDLED.items():
        if kind in estimator.measures:
            names.setdefault(estimator.measures[kind], name)
    return names


def default_methods(context: AnalysisContext) -> list[str]:
    """MAR, by mi or from an MMRM; or imputation as `[estimand]` states it, after any MMRM."""
    schema, mmrm = context.trial.schema, context.options.estimator == MMRM
    if schema.estimand.departs_from_mar and imputable(context):
        return ["mar", AS_STATED] if mmrm else [AS_STATED]
    return ["mar" if mmrm or context.options.inference else "mi"]


def choose_method(context: AnalysisContext, name: str) -> MissingDataMethod:
    """A missing-data method, as the context's estimator uses it."""
    if name in context.functions:
        return MISSING_DATA_METHODS.resolve(context.functions[name])
    if name == NON_RESPONDER:
        if context.endpoint.kind != "binary" or context.trial.schema.time_varying:
            raise InputError(f"{name} needs a binary outcome, or a responder rule.")
        return MISSING_AS_FAILURE
    return method_for(*choose_estimator(context), name)


def method_for(estimator_name: str, estimator: Estimator, name: str) -> MissingDataMethod:
    """The same, for an estimator that is at hand."""
    if name in estimator.own_methods:
        return estimator.own_methods[name]
    if name not in estimator.refused_methods and name in MISSING_DATA_METHODS:
        return MISSING_DATA_METHODS[name]
    if name in IMPUTATIONS:
        return IMPUTATIONS[name]
    taken = methods_of(estimator)
    if name in MISSING_DATA_METHODS or any(name in one.own_methods for one in _BUNDLED.values()):
        raise InputError(
            f"The {estimator_name} estimator does not take {name}. Use {', '.join(taken)}."
        )
    return choose("missing-data method", name, {**taken, **IMPUTATIONS})


def methods_of(estimator: Estimator) -> dict[str, MissingDataMethod]:
    """Every missing-data method that an estimator takes."""
    names = [name for name in MISSING_DATA_METHODS if name not in estimator.refused_methods]
    return {**{name: MISSING_DATA_METHODS[name] for name in names}, **estimator.own_methods}
