"""How a result shows itself: in a terminal, in a notebook, as JSON and as a DataFrame."""

import html
from abc import ABC, abstractmethod
from typing import Any

import pandas as pd

from pybridge.base.notes import Note, brief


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

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"headline": self.headline(), "table": records(self.to_frame()), "notes": self.notes}

    def __repr__(self) -> str:
        table = self._shown()
        parts = [self.headline(), "" if table.empty else table.to_string(index=False)]
        if self.notes:
            parts.append("\n".join(["Notes", *(f"  {note}" for note in brief(self.notes, 15))]))
        return "\n\n".join(part for part in parts if part)

    def _repr_html_(self) -> str:
        lines = "<br>".join(html.escape(line) for line in self.headline().splitlines())
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in brief(self.notes, 15))
        return f"<p>{lines}</p>{self._shown().to_html(index=False)}<ul>{notes}</ul>"

    def _shown(self) -> pd.DataFrame:
        return self.summary().astype(object).map(_cell)


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows of a table as plain values, with None for a gap."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)
