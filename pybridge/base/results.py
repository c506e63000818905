"""How a result shows itself: in a terminal, in a notebook, as JSON and as a DataFrame."""

import html
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from pybridge.base.notes import Note, brief

_MOST_NOTES = 15


class Result(ABC):
    """A headline, a table and notes. Subclasses supply these three and inherit every display."""

    notes: tuple[Note, ...] = ()

    @abstractmethod
    def headline(self) -> str:
        """What this is and what it found, in a few lines."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The whole result as one table, at full precision."""

    def summary(self) -> pd.DataFrame:
        """The table that is printed. Override it where the whole result is too long to read."""
        return self.to_frame()

    def paragraphs(self) -> Iterable[Sequence[str]]:
        """What is said below the table: each paragraph is a title and then its lines."""
        return ()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"headline": self.headline(), "table": records(self.to_frame()), "notes": self.notes}

    def __repr__(self) -> str:
        return "\n\n".join(part for part in self._sections() if part)

    def _sections(self) -> list[str]:
        table = self._shown()
        parts = [self.headline(), "" if table.empty else table.to_string(index=False)]
        for title, *lines in self.paragraphs():
            parts.append("\n".join([_wrapped(title, ""), *(_wrapped(x, "  ") for x in lines)]))
        if self.notes:
            parts.append("\n  ".join(["Notes", *brief(self.notes, _MOST_NOTES)]))
        return parts

    def _repr_html_(self) -> str:
        table = self._shown()
        parts = [f'<p style="white-space: pre-wrap">{html.escape(self.headline())}</p>']
        parts += [] if table.empty else [table.to_html(index=False)]
        notes = [["Notes", *brief(self.notes, _MOST_NOTES)]] if self.notes else []
        for title, *lines in (*self.paragraphs(), *notes):
            items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
            parts.append(f"<p><b>{html.escape(title)}</b></p><ul>{items}</ul>")
        # Jupyter would take the text between two dollar signs for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _shown(self) -> pd.DataFrame:
        table = self.summary()
        shown = table.astype(object).map(_cell)
        for name in {"p", "p.value", "p_margin"} & set(table.select_dtypes(float)):
            shown[name] = shown[name].mask(table[name] < 0.0001, "<0.0001")
        return shown


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows of a table as plain values, with None for a missing one."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _wrapped(line: str, indent: str) -> str:
    return textwrap.fill(line, 100, initial_indent=indent, subsequent_indent=indent * 2)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}".replace("inf", "∞") if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)
