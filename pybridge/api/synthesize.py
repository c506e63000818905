"""Fitting a model to a trial, and generating a synthetic one."""

from typing import Any

import pandas as pd

from pybridge.base import seeds
from pybridge.base.documents import convert
from pybridge.synth.generator import Generator
from pybridge.synth.methods import DEFAULT
from pybridge.synth.model import Model
from pybridge.synth.settings import Settings
from pybridge.trial.trial import Trial, check_trial


def fit(
    trial: Trial,
    method: str | None = None,
    *,
    engine: str = "python",
    seed: int | None = None,
    **settings: Any,
) -> Model:
    """Learn a trial, gaps included. The model can be sampled, saved and shared.

    The settings are `baseline` ("vine" or "chain"), `vine` ("all" for the paper's search of every
    family), and for imputation `m`, `iterations` and `imputers` ("pmm", or a dict by column).
    """
    check_trial(trial)
    given = {key: value for key, value in settings.items() if value is not None}
    generator = Generator(trial, engine, convert(given, Settings, "settings"))
    return generator.fit((method or DEFAULT).lower(), seeds.settle(seed))


def generate(
    trial: Trial,
    method: str | None = None,
    *,
    rows: int | None = None,
    complete: bool = False,
    replica: bool | None = None,
    engine: str = "python",
    seed: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """A synthetic trial: `fit` and then `sample`, with the same seed.

    By the default method it is a replica, on which the trial's analyses come out as they did.
    `replica=False` gives a plain draw, as the other methods do.
    """
    seed = seeds.settle(seed)
    model = fit(trial, method, engine=engine, seed=seed, **settings)
    replica = model.replicable if replica is None else replica
    return model.sample(rows, seed=seed, complete=complete, replica=replica)
