"""Fitting a method's plan: baseline, arm, visits, outcome and response models."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge import __version__
from pybridge.base.disclosure_policy import MIN_TRIAL_SIZE
from pybridge.base.errors import MethodError
from pybridge.base.notes import Note, distinct
from pybridge.base.registry import name_of
from pybridge.engines import get_engine
from pybridge.imputation.imputers import imputer_names
from pybridge.missingness.response_models import ResponseModel
from pybridge.privacy.disclosure_control import apply_disclosure_control
from pybridge.privacy.suppression import rare_labels
from pybridge.synth.baseline import Baseline, fit_baseline
from pybridge.synth.chain import Chain, ChainFitter
from pybridge.synth.cluster_fitting import with_clusters, without_clusters
from pybridge.synth.fitted_model import FORMAT, VERSION, FittedModel
from pybridge.synth.methods import METHODS
from pybridge.synth.model import Model
from pybridge.synth.order import baseline_order, follow_up_order
from pybridge.synth.outcome_calibration import calibrate_by_simulation
from pybridge.synth.plan import GenerationPlan, Method, TrainingData
from pybridge.synth.replica.distortion import distortion_notes
from pybridge.synth.replica.selection import choose_targets
from pybridge.synth.settings import Settings
from pybridge.trial.regressor import trial_regressor
from pybridge.trial.trial import Trial


class Generator:
    """Fits any number of methods to one trial, and reuses whatever does not depend on the seed."""

    def __init__(
        self, trial: Trial, engine: str = "python", settings: Settings | None = None
    ) -> None:
        trial.require_fixed_arm("a generator")
        self.settings = settings or Settings()
        policy = self.settings.policy
        if policy.enabled:  # raw margins give the published fit, in which every column is modelled
            trial = trial.with_found_rules()
        j = trial.schema.cluster
        self._clusters, trial = None if j is None else trial.values[:, j], without_clusters(trial)
        released = apply_disclosure_control(trial) if policy.enabled else trial
        self._notes = tuple(note for note in trial.notes if note.step == "rules")
        self._notes += released.notes if policy.enabled else ()
        self._real, self.released = trial, released
        regressor = trial_regressor(released.schema, get_engine(engine), policy)
        self._data = TrainingData(released, regressor, self.settings)
        self._baselines: dict[tuple[bytes, str], tuple[Baseline, list[Note]]] = {}
        self._models: dict[str, Model] = {}
        self._weights: dict[str, pd.DataFrame] = {}

    def fit(self, method: str | Method, seed: int) -> Model:
        """The model of one method, given by its name or as a function."""
        if isinstance(method, str) and method in self._models:
            return self._models[method]
        plan, name = METHODS.resolve(method)(self._data, seed), name_of(method)
        model = self._assemble(plan, name, seed)
        if not (isinstance(method, str) and method in METHODS.bundled):
            _check_complete(model.fitted)
        if isinstance(method, str) and not plan.seeded:
            self._models[method] = model
        if plan.weights:
            names = model.schema.names
            self._weights[name] = pd.DataFrame({names[j]: w for j, w in plan.weights.items()})
        return model

    def weights(self, method: str, seed: int = 0) -> pd.DataFrame:
        """Inverse-probability weights, by person and stage: NaN outside the stage's rows.

        The table is empty for a method without weights.
        """
        self.fit(method, seed)
        return self._weights.get(method, pd.DataFrame())

    def _stages(
        self, plan: GenerationPlan, method: str
    ) -> tuple[Baseline, Chain, tuple[ResponseModel, ...], list[Note]]:
        if plan.prefitted is not None:
            return *plan.prefitted, plan.response_models, [*plan.notes]
        trial = self._data.trial
        schema, regressor = trial.schema, self._data.regressor.copy()
        baseline, baseline_notes = self._baseline(plan, method)
        table, response_models = self._data.everyone, plan.response_models
        if plan.calibrated:
            table = plan.cases
            regressor = regressor.copy(flexible=True, modifiers=schema.modifiers)
        cases = plan.stage_cases or (lambda *_: plan.cases)
        fitter = ChainFitter(
            regressor, table, cases, regressor.policy, plan.pooled, choose_stage=plan.choose_stage
        )
        follow_up = baseline.tilt(schema, fitter.fit(*follow_up_order(schema)))
        if plan.calibrated or schema.missingness_rules:
            follow_up, response_models = calibrate_by_simulation(
                trial, baseline, follow_up, response_models, plan.replicable
            )
        return (
            baseline,
            follow_up,
            response_models,
            [*baseline_notes, *plan.notes, *regressor.notes],
        )

    def _assemble(self, plan: GenerationPlan, method: str, seed: int) -> Model:
        trial = self._data.trial
        baseline, follow_up, response_models, notes = self._stages(plan, method)
        fitted = FittedModel(
            format=FORMAT,
            version=VERSION,
            pybridge=__version__,
            method=method,
            engine=self._data.regressor.engine.name,
            seed=seed if plan.seeded else None,
            settings=replace(self.settings, imputers=imputer_names(self.settings.imputers)),
            people=len(trial),
            schema=trial.schema,
            baseline=baseline,
            follow_up=follow_up,
            response_models=response_models,
            notes=distinct([*self._notes, *notes]),
            targets=choose_targets(trial, plan.cases, rare_labels(self._real))
            if plan.replicable
            else None,
        )
        if self._clusters is not None:
            fitted = with_clusters(fitted, trial, self._clusters)
        model = Model(fitted, self._real.sources, plan.auxiliary)
        if fitted.targets is not None:
            model.notes += tuple(distortion_notes(self._real, fitted.targets))
        return model

    def _baseline(self, plan: GenerationPlan, method: str) -> tuple[Baseline, list[Note]]:
        schema = self._data.trial.schema
        order = baseline_order(schema)
        cases = plan.cases if plan.calibrated else plan.cases.first()
        missing = np.isnan(cases.values) & ~schema.impossible(cases.values)
        cases = cases.where(~missing[:, order].any(axis=1))
        arms = np.unique(cases.values[:, schema.arm])
        if len(cases) < MIN_TRIAL_SIZE or len(arms) < len(schema.variables[schema.arm].levels):
            raise MethodError(
                f"{method} learns from people without gaps, and here there are {len(cases)}, in "
                f"{len(arms)} of the arms. Use the method calibrated or mi, which use everyone."
            )
        settings = self.settings
        if plan.calibrated and settings.baseline == "auto":
            settings = replace(settings, baseline="chain")
        key = (cases.values[:, [*order, schema.arm]].tobytes(), settings.baseline)
        if key in self._baselines:
            return self._baselines[key]
        regressor = self._data.regressor.copy()
        fitted = fit_baseline(regressor, cases, settings), regressor.notes
        if not cases.imputed[:, order].any():
            self._baselines[key] = fitted
        return fitted


def _check_complete(fitted: FittedModel) -> None:
    """Refuse a model whose stages leave cells empty, which would pass for missing values."""
    empty = fitted.left_empty(fitted.test_draw())
    if empty.any():
        name = fitted.schema.names[int(empty.argmax())]
        raise MethodError(
            f"The method {fitted.method!r} gives a stage that leaves {name!r} empty. "
            "Its `draw` must write a value for every row, with `state.put`."
        )
