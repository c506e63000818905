"""Known faults of tools like this one that cross the layers, each from input to output."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy.special import expit

import pybridge
from pybridge import InputError, Trial
from pybridge.study.summaries import StudyResults
from pybridge.trial.spec_parsing import parse_spec

N = 90
KEYS = {"id": "id", "arm": "arm", "control": 0, "baseline": ["x"], "outcome": "y"}
LONG_KEYS = KEYS | {"visits": ["y"], "long": {"visit": "week"}}


def wide(n=N):
    rng = np.random.default_rng(1)
    x, arm = rng.normal(50, 10, n).round(1), np.arange(n) % 2
    y = (x + 5 * arm + rng.normal(0, 3, n)).round(1)
    return pd.DataFrame({"id": [f"P-{k}" for k in range(n)], "arm": arm, "x": x, "y": y})


def long(table):
    noise = np.random.default_rng(2).normal(0, 2, (3, len(table))).round(1)
    visits = [table.assign(week=4 * k + 4, y=table.y + noise[k]) for k in range(3)]
    return pd.concat(visits, ignore_index=True)


def test_a_zero_in_a_transport_file_is_zero(tmp_path):
    table = wide().assign(y=lambda t: 1 * (t.y > 50))
    pyreadstat.write_xport(table, tmp_path / "t.xpt", file_format_version=5)
    schema = pybridge.read_trial(tmp_path / "t.xpt", parse_spec(KEYS)).schema
    assert [variable.levels for variable in schema.variables[1:]] == [(0, 1), (0, 1)]


def test_odd_names_and_types_are_imputed_and_generated(engine):
    table, gaps = wide(), np.arange(N) % 9 == 0
    odd = {
        "week 4": pd.array(2**40 + 1000 * table.x.round(), "Int64"),
        'a"b': pd.Categorical(np.where(table.x > 50, 10, 2)[::-1]),
        "1st": np.where(table.y > 52, "high", "low")[::-1],
        "Größe": pd.Timestamp("2021-03-01") + pd.to_timedelta(table.x.to_numpy()[::-1], "h"),
    }
    for k, (name, cells) in enumerate(odd.items()):
        table[name] = pd.Series(cells).mask(np.roll(gaps, k))
    table["y"] = table.y.mask(np.roll(gaps, 5))
    trial = Trial(table, **KEYS | {"baseline": list(odd)})
    settings = {"m": 2, "iterations": 2, "engine": engine, "seed": 1}
    imputed = pybridge.impute(trial, **settings).table(1)
    assert imputed.notna().all(axis=None)
    assert all(set(imputed[name]) == set(table[name].dropna()) for name in odd)
    synthetic = pybridge.fit(trial, "mi", **settings).sample(seed=1, complete=True)
    assert list(synthetic) == list(imputed) == ["id", "arm", "y", *odd]
    assert synthetic["week 4"].between(table["week 4"].min(), table["week 4"].max()).all()


def test_replicates_of_an_imputation_differ(engine):
    trial = Trial(wide().assign(y=lambda t: t.y.mask(t.index % 3 == 0)), **KEYS)
    first, second, again = (
        pybridge.impute(trial, m=1, iterations=1, engine=engine, seed=seed).table(1)
        for seed in (5, 6, 5)
    )
    assert first.equals(again)
    assert (first.y != second.y).sum() > N / 6


@pytest.mark.parametrize("gaps", [0, 2])
@pytest.mark.parametrize("method", ["calibrated", "mi", "ipw_indicator", "aipw"])
def test_no_gaps_and_two_gaps_run(gaps, method):
    table = wide().assign(y=lambda t: t.y.mask(t.index < gaps))
    synthetic = pybridge.generate(Trial(table, **KEYS), method, rows=3000, seed=1)
    assert synthetic.y.isna().mean() == pytest.approx(gaps / N, abs=0.015)
    assert synthetic.y.mean() == pytest.approx(table.y.mean(), abs=1)


def test_deletion_depends_on_its_driver_beside_a_text_id():
    table = wide(3000)
    scenario = {"gaps": {"y": {"rate": 0.3, "observed": {"x": 2}}}}
    gaps = pybridge.ampute(Trial(table, **KEYS), scenario, seed=1).to_frame().y.isna()
    assert gaps.mean() == pytest.approx(0.3, abs=0.02)
    assert gaps[table.x < 45].mean() > 0.6 > 0.1 > gaps[table.x > 55].mean()


def test_an_arm_stored_twice_and_a_change_hold_in_the_output():
    table = wide().assign(drug=lambda t: t.arm.map({0: "no", 1: "yes"}), change=lambda t: t.y - t.x)
    table.loc[np.random.default_rng(3).random(N) < expit(-table.x / 40), ["y", "change"]] = np.nan
    trial = Trial(table, **KEYS | {"baseline": ["x", "drug"], "visits": [["change", "y"]]})
    synthetic = pybridge.generate(trial, rows=500, seed=1)
    assert ((synthetic.drug == "yes") == (synthetic.arm == 1)).all()
    np.testing.assert_allclose(synthetic.change, synthetic.y - synthetic.x, atol=1e-9)


@pytest.mark.parametrize(
    ("engine", "workers"), [("python", 4), pytest.param("r", 2, marks=pytest.mark.r)]
)
def test_workers_give_the_distinct_replicates_of_one_process(engine, workers, tmp_path):
    """On the R engine, R has been seeded in this process before the workers start."""
    wide().to_csv(tmp_path / "t.csv", index=False)
    files = {
        "t": 'arm = "arm"\nbaseline = ["x"]\noutcome = "y"',
        "gaps": "[gaps.y]\nrate = 0.3",
        "study": 'data = "t.csv"\nseed = 3\nreplicates = 4\n[settings]\nm = 2\niterations = 1\n'
        '[[scenarios]]\nfiles = ["gaps.toml"]\nmethods = ["mi"]',
    }
    for name, text in files.items():
        (tmp_path / f"{name}.toml").write_text(text)
    rows = []
    for jobs in (1, workers):
        pybridge.run_study(tmp_path / "study.toml", tmp_path / str(jobs), jobs=jobs, engine=engine)
        rows.append(StudyResults([tmp_path / str(jobs)]).rows())
    pd.testing.assert_frame_equal(*rows)
    assert rows[0].query("method == 'mi'").groupby("replicate").value.sum().nunique() == 4


CALLS = {
    "fit": pybridge.fit,
    "impute": pybridge.impute,
    "evaluate": lambda trial: pybridge.evaluate(trial, trial.to_frame()),
    "ampute": lambda trial: pybridge.ampute(trial, {"gaps": {"y@8": {"rate": 0.2}}}),
    "diagnose": pybridge.diagnose,
    "estimate": pybridge.estimate_effects,
    "crosscheck": pybridge.crosscheck,
}


@pytest.mark.parametrize(
    "call", [pytest.param(c, marks=[pytest.mark.r] * (c == "crosscheck")) for c in CALLS]
)
@pytest.mark.parametrize("typed", [0, 11])
def test_one_mistyped_arm_is_refused_by_person_and_row(call, typed):
    table = long(wide())
    table.loc[N + 7, "arm"] = typed
    with pytest.raises(InputError, match=f"1 person, first id = P-7 in row {N + 7}"):
        CALLS[call](Trial(table, **LONG_KEYS))


@pytest.mark.parametrize("suffix", ["csv", "dta", "xlsx"])
def test_secrets_in_a_long_file_reach_neither_model_nor_sample(suffix, tmp_path):
    """The model is the same whatever they are, so it holds them in no field and no form."""

    def model_with(word, code):
        table = wide().assign(id=lambda t: word + t.id, name=lambda t: t.id + " Smith")
        table["race"] = pd.Categorical([word, *np.resize(["a", "b", "b"], N - 1)])
        table["doctor"] = pd.Categorical([f"{word} {k // 2}" for k in range(N)])
        table.loc[3, "x"] = code / 1000
        table = long(table).assign(visit=lambda t: "Week " + t.pop("week").astype(str))
        table["grade"] = np.where(table.index == N + 4, word, np.resize(list("uvvuvuu"), 3 * N))
        extra = table[:1].assign(visit=f"{word} unplanned")
        table = pd.concat([table, extra], ignore_index=True)
        doctors = {label: code + k for k, label in enumerate(table.doctor.cat.categories)}
        table.attrs["codes"] = {"race": {"a": 1, "b": 2, word: code}, "doctor": doctors}
        data = tmp_path / f"t.{suffix}"
        pybridge.write_table(table, data)
        draft = pybridge.init(data, "arm", outcome="y")
        assert "doctor" in draft.left_out
        assert word not in draft.text
        text = draft.text.replace("baseline = [", 'baseline = ["doctor", ')
        data.with_suffix(".toml").write_text(text)
        pybridge.fit(pybridge.read_trial(data), seed=1).save(tmp_path / "model.json")
        return (tmp_path / "model.json").read_text()

    assert model_with("Zanzibar", 771100) == model_with("Zurich", 992200)
    synthetic = pybridge.load_model(tmp_path / "model.json").sample(seed=1)
    assert list(synthetic) == ["id", "arm", "x", "y", "race", "doctor", "visit", "grade"]
    assert "Zurich" not in synthetic.to_csv() + str(synthetic.attrs)


@pytest.mark.parametrize(
    "call", ["fit", "generate", "estimate_effects", "diagnose", "counterfactual", "power"]
)
def test_a_bare_table_is_told_what_a_call_takes(call):
    with pytest.raises(
        pybridge.InputError,
        match=r"must be a (Trial|Model)( or a LinkedTrial)?, not a DataFrame. (Make|Get) one",
    ):
        getattr(pybridge, call)(pd.DataFrame({"arm": [0, 1]}), *[100] * (call == "power"))
