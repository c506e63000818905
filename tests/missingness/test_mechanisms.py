import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pybridge.api.ampute import ampute
from pybridge.base.errors import InputError
from pybridge.engines import get_engine
from pybridge.trial.bundled import bundled_trial
from pybridge.trial.trial import Trial

FOLLOW_UP = ["cd420", "cd496", "cens"]
# Table A.2 of the paper: the people with each follow-up variable, and with all three.
SIZES = {
    "1A": (1015, 1342, 1010, 900),
    "1B": (1015, 916, 859, 859),
    "2A": (1018, 1342, 1011, 770),
    "2B": (1018, 918, 843, 843),
    "3A": (1221, 1342, 1209, 1148),
    "3B": (1221, 1168, 1125, 1125),
    "4A": (681, 1342, 678, 557),
    "4B": (681, 570, 503, 503),
    "5A": (1032, 1342, 1016, 906),
    "5B": (1031, 921, 850, 850),
    "6A": (663, 1342, 663, 525),
    "6B": (663, 533, 477, 477),
}


@pytest.fixture(scope="module")
def actg():
    return bundled_trial("actg175-complete")


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(1)
    n = 20_000
    frame = pd.DataFrame({name: rng.normal(50, 10, n).round(2) for name in "xabcdy"})
    frame["who"] = [f"P-{i}" for i in range(n)]
    frame["site"] = rng.choice(["north", "south", "east"], n)
    frame["arm"] = rng.choice(["drug", "placebo"], n)
    return Trial(
        frame,
        id="who",
        arm="arm",
        control="placebo",
        baseline=["x", "site"],
        visits=["a", ["b", "c"], "d"],
        outcome="y",
    )


@pytest.mark.parametrize("name", SIZES)
def test_sample_sizes_equal_the_papers(actg, name):
    seen = ampute(actg, f"actg175/{name}").to_frame()[FOLLOW_UP].notna()
    assert (*seen.sum(), seen.all(axis=1).sum()) == SIZES[name]


def test_masks_equal_the_authors(actg, reference):
    masks = pd.read_csv(reference / "masks.csv").groupby("scenario")
    assert set(masks.groups) == set(SIZES)
    for name, mask in masks:
        seen = ampute(actg, f"actg175/{name}").to_frame()[FOLLOW_UP].notna()
        np.testing.assert_array_equal(seen, mask[FOLLOW_UP], name)


@given(st.floats(0, 0.95), st.floats(-30, 30), st.floats(0, 1))
def test_target_rates_are_met_under_dropout(trial, first, effect, more):
    second = first + more * (0.99 - first)
    gaps = {
        "a": {"rate": first, "observed": {"x": effect}},
        "d": {"rate": second, "observed": {"a": -effect}},
    }
    rates = ampute(trial, {"pattern": "dropout", "gaps": gaps}, seed=1).summary()
    wanted = [first, first, first, second, second]
    assert rates.variable.tolist() == list("abcdy")
    np.testing.assert_allclose(rates.expected, wanted, atol=1e-8)
    np.testing.assert_allclose(rates.reached, wanted, atol=0.015)  # four standard errors


def test_a_logistic_fit_recovers_the_stated_effects(trial):
    observed = {"x": 0.8, "site": {"south": -1}, "a": -0.5}
    result = ampute(trial, {"gaps": {"a": {"intercept": 1, "observed": observed}}}, seed=2)
    whole = trial.to_frame()
    x = np.column_stack(
        [np.ones(len(whole)), (whole.x - 50) / 10, whole.site == "south", (whole.a - 50) / 10]
    )
    seen = result.to_frame().a.notna().to_numpy(float)
    fit = get_engine("python").glm(x.astype(float), seen, "binomial")
    np.testing.assert_allclose(fit.coefficients, [1, 0.8, -1, -0.5], atol=0.1)
    assert result.summary().mechanism.tolist() == ["MNAR"]
    assert result.to_frame().who.equals(whole.who)


def test_effects_can_be_in_the_columns_own_units(trial):
    gaps = {"a": {"intercept": -5000, "observed": {"x": 100}}}
    table = ampute(trial, {"standardize": False, "gaps": gaps}, seed=1).to_frame()
    assert table.a[table.x > 50.5].notna().all()
    assert table.a[table.x < 49.5].isna().all()


def test_intermittent_gaps_are_independent(trial):
    table = ampute(trial, {"gaps": {"a": {"rate": 0.3}, "b": {"rate": 0.3}}}, seed=1).to_frame()
    assert (table.a.isna() & table.b.isna()).mean() == pytest.approx(0.09, abs=0.01)
    assert table[["c", "d", "y"]].notna().all(axis=None)


def test_dropout_takes_the_whole_visit_and_all_that_follows(trial):
    table = ampute(trial, {"pattern": "dropout", "gaps": {"c": {"rate": 0.3}}}, seed=1).to_frame()
    assert table.a.notna().all()
    assert all(table[name].isna().equals(table.c.isna()) for name in "bdy")


@pytest.mark.parametrize(
    ("name", "others"), [("x", ["change"]), ("a", ["change"]), ("change", ["a"]), ("b", [])]
)
def test_a_hidden_value_cannot_be_worked_out_from_a_change(trial, name, others):
    frame = trial.to_frame()[:300].assign(change=lambda table: (table.a - table.x).round(2))
    related = Trial(frame, arm="arm", baseline=["x"], visits=[["a", "b"]], outcome="change")
    gaps = ampute(related, {"gaps": {name: {"rate": 0.3}}}, seed=1).to_frame().isna()
    assert set(gaps.columns[gaps.any()]) == {name, *others}
    assert all(gaps[other].equals(gaps[name]) for other in others)


def test_gaps_already_there_stay_and_are_noted():
    real = bundled_trial("actg175")
    result = ampute(real, {"gaps": {"cd496": {"rate": 0.2, "observed": {"cd496": 1}}}}, seed=1)
    assert result.trial.missing[real.missing].all()
    assert result.summary().expected[0] == pytest.approx(0.2)
    assert any("797 empty cells" in note.message for note in result.notes)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"gaps": {"a": {"rat": 0.2}}}, r"\[gaps.a\]: unknown key `rat`"),
        ({"patern": "dropout"}, "unknown key `patern`"),
        ({"version": 2}, "version 2"),
        ({"gaps": {"a": {"rate": 25}}}, "write 0.25 for 25%"),
        ({"gaps": {"a": {}}}, "either a `rate` or an `intercept`"),
        ({"gaps": {"a": {"intercept": float("nan")}}}, "not a number within"),
        ({"gaps": {"a": {"rate": 0.1, "observed": {"site": {"east": 1e200}}}}}, "log odds"),
        ({"gaps": {"sit": {"rate": 0.1}}}, "Did you mean 'site'"),
        ({"gaps": {"arm": {"rate": 0.1}}}, "the arm cannot have gaps"),
        ({"gaps": {"a": {"rate": 0.1, "observed": {"site": 1}}}}, "an effect per level"),
        ({"gaps": {"a": {"rate": 0.1, "observed": {"site": {"suth": 1}}}}}, "mean 'south'"),
        ({"gaps": {"a": {"rate": 0.1, "observed": {"x": {"1": 1}}}}}, "without levels"),
        ({"gaps": {"a": {"rate": 0.1, "mechanism": "MAR"}}}, "they are MCAR"),
        ({"gaps": {"a": {"rate": 0.1, "mechanism": "MAR", "observed": {"a": 1}}}}, "are MNAR"),
        (
            {
                "gaps": {
                    "a": {"rate": 0.1},
                    "d": {"rate": 0.1, "mechanism": "MAR", "observed": {"a": 1}},
                }
            },
            "depend on a, which can be hidden",
        ),
        ({"pattern": "dropout", "gaps": {"a": {"rate": 0.3}, "d": {"rate": 0.1}}}, "raise it"),
        ("actg175/1a", "Did you mean 'actg175/1A'"),
    ],
)
def test_a_faulty_scenario_is_refused_by_name(trial, scenario, message):
    with pytest.raises(InputError, match=message):
        ampute(trial, scenario, seed=1)


def test_the_command_writes_the_table_and_reports_the_rates(run, tmp_path):
    data, out = tmp_path / "trial.csv", tmp_path / "gaps.csv"
    run("data", "actg175-complete", "--out", data)
    done = run("ampute", data, "--scenario", "actg175/1B", "--out", out, "--json")
    assert [row["observed"] for row in json.loads(done.out)["table"]] == [1015, 916, 859]
    before, after = pd.read_csv(data), pd.read_csv(out)
    assert after[FOLLOW_UP].count().tolist() == [1015, 916, 859]
    pd.testing.assert_frame_equal(after.fillna(before), before, check_dtype=False)
    assert run("ampute", data, "--scenario", "actg175/1B", "--out", data).code == 2
