"""The screen of a very wide table, against the search of every column."""

import numpy as np
import pytest

from pybridge.engines import get_engine
from pybridge.regression.forward_regression import ForwardRegression
from pybridge.regression.likelihoods import Binomial, Gaussian
from pybridge.regression.regressor import Regressor
from pybridge.table.cases import Cases
from pybridge.table.column import Column

PEOPLE, WIDTH = 300, 600


def selected(x, y, kind, screen):
    columns = [Column(f"x{k}", "continuous") for k in range(x.shape[1] + 1)]
    cases, predictors = Cases.of(np.column_stack([x, y])), range(x.shape[1])
    regressor = Regressor(columns, get_engine("python"), flexible=True)
    if screen:
        regressor = ForwardRegression(regressor, cases, {}).screened(
            regressor, x.shape[1], predictors
        )
    effects = regressor.effects(cases, predictors, ("generate", "y"))
    return regressor.select(cases, kind(y, np.ones(len(y))), effects), len(effects)


@pytest.mark.parametrize("kind", [Gaussian, Binomial])
@pytest.mark.parametrize("seed", range(5))
def test_the_model_is_that_of_the_whole_search(seed, kind):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(PEOPLE, WIDTH)) + rng.normal(size=(PEOPLE, 1))
    y = x[:, [5, 200, 400]] @ [1, 0.8, 0.6] + rng.normal(size=PEOPLE)
    y = y if kind is Gaussian else 1.0 * (y > 0)
    (whole, _), (screened, count) = (selected(x, y, kind, screen) for screen in (False, True))
    assert count < WIDTH / 3
    assert screened.terms == whole.terms
    np.testing.assert_allclose(screened.coefficients, whole.coefficients, atol=1e-8)


def test_a_predictor_without_a_correlation_of_its_own_passes():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(PEOPLE, WIDTH)), rng.normal(size=PEOPLE)
    x[:, 50:] += 0.5 * y[:, None] * (rng.random(WIDTH - 50) < 0.5)
    x[:, 4] = x[:, 3] + y  # y is a change, from a baseline that it does not depend on
    model, _ = selected(x, y + rng.normal(0, 0.1, PEOPLE), Gaussian, True)
    assert {3, 4} <= {term.variable for term in model.terms[: model.free]}


def test_noise_that_passes_the_screen_is_not_selected():
    rng = np.random.default_rng(2)
    tables = (rng.normal(size=(PEOPLE, WIDTH)) for _ in range(20))
    assert sum(selected(x[:, 1:], x[:, 0], Gaussian, True)[0].free for x in tables) <= 1
