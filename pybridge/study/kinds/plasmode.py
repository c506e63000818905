"""The plasmode study of Weberpals et al. (2024): missing-data methods in a real cohort."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from msgspec import Meta

from pybridge.analysis.analyse import analyse, fit_and_pool
from pybridge.analysis.causal.weight_diagnostics import describe_weights
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimators import choose_method
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.base.errors import MethodError, choose, refuse, suggest
from pybridge.diagnostics.columns import diagnose_column
from pybridge.diagnostics.trial import little_test_of_trial
from pybridge.engines import get_engine
from pybridge.engines.protocol import Engine
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import MissingnessModel, Scenario
from pybridge.study.design import (
    FULL_DATA,
    FixedTable,
    ImputationCount,
    IterationCount,
    Names,
    Rates,
    StudyScenario,
)
from pybridge.study.estimation import (
    EstimationAnalyst,
    EstimationMethod,
    EstimationStudy,
    MethodEstimates,
    SingleAnalysis,
)
from pybridge.study.performance import MEASURES, WEIGHT_QUANTILES
from pybridge.study.sources.plasmode import (
    Effects,
    MissingExposureOrOutcome,
    Plasmode,
    complete_cohort,
    missingness_effects,
    plasmode,
)
from pybridge.trial.trial import Trial

PlasmodeMechanism = Literal["MCAR", "MAR", "MNAR-unmeasured", "MNAR-value"]
MECHANISMS: tuple[PlasmodeMechanism, ...] = get_args(PlasmodeMechanism)
Incomplete = Literal["confounder", "exposure", "outcome"]
DIAGNOSTICS = "diagnostics"  # listed like a method
WITH_AUXILIARY = "+auxiliary"  # the suffix of a method that also gets the auxiliary columns
_FEWEST_PEOPLE, _FEWEST_EVENTS = 50, 10
_TRUTH_PAIRS = 100


class PlasmodeStudy(EstimationStudy, kw_only=True):
    """The file of a plasmode study. Baseline columns that it does not name are prognostic."""

    data: str  # a file, or a bundled table
    confounder: str
    methods: Names
    spec: str | None = None
    auxiliary: tuple[str, ...] = ()
    unmeasured: str | None = None  # drives missingness under MNAR-unmeasured, and is then withheld
    # Each is one of MECHANISMS, or several joined by "+".
    mechanisms: Names = MECHANISMS
    incomplete: Annotated[tuple[Incomplete, ...], Meta(min_length=1)] = ("confounder",)
    rates: Rates = (0.3,)
    modification: Annotated[float, Meta(ge=-3, le=3)] = 0.0  # not 0: each scenario gets a twin
    people: Annotated[int, Meta(ge=_FEWEST_PEOPLE, le=1_000_000)] = 1000
    m: ImputationCount = 5
    iterations: IterationCount = 5
    trees: Annotated[int, Meta(ge=0, le=20_000)] = 300  # of the diagnostics' forest

    estimand = "the exposure's log hazard ratio"
    main_measures = ("bias", "percent_bias", "variance", "rmse", "coverage")

    @staticmethod
    def unplotted(methods: Collection[str]) -> Collection[str]:
        return [method for method in methods if method + WITH_AUXILIARY in methods]

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        trial = FixedTable.read(self.data, self.spec, folder).trial
        trial.require_fixed_arm("a plasmode study")
        refuse(list(self._problems(trial)), "the plasmode study")
        cohort = self._cohort(trial)
        names, dropped = cohort.schema.names, len(trial) - len(cohort)
        adjust = tuple(
            names[j] for j in cohort.schema.having("baseline") if names[j] not in self.auxiliary
        )
        model = names.index(self.confounder), [names.index(name) for name in adjust], self.people
        sources = {size: plasmode(cohort, *model, size) for size in (0.0, self.modification)}
        for modification, source in sources.items():
            truth = {"": _marginal_truth(source, sources[0], adjust)} if modification else 0.0
            for part, mechanism, rate in product(self.incomplete, self.mechanisms, self.rates):
                column = self._column(cohort, part)
                effects, withheld, cause = self._mechanism(cohort, mechanism, column, adjust)
                methods = {m: self._method(m, column, adjust, withheld) for m in self.methods}
                what = "the outcome" if part == "outcome" else column
                about = f"{100 * rate:g}% of {what} is missing {cause}"
                modifier = "it" if part == "confounder" else self.confounder
                about += f", and {modifier} modifies the exposure's effect" * bool(modification)
                about += "." + f" {dropped:,} people with gaps of their own are left out." * (
                    dropped > 0
                )
                missing = MissingnessModel(rate=rate, observed=effects)
                scenario = Scenario(about=about, gaps={column: missing})
                variant = [part] * (part != "confounder")
                factors: dict[str, str | float] = {"mechanism": mechanism, "rate": rate}
                factors |= {"incomplete": part} if variant or len(self.incomplete) > 1 else {}
                factors |= {"effect modification": modification} if modification else {}
                yield StudyScenario(
                    "-".join([mechanism, f"{100 * rate:g}", *variant])
                    + "-modified" * bool(modification),
                    source,
                    scenario,
                    self.methods,
                    EstimationAnalyst(methods, truth, (*MEASURES, "percent_bias"), "analysis"),
                    factors,
                    mechanism=MissingExposureOrOutcome(scenario) if variant else None,
                )

    def _column(self, cohort: Trial, part: Incomplete) -> str:
        if part == "confounder":
            return self.confounder
        return cohort.schema.names[
            cohort.schema.having("arm" if part == "exposure" else "event")[0]
        ]

    def _method(
        self, method: str, incomplete: str, adjust: tuple[str, ...], withheld: str | None
    ) -> EstimationMethod:
        """As published, a confounder's inverse-probability weights do not use the outcome."""
        name = method.removesuffix(WITH_AUXILIARY)
        adjust = tuple(column for column in adjust if column != withheld)
        seen = adjust + tuple(c for c in self.auxiliary if c != withheld and name != method)
        if name == DIAGNOSTICS:
            return MissingnessDiagnostics(incomplete, self.trees, covariates=seen)
        options = AnalysisOptions(
            missing="complete_cases" if name == FULL_DATA else name,
            adjust=adjust,
            use_outcome=name != "ipw" or incomplete != self.confounder,
            m=self.m,
            iterations=self.iterations,
            published=name == "ipw",
        )
        if name in ("ipw", "aipw"):
            return WeightedAnalysis(options, covariates=seen)
        return SingleAnalysis(options, full_data=name == FULL_DATA, covariates=seen)

    def _problems(self, trial: Trial) -> Iterator[str]:
        schema = trial.schema
        baseline = [schema.names[j] for j in schema.having("baseline")]
        if not schema.having("time"):
            yield 'the cohort needs a time to an event: outcome = { time = "...", event = "..." }.'
        named = [("confounder", self.confounder), ("unmeasured", self.unmeasured)]
        for key, name in named + [("auxiliary", name) for name in self.auxiliary]:
            if name is not None and name not in baseline:
                yield f"`{key}`: there is no baseline column {name!r}. {suggest(name, baseline)}"
        if self.confounder in (self.unmeasured, *self.auxiliary):
            yield "the `confounder` cannot also be `unmeasured` or `auxiliary`."
        mechanisms = {one for mixed in self.mechanisms for one in mixed.split("+")}
        for one in sorted(mechanisms - set(MECHANISMS)):
            yield f"`mechanisms`: there is no mechanism {one!r}. {suggest(one, MECHANISMS)}"
        if "MNAR-unmeasured" in mechanisms and self.unmeasured is None:
            yield "MNAR-unmeasured needs `unmeasured`, the column that drives the gaps."
        if "MAR" in mechanisms and not set(baseline) - {self.confounder, *self.auxiliary}:
            yield "MAR needs a baseline column that is neither the confounder nor auxiliary."
        known = dict.fromkeys([*MISSING_DATA_METHODS, FULL_DATA, DIAGNOSTICS])
        for method in self.methods:
            choose("method", method.removesuffix(WITH_AUXILIARY), known)
            if method.endswith(WITH_AUXILIARY) and not self.auxiliary:
                yield f"the method {method!r} needs some `auxiliary` columns."

    def _cohort(self, trial: Trial) -> Trial:
        cohort = complete_cohort(trial)
        events = int(cohort.schema.happened(cohort.values).sum())
        if len(cohort) < _FEWEST_PEOPLE or events < _FEWEST_EVENTS:
            raise MethodError(
                f"{len(cohort)} people, with {events} events, have every baseline column and the "
                f"outcome. A plasmode needs {_FEWEST_PEOPLE}, with {_FEWEST_EVENTS}. Leave the "
                "emptiest columns out of the spec."
            )
        for name in (self.confounder, cohort.schema.names[cohort.schema.arm], self.unmeasured):
            if name is not None and np.ptp(cohort.values[:, cohort.schema.index(name)]) == 0:
                raise MethodError(f"{name!r} does not vary among the people with complete data.")
        return cohort

    def _mechanism(
        self, cohort: Trial, mixed: str, column: str, adjust: tuple[str, ...]
    ) -> tuple[Effects, str | None, str]:
        """The missingness model's effects, the column that no analysis gets, and both in words."""
        parts, hidden = mixed.split("+"), str(self.unmeasured)
        withheld = hidden if "MNAR-unmeasured" in parts else None
        drivers = {
            "MCAR": ([], "completely at random"),
            "MAR": ([n for n in adjust if n not in (column, withheld)], "by the other covariates"),
            "MNAR-unmeasured": ([hidden], f"by {hidden}, which is withheld from every analysis"),
            "MNAR-value": ([column], "by its own value"),
        }
        effects: Effects = {}
        for part in parts:
            effects |= missingness_effects(cohort, drivers[part][0], len(parts) ** -0.5)
        return effects, withheld, ", and ".join(drivers[part][1] for part in parts)


@dataclass(frozen=True)
class WeightedAnalysis(SingleAnalysis):
    """An analysis of weighted complete cases, which also records the weights' distribution."""

    def apply(
        self, trial: Trial, engine: Engine, seed: int, cache: dict[Any, Any]
    ) -> MethodEstimates:
        context = AnalysisContext(trial, self.options, engine, seed)
        method = choose_method(context, self.options.missing)
        (weighted,) = method.analysis_sets(context)
        result, weights = fit_and_pool(context, [weighted], method), weighted.case_weights
        values = dict(
            zip(WEIGHT_QUANTILES, np.quantile(weights, [*WEIGHT_QUANTILES.values()]), strict=True)
        )
        values["effective_size"] = describe_weights(weights)[-1]
        scores = [Score("", name, "", float(value)) for name, value in values.items()]
        return MethodEstimates({"": result.estimates}, scores, result.notes)


@dataclass(frozen=True)
class MissingnessDiagnostics(EstimationMethod):
    """In place of an estimate, what `diagnose` finds for one column."""

    column: str
    trees: int

    def apply(
        self, trial: Trial, engine: Engine, seed: int, cache: dict[Any, Any]
    ) -> MethodEstimates:
        return MethodEstimates({}, list(self._scores(trial, engine, seed)))

    def _scores(self, trial: Trial, engine: Engine, seed: int) -> Iterator[Score]:
        name, trees = self.column, self.trees
        found = diagnose_column(trial, trial.schema.index(name), engine, trees, seed)
        if found.reason:
            raise MethodError(f"{name!r} cannot be diagnosed: {found.reason}.")
        yield Score("", "asmd", name, found.asmd[0])
        yield Score("", "hotelling_p", name, found.hotelling.p, found.hotelling.reason)
        little = little_test_of_trial(trial)
        yield Score("", "little_p", name, little.p, little.reason)
        if trees:
            yield Score("", "auc", name, found.auc)
            yield Score("", "class_auc", name, found.class_auc)
        for kind in ("crude", "adjusted"):
            association = getattr(found.outcome, kind)
            yield Score("", kind, name, association.estimate, association.reason)
        for mechanism in MECHANISMS:
            yield Score("", "verdict", mechanism, float(found.mechanism.verdict == mechanism))


def _marginal_truth(
    modified: Plasmode, plain: Plasmode, adjust: tuple[str, ...]
) -> dict[str, float]:
    """The mean full-data estimates under modification, which no single coefficient states.

    Each table is paired with one from the same draws without modification, whose truth is 0
    (a control variate).
    """
    engine = get_engine("python")
    options = AnalysisOptions(missing="complete_cases", adjust=adjust)
    differences: dict[str, list[float]] = {}
    for seed in range(_TRUTH_PAIRS):
        try:
            pair = [analyse(s.draw(seed), options, engine, 0).estimates for s in (modified, plain)]
        except MethodError:
            continue
        for with_it, without in zip(*pair, strict=True):
            differences.setdefault(with_it.arm, []).append(with_it.estimate - without.estimate)
    if not differences:
        raise MethodError("No simulated table gives an estimate without gaps. Raise `people`.")
    return {arm: round(float(np.nanmean(found)), 4) for arm, found in differences.items()}
