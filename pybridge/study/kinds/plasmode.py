"""The plasmode study of Weberpals et al. (2024): gaps in one confounder, and the remedies."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from pybridge.analysis.analyse import analyse
from pybridge.analysis.context import AnalysisOptions
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.errors import MethodError, choose, refuse, suggest
from pybridge.base.seeds import derive
from pybridge.diagnostics.columns import diagnose_column
from pybridge.engines import get_engine
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import MissingnessModel, Scenario
from pybridge.study.design import FULL_DATA, Case, FixedTable, Outcome, Replicate, Study
from pybridge.study.performance import performance
from pybridge.study.sources.cohort import Plasmode, only, plasmode, usable
from pybridge.trial.trial import Trial

Cause = Literal["MCAR", "MAR", "MNAR-unmeasured", "MNAR-value"]
CAUSES: tuple[Cause, ...] = get_args(Cause)
DIAGNOSTICS = "diagnostics"  # listed like a method
WITH_AUXILIARY, MODIFIED = "+auxiliary", "-modified"  # the endings of a method and a scenario
_FEWEST_PEOPLE, _FEWEST_EVENTS = 50, 10
_TRUTH_PAIRS = 100


class Remedies(Document):
    """Diagnoses the confounder's gaps, and estimates the exposure's effect in spite of them."""

    confounder: str
    approach: AnalysisOptions
    auxiliary: tuple[str, ...]
    truths: dict[str, float]  # the log hazard ratio of each exposure that has one other than 0
    trees: int

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> "Dataset":
        """See `Analyst`."""
        return Dataset(self, complete, observed, engine)

    def shown(self, trial: Trial, auxiliary: bool) -> Trial:
        """What a method gets to see of a table."""
        assert isinstance(self.approach.adjust, tuple)
        names = {*self.approach.adjust, *(self.auxiliary if auxiliary else ())}
        variables = enumerate(trial.schema.variables)
        return only(trial, [j for j, v in variables if v.role != "baseline" or v.name in names])


class PlasmodeStudy(Study, kw_only=True):
    """The file of a plasmode study. Baseline columns that it does not name are prognostic."""

    data: str  # a file, or a bundled table
    confounder: str
    methods: Annotated[tuple[str, ...], Meta(min_length=1)]
    spec: str | None = None
    auxiliary: tuple[str, ...] = ()
    unmeasured: str | None = None  # drives the gaps under MNAR-unmeasured, and is then withheld
    mechanisms: Annotated[tuple[Cause, ...], Meta(min_length=1)] = CAUSES
    rates: Annotated[tuple[Annotated[float, Meta(gt=0, lt=1)], ...], Meta(min_length=1)] = (0.3,)
    modification: Annotated[float, Meta(ge=-3, le=3)] = 0.0  # not 0: each scenario gets a twin
    people: Annotated[int, Meta(ge=_FEWEST_PEOPLE, le=1_000_000)] = 1000
    m: Annotated[int, Meta(ge=2, le=1000)] = 5
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 5
    trees: Annotated[int, Meta(ge=0, le=20_000)] = 300  # of the diagnostics' forest

    def libraries(self) -> tuple[str, ...]:
        return ()

    def cases(self, folder: Path) -> Iterator[Case]:
        trial = FixedTable.read(self.data, self.spec, folder).trial
        trial.require_fixed_arm("a plasmode study")
        refuse(list(self._problems(trial)), "the plasmode study")
        cohort = self._cohort(trial)
        names = cohort.schema.names
        adjust = tuple(
            names[j] for j in cohort.schema.having("baseline") if names[j] not in self.auxiliary
        )
        model = names.index(self.confounder), [names.index(name) for name in adjust], self.people
        approach = AnalysisOptions(adjust=adjust, m=self.m, iterations=self.iterations)
        sources = {"": plasmode(cohort, *model, 0.0)}
        if self.modification:
            sources[MODIFIED] = plasmode(cohort, *model, self.modification)
        for ending, source in sources.items():
            truths = _truths(source, sources[""], approach) if ending else {}
            for cause in self.mechanisms:
                drivers, withheld, about = self._drivers(cause, adjust)
                known = replace(approach, adjust=tuple(n for n in adjust if n != withheld))
                auxiliary = tuple(name for name in self.auxiliary if name != withheld)
                analyst = Remedies(self.confounder, known, auxiliary, truths, self.trees)
                about += ", and it modifies the exposure's effect." if ending else "."
                if len(cohort) < len(trial):
                    about += (
                        f" {len(trial) - len(cohort):,} people with gaps of their own are left out."
                    )
                for rate in self.rates:
                    gaps = {
                        self.confounder: MissingnessModel(
                            rate=rate, observed=_effects(cohort, drivers)
                        )
                    }
                    text = f"{100 * rate:g}% of {self.confounder} is missing {about}"
                    name, scenario = (
                        f"{cause}-{100 * rate:g}{ending}",
                        Scenario(about=text, gaps=gaps),
                    )
                    yield Case(name, source, scenario, True, self.methods, analyst)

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
        cohort = usable(trial)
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

    def _drivers(self, cause: Cause, adjust: tuple[str, ...]) -> tuple[list[str], str | None, str]:
        """What the gaps depend on, what the analyses do not get to see, and that in words."""
        if cause == "MNAR-unmeasured":
            about = f"by {self.unmeasured}, which is withheld from every analysis"
            return [str(self.unmeasured)], self.unmeasured, about
        return {
            "MCAR": ([], None, "completely at random"),
            "MAR": ([n for n in adjust if n != self.confounder], None, "by the other covariates"),
            "MNAR-value": ([self.confounder], None, "by its own value"),
        }[cause]


@dataclass(frozen=True)
class Dataset:
    """One simulated cohort, before and after its gaps."""

    design: Remedies
    complete: Trial
    observed: Trial
    engine: str

    def run(self, method: str, replicate: Replicate) -> Outcome:
        """See `Analysis`. As published, the weights are not told the outcome."""
        design, name = self.design, method.removesuffix(WITH_AUXILIARY)
        engine, seed = get_engine(self.engine), derive(replicate.seed, "analysis")
        trial = design.shown(self.complete if name == FULL_DATA else self.observed, name != method)
        if name == DIAGNOSTICS:
            return Outcome(list(self._diagnostics(trial, seed)))
        missing = "complete_cases" if name == FULL_DATA else name
        approach = replace(design.approach, missing=missing, use_outcome=name != "ipw")
        found = analyse(trial, approach, engine, seed)
        scores = [s for c in found.estimates for s in performance(c, design.truths.get(c.arm, 0))]
        return Outcome(scores, () if name == FULL_DATA else found.notes)

    def _diagnostics(self, trial: Trial, seed: int) -> Iterator[Score]:
        name, trees = self.design.confounder, self.design.trees
        found = diagnose_column(
            trial, trial.schema.index(name), get_engine(self.engine), trees, seed
        )
        if found.reason:
            raise MethodError(f"{name!r} cannot be diagnosed: {found.reason}.")
        yield Score("", "asmd", name, found.asmd[0])
        yield Score("", "hotelling_p", name, found.hotelling.p, found.hotelling.reason)
        if trees:
            yield Score("", "auc", name, found.auc)
            yield Score("", "class_auc", name, found.class_auc)
        for kind in ("crude", "adjusted"):
            association = getattr(found.prognosis, kind)
            yield Score("", kind, name, association.estimate, association.reason)
        for cause in CAUSES:
            yield Score("", "verdict", cause, float(found.evidence.verdict == cause))


def _effects(cohort: Trial, drivers: list[str]) -> dict[str, float | dict[str, float]]:
    """The log odds of a gap rise by 1 per SD of the sum of the standardized drivers."""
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


def _truths(modified: Plasmode, plain: Plasmode, approach: AnalysisOptions) -> dict[str, float]:
    """The mean full-data estimates under modification, which no single coefficient states.

    Each table is paired with one from the same draws without modification, whose truth is 0.
    """
    engine, approach = get_engine("python"), replace(approach, missing="complete_cases")
    differences: dict[str, list[float]] = {}
    for seed in range(_TRUTH_PAIRS):
        try:
            pair = [analyse(s.draw(seed), approach, engine, 0).estimates for s in (modified, plain)]
        except MethodError:
            continue
        for with_it, without in zip(*pair, strict=True):
            differences.setdefault(with_it.arm, []).append(with_it.estimate - without.estimate)
    if not differences:
        raise MethodError("No simulated table gives an estimate without gaps. Raise `people`.")
    return {arm: round(float(np.nanmean(found)), 4) for arm, found in differences.items()}
