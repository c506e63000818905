"""The variables that enter an analysis's imputation models and response models."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace
from scipy.special import digamma

from pybridge.table.dependencies import forgetting
from pybridge.trial.trial import Trial


def imputation_inputs(trial: Trial, shown: Collection[int]) -> Trial:
    """The trial with only the variables `shown`. The others keep their places, as constants.

    A complete time to an event is replaced by its Nelson-Aalen cumulative hazard. With the status,
    that makes a covariate's imputation model compatible with a Cox model (White and Royston 2009).
    """
    schema, values = trial.schema, trial.values.copy(order="F")
    hidden = [j for j in range(len(schema.variables)) if j not in shown]
    values[:, hidden] = 0
    changed = {schema.names[j] for j in hidden}
    for j in schema.having("time"):
        time, event = trial.values[:, j], schema.happened(trial.values)
        if j in shown and not np.isnan(time + event).any():
            values[:, j] = nelson_aalen(time, event)
            changed.add(schema.names[j])

    variables = forgetting(schema.variables, changed)
    seen = Trial.from_values(replace(schema, variables=variables), values)
    seen.absent = trial.absent & np.isnan(values)  # the changed times no longer say so
    return seen


def nelson_aalen(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """The Nelson-Aalen hazard at each person's time. As in mice, tied events leave one by one."""
    _, at, leaving = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    return np.cumsum(digamma(at_risk + 1) - digamma(at_risk + 1 - np.bincount(at, event)))[at]
