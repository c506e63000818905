"""What the report draws, against pandas."""

import numpy as np
import pandas as pd
import pytest

from pybridge import Trial
from pybridge.metrics.descriptive.distributions import highest_density_levels, level_shares
from pybridge.metrics.descriptive.follow_up import visit_means
from pybridge.metrics.descriptive.missingness import common_patterns
from pybridge.metrics.profile import Profile

FRAME = pd.DataFrame(
    {
        "site": ["A"] * 25 + ["B"] * 14 + ["C"],
        "arm": [0, 1] * 20,
        "y": np.r_[np.full(8, np.nan), np.random.default_rng(0).normal(size=32).round(2)],
    }
)
TABLE = Profile(Trial(FRAME, arm="arm", baseline=["site"], outcome="y"))


def test_a_visits_mean_and_limits_are_of_the_people_seen():
    y = FRAME.y[FRAME.arm == 1]
    expected = y.mean() + 1.959964 * y.sem() * np.array([0, -1, 1])
    assert visit_means(TABLE, [2], 1, None).ravel() == pytest.approx(expected)


def test_a_label_of_one_person_is_in_no_share():
    labels, shares = level_shares(TABLE, TABLE, 0, 7)
    assert labels == ["A", "B"] and shares[0] == pytest.approx([25 / 39, 14 / 39])


def test_patterns_come_commonest_first():
    patterns, shares, groups = common_patterns(TABLE, TABLE, 10, 10)
    assert (patterns[:, 2].tolist(), shares[0].tolist(), groups) == ([0, 1], [0.8, 0.2], [[2]])


def test_a_normal_density_falls_to_one_minus_the_share_that_it_encloses():
    x = np.linspace(-6, 6, 401)
    density = np.exp(-(x**2 + x[:, None] ** 2) / 2)
    assert highest_density_levels(density, [0.25, 0.85]) == pytest.approx([0.15, 0.75], abs=0.005)
