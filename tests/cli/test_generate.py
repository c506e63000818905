"""The commands that make a synthetic trial, as a user types them."""

import json
import pkgutil
import re
import subprocess
import sys

import pandas as pd
import pytest

import pybridge
from pybridge.cli import commands
from pybridge.synth.methods import METHODS


@pytest.fixture
def folder(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    assert run("data", "actg175", "--out", "trial.csv").code == 0
    return tmp_path


def test_the_bundled_tables_are_the_published_ones(folder, run):
    run("data", "actg175-complete", "--out", "complete.csv")
    whole, complete = pd.read_csv("trial.csv"), pd.read_csv("complete.csv")
    assert (len(whole), whole.cd496.isna().sum()) == (2139, 797)
    assert complete.shape == (1342, 1 + 18)
    assert complete.pidnum.tolist() == whole.pidnum[whole.cd496.notna()].tolist()


def test_data_keeps_a_spec_that_is_not_its_own(folder, run):
    (folder / "mine.toml").write_text('arm = "group"')
    assert run("data", "actg175", "--out", "mine.csv").code == 2
    assert (folder / "mine.toml").read_text() == 'arm = "group"'
    assert not (folder / "mine.csv").exists()


def test_generate_is_fit_and_sample_with_the_seed_that_it_prints(folder, run):
    said = run("generate", "trial.csv", "--spec", "trial.toml", "--out", "a.csv", "--quiet")
    (seed,) = re.findall(r"Seed: (\d+)", said.err)
    assert said.out == ""
    fitted = run("fit", "trial.csv", "--out", "model.json", "--seed", seed, "--json")
    assert json.loads(fitted.out)["method"] == "calibrated"
    run("sample", "model.json", "--out", "b.csv", "--seed", seed, "--replica")
    assert (folder / "a.csv").read_bytes() == (folder / "b.csv").read_bytes()
    run("generate", "trial.csv", "--out", "c.csv", "--seed", seed, "--no-replica")
    run("sample", "model.json", "--out", "b.csv", "--seed", seed)
    assert (
        (folder / "c.csv").read_bytes()
        == (folder / "b.csv").read_bytes()
        != (folder / "a.csv").read_bytes()
    )

    real, synthetic = pd.read_csv("trial.csv"), pd.read_csv("a.csv", dtype=str)
    assert list(synthetic) == [name for name in real if name in synthetic]
    assert (len(synthetic), synthetic.shape[1]) == (2139, 19)
    assert synthetic.cd496.dropna().str.fullmatch(r"\d+").all()
    assert synthetic.cd496.isna().mean() == pytest.approx(0.373, abs=0.045)


def test_sample_takes_what_if_options(folder, run):
    run("fit", "trial.csv", "--out", "model.json", "--seed", 1)
    options = ["--allocation", "0=1,3=2", "--block", 3, "--effect", 0, "--dropout", 0]
    assert run("sample", "model.json", "--out", "s.csv", "--rows", 300, *options).code == 0
    synthetic = pd.read_csv("s.csv")
    assert synthetic.arms.value_counts().to_dict() == {3: 200, 0: 100}
    assert synthetic.notna().all(axis=None)


@pytest.mark.parametrize(
    ("damage", "arguments", "words"),
    [
        (lambda text: text.replace("cd420", "cd4_20"), [], ["trial.csv", "cd420"]),
        (lambda text: text.replace(",477,660,", ",high,660,"), [], ["trial.csv", "cd420", "high"]),
        (lambda text: "", [], ["trial.csv", "empty"]),
        (str, ["--out", "trial.csv"], ["is an input"]),
        (str, ["--out", "trial.toml"], ["is an input"]),
        (str, ["--out", "nowhere/out.csv"], ["nowhere"]),
        (str, ["--method", "mice"], ["mice", "calibrated"]),
        (str, ["--method", "ipw_monotone"], ["dropout", "ipw_indicator"]),
        (str, ["--engine", "julia"], ["julia", "python"]),
        (str, ["--baseline", "tree"], ["tree", "baseline"]),
        (str, ["--rows", "0"], ["rows"]),
        (str, ["--seed", "-1"], ["seed"]),
    ],
)
def test_bad_input_is_named_and_writes_nothing(folder, run, damage, arguments, words):
    (folder / "trial.csv").write_text(damage((folder / "trial.csv").read_text()))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    said = run("generate", "trial.csv", "--out", "out.csv", *arguments)
    assert said.code == 2
    assert all(word in said.err for word in words), said.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_damaged_model_is_named_and_writes_nothing(folder, run):
    run("fit", "trial.csv", "--out", "model.json", "--seed", 1)
    (folder / "model.json").write_bytes((folder / "model.json").read_bytes()[:5000])
    said = run("sample", "model.json", "--out", "out.csv")
    assert (said.code, "model.json: the model is damaged" in said.err) == (2, True)
    assert not (folder / "out.csv").exists()


@pytest.mark.r
def test_the_demo_finds_both_engines_alike_and_names_its_report(tmp_path, run):
    said = run("demo", "--out", tmp_path / "demo", "--json")
    result = json.loads(said.out)
    assert result["differing_cells"] == {"calibrated": 0, "mi": 0}
    assert "R engine" in result["headline"]
    assert said.err.rstrip().endswith("report.html")
    assert sorted(result["files"]) == sorted(map(str, (tmp_path / "demo").iterdir()))


def test_the_demo_leaves_other_work_alone(tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(pybridge.InputError, match="not the demo's"):
        pybridge.demo(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_every_command_has_an_example_and_every_method_is_offered(run):
    for module in pkgutil.iter_modules(commands.__path__):
        assert f"Example: pybridge {module.name}" in run(module.name, "--help").out
    assert set(METHODS) <= set(re.findall(r"\w+", run("fit", "--help").out))


def test_help_imports_nothing_heavy():
    code = "from pybridge.cli import main; main(['--help'])"
    child = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True
    )
    assert child.returncode == 0
    assert not re.findall(r"\| +(numpy|pandas|numba|scipy)$", child.stderr, re.MULTILINE)


def test_a_name_that_the_system_refuses_is_no_traceback(folder, run):
    said = run("generate", "trial.csv", "--out", "x" * 300 + ".csv")
    assert (said.code, "too long" in said.err) == (2, True)


@pytest.mark.r
def test_the_demo_takes_its_engine_in_either_case(tmp_path, monkeypatch):
    def stop(trial, engine, seed):
        raise pybridge.InputError(f"fitting on {engine}")

    monkeypatch.setattr("pybridge.api.demo.fit", stop)
    with pytest.raises(pybridge.InputError, match="fitting on r"):
        pybridge.demo(tmp_path, engine="R")
