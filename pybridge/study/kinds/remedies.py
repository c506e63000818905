"""Missing-data methods on the user's own trial: which recovers its effect after deletion?"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimators import choose_method
from pybridge.base.errors import MethodError
from pybridge.base.words import counted
from pybridge.engines import get_engine
from pybridge.study.design import (
    FULL_DATA,
    FixedTable,
    ImputationCount,
    IterationCount,
    ScenarioGroup,
    StudyScenario,
)
from pybridge.study.estimation import (
    EstimationAnalyst,
    EstimationStudy,
    SingleAnalysis,
    full_data_estimates,
)
from pybridge.study.own.tables import Resampled, select_people


class RemediesStudy(EstimationStudy, kw_only=True):
    """The file of a remedies study. The analysis has the options of `estimate`."""

    data: str  # a file, or a bundled table
    scenarios: Annotated[tuple[ScenarioGroup, ...], Meta(min_length=1)]
    spec: str | None = None
    estimator: str | None = None
    outcome: str | None = None
    adjust: bool | tuple[str, ...] | None = None  # by default as the spec plans, or for all
    exposure: str | None = None
    stratify: tuple[str, ...] = ()
    m: ImputationCount = 5
    iterations: IterationCount = 10
    resample: bool = False  # draw the people with replacement, so that coverage can be judged

    estimand = "each arm's effect before any value is deleted, as a logarithm if it is a ratio"

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        trial = FixedTable.read(self.data, self.spec, folder).trial
        trial.require_fixed_arm("a remedies study")
        adjust = trial.schema.analysis.adjust if self.adjust is None else self.adjust
        options = AnalysisOptions(
            estimator=self.estimator,
            missing="complete_cases",
            outcome=self.outcome,
            adjust=adjust is None or adjust,
            m=self.m,
            iterations=self.iterations,
            exposure=self.exposure,
            stratify=self.stratify,
        ).as_planned(trial.schema)
        context = AnalysisContext(trial, options, get_engine("python"), 0)
        complete = np.flatnonzero(~trial.missing[:, context.model_variables].any(axis=1))
        if not len(complete):
            raise MethodError("Nobody has every variable of the analysis. Adjust for fewer.")
        table, lost = FixedTable(select_people(trial, complete)), len(trial) - len(complete)
        left_out = f" It leaves out {counted(lost, 'person', 'people')} with gaps of their own."
        truth = {"": full_data_estimates(table.trial, options)}
        source = Resampled(table) if self.resample else table
        for group in self.scenarios:
            methods = {}
            for name in group.methods:
                missing = options.missing if name == FULL_DATA else name
                choose_method(context, missing)
                own = replace(options, missing=missing)
                methods[name] = SingleAnalysis(own, full_data=name == FULL_DATA)
            analyst = EstimationAnalyst(methods, truth)
            for name, stated in group.read(folder):
                about = (stated.about.rstrip(".") + "." + left_out).lstrip(". ")
                missingness = replace(stated, about=about) if lost else stated
                yield StudyScenario(name, source, missingness, group.methods, analyst)
