"""From the flagged scores to plain words: can the table stand in, and does it give anyone away."""

import math
from collections.abc import Iterable

import msgspec

from pybridge.metrics.assessment import Assessment
from pybridge.metrics.score import Flag, Reading, grade
from pybridge.metrics.titles import DISCLOSURE
from pybridge.metrics.wording import WORDING, Words

_SMALL = 100  # people; below it, the verdict says how little it can see


class Finding(msgspec.Struct, frozen=True):
    """One kind of fault, and the columns that have it."""

    kind: str
    flag: Flag
    text: str
    columns: tuple[str, ...]


class Answer(msgspec.Struct, frozen=True):
    """The answer to one question. Its flag is the worst of its findings'."""

    flag: Flag
    heading: str
    text: str
    findings: tuple[Finding, ...]


class Verdict(msgspec.Struct, frozen=True):
    """Whether the synthetic table can stand in for the real one, and whether it repeats it."""

    fidelity: Answer
    disclosure: Answer


def verdict(assessment: Assessment) -> Verdict:
    """Put the flagged readings into words, the serious ones first."""
    words = Words(assessment)
    findings: dict[bool, list[Finding]] = {False: [], True: []}
    for (kind, comparison), readings in words.flagged().items():
        flag = _worst(reading.flag for reading in readings)
        text = WORDING.get(kind, Words.other)(words, readings)
        if comparison == "complete":
            text = f"Before gaps: {text[0].lower()}{text[1:]}"
        columns = tuple(dict.fromkeys(words.column(r) for r in readings if r.involves))
        findings[readings[0].metric in DISCLOSURE].append(Finding(kind, flag, text, columns))
    people = min(len(assessment.real), len(assessment.synthetic))
    small = f" With {people} people, only a gross difference can show." * (people < _SMALL)
    return Verdict(
        _answer(findings[False], _FIDELITY, small), _answer(findings[True], _DISCLOSURE, "")
    )


def worst_columns(assessment: Assessment) -> list[tuple[str, Reading]]:
    """Each column with its worst judged score, the furthest towards or past its limit first."""
    words = Words(assessment)
    worst: dict[str, Reading] = {}
    judged = [r for r in assessment.readings if r.involves and not math.isnan(r.limit + r.value)]
    for reading in sorted(judged, key=lambda r: (not r.flag, -r.excess)):
        if reading.metric not in DISCLOSURE:
            worst.setdefault(words.column(reading), reading)
    return list(worst.items())


_FIDELITY = {
    "": (
        "The synthetic table is as close as a second real sample would be.",
        "No score is further off than chance and a small margin allow.",
    ),
    "minor": (
        "The synthetic table is close to the real one, with small differences.",
        "It can stand in for it, except in an analysis that rests on these:",
    ),
    "serious": (
        "The synthetic table cannot stand in for the real one as it is.",
        "It differs by more than a second real sample would:",
    ),
}
_DISCLOSURE = {
    "": (
        "There is no sign that it gives a participant away.",
        "It repeats real rows and values, and comes near real people, no more than other real "
        "people would. That is a check for copying, and no formal guarantee.",
    ),
    "minor": (
        "Check before sharing: it comes nearer to real people than new people would.",
        "Whether that matters depends on who receives it:",
    ),
    "serious": ("Do not share it: it gives real participants away.", ""),
}


def _worst(flags: Iterable[Flag]) -> Flag:
    found = set(flags)
    return grade(bool(found), "serious" in found)


def _answer(findings: list[Finding], wording: dict[str, tuple[str, str]], caveat: str) -> Answer:
    flag = _worst(finding.flag for finding in findings)
    order = list(WORDING)
    findings.sort(key=lambda f: (f.flag != "serious", [*order, f.kind].index(f.kind)))
    heading, text = wording[flag]
    return Answer(flag, heading, text + caveat * (not flag), tuple(findings))
