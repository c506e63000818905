import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pybridge import Trial
from pybridge.missingness.trial_imputation import impute_trial_box_cox


def test_tables_from_one_chain_restore_the_lost_means_and_hardly_repeat_each_other():
    rng = np.random.default_rng(0)
    x, a, b = rng.multivariate_normal(np.zeros(3), 0.6 + 0.4 * np.eye(3), 3000).round(3).T
    whole = pd.DataFrame({"x": x, "arm": np.arange(3000) % 2, "a": a, "b": b})
    lost = rng.random((3000, 2)) < expit(2 * x[:, None] - 1)
    table = whole.copy()
    table[["a", "b"]] = whole[["a", "b"]].mask(lost)
    trial = Trial(table, arm="arm", baseline=["x"], visits=["a", "b"])
    found = impute_trial_box_cox(trial, m=20, iterations=10, seed=1)

    truth = whole[["a", "b"]].mean().to_numpy()
    assert (truth - table[["a", "b"]].mean() > 0.25).all()
    means = np.mean([found.table(i)[:, 2:].mean(axis=0) for i in range(20)], axis=0)
    assert means == pytest.approx(truth, abs=0.05)
    noise = found.cells[2] - found.cells[2].mean(axis=0)
    assert np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1] < 0.05
