"""A column's diagnosis in plain words: what it resembles, why, and what to do."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pybridge.base.errors import listing
from pybridge.base.words import p_value
from pybridge.diagnostics.columns import ColumnDiagnosis
from pybridge.diagnostics.mechanism import ALARM
from pybridge.diagnostics.multivariate import Little

RESEMBLES = {
    "MCAR": "looks missing completely at random (MCAR)",
    "MAR": "looks missing at random (MAR): its gaps depend on recorded values",
    "MNAR-unmeasured": "looks missing not at random (MNAR): its gaps depend on something "
    "unrecorded, or on the outcome",
    "MNAR-value": "looks missing not at random (MNAR): its gaps depend on its own value",
    "undetermined": "cannot be diagnosed",
}
UNKNOWABLE = (
    "No test on observed data can show that values are missing at random: gaps that depend on the "
    "unseen values can look just the same. A verdict names the simplest mechanism that fits, and a "
    "small table hides all but strong dependence. Weigh it with what you know of how the data "
    "were collected, and see how far the conclusion rests on it with a "
    "tipping-point analysis (pybridge estimate --tipping COLUMN)."
)
_NEARLY_DETERMINED = 0.9  # an AUC
_LARGE = 0.5  # a standardized difference


class Explanation(NamedTuple):
    """What the user reads about one column."""

    finding: str
    reasons: tuple[str, ...]
    method: str  # a value of `estimate --missing`; empty if no method applies
    advice: str


def explain(
    column: ColumnDiagnosis, randomized: bool, alike: Sequence[ColumnDiagnosis] = ()
) -> Explanation:
    """Put a column's diagnosis into words. It also speaks for the columns `alike`."""
    finding = RESEMBLES[column.evidence.verdict]
    if column.reason:
        finding += f": {column.reason}"
    reasons = () if column.reason else tuple(_reasons(column))
    if alike:
        names = listing((one.variable.name for one in alike), 4)
        reasons = (f"The same holds for {names}, with nearly the same gaps.", *reasons)
    return Explanation(f"{column.variable.name} {finding}.", reasons, *_advice(column, randomized))


def little_in_words(test: Little) -> str:
    """Little's test in one line."""
    if test.reason:
        return f"Little's test cannot be made: {test.reason}."
    found = "evidence" if test.p < 0.05 else "no clear evidence"
    return (
        f"Little's test: χ² = {test.statistic:,.1f} on {test.df:,} df, p {p_value(test.p)}; "
        f"{found} against MCAR overall."
    )


def _reasons(column: ColumnDiagnosis) -> Iterator[str]:
    evidence, prognosis = column.evidence, column.prognosis
    if column.compared[0] < column.missing:
        yield (
            f"This concerns the {column.compared[0]:,} people with the gap who were seen at the "
            "visit before."
        )
    yield _recorded(column)
    if evidence.verdict == "MCAR" and (hidden := 2 * column.noise) > _LARGE:
        yield f"With so few people, a difference of up to {hidden:.1f} SD could go unnoticed."
    if evidence.verdict == "MCAR" and column.hotelling.p < ALARM:
        yield (
            "Hotelling's test alone finds a difference. It also counts other columns' gaps, which "
            "can come together by chance, and overstates rare levels."
        )
    if column.auc > _NEARLY_DETERMINED:
        best = next(iter(column.importance))
        yield f"The gaps are nearly determined, most by {best} (AUC {column.auc:.2f}). " + (
            "Check that it applies to everyone: a value that cannot exist is not missing."
            if best in evidence.leaders
            else "That suggests a monotone pattern, in which one gap brings another."
        )
    if column.together:
        yield f"It is not compared on {listing(column.together, 4)}, whose gaps come with its own."
    p = f"(p {p_value(evidence.outcome_p)})"
    if math.isnan(evidence.outcome_p):
        yield f"Whether the gaps predict the outcome is untested: {prognosis.adjusted.reason}."
    elif evidence.outcome_p < ALARM:
        yield f"Having a gap predicts {prognosis.outcome} beyond the other columns {p}."
    elif evidence.verdict == "MNAR-value":
        yield f"Given the other columns, having a gap weakly predicts {prognosis.outcome} {p}."
    else:
        yield f"Given the other columns, having a gap does not clearly predict the outcome {p}."
    if evidence.own_value and evidence.verdict in ("MAR", "MNAR-value"):
        alone = "would also" if evidence.verdict == "MAR" else "alone would"
        shift = ""
        if not math.isnan(evidence.shift):
            side = "lower" if evidence.shift < 0 else "higher"
            shift = f", with the missing values about {abs(evidence.shift):.1f} SD {side}"
        yield f"Dependence on its own value {alone} explain these differences{shift}."


def _recorded(column: ColumnDiagnosis) -> str:
    evidence = column.evidence
    others = "earlier values" if column.variable.follow_up else "the arm or baseline"
    if evidence.curved:
        return (
            f"The means of {others} are alike, but a forest predicts the gaps from "
            f"{next(iter(column.importance))} (AUC {column.auc:.2f})."
        )
    if math.isnan(evidence.recorded_p):
        return "No column that it could be compared on varies enough."
    p = f"(p {p_value(evidence.recorded_p)})"
    if not evidence.recorded_p < ALARM:
        return f"People with a gap do not clearly differ in {others} {p}."
    sizes = column.differences
    most = [f"{name} ({_size(sizes[name])})" for name in evidence.leaders if name in sizes]
    leading = f", most clearly in {', '.join(most[:3])}" if most else ""
    return f"People with a gap differ in {others} {p}{leading}."


def _size(difference: float) -> str:
    return "no overlap" if math.isinf(difference) else f"{abs(difference):.2f} SD"


def _advice(column: ColumnDiagnosis, randomized: bool) -> tuple[str, str]:
    verdict = column.evidence.verdict
    if column.missing == column.people:
        return "", "Leave it out of the spec: no method can fill it."
    method = "mi_rf" if column.evidence.curved else "mi"
    use = f"Use multiple imputation{' by forests' * column.evidence.curved} (--missing {method})"
    if verdict == "undetermined":
        return method, f"{use}, which assumes less than dropping these people does."
    if column.variable.follow_up:
        return method, {
            "MCAR": f"{use}, and report a tipping-point analysis, as MNAR can look like this.",
            "MAR": f"{use}, not complete cases. Check it with weights (ipw), and report a "
            "tipping-point analysis, as MNAR can look like this.",
        }.get(verdict, f"{use}, and report a tipping-point analysis: every method may be biased.")
    if randomized:
        return method, (
            f"{use}, or an indicator. If it precedes randomization, its gaps cannot bias "
            "the comparison of arms so long as nobody is dropped for them."
        )
    if verdict == "MNAR-value":
        return "complete_cases", (
            "Use complete cases (--missing complete_cases), which stay unbiased in a model that "
            "adjusts for it. Imputation does not: give it a tipping-point analysis."
        )
    return method, {
        "MCAR": f"{use}. Complete cases are unbiased if it is MCAR, but less precise.",
        "MAR": f"{use}. Avoid the indicator, which leaves confounding.",
    }.get(
        verdict,
        f"{use}, and report a tipping-point analysis. If the cause is also a confounder, no "
        "method removes its bias: look for a column that stands in for it.",
    )
