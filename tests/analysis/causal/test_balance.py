import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pybridge.analysis.causal.balance import standardized_difference, weighted_differences

codes = st.lists(st.integers(0, 5), min_size=2, max_size=40).map(lambda x: np.array([*x, 0.0]))


def test_numbers_are_scaled_by_the_average_variance():
    first, second = np.array([1.0, 2, 3]), np.array([2.0, 5, 8, 5])
    assert standardized_difference(first, second, False) == pytest.approx(-3 / math.sqrt(3.5))


@given(codes, codes)
def test_a_category_gets_the_mahalanobis_distance_of_its_shares(first, second):
    p, q = (np.bincount(x.astype(int), minlength=6)[1:] / len(x) for x in (first, second))
    covariance = (np.diag(p) - np.outer(p, p) + np.diag(q) - np.outer(q, q)) / 2
    expected = math.sqrt(max((p - q) @ np.linalg.pinv(covariance) @ (p - q), 0))
    assert abs(standardized_difference(first, second, True)) == pytest.approx(expected, abs=1e-7)


def test_two_levels_have_a_direction():
    assert standardized_difference(np.array([0.0, 0, 1]), np.array([0.0, 1, 1]), True) < 0


@pytest.mark.parametrize("discrete", [False, True])
def test_groups_without_spread_are_alike_or_infinitely_apart(discrete):
    assert standardized_difference(np.ones(3), np.ones(4), discrete) == 0
    assert standardized_difference(np.ones(3), np.zeros(4), discrete) == math.inf


def test_differences_before_and_after_weighting_equal_their_definition():
    rng = np.random.default_rng(0)
    first, weights = rng.random(50) < 0.4, rng.uniform(0.5, 3, 50)
    x = np.array([1e6 + rng.normal(size=50) + first, np.full(50, 0.1), 0.3 * first])
    found = weighted_differences(x, first, weights)
    a, b = x[0, first], x[0, ~first]
    weighted = np.average(a, weights=weights[first]) - np.average(b, weights=weights[~first])
    spread = np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2)
    assert found[:, 0] == pytest.approx(np.array([a.mean() - b.mean(), weighted]) / spread)
    assert not found[:, 1:].any()  # neither has a spread within the groups to scale by
