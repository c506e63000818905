"""A replica gives the real trial's answers. The analyses here are the engine's, or by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import pybridge
from pybridge import InputError, MethodError, Trial
from pybridge.engines import get_engine
from pybridge.privacy.disclosure_control import apply_disclosure_control
from pybridge.synth.clusters import apportion

ENGINE = get_engine("python")


def simulated(kind, n=240, seed=0):
    """Arms that differ at baseline, a visit, and an outcome of this kind with dropout."""
    rng = np.random.default_rng(seed)
    arm = rng.permutation(n) % 2
    x, sex = rng.normal(0.25 * arm), rng.integers(2, size=n)
    visit = 0.7 * x + 0.3 * arm + rng.normal(0, 0.7, n)
    eta = 0.8 * visit + 0.3 * sex * arm
    outcomes = {
        "number": lambda: (50 + 5 * eta + rng.normal(0, 3, n)).round(1),
        "binary": lambda: 1 * (rng.random(n) < expit(eta - 0.5)),
        "count": lambda: rng.poisson(np.exp(0.3 + eta / 2)),
        "rating": lambda: np.digitize(eta + rng.normal(size=n), [-1, 0, 1]),
        "time": lambda: np.ceil(300 * rng.exponential(np.exp(-eta))),
    }
    table = pd.DataFrame({"x": x, "sex": sex, "arm": arm, "visit": visit}).round(2)
    table["y"], spec = outcomes[kind](), {"outcome": "y"}
    if kind == "time":
        table["died"], table["y"] = 1 * (table.y < 500), table.y.clip(upper=500)
        spec = {"outcome": {"time": "y", "event": "died"}}
    else:
        table["y"] = table.y.mask(rng.random(n) < expit(visit - 1.6))
    spec["columns"] = {"y": {"type": "count"}} if kind == "count" else {}
    return table, spec | {"arm": "arm", "control": 0, "baseline": ["x", "sex"], "visits": ["visit"]}


def fitted(table, kind, *terms):
    """The slopes and their standard errors."""
    table = table.astype(float).dropna(subset="y")
    x = np.column_stack([table.eval(term) for term in terms]).astype(float)
    if kind == "time":
        fit = ENGINE.cox(x, table.y.to_numpy(), table.died.to_numpy())
        return fit.coefficients, np.sqrt(fit.covariance.diagonal())
    family = "binomial" if kind == "binary" else "gaussian"
    fit = ENGINE.glm(np.column_stack([np.ones(len(x)), x]), table.y.to_numpy(), family)
    return fit.coefficients[1:], np.sqrt(fit.covariance.diagonal())[1:]


def assert_same_answers(real, replica, kind, *terms, within=0.25):
    (beta, errors), (found, found_errors) = (fitted(t, kind, *terms) for t in (real, replica))
    assert np.abs((found - beta) / errors).max() < within
    np.testing.assert_allclose(
        found_errors[0] * np.sqrt(len(replica) / len(real)), errors[0], rtol=0.06
    )


@pytest.mark.parametrize("kind", ["number", "binary", "count", "rating", "time"])
def test_both_effects_come_out_as_they_did_for_any_seed(kind):
    table, spec = simulated(kind)
    model = pybridge.fit(Trial(table, spec), seed=1)
    for seed in range(4):
        replica = model.sample(seed=seed, replica=True)
        assert_same_answers(table, replica, kind, "arm")
        assert_same_answers(table, replica, kind, "arm", "x", "sex", within=0.3)
        by_arm = [t.astype(float).groupby("arm") for t in (table, replica)]
        assert by_arm[0].size().equals(by_arm[1].size())
        assert (by_arm[0].y.count() - by_arm[1].y.count()).abs().max() <= 1
        np.testing.assert_allclose(*(t[["x", "visit"]].mean() for t in by_arm), atol=0.04)


def test_the_specs_analyses_come_out_as_they_did():
    table, spec = simulated("number", 300)
    analysis = {"adjust": ["x"], "subgroups": ["sex", "x"], "formulas": ["y ~ arm * x + I(x^2)"]}
    replica = pybridge.generate(Trial(table, spec | {"analysis": analysis}), seed=1)
    assert_same_answers(table, replica, "number", "arm", "x")
    released = apply_disclosure_control(
        Trial(table, spec)
    ).to_frame()  # a square leans on the replaced extremes
    assert_same_answers(released, replica, "number", "arm", "x", "arm * x", "x ** 2", within=0.15)
    for part in ("sex == 0", "sex == 1", f"x > {table.x.median()}"):
        (real, error), (found, _) = (
            fitted(t.query(part), "number", "arm") for t in (table, replica)
        )
        assert abs(found - real) < 0.25 * error


@pytest.mark.parametrize("rows", [120, 1500, 25_000])
def test_another_size_has_the_same_estimates(rows):
    table, spec = simulated("number")
    replica = pybridge.generate(Trial(table, spec), rows=rows, seed=1)
    assert len(replica) == rows and replica.arm.mean() == 0.5
    assert_same_answers(table, replica, "number", "arm")
    assert_same_answers(table, replica, "number", "arm", "x", "sex", within=0.3)


def test_without_gaps_it_is_the_same_people_with_the_imputed_effect():
    table, spec = simulated("number", 400)
    trial = Trial(table, spec)
    observed, complete = (pybridge.generate(trial, seed=1, complete=c) for c in (False, True))
    pd.testing.assert_frame_equal(observed, complete.mask(observed.isna()), check_dtype=False)
    pooled = pybridge.estimate_effects(trial, missing="mi", m=100, seed=1).to_frame().iloc[0]
    found = fitted(complete, "number", "arm", "x", "sex")[0][0]
    assert abs(found - pooled.estimate) < 0.4 * pooled.standard_error


def test_a_cohort_keeps_its_confounding():
    table, spec = simulated("number", 400)
    table["arm"] = 1 * (np.random.default_rng(1).random(400) < expit(1.5 * table.x - 1))
    replica = pybridge.generate(Trial(table, spec | {"randomized": False}), seed=1)
    assert replica.arm.sum() == table.arm.sum()
    assert_same_answers(table, replica, "number", "arm")
    assert_same_answers(table, replica, "number", "arm", "x", "sex", within=0.3)


def test_a_long_table_with_a_terminal_event_keeps_its_hazard_ratio():
    trial = pybridge.data("pbcseq")
    replica = pybridge.generate(trial, seed=1)
    again = Trial(replica, trial.spec)
    found = [
        pybridge.estimate_effects(t, missing="complete_cases", adjust=False).to_frame().iloc[0]
        for t in (trial, again)
    ]
    assert abs(np.log(found[1].estimate / found[0].estimate)) < 0.15 * found[0].standard_error
    assert len(again) == len(trial)


def test_the_list_of_what_was_matched_is_true_and_limited():
    table, spec = simulated("number", 80)
    replica = pybridge.fit(Trial(table, spec), seed=1).replica(seed=2)
    listed = replica.to_frame().set_index("statistic")
    assert len(listed) == 20 and listed.group.iloc[0] == "effect"
    row = listed.loc["y, adjusted for all baseline: arm=1"]
    beta, errors = fitted(replica.table, "number", "arm", "x", "sex")
    assert row.replica == pytest.approx(beta[0])
    assert row.difference_se == pytest.approx((row.replica - row.real) / errors[0], rel=0.1)
    assert "20 statistics" in str(replica)


def test_no_two_means_differ_by_one_person(tmp_path):
    """With one dropout in an arm, the means with and without them would give their baseline."""
    table, spec = simulated("number", 400)
    table["y"] = table.visit * 3 + np.random.default_rng(1).normal(size=400).round(2)
    table.loc[0, "y"] = np.nan
    pybridge.fit(Trial(table, spec), seed=1).save(tmp_path / "model.json")
    statistics = json.loads((tmp_path / "model.json").read_bytes())["targets"]["statistics"]
    names = [s["name"] for s in statistics if s.get("name", "").startswith("mean of x")]
    assert [name for name in names if f"arm {table.arm[0]}" in name] in (
        [],
        [f"mean of x in arm {table.arm[0]}, with y"],
    )
    assert len(statistics) > 15


def test_the_command_and_a_saved_model_give_one_table_on_both_engines(run, tmp_path, engine):
    table, spec = simulated("binary", 120)
    trial, (model, out) = Trial(table, spec), (tmp_path / name for name in ("m.json", "out.csv"))
    pybridge.fit(trial, engine=engine, seed=3).save(model)
    done = run("sample", model, "--replica", "--out", out, "--seed", 3, "--json")
    expected = pybridge.generate(trial, seed=3).astype(float)
    pd.testing.assert_frame_equal(pd.read_csv(out).astype(float), expected)
    assert abs(json.loads(done.out)["replica"][0]["difference_se"]) < 0.2
    assert json.loads(run("sample", model, "--out", out, "--json").out)["replica"] is None


def test_only_the_default_as_it_was_fitted_gives_a_replica():
    trial = Trial(*simulated("number", 60))
    plain = pybridge.generate(trial, seed=1, replica=False)
    pd.testing.assert_frame_equal(plain, pybridge.fit(trial, seed=1).sample(seed=1))
    with pytest.raises(MethodError, match="Only the default"):
        pybridge.generate(trial, "mi", seed=1, replica=True, m=2, baseline="chain")
    with pytest.raises(MethodError, match="no what-if"):
        pybridge.fit(trial, seed=1).what_if(effect=0).replica()


@pytest.mark.parametrize("key", ["arm_sizes", "analyses", "statistics", "spreads"])
def test_damaged_targets_are_refused(tmp_path, key):
    pybridge.fit(Trial(*simulated("number", 60)), seed=1).save(path := tmp_path / "model.json")
    content = json.loads(path.read_bytes())
    del content["targets"][key][-1]
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="damaged"):
        pybridge.load_model(path)


@settings(max_examples=12)
@given(
    st.sampled_from(["number", "binary", "count", "rating", "time"]),
    st.integers(12, 40),
    st.integers(1, 60),
    st.integers(0, 1000),
)
def test_any_small_trial_has_a_replica_of_any_size(kind, people, rows, seed):
    replica = pybridge.fit(Trial(*simulated(kind, people, seed)), seed=seed).replica(
        rows, seed=seed
    )
    assert len(replica.table) == rows
    assert len(replica.to_frame()) <= min(max(people // 4, 5), rows // 2)


@given(st.lists(st.integers(1, 500), min_size=2, max_size=9), st.integers(0, 10**6))
def test_apportioned_arms_are_within_one_of_their_shares(sizes, total):
    found = apportion(np.array(sizes), total)
    assert found.sum() == total
    assert np.abs(found - np.array(sizes) * total / sum(sizes)).max() < 1


def test_one_missing_covariate_does_not_give_that_outcome_away():
    """The unadjusted and the adjusted analysis then differ by one person."""
    rng, arm = np.random.default_rng(1), np.arange(200) % 2
    table = pd.DataFrame({"arm": arm, "x": rng.normal(50, 10, 200).round(1)})
    table["y"], table.loc[10, "x"] = (table.x + rng.normal(0, 8, 200)).round(2), np.nan
    trial = Trial(table, arm="arm", control=0, baseline=["x"], outcome="y")
    targets = pybridge.fit(trial, seed=1).fitted.targets
    names = [getattr(statistic, "name", "") for statistic in targets.statistics]
    assert "mean of x in arm 1" in names and "mean of x in arm 0" not in names
    assert all(found.coefficients[0] % 2 == 0 for found in targets.analyses)


@pytest.mark.parametrize("kind", ["binary", "time"])
def test_an_arm_without_events_stays_so(kind):
    table, spec = simulated(kind)
    flag = "died" if kind == "time" else "y"
    table[flag] *= 1 - table.arm
    model = pybridge.fit(Trial(table, spec), seed=1)
    replica, large = (
        model.sample(n, seed=1, replica=n is None).astype(float) for n in (None, 20_000)
    )
    events = [t.groupby("arm")[flag].sum() for t in (table, replica)]
    assert (events[0] - events[1]).abs().max() <= 1
    assert large[flag].mean() == pytest.approx(table[flag].mean(), abs=0.04)


def test_outliers_that_sway_the_effect_are_reported_but_not_saved(tmp_path):
    table, spec = simulated("number", 100)
    table.loc[table.query("arm == 1").dropna().index[:2], "y"] = 400
    model = pybridge.fit(Trial(table, spec), seed=1)
    model.save(tmp_path / "model.json")
    assert "sway the effect" in str(model)
    assert "sway" not in (tmp_path / "model.json").read_text()
    assert "sway" not in str(pybridge.fit(Trial(*simulated("number", 100)), seed=1))


def test_a_replica_of_many_endpoints_keeps_the_share_who_lack_them():
    """Outliers put some variances out of the pool's reach, which must not change who is seen."""
    rng, people = np.random.default_rng(3), 200
    names = [f"y{k}" for k in range(24)]
    frame = pd.DataFrame(rng.normal(size=(people, 24)).round(2), columns=names)
    frame.iloc[:4, :3] = rng.lognormal(4, 1, (4, 3)).round(2)
    frame.loc[rng.random(people) < 0.25] = np.nan
    model = pybridge.fit(
        Trial(frame.assign(arm=np.arange(people) % 2), arm="arm", visits=[names]), seed=1
    )
    for seed in range(3):
        share = model.replica(seed=seed).table.y0.isna().mean()
        assert share == pytest.approx(frame.y0.isna().mean(), abs=0.011)


def test_the_effect_adjusted_for_a_rating_is_that_of_estimate():
    """The rating acts through one middle level, and a few people lack another covariate."""
    rng, people = np.random.default_rng(2), 240
    arm, x = np.arange(people) % 2, rng.normal(size=people).round(2)
    stage = np.where(rng.random(people) < 0.2 * arm, 2, rng.integers(1, 5, people))
    y = (2 * (stage == 2) + x + rng.normal(size=people)).round(2)
    frame = pd.DataFrame({"x": np.r_[np.nan, x[1:]], "stage": stage, "arm": arm, "y": y})
    spec = {"arm": "arm", "baseline": ["x", "stage"], "outcome": "y"}
    spec["columns"] = {"stage": {"type": "ordinal"}}
    model = pybridge.fit(Trial(frame, **spec), seed=1)

    def effect(table):
        found = pybridge.estimate_effects(Trial(table, **spec), missing="complete_cases")
        return found.to_frame().iloc[0]

    real = effect(frame)
    for seed in range(4):
        found = effect(model.replica(seed=seed).table).estimate
        assert found == pytest.approx(real.estimate, abs=0.1 * real.standard_error)
