"""What `evaluate` returns: the scores, the verdict and the report."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.errors import choose
from pybridge.base.notes import Note
from pybridge.base.results import Result
from pybridge.base.words import number
from pybridge.metrics.assessment import Assessment
from pybridge.metrics.provenance import Provenance
from pybridge.metrics.score import ALL
from pybridge.metrics.verdict.sentences import Sentences, interval_texts
from pybridge.metrics.verdict.summary import compared_answers, verdict, worst_columns
from pybridge.metrics.verdict.titles import title

if TYPE_CHECKING:
    from pybridge.report.page import Page

FEWEST_PEOPLE = 6  # that are scored
_MOST_PRINTED = 24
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
        choose("comparison", comparison, {r.comparison: r for r in self._assessment.scores})
        every = [r for r in self._assessment.scores if r.comparison == comparison]
        choose("metric", metric, {r.metric: r for r in every})
        return choose(
            "variable", variable, {r.variable: r.value for r in every if r.metric == metric}
        )

    def page(self) -> "Page":
        """The report, which `save` and `save_figures` write."""
        return self._page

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
        from pybridge.report.evaluation.page import evaluation_page

        return evaluation_page(
            self._assessment, self.verdict, self.provenance, self.notes, self.seed
        )
