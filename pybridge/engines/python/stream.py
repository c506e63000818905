"""R's default random stream: Mersenne Twister, normals by inversion and rejection sampling.

NumPy's distributions consume the stream differently, so these are written out for parity with R.
"""

import math

import numpy as np
import scipy  # which loads a module when it is first used

_REFILL = 2**15  # the most words made ahead of need
# R scrambles a seed by x -> 69069 x + 1, 51 times and then once for each word of the state.
_MULTIPLIERS = np.full(51 + 624, 69069).cumprod(dtype=np.uint32)
_INCREMENTS = np.r_[1, _MULTIPLIERS[:-1]].cumsum(dtype=np.uint32)
# The constants of algorithm GD in Ahrens and Dieter (1982), highest power first.
_GD_Q = (2.424e-4, -2.4511e-4, -7.388e-5, 0.00144121, 0.00801191, 0.02083148, 0.04166669)
_GD_A = (0.1233795, -0.1367177, 0.1423657, -0.1662921, 0.2000062, -0.250003, 0.3333333)
_GD_LOWEST = -0.71874483771719


class Stream:
    """The draws that R makes after `set.seed(seed)`."""

    def __init__(self, seed: int) -> None:
        key = (_MULTIPLIERS * np.uint32(seed) + _INCREMENTS)[-624:].tolist()
        self._twister, self._refill = np.random.MT19937(0), 1024
        self._twister.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 624}}
        self._words = np.empty(0, dtype=np.uint64)  # made, and not yet used

    def _ahead(self, count: int) -> np.ndarray:
        if len(self._words) < count:
            self._refill = min(2 * self._refill, _REFILL)
            fresh = self._twister.random_raw(count + self._refill)
            self._words = np.concatenate([self._words, fresh])
        return self._words

    def uniform(self, count: int) -> np.ndarray:
        """`runif(count)`."""
        words = self._ahead(count)
        self._words = words[count:]
        return np.maximum(words[:count], 0.5) / 2**32  # never 0

    def normal(self, count: int) -> np.ndarray:
        """`rnorm(count)`, from uniforms of two words each, which reach further into the tails."""
        coarse = self.uniform(2 * count)
        return scipy.special.ndtri((np.floor(2**27 * coarse[::2]) + coarse[1::2]) / 2**27)

    def sample(self, size: int, count: int, replace: bool = True) -> np.ndarray:
        """`sample.int(size, count, replace) - 1`."""
        from pybridge.engines.python.rejection import sample  # uniforms alone need no numba

        used, room = -1, count + 16
        while used < 0:
            room *= 2
            picks, used = sample(self._ahead(room), size, count, replace)
        self._words = self._words[used:]
        return picks

    def chi_square(self, df: int) -> float:
        """`rchisq(1, df)`."""
        return 2 * (self._gamma(df / 2) if df >= 2 else self._small_gamma(df / 2))

    def generator(self) -> np.random.Generator:
        """A NumPy generator seeded from this stream, for draws that need not equal R's."""
        return np.random.default_rng((self.uniform(2) * 2**32).astype(np.uint64))

    def _one(self) -> float:
        return float(self.uniform(1)[0])

    def _exponential(self) -> float:
        """Algorithm SA of Ahrens and Dieter (1972)."""
        whole, u = 0.0, 2 * self._one()
        while u <= 1:
            whole, u = whole + math.log(2), 2 * u
        u -= 1
        if u <= math.log(2):
            return whole + u
        terms, bound, least = 1, math.log(2), self._one()
        while u > bound:
            terms += 1
            bound += math.log(2) ** terms / math.factorial(terms)
            least = min(least, self._one())
        return whole + least * math.log(2)

    def _small_gamma(self, shape: float) -> float:
        """Algorithm GS of Ahrens and Dieter (1974), for a shape under 1."""
        top = 1 + shape / math.e
        while True:
            p = top * self._one()
            x = p ** (1 / shape) if p < 1 else -math.log((top - p) / shape)
            if self._exponential() >= (x if p < 1 else (1 - shape) * math.log(x)):
                return x

    def _gamma(self, shape: float) -> float:
        """Algorithm GD of Ahrens and Dieter (1982): the square of a corrected normal."""
        s = math.sqrt(shape - 0.5)
        t = float(self.normal(1)[0])
        if t >= 0:
            return (s + t / 2) ** 2
        u = self._one()
        if (5.656854 - 12 * s) * u <= t**3 or (
            s + t / 2 > 0 and math.log(1 - u) <= _log_quotient(shape, t)
        ):
            return (s + t / 2) ** 2

        if shape <= 3.686:
            centre, width, height = 0.463 + s + 0.178 * s * s, 1.235, 0.195 / s - 0.079 + 0.16 * s
        elif shape <= 13.022:
            centre, width, height = 1.654 + 0.0076 * s * s, 1.68 / s + 0.275, 0.062 / s + 0.024
        else:
            centre, width, height = 1.77, 0.75, 0.1515 / s
        while True:  # rejection from a double exponential hat
            e, u = self._exponential(), 2 * self._one() - 1
            t = centre + math.copysign(width * e, u)
            if t >= _GD_LOWEST:
                excess = math.expm1(_log_quotient(shape, t))
                if excess > 0 and height * abs(u) <= excess * math.exp(e - t * t / 2):
                    return (s + t / 2) ** 2


def _log_quotient(shape: float, t: float) -> float:
    """The logarithm of the wanted density over the normal's, at `t`."""
    s = math.sqrt(shape - 0.5)
    v, base = t / (2 * s), float(np.polyval(_GD_Q, 1 / shape)) / shape
    if abs(v) <= 0.25:
        return base + t * t / 2 * float(np.polyval(_GD_A, v)) * v
    return base - s * t + t * t / 4 + 2 * s * s * math.log(1 + v)
