"""The propensity score (Rosenbaum and Rubin 1983): its fit, its inverse, and matching on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pybridge.base.errors import MethodError
from pybridge.engines.protocol import Engine
from pybridge.regression.regressor import Regressor
from pybridge.table.cases import Cases

CALIPER = 0.1  # SDs of the score's logit
EXTREME = np.log(99)  # the logit of a score outside 0.01 to 0.99
_SHARED = 0.1  # the share, of one group at least, that must have scores within the other's range
_TIED = 9  # decimals of a logit; beyond them, rounding would choose among equal controls
_LOGIT_OF_ZERO = 30  # the log odds beyond which `glm` holds a probability at 0


class PropensityGroups(NamedTuple):
    """One active arm and control, with their propensity scores. The estimators share it."""

    treated: np.ndarray
    y: np.ndarray
    covariates: np.ndarray
    logits: np.ndarray  # of the propensity score
    weights: np.ndarray  # 1 / P(the arm received), times any weights for missing values
    extreme: bool  # some scores are near 0 or 1


def propensity_logits(
    regressor: Regressor, values: np.ndarray, treated: np.ndarray, covariates: Sequence[int]
) -> np.ndarray:
    """Each row's log odds of being `treated`. An incomplete covariate gets an indicator."""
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
    """Whether the groups have common support: enough scores within the other's range."""
    from pybridge.analysis.causal.kernels import common_support

    return max(common_support(logits, treated)) >= _SHARED


def fitted_logits(
    engine: Engine, x: np.ndarray, happened: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Each row's log odds of what `happened`, from an unpenalized fit on the design `x`.

    Under separation the coefficients diverge, but the fitted probabilities settle at 1.
    """
    coefficients = engine.glm(x, happened.astype(float), "binomial", weights).coefficients
    coefficients[np.isnan(coefficients)] = 0
    return x @ coefficients


def inverse_probabilities(logits: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """1 / P(what happened), per row. A fit in which that probability is 0 has broken down."""
    against = logits * (1.0 - 2.0 * happened)
    if against.max() > _LOGIT_OF_ZERO:
        raise MethodError(
            "A model behind the weights gives somebody no chance of what happened to them: it has "
            "too few people for its terms, or a wild value. Check the values, or use fewer columns."
        )
    return 1 + np.exp(against)
