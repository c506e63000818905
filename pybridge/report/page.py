"""One self-contained, printable HTML page of text, tables and figures. All text is escaped."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from pybridge import __version__
from pybridge.base.errors import InputError, choose
from pybridge.base.notes import Note, brief
from pybridge.base.outputs import filling, replacing
from pybridge.base.words import number
from pybridge.report.style import FORMATS, render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tone = Literal["good", "caution", "bad", "plain"]


@dataclass(frozen=True)
class Bullets:
    """A list."""

    items: Sequence[str]


@dataclass(frozen=True)
class Callout:
    """A finding that stands out. Its tone shows as a sign as well as a colour."""

    heading: str
    tone: Tone = "plain"
    text: str = ""
    items: Sequence[str] = ()


@dataclass(frozen=True)
class TableBlock:
    """A DataFrame without its index. Two levels of column names make two rows of headings."""

    frame: pd.DataFrame
    caption: str = ""
    labels: int = 1  # this many columns on the left are text; the rest are set as numbers
    digits: int = 3  # decimals of a float
    marked: Collection[int] = ()  # the positions of rows to draw the eye to
    indented: Collection[int] = ()  # and of rows that belong under an earlier one
    name: str = ""  # of its file, when tables are saved. A table with a name is numbered
    data: pd.DataFrame | None = None  # what is saved, if `frame` only words and rounds it

    def headings(self) -> list[list[tuple[str, int]]]:
        """Per row of headings, each one's text and how many columns it spans."""
        columns = self.frame.columns
        last = [(str(name), 1) for name in columns.get_level_values(-1)]
        if columns.nlevels == 1:
            return [last]
        groups: list[tuple[str, int]] = []
        for name in map(str, columns.get_level_values(0)):
            span = groups.pop()[1] if groups and groups[-1][0] == name else 0
            groups.append((name, span + 1))
        return [groups, last]

    def rows(self) -> list[list[str]]:
        """The cells as text."""
        cells = self.frame.itertuples(index=False, name=None)
        return [[self._text(value) for value in row] for row in cells]

    def _text(self, value: Any) -> str:
        if pd.isna(value):
            return ""
        return number(value, self.digits) if isinstance(value, float) else str(value)


@dataclass(frozen=True)
class Picture:
    """A figure. `draw` makes it with `style.panels`, and is called in the style when needed."""

    name: str  # of its file, when figures are saved
    caption: str
    draw: Callable[[], "Figure"]

    def svg(self) -> str:
        """The figure as an element of a page."""
        text = render(self.draw, "svg").decode()
        text = re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :])
        # Ids are unique within one figure only. Users' text cannot match: its "<" is escaped.
        own = rf"\g<1>{_slug(self.name)}-"
        return re.sub(r"<[^>]+>", lambda tag: re.sub(r'( id="|href="#|url\(#)', own, tag[0]), text)


@dataclass(frozen=True)
class Folded:
    """Detail that opens on a click."""

    summary: str
    blocks: Sequence["Block"]


Block = str | Bullets | Callout | TableBlock | Picture | Folded  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. A section without blocks is left out."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """A report. Its notes are listed at the end."""

    title: str
    subtitle: str
    sections: Sequence[Section]
    notes: Sequence[Note] = ()

    def html(self) -> str:
        """The whole page. It runs no script and fetches nothing."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        templates = Environment(
            loader=PackageLoader("pybridge.report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters |= {"kind": lambda block: type(block).__name__, "slug": _slug}
        notes = [Bullets(brief(self.notes))] if self.notes else []
        sections = [part for part in (*self.sections, Section("Notes", notes)) if part.blocks]
        template = templates.get_template("page.html")
        return template.render(page=self, sections=sections, version=__version__)

    def save(self, path: str | Path, inputs: Iterable[str | Path | None] = ()) -> Path:
        """Write the page, whole and never over one of the inputs."""
        with replacing(check_page_name(path), inputs) as scratch:
            scratch.write_text(self.html(), encoding="utf-8")
        return Path(path)

    def save_figures(self, folder: str | Path, format: str = "svg") -> list[Path]:
        """Write each figure into a folder, as "svg" or "pdf"."""
        format = check_figure_format(format)
        written = []
        with filling(folder) as folder:
            for picture in (block for block in self._blocks() if isinstance(block, Picture)):
                written.append(folder / f"{_slug(picture.name)}.{format}")
                with replacing(written[-1]) as scratch:
                    scratch.write_bytes(render(picture.draw, format))
        return written

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that have names, at full precision."""
        return {
            block.name: (block.frame if block.data is None else block.data).reset_index(drop=True)
            for block in self._blocks()
            if isinstance(block, TableBlock) and block.name
        }

    def _blocks(self) -> Iterator[Block]:
        return _unfolded(block for part in self.sections for block in part.blocks)


def check_page_name(path: str | Path) -> Path:
    """Refuse a name that a browser would not open as a page, such as that of a data file."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report is an HTML file. Give it a name that ends in .html.")
    return Path(path)


def check_figure_format(format: str) -> str:
    """The format's name in lower case, if figures can be saved in it."""
    return choose("figure format", format.lower(), {name: name for name in FORMATS})


def _unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from _unfolded(block.blocks) if isinstance(block, Folded) else [block]


def _slug(text: str) -> str:
    text = text.replace("=-", " minus ")  # a grid's "effect=-1" is not its "effect=1"
    return re.sub(r"\W+", "-", text.lower()).strip("-")
