"""How a kind of study shows its results. A kind names its subclass of `View` in `Study.view`."""

from pkgutil import resolve_name

import pandas as pd

from pybridge.base.errors import InputError
from pybridge.report.page import Block
from pybridge.study.kinds import STUDY_KINDS
from pybridge.study.summaries import StudyResults


class View:
    """The default view, which tabulates every measure and draws none."""

    def __init__(self, results: StudyResults) -> None:
        self.results, self.summary = results, results.summary()

    def main_rows(self) -> pd.DataFrame:
        """The rows of the summary that are printed and tabulated, each with a `label`."""
        words = self.summary.comparison + " " + self.summary.metric + " " + self.summary.variable
        return self.summary.assign(label=words.str.strip())

    def overview(self) -> list[Block]:
        """The text, tables and figures that compare all the scenarios."""
        return []

    def scenario(self, name: str) -> list[Block]:
        """What follows one scenario's table of means."""
        return []


def view_of(results: StudyResults) -> View:
    """The view of the results' kind, or the default if it has none or is not installed here."""
    kind = results.manifest.kind
    view = (STUDY_KINDS[kind].view if kind in STUDY_KINDS else None) or View
    view = resolve_name(view) if isinstance(view, str) else view
    if not (isinstance(view, type) and issubclass(view, View)):
        raise InputError(f"The view of the kind {kind!r} must be a subclass of {__name__}.View.")
    return view(results)
