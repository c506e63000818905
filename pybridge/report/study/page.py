"""The page of a study of any kind, around what the kind's `View` shows."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from pybridge.base.words import counted
from pybridge.report.page import Block, Callout, Folded, Page, Picture, Section, TableBlock
from pybridge.report.study.figures import dot_plots
from pybridge.report.study.tables import supported_decimals
from pybridge.report.study.view import View, view_of
from pybridge.report.style import panels
from pybridge.study.design import REAL
from pybridge.study.summaries import StudyResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 200  # of a table on the page


def study_title(results: StudyResults) -> str:
    """What the study's file says that it is about."""
    return results.manifest.about or "A study"


def progress_line(results: StudyResults) -> str:
    """How much of the study is done, with which seed and engine."""
    manifest, done = results.manifest, results.counts.total()
    asked = max(done, sum(manifest.asked.values()))
    share = f"{done:,} of " * (done < asked) + counted(asked, "replicate")
    return (
        f"{share} over {counted(len(results.scenarios), 'scenario')}, with seed {manifest.seed} on "
        f"the {manifest.engine.title()} engine; {counted(results.cells.failed.sum(), 'failure')}"
    )


def main_means(view: View) -> pd.DataFrame:
    """A row per scenario and method, and a column per main measure, to its supported digits."""
    rows = view.main_rows()
    pairs = zip(rows["mean"], rows.mc_error, strict=True)
    rows = rows.assign(
        shown=[round(mean, supported_decimals(mean, error)) + 0.0 for mean, error in pairs]
    )
    wide = rows.pivot(index=["scenario", "method"], columns="label", values="shown")
    cells = view.results.cells[["scenario", "method"]]
    return cells.join(wide[list(rows.label.unique())], on=["scenario", "method"])


def study_page(results: StudyResults, scenarios: Sequence[str]) -> Page:
    """The overview of every scenario, and a section for each of `scenarios`."""
    manifest, view = results.manifest, view_of(results)
    view.shown = scenarios
    sections = [Section("Overview", [*_failures(results), *view.overview()])]
    for name in scenarios:
        about = manifest.scenarios[name].about
        blocks = [*view.tables(name), *view.scenario(name)]
        sections.append(Section(name, [about, *blocks] if about else blocks))
    seconds = Picture(
        "time",
        "CPU seconds per replicate, less the work that is done once, such as compiling. Work that "
        "a replicate's methods share counts for the first of them.",
        partial(_time, results.cells),
    )
    sections += [Section("Time", [seconds]), provenance(results)]
    return Page(manifest.about or "A simulation study", progress_line(results), sections)


def _failures(results: StudyResults) -> list[Block]:
    failures = results.failures()
    if failures.empty:
        return []
    return [
        Callout(
            f"Methods had {counted(failures.replicates.sum(), 'failure')}",
            "caution",
            "No failed replicate is replaced. A method's means are over those in which it "
            "worked, which may be the easier ones.",
        ),
        TableBlock(failures.nlargest(_MOST_ROWS, "replicates").sort_index(), labels=3),
    ]


def _time(cells: pd.DataFrame) -> "Figure":
    cells = cells[cells.method != REAL]
    figure, (axes,) = panels(height=0.9 + 0.24 * cells.scenario.nunique())
    dot_plots(figure, [axes], [cells.assign(mean=cells.seconds, mc_error=0.0)])
    axes.set_xlim(left=0)
    axes.set_xlabel("CPU seconds per replicate")
    return figure


def provenance(results: StudyResults) -> Section:
    """The software, and what the methods decided on their own."""
    manifest, notes = results.manifest, results.notes()
    software = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    blocks: list[Block] = [
        "summary.csv has every measure. manifest.json has the settings and the data's hash.",
        f"Software: {software}.",
    ]
    if len(notes):
        table = TableBlock(notes.nlargest(_MOST_ROWS, "replicates").sort_index(), labels=3)
        cut = f" (the commonest {_MOST_ROWS} of {len(notes):,})" * (len(notes) > _MOST_ROWS)
        blocks.append(Folded(f"What the methods decided on their own{cut}", [table]))
    return Section("Record", blocks)
