"""The robust variance, from each person's influence on the estimates."""

import numpy as np

from pybridge.engines.shrinkage import solve_scaled
from pybridge.estimate.question import Sample

_MOST_LEVERAGE = 0.75  # so that one person who alone decides a term has a finite influence


def glm_influence(x: np.ndarray, curvature: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """How far each person's removal would move each coefficient, as in the HC3 variance.

    `curvature` holds the working weights, and `scores` the weighted residuals.
    """
    x = np.column_stack([x[:, 0], x[:, 1:] - x[:, 1:].mean(axis=0)])
    pulls = solve_scaled((x.T * curvature) @ x, x.T).T
    leverage = curvature * np.einsum("ij,ij->i", pulls, x)
    return pulls * (scores / (1 - np.minimum(leverage, _MOST_LEVERAGE)))[:, None]


def robust_variances(sample: Sample, influence: np.ndarray) -> np.ndarray:
    """The variances of estimates, from the (people, estimates) influence on them.

    Estimated weights correct for chance imbalance, so the part of the influence that their models'
    scores explain is taken out (Robins, Rotnitzky and Zhao 1994). What is left is scaled up by
    its leverage, since a model with many terms also explains noise.
    """
    if sample.scores is None:
        return np.square(influence).sum(axis=0)
    everyone, scores = np.zeros((len(sample.rows), influence.shape[1])), sample.scores
    everyone[sample.rows] = influence
    pulls = solve_scaled(scores.T @ scores, scores.T).T
    leverage = np.minimum(np.einsum("ij,ij->i", pulls, scores), _MOST_LEVERAGE)
    return 1 / (1 - leverage) @ np.square(everyone - pulls @ (scores.T @ everyone))
