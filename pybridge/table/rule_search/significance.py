"""The test that every candidate rule must pass.

A rule is kept if few rows break it, and far fewer than would by chance. Chance has two meanings
here, and both are binomial tests of the number of slips:

- Independence. The share of rows that break the rule once a column is permuted gives a p-value,
  which must survive a Bonferroni correction for all that the search could have proposed.
- Close association. Columns may agree often without any rule, as two visits do. So the rule must
  also be unlikely if each row carried only a quarter of that evidence.
"""

import math

import numpy as np

_LEVEL = 1e-3  # per family of candidates, against independence
_CLOSE_LEVEL = 5e-3
_CLOSE_EVIDENCE = 0.25
_ARM_LEVEL = 0.01
_SLIP_SHARE = 0.02
_FEW_TO_SORT = 10  # slips, from which sorting is quicker than counting
_SLIP_PRICE = 3  # rows that a limit must gain for each slip that it admits


def allowed_slips(expected: float | np.ndarray) -> np.ndarray:
    """The rows that may break a rule, given how many would by chance."""
    return np.floor(np.maximum(np.sqrt(expected) / 3, _SLIP_SHARE * np.asarray(expected)))


def count(mask: np.ndarray) -> np.ndarray:
    """The true cells of each column. Adding bytes is several times as fast as `mask.sum`."""
    counts: np.ndarray = mask.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(mask)))
    return counts.astype(int)


def upper_ends(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Per column, the greatest value `inside`, less slips that lie deep among those `outside`."""
    few = int(allowed_slips(len(inside)))
    tops = -np.sort(-inside, axis=0)[: few + 1]
    if few < _FEW_TO_SORT:
        beyond = np.array([count(outside > top) for top in tops])
    else:
        ranked = zip(np.sort(-outside.T), -tops.T, strict=True)
        beyond = np.array([cells.searchsorted(top) for cells, top in ranked], int).T
        beyond = beyond.reshape(tops.shape) * ~np.isnan(tops)
    gains = beyond - _SLIP_PRICE * np.arange(len(tops))[:, None]
    ends: np.ndarray = tops[np.argmax(gains, axis=0), np.arange(inside.shape[1])]
    return ends


def log_tail(most: int, rows: int, chance: float) -> float:
    """The logarithm of the binomial distribution function at `most`."""
    if most >= rows or chance <= 0:
        return 0.0
    k, chance = np.arange(most + 1), min(chance, 1 - 1e-12)
    ways = np.append(0, np.cumsum(np.log((rows - k[:-1]) / k[1:])))
    return float(np.logaddexp.reduce(ways + k * math.log(chance) + (rows - k) * np.log1p(-chance)))


def beyond_chance(
    slips: int, rows: int, chance: float, close: float | None, cost: float, weight: float = 1.0
) -> bool:
    """Whether so few slips are beyond both independence and close association.

    `chance` and `close` are a row's probability of breaking the rule under each, `cost` is the
    logarithm of the number of candidates, and `weight` is the people per row.
    """
    close = 1 - (1 - chance) ** _CLOSE_EVIDENCE if close is None else close
    return bool(
        weight * log_tail(slips, rows, chance) + cost < math.log(_LEVEL)
        and weight * log_tail(slips, rows, close) < math.log(_CLOSE_LEVEL)
    )


def differ_by_arm(slipped: np.ndarray, arm: np.ndarray) -> bool:
    """Whether slips gather in one arm. They are then an effect, which the rule would erase."""
    known = ~np.isnan(arm)
    sizes = np.bincount(arm[known].astype(int))
    counts = np.bincount(arm[known].astype(int), slipped[known]).astype(int)
    total = int(counts.sum())
    return any(
        log_tail(total - count, total, 1 - size / sizes.sum()) < math.log(_ARM_LEVEL / len(sizes))
        for count, size in zip(counts, sizes, strict=True)
    )
