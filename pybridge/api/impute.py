"""Multiple imputation of a trial, or of any table."""

from dataclasses import replace

import pandas as pd

from pybridge.api.imputed import Imputed
from pybridge.base.arguments import checked
from pybridge.base.seeds import settle
from pybridge.engines import get_engine
from pybridge.imputation.chained_equations import (
    impute_table,
)
from pybridge.imputation.imputers import Imputers
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.table.plain_table import PlainTable
from pybridge.trial.trial import Trial


@checked
def impute(
    trial: Trial | pd.DataFrame,
    *,
    m: int | None = None,
    iterations: int | None = None,
    imputers: Imputers = None,
    engine: str = "python",
    seed: int | None = None,
) -> Imputed:
    """Multiple imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

    On an ordinary table of numbers and two-level columns, the values equal those of R's mice with
    the same seed. docs/imputation.md lists the departures.

    Parameters
    ----------
    trial : Trial or DataFrame
        The table with missing values. A trial's arm must be complete.
    m : int, optional
        The number of completed tables. By default the largest percentage missing in any column,
        and at least 5.
    iterations : int, optional
        Passes over the incomplete columns; mice's `maxit`.
    imputers : str, callable or dict, optional
        One imputer for every column that it suits, or a dict of imputers by column. Other columns
        get mice's default. An imputer is "pmm" (predictive mean matching), "norm", "logreg",
        "polyreg", "polr", "cart", "rf", a registered name, or a function
        `f(observed, predictors, new_predictors, rng)` that returns the imputed values.
    engine : {"python", "r"}, default "python"
        A function as imputer needs the Python engine.
    seed : int, optional
        By default one is drawn, and kept on the result.

    Returns
    -------
    Imputed
        The completed tables, with notes on what was decided for you.

    Examples
    --------
    >>> trial = pybridge.data("actg175")
    >>> pybridge.impute(trial, m=2, iterations=2, imputers={"cd496": "norm"}, seed=1).m
    2
    >>> def hot_deck(observed, predictors, new_predictors, rng):
    ...     return rng.choice(observed, len(new_predictors))
    >>> pybridge.impute(trial, m=2, imputers=hot_deck, seed=1).summary().imputer.tolist()
    ['hot_deck']
    """
    chosen, seed = get_engine(engine), settle(seed)
    if isinstance(trial, pd.DataFrame):
        source = PlainTable.of(trial)
        m, iterations = 5 if m is None else m, 5 if iterations is None else iterations
        imputations = impute_table(
            source.table, chosen, m=m, iterations=iterations, seed=seed, imputers=imputers
        )
        return Imputed(source, imputations, chosen.name, iterations, seed)
    trial.require_fixed_arm("imputation")
    iterations = 10 if iterations is None else iterations
    trial = trial.with_found_rules()
    imputations = impute_trial(
        trial, chosen, m=m, iterations=iterations, seed=seed, imputers=imputers
    )
    imputations = replace(imputations, notes=(*imputations.notes, *imputations.rule_notes()))
    return Imputed(trial, imputations, chosen.name, iterations, seed)
