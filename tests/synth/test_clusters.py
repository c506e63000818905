"""Synthetic cluster trials, against the real one's moments and the design-effect formula."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

import pybridge
from pybridge.analysis.intraclass import variance_components
from pybridge.base.errors import InputError
from pybridge.synth.clusters import ClusterModel
from pybridge.synth.model import Model

SPEC = {
    "arm": "arm",
    "control": 0,
    "cluster": "clinic",
    "baseline": ["age", "smoker", "y0", "region", "beds"],
    "visits": ["y1"],
    "outcome": "y2",
}


def icc(table, y):
    """Within arms, from the variance of the clusters' means less what their people explain."""
    rows = table[["arm", "clinic"]].astype(str).assign(y=np.asarray(y, float)).dropna()
    each = rows.groupby(["arm", "clinic"]).y.agg(["mean", "var", "size"])
    within = np.average(each["var"].fillna(0), weights=each["size"] - 1)
    squares = each["size"] @ (each["mean"] - rows.groupby("arm").y.mean()) ** 2
    between = (squares / (len(each) - 2) - within) / each["size"].mean()
    return between / (between + within)


@pytest.fixture(scope="module")
def real():
    rng = np.random.default_rng(1)
    c = np.repeat(np.arange(60), rng.integers(8, 25, 60))
    u, e, arm = rng.normal(size=(3, 60))[:, c], rng.normal(size=(5, len(c))), c % 2
    y0 = 0.5 * u[0] + e[0]
    y1 = 0.6 * y0 + 0.3 * u[0] + 0.2 * u[1] + 0.4 * arm + 0.8 * e[1]
    y2 = 0.7 * y1 + 0.2 * u[0] + 0.2 * arm + 0.7 * e[2]
    columns = {
        "clinic": [f"Hospital {k}" for k in c],
        "arm": arm,
        "region": rng.choice(["north", "south", "east"], 60)[c],
        "beds": rng.integers(20, 400, 60)[c],
        "age": (50 + 9 * e[3]).round(),
        "smoker": 1 * (0.6 * u[2] + e[4] > 0.5),
        "y0": y0,
        "y1": y1,
        "y2": np.where(rng.random(len(c)) < 0.15, np.nan, y2),
    }
    return pd.DataFrame(columns).round(2)


@pytest.fixture(scope="module")
def model(real):
    return pybridge.fit(pybridge.Trial(real, SPEC), seed=1, m=2)


@pytest.mark.parametrize(("rows", "replica"), [(None, True), (333, True), (333, False), (3, False)])
def test_clusters_are_new_whole_and_in_one_arm(real, model, rows, replica):
    table = model.sample(rows, seed=2, replica=replica)
    assert len(table) == (rows or len(real))
    assert not set(table.clinic) & set(real.clinic)
    by_clinic = table.groupby("clinic", observed=True)
    assert (by_clinic[["arm", "region", "beds"]].nunique() == 1).all(axis=None)
    assert rows == 3 or by_clinic.size().mean() == pytest.approx(len(real) / 60, rel=0.1)


def test_a_large_sample_has_the_real_correlations_margins_and_sizes(real, model):
    table = model.sample(30_000, seed=1)
    for text in ("age", "smoker", "y0", "y1", "y2", "y2 - 0.6 * y0"):
        found, wanted = (icc(x, x.eval(text, engine="python")) for x in (table, real))
        assert found == pytest.approx(wanted, abs=0.03), text
    assert icc(real, real.y2) > 0.2
    tables = table, Model(replace(model.fitted, clusters=None)).sample(30_000, seed=1)
    found, wanted = (x.groupby("arm").y2.agg(["mean", "std"]).to_numpy(float) for x in tables)
    np.testing.assert_allclose(found, wanted, atol=0.06)
    assert table.clinic.value_counts().std() == pytest.approx(real.clinic.value_counts().std(), 0.1)


def test_a_saved_model_holds_no_label_and_draws_the_same(model, tmp_path):
    model.save(path := tmp_path / "model.json")
    assert "Hospital" not in path.read_text()
    pd.testing.assert_frame_equal(pybridge.load_model(path).sample(seed=3), model.sample(seed=3))


def test_a_replica_has_the_real_cluster_robust_answer(real, model):
    trial = pybridge.Trial(real, SPEC)
    result = pybridge.evaluate(trial, model.sample(seed=1, replica=True))
    robust = pybridge.estimate_effects(trial, missing="complete_cases", adjust=False).to_frame()
    pair = result._assessment.answers[0]
    assert pair.real.standard_error == pytest.approx(robust.standard_error[0], rel=0.02)
    assert pair.agreement == "same"
    assert not result.verdict.fidelity.flag


def test_a_rule_keeps_the_correlation_and_the_clusters(real):
    table = real.assign(y1=(real.y0 + np.exp(real.y1 / 3)).round(2)).drop(columns="y2")
    spec = SPEC | {"visits": [], "outcome": "y1", "rules": ["y1 >= y0"]}
    drawn = pybridge.fit(pybridge.Trial(table, spec), seed=1).sample(30_000, seed=1)
    assert (drawn.y1 >= drawn.y0).all()
    assert drawn.groupby("clinic", observed=True).beds.nunique().max() == 1
    assert icc(drawn, drawn.y1) == pytest.approx(icc(table, table.y1), abs=0.04)


def test_power_follows_the_design_effect_and_holds_its_level():
    rng, c = np.random.default_rng(2), np.arange(600) // 10
    y = 0.4 * rng.normal(size=60)[c] + rng.normal(size=600)
    table = pd.DataFrame({"clinic": c, "arm": c % 2, "y": y.round(3)})
    model = pybridge.fit(pybridge.Trial(table, arm="arm", cluster="clinic", outcome="y"), seed=1)
    result = pybridge.power(
        model, 200, missing="no_gaps", what_if={"effect": 0.6}, replicates=400, seed=1, jobs=1
    )
    means = table.groupby(["arm", "clinic"]).y.mean()
    error = np.sqrt(means.groupby("arm").var().mean() * 4 / 20)
    found = result.to_frame().iloc[0]
    assert found.power == pytest.approx(
        stats.nct.sf(stats.t.isf(0.025, 18), 18, 0.6 / error), abs=0.06
    )
    assert found.type_i_error == pytest.approx(0.05, abs=0.025)
    assert result.textbook().icc[0] == pytest.approx(icc(table, table.y), abs=0.02)


def test_blocks_of_people_are_refused(model):
    with pytest.raises(InputError, match="randomized clusters"):
        model.what_if(block=4)


def test_variance_components_are_those_of_a_nested_anova():
    y = np.array([1.0, 3, 5, 9, 2, 2, 6, 8])  # mean squares: 25 between, 3 within
    found = variance_components(y, np.arange(8) // 2, np.arange(8) // 4)
    np.testing.assert_allclose(found, [(25 - 3) / 2, 3])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 500), min_size=2, max_size=4), st.floats(1, 90), st.floats(0, 90))
def test_sizes_add_up_to_each_arm(people, mean, sd):
    model = ClusterModel(mean, round(sd, 2), (), np.zeros((0, 0)))
    sizes, arms = model.sizes(np.array(people), np.random.default_rng(0))
    assert (sizes >= 1).all()
    assert np.bincount(arms, sizes, len(people)).tolist() == people
