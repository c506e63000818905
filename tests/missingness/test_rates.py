import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from pybridge.missingness.rates import shift_for_rate


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([0, 1, 30, 1e4]), st.floats(0, 1))
def test_a_shift_reaches_its_rate_however_steep_the_model(seed, slope, rate):
    rng = np.random.default_rng(seed)
    eta, weights = slope * rng.normal(1, 1, 50), rng.uniform(0, 2, 50)
    reached = np.average(expit(eta + shift_for_rate(eta, weights, rate)), weights=weights)
    assert reached == pytest.approx(rate, abs=1e-9)
