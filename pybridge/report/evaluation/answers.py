"""The same analyses on both tables, as forest plots and tables."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybridge.analysis.estimates import Measure
from pybridge.base.words import number, some
from pybridge.metrics.measurements import measurements
from pybridge.metrics.utility.agreement import AnswerPair
from pybridge.metrics.verdict.sentences import Sentences, decimals, interval_texts
from pybridge.metrics.verdict.summary import State
from pybridge.report.distribution_figures import SIDES
from pybridge.report.forest import forest, marks
from pybridge.report.page import Block, Callout, Folded, Picture, TableBlock
from pybridge.report.style import legend, panels, shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Pairs = Sequence[AnswerPair]
_MOST_PANELS, _MOST_ROWS, _LONGEST = 4, 24, 56
READING = (
    "SE is the standard error (of the logarithm, for a ratio). "
    "“SEs apart” is the synthetic estimate less the real one, in real standard errors: a "
    "second trial of the same size is typically 1.4 apart. The conclusion is the same if both, or "
    "neither, are significant at 5% in one direction."
)


def answer_blocks(words: Sentences, state: State) -> list[Block]:
    """The outcome's effect, and then subgroups, formulas and visits."""
    groups = _grouped(words.assessment.answers, lambda pair: pair.group)
    blocks: list[Block] = []
    if main := groups.get("main"):
        blocks += forests("effects", "The treatment effect in each table.", words, main)
        blocks += [table(words, main, READING), *_adjustments(words, main)]
    else:
        blocks.append(
            "No effect on an outcome was checked. Name one in the spec, or with --outcome."
        )
    if pairs := groups.get("subgroup"):
        blocks += forests("subgroups", "The effect within subgroups.", words, _adjusted(pairs))
        blocks.append(Folded("Subgroups, in numbers", [table(words, pairs)]))
    for text, pairs in _grouped(groups.get("formula", ()), lambda pair: pair.analysis).items():
        blocks.append(table(words, pairs, f"The regression {text}"))
    if pairs := groups.get("visit"):
        caption = "The difference from control at each visit, among the people seen then."
        blocks += forests("visits", caption, words, _adjusted(pairs))
        blocks.append(Folded("Visits, in numbers", [table(words, pairs)]))
    return [*blocks, how_to_analyse(words, state)]


def _grouped(pairs: Iterable[AnswerPair], key: Callable[[AnswerPair], Hashable]) -> dict:
    groups: dict[Hashable, list[AnswerPair]] = {}
    for pair in pairs:
        groups.setdefault(key(pair), []).append(pair)
    return groups


def _adjusted(pairs: Pairs) -> Pairs:
    """The adjusted analyses, or the unadjusted ones where the real table lacks some of those."""
    adjusted = [pair for pair in pairs if pair.adjusted_for]
    if adjusted and not any(pair.real.reason for pair in adjusted):
        return adjusted
    return [pair for pair in pairs if not pair.adjusted_for]


def _adjustments(words: Sentences, pairs: Pairs) -> list[str]:
    labels = dict(zip(words.real.schema.names, words.labels, strict=True))
    sets = dict.fromkeys(pair.adjusted_for for pair in pairs if pair.adjusted_for)
    said = [f"“Adjusted” is for {some((labels[name] for name in one), 20, '; ')}." for one in sets]
    return [" ".join(["Each analysis is of the people who have its values.", *said])]


def _outcome(words: Sentences, pair: AnswerPair) -> str:
    return words.spoken(pair.outcome) + ", before gaps" * (pair.comparison == "complete")


def forests(name: str, caption: str, words: Sentences, pairs: Pairs) -> list[Picture]:
    """A figure with a panel per outcome, if any has an estimate."""
    schema = words.real.schema
    series = {schema.names[j]: m.name for m in measurements(schema) for j in m.visits}

    def panel(pair: AnswerPair) -> tuple[str, Measure]:
        if pair.group == "visit" and pair.comparison == "observed":
            return series.get(pair.outcome) or _outcome(words, pair), pair.measure
        return _outcome(words, pair), pair.measure

    def row(pair: AnswerPair) -> str:
        visit = words.visit(pair.outcome) if pair.group == "visit" else ""
        return ", ".join(filter(None, [visit, words.contrast(pair), pair.analysis]))

    groups = _grouped((pair for pair in pairs if not pair.real.reason), panel)
    drawn = {
        key: [(row(pair), pair) for pair in part[-_MOST_ROWS:]]
        for key, part in list(groups.items())[:_MOST_PANELS]
    }
    caption += " Lines are 95% intervals, and the grey line marks no effect."
    if sum(map(len, drawn.values())) < sum(map(len, groups.values())):
        caption += " The table has more."
    return [Picture(name, caption, partial(_forests, drawn))] if drawn else []


def _forests(groups: dict[tuple[str, Measure], list[tuple[str, AnswerPair]]]) -> "Figure":
    heights = [0.3 * len(rows) for rows in groups.values()]
    height = sum(heights) / len(groups) + 0.75
    figure, grid = panels(len(groups), 1, height, height_ratios=heights)
    for axes, ((outcome, measure), rows) in zip(grid, groups.items(), strict=True):
        sides = zip(*((pair.real, pair.synthetic) for _, pair in rows), strict=True)
        intervals = [np.array([one.reported() for one in side]) for side in sides]
        if ratio := measure.ratio:
            intervals = [side.clip(1e-6, 1e6) for side in intervals]
        labels = [label for label, _ in rows]
        forest(axes, labels, dict(zip(SIDES, intervals, strict=True)), ratio=ratio, most=_LONGEST)
        axes.set_title(shorten(outcome, 70))
        axes.set_xlabel(f"{measure.label.capitalize()} against control")
    legend(figure, [(side, marks(k)) for k, side in enumerate(SIDES)])
    return figure


def _numbers(real: float, synthetic: float, more: int = 0) -> list[str]:
    """Two standard errors or SDs, to the same decimals."""
    known = [value for value in (real, synthetic) if value > 0]
    return [
        number(value, decimals(known[0]) + more) if known else "" for value in (real, synthetic)
    ]


def table(words: Sentences, pairs: Pairs, caption: str = "") -> TableBlock:
    """Its rows name the outcome if they differ in it."""
    residuals = any(not math.isnan(pair.residual_sds[0]) for pair in pairs)
    outcomes = dict.fromkeys(_outcome(words, pair) for pair in pairs)
    rows = []
    for pair in pairs:
        real, synthetic = pair.real, pair.synthetic
        label = [
            _outcome(words, pair) * (len(outcomes) > 1),
            words.contrast(pair),
            pair.analysis * (pair.group != "formula"),
        ]
        rows.append(
            [
                ", ".join(filter(None, label)),
                *interval_texts(pair),
                *_numbers(real.standard_error, synthetic.standard_error),
                *_numbers(*pair.residual_sds, 1) * residuals,
                number(pair.difference, 2),
                {None: "", True: "same", False: "differs"}[pair.same_conclusion],
            ]
        )
    measures = " or ".join(dict.fromkeys(pair.measure.label for pair in pairs)).capitalize()
    parts = [f"{measures} (95% interval)", "SE", *["Residual SD"] * residuals]
    sides = [(part, side) for part in parts for side in ("Real", "Synth.")]
    columns = [("", "Analysis"), *sides, ("", "SEs apart"), ("", "Conclusion")]
    frame = pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples(columns))
    if len(outcomes) == 1:
        caption = f"Outcome: {_outcome(words, pairs[0])}. {caption}"
    return TableBlock(frame, caption, marked={at for at, pair in enumerate(pairs) if pair.flag})


def how_to_analyse(words: Sentences, state: State) -> Callout:
    """What to do with the standard errors of an analysis of the synthetic table."""
    sizes = len(words.assessment.synthetic) / len(words.real)
    plain = (
        "its estimates carry the real trial's sampling error and its own, so ordinary intervals "
        f"are too narrow. Multiply each standard error by {math.sqrt(1 + sizes):.2f}, which is "
        "√(1 + synthetic people / real people), before forming an interval or a p-value."
    )
    text = f"If it is a plain draw from a model of the trial, {plain}"
    if state == "same_answers":
        own = "as they are" if abs(sizes - 1) < 0.01 else f"multiplied by {math.sqrt(sizes):.2f}"
        text = (
            f"For the analyses above, take its standard errors {own}. For any other, treat it as a "
            f"plain draw from a model of the trial: {plain}"
        )
    return Callout("How to analyse this table", "plain", text)
