"""A draft spec as commented TOML."""

import textwrap

from pybridge.base.words import some
from pybridge.trial.draft.draft_spec import DraftSpec
from pybridge.trial.draft.toml_lines import WIDTH, comment, entry, toml_value

_KEYS = (
    *("id", "arm", "control", "cluster", "randomized", "baseline", "visits", "visit_times"),
    *("secondary", "outcome", "event_value", "constants", "missing_codes", "rules"),
)
_SECTIONS = {
    "file": "",
    "filter": "Only the rows with these values are read.",
    "long": "One row per person and visit. A visit without a row was missed.",
    "derived": "Computed, not modelled. To remove a rule for good, also set find_rules = false.",
    "columns": "All guessed from the values. Add the `min` and `max` of a scale, or of an entry\n"
    "criterion such as age. Types: continuous, count, binary, categorical, ordinal, date, time.",
}
_SLIPPING = (
    "Found too, with a few slips. Synthetic and imputed values keep these rules unless you set\n"
    "find_rules = false. State one above to have a warning name the rows that break it."
)


def as_toml(plan: DraftSpec, source: str) -> str:
    """The spec's file, with each guess marked and the reason for each column left out."""
    lines = [
        comment(f"A draft spec for {source}, from pybridge init. Check each guess."),
        comment("Only the columns named here reach the output."),
    ]
    content = plan.content()
    for key in (key for key in _KEYS if key in content):
        lines += entry(key, content[key], plan.guesses.get(key))
    if "outcome" not in plan.keys:
        lines += map(comment, textwrap.wrap(no_outcome(plan), WIDTH - 2))
        lines.append('# outcome = "COLUMN"  # or { time = "...", event = "..." }')
    for section, about in _SECTIONS.items():
        if plan.keys.get(section):
            lines += ["", f"[{section}]", *map(comment, about.splitlines())]
            for key, value in plan.keys[section].items():
                lines += entry(key, value, plan.guesses.get(f"{section}.{key}"))
    if plan.slipping:
        lines += ["", *map(comment, _SLIPPING.splitlines())]
        lines += [comment(f"  {rule}: {broken}") for rule, broken in plan.slipping.items()]
    if plan.left_out:
        lines += ["", "# Left out"]
        lines += [comment(f"  {toml_value(name)}: {why}") for name, why in plan.left_out.items()]
    return "\n".join(lines) + "\n"


def no_outcome(plan: DraftSpec) -> str:
    """The sentence that says that no outcome is set, with the candidates."""
    if not plan.candidates:
        return "No outcome is set: no column seems to be one."
    names = some(plan.candidates, 20)
    return f"No outcome is set, because the table does not show which it is. Candidates: {names}."
