"""Normalization and matching of labels, and the order of visit and rating labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pybridge.base.errors import InputError, suggest
from pybridge.table.spec import Label

_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30.4375, "year": 365.25}
_UNITS = {
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], "hour"),
    **dict.fromkeys(["d", "day", "days"], "day"),
    **dict.fromkeys(["w", "wk", "wks", "week", "weeks"], "week"),
    **dict.fromkeys(["m", "mo", "mos", "mth", "month", "months"], "month"),
    **dict.fromkeys(["y", "yr", "yrs", "year", "years"], "year"),
}
_BEFORE = {"screening": -2e9, **dict.fromkeys(["baseline", "base", "bl", "pre"], -1e9)}
_YES = {"1", "true", "t", "yes", "y", "event", "dead", "died", "death", "deceased"}
_CONTROL = re.compile(
    r"placebo|control|sham|usual|standard|vehicle|wait|observation|untreated|comparator|"
    r"^(c|ctl|ctrl|pbo|tau|soc|obs|none|no (treatment|intervention|therapy))$"
)


def plain(value: Any) -> Label:
    """A cell as a Python value, with 3.0 as 3."""
    value = value.item() if hasattr(value, "item") else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def by_code(per_level: Sequence[Any] | np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each cell's number, from a number per level. It is NaN where the code is."""
    return np.array([*per_level, np.nan], float)[np.where(np.isnan(codes), -1, codes).astype(int)]


def key(label: Any) -> str:
    """A label's normal form, which ignores case, padding and a final full stop."""
    text = " ".join(unicodedata.normalize("NFKC", str(plain(label))).split())
    if len(text) == 2 and text[0].lower() == text[1].lower():
        return text  # AA, Aa and aa are three genotypes
    return text.casefold().removesuffix(".") or text


def as_number(label: Label) -> float | None:
    """The number that a label spells, if any."""
    try:
        return float({"true": 1, "false": 0}.get(key(label), label))
    except (ValueError, OverflowError):
        return None


def matcher(levels: Sequence[Label], codes: Sequence[float] = ()) -> Callable[[Any], int | None]:
    """A function that finds a label among `levels`: as spelled, by `key`, or else as a number.

    The last finds site `006` in a table that made it 6, and a value label by its stored code.
    """
    ranks = range(len(levels) - 1, -1, -1)
    exact = {str(levels[k]): k for k in ranks}
    loose = {key(levels[k]): k for k in ranks}
    numbers = {codes[k] if codes else as_number(levels[k]): k for k in ranks}
    numbers.pop(None, None)

    def find(label: Any) -> int | None:
        found = exact.get(str(plain(label)), loose.get(key(label)))
        return numbers.get(as_number(label)) if found is None else found

    return find


def code_of(label: Label, levels: Sequence[Label], codes: Sequence[float], where: str) -> int:
    """The rank among a column's levels of a label that the spec gives at `where`."""
    found = matcher(levels, codes)(label)
    if found is None:
        raise InputError(f"{where} names {label!r}, which no row has. {suggest(label, levels)}")
    return found


def words(label: Label) -> list[str]:
    """The runs of letters and of digits in a name, in lower case."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(label))
    return re.findall(r"[^\W\d_]+|\d+", text.casefold())


def means_yes(label: Label) -> bool:
    """Whether a flag's label plainly means that the thing happened."""
    return re.sub(r"^\d+[\W_]+(?=[a-z])", "", key(label)) in _YES


def is_control(arm: Label) -> bool:
    """Whether an arm is called placebo, control or the like."""
    return bool(_CONTROL.search(key(arm)))


def likely_control(arms: Sequence[Label]) -> int:
    """The arm that is called placebo, control or the like, or else the first."""
    return next((k for k, arm in enumerate(arms) if is_control(arm)), 0)


def visit_time(label: Label) -> tuple[str, float] | None:
    """A visit label's unit and time: `Week 2` is ("day", 14) and `V3` is ("v", 3).

    Screening and baseline have the unit "", and come before all else in any unit.
    """
    text = re.sub(r"_arm_\d+$| \(arm \d+: .*\)$", "", key(label))  # as REDCap ends an event's name
    if text in _BEFORE:
        return "", _BEFORE[text]
    numbers = re.findall(r"(?:(?<!\w)-)?\d+(?:\.\d+)?", text)
    if len(numbers) != 1:
        return None
    rest = words(text.replace(numbers[0], " "))
    units = [_UNITS[word] for word in rest if word in _UNITS]
    if len(units) == 1:
        return "day", float(numbers[0]) * _DAYS[units[0]]
    return " ".join(rest) or "#", float(numbers[0])


def in_time_order(visits: Sequence[Label]) -> list[Label] | None:
    """Visit labels from first to last, or None where they do not tell."""
    if not any(isinstance(visit, str) for visit in visits):
        return sorted(visits)
    moments = [found for found in map(visit_time, visits) if found]
    places = [place for _, place in moments]
    if len(set(places)) < len(visits) or len({scale for scale, _ in moments} - {""}) > 1:
        return None
    return [visits[k] for k in sorted(range(len(visits)), key=places.__getitem__)]


def in_rank_order(levels: Sequence[Label]) -> list[Label] | None:
    """Labels such as `1_mild` and `>2` by their leading numbers, if each has its own."""
    starts = [re.match(r"(?:([<≤])|([>≥]))?=? *(-?\d+(\.\d+)?)", str(level)) for level in levels]
    ranks = {
        (float(start[3]), bool(start[2]) - bool(start[1])): level
        for start, level in zip(starts, levels, strict=True)
        if start
    }
    return [ranks[rank] for rank in sorted(ranks)] if len(ranks) == len(levels) else None


def one_spelling(labels: list[Label], counts: np.ndarray, stated: tuple[Label, ...]) -> list[Label]:
    """Each label in its stated spelling, or else its commonest. Stated spellings stay apart."""
    groups: dict[str, list[int]] = defaultdict(list)
    for k, label in enumerate(labels):
        groups[key(label)].append(k)
    merged = list(labels)
    for group in groups.values():
        if len(group) > 1:
            best = max(group, key=lambda k: (labels[k] in stated, counts[k], -len(str(labels[k]))))
            for k in group:
                merged[k] = labels[k] if labels[k] in stated else labels[best]
    return merged
