import pytest
from scipy import stats
from scipy.stats import betabinom

from pybridge.metrics.null_distribution import upper_prediction_limit


def test_the_limit_of_a_count_is_fishers():
    most = upper_prediction_limit(7 + 1, 50 - 7, 80, 0.01)
    p = [stats.fisher_exact([[k, 80 - k], [7, 43]], "greater").pvalue for k in (most, most + 1)]
    assert p[0] >= 0.01 > p[1]


@pytest.mark.parametrize("counts", [(1, 50, 20), (30, 2000, 2139), (0.2, 7.5, 300)])
def test_the_prediction_limit_is_scipys_beta_binomial_quantile(counts):
    successes, failures, draws = counts
    assert upper_prediction_limit(*counts, 0.001) == betabinom.isf(
        0.001, draws, successes, failures
    )
