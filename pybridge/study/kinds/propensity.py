"""Propensity scores with missing covariates (Choi et al. 2019; Yang et al. 2023)."""

from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, get_args

from msgspec import Meta

from pybridge.analysis.causal.multitask import PUBLISHED_LOSS
from pybridge.analysis.context import AnalysisOptions, LossWeights
from pybridge.analysis.estimators import ESTIMATORS, methods_of
from pybridge.base.errors import choose, refuse, suggest
from pybridge.missingness.scenario import Assumption, MissingnessModel, Scenario
from pybridge.study.design import (
    FULL_DATA,
    FixedTable,
    ImputationCount,
    IterationCount,
    Names,
    People,
    Rates,
    StudyScenario,
    TableSource,
)
from pybridge.study.estimation import (
    EstimationAnalyst,
    EstimationStudy,
    SeveralEstimators,
    full_data_estimates,
)
from pybridge.study.sources.confounded import ConfoundedCohort, cohort_schema
from pybridge.trial.schema import Schema

Effect = Annotated[float, Meta(ge=-1e6, le=1e6)]
CRUDE = "crude"  # listed like a method: the unadjusted difference, in the full data
NO_OUTCOME = "-outcome"  # the suffix of a method that imputes without the outcome


class PropensityStudy(EstimationStudy, kw_only=True):
    """The file of a propensity study. Without `data`, the cohort is simulated."""

    methods: Names
    estimators: Names = ("weighting", "weighted_regression", "matching")
    mechanisms: Annotated[tuple[Assumption, ...], Meta(min_length=1)] = get_args(Assumption)
    rates: Rates = (0.5,)
    data: str | None = None  # a file, or a bundled table
    spec: str | None = None
    incomplete: Names = ("x2",)  # the covariates from which values are deleted
    drivers: Names = ("x1",)  # the predictors of missingness under MAR
    people: People = 1000  # simulated, as are the effects
    effects: Annotated[tuple[Effect, ...], Meta(min_length=1)] = (0.0,)
    m: ImputationCount = 5
    iterations: IterationCount = 5
    loss_weights: LossWeights = PUBLISHED_LOSS  # one network serves all the estimators

    estimand = (
        "the treatment's effect: the simulated one or, in a real table, each estimator's own "
        "estimate before any value is deleted"
    )

    @staticmethod
    def unplotted(methods: Collection[str]) -> Collection[str]:
        return (CRUDE,)

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        for source, analyst, effect in self._sources(folder):
            for mechanism, rate in product(self.mechanisms, self.rates):
                name = f"{mechanism}-{100 * rate:g}"
                factors: dict[str, str | float] = {"mechanism": mechanism, "rate": rate}
                if effect is not None:
                    name, factors["true effect"] = f"{name}-effect{effect:g}", effect
                missingness = self._missingness(mechanism, rate, source.fixed)
                yield StudyScenario(name, source, missingness, self.methods, analyst, factors)

    def _sources(
        self, folder: Path
    ) -> Iterator[tuple[TableSource, EstimationAnalyst, float | None]]:
        """Each source, with its analyst and, if it is simulated, its true effect."""
        methods = {name: self._method(name) for name in self.methods}
        if self.data is None:
            refuse(list(self._problems(cohort_schema())), "the propensity study")
            for effect in self.effects:
                source = ConfoundedCohort(self.people, effect)
                yield source, EstimationAnalyst(methods, effect), effect
            return
        table = FixedTable.read(self.data, self.spec, folder)
        problems = list(self._problems(table.trial.schema))
        if table.trial.missing.any():
            problems.append(
                "`data` has gaps of its own, so it gives no truth. Leave those rows out."
            )
        refuse(problems, "the propensity study")
        truth = {
            name: full_data_estimates(table.trial, AnalysisOptions(name))
            for name in self.estimators
        }
        yield table, EstimationAnalyst(methods, truth), None

    def _method(self, method: str) -> SeveralEstimators:
        name = method.removesuffix(NO_OUTCOME)
        for estimator in self.estimators:
            known = methods_of(ESTIMATORS.resolve(estimator))
            choose(f"method for {estimator}", name, dict.fromkeys([CRUDE, FULL_DATA, *known]))
        full_data = name in (CRUDE, FULL_DATA)
        options = AnalysisOptions(
            missing="complete_cases" if full_data else name,
            adjust=name != CRUDE,
            use_outcome=name == method,
            m=self.m,
            iterations=self.iterations,
            loss_weights=self.loss_weights,
        )
        estimators = {key: "linear" if name == CRUDE else key for key in self.estimators}
        return SeveralEstimators(options, estimators, full_data=full_data)

    def _problems(self, schema: Schema) -> Iterator[str]:
        baseline = {v.name: v for v in schema.variables if v.role == "baseline"}
        drivers = self.drivers if "MAR" in self.mechanisms else ()
        for key, names in (("incomplete", self.incomplete), ("drivers", drivers)):
            for name in (name for name in names if name not in baseline):
                yield f"`{key}`: there is no baseline column {name!r}. {suggest(name, baseline)}"
        for name in (*drivers, *self.incomplete * ("MNAR" in self.mechanisms)):
            if name in baseline and len(baseline[name].levels) > 2:
                yield f"{name!r} cannot drive gaps: that takes a number, or two levels."

    def _missingness(self, mechanism: Assumption, rate: float, standardize: bool) -> Scenario:
        """A logistic model: the log odds of a missing value rise by 1 per SD of each driver."""
        models = {}
        for name in self.incomplete:
            drivers = {"MCAR": (), "MAR": self.drivers, "MNAR": (name,)}[mechanism]
            models[name] = MissingnessModel(mechanism, rate, observed=dict.fromkeys(drivers, -1.0))
        cause = {"MCAR": "chance", "MAR": " and ".join(self.drivers), "MNAR": "its own value"}
        about = f"{100 * rate:g}% of {' and of '.join(models)} is missing, by {cause[mechanism]}."
        return Scenario(about=about, standardize=standardize, gaps=models)
