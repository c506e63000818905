"""Power against the t-test's formula, and under dropout whose consequences are known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import pybridge
from pybridge.study.kinds import power as kind
from pybridge.study.power import interpolate_sample_size

QUICK = {"seed": 1, "jobs": 1, "m": 5, "iterations": 1}


@pytest.fixture(autouse=True)
def small_truth(monkeypatch):
    monkeypatch.setattr(kind, "_TRUTH_PEOPLE", 2000)


def trial(n):
    """A normal outcome of SD 1 and effect 0.5. Those with a low visit leave, mostly in arm 1."""
    rng, arm = np.random.default_rng(1), np.arange(n) % 2
    visit = rng.normal(size=n)
    y = stats.zscore(0.8 * visit + 0.6 * rng.normal(size=n)) + 0.5 * arm
    y[rng.random(n) > expit(2.5 + visit - 2.2 * arm)] = np.nan
    frame = pd.DataFrame({"arm": arm, "visit": visit, "y": y}).round(3)
    return pybridge.Trial(frame, arm="arm", visits=["visit"], outcome="y")


@pytest.fixture(scope="module")
def model():
    return pybridge.fit(trial(4000), seed=1)


def test_without_dropout_power_is_the_t_tests(model):
    changes = {"effect": 0.5, "dropout": 0, "block": 2}
    found = pybridge.power(
        model, [60, 160], missing="complete_cases", what_if=changes, replicates=500, **QUICK
    )
    table = found.to_frame()
    df = table.rows - 2
    formula = stats.nct.sf(stats.t.ppf(0.975, df), df, 0.5 * np.sqrt(table.rows / 4))
    assert (abs(table.power - formula) < 3 * table.power_mc).all()
    assert (abs(table.type_i_error - 0.05) < 0.03).all()
    assert table.truth[0] == pytest.approx(0.5, abs=0.01)
    assert found.sizes().rows[0] == pytest.approx(128, abs=15)


def test_with_no_effect_only_complete_cases_reject_too_often(model):
    methods = ["no_gaps", "ipw", "mi_norm", "complete_cases"]
    found = pybridge.power(
        model, 400, missing=methods, what_if={"effect": 0}, replicates=300, **QUICK
    )
    *valid, naive = found.to_frame().itertuples()
    low, high = np.array(stats.binom.interval(0.99, 300, 0.05)) / 300
    for row in valid:
        assert row.truth == 0 and low <= row.type_i_error <= high
        assert abs(row.bias) < 3 * row.bias_mc
    assert naive.type_i_error > 0.2 and naive.bias > 10 * naive.bias_mc
    assert [note.column for note in found.notes if note.step == "power"] == ["complete_cases"]


def test_truth_includes_the_shift_that_no_analysis_can_see(model):
    changes = {"delta": -1.0, "delta_arms": ["1"]}
    plain, shifted = (
        pybridge.power(model, 200, missing="ipw", what_if=c, replicates=5, **QUICK).to_frame()
        for c in ({}, changes)
    )
    people = model.sample(20_000, seed=1)
    lost = people.y[people.arm == 1].isna().mean()
    assert shifted.bias[0] - plain.bias[0] == pytest.approx(lost, abs=0.02)


def test_refits_carry_a_small_trials_uncertainty():
    small, settings = pybridge.fit(trial(60), seed=1), {"missing": "no_gaps", "replicates": 240}
    free, fixed = (
        pybridge.power(small, 150, refits=8, what_if=changes, **settings, **QUICK).to_frame()
        for changes in ({}, {"effect": 0.5})
    )
    assert free.power_sd[0] > 0.15 > fixed.power_sd[0]
    assert free.expected_power_mc[0] > free.power_mc[0]


def test_a_trial_that_cannot_be_analysed_rejects_nothing(model):
    changes = {"effect": 1.5, "dropout": 0.6}
    found = pybridge.power(
        model, 8, missing="complete_cases", what_if=changes, replicates=50, **QUICK
    )
    row = found.to_frame().iloc[0]
    assert row.failed > 10 and row.power <= 1 - row.failed / 50
    assert f"failed in {row.failed} of 50" in str(found.notes)


def test_sizes_are_found_only_between_those_tried():
    rows = np.array([50, 400])
    power = stats.norm.cdf(0.25 * np.sqrt(rows) - 1.96)
    assert interpolate_sample_size(0.8, rows, power) == 126
    assert np.isnan(
        [interpolate_sample_size(0.3, rows, power), interpolate_sample_size(0.9999, rows, power)]
    ).all()


def test_command_and_study_file_agree(run, model, tmp_path):
    model.save(saved := tmp_path / "model.json")
    options = "--rows 80,40 --missing ipw --dropout 0.3 --replicates 6 --seed 3 --jobs 1 --json"
    done = run("power", saved, *options.split(), "--out", tmp_path / "power.html")
    assert done.code == 0, done.err
    assert "<svg" in (tmp_path / "power.html").read_text()
    (tmp_path / "study.toml").write_text(
        'kind = "power"\nmodel = "model.json"\nrows = [40]\nmissing = ["ipw"]\nseed = 3\n'
        "replicates = 6\nwhat_if.dropout = 0.3\n"
    )
    summary = pybridge.run_study(
        tmp_path / "study.toml", tmp_path / "out", jobs=1
    ).results.summary()
    bias = summary.query("scenario == 'planned' and metric == 'bias'")["mean"].item()
    assert json.loads(done.out)["table"][0]["bias"] == bias


def test_report_shows_a_kept_folder_as_power_did(run, model, tmp_path):
    options = {"missing": ["mi", "no_gaps"], "what_if": {"dropout": 0.3}, "replicates": 8}
    found = pybridge.power(model, [30, 300], folder=tmp_path, **options, **QUICK)
    done = run("report", tmp_path)
    assert done.code == 0 and str(found) in done.out
    saved = pd.read_csv(tmp_path / "power.csv", dtype={"arm": str})
    pd.testing.assert_frame_equal(saved, found.to_frame(), check_dtype=False)
    assert "Type I error" in (tmp_path / "report.html").read_text()

    options["what_if"] = {"dropout": 0.2}
    with pytest.raises(
        pybridge.InputError, match=r"`analysis\.model\.gaps` has changed"
    ) as refusal:
        pybridge.power(model, [30, 300], folder=tmp_path, **options, **QUICK)
    assert len(str(refusal.value)) < 600


def test_a_folder_never_keeps_a_model_that_holds_real_values(tmp_path):
    raw = pybridge.fit(trial(60), "mi", margins="raw", seed=1)
    with pytest.raises(pybridge.InputError, match="real values"):
        pybridge.power(raw, 50, folder=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_headline_says_on_which_side_of_the_sizes_tried_the_target_lies(model):
    for rows, said in ((12, "over 12 by no_gaps"), (900, "at most 900 by no_gaps")):
        found = pybridge.power(model, rows, missing="no_gaps", replicates=10, **QUICK)
        assert said in found.headline()


@pytest.mark.parametrize(("only", "shown"), [("planned", "type I error"), ("no-effect", "bias")])
def test_report_takes_a_part_of_a_power_study(run, model, tmp_path, only, shown):
    model.save(tmp_path / "model.json")
    (tmp_path / "study.toml").write_text(
        'kind = "power"\nmodel = "model.json"\nrows = [90, 40]\nmissing = ["ipw"]\nreplicates = 3'
    )
    pybridge.run_study(tmp_path, tmp_path / "out", only=only, jobs=1)
    done = run("report", tmp_path / "out")
    assert done.code == 0 and shown in done.out
    if only == "planned":
        table = pd.read_csv(tmp_path / "out" / "power.csv")
        assert list(table.rows) == [40, 90] and table.type_i_error.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rows 1e3", "cannot read"),
        ("--rows 2", ">= 4"),
        ("--rows 50 --missing mice", "no missing-data method"),
        ("--rows 50 --estimator cox", "Use linear"),
        ("--rows 50 --adjust age", "no baseline column"),
        ("--rows 50 --target 80", "such as 0.8"),
        ("--rows 50 --out power.csv", ".html"),
    ],
)
def test_bad_options(run, model, tmp_path, options, message):
    model.save(saved := tmp_path / "model.json")
    done = run("power", saved, *options.split())
    assert done.code == 2 and message in done.err


@pytest.mark.parametrize("sd", [None, 1.6])
def test_the_sd_and_the_formulas_size_are_shown(model, sd):
    changes = {"effect": 0.5, "dropout": 0.2} | ({"sd": sd} if sd else {})
    found = pybridge.power(
        model, [100], missing="no_gaps", what_if=changes, replicates=200, **QUICK
    )
    (row,), sd = found.textbook().itertuples(), sd or 1
    assert row.sd == pytest.approx(sd, rel=0.03)
    noncentrality = 0.5 / row.sd * np.sqrt(row.rows / 4)
    exact = stats.nct.sf(stats.t.ppf(0.975, row.rows - 2), row.rows - 2, noncentrality)
    assert exact == pytest.approx(0.8, abs=0.015)
    assert row.rows_with_missing == pytest.approx(row.rows / 0.8, rel=0.02)
    assert found.to_frame().empirical_se[0] == pytest.approx(sd / 5, rel=0.15)
    assert f"SD {row.sd:.3g}. By the t-test's formula: {row.rows:.0f} people" in str(found)


@pytest.mark.parametrize("outcome", ["binary", "time", "count", "rating"])
def test_at_the_formulas_size_the_power_is_about_the_target(outcome):
    rng, arm = np.random.default_rng(2), np.arange(1500) % 2
    time = np.ceil(100 * rng.exponential(np.exp(0.5 * arm)))
    y = {
        "binary": 1 * (time < 80),
        "time": np.minimum(time, 150),
        "count": rng.poisson(time / 40),
        "rating": np.digitize(time, [30, 80, 160]),
    }[outcome]
    frame = pd.DataFrame({"arm": arm, "y": y, "died": 1 * (time < 150)})
    named = {"time": "y", "event": "died"} if outcome == "time" else "y"
    fitted = pybridge.fit(pybridge.Trial(frame, arm="arm", control=0, outcome=named), seed=1)

    def planned(rows, replicates):
        return pybridge.power(fitted, rows, missing="no_gaps", replicates=replicates, **QUICK)

    (row,) = planned(50, 2).textbook().itertuples()
    assert planned(int(row.rows), 300).to_frame().power[0] == pytest.approx(0.8, abs=0.08)
    if outcome == "binary":
        assert row.control_rate == pytest.approx(y[arm == 0].mean(), abs=0.015)


def test_the_specs_adjustment_is_the_default():
    frame = trial(400).to_frame().rename(columns={"visit": "base"})
    spec = {"arm": "arm", "baseline": ["base"], "outcome": "y", "analysis": {"adjust": ["base"]}}
    fitted = pybridge.fit(pybridge.Trial(frame, spec), seed=1)
    found = [
        pybridge.power(fitted, 50, missing="no_gaps", replicates=2, adjust=a, **QUICK)
        for a in (None, False)
    ]
    assert ["adjusted for 'base'" in str(one) for one in found] == [True, False]
    assert found[0].textbook().residual_sd[0] == pytest.approx(0.6, abs=0.08)
