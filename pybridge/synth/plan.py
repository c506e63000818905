"""What a sequential method is: the rows, weights and imputations of each stage, and the gaps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pybridge.base.notes import Note
from pybridge.missingness.response_models import ResponseModel, fit_response_models
from pybridge.missingness.trial_imputation import Imputations, impute_trial
from pybridge.regression.regressor import Regressor
from pybridge.synth.baseline import Baseline
from pybridge.synth.chain import Chain
from pybridge.synth.settings import Settings
from pybridge.table.cases import Cases
from pybridge.trial.trial import Trial


@dataclass(frozen=True)
class GenerationPlan:
    """A method's choices. `Generator` does the rest, in the same way for all."""

    baseline: Cases  # the rows for the baseline model; those with a gap in it are left out
    stage: Callable[[int, Sequence[int]], Cases]  # the cases for a variable and its predictors
    gaps: tuple[ResponseModel, ...] = ()
    pooled: bool = False  # average the fits to the completed tables
    calibrated: bool = False  # take the flexible stages, and calibrate the shares of gaps by arm
    replicable: bool = False  # calibrate the outcome too, and keep the targets of a replica
    seeded: bool = False  # whether it depends on the seed, so that it cannot be reused
    notes: tuple[Note, ...] = ()
    weights: Mapping[int, np.ndarray] = field(default_factory=dict)  # NaN outside the stage's rows
    auxiliary: Mapping[str, ResponseModel] = field(default_factory=dict)  # used in weights alone
    stages: tuple[Baseline, Chain] | None = None  # of a method that fits them, and its gaps, itself


@dataclass
class TrainingData:
    """The trial as methods see it, with the work that they share done once."""

    trial: Trial
    regressor: Regressor
    settings: Settings

    @cached_property
    def everyone(self) -> Cases:
        """Every row, with its gaps."""
        return Cases.of(self.trial.values)

    @cached_property
    def observations(self) -> tuple[tuple[ResponseModel, ...], tuple[Note, ...]]:
        """The model of being observed for each incomplete variable, and the notes on them."""
        regressor = self.regressor.afresh()
        return fit_response_models(regressor, self.trial), tuple(regressor.notes)

    def seen(self, variables: Sequence[int]) -> np.ndarray:
        """The people who miss none of these variables."""
        return ~self.trial.missing[:, list(variables)].any(axis=1)

    def impute(self, seed: int, m: int | None = None) -> Imputations:
        """Chained equations on all variables, on the engine."""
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
        tables = (imputations.table(i) for i in range(imputations.m))
        return self.everyone.completed(self.trial.missing if cells is None else cells, tables)


Method = Callable[[TrainingData, int], GenerationPlan]
