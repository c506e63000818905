"""The options of an analysis, and the context in which its parts run on one trial."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Meta

from pybridge.analysis.covariates import (
    choose_covariates,
    choose_exposure,
    choose_strata,
    time_varying_variables,
)
from pybridge.analysis.endpoints import Endpoint, choose_endpoint
from pybridge.analysis.longitudinal.covariance import StructureName
from pybridge.analysis.responders import choose_responder
from pybridge.base.documents import Document
from pybridge.base.errors import MethodError
from pybridge.base.notes import Note
from pybridge.engines.protocol import Engine
from pybridge.table.design import MOST_LEVELS
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

NOTE_STEP = "estimate"  # the `step` of the notes that an analysis makes itself

VarianceMethod = Literal["kr", "kr_linear", "satterthwaite", "cr2", "sandwich"]
LsWeights = Literal["equal", "proportional", "standardized"]
Inference = Literal["jackknife", "bootstrap", "anchored", "rubin", "bayes"]
LossWeight = Annotated[float, Meta(ge=0, le=1e9)]
LossWeights = tuple[LossWeight, LossWeight, LossWeight]


class LongitudinalOptions(Document, kw_only=True):
    """The options of an MMRM, and of the imputation that is built on one."""

    visits: tuple[str, ...] = ()  # the measure's variables; by default those named like the outcome
    average: bool | tuple[str, ...] = False  # the primary outcome is the mean of all, or of these
    change: bool | str = False  # from the measure's baseline, or from this column
    by_visit: bool | tuple[str, ...] = True  # the covariates whose slopes vary by visit
    covariance: tuple[StructureName, ...] = ()  # in the order to try them; by default all
    covariance_by_arm: bool = False
    reml: bool = True
    variance: VarianceMethod | None = None  # of the MMRM: by default kr; after a fallback, cr2
    ls_weights: LsWeights | None = None
    inference: Inference | None = None
    draws: Annotated[int, Meta(ge=2, le=100_000)] | None = None  # imputations, or resamples
    resample_within: tuple[str, ...] = ()  # baseline categories, beside the arm


class AnalysisOptions(LongitudinalOptions):
    """How to analyse a trial, in the user's terms."""

    estimator: str | None = None  # by default, the one that suits the outcome
    missing: str = "mi"
    outcome: str | None = None  # the outcome or a visit's variable; by default the spec's outcome
    adjust: bool | tuple[str, ...] = True  # for every baseline variable, none, or these
    auxiliary: bool = True  # weights and imputations also draw on the variables outside the model
    use_outcome: bool = True  # and on the outcome and the visits
    m: Annotated[int, Meta(ge=2, le=1000)] | None = None
    iterations: Annotated[int, Meta(ge=1, le=1000)] = 10
    imputers: Any = None  # names or functions, as `choose_imputers` takes and checks them
    # Of the multi-task network: for the covariates, the arm and the missingness indicators.
    loss_weights: LossWeights | None = None
    responder: str | None = None  # a condition on the outcome, which becomes the endpoint
    subgroups: tuple[str, ...] = ()  # baseline variables within whose levels it is repeated
    margin: float | None = None  # of non-inferiority, as the effect is reported
    better: Literal["higher", "lower"] | None = None  # which effects are, under a margin
    exposure: str | None = None  # the time at risk of a count
    stratify: tuple[str, ...] = ()  # baseline variables whose levels have their own baseline hazard
    # As the papers have it: imputation by mice's defaults, and propensity weights taken as known.
    published: bool = False
    every_iteration: bool = False  # run them all, as mice does, even where one would do

    @property
    def names_estimator(self) -> bool:
        """Whether it names an estimator, or an option that implies one."""
        return bool(self.estimator or self.exposure or self.stratify)

    def as_planned(self, schema: Schema) -> Self:
        """With the estimator of the spec's `[analysis]`, unless it names another or an endpoint."""
        plan, outcomes = schema.analysis, schema.having("outcome", "time", "event")
        own = {None, *(x for j in outcomes for x in (schema.names[j], schema.variables[j].column))}
        if (
            self.estimator not in (None, plan.estimator)
            or self.responder
            or self.outcome not in own
        ):
            return self
        return msgspec.structs.replace(
            self,
            estimator=plan.estimator,
            exposure=self.exposure or plan.exposure,
            stratify=self.stratify or plan.stratify,
        )

    def iterations_for(self, incomplete_columns: int) -> int:
        """The iterations to run. With one incomplete column, none depends on the one before."""
        return self.iterations if self.every_iteration or incomplete_columns > 1 else 1


@dataclass
class AnalysisContext:
    """What an estimator or a missing-data method is given: a trial, and the options applied to it.

    `endpoints.py` and `covariates.py` decide what the options mean for a trial.
    """

    trial: Trial
    options: AnalysisOptions
    engine: Engine
    seed: int
    # An estimator or methods that were passed as functions, by the names that the options use.
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    # Once the estimand's strategies have changed `trial`: the trial as it was recorded, and the
    # people whom a composite strategy counts as failures.
    recorded: Trial | None = None
    failures: np.ndarray | None = None

    @cached_property
    def endpoint(self) -> Endpoint:
        """What the effect is measured on."""
        schema, options = self.trial.schema, self.options
        if options.responder is not None:
            return choose_responder(schema, options.responder, options.outcome)
        return choose_endpoint(schema, options.outcome)

    @cached_property
    def exposure(self) -> int | None:
        """The variable of each person's time at risk, if one is named."""
        name = self.options.exposure
        return None if name is None else choose_exposure(self.trial, name, self.endpoint)

    @cached_property
    def strata(self) -> list[int]:
        """The baseline variables to stratify by."""
        return choose_strata(self.trial.schema, self.options.stratify)

    @cached_property
    def outcomes(self) -> list[int]:
        """The endpoint's variables, and any exposure."""
        exposure = [] if self.exposure is None else [self.exposure]
        return self.endpoint.variables(self.trial.schema) + exposure

    @cached_property
    def covariates(self) -> list[int]:
        """The baseline variables to adjust for."""
        chosen = choose_covariates(self.trial.schema, self.options.adjust)
        return [j for j in chosen if j != self.exposure and j not in self.strata]

    @cached_property
    def model_variables(self) -> list[int]:
        """All the variables of the analysis model, apart from the arm where everyone has it."""
        schema = self.trial.schema
        lacking = not schema.time_varying and self.trial.missing[:, schema.arm].any()
        history = time_varying_variables(self.trial.schema, self.endpoint)
        return list(
            dict.fromkeys(
                self.covariates
                + self.strata
                + history
                + self.outcomes
                + [schema.arm] * bool(lacking)
            )
        )

    @cached_property
    def arms(self) -> list[int]:
        """The codes of the arms that have people and are compared with control."""
        schema = self.trial.schema
        cells = self.trial.values[:, schema.of_column(schema.variables[schema.arm].column)]
        present = np.flatnonzero(np.bincount(cells[~np.isnan(cells)].astype(int))).tolist()
        if schema.control not in present or len(present) < 2:
            raise MethodError("An effect needs people in the control arm and in another.")
        return [k for k in present if k != schema.control]

    @cached_property
    def arm_labels(self) -> list[str]:
        """Every arm's label, by its code."""
        return [str(label) for label in self.trial.schema.variables[self.trial.schema.arm].levels]

    def having(self, **options: Any) -> "AnalysisContext":
        """The context with some options changed. It adds to the same notes."""
        return replace(self, options=msgspec.structs.replace(self.options, **options))

    def muted(self) -> "AnalysisContext":
        """The context for a second look at the trial, whose notes would repeat or mislead."""
        return replace(self, notes=[])

    def check_varies(self, y: np.ndarray) -> None:
        """Refuse an outcome that is the same for everyone who is analysed."""
        if (y == y[0]).all():
            raise MethodError(f"{self.endpoint.name!r} does not vary among the people analysed.")

    def note_pooled_levels(self) -> None:
        """Name the covariates that have more levels than a design takes."""
        for variable in (self.trial.schema.variables[j] for j in self.covariates):
            if len(variable.levels) > MOST_LEVELS:
                self.note(f"only its {MOST_LEVELS} commonest levels are told apart", variable.name)

    def note(self, message: str, column: str = "", kind: str = "") -> None:
        """Record a decision or a warning for the result."""
        self.notes.append(Note(NOTE_STEP, column, message, kind))
