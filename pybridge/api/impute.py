"""Multiple imputation of the real trial."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError
from pybridge.base.resources import require_memory
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.engines import get_engine
from pybridge.imputation.imputers import Imputers
from pybridge.missingness import trial_imputation as imputation
from pybridge.table.column_types import to_precision
from pybridge.trial.files import write_table
from pybridge.trial.trial import Trial, check_trial

_NUMBER = ".imp"
_CELL_BYTES = 24  # the tables, their stack, and a writer's copy
_AVERAGED = ("continuous", "count")


@dataclass(repr=False)
class Imputed(Result):
    """The completed tables. They hold the real people and their ids."""

    imputations: imputation.Imputations
    engine: str
    iterations: int
    seed: int

    def __post_init__(self) -> None:
        self.m, self.notes = self.imputations.m, self.imputations.notes

    def table(self, number: int) -> pd.DataFrame:
        """One completed table, numbered from 1, in the shape of the user's."""
        if number not in range(1, self.m + 1):
            raise InputError(f"The tables are numbered from 1 to {self.m}, not {number!r}.")
        return self.imputations.trial.to_frame(self.imputations.table(number - 1))

    def to_frame(self) -> pd.DataFrame:
        """All the tables, each under the user's index, stacked and numbered in `.imp`."""
        check_stack(self.imputations.trial, self.m)
        tables = {number: self.table(number) for number in range(1, self.m + 1)}
        if _NUMBER in tables[1]:
            raise InputError(f"The table already has a column {_NUMBER!r}. Rename it.")
        stacked = pd.concat(tables.values())
        stacked.insert(0, _NUMBER, np.repeat(list(tables), [len(t) for t in tables.values()]))
        stacked.attrs = tables[1].attrs
        return stacked

    def save(self, path: str | Path) -> None:
        """Write the stacked tables, in the format that the path's suffix names."""
        write_table(self.to_frame(), path, self.imputations.trial.sources)

    def headline(self) -> str:
        trial = self.imputations.trial
        return (
            f"{self.m} completed table{'s' * (self.m > 1)} of {len(trial):,} people, with "
            f"{trial.missing.sum():,} gaps filled ({self.engine} engine, "
            f"{self.iterations} iterations, seed {self.seed})"
        )

    def summary(self) -> pd.DataFrame:
        """Per incomplete variable: its gaps, its imputer, and the mean of a number's values."""
        trial, rows, means = self.imputations.trial, [], self._imputed_means
        for j, imputer in sorted(self.imputations.imputers.items()):
            observed = np.nanmean(trial.values[:, j]) if j in means else np.nan
            gaps = int(trial.missing[:, j].sum())
            rows.append((trial.schema.names[j], gaps, imputer, observed, means.get(j, np.nan)))
        names = ["variable", "gaps", "imputer", "observed mean", "imputed mean"]
        return pd.DataFrame(rows, columns=names)

    @cached_property
    def _imputed_means(self) -> dict[int, float]:
        """Per incomplete number, the mean of the values that the tables hold in its gaps."""
        trial, variables = self.imputations.trial, self.imputations.trial.schema.variables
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
    m = imputation.default_m(trial) if m is None else m
    imputation.check_counts(m=m)
    layout = trial.schema.layout
    rows = len(trial) * (len(layout.long.schedule) if layout.long else 1)
    require_memory(
        _CELL_BYTES * m * rows * (len(layout.columns) + 2),  # with `.imp` and the index
        f"Stacking {m:,} tables of {rows:,} rows",
        "Use a smaller m, or in Python take one table at a time with `table(number)`.",
    )


def impute(
    trial: Trial,
    *,
    m: int | None = None,
    iterations: int = 10,
    imputers: Imputers = None,
    engine: str = "python",
    seed: int | None = None,
) -> Imputed:
    """Fill the trial's gaps m times by chained equations.

    m defaults to the largest percentage missing in any column, and at least 5. `imputers` is one
    of "pmm", "norm", "logreg", "polyreg", "polr", "cart" and "rf" for every column that it suits,
    or a mapping from columns to those names; other columns get mice's default.
    """
    check_trial(trial)
    trial.require_fixed_arm("imputation")
    chosen, seed = get_engine(engine), settle(seed)
    imputations = imputation.impute_trial(
        trial, chosen, m=m, iterations=iterations, seed=seed, imputers=imputers
    )
    return Imputed(imputations, chosen.name, iterations, seed)
