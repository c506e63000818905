"""The propensity score (Rosenbaum and Rubin 1983), and matching on it."""

from collections.abc import Sequence

import numpy as np

from pybridge.engines.regression import Regressor
from pybridge.trial.cases import Cases

CALIPER = 0.1  # SDs of the score's logit
EXTREME = np.log(99)  # the logit of a score outside 0.01 to 0.99
_SHARED = 0.1  # of one group at least, that must have scores within the other's range


def propensity_logits(
    regressor: Regressor, values: np.ndarray, treated: np.ndarray, covariates: Sequence[int]
) -> np.ndarray:
    """Each row's log odds of being `treated`. A covariate with gaps enters with its indicator."""
    y, place = treated.astype(float), ("propensity", "")
    regression, _ = regressor.fit(Cases.of(values), lambda _: y, covariates, "binomial", place)
    return regression.predict(values)


def match(logits: np.ndarray, treated: np.ndarray, caliper: float = CALIPER) -> np.ndarray:
    """Greedy 1:1 matching without replacement: a row (treated, control) per pair.

    The treated choose in turn from the highest score down, each the nearest control that is left
    within `caliper` SDs of the logits.
    """
    from pybridge.estimate.pairs import greedy_pairs

    order = np.argsort(logits, kind="stable")
    choosers, controls = order.compress(treated[order])[::-1], order.compress(~treated[order])
    return greedy_pairs(logits, choosers.copy(), controls, caliper * logits.std(ddof=1))


def overlapping(logits: np.ndarray, treated: np.ndarray) -> bool:
    """Whether the groups share enough of a range of scores for either to stand in for the other."""
    first, second = logits.compress(treated), logits.compress(~treated)
    inside = first <= second.max(), second >= first.min()
    return any(np.count_nonzero(group) >= _SHARED * len(group) for group in inside)
