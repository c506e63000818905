import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

from pybridge.base.roots import find_root

SHAPES = [math.atan, math.sinh, math.cbrt, lambda x: x**3, lambda x: math.copysign(1, x)]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(SHAPES), st.floats(-9, 9), st.sampled_from([-10, 10]))
def test_the_root_is_found_whatever_the_shape_and_the_order_of_the_ends(shape, root, end):
    assert find_root(lambda x: shape(x - root), -end, end) == pytest.approx(root, abs=2e-12)


def test_it_takes_no_more_steps_than_brent_on_a_smooth_function():
    tried = []
    found = find_root(lambda x: tried.append(x) or math.cos(x) - x, -1, 3)
    expected, brent = brentq(lambda x: math.cos(x) - x, -1, 3, xtol=1e-12, full_output=True)
    assert found == pytest.approx(expected, abs=1e-12)
    assert len(tried) <= brent.function_calls


def test_an_end_may_be_infinite_in_value_or_be_the_answer():
    assert find_root(lambda x: math.log(x) if x else -math.inf, 0, 5) == pytest.approx(1)
    assert find_root(lambda x: x - 2, 2, 3) == 2
    assert find_root(lambda x: x - 4, 2, 3) == 3
