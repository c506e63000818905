"""How a kind of study shows its results. A kind names its subclass of `View` in `Study.view`."""

from collections.abc import Sequence
from functools import cached_property
from pkgutil import resolve_name

import pandas as pd

from pybridge.base.errors import InputError
from pybridge.base.words import counted
from pybridge.report.page import Block
from pybridge.report.study.tables import page_wide, with_error
from pybridge.study.kinds import STUDY_KINDS
from pybridge.study.summaries import StudyResults

_MOST_MEASURES = 200  # in a scenario's tables


class View:
    """The default view, which tabulates every measure and draws none."""

    def __init__(self, results: StudyResults) -> None:
        self.results, self.summary = results, results.summary()
        self.shown: Sequence[str] = results.scenarios  # those that get a section

    def main_rows(self) -> pd.DataFrame:
        """The rows of the summary that are printed and tabulated, each with a `label`."""
        words = self.summary.comparison + " " + self.summary.metric + " " + self.summary.variable
        return self.summary.assign(label=words.str.strip())

    def overview(self) -> list[Block]:
        """The text, tables and figures that compare all the scenarios."""
        return []

    def tables(self, name: str) -> list[Block]:
        """One scenario's tables, with a row per method."""
        return self.tables_of_means(self._main_rows, name)

    def tables_of_means(self, rows: pd.DataFrame, name: str) -> list[Block]:
        """One scenario's part of some labelled rows of the summary."""
        rows = rows[(rows.scenario == name) & rows["mean"].notna()]
        rows = rows.assign(shown=with_error(rows["mean"], rows.mc_error))
        wide = rows.pivot(index="method", columns="label", values="shown")
        methods = [m for m in self.results.manifest.scenarios[name].methods if m in wide.index]
        cells = wide.loc[methods, rows.label.unique()[:_MOST_MEASURES]].reset_index(drop=True)
        count = counted(self.results.counts[name], "replicate")
        caption = f"Means of {count}, with Monte Carlo errors in brackets."
        return [*page_wide(pd.DataFrame({"method": methods}), cells, caption)]

    @cached_property
    def _main_rows(self) -> pd.DataFrame:
        return self.main_rows()

    def scenario(self, name: str) -> list[Block]:
        """What follows one scenario's tables."""
        return []


def view_of(results: StudyResults) -> View:
    """The view of the results' kind, or the default if it has none or is not installed here."""
    kind = results.manifest.kind
    view = (STUDY_KINDS[kind].view if kind in STUDY_KINDS else None) or View
    view = resolve_name(view) if isinstance(view, str) else view
    if not (isinstance(view, type) and issubclass(view, View)):
        raise InputError(f"The view of the kind {kind!r} must be a subclass of {__name__}.View.")
    return view(results)
