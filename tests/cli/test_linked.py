"""The commands on a folder of linked tables, as a user types them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.trial.linked.simulated import simulated_trial


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plain():
    return simulated_trial(60, seed=1, adam=False)


@pytest.fixture
def generated(run):
    """Draft and generate. It returns the synthetic tables, as they are read from their files."""

    def generated(tables):
        pybridge.write_tables(tables, "real")
        for command in (["init", "real"], ["generate", "real", "--out", "new", "--seed", 1]):
            said = run(*command)
            assert said.code == 0, said.err
        return {name: pybridge.read_table(f"new/{name}.csv") for name in tables}

    return generated


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_generate_is_fit_and_sample_and_keeps_files_and_columns(run):
    real = simulated_trial(60, seed=1)
    for (name, table), suffix in zip(
        real.items(), ["xpt", "rds", "csv", "xpt", "csv"], strict=True
    ):
        table.attrs["file"] = f"{name.upper()}.{suffix}"
    pybridge.write_tables(real, "real")
    assert run("init", "real").code == 0
    assert run("generate", "real", "--out", "a", "--seed", 1).code == 0
    assert run("fit", "real", "--out", "model.json", "--seed", 1).code == 0
    assert run("sample", "model.json", "--replica", "--out", "b", "--seed", 1).code == 0
    assert sorted(contents("a")) == sorted(contents("real"))
    people = pybridge.read_table("a/ADSL.xpt").set_index("USUBJID").TRT01P
    for name in contents("real"):
        given, new, again = (pybridge.read_table(Path(x, name)) for x in ("real", "a", "b"))
        pd.testing.assert_frame_equal(new, again)
        assert list(new) == list(given)
        assert not set(new.USUBJID) & set(given.USUBJID)
        assert "TRTP" not in new or list(new.TRTP) == list(people[new.USUBJID])


@pytest.mark.parametrize("origin", ["treatment", "received"])
def test_another_arm_under_another_name_is_refused(run, origin):
    tables = simulated_trial(120, seed=1, adam=False)
    people, labs = tables["patients"], tables["labs"]
    people[origin] = people.treatment
    labs[f"{origin}_lab"] = labs.patient.map(people.set_index("patient").treatment)
    labs.loc[5, f"{origin}_lab"] = next(x for x in people.treatment if x != labs.iloc[5, -1])
    pybridge.write_tables({"patients": people, "labs": labs}, "real")
    said = run("init", "real")
    assert said.code == 2
    assert "labs.csv" in said.err
    assert "in row 7" in said.err
    assert not Path("real.toml").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('time = "date"', 'time = "low"', "'low' is named in 2 places"),
        ('time = "date"', 'time = "patient"', "'patient' is an id"),
        ('time = "date"', 'time = "test"', "`time` must be dates or numbers"),
        ('time = "date"', 'time = "when"', "no column 'when'"),
        ('low = ["test"]', 'low = ["low"]', "labs.low"),
    ],
)
def test_a_wrong_spec_is_refused_and_nothing_is_written(run, plain, old, new, message):
    pybridge.write_tables({name: plain[name] for name in ("patients", "labs")}, "real")
    run("init", "real")
    spec = Path("real.toml")
    spec.write_text(spec.read_text().replace(old, new))
    said = run("generate", "real", "--out", "new")
    assert said.code == 2
    assert message in said.err
    assert not Path("new").exists()


def test_no_secret_reaches_the_spec_the_model_or_the_sample(run, generated, plain):
    people, visits = plain["patients"], plain["labs"].query("test == test.iloc[0]")
    rng = np.random.default_rng(1)
    people["surname"] = [f"Secret{'abcdefghijklmnopqrst'[k // 3]}" for k in range(60)]
    people.loc[0, ["site", "weight"]] = "Secretville", 333.3
    people["checked"] = people.randomized.dt.strftime("%Y-%m-%d").mask(people.index == 0, "Secr")
    visits = visits[["patient", "week", "result"]].merge(people[["patient", "site", "weight"]])
    visits["tube"] = rng.choice(9 * 10**6, len(visits), replace=False) + 10**6
    visits["card"] = visits.groupby("patient").tube.transform("first") + 1
    new = generated({"patients": people, "visits": visits})
    assert new["visits"][["tube", "card"]].isna().all(axis=None)
    assert new["visits"].result.notna().any()
    said = run("fit", "real", "--out", "model.json")
    texts = [said.out, *(Path(x).read_text() for x in ("real.toml", "model.json"))]
    for text in [*texts, *map(bytes.decode, contents("new").values())]:
        assert "Secr" not in text
        assert "333.3," not in text


def test_a_column_that_the_spec_does_not_name_is_noted_and_not_learned(plain):
    spec = {"id": "patient", "arm": "treatment", "tables": {"patients": {"kind": "people"}}}
    model = pybridge.fit(pybridge.LinkedTrial(plain, spec), seed=1)
    assert "patients.site" in {note.column for note in model.notes}
    model.save("model.json")
    assert "Oslo" not in Path("model.json").read_text()


def test_an_effect_that_an_outlier_sways_is_noted_but_not_in_the_saved_model():
    people = pd.DataFrame({"id": range(60), "arm": ["a", "b"] * 30, "y": np.arange(60) % 11 * 1.5})
    stated = {"kind": "people", "modelled": ["y"], "analyses": [{"outcome": "y"}]}
    spec = {"id": "id", "arm": "arm", "tables": {"dm": stated}}

    def swayed(model):
        return [note.column for note in model.notes if "sway the effect" in note.message]

    assert not swayed(pybridge.fit(pybridge.LinkedTrial({"dm": people}, spec), seed=1))
    people.loc[1, "y"] = 400
    model = pybridge.fit(pybridge.LinkedTrial({"dm": people}, spec), seed=1)
    model.save("model.json")
    assert swayed(model) == ["dm.y"]
    assert not swayed(pybridge.load_model("model.json"))


def test_partial_dates_are_missing_and_the_others_follow_their_date(generated):
    tables = simulated_trial(80, seed=1)
    events = tables["adae"]
    partial = np.arange(len(events)) % 5 == 0
    text = events.ASTDT.dt.strftime("%Y-%m-%d")
    events = events.assign(
        AESTDTC=text.mask(partial, text.str[:4]), ASTDTF=np.where(partial, "M", "")
    )
    new = generated({"adsl": tables["adsl"], "adae": events})["adae"]
    whole = new.ASTDTF.isna()
    assert whole.mean() > 0.6
    assert new.AESTDTC[whole].equals(new.ASTDT[whole])
    assert new.AESTDTC[~whole].isna().all()


@pytest.mark.parametrize(("unit", "decimals"), [(30.4375, 1), (30, 3)])
def test_an_events_date_follows_from_a_time_in_months(generated, unit, decimals):
    tables = simulated_trial(60, seed=1)
    times = tables["adtte"]
    times["STARTDT"] = times.USUBJID.map(tables["adsl"].set_index("USUBJID").TRTSDT)
    times["ADT"] = times.STARTDT + pd.to_timedelta(times.AVAL - 1, "D")
    times["AVAL"] = (times.AVAL / unit).round(decimals)
    new = generated({"adsl": tables["adsl"], "adtte": times})["adtte"]
    days = (new.ADT - new.STARTDT).dt.days + 1
    assert (days - new.AVAL * unit).abs().max() < 2


def test_one_table_of_one_parameter_needs_no_table_of_people(generated):
    scores = simulated_trial(60, seed=1)["adqs"].query("PARAMCD == 'TOTAL'")
    new = generated({"adqs": scores})["adqs"]
    assert set(new.PARAMCD) == {"TOTAL"}
    assert new.USUBJID.nunique() > 50


def test_a_model_cannot_write_outside_the_folder(run, generated, plain):
    generated({"patients": plain["patients"]})
    run("fit", "real", "--out", "model.json")
    model = json.loads(Path("model.json").read_text())
    model["layouts"]["patients"]["attrs"]["file"] = "../outside.csv"
    Path("model.json").write_text(json.dumps(model))
    assert run("sample", "model.json", "--out", "more").code == 2
    assert not Path("outside.csv").exists()


@pytest.mark.parametrize(
    ("part", "key", "value"), [("spec", "tables", {}), ("targets", "arm_sizes", [])]
)
def test_a_damaged_model_is_refused(run, plain, part, key, value):
    pybridge.fit(pybridge.init({"patients": plain["patients"]}).trial, seed=1).save("model.json")
    model = json.loads(Path("model.json").read_text())
    (model["fitted"] | model["fitted"]["replica"])[part][key] = value
    Path("model.json").write_text(json.dumps(model))
    said = run("sample", "model.json", "--replica", "--out", "new")
    assert said.code == 2
    assert "the model is damaged" in said.err


def test_a_loaded_model_is_not_blamed_for_a_wrong_size(plain):
    pybridge.fit(pybridge.init({"patients": plain["patients"]}).trial, seed=1).save("model.json")
    with pytest.raises(pybridge.InputError, match=r"^Cannot draw 0 people"):
        pybridge.load_model("model.json").sample(0)


def test_row_names_from_r_are_numbered_afresh(run, plain):
    Path("real").mkdir()
    names = ("patients", "labs", "adverse_events")
    for name in names:
        plain[name].set_axis(range(1, len(plain[name]) + 1)).to_csv(f"real/{name}.csv")
    assert run("init", "real").code == 0
    assert run("generate", "real", "--out", "new").code == 0
    for name in names:
        new = pd.read_csv(f"new/{name}.csv", index_col=0)
        assert list(new) == list(plain[name])
        assert list(new.index) == list(range(1, len(new) + 1))
