"""Summarizing a study's results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pybridge.api.study import chosen, failure_notes, progress_line
from pybridge.base.errors import InputError
from pybridge.base.results import Result, records
from pybridge.report.page import Page
from pybridge.report.study import main_means, study_page
from pybridge.study.summaries import Results
from pybridge.trial.files import write_table


class StudyReport(Result):
    """A study's means with their Monte Carlo errors, and its page."""

    def __init__(self, results: Results, only: str | Sequence[str] | None = None) -> None:
        self.results, self.notes = results, failure_notes(results)
        self._pictured = chosen(only, results.scenarios)

    def headline(self) -> str:
        return progress_line(self.results)

    def to_frame(self) -> pd.DataFrame:
        """What summary.csv holds: a row per scenario, method and measure."""
        return self.results.summary()

    def summary(self) -> pd.DataFrame:
        """The means of the main measures."""
        return main_means(self.results)

    def rows(self) -> pd.DataFrame:
        """The results themselves: a row per replicate and measure."""
        return self.results.rows()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"failures": records(self.results.failures())}

    def page(self) -> Page:
        """The page, whose `save_figures` writes each figure as a file."""
        return study_page(self.results, self.headline().splitlines()[-1], self._pictured)

    def save(self, folder: str | Path) -> None:
        """Write summary.csv and report.html into a folder."""
        folder = Path(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot make the folder: {error.strerror}.") from None
        write_table(self.to_frame(), folder / "summary.csv")
        self.page().save(folder / "report.html")


def report_study(
    folder: str | Path, *more: str | Path, only: str | Sequence[str] | None = None
) -> StudyReport:
    """Summarize the results in a folder and its shards, merged with those in `more` folders.

    `only` names the scenarios that get figures of their own. The summary always has all.
    """
    return StudyReport(Results([Path(path) for path in (folder, *more)]), only)
