"""Summarizing a study's results."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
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

    def rows(self) -> pd.DataFrame:
        """The results themselves: a row per replicate and measure."""
        return self.results.rows()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"failures": records(self.results.failures())}

    def page(self) -> Page:
        """The page, whose `save_figures` writes each figure as a file."""
        return study_page(self.results, self._plotted)

    def save(self, folder: str | Path) -> list[Path]:
        """Write summary.csv and report.html.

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
            write_table(self.to_frame(), folder / "summary.csv")
            self.page().save(folder / "report.html")
        return [folder / "summary.csv", folder / "report.html"]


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
