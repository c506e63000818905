"""The propensity score (Rosenbaum and Rubin 1983): its fit, its inverse, and matching on it."""

from collections.abc import Sequence

import numpy as np

from pybridge.base.errors import MethodError
from pybridge.engines.protocol import Engine
from pybridge.regression.regressor import Regressor
from pybridge.table.cases import Cases

CALIPER = 0.1  # SDs of the score's logit
EXTREME = np.log(99)  # the logit of a score outside 0.01 to 0.99
_SHARED = 0.1  # of one group at least, that must have scores within the other's range
_TIED = 9  # decimals of a logit; beyond them, rounding would choose among equal controls
_NO_CHANCE = 30  # the log odds at which `glm` holds a chance at 0


def propensity_logits(
    regressor: Regressor, values: np.ndarray, treated: np.ndarray, covariates: Sequence[int]
) -> np.ndarray:
    """Each row's log odds of being `treated`. A covariate with gaps enters with its indicator."""
    y, place = treated.astype(float), ("propensity", "")
    regression, _ = regressor.fit(Cases.of(values), lambda _: y, covariates, "binomial", place)
    return regression.predict(values)


def match(
    logits: np.ndarray, treated: np.ndarray, caliper: float = CALIPER, seed: int = 0
) -> np.ndarray:
    """Greedy 1:1 matching without replacement: a row (treated, control) per pair.

    The treated choose in turn from the highest score down, each the nearest control that is left
    within `caliper` SDs of the logits. People with equal scores are ranked at random, as a file may
    be sorted by its outcome.
    """
    from pybridge.analysis.causal.kernels import greedy_pairs

    logits = logits.round(_TIED)
    order = logits.argsort()
    ranked = logits[order]
    if np.count_nonzero(ranked[1:] == ranked[:-1]):
        shuffled = np.random.default_rng(seed).permutation(len(logits))
        order = shuffled[logits[shuffled].argsort(kind="stable")]
    return greedy_pairs(logits, order, treated, caliper)


def overlapping(logits: np.ndarray, treated: np.ndarray) -> bool:
    """Whether the groups share enough of a range of scores for either to stand in for the other."""
    from pybridge.analysis.causal.kernels import shares_in_reach

    return max(shares_in_reach(logits, treated)) >= _SHARED


def fitted_logits(
    engine: Engine, x: np.ndarray, happened: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Each row's log odds of what `happened`, from an unpenalized fit on the design `x`.

    Under separation the coefficients diverge, but the chances of what happened settle at 1.
    """
    coefficients = engine.glm(x, happened.astype(float), "binomial", weights).coefficients
    coefficients[np.isnan(coefficients)] = 0
    return x @ coefficients


def inverse_chances(logits: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """One over the chance of what happened. A fit that gives that no chance has broken down."""
    against = logits * (1.0 - 2.0 * happened)
    if against.max() > _NO_CHANCE:
        raise MethodError(
            "A model behind the weights gives somebody no chance of what happened to them: it has "
            "too few people for its terms, or a wild value. Check the values, or use fewer columns."
        )
    return 1 + np.exp(against)
