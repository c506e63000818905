"""A column's diagnosis in plain words: what it resembles, why, and what to do."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pybridge.base.errors import listing
from pybridge.base.words import p_value, some
from pybridge.diagnostics.columns import ColumnDiagnosis
from pybridge.diagnostics.little import LittleTest
from pybridge.diagnostics.mechanism import TEST_LEVEL

RESEMBLES = {
    "MCAR": "looks missing completely at random (MCAR)",
    "MAR": "looks missing at random (MAR): its gaps depend on recorded values",
    "MNAR-unmeasured": "looks missing not at random (MNAR): its gaps depend on something "
    "unrecorded, or on the outcome",
    "MNAR-value": "looks missing not at random (MNAR): its gaps depend on its own value",
    "undetermined": "cannot be diagnosed",
}
MAR_IS_UNTESTABLE = (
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
    finding = RESEMBLES[column.mechanism.verdict]
    if column.reason:
        finding += f": {column.reason}"
    reasons = () if column.reason else tuple(_reasons(column))
    if alike:
        names = listing((one.variable.name for one in alike), 4)
        reasons = (f"The same holds for {names}, with nearly the same gaps.", *reasons)
    return Explanation(f"{column.variable.name} {finding}.", reasons, *_advice(column, randomized))


def undiagnosed_in_words(
    columns: Iterable[ColumnDiagnosis], randomized: bool
) -> Iterator[list[str]]:
    """The columns that have no verdict: a paragraph for each reason, with its advice."""
    names: dict[tuple[str, str], list[str]] = {}
    for column in columns:
        if column.reason:
            _, advice = _advice(column, randomized)
            names.setdefault((column.reason, advice), []).append(column.variable.name)
    for (reason, advice), alike in names.items():
        yield [f"{some(alike, 12)} {RESEMBLES['undetermined']}: {reason}.", advice]


def little_in_words(test: LittleTest) -> str:
    """Little's test in one line."""
    if test.reason:
        return f"Little's test cannot be made: {test.reason}."
    found = "evidence" if test.p < 0.05 else "no clear evidence"
    return (
        f"Little's test: χ² = {test.statistic:,.1f} on {test.df:,} df, p {p_value(test.p)}; "
        f"{found} against MCAR overall."
    )


def _reasons(column: ColumnDiagnosis) -> Iterator[str]:
    mechanism, outcome = column.mechanism, column.outcome
    if column.compared[0] < column.missing:
        yield (
            f"This concerns the {column.compared[0]:,} people with the gap who were seen at the "
            "visit before."
        )
    yield _recorded(column)
    if mechanism.verdict == "MCAR" and (hidden := 2 * column.null_difference) > _LARGE:
        yield f"With so few people, a difference of up to {hidden:.1f} SD could go unnoticed."
    if mechanism.verdict == "MCAR" and column.hotelling.p < TEST_LEVEL:
        yield (
            "Hotelling's test alone finds a difference. It also counts other columns' gaps, which "
            "can come together by chance, and overstates rare levels."
        )
    if column.auc > _NEARLY_DETERMINED:
        best = next(iter(column.importance))
        yield f"The gaps are nearly determined, most by {best} (AUC {column.auc:.2f}). " + (
            f"Check that {column.variable.name} could have been measured in these people: a "
            "value that cannot exist is not missing."
            if best in mechanism.strongest
            else "That suggests a monotone pattern, in which one gap brings another."
        )
    if column.jointly_missing:
        names = listing(column.jointly_missing, 4)
        yield f"It is not compared on {names}, whose gaps come with its own."
    p = f"(p {p_value(mechanism.outcome_p)})"
    if math.isnan(mechanism.outcome_p):
        yield f"Whether the gaps predict the outcome is untested: {outcome.adjusted.reason}."
    elif mechanism.outcome_p < TEST_LEVEL:
        yield f"Having a gap predicts {outcome.name} beyond the other columns {p}."
    elif mechanism.verdict == "MNAR-value":
        yield f"Given the other columns, having a gap weakly predicts {outcome.name} {p}."
    else:
        yield f"Given the other columns, having a gap does not clearly predict the outcome {p}."
    if mechanism.own_value and mechanism.verdict in ("MAR", "MNAR-value"):
        alone = "would also" if mechanism.verdict == "MAR" else "alone would"
        shift = ""
        if not math.isnan(mechanism.shift):
            side = "lower" if mechanism.shift < 0 else "higher"
            shift = f", with the missing values about {abs(mechanism.shift):.1f} SD {side}"
        yield f"Dependence on its own value {alone} explain these differences{shift}."


def _recorded(column: ColumnDiagnosis) -> str:
    mechanism = column.mechanism
    others = "earlier values" if column.variable.follow_up else "the arm or baseline"
    if mechanism.nonlinear:
        return (
            f"The means of {others} are alike, but a forest predicts the gaps from "
            f"{next(iter(column.importance))} (AUC {column.auc:.2f})."
        )
    if math.isnan(mechanism.recorded_p):
        return "No column that it could be compared on varies enough."
    p = f"(p {p_value(mechanism.recorded_p)})"
    if not mechanism.recorded_p < TEST_LEVEL:
        return f"People with a gap do not clearly differ in {others} {p}."
    sizes = column.differences
    most = [f"{name} ({_size(sizes[name])})" for name in mechanism.strongest if name in sizes]
    leading = f", most clearly in {', '.join(most[:3])}" if most else ""
    return f"People with a gap differ in {others} {p}{leading}."


def _size(difference: float) -> str:
    return "no overlap" if math.isinf(difference) else f"{abs(difference):.2f} SD"


def _advice(column: ColumnDiagnosis, randomized: bool) -> tuple[str, str]:
    verdict = column.mechanism.verdict
    if column.missing == column.people:
        return "", "Leave it out of the spec: no method can fill it."
    method = "mi_rf" if column.mechanism.nonlinear else "mi"
    use = (
        f"Use multiple imputation{' by forests' * column.mechanism.nonlinear} (--missing {method})"
    )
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
