"""A sentence for each kind of fault that the flagged scores show."""

import math
from collections.abc import Iterable, Sequence

from pybridge.analysis.effects import ALL_ACTIVE
from pybridge.analysis.estimates import EffectEstimate
from pybridge.base.words import number, percent, some
from pybridge.metrics.assessment import Assessment
from pybridge.metrics.labels import visit_label
from pybridge.metrics.score import ALL, GradedScore
from pybridge.metrics.similarity.pairs import pearson, spearman
from pybridge.metrics.utility.agreement import AnswerPair
from pybridge.metrics.verdict.details import LISTED, against, changed, shares, shifted
from pybridge.metrics.verdict.faults import CORRELATIONS, KINDS
from pybridge.metrics.verdict.titles import score_label, subject_label, title, with_labels

_MOST_NAMED = 5
Scores = Sequence[GradedScore]


def decimals(error: float) -> int:
    """The decimals that give two digits of a standard error."""
    return min(max(0, 1 - math.floor(math.log10(error))), 8)


def interval_texts(pair: AnswerPair) -> tuple[str, str]:
    """The real and the synthetic estimate with their limits, to the same decimals."""
    known = [result for result in (pair.real, pair.synthetic) if not result.reason]
    digits = decimals(known[0].standard_error) if known else 0
    if known and pair.measure.ratio:
        digits = max(digits, 2, decimals(max(known[0].reported()[1], 1e-9)) - 1)

    def text(result: EffectEstimate) -> str:
        values = result.reported()
        estimate, lower, upper = (number(x, digits) if x < 1e15 else "∞" for x in values)
        return "not estimable" if result.reason else f"{estimate} ({lower} to {upper})"

    return text(pair.real), text(pair.synthetic)


def _some(parts: Iterable[str], most: int = _MOST_NAMED) -> str:
    return some(dict.fromkeys(parts), most, "; ")


class Sentences:
    """Words the faults. A kind is `LISTED`, or has a method that takes its scores, worst first."""

    def __init__(self, assessment: Assessment) -> None:
        self.assessment, self.real = assessment, assessment.real
        self.labels, self.faults = self.real.labels, assessment.faults
        names = self.real.schema.names
        self._labelled = [j for j, label in enumerate(self.labels) if label != names[j]]

    def sentence(self, kind: str, scores: Scores) -> str:
        """The finding in words."""
        if kind in LISTED:
            opening, detail = LISTED[kind]
            return f"{opening} {self._listed(scores, map(detail, scores))}."
        if kind in KINDS:
            return getattr(self, kind)(scores)
        return _some(f"{score_label(self.real, r)} is {against(r)}" for r in scores) + "."

    def spoken(self, text: str) -> str:
        """A text with every variable's name replaced by its label."""
        return with_labels(self.real, text, self._labelled)

    def visit(self, name: str) -> str:
        """A variable's visit in a long table, or else its label."""
        schema = self.real.schema
        return visit_label(schema, schema.variables[schema.index(name)]) or self.spoken(name)

    def contrast(self, pair: AnswerPair) -> str:
        """What is set against control, or a formula's term."""
        if pair.group == "formula":
            return self.spoken(pair.contrast)
        bare = pair.contrast == ALL_ACTIVE or not pair.contrast[:1].isdigit()
        return pair.contrast if bare else f"arm {pair.contrast}"

    def answer(self, pair: AnswerPair) -> str:
        """One analysis, with both of its results."""
        what = f"{pair.measure.label} of {self.spoken(pair.outcome)} for {self.contrast(pair)}"
        if pair.group == "formula":
            what = f"{pair.measure.label} of {self.contrast(pair)}"
        real, synthetic = interval_texts(pair)
        return f"the {what} ({pair.analysis}) is {synthetic}, against a real {real}"

    def _listed(self, scores: Scores, details: Iterable[str]) -> str:
        both = zip(scores, details, strict=True)
        return _some(f"{subject_label(self.real, r)} ({detail})" for r, detail in both)

    def unfilled(self, scores: Scores) -> str:
        return f"Columns that have real values are empty: {_some(r.variable for r in scores)}."

    def effect(self, scores: Scores) -> str:
        pairs = {(pair.comparison, pair.subject): pair for pair in self.assessment.answers}
        found = sorted((pairs[r.comparison, r.variable] for r in scores), key=_main_first)
        what = "The treatment effect" if found[0].group == "main" else "An analysis"
        return f"{what} differs: {_some(map(self.answer, found), 2)}."

    def randomization(self, scores: Scores) -> str:
        parts = [f"AUC {against(r)}" for r in scores if not r.involves]
        if columns := [subject_label(self.real, r) for r in scores if r.involves]:
            parts.insert(0, f"it goes with {_some(columns)}")
        if not self.real.schema.randomized:
            return f"The arm depends on baseline otherwise than in the real table: {parts[0]}."
        return f"The arm depends on baseline, so randomization is broken: {'. '.join(parts)}."

    def distribution(self, scores: Scores) -> str:
        shifts = {r.involves: r.value for r in self.assessment.of("mean_shift") if r.flag}
        details = (
            shifted(by)
            if r.comparison == "observed" and (by := shifts.get(r.involves))
            else f"off by {percent(1 - r.value)} of people, and a second sample by "
            f"{percent(1 - r.yardstick)}"
            for r in scores
        )
        return f"Distributions differ: {self._listed(scores, details)}."

    def spread(self, scores: Scores) -> str:
        whole = {r.involves for r in scores if r.metric == "sd_ratio"}
        said = {"change_sd_ratio": "the change ", "residual_sd_ratio": "the residuals of "}
        parts = [
            f"{said.get(r.metric, '')}{subject_label(self.real, r)} "
            f"({r.value:.2f} times the real SD)"
            for r in sorted(scores, key=lambda r: r.metric != "sd_ratio")
            if r.metric != "arm_sd_ratio" or r.involves not in whole
        ]
        return f"The spread differs: {_some(parts)}."

    def association(self, scores: Scores) -> str:
        partners: dict[int, dict[int, str]] = {}
        for r in sorted(scores, key=lambda r: r.metric not in CORRELATIONS):
            j = self.faults.variables_at_fault(r)[0]
            k, detail = sum(r.involves) - j, ""
            if r.metric in CORRELATIONS and r.comparison == "observed":
                matrix = pearson if r.metric == "pearson_score" else spearman
                both = (table[matrix][j, k] for table in (self.real, self.assessment.synthetic))
                detail = f", correlation {changed(*both)}"
            partners.setdefault(j, {}).setdefault(k, self.labels[k] + detail)
        parts = [
            f"{self.labels[j]} (with {_some(rest.values(), 2)})" for j, rest in partners.items()
        ]
        return f"Associations between columns are lost or changed: {_some(parts, 4)}."

    def nonlinear(self, scores: Scores) -> str:
        pairs = {frozenset(r.involves): r for r in scores[::-1]}
        worst = [r for r in scores if pairs[frozenset(r.involves)] is r]
        details = (f"its strength is {changed(r.yardstick, r.value)}" for r in worst)
        return (
            "A relation that is not a straight line is lost or changed: "
            f"{self._listed(worst, details)}."
        )

    def effect_modification(self, scores: Scores) -> str:
        parts = (subject_label(self.real, r) for r in scores)
        return f"The way that a relation differs between the arms has changed: {_some(parts)}."

    def overall(self, scores: Scores) -> str:
        parts = [f"{title(r.metric)} averages {against(r)}" for r in scores]
        return f"Many columns are a little off: {_some(parts)}."

    def gap_dependence(self, scores: Scores) -> str:
        parts = [
            " on ".join(self.labels[j] for j in r.involves)
            or f"{r.variable} on the value one visit before"
            for r in scores
        ]
        return (
            "The gaps depend on other things than the real ones do, or are missing completely "
            f"at random: {_some(parts)}."
        )

    def gap_patterns(self, scores: Scores) -> str:
        parts = [
            f"people return after a missed visit in {shares(r)}"
            if r.metric == "broken_dropout"
            else f"their score is {against(r)}"
            for r in scores
        ]
        return f"The patterns of gaps differ: {_some(parts)}."

    def coarse(self, scores: Scores) -> str:
        parts = [
            f"{subject_label(self.real, r) + ' has' if r.involves else 'whole rows have'} "
            f"{percent(r.value)} as many distinct values"
            for r in sorted(scores, key=lambda r: bool(r.involves))
        ]
        return f"Values repeat more than real ones do: {_some(parts)}."

    def precision(self, scores: Scores) -> str:
        variables = self.real.schema.variables
        worst = list({variables[r.involves[0]].column: r for r in scores[::-1]}.values())
        return f"The share of whole numbers differs: {self._listed(worst, map(shares, worst))}."

    def detection(self, scores: Scores) -> str:
        used = self.assessment.of("detection_importance")
        columns = [subject_label(self.real, r) for r in used if len(r.involves) == 1]
        pairs = [subject_label(self.real, r) for r in used if len(r.involves) == 2]
        return (
            f"A classifier can tell synthetic rows from real: its AUC is {against(scores[0])}. "
            f"It uses {some(columns, 4)}"
            + (f", and how these go together: {_some(pairs, 3)}." if pairs else ".")
        )

    def copies(self, scores: Scores) -> str:
        (copied,) = self.assessment.of("copied_rows")
        rows = round(copied.value * len(self.assessment.synthetic))
        are = "row is a copy of a real row" if rows == 1 else "rows are copies of real rows"
        return f"{rows:,} synthetic {are}: {shares(copied, 'a second sample')}."

    def disguised_copies(self, scores: Scores) -> str:
        (r,) = scores
        exact = r.value in (0, 1) or 0.001 <= r.value <= 0.999  # or `percent` gives a bound
        share = f"About {percent(r.value)}" if exact else percent(r.value).capitalize()
        text = f"{share} of rows match one real person far better than any other"
        if not r.involves:
            return f"{text}, as copies do."
        moved = some((self.labels[j] for j in r.involves), _MOST_NAMED)
        return f"{text}. They look like copies, with changes to {moved}."

    def unnamed_columns(self, scores: Scores) -> str:
        ordered = sorted(scores, key=lambda r: r.flag != "serious")
        parts = [
            r.variable + " (a different text for most people, as names are)" * (r.flag == "serious")
            for r in ordered
        ]
        return (
            "It has columns that the spec does not name, which may hold real data and were not "
            f"compared: {_some(parts)}. Remove them, or name them in the spec."
        )

    def unscored_rows(self, scores: Scores) -> str:
        return (
            f"Of its rows, {percent(scores[0].value)} fail the spec's filter or cannot be read. "
            "They may hold real data and were not tested. Remove them."
        )

    def rare_labels(self, scores: Scores) -> str:
        parts = (subject_label(self.real, r) for r in scores)
        return f"It repeats a label that only one real person has, in {_some(parts)}."

    def extreme_values(self, scores: Scores) -> str:
        parts = (subject_label(self.real, r) for r in scores)
        return f"It repeats a real person's extreme value, in {_some(parts)}."

    def risks(self, scores: Scores) -> str:
        parts = [
            f"{title(r.metric).lower()}"
            + f" of {subject_label(self.real, r)}" * (r.variable != ALL)
            + f" (risk {r.value:.2f})"
            for r in sorted(scores, key=lambda r: r.variable != ALL)
        ]
        return f"Attacks on participants succeed more often than their baseline: {_some(parts)}."

    def nearness(self, scores: Scores) -> str:
        parts = [
            f"{percent(r.value)} are "
            + (
                "very near a real one"
                if r.metric == "close_rows"
                else "nearer the real table than the holdout"
            )
            + f", against {percent(r.yardstick)} of new people"
            for r in scores
        ]
        return f"Synthetic rows lie too close to real people: {_some(parts)}."


def _main_first(pair: AnswerPair) -> tuple[bool, bool]:
    return pair.group != "main", pair.flag != "serious"
