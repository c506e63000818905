"""The Python engine: R's fits and mice's chained equations, on R's random stream, without R."""

from pybridge.engines.protocol import Chains, Draws
from pybridge.engines.python.cox import cox
from pybridge.engines.python.glm import glm


class PythonEngine:
    """See `Engine`."""

    name = "python"
    glm = staticmethod(glm)
    cox = staticmethod(cox)

    def impute(self, chains: Chains, m: int, iterations: int, seed: int) -> Draws:
        """mice's chained equations."""
        from pybridge.engines.python.chained import impute  # loads numba

        return impute(chains, m, iterations, seed)
