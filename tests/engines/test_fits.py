import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from pybridge.engines import get_engine
from pybridge.engines.protocol import INFINITE, NOT_CONVERGED, SEPARATED

python = get_engine("python")
COEFFICIENTS = 1e-8  # rounding alone separates the engines
COVARIANCE = 1e-6  # an inverse of cross-products has half the digits of its fit
SEPARATED_MEANS = 1e-6  # coefficients that diverge amplify rounding


def sample(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 3)), rng.random(n) < 0.3])
    weights = rng.exponential(size=n) * (rng.random(n) < 0.95)
    return x, x[:, 1] - x[:, 4] + rng.logistic(size=n), weights, rng


DESIGNS = {
    "plain": lambda x: x,
    "copy": lambda x: np.column_stack([x[:, :2], 2 * x[:, 1], x[:, 2:]]),
    "sum": lambda x: np.column_stack([x, x[:, 1] - x[:, 2], 1 - x[:, 4]]),
    "zeros": lambda x: np.column_stack([x[:, :2], 0 * x[:, 1], x[:, 2:]]),
    "scales": lambda x: x * [1, 1e8, 1e-6, 1, 1] + [0, 0, 0, 2000, 0],
}


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.coefficients, theirs.coefficients, rtol=COEFFICIENTS)
    np.testing.assert_allclose(ours.covariance, theirs.covariance, rtol=COVARIANCE)
    assert ours.deviance == pytest.approx(theirs.deviance, rel=1e-10)
    for field in ("residual_df", "iterations", "converged", "warnings"):
        assert getattr(ours, field) == getattr(theirs, field)


@pytest.mark.r
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_glm_equals_r(family, weighted, design):
    x, y, weights, _ = sample(700)
    given = (DESIGNS[design](x), y if family == "gaussian" else y > 0, family)
    weights = weights if weighted else None
    assert_same(python.glm(*given, weights), get_engine("r").glm(*given, weights))


@pytest.mark.r
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["full", "rare level", "near"])
def test_separated_fits_stop_where_r_does(kind, seed):
    x, score, _, _ = sample(seed=seed)
    y = {"full": x[:, 1], "rare level": score, "near": 30 * x[:, 1] + score}[kind] > 0
    if kind == "rare level":
        x[:, 4], y[:2] = np.arange(len(y)) >= 2, False
    ours, theirs = python.glm(x, y, "binomial"), get_engine("r").glm(x, y, "binomial")
    means = [expit(x @ fit.coefficients) for fit in (ours, theirs)]
    np.testing.assert_allclose(*means, rtol=0, atol=SEPARATED_MEANS)
    assert (ours.iterations, ours.warnings) == (theirs.iterations, theirs.warnings)
    assert kind != "full" or ours.warnings == (NOT_CONVERGED, SEPARATED)


def test_a_near_copy_is_aliased_in_lm_but_not_in_glm(engine):
    x, y, _, rng = sample()
    x = np.column_stack([x, x[:, 1] + 1e-9 * rng.normal(size=len(y))])
    assert np.isnan(get_engine(engine).glm(x, y, "gaussian").coefficients).nonzero()[0] == [5]
    assert np.isfinite(get_engine(engine).glm(x, y > 0, "binomial").coefficients).all()


def test_more_columns_than_rows_leaves_the_last_out(engine):
    x, y, _, _ = sample(3)
    fit = get_engine(engine).glm(x, y, "gaussian")
    np.testing.assert_allclose(fit.coefficients, [*np.linalg.solve(x[:, :3], y), np.nan, np.nan])
    assert fit.residual_df == 0


@given(st.integers(1, 30), st.integers(40, 1200), st.integers(0, 99))
def test_a_linear_fit_is_the_least_squares_solution(columns, rows, seed):
    rng = np.random.default_rng(seed)
    x, y, w = rng.normal(size=(rows, columns)), rng.normal(size=rows), rng.random(rows) + 0.1
    expected = np.linalg.lstsq(x * np.sqrt(w)[:, None], y * np.sqrt(w))[0]
    np.testing.assert_allclose(python.glm(x, y, "gaussian", w).coefficients, expected, atol=1e-12)


@given(st.tuples(*[st.integers(1, 40)] * 4))
def test_a_two_by_two_table_gives_its_log_odds_ratio(counts):
    x, y = np.repeat([[1, 0], [1, 0], [1, 1], [1, 1]], counts, 0), np.repeat([0, 1, 0, 1], counts)
    fit, (a, b, c, d) = python.glm(x, y, "binomial"), counts
    assert fit.coefficients[1] == pytest.approx(np.log(a * d / (b * c)), abs=1e-6)
    assert fit.covariance[1, 1] == pytest.approx(sum(1 / n for n in counts), rel=2e-3)


@pytest.mark.r
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("weighted", "robust"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_cox_equals_coxph(weighted, robust, ties, design):
    x, _, weights, rng = sample()
    time = rng.exponential(np.exp(x[:, 4] - x[:, 1]))
    if ties:  # with some that differ by rounding alone
        time = np.ceil(time * 3) * 0.1 * (1 + 1e-15 * rng.integers(0, 2, len(x)))
    given = (DESIGNS[design](x)[:, 1:], time, rng.random(len(x)) < 0.7)
    options = (weights if weighted else None, robust)
    assert_same(python.cox(*given, *options), get_engine("r").cox(*given, *options))


def test_cox_on_three_people_has_its_closed_form(engine):
    # The partial likelihood is r / (2r + 1) / (r + 1), which is greatest at r = 1 / sqrt(2).
    fit = get_engine(engine).cox(np.array([[1.0], [0], [1]]), np.arange(1.0, 4), np.ones(3))
    assert fit.coefficients == pytest.approx([-np.log(2) / 2])


def test_cox_warns_of_an_arm_without_events_and_fits_nothing_to_no_events(engine):
    x, _, _, rng = sample()
    time, cox = rng.exponential(size=len(x)), get_engine(engine).cox
    assert cox(x[:, 3:], time, x[:, 4]).warnings == (INFINITE,)
    assert np.isnan(cox(x[:, 3:], time, np.zeros(len(x))).coefficients).all()


def test_an_engine_can_be_sent_to_a_worker(engine):
    sent = pickle.loads(pickle.dumps(get_engine(engine)))
    assert sent.glm(np.ones((2, 1)), np.array([1.0, 3]), "gaussian").coefficients == pytest.approx(
        2
    )


@pytest.mark.r
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_glm_with_an_offset_equals_r(family, design):
    x, y, weights, rng = sample()
    y = {"gaussian": y, "binomial": y > 0, "poisson": rng.poisson(np.exp(y / 3))}[family]
    given = (DESIGNS[design](x), y, family, weights, rng.normal(size=len(y)))
    assert_same(python.glm(*given), get_engine("r").glm(*given))


@pytest.mark.r
@pytest.mark.parametrize("robust", [False, True])
def test_stratified_cox_with_an_offset_equals_r(robust):
    x, y, weights, rng = sample()
    strata, offset = rng.integers(5, size=len(y)), rng.normal(size=len(y))
    event = (rng.random(len(y)) < 0.7) & (strata != 2)
    given = (x[:, 1:], np.exp(y / 3).round(1), event, weights, robust, strata, offset)
    assert_same(python.cox(*given), get_engine("r").cox(*given))
