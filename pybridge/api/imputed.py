"""`Imputed`: the result of multiple imputation, as mice's `mids`."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.api.imputed_analysis import ImputedAnalysis
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.resources import require_memory
from pybridge.base.results import Result, records
from pybridge.base.words import counted
from pybridge.imputation.chained_equations import (
    Imputations,
    check_counts,
    default_m,
)
from pybridge.imputation.convergence import mixing_notes
from pybridge.table.plain_table import PlainTable
from pybridge.table.precision import to_precision
from pybridge.trial.files import write_table
from pybridge.trial.trial import Trial

_NUMBER = ".imp"
_CELL_BYTES = 24  # the tables, their stack, and a writer's copy
_AVERAGED = ("continuous", "count")


@dataclass(repr=False)
class Imputed(ImputedAnalysis, Result):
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

    source: Trial | PlainTable
    imputations: Imputations
    engine: str
    iterations: int
    seed: int

    def __post_init__(self) -> None:
        self.m = self.imputations.m
        self.notes = mixing_notes(self.chain_means) + self.imputations.notes

    @property
    def trial(self) -> Trial | None:
        """The trial that was imputed, or None for a table with no spec."""
        return self.source if isinstance(self.source, Trial) else None

    @property
    def original(self) -> pd.DataFrame:
        """The table as it was given, with its missing values; mice's `imp$data`."""
        return self.source.to_frame()

    @property
    def where(self) -> pd.DataFrame:
        """Which cells of `original` were imputed; mice's `imp$where`."""
        return self.original.isna() & self.table(1).notna()

    @property
    def chain_means(self) -> dict[str, np.ndarray]:
        """Per variable, the mean of its imputed values, (iterations, m); mice's `chainMean`."""
        names = self.imputations.data.names
        return {names[j]: both[0] for j, both in sorted(self.imputations.moments.items())}

    @property
    def chain_variances(self) -> dict[str, np.ndarray]:
        """Per variable, the variance of its imputed values, (iterations, m); mice's `chainVar`."""
        names = self.imputations.data.names
        return {names[j]: both[1] for j, both in sorted(self.imputations.moments.items())}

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
        return self.source.to_frame(self.imputations.table(number - 1))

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
        check_stack(self.source, self.m)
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
        write_table(self.to_frame(), path, self.source.sources)

    def headline(self) -> str:
        data, rows = self.imputations.data, "people" if isinstance(self.source, Trial) else "rows"
        return (
            f"{counted(self.m, 'completed table')} of {len(data):,} {rows}, with "
            f"{data.missing.sum():,} gaps filled ({self.engine} engine, "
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
        trial, rows, means = self.imputations.data, [], self._imputed_means
        for j, imputer in sorted(self.imputations.imputers.items()):
            observed = np.nanmean(trial.values[:, j]) if j in means else np.nan
            count = int(trial.missing[:, j].sum())
            rows.append((trial.names[j], count, imputer, observed, means.get(j, np.nan)))
        names = ["variable", "gaps", "imputer", "observed mean", "imputed mean"]
        return pd.DataFrame(rows, columns=names)

    @cached_property
    def _imputed_means(self) -> dict[int, float]:
        """Per incomplete number, the mean of its imputed values as the tables hold them."""
        trial, variables = self.imputations.data, self.imputations.data.columns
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


def check_stack(source: Trial | PlainTable, m: int | None) -> None:
    """Refuse m stacked tables that the memory could not hold and write."""
    m = default_m(source.table) if m is None else m
    check_counts(m=m)
    rows, width = source.table.values.shape
    if isinstance(source, Trial):
        layout = source.schema.layout
        rows, width = rows * (len(layout.long.schedule) if layout.long else 1), len(layout.columns)
    require_memory(
        _CELL_BYTES * m * rows * (width + 2),  # with `.imp` and the index
        f"Stacking {m:,} tables of {rows:,} rows",
        "Use a smaller m, or in Python take one table at a time with `table(number)`.",
    )
