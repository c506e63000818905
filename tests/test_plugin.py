"""tests/plugin, installed by pip, adds its parts to the commands without a change to pybridge."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.registry import ENTRY_POINT_GROUPS, REGISTERED


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with the package installed in site/, and a small trial."""
    folder = tmp_path_factory.mktemp("plugin")
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    package = Path(__file__).with_name("plugin")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, package], check=True)
    rng, arm = np.random.default_rng(1), np.tile(["control", "drug"], 150)
    table = pd.DataFrame({"arm": arm, "before": rng.normal(50, 5, 300).round(1)})
    after = table.before + 4 * (arm == "drug") + rng.normal(0, 3, 300)
    table["after"] = after.round(1).mask(rng.random(300) < 0.25)
    table.to_csv(folder / "trial.csv", index=False)
    spec = 'arm = "arm"\ncontrol = "control"\nbaseline = ["before"]\noutcome = "after"'
    (folder / "trial.toml").write_text(spec)
    return folder


@pytest.fixture
def command(folder):
    """Run a command in a process that sees the package. The result is what --json prints."""
    paths = os.pathsep.join([str(folder / "site"), os.environ.get("PYTHONPATH", "")])

    def run(line):
        words = [sys.executable, "-m", "pybridge", *line.split(), "--seed", "1", "--json"]
        printed = subprocess.check_output(words, cwd=folder, env=os.environ | {"PYTHONPATH": paths})
        return json.loads(printed)

    return run


def test_its_method_and_stage_fit_a_model_that_needs_the_package(folder, command):
    command("fit trial.csv --method completers --out model.json")
    command("sample model.json --rows 4000 --effect 10 --out synthetic.csv")
    synthetic = pd.read_csv(folder / "synthetic.csv")
    assert synthetic.groupby("arm").after.mean().diff().drug == pytest.approx(10, abs=0.8)
    assert synthetic.after.isna().mean() == pytest.approx(0.25, abs=0.06)
    with pytest.raises(pybridge.PybridgeError, match="Normal"):
        pybridge.load_model(folder / "model.json")


def test_its_imputer_draws_observed_values_whatever_the_predictors(folder, command):
    command("impute trial.csv --imputer hot_deck --m 4 --out imputed.csv")
    real, imputed = (pd.read_csv(folder / name) for name in ("trial.csv", "imputed.csv"))
    filled = imputed[np.tile(real.after.isna(), 4)]
    assert filled.after.isin(real.after).all()
    assert abs(filled.after.corr(filled.before)) < 0.2 < 0.7 < real.after.corr(real.before)


def test_its_estimator_runs_under_its_own_and_a_bundled_missing_data_method(folder, command):
    printed = command("estimate trial.csv --estimator medians --missing complete_cases,arm_mean")
    real = pd.read_csv(folder / "trial.csv")
    filled = real.after.fillna(real.groupby("arm").after.transform("mean"))
    expected = [after.groupby(real.arm).median().diff().drug for after in (real.after, filled)]
    assert [row["estimate"] for row in printed["table"]] == pytest.approx(expected, abs=0.05)


def test_its_score_joins_the_verdict(folder, command):
    table = pybridge.generate(pybridge.read_trial(folder / "trial.csv"), seed=1)
    table.assign(after=table.after * 3 - 100).to_csv(folder / "wider.csv", index=False)
    scores = pd.DataFrame(command("evaluate trial.csv wider.csv")["table"])
    spread = scores[scores.metric == "spread_score"]
    assert list(spread.variable[spread.flag == "serious"]) == ["after"]


@pytest.mark.parametrize("kind", ENTRY_POINT_GROUPS)
def test_register_refuses_a_bundled_name(kind):
    bundled = {
        "method": "mi",
        "stage": "linear",
        "imputer": "pmm",
        "estimator": "cox",
        "missing-data method": "ipw",
        "score": "ks_complement",
        "kind of study": "msm",
    }
    with pytest.raises(pybridge.InputError, match="bundled"):
        pybridge.register(kind, lambda: None, bundled[kind])
    assert bundled[kind] not in REGISTERED[kind]
