import numpy as np
import pytest

from pybridge.diagnostics.random_forest import predict_missingness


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
