"""The page of a study of any kind. The module study_KIND, if there is one, is the kind's `View`."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from pybridge.base.words import counted
from pybridge.report.page import Block, Callout, Folded, Page, Picture, Section, TableBlock
from pybridge.report.study_figures import dots, with_error
from pybridge.report.style import panels
from pybridge.study.design import REAL
from pybridge.study.summaries import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 200  # of a table on the page


def _every_measure(summary: pd.DataFrame) -> pd.DataFrame:
    words = summary.comparison + " " + summary.metric + " " + summary.variable
    return summary.assign(label=words.str.strip())


class View(NamedTuple):
    """How a kind of study shows its summary. Its module defines any of these functions."""

    # The rows that matter most, with a `label`.
    headline: Callable[[pd.DataFrame], pd.DataFrame] = _every_measure
    overview: Callable[[pd.DataFrame], list[Block]] = lambda summary: []
    # Given a scenario's name and its rows of the summary.
    scenario: Callable[[Results, str, pd.DataFrame], list[Block]] = lambda *_: []


def _view(kind: str) -> View:
    name = f"{__name__}_{kind}"
    found = vars(import_module(name)) if kind.isidentifier() and find_spec(name) else {}
    return View(**{part: found[part] for part in View._fields if part in found})


def main_means(results: Results, errors: bool = False) -> pd.DataFrame:
    """A row per scenario and method, and a column per main measure."""
    rows = _view(results.manifest.kind).headline(results.summary())
    rows = rows.assign(shown=with_error(rows) if errors else rows["mean"])
    wide = rows.pivot(index=["scenario", "method"], columns="label", values="shown")
    cells = results.cells[["scenario", "method"]]
    return cells.join(wide[list(rows.label.unique())], on=["scenario", "method"])


def study_page(results: Results, subtitle: str, scenarios: Sequence[str]) -> Page:
    """The overview of every scenario, and a section for each of `scenarios`."""
    manifest, summary = results.manifest, results.summary()
    view = _view(manifest.kind)
    means = main_means(results, errors=True).set_index(["scenario", "method"])
    sections = [Section("Overview", [*_failures(results), *view.overview(summary)])]
    for name in scenarios:
        about = manifest.scenarios[name].about
        own = means.loc[name].T.dropna(how="all").head(_MOST_ROWS)
        table = TableBlock(
            own.rename_axis(index="measure", columns=None).reset_index(allow_duplicates=True),
            f"Means of {counted(results.counts[name], 'replicate')}, with Monte Carlo errors in "
            "brackets.",
        )
        blocks = view.scenario(results, name, summary[summary.scenario == name])
        sections.append(Section(name, [*([about] if about else []), table, *blocks]))
    seconds = Picture(
        "time",
        "CPU seconds per replicate, less the work that is done once. Work that a replicate's "
        "methods share counts for the first of them.",
        partial(_time, results.cells),
    )
    sections += [Section("Time", [seconds]), record(results)]
    return Page(manifest.about or "A simulation study", subtitle, sections)


def _failures(results: Results) -> list[Block]:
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
    dots(figure, [axes], [cells.assign(mean=cells.seconds, mc_error=0.0)])
    axes.set_xlim(left=0)
    axes.set_xlabel("CPU seconds per replicate")
    return figure


def record(results: Results) -> Section:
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
