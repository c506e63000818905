"""The default method: flexible stages, fitted to imputed tables and calibrated to them by arm."""

from pybridge.base.notes import Note
from pybridge.missingness.response_models import fit_response_models
from pybridge.missingness.trial_imputation import impute_trial_box_cox
from pybridge.synth.plan import GenerationPlan, TrainingData
from pybridge.table.cases import Cases
from pybridge.table.design import interactions, main_effects

_TABLES = 12
_ROWS, _CELLS = 10_000, 1_000_000  # of all tables together; a large trial gets fewer, but two


def calibrated(data: TrainingData, seed: int) -> GenerationPlan:
    """Impute on Box-Cox scales, then give each arm the completed tables' margins."""
    (cases, imputing), regressor = completed_cases(data, seed), data.regressor.copy(flexible=True)
    response_models = fit_response_models(regressor, data.trial, cases)
    seeded, notes = bool(response_models), (*imputing, *regressor.notes)
    return GenerationPlan(
        cases,
        response_models,
        calibrated=True,
        replicable=True,
        seeded=seeded,
        notes=notes,
    )


def completed_cases(data: TrainingData, seed: int) -> tuple[Cases, tuple[Note, ...]]:
    """Everyone, multiply imputed on Box-Cox scales, and the notes on that."""
    trial, settings = data.trial, data.settings
    schema = trial.schema
    if trial.missing.any():
        effects = main_effects(schema.variables, trial.values, [*schema.modifiers, schema.arm])
        imputations = impute_trial_box_cox(
            trial,
            m=settings.m or max(2, min(_TABLES, _ROWS // len(trial), _CELLS // trial.values.size)),
            iterations=settings.iterations,
            seed=seed,
            imputers=settings.imputers,
            products=interactions(effects, schema.arm, schema.modifiers),
        )
        return data.completed(imputations), imputations.notes
    return data.everyone, ()
