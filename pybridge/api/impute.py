"""Multiple imputation of a trial, or of any table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybridge.api.imputed import MICE_TABLES, Imputed
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, refuse
from pybridge.base.seeds import settle
from pybridge.engines import get_engine
from pybridge.imputation.chained_equations import default_m
from pybridge.imputation.controls import Bounds, Where, read_controls
from pybridge.imputation.imputers import Imputers
from pybridge.imputation.plan import ImputationPlan
from pybridge.imputation.predictor_matrix import Predictors, quick_predictors
from pybridge.missingness.trial_imputation import trial_options
from pybridge.table.plain_table import PlainTable
from pybridge.table.table import named_columns
from pybridge.trial.trial import Trial

_MICE_ITERATIONS, _TRIAL_ITERATIONS = 5, 10


@checked
def impute(
    trial: Trial | pd.DataFrame | PlainTable,
    *,
    m: int | None = None,
    iterations: int | None = None,
    imputers: Imputers | list[str] = None,
    predictors: Predictors = None,
    visit: str | Sequence[Any] | None = None,
    where: Where | None = None,
    ignore: str | Sequence[Any] | None = None,
    bounds: Bounds | None = None,
    by: str | int | None = None,
    donors: int = 5,
    matchtype: int = 1,
    plain: bool = False,
    keep_rules: bool = False,
    engine: str = "python",
    seed: int | None = None,
) -> Imputed:
    """Multiple imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

    The values of a DataFrame equal those of R's mice with the same seed, wherever mice succeeds.
    A note names each departure, and docs/reference/imputation.md lists them.

    Parameters
    ----------
    trial : Trial or DataFrame
        The table with missing values. In a DataFrame, numbers are numbers and text is a factor; a
        Categorical keeps its order of levels. A trial's arm must be complete.
    m : int, optional
        The number of completed tables. By default 5, or for a trial the largest percentage missing
        in any column, if that is more.
    iterations : int, optional
        Passes over the incomplete columns; mice's `maxit`. By default 5, or for a trial 10.
    imputers : str, callable, estimator, dict or list, optional
        mice's `method`: one imputer for every column that it suits, a dict of them by column, or a
        list with a name for each column.
        An imputer is "pmm", "norm", "norm.nob", "norm.boot", "norm.predict", "mean", "sample",
        "logreg", "logreg.boot", "polyreg", "polr", "cart", "rf", a registered name, on the R engine
        any other method of mice, a scikit-learn estimator, or a function
        `f(observed, predictors, new_predictors, rng)`. For one column, "" leaves it as it is, and
        a formula such as "~ weight / height ** 2" computes it (passive imputation).
    predictors : DataFrame, array, dict or "quickpred", optional
        mice's `predictorMatrix`, with a row per target; or a list of predictors for each of some
        targets. By default every column predicts every other.
    visit : list of str, or {"roman", "arabic", "monotone", "revmonotone"}, optional
        mice's `visitSequence`. By default from left to right.
    where : DataFrame, array or dict, optional
        True for each cell to impute, observed or not. A column that is not named keeps its missing
        cells. In a dict, a condition such as "age > 1" can stand for a column.
    ignore : array of bool or str, optional
        The rows that are imputed but shape no model, or a condition that picks them.
    bounds : dict, optional
        A column's `(lowest, highest)`, with None for no bound. Each draw is moved within them at
        once, as by mice's `squeeze` in `post`.
    by : str, optional
        A complete column. Each of its groups is imputed from its own rows alone.
    donors : int, default 5
        The nearest cases, of which "pmm" takes one.
    matchtype : {0, 1, 2}, default 1
        Whether "pmm" uses drawn coefficients for nobody, for the recipients, or for the donors too.
    plain : bool, default False
        Follow mice even where it leaves values missing, loses its model or breaks a rule.
    keep_rules : bool, default False
        Replace the imputed values that break a rule found in a DataFrame, such as a BMI's formula.
        By default they stay mice's, and a note counts them. A trial always keeps its rules.
    engine : {"python", "r"}, default "python"
        A function or an estimator as imputer needs the Python engine.
    seed : int, optional
        By default one is drawn, and kept on the result.

    Returns
    -------
    Imputed
        The completed tables, with notes on what was decided for you.

    Examples
    --------
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [2.5, None, 2.0, 5.5, None, 4.0]})
    >>> pybridge.impute(frame, imputers="mean", seed=1).table(1).y.tolist()
    [2.5, 3.5, 2.0, 5.5, 3.5, 4.0]
    >>> trial = pybridge.data("actg175")
    >>> pybridge.impute(trial, m=2, iterations=2, imputers={"cd496": "norm"}, seed=1).m
    2
    >>> def hot_deck(observed, predictors, new_predictors, rng):
    ...     return rng.choice(observed, len(new_predictors))
    >>> pybridge.impute(trial, m=2, imputers=hot_deck, seed=1).summary().imputer.tolist()
    ['hot_deck']
    """
    chosen, seed = get_engine(engine), settle(seed)
    source = PlainTable.of(trial) if isinstance(trial, pd.DataFrame) else trial
    if isinstance(source, Trial):
        source.require_fixed_arm("imputation")
        source = source if plain else source.with_found_rules()
        options = trial_options(source)
        defaults = default_m(source.table), _TRIAL_ITERATIONS
    else:
        options, defaults = None, (MICE_TABLES, _MICE_ITERATIONS)
    m = defaults[0] if m is None else m
    iterations = defaults[1] if iterations is None else iterations
    order = _order(source)
    if isinstance(imputers, list):
        if len(imputers) != len(order):
            raise InputError(f"`imputers` lists {len(imputers)} methods for {len(order)} columns.")
        imputers = dict(zip((source.table.names[j] for j in order), imputers, strict=True))
    imputers, controls = read_controls(
        source.table,
        order,
        lambda: _row_labels(source),
        getattr(chosen, "has_imputer", None),
        iterations=iterations,
        imputers=imputers,
        predictors=predictors,
        visit=visit,
        where=where,
        ignore=ignore,
        bounds=bounds,
        by=by,
        donors=donors,
        matchtype=matchtype,
        plain=plain,
        keep_rules=keep_rules,
    )
    own_setup = None if controls.design_the_models else options
    plan = ImputationPlan(source.table, order, imputers, controls, own_setup, options is None)
    parts = plan.run(chosen, m, iterations, seed)
    return Imputed(source, plan.joined(parts), chosen.name, iterations, seed, plan, parts)


@checked
def quickpred(
    trial: Trial | pd.DataFrame,
    *,
    min_correlation: float = 0.1,
    min_usable: float = 0.0,
    include: str | Sequence[Any] = (),
    exclude: str | Sequence[Any] = (),
) -> pd.DataFrame:
    """Quick selection of predictors (van Buuren, Boshuizen and Knook 1999), as mice's `quickpred`.

    Parameters
    ----------
    trial : Trial or DataFrame
        The table with missing values.
    min_correlation : float, default 0.1
        A predictor must correlate more than this with the target, or with its being missing;
        mice's `mincor`.
    min_usable : float, default 0
        And be observed in this share of the rows in which the target is missing; mice's `minpuc`.
    include, exclude : str or list of str
        The columns that always predict, and those that never do.

    Returns
    -------
    pandas.DataFrame
        The predictor matrix, for `impute`. Its rows are the targets.

    Examples
    --------
    >>> frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [2.5, 3.0, 5.5, None], "id": [1, 2, 3, 4]})
    >>> pybridge.quickpred(frame, exclude="id")
        x  y  id
    x   0  0   0
    y   1  0   0
    id  0  0   0
    """
    shares = {"min_correlation": min_correlation, "min_usable": min_usable}
    refuse(
        [f"{name} must be from 0 to 1, not {x}." for name, x in shares.items() if not 0 <= x <= 1]
    )
    source = PlainTable.of(trial) if isinstance(trial, pd.DataFrame) else trial
    table, order = source.table, _order(source)
    always, never = (
        named_columns(table, [names] if isinstance(names, str) else names, option)
        for option, names in (("include", include), ("exclude", exclude))
    )
    matrix = quick_predictors(table, min_correlation, min_usable, always, never)
    names = trial.columns if isinstance(trial, pd.DataFrame) else [table.names[j] for j in order]
    return pd.DataFrame(matrix[np.ix_(order, order)], names, names)


def _order(source: Trial | PlainTable) -> list[int]:
    """The table's columns as they stand in the user's file."""
    if isinstance(source, PlainTable):
        return list(range(len(source.labels)))
    variables = source.schema.variables
    return sorted(range(len(variables)), key=lambda j: variables[j].position)


def _row_labels(source: Trial | PlainTable) -> pd.Index | None:
    if isinstance(source, PlainTable):
        return source.frame.index
    return None if source.schema.layout.long else source.to_frame().index
