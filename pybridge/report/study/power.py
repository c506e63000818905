"""The page of a power study."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from pybridge.analysis.estimates import Z
from pybridge.analysis.margins import margin_sentence
from pybridge.base.results import records
from pybridge.report.page import Block, Bullets, Page, Picture, Section, TableBlock
from pybridge.report.style import FAINT, legend, panels, series, shorten
from pybridge.study.power import OperatingCharacteristics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLES = {
    "power": "Power",
    "expected_power": "Expected power",
    "type_i_error": "Type I error",
    "bias": "Bias",
    "coverage": "Coverage",
}


def printed_table(table: pd.DataFrame) -> pd.DataFrame:
    """Each main measure with its Monte Carlo error in brackets."""
    shown = table[["arm", "missing", "rows"]].copy()
    for name in (name for name in TITLES if name in table):
        shown[name.replace("_i_", "_I_").replace("_", " ")] = [
            "" if pd.isna(value) else f"{value:z.3f} ({error:.3f})"
            for value, error in zip(table[name], table[f"{name}_mc"], strict=True)
        ]
    return shown.assign(failed=table.failed)


def power_headline(found: OperatingCharacteristics) -> list[str]:
    """The design, the estimand and its true value, and the sample sizes for the target power."""
    scale = found.measure.scale
    lines = [
        f"{found.replicates:,} simulated trials per size, tested two-sided at {found.alpha:g} "
        f"({found.engine} engine, seed {found.seed}); Monte Carlo errors in brackets",
        found.estimand,
        *([margin_sentence(found.margin, found.measure, found.alpha)] if found.margin else []),
        f"True {scale}: " + ", ".join(f"{v:z.3f} in arm {arm}" for arm, v in found.truths.items()),
    ]
    for arm, sizes in found.sizes().groupby("arm", sort=False):
        each = ", ".join(f"{_size(row)} by {row['missing']}" for row in records(sizes))
        lines.append(f"People for {found.target:.0%} power in arm {arm}: {each}")
    return [*lines, *map(_textbook_line, records(found.textbook))]


def power_page(found: OperatingCharacteristics) -> Page:
    """The headline, and a section per arm."""
    subtitle, *plan = power_headline(found)
    sections = _arm_sections(found)
    return Page("Power", subtitle, [Section("Plan", [Bullets(plan)]), *sections], found.notes)


def _size(row: Mapping[str, Any]) -> str:
    if row["rows"] is not None:
        return f"about {row['rows']:,.0f}"
    return f"at most {row['smallest']:,}" if row["enough"] else f"over {row['largest']:,}"


def _textbook_line(row: Mapping[str, Any]) -> str:
    """What was simulated for one arm, and the size that a formula gives from that."""
    used = [
        f"{name} {row[key]:.3g}"
        for key, name in (("sd", "SD"), ("residual_sd", "residual SD"))
        if row[key] is not None
    ]
    if row["arm_rate"] is not None:
        kind = "event rate" if row["sd"] is None else "mean count"
        used.append(f"{kind} {row['arm_rate']:.3g} against {row['control_rate']:.3g} in control")
    if "icc" in row:
        used.append(f"ICC {row['icc']:.2g} in clusters of {row['cluster_size']:.3g}")
    line = f"Simulated in arm {row['arm']}: {', '.join(used)}"
    if row["rows"] is None:
        return line
    line += f". By {row['formula']} formula" + " and the design effect" * ("icc" in row)
    line += f": {row['rows']:,.0f} people"
    if row["rows_with_missing"] > row["rows"]:
        line += f", or {row['rows_with_missing']:,.0f} with {row['missing_share']:.0%} missing"
    return line


def _arm_sections(found: OperatingCharacteristics) -> Sequence[Section]:
    """Per arm, the plot and the table."""
    table, target = found.table, found.target
    lines = {"type_i_error": found.level, "bias": 0.0, "coverage": 1 - found.alpha}
    lines = {"power": target, "expected_power": target} | lines
    sections = []
    for number, (arm, rows) in enumerate(table.groupby("arm", sort=False), 1):
        blocks: list[Block] = [
            Picture(
                f"power-{number}",
                "Bars are 95% Monte Carlo intervals, and grey lines the targets.",
                partial(_curves, rows, {k: v for k, v in lines.items() if k in table}),
            ),
            TableBlock(
                printed_table(rows).drop(columns="arm"), "Monte Carlo errors are in brackets."
            ),
        ]
        sections.append(Section(f"Arm {shorten(arm)} against control", blocks))
    return sections


def _curves(table: pd.DataFrame, lines: dict[str, float]) -> "Figure":
    figure, grid = panels(len(lines), 2 if len(lines) == 4 else 3)
    methods, sizes = list(table.missing.unique()), table.rows.unique()
    step = 0.008 * (sizes.max() - sizes.min())  # so that the methods' bars do not hide each other
    for axes, (name, line) in zip(grid, lines.items(), strict=True):
        for k, method in enumerate(methods):
            rows = table[table.missing == method]
            at = rows.rows + (k - (len(methods) - 1) / 2) * step
            axes.errorbar(at, rows[name], Z * rows[f"{name}_mc"], elinewidth=0.8, **series(k))
        axes.axhline(line, color=FAINT, linewidth=0.8, zorder=0)
        axes.set(title=TITLES[name], xlabel="People in all arms")
        if len(sizes) <= 4:
            axes.set_xticks(sizes)
        if name.endswith("power"):
            axes.set_ylim(0, 1.02)
        elif name == "type_i_error":
            axes.set_ylim(bottom=0)
    legend(figure, [(method, series(k)) for k, method in enumerate(methods)])
    return figure
