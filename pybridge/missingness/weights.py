"""Inverse-probability weights, neither stabilized nor truncated, and the dropout pattern."""

from collections.abc import Iterable, Sequence

import numpy as np

from pybridge.missingness.response_models import ResponseModel, time_points
from pybridge.trial.trial import Trial


def inverse_probability(
    trial: Trial, models: Iterable[ResponseModel], variables: Sequence[int]
) -> np.ndarray:
    """One over each person's chance of having all these variables observed.

    A value that cannot exist for a person counts as observed.
    """
    chance = np.ones(len(trial))
    for model in models:
        if model.variable in variables:
            chance *= np.where(trial.absent[:, model.variable], 1, model.chance(trial.values))
    return 1 / np.maximum(chance, 1e-12)


def after_a_gap(trial: Trial) -> np.ndarray:
    """The cells that come at a later time than one of the person's gaps in follow-up."""
    times = time_points(trial.schema)
    follow_up = np.array([variable.follow_up for variable in trial.schema.variables])
    first_gap = np.where(trial.missing & follow_up, times, np.inf).min(axis=1)
    return times > first_gap[:, None]


def returns(trial: Trial) -> np.ndarray:
    """The cells that are observed after a gap. Under dropout there are none.

    The time of an event, or of censoring, is known of those who drop out too.
    """
    attended = [variable.role not in ("time", "event") for variable in trial.schema.variables]
    return after_a_gap(trial) & ~np.isnan(trial.values) & attended


def forced_monotone(trial: Trial) -> Trial:
    """The trial with each incomplete variable blanked after a person's first gap."""
    blank = after_a_gap(trial) & trial.missing.any(axis=0)
    return Trial.from_values(trial.schema, np.where(blank, np.nan, trial.values))
