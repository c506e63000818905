"""What a method takes and returns: the training data, and the plan of a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from pybridge.base.notes import Note
from pybridge.imputation.chained_equations import Imputations
from pybridge.missingness.response_models import ResponseModel, fit_response_models
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.synth.baseline import Baseline
from pybridge.synth.chain import Chain, StageChooser
from pybridge.synth.settings import Settings
from pybridge.table.cases import Cases
from pybridge.trial.regressor import TrialRegressor
from pybridge.trial.trial import Trial


@dataclass(frozen=True)
class GenerationPlan:
    """What a method returns. `Generator` fits the model from it, in the same way for all."""

    cases: Cases  # for the baseline, which leaves out rows that miss any of it, and for follow-up
    response_models: tuple[ResponseModel, ...] = ()  # draw the missing values
    # Other cases for a follow-up variable's stage, given its index and those of its predictors.
    stage_cases: Callable[[int, Sequence[int]], Cases] | None = None
    choose_stage: StageChooser | None = None  # for follow-up variables
    pooled: bool = False  # average the fits to the completed tables
    calibrated: bool = False  # take the flexible stages, and calibrate missing rates by arm
    replicable: bool = False  # calibrate the outcome too, and keep the targets of a replica
    seeded: bool = True  # False lets a study reuse the model, as no seed changes it
    notes: tuple[Note, ...] = ()
    weights: Mapping[int, np.ndarray] = field(default_factory=dict)  # NaN outside the stage's rows
    auxiliary: Mapping[str, ResponseModel] = field(default_factory=dict)  # used in weights alone
    prefitted: tuple[Baseline, Chain] | None = None  # of a method that fits its stages itself


@dataclass
class TrainingData:
    """What a method takes: the trial after disclosure control, with shared work cached."""

    trial: Trial
    regressor: TrialRegressor
    settings: Settings

    @cached_property
    def everyone(self) -> Cases:
        """Every row, with its missing values."""
        return Cases.of(self.trial.values)

    @cached_property
    def response_models(self) -> tuple[tuple[ResponseModel, ...], tuple[Note, ...]]:
        """The response model of each incomplete variable, and the notes on them."""
        regressor = self.regressor.copy()
        return fit_response_models(regressor, self.trial), tuple(regressor.notes)

    def seen(self, variables: Sequence[int]) -> np.ndarray:
        """The people who miss none of these variables."""
        return ~self.trial.missing[:, list(variables)].any(axis=1)

    def impute(self, seed: int, m: int | None = None) -> Imputations:
        """Multiple imputation by chained equations, of all variables."""
        settings = self.settings
        return impute_trial(
            self.trial,
            self.regressor.engine,
            m=m or settings.m,
            iterations=settings.iterations,
            seed=seed,
            imputers=settings.imputers,
            policy=settings.policy,
        )

    def completed(self, imputations: Imputations, cells: np.ndarray | None = None) -> Cases:
        """Everyone, with these cells (by default all that are missing) imputed."""
        first = imputations.table(0)
        empty = np.isnan(first)

        def alike(table: np.ndarray) -> np.ndarray:
            """An imputed `when` decides which values exist, and that must not vary by table."""
            if (unlike := np.isnan(table) != empty).any():
                rows = unlike.any(axis=1)
                table[rows] = first[rows]
            return table

        tables = chain([first], (alike(imputations.table(i)) for i in range(1, imputations.m)))
        cells = self.trial.missing if cells is None else cells
        return self.everyone.completed(cells & ~empty, tables)


Method = Callable[[TrainingData, int], GenerationPlan]
