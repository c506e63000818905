"""Summarizing a study's results."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.api.power import PowerResult
from pybridge.api.study import select_scenarios
from pybridge.base.arguments import checked
from pybridge.base.errors import MethodError
from pybridge.base.outputs import filling
from pybridge.base.results import Result, records
from pybridge.report.page import Page
from pybridge.report.study.page import (
    main_means,
    progress_line,
    provenance,
    study_page,
    study_title,
)
from pybridge.report.study.view import view_of
from pybridge.study.performance_table import (
    Cell,
    ReplicateEstimates,
    performance_table,
    replicate_estimates,
    replicates_needed,
    with_factors,
)
from pybridge.study.power import TARGET, has_power
from pybridge.study.summaries import StudyResults
from pybridge.trial.files import write_table


class StudyReport(Result):
    """A study's performance measures with their Monte Carlo errors, and its page.

    Examples
    --------
    >>> _ = pybridge.run_study("propensity", "out", only="MAR-50-effect0", replicates=2, jobs=1)
    >>> list(pybridge.report_study("out").rows())[:4]
    ['scenario', 'method', 'replicate', 'seed']
    """

    def __init__(self, results: StudyResults, only: str | Sequence[str] | None = None) -> None:
        self.results, self.notes = results, results.failure_notes()
        self._plotted = select_scenarios(only, results.scenarios)

    def headline(self) -> str:
        return f"{study_title(self.results)}\n{progress_line(self.results)}"

    def to_frame(self) -> pd.DataFrame:
        """What summary.csv holds: a row per scenario, method and measure."""
        return self.results.summary()

    def summary(self) -> pd.DataFrame:
        """The means of the main measures."""
        return main_means(view_of(self.results))

    @checked
    def performance(self, reference: str | None = None) -> pd.DataFrame:
        """The performance measures of Morris, White and Crowther (2019).

        Parameters
        ----------
        reference : str, optional
            The method that precision is relative to. By default each scenario's first.

        Returns
        -------
        DataFrame
            A row per scenario and method, and per `estimator` and `estimand` where there are
            several. After the scenario's factors, `replicates`, `failed` and `truth` come `bias`,
            `relative_bias`, `empirical_se`, `relative_precision`, `mse`, `rmse`, `model_se`,
            `relative_error_model_se`, `coverage`, `bias_eliminated_coverage` and `power`. The
            relative measures are in percent. Each has its Monte Carlo error, as in `bias_mcse`.

        Examples
        --------
        >>> _ = pybridge.run_study("propensity", "out", only="MAR-50-effect0", replicates=2, jobs=1)
        >>> table = pybridge.report_study("out").performance(reference="complete_cases")
        >>> table.query("method == 'complete_cases'").relative_precision.tolist()
        [0.0, 0.0, 0.0]
        """
        table = performance_table(self.results, self._estimates, reference)
        return with_factors(table, self.results.factors())

    @checked
    def replicates_needed(self, measure: str, mc_error: float) -> int:
        """The replicates per scenario that give a measure this Monte Carlo error in every row.

        Parameters
        ----------
        measure : str
            A column of `performance`, such as "bias" or "coverage".
        mc_error : float
            The wanted Monte Carlo standard error, in the measure's units.

        Returns
        -------
        int
            An estimate from the replicates so far, which it includes. It allows for failures.

        Examples
        --------
        >>> _ = pybridge.run_study("propensity", "out", only="MAR-50-effect0", replicates=2, jobs=1)
        >>> pybridge.report_study("out").replicates_needed("coverage", 0.01)
        2500
        """
        needed = replicates_needed(self.performance(), measure, mc_error).max()
        if pd.isna(needed):
            raise MethodError(f"No method has a Monte Carlo error of {measure} yet.")
        return int(needed)

    @cached_property
    def _estimates(self) -> dict[Cell, ReplicateEstimates]:
        return replicate_estimates(self.results)

    def rows(self) -> pd.DataFrame:
        """The results themselves: a row per replicate and measure."""
        return self.results.rows()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"failures": records(self.results.failures())}

    def page(self) -> Page:
        """The page, whose `save_figures` writes each figure as a file."""
        return study_page(self.results, self._plotted)

    def save(self, folder: str | Path) -> list[Path]:
        """Write summary.csv, report.html and, for an estimation study, performance.csv.

        Parameters
        ----------
        folder : str or Path
            Where to write them. It is made if need be.

        Returns
        -------
        list of Path
            The files written.
        """
        with filling(folder) as folder:
            tables = {folder / "summary.csv": self.to_frame()}
            if tables[folder / "summary.csv"].metric.eq("bias").any():
                tables[folder / "performance.csv"] = self.performance()
            for path, table in tables.items():
                write_table(table, path)
            self.page().save(folder / "report.html")
        return [*tables, folder / "report.html"]


class PowerReport(StudyReport):
    """A power study's folder, shown as `power` shows its result, which is here as `.power`."""

    def __init__(self, results: StudyResults, only: str | Sequence[str] | None = None) -> None:
        super().__init__(results, only)
        self.power = PowerResult(results, TARGET)
        self.notes = self.power.notes

    def headline(self) -> str:
        return f"{super().headline()}\n{self.power.headline()}"

    def summary(self) -> pd.DataFrame:
        return self.power.summary()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"power": self.power.to_dict()}

    def page(self) -> Page:
        page = self.power.page()
        return replace(page, sections=[*page.sections, provenance(self.results)])

    def save(self, folder: str | Path) -> list[Path]:
        """Also write power.csv, the table that `power` gives."""
        with filling(folder) as folder:
            write_table(self.power.to_frame(), folder / "power.csv")
            return [*super().save(folder), folder / "power.csv"]


@checked
def report_study(
    folder: str | Path, *more: str | Path, only: str | Sequence[str] | None = None
) -> StudyReport:
    """Summarize a simulation study's results.

    Parameters
    ----------
    folder : str or Path
        A folder that `run_study` or `power` wrote. Its shards are included.
    *more : str or Path
        Further folders of the same study, to merge with it.
    only : str or sequence of str, optional
        The scenarios that get figures of their own. The summary always has all.

    Returns
    -------
    StudyReport
        The mean of each measure with its Monte Carlo error. That of a power study is a
        `PowerReport`.

    Examples
    --------
    >>> _ = pybridge.run_study("propensity", "out", only="MAR-50-effect0", replicates=2, jobs=1)
    >>> summary = pybridge.report_study("out").to_frame()
    >>> bias = summary.query("metric == 'bias' and method == 'mi'")
    >>> list(bias.comparison)
    ['matching', 'weighted_regression', 'weighting']
    """
    results = StudyResults([Path(path) for path in (folder, *more)])
    if has_power(results):
        with suppress(MethodError):  # no trial could be analysed: the plain page lists the causes
            return PowerReport(results, only)
    return StudyReport(results, only)
