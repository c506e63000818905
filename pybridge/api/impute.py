"""Multiple imputation of the real trial."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.resources import require_memory
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.base.words import counted
from pybridge.engines import get_engine
from pybridge.imputation.chained_equations import Imputations, check_counts, default_m
from pybridge.imputation.imputers import Imputers
from pybridge.missingness.trial_imputation import impute_trial
from pybridge.table.precision import to_precision
from pybridge.trial.files import write_table
from pybridge.trial.trial import Trial

_NUMBER = ".imp"
_CELL_BYTES = 24  # the tables, their stack, and a writer's copy
_AVERAGED = ("continuous", "count")


@dataclass(repr=False)
class Imputed(Result):
    """The m completed tables that `impute` returns. They hold the real people and their ids.

    Attributes
    ----------
    m, iterations, seed : int
        The settings that were used, with the defaults filled in.
    engine : str
        "python" or "r".
    notes : tuple
        What was decided for you, such as a predictor that was left out.

    Examples
    --------
    >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
    >>> imputed.m, imputed.engine
    (2, 'python')
    """

    trial: Trial
    imputations: Imputations
    engine: str
    iterations: int
    seed: int

    def __post_init__(self) -> None:
        self.m, self.notes = self.imputations.m, self.imputations.notes

    @checked
    def table(self, number: int) -> pd.DataFrame:
        """One completed table, as mice's `complete(imp, number)`.

        Parameters
        ----------
        number : int
            From 1 to m.

        Returns
        -------
        pandas.DataFrame
            With the shape, index and row order of your table.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> bool(imputed.table(1).cd496.isna().any())
        False
        """
        if number not in range(1, self.m + 1):
            raise InputError(f"The tables are numbered from 1 to {self.m}, not {number!r}.")
        return self.trial.to_frame(self.imputations.table(number - 1))

    def to_frame(self) -> pd.DataFrame:
        """All the completed tables, stacked, as mice's `complete(imp, "long")`.

        Returns
        -------
        pandas.DataFrame
            Each table repeats your index, and has its number in the column `.imp`.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> imputed.to_frame()[".imp"].unique().tolist()
        [1, 2]
        """
        check_stack(self.trial, self.m)
        tables = {number: self.table(number) for number in range(1, self.m + 1)}
        if _NUMBER in tables[1]:
            raise InputError(f"The table already has a column {_NUMBER!r}. Rename it.")
        stacked = pd.concat(tables.values())
        stacked.insert(0, _NUMBER, np.repeat(list(tables), [len(t) for t in tables.values()]))
        stacked.attrs = tables[1].attrs
        return stacked

    def save(self, path: str | Path) -> None:
        """Write the stacked tables of `to_frame`.

        Parameters
        ----------
        path : str or Path
            Its suffix names the format. It cannot be a file that the trial was read from.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> imputed.save("completed.csv")
        """
        write_table(self.to_frame(), path, self.trial.sources)

    def headline(self) -> str:
        trial = self.trial
        return (
            f"{counted(self.m, 'completed table')} of {len(trial):,} people, with "
            f"{trial.missing.sum():,} gaps filled ({self.engine} engine, "
            f"{self.iterations} iterations, seed {self.seed})"
        )

    def summary(self) -> pd.DataFrame:
        """The imputed values beside the observed ones.

        Returns
        -------
        pandas.DataFrame
            Per incomplete variable: its missing values (`gaps`), its imputer, and for a number the
            observed and the imputed mean.

        Examples
        --------
        >>> imputed = pybridge.impute(pybridge.data("actg175"), m=2, iterations=2, seed=1)
        >>> imputed.summary().set_index("variable").imputer["cd496"]
        'pmm'
        """
        trial, rows, means = self.trial, [], self._imputed_means
        for j, imputer in sorted(self.imputations.imputers.items()):
            observed = np.nanmean(trial.values[:, j]) if j in means else np.nan
            count = int(trial.missing[:, j].sum())
            rows.append((trial.schema.names[j], count, imputer, observed, means.get(j, np.nan)))
        names = ["variable", "gaps", "imputer", "observed mean", "imputed mean"]
        return pd.DataFrame(rows, columns=names)

    @cached_property
    def _imputed_means(self) -> dict[int, float]:
        """Per incomplete number, the mean of its imputed values as the tables hold them."""
        trial, variables = self.trial, self.trial.schema.variables
        numbers = [j for j in self.imputations.imputers if variables[j].kind in _AVERAGED]
        means = dict.fromkeys(numbers, 0.0)
        for table in map(self.imputations.table, range(self.m)):
            for j in numbers:
                cells = to_precision(table[trial.missing[:, j], j], variables[j].decimals)
                means[j] += cells.mean() / self.m
        return means

    def to_dict(self) -> dict[str, Any]:
        """The settings and the summary, without anybody's record."""
        settings = {key: getattr(self, key) for key in ("m", "iterations", "seed", "engine")}
        table = records(self.summary())
        return {"headline": self.headline(), **settings, "table": table, "notes": self.notes}


def check_stack(trial: Trial, m: int | None) -> None:
    """Refuse m stacked tables that the memory could not hold and write."""
    m = default_m(trial.table) if m is None else m
    check_counts(m=m)
    layout = trial.schema.layout
    rows = len(trial) * (len(layout.long.schedule) if layout.long else 1)
    require_memory(
        _CELL_BYTES * m * rows * (len(layout.columns) + 2),  # with `.imp` and the index
        f"Stacking {m:,} tables of {rows:,} rows",
        "Use a smaller m, or in Python take one table at a time with `table(number)`.",
    )


@checked
def impute(
    trial: Trial,
    *,
    m: int | None = None,
    iterations: int = 10,
    imputers: Imputers = None,
    engine: str = "python",
    seed: int | None = None,
) -> Imputed:
    """Multiple imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

    On an ordinary table of numbers and two-level columns, the values equal those of R's mice with
    the same seed. docs/imputation.md lists the departures.

    Parameters
    ----------
    trial : Trial
        The trial with missing values. Its arm must be complete.
    m : int, optional
        The number of completed tables. By default the largest percentage missing in any column,
        and at least 5.
    iterations : int, default 10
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
    trial.require_fixed_arm("imputation")
    chosen, seed = get_engine(engine), settle(seed)
    imputations = impute_trial(
        trial, chosen, m=m, iterations=iterations, seed=seed, imputers=imputers
    )
    return Imputed(trial, imputations, chosen.name, iterations, seed)
