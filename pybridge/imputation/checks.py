"""The tables that check an imputation: its convergence, and imputed beside observed values."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.convergence import mixing, r_hat
from pybridge.table.column import Column
from pybridge.table.precision import to_precision

_AVERAGED = ("continuous", "count")


class ImputedVariable(NamedTuple):
    """A variable's observed values, and its imputed ones as (tables, cells)."""

    column: Column
    observed: np.ndarray
    imputed: np.ndarray


def convergence_table(imputations: Imputations) -> pd.DataFrame:
    """Per imputed variable, the R-hat of its chains' means and variances, and their `mixing`."""
    moments, counts = imputations.named_moments, imputations.imputed.sum(axis=0)
    found = mixing({name: means for name, (means, _) in moments.items()})
    index = imputations.data.index
    rows = [
        (name, counts[index(name)], r_hat(means), r_hat(variances), *found[name])
        for name, (means, variances) in moments.items()
    ]
    names = ["variable", "imputed", "r_hat_mean", "r_hat_variance", "autocorrelation", "mixed"]
    return pd.DataFrame(rows, columns=names).astype({"mixed": "boolean"})


def imputed_variables(
    imputations: Imputations, names: Iterable[str], most_tables: int
) -> list[ImputedVariable]:
    """The values of those of these variables that got any, in the first few tables."""
    data, count = imputations.data, min(imputations.m, most_tables)
    places = [data.index(name) for name in names]
    tables = np.array([imputations.table(i)[:, places] for i in range(count)])
    found = []
    for k, j in enumerate(places):
        cells, imputed = data.values[:, j], tables[:, imputations.imputed[:, j], k]
        imputed = imputed[:, ~np.isnan(imputed).any(axis=0)]
        if imputed.size:
            found.append(ImputedVariable(data.columns[j], cells[~np.isnan(cells)], imputed))
    return found


def means_table(imputations: Imputations, rounded: bool) -> pd.DataFrame:
    """Per imputed variable, its count and imputer, and for a number its observed and imputed mean.

    With `rounded`, the imputed values have their column's decimals, as in a trial's tables.
    """
    data, imputed = imputations.data, imputations.imputed
    means = {j: 0.0 for j in imputations.imputers if data.columns[j].kind in _AVERAGED}
    for table in map(imputations.table, range(imputations.m)):
        for j in means:
            cells = table[imputed[:, j], j]
            cells = to_precision(cells, data.columns[j].decimals) if rounded else cells
            means[j] += pd.Series(cells).mean() / imputations.m
    rows = []
    for j, imputer in sorted(imputations.imputers.items()):
        both = (pd.Series(data.values[:, j]).mean(), means[j]) if j in means else (np.nan, np.nan)
        rows.append((data.names[j], int(imputed[:, j].sum()), imputer, *both))
    names = ["variable", "gaps", "imputer", "observed mean", "imputed mean"]
    return pd.DataFrame(rows, columns=names)
