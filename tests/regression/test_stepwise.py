import numpy as np
import pytest

from pybridge.regression.likelihoods import Gaussian
from pybridge.regression.stepwise import Stepwise


@pytest.mark.parametrize("count", [1, 2, 30, 90])
def test_the_ridge_maximizes_the_marginal_likelihood(count):
    rng, ones = np.random.default_rng(count), np.ones(80)
    x = rng.normal(size=(80, count)) + rng.normal(size=(80, 1))
    y = x.mean(axis=1) + rng.normal(size=80)
    model = Stepwise(Gaussian(y, ones), ones, x[:, :0])
    z, noise = (x - x.mean(axis=0)) / x.std(axis=0), 1 / model.working.weights[0]

    def deviance(variance):
        covariance, errors = noise * np.eye(80) + variance * z @ z.T, y - y.mean()
        return np.linalg.slogdet(covariance)[1] + errors @ np.linalg.solve(covariance, errors)

    variances = np.geomspace(1e-2, 1e3, 26) * noise / np.linalg.norm(z, 2) ** 2
    assert model.add_ridge(x, max_df=np.inf)
    assert 1 / model.precision[-1] == pytest.approx(min(variances, key=deviance))
