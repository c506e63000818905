import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pybridge.estimate.balance import standardized_difference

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
