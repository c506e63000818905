import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pybridge.privacy.tails import ranges
from pybridge.trial.schema import Variable

samples = st.lists(st.integers(-50, 50), min_size=7, max_size=80).map(lambda v: np.array(v, float))


@given(samples, st.lists(st.floats(0.001, 1e6), min_size=4, max_size=4))
def test_no_range_depends_on_the_two_extremes_of_either_side(cells, steps):
    variable, cells = (
        Variable("x", "continuous", column="x", position=0, role="baseline"),
        np.sort(cells),
    )

    def with_extremes(steps):
        return ranges(np.r_[cells[0] - steps[:2], cells, cells[-1] + steps[2:]], variable)

    found = with_extremes(np.array(steps))
    assert found == with_extremes(np.ones(4))
    lows, highs = zip(*found, strict=True)
    assert [*lows[::-1], *highs] == sorted([*lows, *highs])
