import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from pybridge import Trial, data
from pybridge.metrics.neighbours import euclidean_nearest, gower_nearest, knn_imputed
from pybridge.metrics.profile import Profile


@pytest.fixture(scope="module")
def halves():
    trial = data("actg175")
    return [Trial.from_values(trial.schema, trial.values[start::2]) for start in (0, 1)]


def test_nearest_rows_equal_a_full_search(halves):
    rng = np.random.default_rng(0)
    queries, pool = (rng.normal(size=(n, 6)).astype(np.float32) for n in (300, 900))
    assert (euclidean_nearest(queries, pool, 5) == cdist(queries, pool).argsort()[:, :5]).all()
    expected = NearestNeighbors(n_neighbors=5).fit(pool).kneighbors(queries)[1]
    assert (euclidean_nearest(queries, pool, 5) == expected).all()

    real = Profile(halves[0])
    other = Profile(halves[1], real).rows(np.arange(40))
    a, b = other.trial.values[:, None], real.trial.values[None]
    span = np.where(real.discrete, 1, np.nanmax(b, axis=1) - np.nanmin(b, axis=1))
    steps = np.where(np.isnan(a - b), np.isnan(a) != np.isnan(b), (abs(a - b) / span).clip(0, 1))
    np.testing.assert_allclose(gower_nearest(other, real)[:, 0], steps.mean(2).min(1), atol=1e-6)


def test_a_gap_takes_the_median_of_its_five_nearest():
    frame = pd.DataFrame(
        {"x": np.arange(20) / 2, "arm": np.arange(20) // 10, "y": np.arange(20.0) ** 2}
    )
    frame.loc[0, "y"] = np.nan
    trial = Trial(frame, arm="arm", baseline=["x"], outcome="y")
    assert knn_imputed(Profile(trial))[2, 0] == 9
