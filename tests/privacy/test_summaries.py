"""What a page shows of data never rests on one or two people."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pybridge.privacy.summaries import bin_counts, bin_edges, mean_and_sd, survival_curve
from pybridge.privacy.suppression import format_counts


@given(arrays(float, st.integers(6, 80), elements=st.integers(-50, 900)), st.booleans())
def test_every_bin_holds_three_people(cells, whole):
    assert bin_counts(cells, bin_edges(cells, whole)).min() >= 3


@given(arrays(float, st.integers(1, 60), elements=st.integers(1, 100)))
def test_a_survival_curve_falls_by_three_events_or_none(time):
    at, _ = survival_curve(time, np.ones(len(time)), np.arange(0.0, 105, 5))
    assert not {1, 2} & set(np.diff(np.sort(time).searchsorted(at, "right")))


def test_a_small_cell_cannot_be_had_from_the_total():
    assert format_counts(np.array([1, 9, 40, 0])) == ["<3", "·", "40 (80%)", "0 (0%)"]
    assert np.isnan(mean_and_sd(np.r_[np.zeros(50), 7.0])).all()
