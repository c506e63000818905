"""Inverse-probability weights (IPW) for missing values, and the monotone pattern that some need.

The weights are those of Robins, Rotnitzky and Zhao (1995), neither stabilized nor truncated.
Weights for a treatment that was not randomized are in `pybridge.analysis.causal`.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from pybridge.missingness.response_models import ResponseModel, time_points
from pybridge.trial.trial import Trial


def inverse_probability_weights(
    trial: Trial, models: Iterable[ResponseModel], variables: Sequence[int]
) -> np.ndarray:
    """One over each person's probability of having all these variables observed.

    A value that cannot exist for a person counts as observed.
    """
    probability = np.ones(len(trial))
    for model in models:
        if model.variable in variables:
            absent = trial.absent[:, model.variable]
            probability *= np.where(absent, 1, model.probability(trial.values))
    return 1 / np.maximum(probability, 1e-12)


def after_first_missing(trial: Trial) -> np.ndarray:
    """The cells that come at a later time than the person's first missing follow-up value."""
    times = time_points(trial.schema)
    follow_up = np.array([variable.follow_up for variable in trial.schema.variables])
    first = np.where(trial.missing & follow_up, times, np.inf).min(axis=1)
    return times > first[:, None]


def observed_after_missing(trial: Trial) -> np.ndarray:
    """The cells that make the pattern non-monotone. Under pure dropout there are none.

    The time of an event, or of censoring, does not count: it is known of those who drop out too.
    """
    attended = [variable.role not in ("time", "event") for variable in trial.schema.variables]
    return after_first_missing(trial) & ~np.isnan(trial.values) & attended


def forced_monotone(trial: Trial) -> Trial:
    """The trial with each incomplete variable blanked after a person's first missing value."""
    blank = after_first_missing(trial) & trial.missing.any(axis=0)
    return Trial.from_values(trial.schema, np.where(blank, np.nan, trial.values))
