"""The propensity score (Rosenbaum and Rubin 1983), and matching on it."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from pybridge.engines.regression import Regressor
from pybridge.trial.cases import Cases

CALIPER = 0.1  # SDs of the score's logit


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
    order = np.argsort(logits, kind="stable")
    controls = order[~treated[order]].tolist()
    scores, reach, pairs = logits[controls].tolist(), caliper * logits.std(ddof=1), []
    for row in order[treated[order]][::-1]:
        above = bisect_left(scores, logits[row])
        near = [
            (abs(scores[k] - logits[row]), k) for k in (above - 1, above) if 0 <= k < len(scores)
        ]
        if near and min(near)[0] <= reach:
            del scores[k := min(near)[1]]
            pairs.append((row, controls.pop(k)))
    return np.array(pairs, dtype=int).reshape(-1, 2)
