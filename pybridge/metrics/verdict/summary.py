"""The verdict: whether the synthetic table can stand in, and whether it discloses anyone."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
import numpy as np

from pybridge.base.words import counted
from pybridge.metrics.assessment import Assessment
from pybridge.metrics.score import Flag, GradedScore
from pybridge.metrics.utility.agreement import CLOSE, AnswerPair
from pybridge.metrics.verdict.faults import KINDS
from pybridge.metrics.verdict.sentences import Sentences
from pybridge.metrics.verdict.titles import DISCLOSURE
from pybridge.metrics.verdict.uses import (
    Use,
    disclosure_coverage,
    rare_label_remark,
    supported_uses,
)

State = Literal["same_answers", "same_population", "differs", "no_effect_checked"]
_SMALL = 100  # people; below it, the verdict says how little it can see
# In real standard errors, as a root mean square. A second sample's is 1.41.
_CLOSE_OTHERS = {"subgroup": 0.75, "formula": 0.75, "visit": 1.0, "other": 1.0}


class Fault(msgspec.Struct, frozen=True):
    """One kind of fault, and the columns that have it."""

    kind: str
    flag: Flag
    text: str
    columns: tuple[str, ...]


class Conclusion(msgspec.Struct, frozen=True):
    """The conclusion on fidelity or on disclosure. Its flag is the worst of its findings'."""

    flag: Flag
    heading: str
    text: str
    findings: tuple[Fault, ...]


class Verdict(msgspec.Struct, frozen=True):
    """Whether the synthetic table can stand in for the real one, and whether it repeats it."""

    fidelity: Conclusion
    disclosure: Conclusion
    state: State
    uses: tuple[Use, ...]
    tested: tuple[str, ...]  # of disclosure
    not_tested: tuple[str, ...]


def verdict(assessment: Assessment) -> Verdict:
    """Put the flagged scores into words, the serious ones first."""
    wording = Sentences(assessment)
    faults: list[Fault] = []
    disclosures: list[Fault] = []
    for (kind, comparison), scores in wording.faults.by_kind().items():
        text = wording.sentence(kind, scores)
        if comparison == "complete":
            text = f"Before gaps: {text[0].lower()}{text[1:]}"
        finding = Fault(kind, _worst(scores), text, _columns(wording, kind, scores))
        (disclosures if scores[0].metric in DISCLOSURE else faults).append(finding)
    for findings in (faults, disclosures):
        findings.sort(key=lambda f: (f.flag != "serious", [*KINDS, f.kind].index(f.kind)))
    state = _state(assessment, faults)
    fidelity = Conclusion(_worst(faults), *_fidelity_words(wording, state, faults), tuple(faults))
    heading, text = _DISCLOSURE[_worst(disclosures)]
    text += "" if disclosures else rare_label_remark(assessment)
    disclosure = Conclusion(_worst(disclosures), heading, text, tuple(disclosures))
    flags = {finding.kind: finding.flag for finding in faults[::-1]}
    supported = supported_uses(assessment, state, dict(reversed(flags.items())), disclosure.flag)
    return Verdict(fidelity, disclosure, state, supported, *disclosure_coverage(assessment))


def worst_columns(assessment: Assessment) -> list[tuple[str, GradedScore]]:
    """Each column with its worst judged score, the furthest towards or past its limit first."""
    faults, names = assessment.faults, assessment.real.schema.names
    worst: dict[str, GradedScore] = {}
    judged = [r for r in assessment.scores if r.involves and not math.isnan(r.limit + r.value)]
    for score in sorted(judged, key=lambda r: (not r.flag, -r.excess)):
        if score.metric not in DISCLOSURE:
            worst.setdefault(names[faults.variables_at_fault(score)[0]], score)
    return list(worst.items())


def _worst(flagged: Iterable[Fault | GradedScore]) -> Flag:
    flags: list[Flag] = ["", *(one.flag for one in flagged)]
    return max(flags)  # the flags' names sort by their weight


def _columns(wording: Sentences, kind: str, scores: Sequence[GradedScore]) -> tuple[str, ...]:
    if kind in ("ids", "unnamed_columns", "layout", "keys", "unfilled", "copied_tables"):
        return tuple(dict.fromkeys(score.variable for score in scores))
    if kind == "detection":
        scores = wording.assessment.of("detection_importance")
    variables = [j for r in scores if r.involves for j in wording.faults.variables_at_fault(r)]
    return tuple(wording.real.names(list(dict.fromkeys(variables))))


def compared_answers(assessment: Assessment) -> tuple[list[AnswerPair], list[AnswerPair]]:
    """The analyses that the real table can estimate: those of the outcome, and the others."""
    pairs = [p for p in assessment.answers if p.comparison == "observed" and not p.real.reason]
    return [p for p in pairs if p.group == "main"], [p for p in pairs if p.group != "main"]


def _state(assessment: Assessment, faults: Sequence[Fault]) -> State:
    main, others = compared_answers(assessment)
    if any(fault.flag == "serious" or fault.kind == "effect" for fault in faults):
        return "differs"
    if not main:
        return "no_effect_checked"
    for group in {pair.group for pair in others}:
        apart = np.array([pair.difference for pair in others if pair.group == group])
        if np.isnan(apart).mean() > 0.5 or np.nanmean(apart**2) > _CLOSE_OTHERS[group] ** 2:
            return "same_population"
    return "same_answers" if all(pair.agreement == "same" for pair in main) else "same_population"


_HEADINGS = {
    "same_answers": "It gives the real trial's answers",
    "same_population": "It is like another trial from the same population",
    "no_effect_checked": "No effect was checked. Otherwise it is like a second real sample",
}
_DISCLOSURE = {
    "": (
        "There is no sign that it gives a participant away.",
        "No test found more of the participants in it than a second real sample would hold.",
    ),
    "minor": (
        "Check before sharing: it may tell something of real participants.",
        "Whether that matters depends on who receives it.",
    ),
    "serious": ("Do not share it: it gives real participants away.", ""),
}


def _fidelity_words(wording: Sentences, state: State, faults: Sequence[Fault]) -> tuple[str, str]:
    """The heading, and the sentences below it."""
    people = len(wording.real), len(wording.assessment.synthetic)
    sentences = _answer_sentences(wording, state, faults)
    if state != "differs":
        heading = _HEADINGS[state] + (", apart from the differences below." if faults else ".")
    elif _worst(faults) == "serious":
        heading = "It differs from the real trial, and cannot stand in for it."
    else:
        heading = "It differs from the real trial in some of its answers."
    if state == "same_answers" and not 1 / 1.1 < people[1] / people[0] < 1.1:
        sentences.append(
            f"It has {people[1]:,} people for the real {people[0]:,}, so its standard errors "
            "and conclusions were carried to the real size."
        )
    if not faults:
        sentences.append("No other score is further off than chance and a small margin allow.")
    if min(people) < _SMALL and state != "differs":
        sentences.append(f"With {min(people)} people, only a gross difference can show.")
    return heading, " ".join(sentences)


def _answer_sentences(wording: Sentences, state: State, faults: Sequence[Fault]) -> list[str]:
    main, others = compared_answers(wording.assessment)
    if not main:
        why = "The spec names no outcome"
        if wording.assessment.has_outcome:
            why = "The real table gives no estimate on its outcome"
        return [f"{why}, so no effect was checked."]
    if any(fault.kind == "effect" for fault in faults):
        return []
    apart = [abs(pair.difference) for pair in main if not pair.synthetic.reason]
    if not apart:
        return ["The treatment effect cannot be estimated in it."]
    reach = f"{max(*apart, 0.01):.2f} real standard errors"
    if state == "same_answers":
        sentences = [f"The treatment effect is within {reach}, with the same conclusion."]
        if others:
            differences = np.abs([pair.difference for pair in others])
            close = (differences <= CLOSE).sum()
            furthest = f"; the furthest is {np.nanmax(differences):.1f} off" * int(
                (differences > CLOSE).any()
            )
            sentences.append(
                f"Of {counted(len(differences), 'other estimate')}, {close:,} "
                f"{'is' if close == 1 else 'are'} within half a standard error{furthest}."
            )
        return sentences
    sentences = [f"The treatment effect is up to {reach} off, as a second trial's could be."]
    if changed := [pair for pair in main if pair.same_conclusion is not True]:
        worst = max(changed, key=lambda pair: np.nan_to_num(abs(pair.difference)))
        sentences.append(f"But a conclusion changes: {wording.answer(worst)}.")
    if state == "differs" and all(pair.agreement == "same" for pair in main):
        sentences = [f"The treatment effect is within {reach}, with the same conclusion."]
    if state == "same_population":
        if all(pair.agreement == "same" for pair in main):
            sentences = [
                f"The treatment effect is within {reach}, but other analyses are further off."
            ]
        sentences.append("Do not quote its results as the trial's.")
    return sentences
