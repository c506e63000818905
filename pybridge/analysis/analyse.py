"""One analysis of a trial: any estimator under any missing-data method."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pybridge.analysis import regressions
from pybridge.analysis.causal import propensity_estimators as adjusted
from pybridge.analysis.causal.msm import MSM_REMEDIES, msm
from pybridge.analysis.causal.multitask import multitask
from pybridge.analysis.causal.weight_diagnostics import WeightDiagnostics, averaged
from pybridge.analysis.context import (
    AnalysisContext,
    AnalysisOptions,
    AnalysisSet,
    Estimator,
    MissingDataMethod,
)
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.analysis.missing_data import MISSING_DATA_METHODS, complete_cases
from pybridge.base.errors import InputError, MethodError, choose, listing
from pybridge.base.notes import Note, distinct
from pybridge.engines.protocol import Engine
from pybridge.imputation.rubins_rules import pool
from pybridge.trial.trial import Trial

_DIFFERENCES = {
    "mean_difference": "mean difference",
    "rate_ratio": "mean difference",
    "win_odds": "difference in mean level",
    "odds_ratio": "risk difference",
}
_SCORE = "the log odds of the arm are linear in the covariates"
_WITH_NETWORK = MISSING_DATA_METHODS | {
    "mtnn": MissingDataMethod(
        multitask,
        "multi-task network",
        "a network that never sees the outcome recovers the covariates and the propensity score; "
        "its one guess makes the interval too narrow",
    )
}

# An outcome's default is the first that takes it.
ESTIMATORS = {
    "logistic": Estimator(
        regressions.logistic, {"odds_ratio": "odds ratio"}, "the log odds are linear in its terms"
    ),
    "cox": Estimator(
        regressions.cox,
        {"hazard_ratio": "hazard ratio"},
        "hazards are proportional, and censoring is independent given its terms",
    ),
    "linear": Estimator(regressions.linear, _DIFFERENCES, "the mean is linear in its terms"),
    "weighting": Estimator(
        adjusted.weighting,
        _DIFFERENCES,
        f"{_SCORE}; without the bootstrap, the interval takes the weights as known and errs wide",
        "Propensity weighting",
        _WITH_NETWORK,
    ),
    "weighted_regression": Estimator(
        adjusted.weighted_regression,
        _DIFFERENCES,
        f"{_SCORE}, or else the outcome's mean is",
        "Propensity-weighted regression",
        _WITH_NETWORK,
    ),
    "matching": Estimator(
        adjusted.matching,
        _DIFFERENCES,
        _SCORE,
        "Propensity matching",
        {name: remedy for name, remedy in _WITH_NETWORK.items() if name != "ipw"},
    ),
    "msm": Estimator(
        msm,
        _DIFFERENCES,
        "a visit's treatment follows its measurements, and depends only on them, the last "
        "treatment and the baseline; the visits' effects add up",
        "A marginal structural model",
        MSM_REMEDIES,
        time_varying=True,
    ),
}


@dataclass(frozen=True)
class AnalysisResult:
    """What one analysis found."""

    contrasts: tuple[EffectEstimate, ...]
    estimator: str
    measure: str  # in words, such as "odds ratio"
    people: int  # analysed
    tables: int
    notes: tuple[Note, ...]
    checks: tuple[
        WeightDiagnostics, ...
    ] = ()  # per contrast, of the estimators that weight or match


def analyse(
    trial: Trial, approach: AnalysisOptions, engine: Engine, seed: int, checked: bool = False
) -> AnalysisResult:
    """Each arm's effect against control. Raises `MethodError` where the data cannot give one."""
    question = AnalysisContext(trial, approach, engine, seed, checks=[] if checked else None)
    remedy = check(question)
    gaps = trial.missing[:, question.needed].any()
    if not gaps:
        question.note("the variables of this analysis have no gaps, so all methods agree")
    return conclude(question, remedy.samples(question) if gaps else complete_cases(question))


def check(question: AnalysisContext) -> MissingDataMethod:
    """Refuse a question that no method could answer. Returns its missing-data method."""
    trial, remedy = question.trial, remedy_of(estimator_of(question), question.approach.missing)
    if empty := [j for j in question.needed if np.isnan(trial.values[:, j]).all()]:
        raise MethodError(
            f"Nobody has a value in {listing(trial.schema.names[j] for j in empty)}. Leave it out "
            "of the analysis."
        )
    return remedy


def remedy_of(estimator: str, name: str) -> MissingDataMethod:
    """A missing-data method, as an estimator uses it."""
    able = ESTIMATORS[estimator].remedies or MISSING_DATA_METHODS
    if name not in able and name in _WITH_NETWORK | MSM_REMEDIES:
        raise InputError(f"The {estimator} estimator does not take {name}. Use {', '.join(able)}.")
    return choose("missing-data method", name, able)


def estimator_of(question: AnalysisContext) -> str:
    """The name of the estimator asked for, or of the outcome's default."""
    endpoint, name = question.endpoint, question.approach.estimator
    able = [key for key, estimator in ESTIMATORS.items() if endpoint.measure in estimator.measures]
    varying = question.trial.schema.time_varying
    able = [key for key in able if ESTIMATORS[key].time_varying == varying]
    if not able:
        raise InputError(
            "No estimator takes a time to an event under a time-varying treatment. Give a visit as "
            "the outcome, or name the arm that was assigned."
        )
    if name is not None and name not in able:
        if choose("estimator", name, ESTIMATORS).time_varying and not varying:
            raise InputError(
                "The msm estimator needs a long table whose arm changes within people. Here it "
                f"never does: use {' or '.join(able)}."
            )
        question.trial.require_fixed_arm(f"the {name} estimator")
        raise InputError(
            f"The {name} estimator does not suit {endpoint.name!r}. Use {' or '.join(able)}."
        )
    return name or able[0]


def conclude(question: AnalysisContext, samples: Iterable[AnalysisSet]) -> AnalysisResult:
    """Apply the question's estimator to each sample, and pool if there are several."""
    name, schema = estimator_of(question), question.trial.schema
    estimator, fits, people = ESTIMATORS[name], [], 0
    for sample in samples:
        fits.append(estimator.fit(question, sample))
        people = len(sample.arm)
    effects, variances, dfs, student = zip(*fits, strict=True)
    if len(fits) > 1:
        estimate, variance, *rest = pool(np.array(effects), np.array(variances), float(min(dfs)))
    else:
        estimate, variance = effects[0], variances[0]
        rest = [np.full(len(estimate), dfs[0] if student[0] else np.inf)]
    rows = np.array([estimate, np.sqrt(variance), *rest]).T.tolist()
    labels = [str(schema.variables[schema.arm].levels[k]) for k in question.arms]
    labels *= len(estimate) // len(labels)  # a time-varying treatment has a contrast per visit
    each = question.checks or []
    checks = tuple(averaged(each[k :: len(labels)]) for k in range(len(labels)) if each)
    for one in checks:
        adjusted.note_imbalance(question, one)
    measure = estimator.measures[question.endpoint.measure]
    scale = Measure(measure.replace(" ", "_"))
    extra = ("missing_information", "mc_error")
    contrasts = tuple(
        EffectEstimate(label, measure=scale)
        if math.isnan(row[0])
        else EffectEstimate(label, row[0], row[1], row[2], scale)._replace(
            **dict(zip(extra, row[3:], strict=False))
        )
        for label, row in zip(labels, rows, strict=True)
    )
    return AnalysisResult(
        contrasts, name, measure, people, len(fits), distinct(question.notes), checks
    )
