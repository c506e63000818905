"""`ImputationCheck`: the convergence of an imputation, and the page that checks it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.notes import Note
from pybridge.base.results import Result
from pybridge.imputation.chained_equations import Imputations
from pybridge.imputation.checks import convergence_table, imputed_variables
from pybridge.imputation.patterns import flux_table, pattern_table
from pybridge.report import imputation as report
from pybridge.report.imputation_figures import MOST_CHAINS
from pybridge.report.page import Page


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
        return convergence_table(self.imputations)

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
            imputed_variables(self.imputations, drawn, MOST_CHAINS),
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
