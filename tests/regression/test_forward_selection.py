"""Forward selection and penalized likelihoods, against their definitions and the engines."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import pybridge
from pybridge.engines import get_engine
from pybridge.regression.forward_selection import _point_masses
from pybridge.regression.likelihoods import Binomial, Cox, Poisson, maximize
from pybridge.regression.stepwise import forward_selection


@given(st.integers(0, 10**6))
def test_each_step_takes_the_best_column_and_improves_the_extended_bic(seed):
    rng, n = np.random.default_rng(seed), 80
    x = rng.normal(size=(n, 12)) + rng.normal(size=(n, 1)) + rng.normal(0, 100, 12)
    x[:, 0], x[:, 2] = 1, 2 * x[:, 1]
    y, before = x[:, 3:6] @ [3, 1.5, 1] + rng.normal(size=n), x.copy()

    def unexplained(columns):
        return np.sum((y - x[:, columns] @ np.linalg.lstsq(x[:, columns], y)[0]) ** 2)

    first = min(range(3, 12), key=lambda k: unexplained([0, 1, k]))
    assert forward_selection(x, y, [0, 1], 1) == [0, 1, first]
    chosen = forward_selection(x, y, [0, 1], 10)
    assert {3, 4} <= set(chosen) and 2 not in chosen
    gain = n * np.log(unexplained([0, 1]) / unexplained(chosen))
    assert gain > (len(chosen) - 2) * (np.log(n) + 2 * np.log(10))
    assert (x == before).all()


def test_noise_is_seldom_selected():
    rng = np.random.default_rng(1)
    tables = (rng.normal(size=(60, 200)) for _ in range(100))
    assert sum(len(forward_selection(x[:, 1:], x[:, 0], [], 10)) for x in tables) <= 4


@pytest.fixture
def rows():
    rng = np.random.default_rng(2)
    x = np.column_stack([np.ones(300), rng.normal(size=(300, 2)), rng.integers(2, size=300)])
    return rng, x, x @ [0.2, 0.5, -0.4, 0.6], rng.uniform(0.5, 2, 300)


def test_without_a_prior_the_maximum_is_the_engines(rows, engine):
    (rng, x, eta, mass), fits, flat = rows, get_engine(engine), np.array([0.0, 0, 0, 0])
    y = 1.0 * (rng.random(300) < expit(eta))
    expected = fits.glm(x, y, "binomial", mass).coefficients
    np.testing.assert_allclose(maximize(Binomial(y, mass), x, flat), expected, atol=1e-5)

    time = rng.exponential(np.exp(-eta))
    cox = Cox(y, mass, time)
    beta = maximize(cox, x, np.r_[1, flat[1:]])
    np.testing.assert_allclose(beta[1:], fits.cox(x[:, 1:], time, y, mass).coefficients, atol=1e-5)
    assert np.abs(mass @ cox.score_residuals(x, x @ beta)).max() < 1e-3


def test_poissons_maximum_has_each_groups_mean(rows):
    rng, x, eta, mass = rows
    y, group = 1.0 * rng.poisson(np.exp(eta)), x[:, 3] == 1
    beta = maximize(Poisson(y, mass), x[:, [0, 3]], np.zeros(2))
    means = [np.average(y[side], weights=mass[side]) for side in (~group, group)]
    np.testing.assert_allclose(np.exp(np.cumsum(beta)), means, rtol=1e-5)


def test_a_u_shape_is_found_among_many_predictors():
    rng, n = np.random.default_rng(0), 500
    frame = pd.DataFrame(rng.normal(size=(n, 60))).add_prefix("x")
    frame["y"] = frame.x3**2 + 0.5 * rng.normal(size=n)
    frame = frame.round(2).assign(arm=[0, 1] * (n // 2))
    trial = pybridge.Trial(
        frame, arm="arm", baseline=list(frame)[:60], outcome="y", find_rules=False
    )
    table = pybridge.fit(trial, seed=1).sample(3000, seed=1)
    assert table.y.corr(table.x3**2) == pytest.approx(frame.y.corr(frame.x3**2), abs=0.1)


def test_a_short_scale_has_no_point_masses():
    rating, dose = np.repeat([0.0, 1, 2, 3], 25), np.r_[np.zeros(40), np.linspace(1, 50, 60)]
    columns, values = _point_masses(np.c_[rating, dose])
    assert (columns.tolist(), values.tolist()) == ([1], [0])
