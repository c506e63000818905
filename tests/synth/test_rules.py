"""Rules hold in every method's output, and the margins stay. The checks here are plain pandas."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import pybridge
from pybridge.base.errors import MethodError

BOXES, ITEMS = ["white", "black", "asian", "other"], ["q1", "q2", "q3"]
SPEC = {
    "arm": "arm",
    "control": "placebo",
    "baseline": ["cigs", "age", "band", "smoker", "pregnant", "dbp", "sbp", *BOXES, "y0", "start"],
    "visits": [["seen", "y1", "change", "responder", *ITEMS, "total"], ["pfs_event", "pfs"]],
    "outcome": {"time": "os", "event": "dead"},
    "find_rules": False,
    "derived": {
        "band": "cut(age, [50], ['young', 'old'])",
        "change": "100 * (y1 - y0) / y0",
        "responder": "change <= -20",
        "total": "q1 + q2 + q3",
    },
    "rules": [
        "dbp < sbp",
        "white + black + asian + other == 1",
        "25 <= seen - start <= 31",
        "pfs <= os",
        "dead <= pfs_event",
    ],
    "columns": {
        "cigs": {"when": "smoker == 'yes'"},
        "pregnant": {"when": "band == 'young'"},
        "total": {"type": "continuous"},
        **{name: {"type": "ordinal"} for name in ITEMS},
    },
}


@cache
def real(n=500):
    rng = np.random.default_rng(1)
    drug, age, smoker = np.arange(n) % 2, rng.integers(25, 80, n), rng.random(n) < 0.35
    dbp, y0 = rng.normal(80, 6, n).round(), rng.lognormal(4, 0.2, n).round(1)
    progression, death = rng.exponential(200 + 80 * drug), rng.exponential(500, n)
    death = np.where(death < progression, death, progression + rng.exponential(250, n))
    end = rng.uniform(400, 900, n)
    table = pd.DataFrame(
        {
            "arm": np.where(drug, "drug", "placebo"),
            "age": age,
            "band": np.where(age < 50, "young", "old"),
            "smoker": np.where(smoker, "yes", "no"),
            "cigs": np.where(smoker, rng.integers(1, 40, n), np.nan),
            "pregnant": pd.Series(rng.choice(["no", "yes"], n)).where(age < 50),
            "dbp": dbp,
            "sbp": dbp + np.ceil(rng.exponential(12, n)),
            "y0": y0,
            "y1": (y0 * rng.lognormal(-0.1 - 0.1 * drug, 0.15)).round(1),
            "start": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 400, n), "D"),
            "pfs": np.ceil(np.minimum.reduce([progression, death, end])),
            "pfs_event": 1 * (np.minimum(progression, death) < end),
            "os": np.ceil(np.minimum(death, end)),
            "dead": 1 * (death < end),
        }
    )
    table[BOXES] = np.eye(4, dtype=int)[rng.choice(4, n, p=[0.5, 0.25, 0.15, 0.1])]
    table[ITEMS] = rng.binomial(3, rng.beta(2 + drug, 2)[:, None], (n, 3)).astype(float)
    table["seen"] = table.start + pd.to_timedelta(rng.integers(25, 32, n), "D")
    table.loc[rng.random(n) < 0.15, ["seen", "y1", *ITEMS]] = None
    table.loc[rng.random(n) < 0.05, ["smoker", "cigs"]] = None
    table.loc[rng.random(n) < 0.05, "sbp"] = None
    change = (100 * (table.y1 - y0) / y0).round(1)
    responder, total = (1.0 * (change <= -20)).where(change.notna()), table[ITEMS].sum(axis=1)
    return table.assign(change=change, responder=responder, total=total.where(change.notna()))


def plain(table):
    """With numbers as floats, dates as days and labels as objects."""
    labels, dates = ["arm", "band", "smoker", "pregnant"], ["start", "seen"]
    days = {name: (table[name] - pd.Timestamp("2021-01-01")).dt.days for name in dates}
    kinds = {name: object if name in labels else float for name in real()}
    return table.assign(**days).astype(kinds)


def broken(table):
    t = plain(table)
    checks = {
        "band": (t.age < 50) != (t.band == "young"),
        "cigs": t.smoker.notna() & (t.cigs.notna() != (t.smoker == "yes")),
        "pregnant": t.pregnant.notna() != (t.age < 50),
        "pressure": t.dbp >= t.sbp,
        "boxes": t[BOXES].sum(axis=1) != 1,
        "window": (t.seen - t.start - 28).abs() > 3,
        "change": (t.change - 100 * (t.y1 - t.y0) / t.y0).abs() > 0.0501,
        "gaps": (t.change.isna() != t.y1.isna()) | (t.responder.isna() != t.y1.isna()),
        "responder": (t.change <= -20) != (t.responder == 1),
        "total": (t.total - t.q1 - t.q2 - t.q3).abs() > 0,
        "survival": (t.pfs > t.os) | (t.dead > t.pfs_event),
    }
    return {name: int(rows.sum()) for name, rows in checks.items() if rows.any()}


@cache
def model(method="calibrated", outcome=None):
    spec = SPEC
    if outcome:
        visit = [name for name in SPEC["visits"][0] if name != outcome]
        times = [{"time": "pfs", "event": "pfs_event"}, SPEC["outcome"]]
        spec = SPEC | {"visits": [visit], "secondary": times, "outcome": outcome}
    return pybridge.fit(pybridge.Trial(real(), spec), method=method, seed=1)


@pytest.mark.parametrize("method", ["calibrated", "aipw", "mi", "ipw_indicator", "cc_by_stage"])
def test_every_method_keeps_every_rule(method):
    assert broken(real()) == {}
    assert broken(model(method).sample(4000, seed=1)) == {}
    complete = model(method).sample(4000, seed=1, complete=True)
    assert broken(complete) == {}
    assert complete.drop(columns=["cigs", "pregnant"]).notna().all(axis=None)


@pytest.mark.parametrize(
    ("method", "outcome"), [("calibrated", None), ("calibrated", "total"), ("mi", None)]
)
def test_margins_and_ties_stay(method, outcome):
    ours, theirs = plain(real()), plain(model(method, outcome).sample(10_000, seed=1))
    for name in ["dbp", "sbp", "pfs", "os", "dead", "cigs", *BOXES]:
        assert ks_2samp(ours[name].dropna(), theirs[name].dropna()).statistic < 0.045, name
    assert (theirs.pfs == theirs.os).mean() == pytest.approx((ours.pfs == ours.os).mean(), abs=0.03)
    # Clipping would heap people on the limit.
    assert (theirs.sbp - theirs.dbp == 1).mean() < (ours.sbp - ours.dbp == 1).mean() + 0.02


def test_ties_stay_where_death_ends_the_visits():
    table, visit = real().copy(), SPEC["visits"][0]
    table.loc[table.os < 60, visit] = None
    keys = {"visits": [visit], "visit_times": [60], "outcome": SPEC["outcome"] | {"terminal": True}}
    spec = SPEC | keys | {"secondary": [{"time": "pfs", "event": "pfs_event"}]}
    drawn = pybridge.fit(pybridge.Trial(table, spec), seed=1).sample(8000, seed=1)
    assert broken(drawn) == {}
    assert (drawn.pfs == drawn.os).mean() == pytest.approx((table.pfs == table.os).mean(), abs=0.03)


def test_a_shared_floor_is_not_taken_for_ties():
    rng, n = np.random.default_rng(7), 400
    count = rng.lognormal(8, 3, n).round() * (rng.random(n) < 0.5)
    share = np.minimum(count, rng.uniform(0.1, 9, n).round(1))
    table = pd.DataFrame({"arm": np.arange(n) % 2, "count": count, "share": share})
    keys = {"baseline": ["count", "share"], "rules": ["share <= `count`"], "find_rules": False}
    drawn = pybridge.fit(pybridge.Trial(table, arm="arm", **keys), seed=1).sample(4000, seed=1)
    assert ks_2samp(drawn.share, table.share).statistic < 0.04
    assert drawn.share.max() < 10


def test_an_outcome_that_is_mostly_tied_can_be_given_another_effect(monkeypatch):
    monkeypatch.setattr("pybridge.synth.what_if._ROWS", 4000)
    rng, n = np.random.default_rng(8), 200
    first = rng.normal(40, 8, n).round(1)
    total = (first + (rng.random(n) < 0.1) * rng.uniform(5, 15, n)).round(1)
    table = pd.DataFrame({"arm": np.arange(n) % 2, "first": first, "total": total})
    keys = {"visits": ["first"], "outcome": "total", "rules": ["first <= total"]}
    fitted = pybridge.fit(pybridge.Trial(table, arm="arm", find_rules=False, **keys), seed=1)
    drawn = fitted.what_if(effect=-6).sample(8000, seed=1)
    assert drawn.groupby("arm").total.mean().diff().iloc[1] == pytest.approx(-6, abs=0.6)
    assert (drawn["first"] <= drawn.total).all()


def test_the_tilt_restores_a_margin_that_truncation_would_shift():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(2, 4000)).round(2)
    table = pd.DataFrame({"arm": np.arange(4000) % 2, "x": x, "y": y}).query("abs(x) <= y + 0.5")
    keys = {"baseline": ["x"], "outcome": "y", "rules": ["abs(x) <= y + 0.5"], "find_rules": False}
    fitted = pybridge.fit(pybridge.Trial(table, arm="arm", **keys), method="cc_all_stage")
    drawn = fitted.sample(20_000, seed=1)
    assert (drawn.x.abs() <= drawn.y + 0.5 + 1e-9).all()
    assert drawn.y.mean() == pytest.approx(table.y.mean(), abs=0.05)  # without it, 0.14 too high


def test_a_replica_and_a_saved_model_keep_them(tmp_path):
    model().save(tmp_path / "model.json")
    replica = pybridge.load_model(tmp_path / "model.json").sample(seed=1, replica=True)
    assert broken(replica) == {}
    pd.testing.assert_frame_equal(replica, model().sample(seed=1, replica=True))


def effect(table, outcome):
    means = plain(table).groupby("arm")[outcome].mean()
    means = np.log(means / (1 - means)) if outcome == "responder" else means
    return means["drug"] - means["placebo"]


@pytest.mark.parametrize(
    ("outcome", "wanted", "error"),
    [("responder", -0.3, 0.2), ("change", 12, 1.2), ("total", -2.5, 0.22)],
)
def test_a_derived_outcome_has_its_effect_or_another(outcome, wanted, error, monkeypatch):
    monkeypatch.setattr("pybridge.synth.what_if._ROWS", 4000)
    fitted = model(outcome=outcome)
    replica = fitted.sample(seed=1, replica=True)
    assert effect(replica, outcome) == pytest.approx(effect(real(), outcome), abs=error / 4)
    moved = fitted.what_if(effect=wanted).sample(10_000, seed=1, complete=True)
    assert effect(moved, outcome) == pytest.approx(wanted, abs=error * 0.7)
    assert broken(moved) == {}


@pytest.mark.parametrize(("outcome", "sd"), [("change", 18), ("total", 2)])
def test_a_derived_outcome_can_be_given_another_sd(outcome, sd, monkeypatch):
    monkeypatch.setattr("pybridge.synth.what_if._ROWS", 4000)
    table = model(outcome=outcome).what_if(sd=sd).sample(8000, seed=1, complete=True)
    assert plain(table).groupby("arm")[outcome].std().mean() == pytest.approx(sd, rel=0.05)
    assert broken(table) == {}


def test_what_if_settings_keep_them():
    changed = model().what_if(effect=0, dropout=0.3, delta={"y1": 20, "seen": 9}, block=4)
    assert broken(changed.sample(3000, seed=1, complete=True)) == {}


def test_imputed_tables_keep_them():
    table = real().copy()
    rng = np.random.default_rng(3)
    for name in ["age", "y0", "q2", "black", "other", "smoker", "start", "pfs", "dbp"]:
        table[name] = table[name].mask(rng.random(len(table)) < 0.1)
    imputed = pybridge.impute(pybridge.Trial(table, SPEC), m=3, iterations=2, seed=1)
    completed = imputed.to_frame()
    assert broken(completed) == {}
    assert completed.drop(columns=["cigs", "pregnant"]).notna().all(axis=None)
    given = plain(pd.concat([table] * 3))
    assert ((plain(completed)[table.columns] == given) | given.isna()).all(axis=None)
    assert any("broke a rule" in note.message and note.column == "y0" for note in imputed.notes)


@pytest.mark.parametrize("method", ["calibrated", "mi"])
def test_an_unfilled_form_has_no_tick_under_dropout(method):
    rng, n = np.random.default_rng(4), 400
    here = np.logical_and.accumulate(rng.random((n, 3)) < [2, 0.8, 0.8], axis=1).ravel()
    table = pd.DataFrame({"id": np.arange(n).repeat(3), "week": np.tile([0, 4, 8], n)})
    score, tick = rng.normal(50, 9, 3 * n).round(), 1 * (here & (rng.random(3 * n) < 0.5))
    table = table.assign(arm=table.id % 2, score=np.where(here, score, np.nan), tick=tick)
    keys = {"baseline": ["score", "tick"], "visits": ["score", "tick"], "long": {"visit": "week"}}
    rules = ["tick == 0 or not is_missing(score)"]
    trial = pybridge.Trial(table, id="id", arm="arm", rules=rules, find_rules=False, **keys)
    drawn = pybridge.fit(trial, method=method, seed=1).sample(5000, seed=1)
    assert not (drawn.score.isna() & (drawn.tick == 1)).any()
    assert drawn.score.isna().mean() == pytest.approx(1 - here.mean(), abs=0.02)
    assert (drawn.tick == 1).mean() == pytest.approx(tick.mean(), abs=0.02)


def test_neither_a_rare_label_nor_an_extreme_gets_out_through_a_derived_column(tmp_path):
    rng, n = np.random.default_rng(5), 120
    weight = np.r_[np.nan, 150, rng.normal(70, 8, n - 2).clip(50, 95)].round()
    table = pd.DataFrame({"arm": np.arange(n) % 2, "weight": weight, "y": rng.normal(size=n)})
    table["pounds"] = np.r_[987, (weight[1:] * 2.2).round()]
    table["size"] = np.where(weight < 70, "light", np.where(weight < 120, "heavy", "giant"))
    derived = {
        "pounds": "2.2 * weight",
        "size": "cut(weight, [70, 120], ['light', 'heavy', 'giant'])",
    }
    keys = {"baseline": ["weight", "pounds", "size"], "outcome": "y", "derived": derived}
    fitted = pybridge.fit(pybridge.Trial(table, arm="arm", **keys), seed=1)
    fitted.save(tmp_path / "model.json")
    assert "giant" not in (tmp_path / "model.json").read_text()
    for drawn in (fitted.sample(2000, seed=1, complete=True), fitted.sample(seed=1, replica=True)):
        assert drawn.pounds.max() < 250
        assert not ((drawn.weight >= 70) & (drawn["size"] != "heavy")).any()
        assert drawn.pounds.std() < 22


def test_a_rule_on_the_arm_holds_under_any_allocation():
    rng, n = np.random.default_rng(6), 200
    arm = np.arange(n) % 2
    dose = np.where(arm, rng.integers(5, 50, n), 0)
    table = pd.DataFrame({"arm": arm, "dose": dose, "y": rng.normal(dose / 20).round(2)})
    keys = {"baseline": ["dose"], "outcome": "y", "rules": ["(dose == 0) == (arm == 0)"]}
    fitted = pybridge.fit(pybridge.Trial(table, arm="arm", find_rules=False, **keys), seed=1)
    drawn = fitted.what_if(allocation={"0": 1, "1": 3}, effect=0).sample(2000, seed=1)
    assert ((drawn.dose == 0) == (drawn.arm == 0)).all()
    assert (drawn.arm == 1).mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.filterwarnings("ignore")
def test_a_rule_that_nobody_can_keep_is_named():
    table = pd.DataFrame({"arm": np.arange(60) % 2, "y": np.linspace(1, 9, 60).round(1)})
    table.loc[:1, "y"] = 500
    with pytest.raises((MethodError, pybridge.InputError), match=r"y \* y > 90000"):
        trial = pybridge.Trial(table, arm="arm", outcome="y", rules=["y * y > 90000"])
        pybridge.fit(trial, seed=1).sample(seed=1)


def test_evaluate_counts_the_people_who_break_each_rule():
    table = model().sample(seed=1)
    table.loc[:6, "pfs"] = table.os[:7] + 1
    table.loc[table.index[table.smoker == "no"][:4], "cigs"] = 5
    counts = pybridge.evaluate(pybridge.Trial(real(), SPEC), table, seed=1).rules()
    assert len(counts) == 11 and not counts.real.any()
    assert counts.set_index("rule").synthetic.loc[lambda x: x > 0].to_dict() == {
        "cigs exists only when smoker == 'yes'": 4,
        "pfs <= os": 7,
    }
