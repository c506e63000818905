"""The analyst of estimation studies: apply each method, and compare its estimate with the truth.

This is the design of Morris, White and Crowther (2019). A kind of study supplies the
data-generating mechanism and the truth, and names its methods.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.analyse import analyse, fit_and_pool
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import choose_method
from pybridge.analysis.missing_data import with_missing_indicators
from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.documents import to_json
from pybridge.base.errors import MethodError
from pybridge.base.notes import Note, distinct
from pybridge.base.seeds import derive
from pybridge.engines import get_engine
from pybridge.engines.protocol import Engine
from pybridge.metrics.score import Score
from pybridge.study.design import MethodOutput, Replicate, Study
from pybridge.study.performance import MEASURES, AnyEstimate, performance
from pybridge.table.rules import without_rules
from pybridge.trial.trial import Trial

_WEIGHT_SUMMARIES = ("people", "mean_weight", "max_weight", "effective_size")


class EstimationStudy(Study, kw_only=True):
    """The base of the kinds of study whose scenarios have an `EstimationAnalyst`."""

    view: ClassVar[Any] = "pybridge.report.study.estimation:EstimationView"
    estimand: ClassVar[str] = ""  # in words, for the report
    # The performance measures in the report's tables.
    main_measures: ClassVar[tuple[str, ...]] = ("bias", "rmse", "coverage")
    plot_by_rate: ClassVar[bool] = True  # where the scenarios' factors are `mechanism` and `rate`

    @staticmethod
    def unplotted(methods: Collection[str]) -> Collection[str]:
        """The methods that the plots of bias leave out, such as one that would set their scale."""
        return ()

    def libraries(self) -> tuple[str, ...]:
        return ()


class MethodEstimates(NamedTuple):
    """What a method gives for one table."""

    # Per estimator, its estimates or its failure. A method's only estimator is called "".
    estimates: Mapping[str, Sequence[AnyEstimate] | MethodError]
    scores: Sequence[Score] = ()  # anything else to record, such as diagnostics
    notes: Sequence[Note] = ()


@dataclass(frozen=True, kw_only=True)
class EstimationMethod:
    """A method under study. A subclass defines `apply`; its fields go into the manifest."""

    full_data: bool = False  # it gets the table as it was before any value was deleted
    covariates: tuple[str, ...] | None = None  # the baseline columns that it gets; by default all

    def apply(
        self, trial: Trial, engine: Engine, seed: int, cache: dict[Any, Any]
    ) -> MethodEstimates:
        """Analyse a table. The methods that get the same table share `cache`."""
        raise NotImplementedError

    def visible(self, trial: Trial) -> Trial:
        """The table without the baseline columns that are withheld from this method."""
        if self.covariates is None:
            return trial
        variables = enumerate(trial.schema.variables)
        kept = [j for j, v in variables if v.role != "baseline" or v.name in self.covariates]
        return select_variables(trial, kept)


@dataclass(frozen=True)
class SingleAnalysis(EstimationMethod):
    """One estimator under one missing-data method, as `estimate` applies them.

    Under a time-varying treatment it gives the last visit's effect, and summarizes the weights.
    """

    options: AnalysisOptions

    def apply(
        self, trial: Trial, engine: Engine, seed: int, cache: dict[Any, Any]
    ) -> MethodEstimates:
        time_varying = trial.schema.time_varying
        result = analyse(trial, self.options, engine, seed, diagnose=time_varying)
        if not time_varying:
            return MethodEstimates({"": result.estimates}, notes=result.notes)
        if np.isnan((last := result.estimates[-1]).estimate):
            raise MethodError(f"There is no estimate at visit {last.visit}: {last.reason}")
        weights = zip(_WEIGHT_SUMMARIES, result.diagnostics[-1].weights.tolist(), strict=True)
        scores = [Score("", name, "", value) for name, value in weights]
        return MethodEstimates({"": [last._replace(arm="")]}, scores, result.notes)


@dataclass(frozen=True)
class SeveralEstimators(EstimationMethod):
    """One missing-data method under several estimators, which share its imputations.

    They are as published. One may fail alone. Complete-case analysis also records each column's
    missing rate.
    """

    options: AnalysisOptions
    estimators: Mapping[str, str]  # the name in the results -> the estimator

    def apply(
        self, trial: Trial, engine: Engine, seed: int, cache: dict[Any, Any]
    ) -> MethodEstimates:
        first = replace(
            self.options, estimator=next(iter(self.estimators.values())), published=True
        )
        context = AnalysisContext(trial, first, engine, seed)
        method = choose_method(context, first.missing)
        analysis_sets = self._analysis_sets(context, first.missing, cache)
        estimates: dict[str, Sequence[EffectEstimate] | MethodError] = {}
        for name, estimator in self.estimators.items():
            context.options = replace(self.options, estimator=estimator, published=True)
            try:
                estimates[name] = fit_and_pool(context, analysis_sets, method).estimates
            except MethodError as error:
                estimates[name] = error
                context.note(f"failed. {error}", name)
        scores = []
        if self.options.missing == "complete_cases":
            rates = zip(trial.schema.names, trial.missing.mean(axis=0).tolist(), strict=True)
            scores = [Score("", "missing_rate", column, rate) for column, rate in rates if rate]
        return MethodEstimates(estimates, scores, distinct(context.notes))

    def _analysis_sets(
        self, context: AnalysisContext, missing: str, cache: dict[Any, Any]
    ) -> list[AnalysisSet]:
        if missing == "mi_indicator":
            return list(with_missing_indicators(context, self._analysis_sets(context, "mi", cache)))
        key = repr(replace(self.options, missing=missing))
        if key not in cache:
            method = choose_method(context, missing)
            cache[key] = list(method.analysis_sets(context)), context.notes.copy()
        analysis_sets, notes = cache[key]
        context.notes += notes
        return analysis_sets


@dataclass(frozen=True)
class EstimationAnalyst:
    """A scenario's methods, the true effect, and the performance measures to record."""

    methods: Mapping[str, EstimationMethod]
    # One value for all, or one per estimator and arm.
    truth: float | Mapping[str, Mapping[str, float]]
    measures: tuple[str, ...] = MEASURES
    stream: str = "fit"  # names the methods' random stream; "" is the replicate's own seed

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> "PreparedEstimation":
        """See `Analyst`."""
        return PreparedEstimation(self, complete, observed, engine)

    def performance(self, estimator: str, estimates: Sequence[AnyEstimate]) -> Iterator[Score]:
        """The performance measures of one estimator, which is their `comparison`."""
        for estimate in estimates:
            truth = self.truth
            if isinstance(truth, Mapping):
                truth = truth[estimator].get(estimate.arm, np.nan)
            yield from performance(estimate, truth, measures=self.measures, comparison=estimator)


class PreparedEstimation:
    """One table, before and after values are deleted from it."""

    def __init__(
        self, analyst: EstimationAnalyst, complete: Trial, observed: Trial, engine: str
    ) -> None:
        self.analyst, self.complete, self.observed = analyst, complete, observed
        self.engine = engine
        self._caches: dict[tuple[str, ...] | None, dict[Any, Any]] = {}  # by visible covariates
        self._cached_seed: int | None = None

    def run(self, method: str, replicate: Replicate) -> MethodOutput:
        """See `PreparedAnalysis`. A method has failed if all of its estimators have."""
        estimates, extra, notes = self._apply(self.analyst.methods[method], replicate)
        failures = [error for error in estimates.values() if isinstance(error, MethodError)]
        if failures and len(failures) == len(estimates):
            raise failures[0]
        scores = []
        for estimator, result in estimates.items():
            if isinstance(result, MethodError):
                scores.append(Score(estimator, "failure", "", 1.0, str(result)))
                continue
            if estimator:
                scores.append(Score(estimator, "failure", "", 0.0))
            scores += self.analyst.performance(estimator, result)
        return MethodOutput([*scores, *extra], notes)

    def _apply(self, method: EstimationMethod, replicate: Replicate) -> MethodEstimates:
        trial = method.visible(self.complete if method.full_data else self.observed)
        engine, stream = get_engine(self.engine), self.analyst.stream
        seed = derive(replicate.seed, stream) if stream else replicate.seed
        if not method.full_data:
            if seed != self._cached_seed:
                self._cached_seed, self._caches = seed, {}
            return method.apply(trial, engine, seed, self._caches.setdefault(method.covariates, {}))
        if not isinstance(trial, Trial):
            return method.apply(trial, engine, seed, {})
        # Scenarios that differ only in their missingness share the analysis of the full data.
        table = hashlib.sha256(to_json(trial.schema) + trial.values.tobytes("F")).digest()
        if (key := (repr(method), table, seed)) not in replicate.shared:
            replicate.shared[key] = method.apply(trial, engine, seed, {})
        return replicate.shared[key]


def full_data_estimates(trial: Trial, options: AnalysisOptions) -> dict[str, float]:
    """Per arm, the estimate from a complete table: the truth when values are deleted from it."""
    estimates = analyse(trial, options, get_engine("python"), 0).estimates
    return {one.arm: as_truth(one.estimate) for one in estimates}


def as_truth(estimate: float) -> float:
    """An estimate rounded to 8 digits, so that the manifest is the same on every machine."""
    return float(f"{estimate:.8g}")


def select_variables(trial: Trial, kept: Collection[int]) -> Trial:
    """The trial with just these variables, none of which is taken to follow from another."""
    kept = sorted(kept)
    variables = tuple(without_rules(trial.schema.variables[j]) for j in kept)
    schema = replace(trial.schema, variables=variables, modifiers=(), terminal=False)
    return Trial.from_values(schema, trial.values[:, kept])
