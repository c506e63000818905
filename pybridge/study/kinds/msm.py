"""Weights against imputation for a marginal structural model (Segura-Buisan et al. 2023)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from pybridge.analysis.analyse import analyse
from pybridge.analysis.causal.msm import MarginalStructuralModel
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import ESTIMATORS, methods_of
from pybridge.analysis.missing_data import complete_cases
from pybridge.base.documents import Document
from pybridge.base.errors import MethodError, choose
from pybridge.base.seeds import derive
from pybridge.engines import get_engine
from pybridge.metrics.score import Score
from pybridge.missingness.scenario import Scenario
from pybridge.study.design import FULL_DATA, Case, Outcome, Replicate, Study
from pybridge.study.performance import performance
from pybridge.study.sources.switching import Cohort, solve_intercept
from pybridge.trial.trial import Trial

Pattern = Literal["y", "x", "both", "dropout", "y+dropout", "x+dropout", "both+dropout"]
Slope = Annotated[float, Meta(ge=-2, le=2)]
UNWEIGHTED = "unweighted"  # the full data, without treatment weights
_LOST = {"y": ("y",), "x": ("x",), "both": ("x", "y"), "dropout": ("dropout",)}
_WORDS = {
    "y": "visits lack the outcome",
    "x": "visits lack the confounder",
    "both": "visits lack the outcome or the confounder",
    "dropout": "people drop out",
}


class Grid(Document):
    """Scenarios: every pattern of gaps, at every rate, for every number of people."""

    methods: Annotated[tuple[str, ...], Meta(min_length=1)]
    gaps: Annotated[tuple[Pattern, ...], Meta(min_length=1)]
    rates: Annotated[tuple[Annotated[float, Meta(ge=0.01, le=0.9)], ...], Meta(min_length=1)]
    people: Annotated[tuple[Annotated[int, Meta(ge=20, le=1_000_000)], ...], Meta(min_length=1)]
    variant: Annotated[str, Meta(pattern=r"^[\w.]*$")] = ""  # ends the scenarios' names
    skew: Annotated[float, Meta(ge=0.1, le=1000)] | None = None  # see `Cohort`, as for the next
    interaction: tuple[Slope, Slope] | None = None


class Comparison(Document):
    """Imposes the gaps, which follow the last observed values, and applies the methods."""

    cohort: Cohort
    gaps: Pattern
    rate: float
    approach: AnalysisOptions

    def analysis(self, complete: Trial, observed: Trial, engine: str) -> "Dataset":
        """See `Analyst`."""
        return Dataset(self, complete, engine)

    def impose(self, complete: Trial, seed: int) -> Trial:
        """The cohort with its gaps."""
        parts = [_LOST[part] for part in self.gaps.split("+")]
        intercepts = {name: solve_intercept(lost, self.rate) for lost in parts for name in lost}
        return self.cohort.with_gaps(complete, intercepts, seed)


class MsmStudy(Study, kw_only=True):
    """The file of a study of marginal structural models."""

    grid: Annotated[tuple[Grid, ...], Meta(min_length=1)]
    m: Annotated[int, Meta(ge=2, le=1000)] = 50
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 5

    def libraries(self) -> tuple[str, ...]:
        return ()

    def cases(self, folder: Path) -> Iterator[Case]:
        approach = AnalysisOptions("msm", m=self.m, iterations=self.iterations)
        for grid in self.grid:
            for method in grid.methods:
                choose(
                    "method",
                    method,
                    {FULL_DATA: None, UNWEIGHTED: None, **methods_of(ESTIMATORS["msm"])},
                )
            for people, rate, gaps in product(grid.people, grid.rates, grid.gaps):
                cohort = Cohort(people, grid.skew, grid.interaction)
                name = f"{gaps}-{100 * rate:g}-n{people}-{grid.variant}".rstrip("-")
                lost = ", and ".join(f"{rate:.0%} of {_WORDS[part]}" for part in gaps.split("+"))
                about = f"Of {people:,} people, {lost}. The true effect is {cohort.truth:g}."
                analyst = Comparison(cohort, gaps, rate, approach)
                yield Case(name, cohort, Scenario(about=about), True, grid.methods, analyst)


@dataclass(frozen=True)
class Dataset:
    """One simulated cohort. All its methods see the same gaps."""

    design: Comparison
    complete: Trial
    engine: str
    observed: list[Trial] = field(default_factory=list)  # once drawn

    def run(self, method: str, replicate: Replicate) -> Outcome:
        """See `Analysis`. The effect is that at the last visit."""
        design = self.design
        if method in (FULL_DATA, UNWEIGHTED):  # the same in all of a cohort's scenarios
            if (key := (design.cohort, method)) not in replicate.shared:
                replicate.shared[key] = self._outcome(self.complete, method, replicate)
            return replicate.shared[key]
        if not self.observed:
            self.observed.append(design.impose(self.complete, derive(replicate.seed, "gaps")))
        return self._outcome(self.observed[0], method, replicate)

    def _outcome(self, trial: Trial, method: str, replicate: Replicate) -> Outcome:
        approach, seed = self.design.approach, derive(replicate.seed, "fit")
        engine = get_engine(self.engine)
        if method == UNWEIGHTED:
            return Outcome(
                self._scores(_unweighted(AnalysisContext(trial, approach, engine, seed)))
            )
        approach = replace(approach, missing="complete_cases" if method == FULL_DATA else method)
        found = analyse(trial, approach, engine, seed, diagnose=True)
        if np.isnan(found.estimates[-1].estimate):
            raise MethodError(f"There is no estimate {found.notes[-1].message}")
        names = ("people", "mean_weight", "max_weight", "effective_size")
        weights = zip(names, found.diagnostics[-1].weights.tolist(), strict=True)
        scores = self._scores(found.estimates[-1]) + [Score("", n, "", v) for n, v in weights]
        return Outcome(scores, found.notes)

    def _scores(self, contrast: EffectEstimate) -> list[Score]:
        truth = self.design.cohort.truth
        relative = Score("", "relative_bias", "", 100 * (contrast.estimate / truth - 1))
        return [*performance(contrast._replace(arm=""), truth), relative]


def _unweighted(context: AnalysisContext) -> EffectEstimate:
    (sample,) = complete_cases(context)
    model = MarginalStructuralModel(context)
    return model.fit(sample, np.ones((len(model.visits), len(context.trial)))).estimates[-1]
