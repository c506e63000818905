"""Fitness for purpose: the uses that the scores support, and which disclosure tests ran."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from pybridge.base.words import counted, some
from pybridge.metrics.assessment import Assessment
from pybridge.metrics.score import Flag
from pybridge.metrics.utility.agreement import CLOSE
from pybridge.metrics.verdict.titles import subject_label

Support = Literal["yes", "with care", "no", "not tested"]
_SUPPORT: dict[str, Support] = {"": "yes", "minor": "with care", "serious": "no"}
_MARGINS = {"collapse", "distribution", "levels", "spread", "survival", "overall"}
_MARGINS |= {"event_rates", "course"}
_MISSINGNESS = {"missing", "gap_dependence", "gap_patterns"}
_SAID = {
    "layout": "tables and columns",
    "links": "rules",
    "unfilled": "empty columns",
    "course": "the course over visits",
    "collapse": "collapsed columns",
    "effect": "the analyses",
    "arm_difference": "differences between arms",
    "distribution": "distributions",
    "levels": "labels",
    "association": "associations",
    "nonlinear": "curved relations",
    "overall": "many columns together",
    "impossible": "impossible values",
    "precision": "rounding",
    "coarse": "repeated values",
    "detection": "the classifier",
    **dict.fromkeys(_MISSINGNESS, "missing values"),
}


class Use(msgspec.Struct, frozen=True):
    """One thing that a recipient may want to do with the table."""

    use: str
    supported: Support
    why: str


def supported_uses(
    found: Assessment, state: str, flags: Mapping[str, Flag], disclosure: Flag
) -> tuple[Use, ...]:
    """Judge each use. `flags` has the worst flag of each kind of fault in fidelity."""

    def resting_on(use: str, kinds: set[str], why: str) -> Use:
        faults = {kind: flag for kind, flag in flags.items() if kind in kinds}
        said = dict.fromkeys(_SAID.get(kind, kind.replace("_", " ")) for kind in faults)
        support = _SUPPORT[max(faults.values(), default="")]
        return Use(use, support, f"See the findings on {some(said, 3)}." if faults else why)

    shared = (
        "See the findings on disclosure." if disclosure else "No test found a participant in it."
    )
    listed = [
        Use("Passing it on without exposing a participant", _SUPPORT[disclosure], shared),
        resting_on(
            "Writing and testing analysis code, and teaching",
            {
                "layout",
                "keys",
                "links",
                "unfilled",
                "collapse",
                "impossible",
                "levels",
                "precision",
            },
            "Its columns hold the kinds of value that the real ones do.",
        ),
        resting_on("Describing the participants", _MARGINS, "Distributions and spreads agree."),
        _reproducing(found, state, flags),
        resting_on(
            "Exploring other questions, or planning a trial",
            set(flags) - _MISSINGNESS,
            "Relations agree to within chance. Confirm any result on the real data.",
        ),
    ]
    if found.of("missing_proportion"):
        why = "How much is missing, and what that goes with, agree."
        listed.append(resting_on("Trying methods for missing data", _MISSINGNESS, why))
    if not found.risks:  # so few people pass almost any test
        few = "No fault was found, but there are too few people to tell."
        listed = [Use(u.use, "with care", few) if u.supported == "yes" else u for u in listed]
    never = "A synthetic table adds no evidence to the real trial's."
    return (*listed, Use("Drawing new clinical conclusions", "no", never))


def _reproducing(found: Assessment, state: str, flags: Mapping[str, Flag]) -> Use:
    use = "Reproducing the trial's results"
    if state == "same_answers":
        if any(abs(pair.difference) > 2 * CLOSE for pair in found.answers):
            return Use(use, "with care", "For the treatment effect. Some other analyses are off.")
        return Use(use, "with care" if flags else "yes", "For the analyses on this page.")
    if state == "no_effect_checked":
        return Use(use, "not tested", "No effect on an outcome was checked.")
    if state == "same_population":
        return Use(use, "no", "Its results vary as another trial's would.")
    return Use(use, "no", "It differs from the real trial.")


def disclosure_coverage(found: Assessment) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The disclosure tests that ran, and what was not tested."""
    ids, columns = found.seen_as_given
    (linked,) = found.of("linked_rows")
    baseline = "held-out people" if found.distances.held_out else "a leave-one-out baseline"
    checks = {
        "exact copies": True,
        "copies disguised by moved dates, noise or rounding": not linked.reason,
        "real ids": ids,
        "columns that the spec does not name": columns,
        "one person's rare label or extreme value": True,
        "singling out, linkability, attribute inference and membership inference"
        + f", against {baseline}" * bool(found.risks): bool(found.risks),
    }
    left = [check for check, done in checks.items() if not done]
    if not found.distances.held_out:
        left.append("attacks on real people whom the generator never saw (no holdout was given)")
    left += [
        "an attacker who has the generator, several of its tables, or outside records",
        "any formal guarantee, such as differential privacy",
    ]
    return tuple(check for check, done in checks.items() if done), tuple(left)


def rare_label_remark(found: Assessment) -> str:
    """A sentence on the labels of one person that recur where a second sample's would too."""
    columns = [subject_label(found.real, r) for r in found.of("rare_label") if not r.flag]
    if not columns:
        return ""
    return (
        f" A label that only one real person has recurs in {counted(len(columns), 'column')} with "
        f"several rare labels, as it could by chance: {some(columns, 4)}."
    )
