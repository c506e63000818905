"""Propensity scores with gaps in covariates (Choi et al. 2019; Yang et al. 2023)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
import pandas as pd
from msgspec import Meta
from msgspec.structs import replace
from scipy.special import expit

from pybridge.analysis.analyse import analyse, fit_and_pool
from pybridge.analysis.causal.multitask import PUBLISHED_LOSS
from pybridge.analysis.context import AnalysisContext, AnalysisOptions, LossWeights
from pybridge.analysis.estimators import ESTIMATORS, method_for, methods_of
from pybridge.analysis.missing_data import with_missing_indicators
from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.documents import Document
from pybridge.base.errors import MethodError, choose, refuse, suggest
from pybridge.base.notes import Note, distinct
from pybridge.base.seeds import derive
from pybridge.engines import get_engine
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import Assumption, MissingnessModel, Scenario
from pybridge.study.design import (
    FULL_DATA,
    Case,
    FixedTable,
    Outcome,
    Replicate,
    Study,
    TableSource,
)
from pybridge.study.performance import performance
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

Name = Literal["weighting", "weighted_regression", "matching"]
Rate = Annotated[float, Meta(gt=0, lt=1)]
CRUDE, NO_OUTCOME = "crude", "-outcome"  # a method, and the ending of one that is not told it
_ERRORS = ("estimate", "bias", "mean_squared_error")


@dataclass(frozen=True)
class Simulated:
    """Choi's cohort: two correlated confounders, a third of people treated, a normal outcome."""

    people: int
    effect: float
    fixed = False

    def draw(self, seed: int) -> Trial:
        """See `TableSource`."""
        rng = np.random.default_rng(seed)
        x1, rest, noise = rng.standard_normal((3, self.people))
        x2 = 0.5 * x1 + np.sqrt(0.75) * rest
        treated = rng.random(self.people) < expit(-0.8 + 0.5 * x1 + 0.5 * x2)
        y = x1 + x2 + self.effect * treated + noise
        return Trial.from_values(_schema(), np.array([x1, x2, treated, y]).T)

    def identity(self) -> dict[str, Any]:
        """See `TableSource`."""
        return {"people": self.people, "effect": self.effect}


@cache
def _schema() -> Schema:
    numbers = dict.fromkeys(["x1", "x2", "y"], (0.123456, 0.654321))
    return Trial(
        pd.DataFrame({"treated": [0, 1], **numbers})[["x1", "x2", "treated", "y"]],
        arm="treated",
        control=0,
        randomized=False,
        baseline=["x1", "x2"],
        outcome="y",
        columns={name: {"type": "continuous"} for name in numbers},
    ).schema


class Adjustments(Document):
    """Applies each estimator under each missing-data method."""

    approach: AnalysisOptions
    truths: dict[str, tuple[float, ...]]  # per estimator and compared arm
    sampled: bool  # the people are drawn afresh, so an interval's coverage means something

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> "Dataset":
        """See `Analyst`."""
        return Dataset(self, complete, observed, engine)


class PropensityStudy(Study, kw_only=True):
    """The file of a propensity study. Without `data`, the cohort is simulated."""

    methods: Annotated[tuple[str, ...], Meta(min_length=1)]
    estimators: Annotated[tuple[Name, ...], Meta(min_length=1)] = get_args(Name)
    mechanisms: Annotated[tuple[Assumption, ...], Meta(min_length=1)] = get_args(Assumption)
    rates: Annotated[tuple[Rate, ...], Meta(min_length=1)] = (0.5,)
    data: str | None = None  # a file, or a bundled table
    spec: str | None = None
    incomplete: Annotated[tuple[str, ...], Meta(min_length=1)] = ("x2",)  # these get the gaps
    drivers: Annotated[tuple[str, ...], Meta(min_length=1)] = ("x1",)  # of the gaps, under MAR
    people: Annotated[int, Meta(ge=20, le=1_000_000)] = 1000  # simulated, as are the effects
    effects: Annotated[tuple[Annotated[float, Meta(ge=-1e6, le=1e6)], ...], Meta(min_length=1)] = (
        0.0,
    )
    m: Annotated[int, Meta(ge=2, le=1000)] = 5
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 5
    loss_weights: LossWeights = PUBLISHED_LOSS  # one network serves all the estimators

    def libraries(self) -> tuple[str, ...]:
        return ()

    def cases(self, folder: Path) -> Iterator[Case]:
        approach = AnalysisOptions(
            m=self.m, iterations=self.iterations, loss_weights=self.loss_weights
        )
        for ending, source, truths in self._sources(folder):
            analyst = Adjustments(approach, truths, not source.fixed)
            for mechanism in self.mechanisms:
                for rate in self.rates:
                    scenario = self._scenario(mechanism, rate, source.fixed)
                    name = f"{mechanism}-{100 * rate:g}{ending}"
                    yield Case(name, source, scenario, True, self.methods, analyst)

    def _sources(
        self, folder: Path
    ) -> Iterator[tuple[str, TableSource, dict[str, tuple[float, ...]]]]:
        """Each with the ending of its scenarios' names, and each estimator's truth."""
        if self.data is None:
            refuse(list(self._problems(_schema())), "the propensity study")
            for effect in self.effects:
                source = Simulated(self.people, effect)
                yield f"-effect{effect:g}", source, dict.fromkeys(self.estimators, (effect,))
            return
        table = FixedTable.read(self.data, self.spec, folder)
        problems = list(self._problems(table.trial.schema))
        if table.trial.missing.any():
            problems.append(
                "`data` has gaps of its own, so it gives no truth. Leave those rows out."
            )
        refuse(problems, "the propensity study")
        yield "", table, {name: _undeleted(table.trial, name) for name in self.estimators}

    def _problems(self, schema: Schema) -> Iterator[str]:
        baseline = {v.name: v for v in schema.variables if v.role == "baseline"}
        drivers = self.drivers if "MAR" in self.mechanisms else ()
        for key, names in (("incomplete", self.incomplete), ("drivers", drivers)):
            for name in (name for name in names if name not in baseline):
                yield f"`{key}`: there is no baseline column {name!r}. {suggest(name, baseline)}"
        for name in (*drivers, *self.incomplete * ("MNAR" in self.mechanisms)):
            if name in baseline and len(baseline[name].levels) > 2:
                yield f"{name!r} cannot drive gaps: that takes a number, or two levels."
        for method in self.methods:
            for estimator in self.estimators:
                known = methods_of(ESTIMATORS[estimator])
                name = method.removesuffix(NO_OUTCOME)
                choose(f"method for {estimator}", name, {CRUDE: None, FULL_DATA: None, **known})

    def _scenario(self, mechanism: Assumption, rate: float, standardize: bool) -> Scenario:
        """The log odds of a gap rise by 1 per SD of each driver."""
        gaps = {}
        for name in self.incomplete:
            drivers = {"MCAR": (), "MAR": self.drivers, "MNAR": (name,)}[mechanism]
            gaps[name] = MissingnessModel(mechanism, rate, observed=dict.fromkeys(drivers, -1.0))
        cause = {"MCAR": "chance", "MAR": " and ".join(self.drivers), "MNAR": "its own value"}
        about = f"{100 * rate:g}% of {' and of '.join(gaps)} is missing, by {cause[mechanism]}."
        return Scenario(about=about, standardize=standardize, gaps=gaps)


def _undeleted(trial: Trial, estimator: str) -> tuple[float, ...]:
    found = analyse(trial, AnalysisOptions(estimator), get_engine("python"), 0)
    return tuple(float(f"{contrast.estimate:.8g}") for contrast in found.estimates)


@dataclass(frozen=True)
class Dataset:
    """One table, before and after its gaps. Its estimators share imputations and scores."""

    design: Adjustments
    complete: Trial
    observed: Trial
    engine: str
    made: dict[tuple[str, bool], tuple[list[AnalysisSet], list[Note]]] = field(default_factory=dict)

    def run(self, method: str, replicate: Replicate) -> Outcome:
        """See `Analysis`. A score's `comparison` is its estimator."""
        name = method.removesuffix(NO_OUTCOME)
        approach = replace(self.design.approach, use_outcome=name == method, adjust=name != CRUDE)
        trial = self.complete if name in (CRUDE, FULL_DATA) else self.observed
        context = AnalysisContext(
            trial, approach, get_engine(self.engine), derive(replicate.seed, "fit")
        )
        samples, scores = self._samples(context, name), list[Score]()
        failures = []
        for estimator, truths in self.design.truths.items():
            context.options = replace(approach, estimator="linear" if name == CRUDE else estimator)
            try:
                contrasts = fit_and_pool(context, samples).estimates
            except MethodError as error:
                failures.append(error)
                context.note(f"failed. {error}", estimator)
                scores.append(Score(estimator, "failure", "", 1.0, str(error)))
                continue
            scores.append(Score(estimator, "failure", "", 0.0))
            for contrast, truth in zip(contrasts, truths, strict=True):
                scores += [
                    Score(estimator, score.metric, score.variable, score.value)
                    for score in performance(contrast, truth)
                    if self.design.sampled or score.metric in _ERRORS
                ]
        if len(failures) == len(self.design.truths):
            raise failures[0]
        if name == "complete_cases":
            shares = trial.missing.mean(axis=0).tolist()
            named = zip(trial.schema.names, shares, strict=True)
            scores += [Score("", "missing_rate", column, share) for column, share in named if share]
        return Outcome(scores, distinct(context.notes))

    def _samples(self, context: AnalysisContext, name: str) -> list[AnalysisSet]:
        if name == "mi_indicator":
            return list(with_missing_indicators(context, self._samples(context, "mi")))
        key = name, context.options.use_outcome
        if key not in self.made:
            method = method_for(
                "weighting",
                ESTIMATORS["weighting"],
                "complete_cases" if name in (CRUDE, FULL_DATA) else name,
            )
            self.made[key] = list(method.analysis_sets(context)), context.notes.copy()
        samples, notes = self.made[key]
        context.notes += notes
        return samples
