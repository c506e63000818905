"""A draft spec as commented TOML."""

import json
import re
import textwrap
from typing import Any

from pybridge.base.words import some
from pybridge.trial.draft.draft_spec import DraftSpec

_WIDTH = 100
_KEYS = (
    *("id", "arm", "control", "cluster", "randomized", "baseline", "visits", "visit_times"),
    *("secondary", "outcome", "event_value", "constants", "missing_codes", "rules"),
)
_SECTIONS = {
    "file": "",
    "filter": "Only the rows with these values are read.",
    "long": "One row per person and visit. A visit without a row was missed.",
    "derived": "Computed, not modelled. To remove a rule for good, also set find_rules = false.",
    "columns": "All guessed from the values. Add the `max` of a scale. Types: continuous, count,\n"
    "binary, categorical, ordinal, date, time.",
}


def as_toml(plan: DraftSpec, source: str) -> str:
    """The spec's file, with each guess marked and the reason for each column left out."""
    lines = [
        _comment(f"A draft spec for {source}, from pybridge init. Check each guess."),
        _comment("Only the columns named here reach the output."),
    ]
    content = plan.content()
    for key in (key for key in _KEYS if key in content):
        lines += _entry(key, content[key], plan.guesses.get(key))
    if "outcome" not in plan.keys:
        lines += map(_comment, textwrap.wrap(no_outcome(plan), _WIDTH - 2))
        lines.append('# outcome = "COLUMN"  # or { time = "...", event = "..." }')
    for section, about in _SECTIONS.items():
        if plan.keys.get(section):
            lines += ["", f"[{section}]", *map(_comment, about.splitlines())]
            for key, value in plan.keys[section].items():
                lines += _entry(key, value, plan.guesses.get(f"{section}.{key}"))
    if plan.left_out:
        lines += ["", "# Left out"]
        lines += [_comment(f"  {_value(name)}: {why}") for name, why in plan.left_out.items()]
    return "\n".join(lines) + "\n"


def no_outcome(plan: DraftSpec) -> str:
    """The sentence that says that no outcome is set, with the candidates."""
    if not plan.candidates:
        return "No outcome is set: no column seems to be one."
    names = some(plan.candidates, 20)
    return f"No outcome is set, because the table does not show which it is. Candidates: {names}."


def _entry(key: str, value: Any, why: str | None) -> list[str]:
    line, remark = f"{_key(key)} = {_value(value)}", _comment(f"guess: {why}") if why else ""
    if len(line) + len(remark) + 2 <= _WIDTH:
        return [f"{line}  {remark}".rstrip()]
    above = list(map(_comment, textwrap.wrap(remark[2:], _WIDTH - 2)))
    if len(line) <= _WIDTH or not isinstance(value, list):
        return [*above, line]
    return [*above, f"{_key(key)} = [", *_filled(value, "    "), "]"]


def _filled(items: list[Any], indent: str) -> list[str]:
    """A list's items, as many to a line as fit, with each inner list on lines of its own."""
    lines: list[str] = []
    room = False
    for item in items:
        text = f"{_value(item)},"
        if isinstance(item, list) and len(indent + text) > _WIDTH:
            lines += [f"{indent}[", *_filled(item, indent * 2), f"{indent}],"]
        elif room and not isinstance(item, list) and len(lines[-1] + text) < _WIDTH:
            lines[-1] += f" {text}"
        else:
            lines.append(indent + text)
        room = not isinstance(item, list)
    return lines


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(k)} = {_value(v)}' for k, v in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _comment(text: str) -> str:
    """One line, whatever the user's names and labels in it hold."""
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
