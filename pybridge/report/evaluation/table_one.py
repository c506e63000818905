"""Table 1: each variable by arm, real beside synthetic."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.words import number
from pybridge.metrics.descriptive.table_one import ArmStatistics
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms, level_counts
from pybridge.metrics.verdict.sentences import decimals
from pybridge.privacy.suppression import (
    SMALL_COUNT,
    WITHHELD,
    format_counts,
    is_small_cell,
)
from pybridge.report.page import TableBlock

_ARMS_ACROSS, _MOST_ARMS, _MOST_LEVELS = 4, 24, 8
LEGEND = (
    f"Mean (SD), or people (% of those with a value). {SMALL_COUNT} is one or two people, and "
    f"{WITHHELD} is a cell that is withheld because it would tell of so few."
)


def tables_by_arm(real: Profile, other: Profile, variables: Sequence[int]) -> list[TableBlock]:
    """One table for every four arms."""
    arms = common_arms(real)[:_MOST_ARMS]
    groups = [arms[at : at + _ARMS_ACROSS] for at in range(0, len(arms), _ARMS_ACROSS)]
    return [_table(real, other, variables, group) for group in groups]


def _table(
    real: Profile, other: Profile, variables: Sequence[int], arms: Sequence[tuple[int, str]]
) -> TableBlock:
    schema = real.schema
    statistics = ArmStatistics(real, other, (code for code, _ in arms))
    rows, indented = [["People", *map(_count, statistics.sizes)]], set()
    for j in variables:
        block = (_levels if real.discrete[j] else _numbers)(statistics, j)
        if (missing := statistics.missing_counts(j))[:, 1].any():
            block.append(["missing", *(format_counts(counts)[1] for counts in missing)])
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
    return SMALL_COUNT if is_small_cell(people) else f"{people:,}"


def _levels(statistics: ArmStatistics, j: int) -> list[list[str]]:
    real, (labels, counts) = statistics.real, statistics.level_counts(j, _MOST_LEVELS)
    rows = [list(row) for row in zip(labels, *map(format_counts, counts), strict=True)]
    if len(real.schema.variables[j].levels) == 2 == len(rows):  # one level says it all
        label, *texts = rows[int(real[level_counts][j].min() >= MIN_CELL_SIZE)]
        return [[f"{real.labels[j]} = {label}", *texts]]
    return [[real.labels[j], *[""] * len(counts)], *rows]


def _numbers(statistics: ArmStatistics, j: int) -> list[list[str]]:
    real, spread = statistics.real, statistics.overall_sd(j)
    digits = decimals(spread) if spread > 0 else 1
    found, label = statistics.means_and_sds(j), real.labels[j]

    def row(name: str, text: Callable[[float, float], str]) -> list[str]:
        return [name, *(WITHHELD if math.isnan(m) else text(m, sd) for m, sd in found)]

    if real.schema.variables[j].kind == "date":
        return [
            row(label, lambda mean, _: str(np.datetime64(round(mean), "D"))),
            row("SD in days", lambda _, sd: f"{sd:,.0f}"),
        ]
    return [row(label, lambda mean, sd: f"{number(mean, digits)} ({number(sd, digits)})")]
