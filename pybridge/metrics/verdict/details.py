"""One score in words, and the kinds of fault whose sentence only lists such details."""

from collections.abc import Callable

from pybridge.base.words import number, percent
from pybridge.metrics.score import GradedScore
from pybridge.metrics.verdict.titles import title

_COPIED = {
    "copied_histories": "all of a person's rows",
    "copied_table_rows": "single rows",
    "linked_table_rows": "rows that are equal or nearly so",
}


def against(score: GradedScore) -> str:
    """A score beside its yardstick."""
    return f"{score.value:.2f}, where a second sample gets {score.yardstick:.2f}"


def shares(score: GradedScore, other: str = "the real table") -> str:
    """A share beside that in the `other` table."""
    return f"{percent(score.value)}, against {percent(score.yardstick)} in {other}"


def changed(real: float, other: float) -> str:
    """A synthetic statistic beside the real one."""
    return f"{number(other, 2)} against a real {number(real, 2)}"


def shifted(sds: float) -> str:
    """A standardized mean difference."""
    return f"its mean is {abs(sds):.1f} SD too {'high' if sds > 0 else 'low'}"


def _percents(r: GradedScore) -> str:
    return f"{percent(r.value)} against {percent(r.yardstick)}"


def _event_rate(r: GradedScore) -> str:
    return f"{r.value:.2f} times the real rate" if r.metric == "event_rate" else shares(r)


def _course(r: GradedScore) -> str:
    return f"{r.value:.2f} times the real SD" if r.metric == "visit_sd_ratio" else shifted(r.value)


def _collapse(r: GradedScore) -> str:
    return f"{percent(1 - r.value)} have it, against {percent(1 - r.yardstick)} in the real table"


def _label(r: GradedScore) -> str:
    if r.metric == "lost_label":
        return f"one that {percent(r.value)} of real people have is gone"
    return f"{percent(r.value)} have one that no real person has"


def _impossible(r: GradedScore) -> str:
    how = "broken by" if r.metric == "broken_rule" else f"{title(r.metric).lower()},"
    return f"{how} {percent(r.value)}"


# Per kind: how its sentence opens, and what follows each subject in brackets.
LISTED: dict[str, tuple[str, Callable[[GradedScore], str]]] = {
    "layout": ("Its layout is not the real one:", lambda r: title(r.metric).split(maxsplit=2)[2]),
    "keys": ("Keys are broken:", lambda r: f"{title(r.metric).lower()}: {r.value:,.0f}"),
    "links": (
        "Its rows break rules that the real ones keep:",
        lambda r: f"broken for {percent(r.value)} of people",
    ),
    "event_rates": ("Events are more or less frequent:", _event_rate),
    "course": ("A parameter takes another course:", _course),
    "collapse": ("A column has collapsed to one value:", _collapse),
    "arm_difference": (
        "The arms differ otherwise than the real ones in",
        lambda r: f"correlation with the arm {changed(r.yardstick, r.value)}",
    ),
    "survival": (
        "Survival curves differ:",
        lambda r: f"at one time, those without the event are {shares(r)}",
    ),
    "levels": ("Labels differ:", _label),
    "missing": ("The share missing differs from the real table's:", _percents),
    "impossible": ("Some values could not occur in the real trial:", _impossible),
    "copied_tables": (
        "Tables repeat what only one real person has:",
        lambda r: f"{_COPIED[r.metric]}: {shares(r, 'a second sample')}",
    ),
    "ids": ("It holds real participants' ids:", lambda r: f"{percent(r.value)} of its values"),
    "unique_values": ("Values that only one real person has recur more than by chance:", _percents),
}
