"""Tables of scores, each beside what a second real sample would get."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pybridge.base.words import some
from pybridge.metrics.assessment import Assessment
from pybridge.metrics.score import ALL, GradedScore
from pybridge.metrics.verdict.titles import (
    score_label,
    subject_label,
    title,
)
from pybridge.report.page import Block, Folded, TableBlock

_MOST_SUBJECTS = 30  # of one score
_HEADINGS = ["Synthetic", "Second sample", "Limit", "Flag"]


def score_table(
    found: Assessment,
    scores: Iterable[GradedScore],
    caption: str = "",
    columns: Sequence[str] = (),
) -> TableBlock:
    """Scores beside their yardsticks and limits."""
    listed = [score for score in scores if not score.reason]
    rows = [(score_label(found.real, r), r.value, r.yardstick, r.limit, r.flag) for r in listed]
    frame = pd.DataFrame(rows, columns=["Score", *_HEADINGS])
    if columns:
        frame.insert(0, "Column", list(columns))
    if not any(score.flag for score in listed):
        frame = frame.drop(columns="Flag")
    marked = {at for at, score in enumerate(listed) if score.flag}
    return TableBlock(frame, caption, labels=1 + bool(columns), marked=marked)


def score_blocks(found: Assessment, worst: list[tuple[str, GradedScore]]) -> list[Block]:
    """The worst columns and the main scores, and then all the others."""
    return _main_scores(found, worst) + _all_scores(found)


def _main_scores(found: Assessment, worst: list[tuple[str, GradedScore]]) -> list[Block]:
    count, real = int(np.clip(sum(bool(score.flag) for _, score in worst), 3, 10)), found.real
    columns = [real.labels[real.schema.index(name)] for name, _ in worst[:count]]
    scores = [score for _, score in worst[:count]]
    return [
        "“Second sample” is what another real trial of the synthetic one's size would score. A "
        "score is flagged past its limit: there it is beyond chance, given how many are looked "
        "at, and also far enough off to matter.",
        score_table(found, scores, "The worst columns, each with its worst score.", columns),
        score_table(
            found, found.key_scores(), "The main scores. The first are 1 for equal tables."
        ),
    ]


def _all_scores(found: Assessment) -> list[Block]:
    metrics: dict[tuple[str, str], list[GradedScore]] = {}
    failed: dict[tuple[str, str], list[str]] = {}
    for r in found.scores:
        if r.reason:
            failed.setdefault((title(r.metric), r.reason), []).append(subject_label(found.real, r))
        else:
            metrics.setdefault((r.comparison, r.metric), []).append(r)
    listed = []
    for scores in metrics.values():
        listed += sorted(scores, key=lambda r: (r.variable != ALL, -r.excess))[:_MOST_SUBJECTS]
    caption = f"Each score's {_MOST_SUBJECTS} worst subjects. The JSON has them all."
    blocks: list[Block] = [Folded("By column and pair", [score_table(found, listed, caption)])]
    rows = [(metric, some(names, 6), reason) for (metric, reason), names in failed.items()]
    if rows:
        frame = pd.DataFrame(rows, columns=["Score", "Of", "Reason"])
        blocks.append(TableBlock(frame, "Not computable, and so in no average.", labels=3))
    return blocks
