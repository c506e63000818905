import numpy as np
import pytest
from sklearn import metrics

from pybridge.metrics.classification import RATES, confusion_rates, roc_auc


@pytest.mark.parametrize("seed", range(10))
def test_the_auc_and_the_rates_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    positive = np.r_[True, False, rng.random(60) < rng.uniform(0.1, 0.9)]
    scores = (positive + rng.normal(size=62)).round(seed % 2)  # with many ties
    assert roc_auc(positive, scores) == pytest.approx(metrics.roc_auc_score(positive, scores))
    expected = [getattr(metrics, f"{rate}_score")(positive, scores > 0) for rate in RATES]
    np.testing.assert_allclose(confusion_rates(positive, scores > 0), expected)


def test_precision_is_undefined_where_nothing_is_called_positive():
    rates = confusion_rates(np.array([True, False]), np.array([False, False]))
    np.testing.assert_array_equal(rates, [0.5, 0.5, np.nan, 0, 0])
