"""One analysis of a trial: any estimator under any missing-data method."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from pybridge.base.errors import InputError, MethodError, choose, listing
from pybridge.base.notes import Note, distinct
from pybridge.engines.protocol import Engine
from pybridge.estimate import regressions
from pybridge.estimate.question import Approach, Estimator, Question, Remedy, Sample
from pybridge.estimate.remedies import REMEDIES, complete_cases
from pybridge.missing.pooling import pool
from pybridge.trial.trial import Trial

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
    "linear": Estimator(
        regressions.linear,
        {
            "mean_difference": "mean difference",
            "rate_ratio": "mean difference",
            "win_odds": "difference in mean level",
            "odds_ratio": "risk difference",
        },
        "the mean is linear in its terms",
    ),
}


class Contrast(NamedTuple):
    """One arm against control, on the model's scale: a difference, or the log of a ratio."""

    arm: str
    estimate: float  # NaN where this arm alone has none
    standard_error: float
    df: float  # infinite for the normal distribution
    missing_information: float = np.nan  # of multiple imputation, as is the next
    mc_error: float = np.nan

    def limits(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval of level 1 - alpha."""
        reach = float(stdtrit(self.df, 1 - alpha / 2)) * self.standard_error
        return self.estimate - reach, self.estimate + reach

    @property
    def p(self) -> float:
        """The two-sided p-value for no effect."""
        return 2 * float(stdtr(self.df, -abs(self.estimate) / self.standard_error))


@dataclass(frozen=True)
class Finding:
    """What one analysis found."""

    contrasts: tuple[Contrast, ...]
    estimator: str
    measure: str  # in words, such as "odds ratio"
    people: int  # analysed
    tables: int
    notes: tuple[Note, ...]

    @property
    def ratio(self) -> bool:
        """Whether the contrasts are logarithms."""
        return self.measure.endswith("ratio")


def analyse(trial: Trial, approach: Approach, engine: Engine, seed: int) -> Finding:
    """Each arm's effect against control. Raises `MethodError` where the data cannot give one."""
    question = Question(trial, approach, engine, seed)
    remedy = check(question)
    gaps = trial.missing[:, question.needed].any()
    if not gaps:
        question.note("the variables of this analysis have no gaps, so all methods agree")
    return conclude(question, remedy.samples(question) if gaps else complete_cases(question))


def check(question: Question) -> Remedy:
    """Refuse a question that no method could answer. Returns its missing-data method."""
    trial, remedy = (
        question.trial,
        choose("missing-data method", question.approach.missing, REMEDIES),
    )
    estimator_of(question)
    if empty := [j for j in question.needed if np.isnan(trial.values[:, j]).all()]:
        raise MethodError(
            f"Nobody has a value in {listing(trial.schema.names[j] for j in empty)}. Leave it out "
            "of the analysis."
        )
    return remedy


def estimator_of(question: Question) -> str:
    """The name of the estimator asked for, or of the outcome's default."""
    endpoint, name = question.endpoint, question.approach.estimator
    able = [key for key, estimator in ESTIMATORS.items() if endpoint.measure in estimator.measures]
    if name is not None and name not in able:
        choose("estimator", name, ESTIMATORS)
        raise InputError(
            f"The {name} estimator does not suit {endpoint.name!r}. Use {' or '.join(able)}."
        )
    return name or able[0]


def conclude(question: Question, samples: Iterable[Sample]) -> Finding:
    """Apply the question's estimator to each sample, and pool if there are several."""
    name, schema = estimator_of(question), question.trial.schema
    estimator, fits, people = ESTIMATORS[name], [], 0
    for sample in samples:
        fits.append(estimator.fit(question, sample))
        people = len(sample.arm)
    effects, variances, dfs, student = map(np.array, zip(*fits, strict=True))
    if len(fits) > 1:
        estimate, variance, *rest = pool(effects, variances, float(dfs.min()))
    else:
        estimate, variance = effects[0], variances[0]
        rest = [np.full(len(estimate), dfs[0] if student[0] else np.inf)]
    numbers = np.array([estimate, np.sqrt(variance), *rest])
    numbers[:, np.isnan(estimate)] = np.nan
    labels = [str(schema.variables[schema.arm].levels[k]) for k in question.arms]
    contrasts = tuple(Contrast(a, *row) for a, row in zip(labels, numbers.T.tolist(), strict=True))
    measure = estimator.measures[question.endpoint.measure]
    return Finding(contrasts, name, measure, people, len(fits), distinct(question.notes))
