"""Every method on the shapes and the awkwardness that real trials have."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge import Trial
from pybridge.analysis.effects import arm_effects
from pybridge.analysis.endpoints import endpoints
from pybridge.engines import get_engine

GIVES_GAPS = (
    "calibrated",
    "aipw",
    "mi",
    "mi_pooled",
    "ipw_indicator",
    "ipw_monotone",
    "ipw_force_monotone",
)


def generated(trial, method, rows=6000, **options):
    return pybridge.generate(
        trial, method, rows=rows, seed=1, **({"m": 3, "baseline": "chain"} | options)
    )


@pytest.mark.parametrize(
    "keys",
    [{"baseline": []}, {"visits": []}, {"outcome": None}, {"visits": [["first", "second"]]}],
    ids=["no baseline", "no visits", "no outcome", "two measurements at a visit"],
)
def test_a_part_may_be_left_out(people, drop_out, as_trial, method, keys):
    trial = as_trial(drop_out(people()), **keys)
    synthetic = generated(trial, method, complete=True)
    assert list(synthetic) == list(trial.to_frame())
    assert synthetic.notna().all(axis=None)


def test_every_kind_of_column_keeps_its_support(method):
    rng, n = np.random.default_rng(1), 600
    health = rng.normal(size=n)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")
    table = pd.DataFrame(
        {
            "score 0": np.clip(20 + 12 * health, 0, 63).round(),
            "start": start,
            "arm": rng.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2]),
            "lesions": rng.poisson(np.exp(1 + health + rng.normal(size=n))) * (rng.random(n) < 0.6),
            "Größe": np.exp(health / 3 + rng.normal(size=n) / 5).round(2),
            "grade": np.array(["none", "mild", "bad"])[
                np.digitize(health + rng.normal(size=n), [0, 1])
            ],
            'a"b': rng.choice(["x", "y", "z"], n),
            "score 1": np.clip(10 + 12 * health + rng.normal(0, 6, n), 0, 63).round(),
            "end": start + pd.to_timedelta(rng.integers(30, size=n), "D"),
        }
    )
    table["change"] = table["score 1"] - table["score 0"]
    table["arm again"] = table.arm.map({"a": 0, "b": 54, "c": 81})
    later = ["lesions", "Größe", "grade", 'a"b', "score 1", "change", "end"]
    whole = table.copy()
    table[later] = table[later].mask(pd.Series(rng.random(n) < 0.15))
    columns = {
        "lesions": {"type": "count"},
        "grade": {"type": "ordinal", "levels": ["none", "mild", "bad"]},
        "score 1": {"min": 0, "max": 63},
    }
    baseline = ["score 0", "start", "arm again"]
    trial = Trial(
        table, arm="arm", baseline=baseline, visits=[later[:4], later[4:]], columns=columns
    )
    synthetic = generated(trial, method, complete=True)

    assert synthetic.notna().all(axis=None)
    assert (synthetic["change"] == synthetic["score 1"] - synthetic["score 0"]).all()
    assert (synthetic["arm again"] == synthetic.arm.map({"a": 0, "b": 54, "c": 81})).all()
    assert (synthetic.end >= synthetic.start).all()
    assert synthetic.start.between(whole.start.min(), whole.start.max()).all()
    assert synthetic["score 1"].between(0, 63).all()
    assert (synthetic["Größe"] == synthetic["Größe"].round(2)).all()
    for share in ("lesions == 0", "lesions > 10", "`score 1` == 0", "grade == 'bad'"):
        assert synthetic.eval(share).mean() == pytest.approx(whole.eval(share).mean(), abs=0.04)
    links = [t["score 0"].corr(t.grade == "bad") for t in (whole, synthetic)]
    assert links[1] == pytest.approx(links[0], abs=0.08)
    observed = generated(trial, method)[later].isna()
    assert observed.nunique(axis=1).max() == 1


def test_gaps_at_baseline_come_back_and_one_arm_columns_stay_empty(people, as_trial, method):
    table = people()
    table.loc[::5, "age"] = np.nan
    table["doses"] = (table["first"] / 3).round().where(table.arm == "drug")
    table.loc[:1, "doses"] = np.nan
    trial = as_trial(
        table, visits=[["first", "doses"], "second"], columns={"doses": {"arms": ["drug"]}}
    )
    if method == "ipw_monotone":
        trial = as_trial(table, visits=[], outcome="doses", columns={"doses": {"arms": ["drug"]}})
    observed, complete = (
        generated(trial, method, baseline="vine", complete=c) for c in (False, True)
    )
    assert observed.age.isna().mean() == pytest.approx(0.2 * (method in GIVES_GAPS), abs=0.03)
    assert (complete.doses.notna() == (complete.arm == "drug")).all()
    assert complete.age.notna().all()


@pytest.fixture
def survival():
    rng, n = np.random.default_rng(2), 1200
    risk, arm = rng.normal(size=n), rng.integers(2, size=n)
    death = rng.exponential(400 * np.exp(0.6 * arm - 0.5 * risk))
    end = np.minimum(rng.uniform(50, 1500, n), 900)
    table = pd.DataFrame(
        {"risk": risk.round(2), "arm": arm, "time": np.ceil(np.minimum(death, end))}
    )
    table["censored"] = 1 * (end < death)
    gone = np.zeros(n, bool)
    for day in (100, 300):
        gone |= rng.random(n) < 0.1
        value = (risk - 0.3 * arm + rng.normal(0, 0.5, n)).round(2)
        table[f"day {day}"] = np.where((table.time < day) | gone, np.nan, value)
    return table


@pytest.mark.parametrize("terminal", [True, False])
def test_a_censored_outcome_keeps_its_hazard_ratio(survival, method, terminal):
    visits = ["day 100", "day 300"] if terminal else []
    spec = {
        "arm": "arm",
        "baseline": ["risk"],
        "visits": visits,
        "visit_times": [100, 300][: len(visits)],
        "outcome": {"time": "time", "event": "censored", "event_value": 0, "terminal": terminal},
    }
    real = Trial(survival, **spec)
    synthetic = generated(real, method, rows=20_000, complete=True)
    for day, visit in zip((100, 300), visits, strict=False):
        assert synthetic[visit].isna().equals((synthetic.time < day).astype(bool))
    if method == "cc_all_stage" and terminal:
        return  # those who live longer have more visits to miss, so complete rows die too early
    ratios = [
        arm_effects(t, endpoints(t.schema)[0], get_engine("python"))[1].reported()[0]
        for t in (real, Trial(synthetic, **spec))
    ]
    assert np.log(ratios[1] / ratios[0]) == pytest.approx(0, abs=0.1)
    for share in ("censored == 1", "time < 100", "time < 500", "time == 900"):
        assert synthetic.eval(share).mean() == pytest.approx(survival.eval(share).mean(), abs=0.03)


def test_many_visits_keep_their_course_and_their_dropout(method):
    rng, n = np.random.default_rng(3), 300
    values = np.cumsum(rng.normal(0.2, 1, (n, 22)), axis=1).round(1)
    values[np.arange(22) > rng.geometric(0.02, n)[:, None]] = np.nan
    table = pd.DataFrame(values).add_prefix("week ").assign(arm=rng.integers(2, size=n))
    trial = Trial(table, arm="arm", baseline=["week 0"], visits=list(table)[1:-1])
    synthetic = generated(trial, method, iterations=5)
    assert synthetic["week 21"].mean() == pytest.approx(table["week 21"].mean(), abs=0.8)
    assert synthetic["week 21"].corr(synthetic["week 20"]) > 0.95
    gaps = synthetic.drop(columns="arm").isna()
    assert gaps.equals(gaps.cummax(axis=1))
    expected = table["week 21"].isna().mean() * (method in GIVES_GAPS)
    assert gaps["week 21"].mean() == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    "case", ["22 rows", "more columns than rows", "300 sites", "one arm drops out"]
)
def test_thin_data_is_simplified_and_says_so(people, as_trial, method, case):
    rng = np.random.default_rng(5)
    table = people({"22 rows": 22, "more columns than rows": 40, "300 sites": 1500}.get(case, 200))
    if case == "300 sites":
        table["site"] = [f"s{k}" for k in rng.integers(300, size=len(table))]
    elif case == "more columns than rows":
        table = table.join(pd.DataFrame(rng.normal(size=(40, 50)).round(2)).add_prefix("lab"))
    lost = table.index[table.arm == "drug"][::4]
    table.loc[lost, ["second", "event"]] = np.nan
    baseline = [name for name in table if name not in ("arm", "first", "second", "event")]
    model = pybridge.fit(as_trial(table, baseline=baseline), method, seed=1, m=3)
    complete, observed = (model.sample(3000, seed=1, complete=c) for c in (True, False))
    assert complete.notna().all(axis=None)
    assert complete.second.mean() == pytest.approx(table.second.mean(), abs=2.5)
    assert 0.65 < complete.second.std() / table.second.std() < 1.25
    assert observed.second[observed.arm == "placebo"].isna().mean() < 0.06
    assert np.isfinite(model.coefficients().estimate).all()
    bearable = method == "calibrated" and case in ("300 sites", "one arm drops out")
    if method in GIVES_GAPS and not bearable:  # whose weak prior makes them so
        assert any(word in str(note) for note in model.notes for word in ("simplified", "separate"))


def test_constant_and_doubled_columns_are_filled(people, as_trial, method):
    table = people().assign(dose=5.0, twice=lambda t: 2 * t["second"])
    table.loc[::6, ["dose", "twice", "event"]] = np.nan
    trial = as_trial(table, visits=["first", ["second", "dose", "twice"]])
    synthetic = generated(trial, method, complete=True)
    assert (synthetic.dose == 5).all()
    np.testing.assert_allclose(synthetic.twice, 2 * synthetic.second)


def test_a_date_long_after_a_widely_spread_one_stays_in_its_own_range(method):
    rng, n = np.random.default_rng(1), 200
    entry = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(300, size=n), "D")
    onset = entry - pd.to_timedelta(rng.exponential(900, n).round(), "D")
    table = pd.DataFrame({"onset": onset, "entry": entry, "arm": rng.integers(2, size=n)})
    synthetic = generated(Trial(table, arm="arm", baseline=["onset", "entry"]), method)
    assert synthetic.entry.between(entry.min(), entry.max()).all()
    assert (synthetic.entry >= synthetic.onset).all()


def test_an_imbalance_at_baseline_is_not_turned_into_an_effect_on_the_change(method):
    rng, n = np.random.default_rng(1), 600
    arm = rng.integers(2, size=n)
    before, change = (rng.normal(50 + 3 * arm, 8)).round(), rng.normal(-2 * arm, 2).round()
    table = pd.DataFrame({"before": before, "arm": arm, "now": before + change, "change": change})
    trial = Trial(table, arm="arm", baseline=["before"], visits=["now"], outcome="change")
    means = generated(trial, method, rows=20_000).groupby("arm").change.mean()
    assert means[1] - means[0] == pytest.approx(-2, abs=0.5)


def test_a_computed_column_keeps_its_bounds_and_a_grid_is_kept(method):
    rng, n = np.random.default_rng(1), 300
    start = rng.integers(2, 60, n) / 2
    left = np.round(start * rng.beta(0.6, 1.5, n) * 2) / 2
    table = pd.DataFrame(
        {"start": start, "arm": np.arange(n) % 2, "fall": start - left, "left": left}
    )
    columns = {"fall": {"min": 0}, "left": {"min": 0}}
    trial = Trial(table, arm="arm", baseline=["start"], visits=["fall", "left"], columns=columns)
    synthetic = generated(trial, method).astype(float)
    assert (synthetic.left == synthetic.start - synthetic.fall).all()
    assert (synthetic >= 0).all(axis=None)
    assert (synthetic % 0.5 == 0).all(axis=None)


def test_columns_that_go_missing_together_keep_their_link_to_the_rest():
    rng, n = np.random.default_rng(1), 400
    x = rng.normal(size=n)
    block = (x + rng.normal(size=n))[:, None] + rng.normal(0, 0.15, (n, 5))
    block[rng.random(n) < 0.6] = np.nan
    table = (
        pd.DataFrame(block.round(2)).add_prefix("lab").assign(x=x.round(2), arm=np.arange(n) % 2)
    )
    trial = Trial(table, arm="arm", baseline=["x"], visits=[list(table)[:5]])
    synthetic = pybridge.generate(trial, rows=10_000, seed=1)
    assert synthetic.x.corr(synthetic.lab4) == pytest.approx(table.x.corr(table.lab4), abs=0.05)
