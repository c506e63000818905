"""The warm-started logit of the default generator, against SciPy and a closed form."""

import numpy as np
import pytest
from scipy.optimize import minimize

from pybridge.engines.protocol import Chains
from pybridge.engines.python.augmentation import augmented
from pybridge.engines.python.design import ChainDesign
from pybridge.engines.python.stream import seeded
from pybridge.engines.python.warm_logit import WarmLogit
from pybridge.imputation.imputers import POLYREG


def target_of(rng, levels, strength=1.0, people=500):
    x = rng.normal(size=(people, 3))
    scores = strength * x @ rng.normal(size=(3, levels)) + rng.gumbel(size=(people, levels))
    y = np.where(rng.random(people) < 0.2, np.nan, scores.argmax(axis=1))
    values, predictors = np.column_stack([x, y]), 1 - np.eye(4)
    imputers, absent = (None, None, None, POLYREG), np.zeros((people, 4), dtype=bool)
    chains = Chains(values, absent, (0, 0, 0, levels), (False,) * 4, imputers, predictors)
    return ChainDesign(chains).target(3)


def loss(coefficients, x, y, weights):
    scores = np.vstack([0 * y, coefficients.reshape(-1, len(x)) @ x])
    return weights @ (np.logaddexp.reduce(scores) - scores[y.astype(int), np.arange(len(y))])


@pytest.mark.parametrize("levels", [2, 3, 6])
def test_each_fit_is_the_maximum_wherever_the_last_one_was(levels):
    rng, imputer = np.random.default_rng(levels), WarmLogit(draws_coefficients=False)
    for strength in (1, 100, 0, 2):  # the second separates the classes
        target = target_of(rng, levels, strength)
        found = imputer(target, target.predictors, seeded(1)).coefficients
        data = augmented(target, target.predictors)[:3]
        best = minimize(loss, np.zeros(found[1:].size), data)
        assert loss(found[1:], *data) == pytest.approx(best.fun, abs=0.01)
        assert not target.warnings


def test_drawn_coefficients_have_the_inverse_information_as_their_covariance():
    target, stream = target_of(np.random.default_rng(1), 2), seeded(1)
    imputer = WarmLogit(draws_coefficients=True)
    drawn = np.array([imputer(target, target.predictors, stream).coefficients for _ in range(2000)])
    x, _, weights, _ = augmented(target, target.predictors)
    p = 1 / (1 + np.exp(-drawn.mean(axis=0) @ x))
    information = x * (weights * p * (1 - p)) @ x.T
    assert np.linalg.eigvals(np.cov(drawn.T) @ information).real == pytest.approx(1, abs=0.15)
