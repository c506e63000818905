"""Imputing, fitting and pooling, against a plain R script and the smdi package's example."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.engines.r.session import find_home

SETTINGS = {"m": 4, "iterations": 3, "seed": 7}
COLUMNS = ["estimate", "standard_error", "df", "missing_information"]
ROUNDING = 1e-7


@pytest.fixture(scope="module")
def answers(people, tmp_path_factory):
    table, out = (tmp_path_factory.mktemp("r") / name for name in ("table.csv", "answers.csv"))
    people.to_csv(table, index=False)
    script = Path(__file__).with_name("reference.R")
    subprocess.run([find_home() / "bin" / "Rscript", script, table, out], check=True)
    return pd.read_csv(out, index_col="name")


def on_model_scale(row, ratio):
    values = row[COLUMNS].to_numpy(float)
    return [np.log(values[0]) if ratio else values[0], *values[1:]]


@pytest.mark.r
@pytest.mark.parametrize("estimator", ["linear", "logistic", "cox"])
def test_imputation_equals_mice_and_pool(trial_of, answers, estimator, engine):
    found = pybridge.estimate_effects(
        trial_of(estimator), engine=engine, imputers="logreg", **SETTINGS
    )
    ours = on_model_scale(found.to_frame().iloc[0], estimator != "linear")
    assert found.estimator == estimator
    np.testing.assert_allclose(ours, answers.loc[estimator], rtol=ROUNDING)


@pytest.mark.r
@pytest.mark.parametrize("column", ["z", "flag"])
def test_shifts_equal_mice_mnar(trial_of, answers, column, engine):
    found = pybridge.estimate_effects(
        trial_of("cox"), tipping=column, deltas=[-1.5], engine=engine, **SETTINGS
    )
    ours = on_model_scale(found.tipping().iloc[0], ratio=True)
    np.testing.assert_allclose(ours, answers.loc[column], rtol=ROUNDING)


@pytest.mark.r
@pytest.mark.parametrize("estimator", ["linear", "logistic", "cox"])
def test_engines_agree_without_imputation(trial_of, estimator):
    methods = ["complete_cases", "indicator", "ipw"]
    ours, theirs = (
        pybridge.estimate_effects(trial_of(estimator), missing=methods, engine=name).to_frame()
        for name in ("python", "r")
    )
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6)


def test_smdi_tipping_table(reference):
    frame = pd.read_csv(reference / "smdi_data.csv")
    baseline = [name for name in frame if name not in ("exposure", "eventtime", "status")]
    trial = pybridge.Trial(
        frame,
        arm="exposure",
        baseline=baseline,
        outcome={"time": "eventtime", "event": "status"},
        columns={name: {"type": "categorical"} for name in baseline if name.endswith("_cat")},
    )
    found = pybridge.estimate_effects(
        trial,
        missing="complete_cases",
        tipping="pdl1_num",
        deltas=[-25, -10, 10, 15, 22, 25],
        m=25,
        iterations=3,
        seed=1,
    )
    curve = found.tipping().set_index("delta").loc[[-25, -10, 0, 10, 25]]
    np.testing.assert_allclose(curve.estimate, [0.965, 1.008, 0.997, 0.944, 0.877], atol=0.015)
    np.testing.assert_allclose(curve.upper, [1.073, 1.124, 1.110, 1.048, 0.970], atol=0.015)
    assert found.to_frame().estimate[0] == pytest.approx(1.0410, abs=5e-5)
    tips = found.tipping_points().iloc[0]
    assert np.isnan(tips.below) and tips.above == 22  # the first value past smdi's 19
