"""The Python engine: R's fits and mice's chained equations, on R's random stream, without R."""

import numpy as np

from pybridge.engines.protocol import Chains, Draws, Family, Fit
from pybridge.engines.python.cox import cox
from pybridge.engines.python.negative_binomial import negative_binomial
from pybridge.engines.python.proportional_odds import proportional_odds


class PythonEngine:
    """See `Engine`. Numba is loaded by the first call that needs it."""

    name = "python"
    cox = staticmethod(cox)
    negative_binomial = staticmethod(negative_binomial)
    proportional_odds = staticmethod(proportional_odds)

    def glm(
        self,
        x: np.ndarray,
        y: np.ndarray,
        family: Family,
        weights: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> Fit:
        """R's `lm` or `glm` on the design `x`, which holds its own intercept."""
        from pybridge.engines.python.glm import glm

        return glm(x, y, family, weights, offset)

    def impute(self, chains: Chains, m: int, iterations: int, seed: int) -> Draws:
        """mice's chained equations."""
        from pybridge.engines.python.chained import sample_chains

        return sample_chains(chains, m, iterations, seed)
