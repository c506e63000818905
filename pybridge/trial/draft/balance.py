"""Tests of balance between groups, by the permutation chi-square of Strasser and Weber (1999).

On ranks it is the Kruskal-Wallis test, and on indicators Pearson's. They are not taken from
scipy.stats, whose import would slow every `init`.
"""

import numpy as np
import pandas as pd

_LEVELS = 20  # the commonest, which are compared
_SIDE_TESTS = 10  # a Bonferroni weight: spread and missingness seldom differ alone


def balance_p(cells: np.ndarray, nominal: bool, arm: np.ndarray, unit: np.ndarray) -> float:
    """The p-value for a difference between arms in location, spread or missingness.

    `cells` are numbers or codes, per person. The `unit`, a person or a cluster, was randomized.
    """
    seen = ~np.isnan(cells)
    tests = [(_SIDE_TESTS, np.ones(len(seen), bool), seen[:, None] * 1.0)]
    if nominal:
        common = pd.Series(cells).value_counts().index.to_numpy()[:_LEVELS]
        tests.append((1, seen, (cells[seen, None] == common) * 1.0))
    elif seen.any():
        ranks = pd.Series(cells[seen]).rank(pct=True).to_numpy()[:, None]
        tests += [(1, seen, ranks), (1, seen, cells[seen, None].clip(-1e100, 1e100))]
        tests.append((_SIDE_TESTS, seen, np.abs(ranks - ranks.mean())))
    return min(weight * _score_test(x, arm[rows], unit[rows]) for weight, rows, x in tests)


def _score_test(scores: np.ndarray, arm: np.ndarray, unit: np.ndarray) -> float:
    from scipy.special import chdtrc

    if not scores.size or not np.ptp(scores, axis=0).any():
        return 1.0
    if np.bincount(unit).max() > 1:
        scores = pd.DataFrame(scores).groupby(unit).mean().to_numpy()
        arm = pd.Series(arm).groupby(unit).first().to_numpy()
    basis, sizes, _ = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    basis, people = basis[:, sizes > 1e-9 * sizes.max()], np.bincount(arm)
    sums = np.array([np.bincount(arm, column) for column in basis.T]).reshape(-1, len(people))
    statistic = (len(arm) - 1) * (sums**2 / people.clip(1)).sum()
    freedom = len(sums) * (np.count_nonzero(people) - 1)
    return float(chdtrc(freedom, statistic)) if freedom else 1.0


def bayes_factor(p: float, units: int) -> float:
    """The likelihood ratio of follow-up to baseline, for a column with this p-value.

    Half of follow-up columns are taken to have a normal effect of 0.3 SD. So balance says little
    for baseline in a large trial, and nothing in a small one.
    """
    from scipy.special import ndtri

    z, variance = ndtri(np.clip(p, 1e-30, 1) / 2), 1 + units * 0.3**2 / 4
    return float(1 + np.exp(z**2 / 2 * (1 - 1 / variance)) / np.sqrt(variance)) / 2
