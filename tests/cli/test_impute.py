import json

import pandas as pd
import pytest

import pybridge


@pytest.fixture
def data(tmp_path):
    pybridge.data("actg175", tmp_path / "actg.csv")
    return tmp_path / "actg.csv"


def test_the_tables_are_stacked_with_the_real_ids(run, data, engine):
    out = data.with_name("out.csv")
    options = ["--m", 2, "--iterations", 2, "--seed", 5, "--engine", engine, "--json"]
    done = run("impute", data, "--out", out, *options)
    real, stacked = pd.read_csv(data), pd.read_csv(out)
    assert json.loads(done.out)["table"][0]["gaps"] == real.cd496.isna().sum() == 797
    assert stacked[".imp"].tolist() == [1] * len(real) + [2] * len(real)
    assert stacked.pidnum.tolist() == real.pidnum.tolist() * 2
    assert stacked.notna().all(axis=None)
    called = pybridge.impute(pybridge.read_trial(data), m=2, iterations=2, seed=5)
    assert stacked.cd496.tolist() == called.to_frame().cd496.tolist()


def test_normal_draws_keep_the_stated_bounds(run, data):
    out = data.with_name("out.csv")
    done = run("impute", data, "--out", out, "--m", 2, "--imputer", "cd496=norm", "--seed", 1)
    assert "norm" in done.out
    assert pd.read_csv(out).cd496.min() == 0


@pytest.mark.parametrize("options", [["--m", 0], ["--imputer", "cd496=polr"], ["--engine", "sas"]])
def test_a_wrong_option_writes_nothing(run, data, options):
    assert run("impute", data, "--out", data.with_name("out.csv"), *options).code == 2
    assert not data.with_name("out.csv").exists()


def test_the_input_is_never_replaced(run, data):
    before = data.read_bytes()
    assert "is an input" in run("impute", data, "--out", data).err
    assert data.read_bytes() == before


@pytest.mark.r
def test_doctor_names_the_r_in_use(run):
    report = json.loads(run("doctor", "--json").out)
    assert report["engines"] == {"python": True, "r": True}
    assert {"R", "mice", "survival", "rpy2"} <= {row["part"] for row in report["table"]}


def test_nothing_is_written_if_the_report_fails(run, data, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(pybridge.ImputationCheck, "save", fail)
    out, script, page = (data.with_name(name) for name in ("out.csv", "same.R", "check.html"))
    options = ["--m", 2, "--iterations", 1, "--r-script", script, "--report", page]
    assert "No space left" in run("impute", data, "--out", out, *options).err
    assert not out.exists() and not script.exists()


def test_the_script_never_replaces_the_tables(run, data):
    out = data.with_name("out.csv")
    assert "named twice" in run("impute", data, "--out", out, "--r-script", out).err
    assert not out.exists()
