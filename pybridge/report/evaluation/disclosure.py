"""The section on disclosure: the simulated attacks, and the search for copies."""

from functools import partial

import pandas as pd

from pybridge.base.words import percent
from pybridge.metrics.assessment import Assessment
from pybridge.metrics.disclosure.attacks import most_exposed
from pybridge.metrics.score import ALL
from pybridge.metrics.verdict.titles import (
    DISCLOSURE,
    RISKS,
    title,
)
from pybridge.report import distribution_figures
from pybridge.report.evaluation.scores import score_table
from pybridge.report.page import Block, Folded, Picture, TableBlock

_ATTACKS = {
    "singling_out_risk": "a description made from a synthetic row fits exactly one participant",
    "linkability_risk": "two halves of a participant's record are joined through the table",
    "inference_risk": "a participant's value is guessed from the rest of their record",
    "membership_risk": "a participant is told from somebody who did not take part",
}


def disclosure_blocks(found: Assessment) -> list[Block]:
    """The risks, with the search for copies folded below them."""
    counted = [r for r in found.of(*DISCLOSURE) if r.metric not in RISKS]
    scores = [r for r in counted if r.variable == ALL or r.flag]
    caption = (
        "A generator that copies people, or nearly does, puts synthetic rows to the left of the "
        "real ones."
    )
    copies: list[Block] = [
        score_table(
            found, scores, "Shares of the synthetic rows or values, counts, and a distance."
        ),
        Picture(
            "distances", caption, partial(distribution_figures.nearest_distances, found.distances)
        ),
    ]
    return [*_risks(found), Folded("The search for copies", copies)]


def _risks(found: Assessment) -> list[Block]:
    """The table of attacks, with the attribute that is most exposed to inference."""
    if not found.risks:
        return ["The tables are too small for attacks to be simulated."]
    flagged = {(r.metric, r.variable) for r in found.of(*RISKS) if r.flag}
    attributes = [risk for risk in found.risks if risk.variable != ALL]
    worst = most_exposed(found.risks)
    listed = [risk for risk in found.risks if risk.variable == ALL or risk is worst]
    rows = []
    for risk in listed:
        what = f"{title(risk.metric)}: {_ATTACKS[risk.metric]}"
        if risk is worst:
            label = found.real.labels[found.real.schema.index(risk.variable)]
            what = f"the most exposed of {len(attributes)} variables: {label}"
        interval = f"{risk.risk:.2f} ({risk.lower:.2f} to {risk.upper:.2f})"
        rows.append((what, percent(risk.success), percent(risk.baseline), interval))
    baseline = "the same attack with other real participants in place of the synthetic table"
    if found.distances.held_out:
        baseline = "the same attack on real people whom the generator never saw"
    caption = (
        f"Simulated attacks. The baseline is {baseline}. A risk of 0 is no gain over it, and 1 is "
        "an attack that never fails."
    )
    frame = pd.DataFrame(rows, columns=["Attack", "Succeeds", "Baseline", "Risk (95% interval)"])
    marked = {at for at, risk in enumerate(listed) if (risk.metric, risk.variable) in flagged}
    indented = {at for at, risk in enumerate(listed) if risk is worst}
    return [TableBlock(frame, caption, marked=marked, indented=indented)]
