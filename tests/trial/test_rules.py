"""Rules that a spec states."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge import InputError, Trial
from pybridge.base.errors import BrokenRuleWarning
from pybridge.trial.align import align
from pybridge.trial.rules import as_spec_keys

N = 120
BMI = "weight / (height / 100) ** 2"


@pytest.fixture
def wide():
    rng = np.random.default_rng(1)
    smoker = rng.choice(["yes", "no"], N)
    return pd.DataFrame(
        {
            "arm": np.arange(N) % 2,
            "height": rng.normal(170, 9, N).round(),
            "weight": rng.normal(78, 12, N).round(1),
            "smoker": smoker,
            "cigs": np.where(smoker == "yes", rng.integers(1, 40, N), np.nan),
            "start": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 300, N), "D"),
            "y": rng.normal(75, 12, N).round(1),
        }
    )


def trial_of(table, **keys):
    baseline = ["height", "weight", "smoker", "cigs", "start"]
    roles = {"arm": "arm", "control": 0, "baseline": baseline, "outcome": "y", "find_rules": False}
    return Trial(table, **roles | keys)


@pytest.fixture
def long():
    rng = np.random.default_rng(2)
    person, week = np.repeat(np.arange(60), 3), np.tile([0, 4, 12], 60)
    score = (rng.normal(50, 8, 60)[person] + rng.normal(0, 4, 180)).round(1)
    table = pd.DataFrame({"id": person, "arm": person % 2, "week": week, "score": score})
    return table.assign(day=7 * week + rng.integers(0, 9, 180)).drop(index=[5, 10])


def long_trial(table, visits=("score", "day"), **keys):
    roles = {"id": "id", "arm": "arm", "control": 0, "baseline": ["score", "day"]}
    return Trial(table, **roles, visits=list(visits), long={"visit": "week"}, **keys)


def test_columns_that_the_table_lacks_are_computed_in_real_and_synthetic_rows(wide, tmp_path):
    derived = {
        "group": "cut(bmi, [25, 30], ['normal', 'over', 'obese'])",
        "bmi": BMI,
        "lost": "y <= 0.95 * weight",
        "due": "start + 28",
    }
    trial = trial_of(wide, derived=derived, columns={"bmi": {"decimals": 1}})
    roles = {v.name: v.role for v in trial.schema.variables if v.derived}
    assert roles == {"bmi": "baseline", "group": "baseline", "due": "baseline", "lost": "visit"}
    pybridge.fit(trial).save(tmp_path / "model.json")
    for t in (trial.to_frame(), pybridge.load_model(tmp_path / "model.json").sample(500, seed=1)):
        assert list(t)[-4:] == list(derived)
        np.testing.assert_allclose(t.bmi, (t.weight / (t.height / 100) ** 2).round(1).astype(float))
        assert ((t.group == "obese") == (t.bmi >= 30)).all()
        assert (t.lost == (t.y <= 0.95 * t.weight + 1e-9)).all()
        assert (t.due - t.start == pd.Timedelta(28, "D")).all()
    np.testing.assert_array_equal(align(trial, wide)[1].values, trial.values)


def test_a_value_whose_condition_is_false_is_absent_and_so_is_what_follows_from_it(wide):
    wide.loc[:1, ["smoker", "cigs"]] = [[None, np.nan], ["yes", np.nan]]
    columns = {"cigs": {"when": "smoker == 'yes'"}}
    trial = trial_of(wide, columns=columns, derived={"packs": "cigs / 20"})
    for name in ("cigs", "packs"):
        j = trial.schema.index(name)
        np.testing.assert_array_equal(trial.absent[:, j], wide.smoker == "no")
        assert np.flatnonzero(trial.missing[:, j]).tolist() == [0, 1]


def test_a_broken_rule_is_reported_with_its_rows_which_no_model_holds(wide, tmp_path):
    wide = wide.assign(bmi=(wide.weight / (wide.height / 100) ** 2).round(1))
    wide.index = [f"person{k}" for k in range(N)]
    wide.loc["person77", "bmi"] += 1
    wide.loc["person3", "y"] = 400
    with pytest.warns(BrokenRuleWarning, match=r"(?s)\*\* 2: row person77\n.*: row person3$"):
        trial = trial_of(wide, derived={"bmi": BMI}, rules=["y < 3 * weight"])
    assert sum("broken by 1 real row" in note.message for note in trial.notes) == 2
    pybridge.fit(trial).save(tmp_path / "model.json")
    assert "person77" not in (tmp_path / "model.json").read_text()


def test_a_long_tables_rules_hold_at_each_visit(long):
    derived = {"change": "score - score@baseline", "better": "score@12 < score@0"}
    trial = long_trial(long, derived=derived, rules=["day > day@previous"], find_rules=False)
    variables = {v.name: v for v in trial.schema.variables}
    assert variables["change@12"].derived.text == "score@12 - score@0"
    assert [rule.text for rule in variables["day@12"].rules] == ["day@12 > day@4"]
    assert variables["better"].slot is None
    table = pybridge.generate(trial, seed=1)
    first = table[table.week == 0].set_index("id").score
    np.testing.assert_allclose(table.change, table.score - table.id.map(first), atol=1e-9)
    long.loc[8, "day"] = 3
    with pytest.warns(BrokenRuleWarning, match="day@12 > day@4: row 8$"):
        long_trial(long, rules=["day > day@previous"])


def test_found_rules_can_be_stated_as_they_are_written(long):
    long = long.assign(change=(long.score - long.groupby("id").score.transform("first")).round(1))
    long = long.assign(high=np.where(long.score >= 50, "Y", "N"))
    visits = ["score", "day", "change", "high"]
    found = long_trial(long, visits).with_found_rules().schema
    derived = {r.column: r.text for r in as_spec_keys(found) if r.form == "derived"}
    assert derived == {"change": "score - score@baseline", "high": "'Y' if score >= 50 else 'N'"}
    stated = long_trial(long, visits, derived=derived, find_rules=False).schema
    texts = [[v.derived and v.derived.text for v in s.variables] for s in (found, stated)]
    assert texts[0] == texts[1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"derived": {"a": "b + 1", "b": "a + 1"}}, "in a circle"),
        ({"derived": {"a": "wieght * 2"}}, "Did you mean 'weight'"),
        ({"derived": {"a": "3"}}, "names no column"),
        ({"derived": {"arm": "height > 170"}}, "cannot be derived"),
        ({"derived": {"weight": "y + 1"}}, "measured after the arm"),
        ({"derived": {"weight": "smoker"}}, "holds labels"),
        ({"derived": {"a": "weight@4 + 1"}}, "no column 'weight@4'"),
        ({"rules": ["y + weight"]}, "true or false"),
        ({"rules": ["y <"]}, "`rules`: In .* cannot be read"),
        ({"columns": {"cigs": {"when": "smoker == 'yse'"}}}, "no label 'yse'"),
        ({"columns": {"cigs": {"when": "cigs > 0"}}}, "in a circle"),
    ],
)
def test_a_wrong_rule_is_refused(wide, keys, message):
    with pytest.raises(InputError, match=message):
        trial_of(wide, **keys)


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("min(end, max_end) - start", "continuous"),
        ("(max(end, max_end) - start + 1) / 7", "continuous"),
        ("max_end > end", "binary"),
        ("min(end, max_end) < start + 30", "binary"),
        ("years(start, end + 2000)", "continuous"),
        ("pmin(end, max_end)", "date"),
        ("min(end, start + height)", "date"),
        ("min(end, date('2021-08-01'))", "date"),
        ("end if smoker == 'yes' else max_end", "date"),
        ("start + round((end - start) / 2)", "date"),
        ("mean(start, end)", "date"),
    ],
)
def test_a_formula_of_dates_is_a_date_only_if_it_gives_one(wide, formula, kind):
    later = pd.to_timedelta(np.random.default_rng(2).integers(1, 90, 2 * N), "D")
    table = wide.assign(end=wide.start + later[:N], max_end=wide.start + later[N:])
    baseline = ["height", "smoker", "start", "end", "max_end"]
    schema = trial_of(table, baseline=baseline, derived={"new": formula}).schema
    assert schema.variables[schema.index("new")].kind == kind
