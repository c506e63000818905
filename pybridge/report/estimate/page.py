"""The sections of the page, in the order of a study report's efficacy chapter (ICH E3)."""

from collections.abc import Mapping

import pandas as pd

from pybridge.analysis import wording
from pybridge.analysis.estimators import choose_method
from pybridge.analysis.margins import margin_of, margin_sentence
from pybridge.report.estimate.causal import balance_blocks
from pybridge.report.estimate.effects import effect_blocks
from pybridge.report.estimate.estimand import estimand_blocks
from pybridge.report.estimate.people import disposition_blocks, summary_blocks
from pybridge.report.estimate.subgroups import subgroup_blocks
from pybridge.report.estimate.tipping import tipping_blocks
from pybridge.report.estimate.view import EstimateView
from pybridge.report.estimate.visits import visit_blocks
from pybridge.report.page import Block, Bullets, Callout, Section

_EXACT = Callout(
    "This page holds exact counts",
    "caution",
    "As a study report must, it shows counts of one or two people, and rare labels. It lists "
    "nobody's record. Review it before it leaves those who may see the data.",
)


def sections(
    view: EstimateView,
    effects: pd.DataFrame,
    risks: pd.DataFrame,
    interactions: pd.DataFrame,
    grids: Mapping[str, pd.DataFrame],
    tipping_points: pd.DataFrame,
) -> list[Section]:
    """`effects` are those of the primary visit, and `grids` those over δ, by method."""
    context, by_method = view.context, view.results.by_method
    longitudinal = {name: one.longitudinal for name, one in by_method.items() if one.longitudinal}
    fixed_arms, everyone, subgroups = not context.trial.schema.time_varying, effects, []
    if view.results.subgroups:
        everyone = effects[effects.subgroup == ""].drop(columns=["subgroup", "level"])
        subgroups = subgroup_blocks(view, effects, interactions)
    margin: list[Block] = []
    if view.margin is not None:
        margin.append(margin_sentence(margin_of(context), view.measure, view.alpha))
    methods = [
        *wording.assumptions(context, ()),
        *(_method_line(view, name) for name in by_method),
    ]
    return [
        Section("Estimand", [*estimand_blocks(view), *margin]),
        Section("People", disposition_blocks(view) if fixed_arms else []),
        Section("Outcome by arm", summary_blocks(view) if fixed_arms else []),
        Section("Effects", effect_blocks(view, everyone, risks)),
        Section("By visit", visit_blocks(view, longitudinal)),
        Section("Subgroups", subgroups),
        Section("Balance and overlap", balance_blocks(by_method)),
        Section("Tipping point", tipping_blocks(view, grids, tipping_points)),
        Section("Assumptions", [Bullets(lines)] if (lines := [x for x in methods if x]) else []),
        Section("Disclosure", [_EXACT]),
    ]


def _method_line(view: EstimateView, name: str) -> str:
    """What a method assumes, if anything is missing, and where its variance comes from."""
    parts, found = [], view.results.by_method[name].longitudinal
    if wording.has_missing_values(view.context):
        parts.append(f"It assumes that {choose_method(view.context, name).assumes}.")
    if found:
        parts.append(f"Variance: {found.variance_meaning}.")
    return " ".join([f"{view.analysis(name)} ({name}).", *parts]) if parts else ""
