"""R's random variates: uniforms, normals by inversion, chi-squares and sampling by rejection.

NumPy's distributions consume the stream differently, so these are written out for parity with R.
Each function advances `stream`, a state from `pybridge.engines.python.stream.seeded`, in place.
"""

import math
from typing import Any

import numpy as np
from numba import uint32, uint64

from pybridge.base.compiled import compiled
from pybridge.engines.python.stream import WORDS

_LAG = 397
# Polynomials have their highest power first. These are of algorithm GD (Ahrens and Dieter 1982).
_GD_Q = (2.424e-4, -2.4511e-4, -7.388e-5, 0.00144121, 0.00801191, 0.02083148, 0.04166669)
_GD_A = (0.1233795, -0.1367177, 0.1423657, -0.1662921, 0.2000062, -0.250003, 0.3333333)
_GD_LOWEST = -0.71874483771719
# Algorithm AS 241 (Wichura 1988): a numerator and a denominator for each of three ranges.
_QUANTILE = np.array([
    [2509.0809287301226727, 33430.575583588128105, 67265.770927008700853, 45921.953931549871457,
     13731.693765509461125, 1971.5909503065514427, 133.14166789178437745, 3.387132872796366608],
    [5226.495278852854561, 28729.085735721942674, 39307.89580009271061, 21213.794301586595867,
     5394.1960214247511077, 687.1870074920579083, 42.313330701600911252, 1.0],
    [7.7454501427834140764e-4, 0.0227238449892691845833, 0.24178072517745061177,
     1.27045825245236838258, 3.64784832476320460504, 5.7694972214606914055, 4.6303378461565452959,
     1.42343711074968357734],
    [1.05075007164441684324e-9, 5.475938084995344946e-4, 0.0151986665636164571966,
     0.14810397642748007459, 0.68976733498510000455, 1.6763848301838038494, 2.05319162663775882187,
     1.0],
    [2.01033439929228813265e-7, 2.71155556874348757815e-5, 0.0012426609473880784386,
     0.026532189526576123093, 0.29656057182850489123, 1.7848265399172913358, 5.4637849111641143699,
     6.6579046435011037772],
    [2.04426310338993978564e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5,
     7.868691311456132591e-4, 0.0148753612908506148525, 0.13692988092273580531,
     0.59983220655588793769, 1.0],
])  # fmt: skip


def generator(stream: np.ndarray) -> np.random.Generator:
    """A NumPy generator seeded from the stream, for draws that need not equal R's."""
    return np.random.default_rng((uniforms(stream, 2) * 2**32).astype(np.uint64))


@compiled
def _twist(stream: np.ndarray) -> None:
    """Renew the state's words (Matsumoto and Nishimura 1998), in runs that vectorize."""
    for k in range(1, 1 + WORDS - _LAG):
        stream[k] = _twisted(stream[k], stream[k + 1], stream[k + _LAG])
    for k in range(1 + WORDS - _LAG, WORDS):
        stream[k] = _twisted(stream[k], stream[k + 1], stream[k + _LAG - WORDS])
    stream[WORDS] = _twisted(stream[WORDS], stream[1], stream[_LAG])
    stream[0] = 0


@compiled
def _twisted(word: int, following: int, lagged: int) -> int:
    joined = word & 0x80000000 | following & 0x7FFFFFFF
    return lagged ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF


@compiled
def _tempered(word: Any) -> Any:
    word = uint32(word ^ word >> 11)
    word = uint32(word ^ word << 7 & 0x9D2C5680)
    word = uint32(word ^ word << 15 & 0xEFC60000)
    return uint32(word ^ word >> 18)


@compiled
def _words(stream: np.ndarray, words: np.ndarray) -> None:
    done = 0
    while done < len(words):
        if stream[0] >= WORDS:
            _twist(stream)
        run = min(len(words) - done, WORDS - stream[0])
        source, part = stream[1 + stream[0] :], words[done:]
        for k in range(run):
            part[k] = _tempered(source[k])
        stream[0] += run
        done += run


@compiled
def uniforms(stream: np.ndarray, count: int) -> np.ndarray:
    """`runif(count)`."""
    drawn, words = np.empty(count), np.empty(count, np.uint32)
    _words(stream, words)
    for k in range(count):
        drawn[k] = max(words[k], 0.5) / 2**32  # never 0
    return drawn


@compiled
def normals(stream: np.ndarray, count: int) -> np.ndarray:
    """`rnorm(count)`: quantiles of uniforms of two words, which reach further into the tails."""
    drawn, u = np.empty(count), uniforms(stream, 2 * count)
    for i in range(count):
        p = (int(2**27 * u[2 * i]) + u[2 * i + 1]) / 2**27
        if abs(p - 0.5) <= 0.425:
            at, x, factor = 0, 0.180625 - (p - 0.5) * (p - 0.5), p - 0.5
        else:
            depth, factor = math.sqrt(-math.log(min(p, 1 - p))), math.copysign(1.0, p - 0.5)
            at, x = (2, depth - 1.6) if depth <= 5 else (4, depth - 5)
        above = below = 0.0
        for k in range(8):
            above, below = above * x + _QUANTILE[at, k], below * x + _QUANTILE[at + 1, k]
        drawn[i] = factor * above / below
    return drawn


@compiled
def sample(stream: np.ndarray, size: int, count: int, replace: bool) -> np.ndarray:
    """`sample.int(size, count, replace) - 1`.

    A try takes 16 bits from each word, keeps just enough of them, and fails if it is too large.
    """
    picks, words = np.empty(count, np.int32), np.empty(min(2 * count, 2048), np.uint32)
    left, done, span = size, 0, 1 << 31
    while done < count:
        while span >= 2 * left:
            span //= 2
        step = 2 if span >= 1 << 16 else 1
        # At least this many tries are due before the span changes, so their loop needs no branch.
        tries = min(count - done, len(words) // 2, count if replace else left - span // 2)
        _words(stream, words[: step * tries])
        for k in range(tries):
            bits = np.int64(words[uint64(step * k)]) >> 16
            if step == 2:
                bits = bits << 16 | np.int64(words[uint64(2 * k + 1)]) >> 16
            picks[uint64(done)] = pick = bits & (span - 1)
            fits = int(pick < left)
            done, left = done + fits, left - (0 if replace else fits)
    if not replace:  # the last of the pool takes the place of each pick
        pool = np.empty(size, np.int32)
        for k in range(size):
            pool[k] = k
        for k in range(count):
            place = uint64(picks[k])
            picks[k], pool[place] = pool[place], pool[uint64(size - 1 - k)]
    return picks


def chi_square(stream: np.ndarray, df: int) -> float:
    """`rchisq(1, df)`."""
    return 2 * (_gamma(stream, df / 2) if df >= 2 else _small_gamma(stream, df / 2))


def _uniform(stream: np.ndarray) -> float:
    return uniforms(stream, 1).item()


def _exponential(stream: np.ndarray) -> float:
    """Algorithm SA of Ahrens and Dieter (1972)."""
    whole, u = 0.0, 2 * _uniform(stream)
    while u <= 1:
        whole, u = whole + math.log(2), 2 * u
    u -= 1
    if u <= math.log(2):
        return whole + u
    terms, term, bound, least = 1, math.log(2), math.log(2), _uniform(stream)
    while u > bound:
        terms += 1
        term *= math.log(2) / terms
        bound, least = bound + term, min(least, _uniform(stream))
    return whole + least * math.log(2)


def _small_gamma(stream: np.ndarray, shape: float) -> float:
    """Algorithm GS of Ahrens and Dieter (1974), for a shape under 1."""
    top = 1 + shape / math.e
    while True:
        p = top * _uniform(stream)
        x = p ** (1 / shape) if p < 1 else -math.log((top - p) / shape)
        if _exponential(stream) >= (x if p < 1 else (1 - shape) * math.log(x)):
            return x


def _gamma(stream: np.ndarray, shape: float) -> float:
    """Algorithm GD of Ahrens and Dieter (1982): the square of a corrected normal."""
    s, t = math.sqrt(shape - 0.5), normals(stream, 1).item()
    if t >= 0:
        return (s + t / 2) ** 2
    u = _uniform(stream)
    if (5.656854 - 12 * s) * u <= t * t * t or (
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
        e, u = _exponential(stream), 2 * _uniform(stream) - 1
        t = centre + math.copysign(width * e, u)
        if t >= _GD_LOWEST:
            excess = math.expm1(_log_quotient(shape, t))
            if excess > 0 and height * abs(u) <= excess * math.exp(e - t * t / 2):
                return (s + t / 2) ** 2


def _log_quotient(shape: float, t: float) -> float:
    """The logarithm of the wanted density over the normal's, at `t`."""
    s = math.sqrt(shape - 0.5)
    v, base, series = t / (2 * s), 0.0, 0.0
    for k in range(len(_GD_Q)):
        base, series = (base + _GD_Q[k]) / shape, (series + _GD_A[k]) * v
    if abs(v) <= 0.25:
        return base + t * t / 2 * series
    return base - s * t + t * t / 4 + 2 * s * s * math.log(1 + v)
