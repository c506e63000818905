"""The subgroup analysis on the page of `estimate`: a forest plot and its table."""

from functools import partial

import pandas as pd

from pybridge.base.words import number, p_value
from pybridge.report.estimate.effects import (
    ForestRow,
    comparisons,
    contrast,
    effect_columns,
    forest_plot,
)
from pybridge.report.estimate.view import EstimateView, once, p_values
from pybridge.report.page import Block, Folded, Picture, TableBlock
from pybridge.report.style import shorten


def interaction_lines(tests: pd.DataFrame) -> list[str]:
    """Each interaction test in words."""
    return [
        f"Arm {test.arm} by {test.subgroup}, under {test.missing}: interaction "
        + (
            "not tested, as under two levels have an estimate"
            if pd.isna(test.p)
            else f"p {p_value(test.p)} (F = {test.statistic:.3g} on {test.df1}, {test.df2:.4g} df)"
        )
        for test in tests.itertuples()
    ]


def subgroup_blocks(view: EstimateView, table: pd.DataFrame, tests: pd.DataFrame) -> list[Block]:
    """Per analysis and arm, a forest plot of everyone and of each level; then the tables."""
    blocks: list[Block] = []
    later: list[Block] = []
    groups = table.groupby(["missing", "arm"], sort=False)
    for count, ((method, arm), rows) in enumerate(groups, 1):
        caption = (
            f"{view.against(str(arm))}, in everyone and within each subgroup. "
            f"{view.analysis(str(method))}. n counts the people of all arms."
        )
        own = tests[(tests.missing == method) & (tests.arm == arm)]
        draw = partial(forest_plot, view, _forest_rows(view, rows, own))
        (blocks if method == table.missing.iloc[0] else later).append(
            Picture(f"subgroups-{count}", caption, draw)
        )
    levels = pd.concat(rows[rows.subgroup != ""] for _, rows in groups).reset_index(drop=True)
    shown = _labels(view, levels) | {"Level": list(levels.level)} | effect_columns(view, levels)
    tested = _labels(view, tests) | {
        "F": [number(f, 2) for f in tests.statistic],
        "df": [
            "" if pd.isna(row.p) else f"{row.df1}, {row.df2:.4g}".replace("inf", "∞")
            for row in tests.itertuples()
        ],
        "p": p_values(tests.p),
    }
    within = f"{contrast(view)} within each subgroup. n counts the people of all arms."
    differs = "The tests of interaction between arm and subgroup."
    count = len(_labels(view, tests))
    return [
        *blocks,
        *([Folded("The same under the other analyses", later)] if later else []),
        TableBlock(pd.DataFrame(shown), within, labels=count + 1, name="subgroups", data=levels),
        TableBlock(pd.DataFrame(tested), differs, labels=count, name="interactions", data=tests),
    ]


def _labels(view: EstimateView, table: pd.DataFrame) -> dict[str, list[str]]:
    return {
        "Analysis": once(table.missing.map(view.analysis)),
        **comparisons(view, table),
        "Subgroup": [view.variables.get(name, name) for name in table.subgroup],
    }


def _forest_rows(view: EstimateView, table: pd.DataFrame, tests: pd.DataFrame) -> list[ForestRow]:
    rows: list[ForestRow] = []
    for name, levels in table.groupby("subgroup", sort=False):
        if name:
            found = tests.p[tests.subgroup == name].dropna()
            tested = "".join(f", interaction p {p_value(p)}" for p in found)
            rows.append((shorten(view.variables.get(str(name), name), 26) + tested, True, None))
        for _, row in levels.iterrows():
            label = f"{shorten(row.level) or 'Everyone'} (n = {row.people:,})"
            rows.append((label, not name, row))
    return rows
