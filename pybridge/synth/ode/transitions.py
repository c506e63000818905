"""Serial dependence beyond the network's: each value depends on the last one of its column.

The decoder gives each person's distribution at each visit, and nothing here moves it. A number's
noise is a first-order antedependence process (Gabriel 1962). A label follows a marginalized
transition model (Azzalini 1994; Heagerty 2002): two successive labels have the joint table with the
person's own margins, and the odds ratios of their arm. Both are fitted by matching moments.
"""

import numpy as np

from pybridge.analysis.ranks import share_below

_SCALINGS = 40  # of each person's table; a fixed number, so that no row depends on the others
_STEPS = 15
_PRIOR = 0.25  # people per cell, whose labels depend on each other through the decoder alone
_POOLING = 2.0  # people per cell, with whom an arm's table is shrunk toward that of all arms
_MAX_LOG_ODDS, _MAX_CORRELATION = 12.0, 0.99
_TINY = 1e-12


def transition_probabilities(
    log_odds: np.ndarray, before: np.ndarray, after: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Each person's probabilities of the next levels, given the code of their `last` label.

    `before` and `after` are their marginal probabilities at the two visits, by person and level.
    """
    odds = np.exp(log_odds)
    weights = odds[last] * _column_scales(odds, before.T, after.T).T
    return weights / weights.sum(axis=1, keepdims=True)


def fit_noise_correlation(means: np.ndarray, sd: float, observed: np.ndarray) -> float:
    """The correlation of noise about these means that gives the observed rank correlation.

    Both arrays have a row for each of two visits.
    """
    ranks = [share_below(np.sort(cells), cells) for cells in observed]
    if not (sd and all(map(np.ptp, ranks))):
        return 0.0
    wanted = 2 * np.sin(np.pi / 6 * np.corrcoef(ranks)[0, 1])  # of a bivariate normal
    (first, shared), (_, second) = np.cov(means) / sd**2 + np.eye(2)
    found = wanted * np.sqrt(first * second) - shared
    return float(np.clip(found, -_MAX_CORRELATION, _MAX_CORRELATION))


def fit_log_odds(
    before: np.ndarray, after: np.ndarray, codes: np.ndarray, arms: np.ndarray
) -> list[np.ndarray]:
    """Per arm, the log odds under which the expected transitions have the observed odds ratios.

    `codes` holds each person's two labels, and `arms` a mask of the people per arm.
    """
    pooled = _iterative_scaling(before.T, after.T, codes, np.zeros((before.shape[1], 1)), _PRIOR)
    return [
        _iterative_scaling(before[rows].T, after[rows].T, codes[rows], pooled, _POOLING)
        for rows in arms
    ]


def _expected_counts(log_odds: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    odds = np.exp(log_odds)
    columns = _column_scales(odds, before, after)
    return odds * ((before / (odds @ columns)) @ columns.T) + _TINY


def _iterative_scaling(
    before: np.ndarray, after: np.ndarray, codes: np.ndarray, prior: np.ndarray, per_cell: float
) -> np.ndarray:
    """Generalized iterative scaling, with pseudo-people who follow the `prior` log odds."""
    log_odds = prior + np.zeros(len(after))
    expected = _expected_counts(log_odds, before, after)
    observed = expected * (per_cell / expected.mean())
    np.add.at(observed, tuple(codes.T), 1)
    for _ in range(_STEPS):
        log_odds += np.log(observed / _expected_counts(log_odds, before, after))
        for axis in (0, 1):  # which changes no odds ratio
            log_odds -= log_odds.max(axis=axis, keepdims=True)
        log_odds = np.maximum(log_odds, -_MAX_LOG_ODDS)
    return log_odds


def _column_scales(odds: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Iterative proportional fitting of `odds` to each person's margins, by level and person.

    Nesterov's momentum speeds it where labels seldom change, and plain scaling creeps.
    """
    before, target = np.ascontiguousarray(before), np.log(after + _TINY, order="C")
    ahead = logs = target
    for k in range(_SCALINGS):
        scaled = target - np.log(odds.T @ (before / (odds @ np.exp(ahead))))
        ahead, logs = scaled + k / (k + 3) * (scaled - logs), scaled
    return np.exp(logs)
