"""The report of `pybridge evaluate`: the verdict, the answers, and then the other evidence."""

import textwrap
from collections.abc import Sequence
from functools import partial

import pandas as pd
from msgspec.structs import replace

from pybridge.base.notes import Note
from pybridge.metrics.assessment import Assessment
from pybridge.metrics.descriptive.distributions import correlated_variables
from pybridge.metrics.measurements import measurements
from pybridge.metrics.provenance import Provenance
from pybridge.metrics.rare import common_arms
from pybridge.metrics.similarity.pca import principal_components
from pybridge.metrics.verdict.faults import KINDS
from pybridge.metrics.verdict.sentences import Sentences
from pybridge.metrics.verdict.summary import Conclusion, Verdict, worst_columns
from pybridge.metrics.verdict.titles import (
    RULES,
)
from pybridge.report import distribution_figures, follow_up_figures
from pybridge.report.evaluation.answers import answer_blocks
from pybridge.report.evaluation.disclosure import disclosure_blocks
from pybridge.report.evaluation.scores import score_blocks, score_table
from pybridge.report.evaluation.table_one import LEGEND, tables_by_arm
from pybridge.report.page import Block, Callout, Folded, Page, Picture, Section, TableBlock, Tone
from pybridge.report.style import shorten

_TONES: dict[str, Tone] = {"": "good", "minor": "caution", "serious": "bad"}
_MOST_PANELS, _MOST_MEASUREMENTS, _MOST_ROWS = 24, 6, 30


def evaluation_page(
    found: Assessment, verdict: Verdict, provenance: Provenance, notes: Sequence[Note], seed: int
) -> Page:
    """The whole report. Its figures are drawn when it is saved."""
    schema, worst, sentences = found.real.schema, worst_columns(found), Sentences(found)
    ranked = list(
        dict.fromkeys([*(schema.index(name) for name, _ in worst), *range(len(schema.names))])
    )
    subtitle = (
        f"{len(found.synthetic):,} synthetic people against {len(found.real):,} real ones, in "
        f"{len(common_arms(found.real))} arms, on {len(schema.variables):,} variables."
    )
    sections = [
        Section("Files", _files(provenance, seed)),
        Section("Verdict", _verdict(verdict)),
        Section("Answers", answer_blocks(sentences, verdict.state)),
        Section("Disclosure", disclosure_blocks(found)),
        Section("Table 1", _table_one(found)),
        Section("Trajectories", _trajectories(found, ranked)),
        Section("Survival", _survival(found)),
        Section("Distributions", _distributions(found, ranked)),
        Section("Missing values", _missing_values(found)),
        Section("Correlations", _correlations(found, ranked)),
        Section("Components", _components(found)),
        Section("Scores", score_blocks(found, worst)),
    ]
    notes = [replace(note, column=sentences.spoken(note.column)) for note in notes]
    return Page("Can the synthetic trial stand in for the real one?", subtitle, sections, notes)


def _files(provenance: Provenance, seed: int) -> list[Block]:
    rows = [
        (
            source.role.capitalize(),
            source.name or "no file; the hash is of its values",
            source.sha256,
        )
        for source in provenance.files
    ]
    caption = (
        f"Evaluated on {provenance.date}, with seed {seed}. "
        f"Generator: {provenance.generator or 'not known'}."
    )
    return [TableBlock(pd.DataFrame(rows, columns=["Input", "File", "SHA-256"]), caption, labels=3)]


def _callout(conclusion: Conclusion, tone: Tone) -> Callout:
    return Callout(conclusion.heading, tone, conclusion.text, [f.text for f in conclusion.findings])


def _verdict(verdict: Verdict) -> list[Block]:
    """Only a table that gives the real answers gets a tick for its likeness."""
    fidelity, disclosure = verdict.fidelity, verdict.disclosure
    ticked = fidelity.flag or verdict.state == "same_answers"
    rows = [(use.use, use.supported.capitalize(), use.why) for use in verdict.uses]
    return [
        _callout(fidelity, _TONES[fidelity.flag] if ticked else "plain"),
        _callout(disclosure, _TONES[disclosure.flag]),
        TableBlock(pd.DataFrame(rows, columns=["Use", "Supported", "Why"]), labels=3),
        f"Disclosure was tested for {'; '.join(verdict.tested)}.",
        f"Not tested: {'; '.join(verdict.not_tested)}.",
    ]


def _table_one(found: Assessment) -> list[Block]:
    schema, by_arm = found.real.schema, partial(tables_by_arm, *found.winsorized)
    baseline, later = schema.having("baseline"), schema.having("visit", "outcome", "time", "event")
    shown, rest = (baseline or later)[:_MOST_ROWS], (baseline + later)
    rest = rest[len(shown) :][: 10 * _MOST_ROWS]
    blocks: list[Block] = [
        LEGEND,
        *by_arm(shown),
    ]
    return blocks + ([Folded(f"{len(rest)} more variables", by_arm(rest))] if rest else [])


def _of_all(shown: int, total: int, what: str = "variables") -> str:
    return f" These are the {shown} worst of {total:,} {what}." * (shown < total)


def _distributions(found: Assessment, ranked: list[int]) -> list[Block]:
    flagged = {r.involves[0] for r in found.of(*KINDS["distribution"]) if r.flag and r.involves}
    titles = {
        j: textwrap.fill(
            "▸ " * (j in flagged) + shorten(found.real.labels[j], 40),
            25,
            max_lines=2,
            placeholder="…",
        )
        for j in sorted(ranked[:_MOST_PANELS])
    }
    caption = (
        "The values that are present. A distribution that differs is marked ▸. Every bar holds "
        "three or more real people, and the outer bins include the tails."
    ) + _of_all(len(titles), len(ranked))
    draw = partial(distribution_figures.distributions, found.real, found.synthetic, titles)
    rules = sorted(found.of(*RULES), key=lambda r: -r.value)
    shown = [r for at, r in enumerate(rules) if r.value or at < _MOST_ROWS]
    about = "Shares of people who break a rule." + _of_all(len(shown), len(rules), "rules")
    broken = [score_table(found, shown, about)] if rules else []
    return [Picture("distributions", caption, draw), *broken]


def _trajectories(found: Assessment, ranked: list[int]) -> list[Block]:
    every = [
        m for m in measurements(found.real.schema) if len(m.visits) + (m.baseline is not None) > 1
    ]
    worst = sorted(every, key=lambda m: min(map(ranked.index, m.visits)))[:_MOST_MEASUREMENTS]
    if not (worst and common_arms(found.real)):
        return []
    caption = (
        "Means of the people seen at each visit, by arm, with 95% intervals. A mean that would "
        "tell of one or two people is left out."
    ) + _of_all(len(worst), len(every), "measurements")
    draw = partial(
        follow_up_figures.trajectories, *found.winsorized, sorted(worst, key=every.index)
    )
    return [Picture("trajectories", caption, draw)]


def _survival(found: Assessment) -> list[Block]:
    if not (found.real.schema.having("time") and common_arms(found.real)):
        return []
    caption = (
        "Kaplan–Meier estimates by arm, joined between round times that are three or more events "
        "apart, so that no one's time can be read off."
    )
    return [
        Picture(
            "survival",
            caption,
            partial(follow_up_figures.survival_curves, found.real, found.synthetic),
        )
    ]


def _missing_values(found: Assessment) -> list[Block]:
    if not found.of("missing_proportion"):
        return ["Neither table has a missing value."]
    tables = found.real, found.synthetic
    pairs = [r.involves for r in found.of("gap_dependence_score") if r.involves]
    drivers = partial(follow_up_figures.missingness_dependence, *tables, pairs)
    patterns = (
        "The commonest patterns of gaps. Those of under three real people are not drawn. A value "
        "that cannot exist, as after death, is not a gap."
    )
    return [
        Picture("gap patterns", patterns, partial(follow_up_figures.missingness_patterns, *tables)),
        Picture("gap dependence", "How much is missing, and what most goes with a gap.", drivers),
        score_table(found, found.of("pattern_score", "broken_dropout", "dropout_score")),
    ]


def _correlations(found: Assessment, ranked: list[int]) -> list[Block]:
    real = found.real
    usable = correlated_variables(real)
    every = [j for j in ranked if j in usable]
    if len(every) < 2:
        return []
    shown = sorted(every[:_MOST_ROWS])
    caption = "Spearman's correlations of the ordered variables, on the people who have both."
    draw = partial(distribution_figures.correlation_maps, real, found.synthetic, shown)
    return [Picture("correlations", caption + _of_all(len(shown), len(every)), draw)]


def _components(found: Assessment) -> list[Block]:
    ours, theirs = found.real[principal_components], found.synthetic[principal_components]
    if ours is None or theirs is None:
        return []
    caption = (
        "Principal components of the scaled numeric variables. Left: both tables on the real "
        "components, with lines around 25%, 55% and 85% of people, where enough people lie. "
        "Right: each table's own loadings, under the real and synthetic shares of variance."
    )
    draw = partial(distribution_figures.component_maps, found.real, found.synthetic, ours, theirs)
    return [Picture("components", caption, draw)]
