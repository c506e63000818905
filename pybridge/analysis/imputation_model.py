"""How an analysis imputes: its departures from mice, by which its tests keep their level.

- A binary or ordinal value after baseline is imputed by predictive mean matching. With few events
  per predictor, logreg's normal draw of the coefficients pulls risks towards one half, most in the
  arm with more dropout. polr draws no coefficients at all, so its intervals are too narrow.
- A number after baseline is imputed by local residual draws. Matching cannot pass its donors, so
  it shrinks an effect when those with extreme scores drop out, most of all in a skewed outcome.
- A skewed outcome is imputed on the scale on which the arms differ by a shift.
- Clusters get a random intercept.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pybridge.analysis.additive_scale import additive_scales
from pybridge.analysis.context import AnalysisContext
from pybridge.base.seeds import derive
from pybridge.engines import get_engine
from pybridge.engines.protocol import Engine
from pybridge.imputation.box_cox import BoxCox
from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.imputers import (
    IMPUTERS,
    LOGREG,
    LRD,
    NORM,
    PMM,
    POLR,
    POLYREG,
    Imputer,
    Imputers,
    choose_imputers,
)
from pybridge.imputation.multilevel import two_level
from pybridge.missingness.imputation_inputs import imputation_inputs
from pybridge.missingness.response_models import observation_order
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.trial.schema import Variable
from pybridge.trial.trial import Trial

_REGRESSIONS = (PMM, LRD, NORM, LOGREG, POLR)  # those that a two-level model stands in for
_AS_MICE = (
    "imputed by mice's pmm, as imputers or iterations were given. That can shrink an effect; leave "
    "both out for local residual draws"
)
_REACH = 3  # times the largest value: a draw that is transformed back goes no further


@dataclass(frozen=True)
class ImputationModel:
    """What the imputers see, and each variable's imputer."""

    trial: Trial
    imputers: list[Imputer]
    engine: Engine
    shifts: Mapping[int, float]
    scales: Mapping[int, BoxCox] = field(default_factory=dict)  # of the transformed variables
    clusters: np.ndarray | None = None  # each person's, where they get a random intercept

    def impute(self, m: int, iterations: int, seed: int, monotone: bool) -> Imputations:
        """By chained equations or, if the pattern is `monotone`, by sequential regressions."""
        trial, imputers = self.trial, self.imputers.copy()
        incomplete = np.flatnonzero(trial.missing.any(axis=0)).tolist()
        for j in incomplete:
            if self.clusters is not None and imputers[j] in _REGRESSIONS:
                seen, missing = ~np.isnan(trial.values[:, j]), trial.missing[:, j]
                draw = two_level(self.clusters[seen], self.clusters[missing], imputers[j])
                imputers[j] = IMPUTERS.resolve(draw)
        values = trial.values.copy(order="F")
        for j, scale in self.scales.items():
            values[:, j] = scale.forward(values[:, j])
        scaled = Trial.from_values(trial.schema, values)
        scaled.absent = trial.absent
        drawn = impute_trial(
            scaled,
            self.engine,
            m=m,
            iterations=iterations,
            seed=seed,
            imputers=dict(zip(trial.schema.names, imputers, strict=True)),
            shifts={j: delta for j, delta in self.shifts.items() if j in incomplete},
            monotone=monotone,
        )
        cells = dict(drawn.cells)
        for j in cells.keys() & self.scales.keys():
            most = _REACH * np.nanmax(trial.values[:, j])
            cells[j] = self.scales[j].inverse(cells[j]).clip(0, most)
        return replace(drawn, data=trial.table, cells=cells)

    def imputed_again(self, drawn: Imputations, lost: np.ndarray, seed: int) -> Imputations:
        """Each table with its other cells kept, and the `lost` ones imputed from their past."""
        cells = {j: values.copy() for j, values in drawn.cells.items()}
        for i in range(drawn.m):
            trial = Trial.from_values(self.trial.schema, np.where(lost, np.nan, drawn.table(i)))
            trial.absent = self.trial.absent
            again = replace(self, trial=trial).impute(1, 1, derive(seed, "dropout", i), True)
            for j in again.cells.keys() & cells.keys():
                cells[j][i, trial.missing[self.trial.missing[:, j], j]] = again.cells[j][0]
        return replace(drawn, cells=cells)


def imputation_model(
    context: AnalysisContext,
    inputs: Trial,
    wanted: Imputers,
    shifts: Mapping[int, float],
    as_mice: bool,
) -> ImputationModel:
    """The imputers that are `wanted`, and an analysis's own defaults for the other variables."""
    schema = inputs.schema
    imputers = choose_imputers(schema.variables, wanted)
    # Whoever sets mice's own controls gets its matching.
    matching = context.options.imputers is not None or context.options.every_iteration
    for j, variable in enumerate(schema.variables):
        if as_mice or not variable.follow_up or _named(variable, imputers[j], wanted):
            continue
        if imputers[j] in (LOGREG, POLR):
            imputers[j] = PMM
        elif imputers[j] == PMM and not (variable.discrete or variable.role == "time"):
            if not matching:
                imputers[j] = LRD
            elif inputs.missing[:, j].any():
                context.note(_AS_MICE, variable.name)
    outcome = context.endpoint.variable
    own_draws = imputers[outcome] == LRD and inputs.missing[:, outcome].any() and not shifts
    scales = additive_scales(context, inputs) if own_draws else {}
    if schema.cluster is None:
        return ImputationModel(inputs, imputers, context.engine, shifts, scales)
    used = (imputers[j] for j in np.flatnonzero(inputs.missing.any(axis=0)))
    if shifts or any(imputer not in (*_REGRESSIONS, POLYREG) for imputer in used):
        context.note("the clusters are a fixed effect in this imputation, so intervals err wide")
        return ImputationModel(inputs, imputers, context.engine, shifts, scales)
    others = imputation_inputs(inputs, set(range(len(imputers))) - {schema.cluster})
    clusters = inputs.values[:, schema.cluster]
    return ImputationModel(others, imputers, get_engine("python"), shifts, scales, clusters)


def _named(variable: Variable, imputer: Imputer, wanted: Imputers) -> bool:
    if isinstance(wanted, Mapping):
        return variable.name in wanted or variable.group in wanted
    return wanted is not None and IMPUTERS.resolve(wanted) == imputer


def after_dropout(trial: Trial) -> np.ndarray:
    """The missing cells after baseline that no observed value of an incomplete variable follows.

    There are none unless somebody lacks two such values, as then order does not matter.
    """
    variables, incomplete = trial.schema.variables, trial.missing.any(axis=0)
    later = [j for j in observation_order(trial) if incomplete[j] and variables[j].follow_up]
    drawn = [j for j in reversed(later) if variables[j].derived is None]
    lost = np.zeros_like(trial.missing)
    lost[:, drawn] = np.logical_and.accumulate(np.isnan(trial.values[:, drawn]), axis=1)
    lost &= trial.missing
    if lost.sum(axis=1).max() < 2:
        return np.zeros_like(lost)
    computed = [j for j in later if j not in drawn]
    lost[:, computed] = trial.missing[:, computed] & lost.any(axis=1, keepdims=True)
    return lost
