"""The plasmode study of Weberpals et al. (2024): missing-data methods for a confounder."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from msgspec import Meta

from pybridge.analysis.analyse import analyse
from pybridge.analysis.context import AnalysisOptions
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import MethodError, choose, refuse, suggest
from pybridge.diagnostics.columns import diagnose_column
from pybridge.engines import get_engine
from pybridge.engines.protocol import Engine
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import MissingnessModel, Scenario
from pybridge.study.design import (
    FULL_DATA,
    FixedTable,
    StudyScenario,
)
from pybridge.study.estimation import (
    EstimationAnalyst,
    EstimationMethod,
    EstimationStudy,
    MethodEstimates,
    SingleAnalysis,
)
from pybridge.study.sources.plasmode import Plasmode, complete_cohort, plasmode
from pybridge.trial.trial import Trial

PlasmodeMechanism = Literal["MCAR", "MAR", "MNAR-unmeasured", "MNAR-value"]
MECHANISMS: tuple[PlasmodeMechanism, ...] = get_args(PlasmodeMechanism)
DIAGNOSTICS = "diagnostics"  # listed like a method
WITH_AUXILIARY = "+auxiliary"  # the suffix of a method that also gets the auxiliary columns
_FEWEST_PEOPLE, _FEWEST_EVENTS = 50, 10
_TRUTH_PAIRS = 100


class PlasmodeStudy(EstimationStudy, kw_only=True):
    """The file of a plasmode study. Baseline columns that it does not name are prognostic."""

    data: str  # a file, or a bundled table
    confounder: str
    methods: Annotated[tuple[str, ...], Meta(min_length=1)]
    spec: str | None = None
    auxiliary: tuple[str, ...] = ()
    unmeasured: str | None = None  # drives missingness under MNAR-unmeasured, and is then withheld
    mechanisms: Annotated[tuple[PlasmodeMechanism, ...], Meta(min_length=1)] = MECHANISMS
    rates: Annotated[tuple[Annotated[float, Meta(gt=0, lt=1)], ...], Meta(min_length=1)] = (0.3,)
    modification: Annotated[float, Meta(ge=-3, le=3)] = 0.0  # not 0: each scenario gets a twin
    people: Annotated[int, Meta(ge=_FEWEST_PEOPLE, le=1_000_000)] = 1000
    m: Annotated[int, Meta(ge=2, le=1000)] = 5
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 5
    trees: Annotated[int, Meta(ge=0, le=20_000)] = 300  # of the diagnostics' forest

    estimand = "the exposure's log hazard ratio"
    main_measures = ("bias", "variance", "rmse", "coverage")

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
            for mechanism, rate in product(self.mechanisms, self.rates):
                drivers, withheld, cause = self._drivers(mechanism, adjust)
                methods = {name: self._method(name, adjust, withheld) for name in self.methods}
                about = f"{100 * rate:g}% of {self.confounder} is missing {cause}"
                about += ", and it modifies the exposure's effect." if modification else "."
                about += f" {dropped:,} people with gaps of their own are left out." * (dropped > 0)
                missing = MissingnessModel(rate=rate, observed=_coefficients(cohort, drivers))
                yield StudyScenario(
                    f"{mechanism}-{100 * rate:g}" + "-modified" * bool(modification),
                    source,
                    Scenario(about=about, gaps={self.confounder: missing}),
                    self.methods,
                    EstimationAnalyst(methods, truth, stream="analysis"),
                    {"mechanism": mechanism, "rate": rate}
                    | ({"effect modification": modification} if modification else {}),
                )

    def _method(
        self, method: str, adjust: tuple[str, ...], withheld: str | None
    ) -> EstimationMethod:
        """As published, the inverse-probability weights do not use the outcome."""
        name = method.removesuffix(WITH_AUXILIARY)
        adjust = tuple(column for column in adjust if column != withheld)
        seen = adjust + tuple(c for c in self.auxiliary if c != withheld and name != method)
        if name == DIAGNOSTICS:
            return MissingnessDiagnostics(self.confounder, self.trees, covariates=seen)
        options = AnalysisOptions(
            missing="complete_cases" if name == FULL_DATA else name,
            adjust=adjust,
            use_outcome=name != "ipw",
            m=self.m,
            iterations=self.iterations,
        )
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
        if "MNAR-unmeasured" in self.mechanisms and self.unmeasured is None:
            yield "MNAR-unmeasured needs `unmeasured`, the column that drives the gaps."
        if "MAR" in self.mechanisms and not set(baseline) - {self.confounder, *self.auxiliary}:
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

    def _drivers(
        self, mechanism: PlasmodeMechanism, adjust: tuple[str, ...]
    ) -> tuple[list[str], str | None, str]:
        """The predictors of missingness, the column that no analysis gets, and both in words."""
        if mechanism == "MNAR-unmeasured":
            about = f"by {self.unmeasured}, which is withheld from every analysis"
            return [str(self.unmeasured)], self.unmeasured, about
        return {
            "MCAR": ([], None, "completely at random"),
            "MAR": ([n for n in adjust if n != self.confounder], None, "by the other covariates"),
            "MNAR-value": ([self.confounder], None, "by its own value"),
        }[mechanism]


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
        if trees:
            yield Score("", "auc", name, found.auc)
            yield Score("", "class_auc", name, found.class_auc)
        for kind in ("crude", "adjusted"):
            association = getattr(found.outcome, kind)
            yield Score("", kind, name, association.estimate, association.reason)
        for mechanism in MECHANISMS:
            yield Score("", "verdict", mechanism, float(found.mechanism.verdict == mechanism))


def _coefficients(cohort: Trial, drivers: list[str]) -> dict[str, float | dict[str, float]]:
    """The missingness model's: its log odds rise by 1 per SD of the standardized drivers' sum."""
    columns = {name: cohort.values[:, cohort.schema.index(name)] for name in drivers}
    spreads = {name: float(cells.std(ddof=1)) for name, cells in columns.items() if np.ptp(cells)}
    total = float(np.std(sum(columns[name] / spread for name, spread in spreads.items()))) or 1
    effects: dict[str, float | dict[str, float]] = {}
    for name, spread in spreads.items():
        levels = cohort.schema.variables[cohort.schema.index(name)].levels
        effects[name] = step = round(-1 / total / (spread if levels else 1), 6)
        if len(levels) > 2:  # a rare label stays out of the manifest
            common = np.flatnonzero(np.bincount(columns[name].astype(int)) >= MIN_CELL_SIZE)
            effects[name] = {str(levels[code]): step * int(code) for code in common}
    return effects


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
