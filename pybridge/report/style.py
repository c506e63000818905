"""The one figure style: legible in grey and to colour-blind readers, with names drawn as text."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 9.0  # inches: the page's column
# Okabe and Ito's palette, without its yellow. Series differ in marker and dash as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":")
INK, FAINT = "#222222", "#8A8F98"
FILL, GREY_FILL = "#A9CDE6", "#DDE1E6"  # of the real or observed values
BAND, STRIPE = "#ECEEF1", "#F2F3F5"  # behind the data
FORMATS = ("svg", "pdf")

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "pybridge",  # the same figure gives the same bytes
    "pdf.fonttype": 42,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 8.5,
    "text.color": INK,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # stated, or matplotlib measures every axis to find it
    "axes.edgecolor": FAINT,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E4E6EA",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    **{f"{axis}tick.color": FAINT for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
}
_NO_DATES = {
    "svg": dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}


def series(index: int) -> dict[str, Any]:
    """The colour, marker and dash of a series, as keywords of `plot` and `errorbar`."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
    }


def panels(
    count: int = 1, columns: int = 1, height: float = 2.6, width: float = WIDTH, **shared: Any
) -> tuple["Figure", list["Axes"]]:
    """A figure with `count` panels in rows `height` inches high. It takes `sharex` and `sharey`."""
    from matplotlib.figure import Figure

    rows = -(-count // columns)
    figure = Figure(figsize=(width, rows * height + 0.3), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in grid[count:]:
        spare.remove()
    for axes in grid[max(0, count - columns) : count]:
        axes.xaxis.set_tick_params(labelbottom=True)
    return figure, grid[:count]


def legend(figure: "Figure", entries: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """One legend above the panels, from each entry's label and line keywords."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **keywords) for _, keywords in entries]
    labels = [shorten(label) for label, _ in entries]
    columns = max(1, int(figure.get_figwidth() / (0.7 + 0.07 * max(map(len, labels)))))
    figure.legend(handles, labels, loc="outside upper right", ncols=columns, handlelength=2.6)


def swatch(colour: str) -> dict[str, Any]:
    """The keywords of a filled area's entry in a `legend`."""
    return {"color": colour, "linewidth": 7, "solid_capstyle": "butt"}


def dodge(index: int, count: int, step: float) -> float:
    """How far a series stands from the middle of its row, with neighbours `step` apart."""
    return (index - (count - 1) / 2) * step


def label_rows(axes: "Axes", names: Sequence[str], most: int = 32, rows: int = 0) -> None:
    """Make the vertical axis a list of names from the top, with room for at least `rows`."""
    axes.set_yticks(range(len(names)), [shorten(name, most) for name in names])
    axes.set_ylim(max(rows, len(names)) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def hide_y_axis(axes: "Axes") -> None:
    """Leave out a vertical axis whose values say nothing, as a density's."""
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def hide_frame(axes: "Axes") -> None:
    """Leave only the labels around a grid of cells."""
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def shorten(label: object, most: int = 32) -> str:
    """A label on one line, cut in the middle if it is long, since names often differ at the end."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def render(draw: Callable[[], "Figure"], format: str) -> bytes:
    """Draw a figure in the style, whatever the user's own settings, as "svg" or "pdf"."""
    import matplotlib.style
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    out = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The reader's browser sets SVG text, in a font that has the letters.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        if format == "svg":  # `savefig` would draw everything twice
            FigureCanvasSVG(draw()).print_svg(out, metadata=_NO_DATES[format])
        else:
            draw().savefig(out, format=format, metadata=_NO_DATES[format])
    return out.getvalue()
