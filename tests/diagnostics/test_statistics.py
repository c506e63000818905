"""The tests and the forest, against closed forms, simulation and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pybridge.diagnostics.hotelling import hotelling_t2, whitened
from pybridge.diagnostics.little import little_mcar_test
from pybridge.diagnostics.random_forest import predict_missingness


@given(st.integers(0, 1000), st.integers(1, 5))
def test_hotelling_equals_its_definition_in_any_units_and_with_repeated_columns(seed, k):
    rng = np.random.default_rng(seed)
    x, gap = rng.normal(size=(40, k)), np.arange(40) < 15
    pooled = (14 * np.cov(x[gap].T) + 24 * np.cov(x[~gap].T)) / 38
    d = x[gap].mean(axis=0) - x[~gap].mean(axis=0)
    t2 = 15 * 25 / 40 * d @ np.linalg.solve(np.atleast_2d(pooled), d)
    found = hotelling_t2(whitened(np.column_stack([x * 1e6, x.sum(axis=1), np.ones(40)])), gap)
    assert found[:4] == pytest.approx(
        (t2, k, 39 - k, stats.f.sf(t2 * (39 - k) / k / 38, k, 39 - k))
    )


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


def test_the_forest_does_as_well_as_scikit_learn_and_names_the_drivers():
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import cross_val_score

    rng = np.random.default_rng(4)
    x = np.vstack([rng.normal(size=(4, 1200)), rng.integers(0, 6, 1200)])
    gap = x[2] ** 2 + 1.5 * np.isin(x[4], [1, 4]) + rng.logistic(size=1200) > 2.5
    found = predict_missingness(x, np.arange(5) == 4, gap, 300, 1)
    peer = RandomForestClassifier(100, random_state=1)
    expected = cross_val_score(peer, x.T, gap, cv=3, scoring="roc_auc").mean()
    assert found.auc == pytest.approx(expected, abs=0.03) and found.auc > 0.7
    assert list(np.argsort(-found.importance)[:2]) == [2, 4]
    assert found.importance[[0, 1, 3]].max() < found.importance[4] / 3


def test_the_forest_finds_nothing_in_noise_even_where_people_are_alike():
    rng = np.random.default_rng(5)
    aucs = [
        predict_missingness(rng.integers(0, 2, (2, 200)) * 1.0, np.zeros(2, bool), gap, 60, 1).auc
        for gap in rng.random((40, 200)) < 0.1
    ]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)
