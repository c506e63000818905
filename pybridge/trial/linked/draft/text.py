"""A draft spec of linked tables as commented TOML."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from pybridge.base.documents import to_json
from pybridge.trial.draft.toml_lines import WIDTH, comment, entry, toml_key, toml_value
from pybridge.trial.linked.spec import LinkedSpec, TableSpec

_ABOUT = {
    "baseline": "Known before the arm. Move here any such column from `modelled`.",
    "unique": "No person has two rows with the same values of these.",
    "empty": "Present in the output, but without values.",
    "copied": "From the person's row.",
    "looked_up": "Each has one value for each combination of these columns.",
    "derived": "Computed, not modelled.",
    "added": "Rows that repeat others. They are computed, not modelled.",
    "formulas": "Parameters that are computed from others.",
    "links": "Each such person (by default, everybody) has such an event. With `only`, no other.",
    "endpoints": "With `time`, it is that of the first such row. Without, it is modelled.",
    "taken": "From the row of the first event.",
    "until": "No event starts later.",
    "analyses": "A replica matches this analysis, and evaluate compares it.",
}


def as_toml(spec: LinkedSpec, left_out: Mapping[str, str], source: str) -> str:
    """The spec's file, with the reason for each table and column that is left out."""
    content = msgspec.json.decode(to_json(spec))
    tables = content.pop("tables")
    lines = [comment(f"A draft spec for {source}, from pybridge init. All of it is a guess.")]
    lines += _section(content, "")
    for name, keys in tables.items():
        shared = [key for key in TableSpec.__struct_fields__ if key in keys]
        keys = {key: keys[key] for key in (*(key for key in keys if key not in shared), *shared)}
        place = f"tables.{toml_key(name)}"
        lines += ["", "", f"[{place}]", *_section(keys, place)]
    if left_out:
        lines += ["", "", "# Left out, or empty"]
        lines += [comment(f"  {toml_value(name)}: {why}") for name, why in left_out.items()]
    return "\n".join(lines) + "\n"


def _section(keys: dict[str, Any], place: str, top: bool = True) -> Iterator[str]:
    """Its plain keys, and then a section for each table and each item of a list of tables."""
    inner: list[str] = []
    for key, value in keys.items():
        about = [comment(_ABOUT[key])] if top and key in _ABOUT else []
        path = f"{place}.{toml_key(key)}"
        if value in ({}, []) and top:
            continue
        if isinstance(value, dict) and (top or len(toml_value(value)) > WIDTH):
            inner += ["", f"[{path}]", *about, *_section(value, path, False)]
        elif top and isinstance(value, list) and isinstance(value[0], dict):
            for item in value:
                inner += ["", f"[[{path}]]", *about, *_section(item, path, False)]
        else:
            yield from (*about, *entry(key, value))
    yield from inner
