"""Imputed values are ones that their columns could hold, wherever they are used."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pybridge
from pybridge.base import resources

N = 200


def scores(seed):
    """A 0 to 27 scale with many people near its floor, its change, and gaps in both."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"arm": ["a", "b"] * (N // 2), "base": rng.integers(0, 28, N)})
    frame["late"] = (frame.base - 8 + rng.normal(0, 7, N)).round().clip(0, 27)
    frame["late"] = frame.late.mask(rng.random(N) < 0.3)
    return frame.assign(change=frame.late - frame.base)


def trial_of(frame, **columns):
    columns = {"late": {"min": 0, "max": 27}} | columns
    keys = {"baseline": ["base"], "visits": ["late"], "outcome": "change", "control": "a"}
    return pybridge.Trial(frame, arm="arm", columns=columns, **keys)


@given(st.integers(0, 99), st.sampled_from(["norm", "pmm"]), st.booleans())
def test_bounds_and_a_relation_hold_together(seed, imputer, bounded):
    frame = scores(seed)
    low, high = frame.change.agg(["min", "max"]).tolist()
    ends = {"min": low - 0.5, "max": high} if bounded else {}
    trial = trial_of(frame, change=ends)
    table = pybridge.impute(trial, m=3, iterations=1, imputers=imputer, seed=seed).to_frame()
    assert (table.change == table.late - table.base).all()
    assert table.late.between(0, 27).all()
    assert table.change.between(ends.get("min", -27), ends.get("max", 27)).all()


def test_a_computed_total_keeps_its_bound_by_moving_its_parts():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"arm": [0, 1] * (N // 2), "a": rng.integers(0, 100, N)})
    frame["b"] = pd.Series(rng.integers(80, 101, N) - frame.a).clip(0).mask(rng.random(N) < 0.4)
    columns = {"total": {"max": 100}, "b": {"min": 0}}
    keys = {"arm": "arm", "baseline": ["a", "b", "total"], "columns": columns}
    trial = pybridge.Trial(frame.assign(total=frame.a + frame.b), **keys)
    table = pybridge.impute(trial, m=10, imputers="norm", seed=1).to_frame()
    assert (table.total == table.a + table.b).all()
    assert (table.total.max(), table.b.min()) == (100, 0)


def test_the_summary_and_the_analysis_use_the_delivered_values(engine):
    frame = scores(1)
    trial, settings = trial_of(frame), {"m": 5, "iterations": 1, "seed": 1, "engine": engine}
    imputed = pybridge.impute(trial, imputers="norm", **settings)
    assert imputed.imputations.cells[trial.schema.index("late")].min() < -1
    table = imputed.to_frame()
    filled = table.loc[frame.index[frame.late.isna()], ["late", "change"]].mean()
    means = imputed.summary().set_index("variable")["imputed mean"]
    assert means.to_dict() == pytest.approx(filled.to_dict())
    found = pybridge.estimate_effects(trial, missing="mi_norm", adjust=["base"], **settings)
    x = np.column_stack([np.ones(len(table)), table.arm == "b", table.base]).astype(float)
    effect = np.linalg.lstsq(x, table.change.to_numpy(float))[0][1]
    assert found.to_frame().estimate.item() == pytest.approx(effect)


@pytest.mark.parametrize("imputer", ["norm", "pmm", "cart"])
def test_no_value_falls_between_a_substitute_and_its_detection_limit(imputer):
    rng = np.random.default_rng(2)
    load = rng.lognormal(4.2, 1, N).round().astype(int)
    cells = pd.Series(np.where(load < 50, "<50", load.astype(str))).mask(rng.random(N) < 0.3)
    frame = pd.DataFrame({"arm": [0, 1] * (N // 2), "x": rng.normal(size=N), "load": cells})
    trial = pybridge.Trial(frame, arm="arm", baseline=["x"], outcome="load")
    drawn = pybridge.impute(trial, m=1, imputers=imputer, seed=1).imputations.table(0)[:, -1]
    assert set(drawn[drawn < 50]) == set(trial.values[trial.values[:, -1] < 50, -1])


def test_three_dates_stay_in_order_when_the_first_two_are_imputed():
    rng = np.random.default_rng(3)
    days = rng.integers(0, 300, (N, 1)) + rng.integers(0, 9, (N, 3)).cumsum(axis=1)
    frame = pd.DataFrame(days.astype("M8[D]"), columns=[*"abc"]).assign(arm=[0, 1] * (N // 2))
    frame.loc[: N // 2, ["a", "b"]] = pd.NaT
    trial = pybridge.Trial(frame, arm="arm", baseline=[*"abc"])
    table = pybridge.impute(trial, m=5, seed=1).to_frame()
    assert ((table.a <= table.b) & (table.b <= table.c)).all()


def test_too_many_tables_are_refused_before_any_is_imputed(run, tmp_path, monkeypatch):
    trial = pybridge.data("actg175", tmp_path / "a.csv")
    monkeypatch.setattr(resources, "available_memory", lambda: (20_000_000, "here"))
    done = run("impute", tmp_path / "a.csv", "--out", tmp_path / "out.csv", "--m", 500)
    assert (done.code, "Stacking 500 tables of 2,139 rows needs" in done.err) == (2, True)
    with pytest.raises(pybridge.InputError, match=r"Imputing 797 values 1,000 times needs"):
        pybridge.impute(trial, m=1000, seed=1)
