"""Weights against imputation for a marginal structural model (Segura-Buisan et al. 2023)."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from pybridge.analysis.causal.msm import MarginalStructuralModel
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimators import ESTIMATORS, methods_of
from pybridge.analysis.missing_data import complete_cases
from pybridge.base.documents import Document
from pybridge.base.errors import choose
from pybridge.engines.protocol import Engine
from pybridge.missingness.scenario import Scenario
from pybridge.study.design import (
    FULL_DATA,
    ImputationCount,
    IterationCount,
    Names,
    People,
    StudyScenario,
)
from pybridge.study.estimation import (
    EstimationAnalyst,
    EstimationMethod,
    EstimationStudy,
    MethodEstimates,
    SingleAnalysis,
)
from pybridge.study.performance import MEASURES
from pybridge.study.sources.switching import SequentialMissingness, SwitchingCohort
from pybridge.trial.trial import Trial

Pattern = Literal["y", "x", "both", "dropout", "y+dropout", "x+dropout", "both+dropout"]
Slope = Annotated[float, Meta(ge=-2, le=2)]
UNWEIGHTED = "unweighted"  # listed like a method
_LOST = {"y": ("y",), "x": ("x",), "both": ("x", "y"), "dropout": ("dropout",)}
_WORDS = {
    "y": "visits lack the outcome",
    "x": "visits lack the confounder",
    "both": "visits lack the outcome or the confounder",
    "dropout": "people drop out",
}


class ScenarioGrid(Document):
    """A factorial design: every missingness pattern, at every rate, for every sample size."""

    methods: Names
    gaps: Annotated[tuple[Pattern, ...], Meta(min_length=1)]
    rates: Annotated[tuple[Annotated[float, Meta(ge=0.01, le=0.9)], ...], Meta(min_length=1)]
    people: Annotated[tuple[People, ...], Meta(min_length=1)]
    variant: Annotated[str, Meta(pattern=r"^[\w.]*$")] = ""  # the suffix of the scenarios' names
    skew: Annotated[float, Meta(ge=0.1, le=1000)] | None = None  # see `SwitchingCohort`
    interaction: tuple[Slope, Slope] | None = None  # likewise
    mnar: Slope = 0.0  # see `SequentialMissingness`


class MsmStudy(EstimationStudy, kw_only=True):
    """The file of a study of marginal structural models."""

    grid: Annotated[tuple[ScenarioGrid, ...], Meta(min_length=1)]
    m: ImputationCount = 50
    iterations: IterationCount = 5

    estimand = "the effect of always against never treating, at the last visit"
    main_measures = (
        *("relative_bias", "empirical_se", "rmse", "coverage"),
        *("mean_weight", "max_weight", "effective_size"),
    )

    @staticmethod
    def unplotted(methods: Collection[str]) -> Collection[str]:
        return (UNWEIGHTED,)

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        for grid in self.grid:
            methods = {name: self._method(name) for name in grid.methods}
            for people, rate, pattern in product(grid.people, grid.rates, grid.gaps):
                cohort = SwitchingCohort(people, grid.skew, grid.interaction)
                parts = pattern.split("+")
                lost = ", and ".join(f"{rate:.0%} of {_WORDS[part]}" for part in parts)
                lost += ", not at random" * bool(grid.mnar)
                about = f"Of {people:,} people, {lost}. The true effect is {cohort.truth:g}."
                yield StudyScenario(
                    f"{pattern}-{100 * rate:g}-n{people}-{grid.variant}".rstrip("-"),
                    cohort,
                    Scenario(about=about),
                    grid.methods,
                    EstimationAnalyst(methods, cohort.truth, (*MEASURES, "relative_bias")),
                    {
                        "variant": grid.variant or "main",
                        "people": people,
                        "rate": rate,
                        "gaps": pattern,
                    },
                    mechanism=SequentialMissingness(
                        cohort, tuple(map(_LOST.__getitem__, parts)), rate, grid.mnar
                    ),
                )

    def _method(self, name: str) -> EstimationMethod:
        choose(
            "method", name, dict.fromkeys([FULL_DATA, UNWEIGHTED, *methods_of(ESTIMATORS["msm"])])
        )
        if name == UNWEIGHTED:
            return UnweightedRegression(full_data=True)
        missing = "complete_cases" if name == FULL_DATA else name
        options = AnalysisOptions("msm", missing, m=self.m, iterations=self.iterations)
        return SingleAnalysis(options, full_data=name == FULL_DATA)


@dataclass(frozen=True)
class UnweightedRegression(EstimationMethod):
    """The structural model without treatment weights, which leaves the confounding in."""

    def apply(
        self, trial: Trial, engine: Engine, seed: int, cache: dict[Any, Any]
    ) -> MethodEstimates:
        context = AnalysisContext(trial, AnalysisOptions("msm"), engine, seed)
        (everyone,) = complete_cases(context)
        model = MarginalStructuralModel(context)
        fit = model.fit(everyone, np.ones((len(model.visits), len(trial))))
        return MethodEstimates({"": [fit.estimates[-1]._replace(arm="")]})
