import numpy as np
import pytest
from scipy import stats

from pybridge.diagnostics.little import little_mcar_test


def test_little_with_one_incomplete_column_is_the_variance_that_its_gaps_explain():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 2)) @ [[1, 0.6], [0, 0.8]]
    gap = x[:, 0] + rng.normal(size=300) > 1
    x[gap, 1] = np.nan
    found = little_mcar_test(x)
    assert found.statistic == pytest.approx(300 * np.corrcoef(x[:, 0], gap)[0, 1] ** 2, rel=1e-4)
    assert (found.df, found.patterns) == (1, 2)


def test_little_is_uniform_under_mcar():
    rng, p = np.random.default_rng(2), []
    for _ in range(100):
        x = rng.normal(size=(200, 3)) + rng.normal(size=(200, 1))
        p.append(little_mcar_test(np.where(rng.random(x.shape) < 0.2, np.nan, x)).p)
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_little_gives_a_reason_where_one_incomplete_column_determines_another():
    x = np.random.default_rng(3).normal(size=(100, 3))
    x[:, 2] = 2 * x[:, 1]
    x[:10, 1] = x[10:20, 2] = np.nan
    assert np.isnan(little_mcar_test(x).statistic) and little_mcar_test(x).reason
