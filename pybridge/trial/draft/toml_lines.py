"""The lines of a TOML file with comments, which no library writes."""

import json
import re
import textwrap
from typing import Any

WIDTH = 100


def entry(key: str, value: Any, why: str | None = None) -> list[str]:
    """The lines that set a key, with the reason for a guess."""
    line, remark = f"{toml_key(key)} = {toml_value(value)}", comment(f"guess: {why}") if why else ""
    if len(line) + len(remark) + 2 <= WIDTH:
        return [f"{line}  {remark}".rstrip()]
    above = list(map(comment, textwrap.wrap(remark[2:], WIDTH - 2)))
    if len(line) <= WIDTH or not isinstance(value, list):
        return [*above, line]
    return [*above, f"{toml_key(key)} = [", *_filled(value, "    "), "]"]


def _filled(items: list[Any], indent: str) -> list[str]:
    """A list's items, as many to a line as fit, with each inner list on lines of its own."""
    lines: list[str] = []
    room = False
    for item in items:
        text = f"{toml_value(item)},"
        if isinstance(item, list) and len(indent + text) > WIDTH:
            lines += [f"{indent}[", *_filled(item, indent * 2), f"{indent}],"]
        elif room and not isinstance(item, list) and len(lines[-1] + text) < WIDTH:
            lines[-1] += f" {text}"
        else:
            lines.append(indent + text)
        room = not isinstance(item, list)
    return lines


def toml_value(value: Any) -> str:
    """A value on one line."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_key(k)} = {toml_value(v)}' for k, v in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    """A key, in quotes if it needs them."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def comment(text: str) -> str:
    """One line, whatever the user's names and labels in it hold."""
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
