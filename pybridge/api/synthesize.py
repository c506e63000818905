"""Fitting a model to a trial, and generating a synthetic one."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pybridge.base import seeds
from pybridge.base.documents import from_options
from pybridge.synth.generator import Generator
from pybridge.synth.methods import DEFAULT, METHODS
from pybridge.synth.model import Model
from pybridge.synth.plan import Method
from pybridge.synth.settings import Settings
from pybridge.trial.trial import Trial, check_trial


def fit(
    trial: Trial,
    method: str | Method | None = None,
    *,
    engine: str = "python",
    seed: int | None = None,
    baseline: str | None = None,
    vine: str | None = None,
    margins: str | None = None,
    imputers: str | Mapping[str, str] | None = None,
    m: int | None = None,
    iterations: int | None = None,
    network: Mapping[str, Any] | None = None,
) -> Model:
    """Learn a trial, gaps included. The model can be sampled, saved and shared.

    The settings are `baseline` ("vine" or "chain"), `vine` ("all" for the paper's search of every
    family), and for imputation `m`, `iterations` and `imputers` ("pmm", or a dict by column).
    """
    check_trial(trial)
    settings = from_options(
        Settings,
        "settings",
        baseline=baseline,
        vine=vine,
        margins=margins,
        imputers=imputers,
        m=m,
        iterations=iterations,
        network=network,
    )
    if isinstance(method, str) and method not in METHODS:
        method = method.lower()
    return Generator(trial, engine, settings).fit(method or DEFAULT, seeds.settle(seed))


def generate(
    trial: Trial,
    method: str | Method | None = None,
    *,
    rows: int | None = None,
    complete: bool = False,
    replica: bool | None = None,
    engine: str = "python",
    seed: int | None = None,
    baseline: str | None = None,
    vine: str | None = None,
    margins: str | None = None,
    imputers: str | Mapping[str, str] | None = None,
    m: int | None = None,
    iterations: int | None = None,
    network: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """A synthetic trial: `fit` and then `sample`, with the same seed.

    By the default method it is a replica, on which the trial's analyses come out as they did.
    `replica=False` gives a plain draw, as the other methods do.
    """
    seed = seeds.settle(seed)
    model = fit(
        trial,
        method,
        engine=engine,
        seed=seed,
        baseline=baseline,
        vine=vine,
        margins=margins,
        imputers=imputers,
        m=m,
        iterations=iterations,
        network=network,
    )
    replica = model.replicable if replica is None else replica
    return model.sample(rows, seed=seed, complete=complete, replica=replica)
