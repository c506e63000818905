"""Table 1: each variable by arm, real beside synthetic."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.words import number
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms, level_counts
from pybridge.privacy.summaries import mean_and_sd
from pybridge.privacy.suppression import SMALL_COUNT, WITHHELD, format_counts, pool_rare_levels
from pybridge.report.page import TableBlock

_ARMS_ACROSS, _MOST_ARMS, _MOST_LEVELS = 4, 24, 8


def tables_by_arm(real: Profile, other: Profile, variables: Sequence[int]) -> list[TableBlock]:
    """One table for every four arms."""
    arms = common_arms(real)[:_MOST_ARMS]
    groups = [arms[at : at + _ARMS_ACROSS] for at in range(0, len(arms), _ARMS_ACROSS)]
    return [_table(real, other, variables, group) for group in groups]


def _table(
    real: Profile, other: Profile, variables: Sequence[int], arms: Sequence[tuple[int, str]]
) -> TableBlock:
    schema = real.schema
    parts = [(t, t.columns[schema.arm] == code) for code, _ in arms for t in (real, other)]
    rows, indented = [["People", *(_count(people.sum()) for _, people in parts)]], set()
    for j in variables:
        cells = [table.columns[j, people] for table, people in parts]
        block = (_levels if real.discrete[j] else _numbers)(real, j, cells)
        gaps = [table.trial.missing[people, j] for table, people in parts]
        if any(gap.any() for gap in gaps):
            block.append(
                ["missing", *(format_counts(np.bincount(g, minlength=2))[1] for g in gaps)]
            )
        indented |= set(range(len(rows) + 1, len(rows) + len(block)))
        rows += block
    name = real.labels[schema.arm]
    headings = [
        (f"{name}: " * label[:1].isdigit() + label + " (control)" * (code == schema.control), side)
        for code, label in arms
        for side in ("Real", "Synthetic")
    ]
    frame = pd.DataFrame(rows, columns=pd.MultiIndex.from_tuples([("", ""), *headings]))
    return TableBlock(frame, indented=indented)


def _count(people: int) -> str:
    return SMALL_COUNT if 0 < people < MIN_CELL_SIZE else f"{people:,}"


def _levels(real: Profile, j: int, cells: list[np.ndarray]) -> list[list[str]]:
    name = real.labels[j]
    labels, place = pool_rare_levels(
        real.schema.variables[j].levels, real[level_counts][j], _MOST_LEVELS
    )
    counts = [np.bincount(place[c[~np.isnan(c)].astype(int)], minlength=len(labels)) for c in cells]
    rows = [list(row) for row in zip(labels, *map(format_counts, counts), strict=True)]
    if len(place) == 2 == len(rows):  # one level says it all
        label, *texts = rows[labels[1] != "(other)"]
        return [[f"{name} = {label}", *texts]]
    return [[name, *[""] * len(cells)], *rows]


def _numbers(real: Profile, j: int, cells: list[np.ndarray]) -> list[list[str]]:
    variable, spread = real.schema.variables[j], mean_and_sd(real.columns[j])[1]
    digits = int(np.clip(1 - math.floor(math.log10(spread)), 0, 8)) if spread > 0 else 1
    found, label = list(map(mean_and_sd, cells)), real.labels[j]

    def row(name: str, text: Callable[[float, float], str]) -> list[str]:
        return [name, *(WITHHELD if math.isnan(m) else text(m, sd) for m, sd in found)]

    if variable.kind == "date":
        return [
            row(label, lambda mean, _: str(np.datetime64(round(mean), "D"))),
            row("SD in days", lambda _, sd: f"{sd:,.0f}"),
        ]
    return [row(label, lambda mean, sd: f"{number(mean, digits)} ({number(sd, digits)})")]
