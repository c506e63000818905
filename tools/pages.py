"""Refreshing the tables of a page of the docs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pybridge.api.report import StudyReport

VALIDATION = Path(__file__).resolve().parent.parent / "docs" / "validation"


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def extent(report: StudyReport) -> str:
    """The replicates, seed, engine and failures of a run."""
    return report.headline().splitlines()[-1]


def refresh(page: Path, tables: Mapping[str, str]) -> None:
    """Put each table between `<!-- name -->` and `<!-- end -->`. The prose is left alone."""
    text = re.sub(
        r"(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda at: f"{at[1]}{tables[at[2]]}\n{at[3]}" if at[2] in tables else at[0],
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    page.write_text(text, encoding="utf-8")
