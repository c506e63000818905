"""Floors, ceilings and derived columns that no spec states."""

import numpy as np
import pandas as pd
import pytest

from pybridge import Trial, evaluate

N, ITEMS = 300, [f"q{k}" for k in range(5)]


def sample(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.binomial(3, rng.random((N, 1)), (N, 5)), columns=ITEMS)
    height, weight = rng.normal(170, 9, N).round(), rng.lognormal(4.3, 0.15, N).round(1)
    return table.assign(
        total=table.sum(axis=1),
        height=height,
        weight=np.where(rng.random(N) < 0.1, np.nan, weight),
        bmi=(weight / (height / 100) ** 2).round(1),
        arm=np.arange(N) % 2,
        score=rng.normal(60, 25, N).clip(20, 100).round(1),
    )


def impossible(table):
    columns = {name: {"type": "ordinal"} for name in ITEMS} | {"total": {"type": "continuous"}}
    baseline = [*ITEMS, "total", "height", "weight", "bmi"]
    real = Trial(sample(0), arm="arm", baseline=baseline, outcome="score", columns=columns)
    findings = evaluate(real, table).verdict.fidelity.findings
    return {name for found in findings if found.kind == "impossible" for name in found.columns}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_second_sample_keeps_every_rule(seed):
    assert not impossible(sample(seed))


@pytest.mark.parametrize(("rows", "value"), [("nlargest", 120), ("nsmallest", 4)])
def test_values_past_a_ceiling_or_floor_are_found(rows, value):
    table = sample(1)
    table.loc[getattr(table.score, rows)(16).index, "score"] = value
    assert impossible(table) == {"score"}


@pytest.mark.parametrize(
    ("column", "parts"), [("total", set(ITEMS)), ("bmi", {"height", "weight"})]
)
def test_a_derived_column_that_has_come_loose_is_found(column, parts):
    table = sample(1)
    table[column] += np.arange(N) % 5 == 0
    assert impossible(table) == {column, *parts}
