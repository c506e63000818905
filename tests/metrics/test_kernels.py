import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from pybridge import data
from pybridge.metrics.kernels import k_smallest, ks_distance
from pybridge.metrics.profile import Profile
from pybridge.metrics.similarity.pairs import spearman


@given(*[arrays(float, st.integers(1, 30), elements=st.integers(0, 6))] * 2)
@pytest.mark.filterwarnings("ignore:divide by zero")  # in SciPy's p-value for one person
def test_the_ks_distance_is_that_of_the_two_distribution_functions(a, b):
    expected = max(abs(np.mean(a <= x) - np.mean(b <= x)) for x in range(7))
    assert ks_distance(np.sort(a), np.sort(b)) == pytest.approx(expected)
    assert expected == pytest.approx(stats.ks_2samp(a, b, method="asymp").statistic)


def test_rank_correlations_on_pairwise_complete_cases_equal_pandas():
    trial = data("actg175")
    ordered = np.flatnonzero(~Profile(trial).nominal)
    expected = pd.DataFrame(trial.values[:, ordered]).corr("spearman")
    found = spearman(Profile(trial))[np.ix_(ordered, ordered)]
    np.testing.assert_allclose(found, expected, atol=1e-12)


@given(st.integers(0, 10**6), st.sampled_from([7, 32, 100, 2500]), st.sampled_from([2, 50, 10**6]))
def test_the_k_smallest_are_the_first_of_a_stable_sort(seed, size, distinct):
    rng = np.random.default_rng(seed)
    distances = rng.integers(-distinct, distinct, (4, size)).astype("f4")
    barred = np.where(np.arange(size) % rng.integers(1, 4), np.inf, 0).astype("f4")
    k = rng.integers(1, min(np.isfinite(barred).sum(), 40) + 1)
    found = k_smallest(distances, np.array([3, 1]), barred, k)
    assert (found == (distances + barred)[[3, 1]].argsort(kind="stable")[:, :k]).all()
