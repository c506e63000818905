"""Margins within the levels of a category."""

import numpy as np
import pandas as pd
import pytest

import pybridge


@pytest.mark.parametrize("favours_the_middle", [True, False])
def test_a_rating_has_a_margin_per_site_only_if_its_shape_differs(favours_the_middle):
    rng, n = np.random.default_rng(0), 600
    site = rng.choice(list("ABC"), n)
    grade = np.digitize(rng.normal(0.5 * (site == "B")), [-0.8, -0.2, 0.3, 0.9])
    grade[favours_the_middle & (site == "C") & (rng.random(n) < 0.5)] = 2
    frame = pd.DataFrame({"arm": [0, 1] * (n // 2), "site": site, "grade": grade})
    model = pybridge.fit(
        pybridge.Trial(frame, arm="arm", baseline=["site"], secondary=["grade"]), seed=1
    )
    assert bool(model.fitted.follow_up.stages[0].by) == favours_the_middle
    tables = frame, model.sample(9000, seed=1)
    real, synthetic = (pd.crosstab(t.site, t.grade, normalize="index").to_numpy() for t in tables)
    assert synthetic == pytest.approx(real, abs=0.07)
