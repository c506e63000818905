"""Fitting a model to a trial or loading one, and generating a synthetic trial."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.api.linked_model import LinkedModel
from pybridge.base import seeds
from pybridge.base.arguments import checked
from pybridge.base.documents import from_options, load_json
from pybridge.base.errors import InputError
from pybridge.imputation.imputers import Imputers
from pybridge.synth.generator import Generator
from pybridge.synth.methods import DEFAULT, METHODS
from pybridge.synth.model import Model
from pybridge.synth.plan import Method
from pybridge.synth.settings import Settings
from pybridge.synth.storage import LINKED_FORMAT, from_document
from pybridge.trial.linked.trial import LinkedTrial
from pybridge.trial.trial import Trial


@checked
def fit(
    trial: Trial | LinkedTrial,
    method: str | Method | None = None,
    *,
    engine: str = "python",
    seed: int | None = None,
    baseline: str | None = None,
    vine: str | None = None,
    margins: str | None = None,
    imputers: Imputers = None,
    m: int | None = None,
    iterations: int | None = None,
    network: Mapping[str, Any] | None = None,
) -> Model | LinkedModel:
    """Fit a generative model to a trial, its missing values included.

    Each variable is modelled given those before it in time (sequential synthesis). An option that
    is None takes the default below. docs/reference/methods.md has the details.

    Parameters
    ----------
    trial : Trial or LinkedTrial
        From `read_trial`, `Trial` or `data`; or from `read_linked`. Linked tables have one method,
        and take no option but `seed`.
    method : str or callable, optional
        "calibrated" (the default), "aipw", "mi", "mi_pooled", "ipw_indicator",
        "ipw_force_monotone", "ipw_monotone", "cc_by_stage", "cc_all_stage" or "neural_ode"; or a
        method of your own, by its registered name or as a function (docs/reference/extending.md).
    engine : {"python", "r"}
        What runs the unpenalized regressions and the chained equations.
    seed : int, optional
        The same seed gives the same result. By default it is chosen at random.
    baseline : {"auto", "vine", "chain"}, optional
        The baseline's model: a vine copula or a chain of stages. By default the method's choice.
    vine : {"default", "all"}, optional
        "all" searches every copula family, which takes minutes.
    margins : {"smooth", "raw"}, optional
        "raw" skips disclosure control. Such a model holds real values, and cannot be saved.
    imputers : str or dict, optional
        The imputation method, such as "pmm", for all columns or by column.
    m : int, optional
        The number of imputations. By default it depends on the method and the data.
    iterations : int, optional
        Of the chained equations. By default 10.
    network : dict, optional
        The options of "neural_ode", such as {"epochs": 200} (docs/reference/neural-ode.md).

    Returns
    -------
    Model or LinkedModel
        It can be sampled, saved and shared.

    Examples
    --------
    >>> model = pybridge.fit(pybridge.data("actg175"), seed=1)
    >>> len(model.sample(500, seed=2))
    500
    """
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
    if isinstance(trial, LinkedTrial):
        if (method or DEFAULT, engine, settings) != (DEFAULT, "python", Settings()):
            raise InputError("Linked tables have one method. Leave out all options but the seed.")
        return LinkedModel._of(trial, seeds.settle(seed))
    return Generator(trial, engine, settings).fit(method or DEFAULT, seeds.settle(seed))


@checked
def generate(
    trial: Trial | LinkedTrial,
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
    imputers: Imputers = None,
    m: int | None = None,
    iterations: int | None = None,
    network: Mapping[str, Any] | None = None,
) -> pd.DataFrame | dict[str, pd.DataFrame]:
    """Make a synthetic trial: `fit` and then `Model.sample`, with the same seed.

    Parameters
    ----------
    trial, method
        As in `fit`.
    rows : int, optional
        The number of people. By default that of the real trial.
    complete : bool
        Leave the missing values out. The same seed gives the same people either way.
    replica : bool, optional
        Choose the people so that the trial's analyses come out as they did. That is the default
        for the default method; the others give only plain draws.
    engine, seed, baseline, vine, margins, imputers, m, iterations, network
        As in `fit`.

    Returns
    -------
    DataFrame, or dict of DataFrame
        With the real table's columns, labels and shape, and fresh ids. Linked tables come by name.

    Examples
    --------
    >>> len(pybridge.generate(pybridge.data("actg175"), rows=200, seed=1))
    200
    """
    if complete and isinstance(trial, LinkedTrial):
        raise InputError("Linked tables take no `complete`: their rows follow each life.")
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
    if isinstance(model, LinkedModel):
        return model.sample(rows, seed=seed, replica=replica)
    return model.sample(rows, seed=seed, complete=complete, replica=replica)


@checked
def load_model(path: str | Path) -> Model | LinkedModel:
    """Read a saved model, of this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        A file written by `Model.save` or `pybridge fit`.

    Returns
    -------
    Model or LinkedModel

    Examples
    --------
    >>> pybridge.fit(pybridge.data("actg175"), seed=1).save("model.json")
    >>> len(pybridge.load_model("model.json").sample(50, seed=2))
    50
    """
    content = load_json(path, "model")
    if content.get("format") == LINKED_FORMAT:
        return LinkedModel._from_document(content, Path(path))
    return Model(from_document(content, str(path)), (Path(path),))
