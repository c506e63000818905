"""Balanced sampling: choosing people from a pool so that their estimating functions sum to zero.

The pool is first tilted, as in entropy balancing (Hainmueller 2012), so that a random sample is
right on average. Exchanges then remove that sample's own noise. Arrays are (statistics, people).
"""

from functools import partial

import numpy as np
from scipy.special import expit, logit

_RIDGE = 0.01  # of a statistic's variance; it keeps near copies from being magnified
_WHITENING_ROWS = 4000  # people
_TILT_STEPS = 6
_LEAVING, _ENTERING = 64, 512  # people among whom one round looks for exchanges
_PATIENCE = 3  # rounds per arm without an exchange


def whitening(functions: np.ndarray, spreads: np.ndarray, ridge: float = _RIDGE) -> np.ndarray:
    """The Cholesky whitening matrix, which decorrelates each function from those before it."""
    part = functions[:, :_WHITENING_ROWS] / spreads[:, None]
    part -= part.mean(axis=1, keepdims=True)
    covariance = part @ part.T / part.shape[1] + ridge * np.eye(len(part))
    return np.linalg.inv(np.linalg.cholesky(covariance)) / spreads


def tilted_sample(
    functions: np.ndarray,
    whiten: np.ndarray,
    arms: np.ndarray,
    sizes: np.ndarray,
    total: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """An unequal-probability sample, as a mask, with `sizes` people in each arm.

    The inclusion probabilities are exponentially tilted until the sample's functions are expected
    to sum to `total`.
    """
    by_arm = partial(np.bincount, arms, minlength=len(sizes))
    share = np.clip(sizes / np.maximum(by_arm(), 1), 1e-6, 1 - 1e-6)
    eta, tilt, step_size = logit(share)[arms], np.zeros(len(functions)), 1.0
    best, last = eta, np.inf
    for _ in range(_TILT_STEPS):
        for _ in range(2):  # keep each arm's size
            p = expit(eta)
            eta = eta + np.clip((sizes - by_arm(p)) / (by_arm(p * (1 - p)) + 1), -2, 2)[arms]
        p = expit(eta)
        # A slight pull back keeps the tilt finite where a target is out of the pool's reach.
        imbalance = whiten @ (total - functions @ p) / (p @ (1 - p) + 1e-9) - 0.02 * tilt
        if (size := np.linalg.norm(imbalance)) < last:
            best, best_tilt, step, last = eta, tilt, imbalance, size
        else:
            step_size /= 2
        tilt, eta = best_tilt + step_size * step, best + (step_size * step @ whiten) @ functions
    # Pareto sampling (Rosén 1997) has fixed sizes and very nearly these inclusion probabilities.
    keys, chosen = logit(rng.random(len(arms))) - best, np.zeros(len(arms), dtype=bool)
    for arm, size in enumerate(sizes):
        rows = np.flatnonzero(arms == arm)
        chosen[rows[np.argsort(keys[rows])[:size]]] = True
    return chosen


def exchange(
    points: np.ndarray,
    arms: np.ndarray,
    chosen: np.ndarray,
    error: np.ndarray,
    tolerance: float,
    rounds: int,
    rng: np.random.Generator,
) -> None:
    """Greedy exchange algorithm: swap people within arms until `error` is within `tolerance`.

    `error` is the imbalance of the sum over `chosen`, which is changed in place. `points` is
    (people, statistics). Each swap is the best among a few who could leave and many who could
    enter.
    """
    members = [rows for k in np.unique(arms) if len(rows := np.flatnonzero(arms == k))]
    members = [rows for rows in members if 0 < chosen[rows].sum() < len(rows)]
    points, error, rounds_idle = np.ascontiguousarray(points), error.astype(np.float32), 0
    lengths = np.einsum("ij,ij->i", points, points)
    for turn in range(rounds * max(len(members) // 3, 1) + len(members) if members else 0):
        rows = members[turn % len(members)]
        inside, outside = (
            rng.permutation(rows[chosen[rows] == side])[:most]
            for side, most in ((True, _LEAVING), (False, _ENTERING))
        )
        leaving, entering = points[inside], points[outside]
        half = (lengths[inside, None] + lengths[outside]) / 2 - leaving @ entering.T
        rounds_idle += 1
        while error @ error > tolerance**2:
            change = half + entering @ error
            into = change.argmin(axis=1)
            gains = change[np.arange(len(into)), into] - leaving @ error
            if gains[a := gains.argmin()] >= -1e-6:
                break
            error += entering[b := into[a]] - leaving[a]
            chosen[inside[a]], chosen[outside[b]] = False, True
            half[a], half[:, b], rounds_idle = np.inf, np.inf, 0
        if error @ error <= tolerance**2 or rounds_idle >= _PATIENCE * len(members):
            return
