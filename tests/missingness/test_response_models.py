"""What the default generator's response models may use."""

import numpy as np
import pandas as pd
import pytest

import pybridge


def test_a_gap_keeps_its_link_to_a_later_incomplete_variable():
    rng, n = np.random.default_rng(0), 600
    early = rng.random(n) < 0.4  # an older form lacked a question, and used another assay
    frame = pd.DataFrame({"arm": [0, 1] * (n // 2), "age": rng.normal(50, 8, n)})
    frame["weight"] = np.where(early & (rng.random(n) < 0.6), np.nan, rng.normal(70, 9, n))
    frame["assay"] = np.where(rng.random(n) < 0.25, np.nan, rng.normal(10 - 3 * early))
    trial = pybridge.Trial(frame.round(1), arm="arm", baseline=["age", "weight"], outcome="assay")
    table = pybridge.fit(trial, seed=1).sample(5000, seed=1)
    real, synthetic = (t.assay.astype(float).corr(t.weight.isna()) for t in (frame, table))
    assert real < -0.5
    assert synthetic == pytest.approx(real, abs=0.1)


def test_dropout_never_depends_on_the_values_that_it_hides():
    rng, n = np.random.default_rng(1), 400
    y = rng.normal(size=(n, 3)).cumsum(axis=1).round(2)
    y[y[:, 0] + rng.normal(size=n) > 1, 1:] = np.nan
    frame = pd.DataFrame(y, columns=["y0", "y1", "y2"]).assign(arm=[0, 1] * (n // 2))
    trial = pybridge.Trial(frame, arm="arm", baseline=["y0"], visits=["y1"], outcome="y2")
    first = pybridge.fit(trial, seed=1).fitted.response_models[0]
    assert {trial.schema.names[term.variable] for term in first.regression.terms} == {"y0", "arm"}
