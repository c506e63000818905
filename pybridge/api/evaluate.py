"""Scoring a synthetic trial, from any generator, against the real one."""

import datetime
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import msgspec
import pandas as pd
from threadpoolctl import threadpool_limits

from pybridge.base import seeds
from pybridge.base.errors import InputError, choose
from pybridge.base.notes import Note
from pybridge.base.results import Result
from pybridge.base.words import number
from pybridge.engines import get_engine
from pybridge.metrics.assessment import Assessment, assess
from pybridge.metrics.provenance import Provenance, likely_generator, table_sources
from pybridge.metrics.registry import ScoreFunction, similarity_metrics
from pybridge.metrics.score import ALL
from pybridge.metrics.utility.analyses import AnalysisChoices
from pybridge.metrics.verdict.sentences import Sentences, interval_texts
from pybridge.metrics.verdict.summary import compared_answers, verdict, worst_columns
from pybridge.metrics.verdict.titles import title
from pybridge.trial.align import align
from pybridge.trial.files import read_like
from pybridge.trial.trial import Trial

if TYPE_CHECKING:
    from pybridge.report.page import Page

T = TypeVar("T")
Table: TypeAlias = pd.DataFrame | Trial | str | Path
_FEWEST_PEOPLE, _MOST_PRINTED = 6, 24
_COLUMNS = ["comparison", "metric", "variable", "value", "yardstick", "limit", "flag", "reason"]


class Evaluation(Result):
    """The scores of a synthetic trial, a verdict on them, and a report.

    What it prints, saves and converts to holds no participant's row, extreme value or rare label.
    """

    def __init__(
        self,
        assessment: Assessment,
        seed: int,
        sources: tuple[Path, ...],
        provenance: Provenance,
        notes: Iterable[Note],
    ) -> None:
        self._assessment, self._sources, self.seed = assessment, sources, seed
        self.verdict, self.provenance = verdict(assessment), provenance
        self.notes = (*notes, *assessment.notes())

    def headline(self) -> str:
        lines = []
        for answer in (self.verdict.fidelity, self.verdict.disclosure):
            lines += [answer.heading, *([f"  {answer.text}"] if answer.text else [])]
            lines += [f"  - {finding.text}" for finding in answer.findings]
        lines.append(f"  Tested: {'; '.join(self.verdict.tested)}.")
        lines.append(f"  Not tested: {'; '.join(self.verdict.not_tested)}.")
        return "\n".join(lines)

    def answers(self) -> pd.DataFrame:
        """A row per analysis and contrast, with the `real_` and `synthetic_` results."""
        rows = msgspec.to_builtins([pair.to_dict() for pair in self._assessment.answers])
        return pd.json_normalize(rows, sep="_")

    def risks(self) -> pd.DataFrame:
        """A row per attack, with its baseline, and the risk with its 95% interval."""
        return pd.DataFrame(msgspec.to_builtins(self._assessment.risks))

    def to_frame(self) -> pd.DataFrame:
        """Every score, with a second real sample's as its `yardstick`."""
        rows = [[getattr(r, name) for name in _COLUMNS] for r in self._assessment.readings]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def summary(self) -> pd.DataFrame:
        rows = [
            (title(r.metric), f"{r.value:.3f}", f"{r.yardstick:.3f}".replace("nan", ""), r.flag)
            for r in self._assessment.key_readings()
        ]
        return pd.DataFrame(rows, columns=["score", "synthetic", "second sample", "flag"])

    def __repr__(self) -> str:
        headline, rest = self.headline(), super().__repr__()
        answers = self._main_answers()
        table = "" if answers.empty else f"\n\n{answers.to_string(index=False)}"
        return headline + table + rest.removeprefix(headline)

    def _main_answers(self) -> pd.DataFrame:
        words = Sentences(self._assessment)
        rows = [
            (
                words.spoken(pair.outcome),
                f"{words.contrast(pair)}, {pair.analysis}",
                *interval_texts(pair),
                number(pair.difference, 2),
            )
            for pair in compared_answers(self._assessment)[0][-_MOST_PRINTED:]
        ]
        return pd.DataFrame(rows, columns=["outcome", "analysis", "real", "synthetic", "SEs apart"])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "verdict": self.verdict,
            "answers": [pair.to_dict() for pair in self._assessment.answers],
            "risks": self._assessment.risks,
            "worst_columns": [column for column, _ in worst_columns(self._assessment)[:5]],
            "provenance": self.provenance,
            "seed": self.seed,
        }

    def score(self, metric: str, variable: str = ALL, comparison: str = "observed") -> float:
        """One score, such as `score("detection_auc")` or `score("ks_complement", "age")`."""
        every = [r for r in self._assessment.readings if r.comparison == comparison]
        choose("metric", metric, {r.metric: r for r in every})
        return choose(
            "variable", variable, {r.variable: r.value for r in every if r.metric == metric}
        )

    def save(self, path: str | Path) -> Path:
        """Write the report: one HTML file that opens offline."""
        return self._page.save(path, self._sources)

    def save_figures(self, folder: str | Path, format: str = "svg") -> list[Path]:
        """Write the report's figures into a folder, as "svg" or "pdf"."""
        return self._page.save_figures(folder, format)

    @cached_property
    def _page(self) -> "Page":
        from pybridge.report.evaluation import evaluation_page

        return evaluation_page(
            self._assessment, self.verdict, self.provenance, self.notes, self.seed
        )


def evaluate(
    trial: Trial,
    synthetic: Table,
    *,
    outcome: str | None = None,
    adjust: bool | str | Sequence[str] | None = None,
    subgroups: str | Sequence[str] = (),
    formulas: str | Sequence[str] = (),
    scores: str | ScoreFunction | Sequence[str | ScoreFunction] = (),
    generator: str | None = None,
    holdout: Table | None = None,
    real_complete: Table | None = None,
    synthetic_complete: Table | None = None,
    engine: str = "python",
    seed: int | None = 0,
) -> Evaluation:
    """Score a synthetic table, or the file that holds one, against the real trial.

    The same analyses are run on both. `outcome` and `adjust` are those of `estimate_effects`, and
    `subgroups` and `formulas` add to the spec's [analysis]. `generator` says on the report what
    made the table. `holdout` is real people whom the generator never saw. Where both tables are
    also known before their gaps, as in a simulation, those are compared too. The seed sets the
    random splits. See docs/evaluate.md.
    """
    if not isinstance(trial, Trial):
        raise InputError("Give the real trial as a Trial: see pybridge.read_trial.")
    if (real_complete is None) != (synthetic_complete is None):
        raise InputError("Complete is compared with complete. Give both tables, or neither.")
    seed, fitter = seeds.settle(seed), get_engine(engine)
    metrics = similarity_metrics(
        [scores] if isinstance(scores, str) or callable(scores) else scores
    )
    given = {
        "synthetic": synthetic,
        "held-out": holdout,
        "complete real": real_complete,
        "complete synthetic": synthetic_complete,
    }
    trial.require_fixed_arm("an evaluation")
    read = {
        what: read_like(t, trial, "synthetic" in what) if isinstance(t, str | Path) else t
        for what, t in given.items()
        if t is not None
    }
    paths = {what: Path(t) for what, t in given.items() if isinstance(t, str | Path)}
    real, tables = _aligned(trial, read, paths)
    plan = AnalysisChoices(outcome, _listed(adjust), _listed(subgroups), _listed(formulas))
    complete = None
    if real_complete is not None:
        complete = tables["complete real"], tables["complete synthetic"]
    with threadpool_limits(1):  # the products are small, and more threads only spin
        made, held_out = tables["synthetic"], tables.get("held-out")
        found = assess(
            real, made, read["synthetic"], plan, metrics, fitter, seed, held_out, complete
        )
    origins = {"real": trial.sources}
    origins |= {what: (paths[what],) if what in paths else t.sources for what, t in tables.items()}
    files = [
        source
        for what, table in {"real": trial, **tables}.items()
        for source in table_sources(what, table, origins[what])
    ]
    generator = generator or likely_generator(real, read["synthetic"])
    provenance = Provenance(tuple(dict.fromkeys(files)), datetime.date.today(), generator)
    notes = [  # of the tables that were read here
        Note(f"{what} table", note.column, note.message)
        for what, table in tables.items()
        if not isinstance(given[what], Trial)
        for note in table.notes
    ]
    return Evaluation(found, seed, sum(origins.values(), ()), provenance, notes)


def _listed(names: T) -> T | list[str]:
    return [names] if isinstance(names, str) else names


def _aligned(
    real: Trial, given: dict[str, pd.DataFrame | Trial], paths: dict[str, Path]
) -> tuple[Trial, dict[str, Trial]]:
    """All of the tables in one encoding."""
    tables = {}
    for what, table in given.items():
        try:
            real, tables[what] = align(real, table)
        except InputError as error:
            source = paths.get(what, f"The {what} table")
            problem = str(error).removeprefix("The other table: ")
            raise InputError(f"{source}: {problem}") from None
    for what, aligned in {"real": real, **tables}.items():
        if len(aligned) < _FEWEST_PEOPLE:
            raise InputError(
                f"The {what} table has {len(aligned)} people. Scores need {_FEWEST_PEOPLE}."
            )
    return real, {what: align(real, table)[1] for what, table in tables.items()}
