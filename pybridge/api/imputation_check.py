"""Checks of an imputation: its convergence, its values, and the missing data behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.notes import Note
from pybridge.base.results import Result
from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.convergence import mixing, r_hat
from pybridge.imputation.patterns import flux_table, pattern_table
from pybridge.report import imputation as report
from pybridge.report.imputation_figures import MOST_CHAINS, ImputedVariable
from pybridge.report.page import Page
from pybridge.table.plain_table import PlainTable
from pybridge.table.table import Table
from pybridge.trial.trial import Trial


@dataclass(repr=False)
class ImputationCheck(Result):
    """The convergence of an imputation, and its page. `Imputed.check` returns it.

    Examples
    --------
    >>> check = pybridge.impute(pybridge.data("actg175"), m=3, iterations=5, seed=1).check()
    >>> check.to_frame()[["variable", "imputed", "mixed"]]
      variable  imputed  mixed
    0    cd496      797   True
    """

    imputations: Imputations
    description: str
    imputation_notes: Sequence[Note]
    sources: Sequence[Path]

    def headline(self) -> str:
        verdict = report.verdict(self.to_frame())
        return f"{verdict.heading}. {verdict.text}"

    def to_frame(self) -> pd.DataFrame:
        """The convergence of each imputed variable.

        Returns
        -------
        pandas.DataFrame
            Per `variable`: its `imputed` cells; the R-hat of its chain means and variances
            (`r_hat_mean`, `r_hat_variance`); the lag-1 `autocorrelation` of its chain means; and
            `mixed`, which is False on clear evidence that they have not, and empty if untested.
        """
        moments, counts = self.imputations.named_moments, self.imputations.imputed.sum(axis=0)
        found = mixing({name: means for name, (means, _) in moments.items()})
        index = self.imputations.data.index
        rows = [
            (name, counts[index(name)], r_hat(means), r_hat(variances), *found[name])
            for name, (means, variances) in moments.items()
        ]
        names = ["variable", "imputed", "r_hat_mean", "r_hat_variance", "autocorrelation", "mixed"]
        return pd.DataFrame(rows, columns=names).astype({"mixed": "boolean"})

    def page(self) -> Page:
        """The page, whose `save_figures` writes each figure as a file. It holds real values."""
        data, table = self.imputations.data, self.to_frame()
        moments = self.imputations.named_moments
        urgent = table.assign(fine=table.mixed.fillna(True), few=-table.imputed)
        drawn = (
            urgent.sort_values(["fine", "few"]).head(report.MOST_VARIABLES).sort_index().variable
        )
        return report.imputation_page(
            self.description,
            table,
            {name: moments[name] for name in drawn},
            self._variables([data.index(name) for name in drawn]),
            pattern_table(data),
            flux_table(data),
            self.imputation_notes,
        )

    @checked
    def save(self, path: str | Path) -> None:
        """Write the page: one HTML file that opens offline. It holds real values, and says so.

        Parameters
        ----------
        path : str or Path
            A name that ends in .html.
        """
        self.page().save(path, self.sources)

    def _variables(self, places: list[int]) -> list[ImputedVariable]:
        imputations, data = self.imputations, self.imputations.data
        count = min(imputations.m, MOST_CHAINS)
        tables = np.array([imputations.table(i)[:, places] for i in range(count)])
        found = []
        for k, j in enumerate(places):
            cells, imputed = data.values[:, j], tables[:, imputations.imputed[:, j], k]
            imputed = imputed[:, ~np.isnan(imputed).any(axis=0)]
            if imputed.size:
                found.append(ImputedVariable(data.columns[j], cells[~np.isnan(cells)], imputed))
        return found


@checked
def missing_patterns(data: pd.DataFrame | Trial) -> pd.DataFrame:
    """The patterns of missing values, as mice's `md.pattern`.

    Parameters
    ----------
    data : DataFrame or Trial
        The incomplete table.

    Returns
    -------
    pandas.DataFrame
        A row per pattern, with 1 for observed and 0 for missing. The index is its number of rows.
        The most complete variable comes first.

    Examples
    --------
    >>> pybridge.missing_patterns(pd.DataFrame({"x": [1, None, None], "y": [1, 2, 3]}))
          y  x
    rows
    1     1  1
    2     1  0
    """
    return pattern_table(_table(data))


@checked
def flux(data: pd.DataFrame | Trial) -> pd.DataFrame:
    """Influx and outflux (van Buuren 2018), as mice's `flux`.

    Parameters
    ----------
    data : DataFrame or Trial
        The incomplete table.

    Returns
    -------
    pandas.DataFrame
        Per variable: the share observed (`pobs`); its `influx` and `outflux`; the mean share of
        the others that is observed where it is missing (`ainb`), and missing where it is observed
        (`aout`); and the share of incomplete rows among those that have it (`fico`).

    Examples
    --------
    >>> pybridge.flux(pd.DataFrame({"x": [1, None, None], "y": [1, 2, 3]})).influx.tolist()
    [0.5, 0.0]
    """
    return flux_table(_table(data))


def _table(data: pd.DataFrame | Trial) -> Table:
    return (data if isinstance(data, Trial) else PlainTable.of(data)).table
