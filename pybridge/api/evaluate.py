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
from pybridge.base.arguments import checked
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
_SYNTHETIC = ("synthetic", "complete synthetic")
_COLUMNS = ["comparison", "metric", "variable", "value", "yardstick", "limit", "flag", "reason"]


class Evaluation(Result):
    """The scores of a synthetic trial, a verdict on them and a report, as `evaluate` returns them.

    What it prints, saves and converts to holds no participant's row, extreme value or rare label.

    Attributes
    ----------
    verdict : Verdict
        Its `state`; the `flag` and `findings` of `fidelity` and of `disclosure`; the `uses` that
        are supported; and what was `tested` and `not_tested` of disclosure.
    provenance : Provenance
        The inputs' names and hashes, the generator and the date.
    seed : int
        Of the random splits.
    notes : tuple of Note
        Where a score rests on a part of the data.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=(200, 2)).round(2)
    >>> frame = pd.DataFrame(x, columns=["base", "y"]).assign(arm=[0, 1] * 100)
    >>> trial = pybridge.Trial(frame[:100], arm="arm", baseline=["base"], outcome="y")
    >>> result = pybridge.evaluate(trial, frame[:100])  # a copy
    >>> result.score("ks_complement", "base"), result.verdict.disclosure.flag
    (1.0, 'serious')
    >>> result.answers().difference.abs().max() < 1e-9
    np.True_
    >>> result.risks().metric[0]
    'singling_out_risk'
    >>> result.save("report.html").name
    'report.html'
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
        """List the analyses that were run on both tables.

        Returns
        -------
        DataFrame
            A row per analysis and contrast, with the `real_` and `synthetic_` results and their
            `difference` in real standard errors.
        """
        rows = msgspec.to_builtins([pair.to_dict() for pair in self._assessment.answers])
        return pd.json_normalize(rows, sep="_")

    def risks(self) -> pd.DataFrame:
        """List the disclosure risks from the simulated attacks.

        Returns
        -------
        DataFrame
            A row per attack: its `success`, its `baseline`, and the `risk` with its 95% limits.
        """
        return pd.DataFrame(msgspec.to_builtins(self._assessment.risks))

    def rules(self) -> pd.DataFrame:
        """Count the people who break each rule, stated or found.

        Returns
        -------
        DataFrame
            A row per `rule`: whether it was `stated`, and the counts in the `real` and the
            `synthetic` table. A long table has a rule once per visit.
        """
        rows = [
            (ours.subject, ours.stated, int(ours.broken.sum()), int(theirs.broken.sum()))
            for ours, theirs in self._assessment.rules
        ]
        return pd.DataFrame(rows, columns=["rule", "stated", "real", "synthetic"])

    def to_frame(self) -> pd.DataFrame:
        """List every score.

        Returns
        -------
        DataFrame
            A row per metric and variable: its `value`, a second real sample's as `yardstick`, the
            `limit` past which it gets a `flag`, and the `reason` if it cannot be computed.
        """
        rows = [[getattr(r, name) for name in _COLUMNS] for r in self._assessment.scores]
        return pd.DataFrame(rows, columns=_COLUMNS)

    def summary(self) -> pd.DataFrame:
        rows = [
            (title(r.metric), f"{r.value:.3f}", number(r.yardstick, 3), r.flag)
            for r in self._assessment.key_scores()
        ]
        return pd.DataFrame(rows, columns=["score", "synthetic", "second sample", "flag"])

    def _sections(self) -> list[str]:
        headline, *rest = super()._sections()
        answers = self._main_answers()
        return [headline, "" if answers.empty else answers.to_string(index=False), *rest]

    def _main_answers(self) -> pd.DataFrame:
        sentences = Sentences(self._assessment)
        rows = [
            (
                sentences.spoken(pair.outcome),
                f"{sentences.contrast(pair)}, {pair.analysis}",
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
            "rules": self.rules().to_dict("records"),
            "worst_columns": [column for column, _ in worst_columns(self._assessment)[:5]],
            "provenance": self.provenance,
            "seed": self.seed,
        }

    def score(self, metric: str, variable: str = ALL, comparison: str = "observed") -> float:
        """Look up one score.

        Parameters
        ----------
        metric : str
            Such as "detection_auc" or "ks_complement".
        variable : str, default "all"
            A variable, a pair as "a:b", or "all" for the whole table.
        comparison : {"observed", "complete"}
            The tables with their missing values, or the complete ones if those were given.

        Returns
        -------
        float
            NaN if it cannot be computed.
        """
        every = [r for r in self._assessment.scores if r.comparison == comparison]
        choose("metric", metric, {r.metric: r for r in every})
        return choose(
            "variable", variable, {r.variable: r.value for r in every if r.metric == metric}
        )

    @checked
    def save(self, path: str | Path) -> Path:
        """Write the report: one HTML file that opens offline.

        Parameters
        ----------
        path : str or Path
            A name that ends in .html.

        Returns
        -------
        Path
            The file.
        """
        return self._page.save(path, self._sources)

    @checked
    def save_figures(self, folder: str | Path, format: str = "svg") -> list[Path]:
        """Write each of the report's figures as a file.

        Parameters
        ----------
        folder : str or Path
            Where to write them.
        format : {"svg", "pdf"}
            Their format.

        Returns
        -------
        list of Path
            The files.
        """
        return self._page.save_figures(folder, format)

    @cached_property
    def _page(self) -> "Page":
        from pybridge.report.evaluation import evaluation_page

        return evaluation_page(
            self._assessment, self.verdict, self.provenance, self.notes, self.seed
        )


@checked
def evaluate(
    trial: Trial,
    synthetic: Table,
    *,
    outcome: str | None = None,
    adjust: bool | str | Sequence[str] | None = None,
    estimator: str | None = None,
    exposure: str | None = None,
    stratify: str | Sequence[str] = (),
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
    """Score a synthetic table, from any generator, against the real trial.

    It measures similarity, utility (the same analyses on both tables), validity and disclosure
    risk. Each score is set beside what a second real sample would get.
    See docs/reference/evaluate.md.

    Parameters
    ----------
    trial : Trial
        The real trial.
    synthetic : DataFrame, Trial, str or Path
        The synthetic table, or its file, in the real one's layout.
    outcome : str, optional
        The outcome of the main analysis. By default, the spec's.
    adjust : bool, str or list of str, optional
        Its covariates: True for all of baseline, False for none, or their names. By default those
        of the spec's [analysis], or else all of baseline.
    estimator : str, optional
        One of `estimate_effects`, to compare besides the usual regression and any MMRM. By default
        that of the spec's [analysis].
    exposure, stratify : optional
        Its time at risk, or its strata, as there.
    subgroups, formulas : str or list of str
        Further analyses, besides the spec's: columns, and formulas such as "y ~ arm * x".
    scores : function, str or list of them
        Further scores, besides the bundled, installed and registered ones. Each is a function
        ``f(real, synthetic)`` of two DataFrames that returns a number from 0 to 1, or a dict of
        such numbers by column, with 1 for equal tables.
    generator : str, optional
        What made the table, for the report to state.
    holdout : DataFrame, Trial, str or Path, optional
        Real people whom the generator never saw, as the baseline of distances and attacks.
    real_complete, synthetic_complete : DataFrame, Trial, str or Path, optional
        Both tables before any value went missing, as in a simulation. They are compared too.
    engine : {"python", "r"}
        What fits the analyses.
    seed : int or None, default 0
        Sets the random splits, so that a verdict repeats. None draws one.

    Returns
    -------
    Evaluation
        The scores, the verdict and the report.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=(200, 2)).round(2)
    >>> frame = pd.DataFrame(x, columns=["base", "y"]).assign(arm=[0, 1] * 100)
    >>> trial = pybridge.Trial(frame[:100], arm="arm", baseline=["base"], outcome="y")
    >>> def share_positive(real, synthetic):
    ...     return 1 - abs((real.y > 0).mean() - (synthetic.y > 0).mean())
    >>> result = pybridge.evaluate(trial, frame[100:], scores=[share_positive])
    >>> result.verdict.fidelity.flag, result.score("share_positive") > 0.8
    ('', True)
    """
    if (real_complete is None) != (synthetic_complete is None):
        raise InputError("Complete is compared with complete. Give both tables, or neither.")
    seed, chosen = seeds.settle(seed), get_engine(engine)
    metrics = similarity_metrics([scores] if callable(scores) else _listed(scores))
    given = {
        "synthetic": synthetic,
        "held-out": holdout,
        "complete real": real_complete,
        "complete synthetic": synthetic_complete,
    }
    trial.require_fixed_arm("an evaluation")
    read = {
        what: read_like(t, trial, what in _SYNTHETIC) if isinstance(t, str | Path) else t
        for what, t in given.items()
        if t is not None
    }
    paths = {what: Path(t) for what, t in given.items() if isinstance(t, str | Path)}
    real, tables = _aligned(trial.with_found_rules(), read, paths)
    analyses = AnalysisChoices(
        outcome,
        _listed(adjust),
        _listed(subgroups),
        _listed(formulas),
        estimator,
        exposure,
        _listed(stratify),
    )
    complete = None
    if real_complete is not None:
        complete = tables["complete real"], tables["complete synthetic"]
    with threadpool_limits(1):  # the products are small, and more threads only spin
        made, held_out = tables["synthetic"], tables.get("held-out")
        assessment = assess(
            real, made, read["synthetic"], analyses, metrics, chosen, seed, held_out, complete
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
    return Evaluation(assessment, seed, sum(origins.values(), ()), provenance, notes)


def _listed(names: T) -> T | list[str]:
    return [names] if isinstance(names, str) else names


def _aligned(
    real: Trial, given: dict[str, pd.DataFrame | Trial], paths: dict[str, Path]
) -> tuple[Trial, dict[str, Trial]]:
    """All of the tables in one encoding."""
    tables = {}
    for what, table in given.items():
        try:
            real, tables[what] = align(real, table, source="")
        except InputError as error:
            source = paths.get(what, f"The {what} table")
            raise InputError(f"{source}: {error}") from None
    for what, aligned in {"real": real, **tables}.items():
        if len(aligned) < _FEWEST_PEOPLE:
            raise InputError(
                f"The {what} table has {len(aligned)} people. Scores need {_FEWEST_PEOPLE}."
            )
    return real, {what: align(real, table)[1] for what, table in tables.items()}
