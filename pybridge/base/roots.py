"""The root of a function of one number, by Chandrupatla's (1997) method.

It is written out because importing scipy.optimize would add 65 ms, or 8%, to a small `generate`.
"""

import math
from collections.abc import Callable


def find_root(
    function: Callable[[float], float], low: float, high: float, tolerance: float = 1e-12
) -> float:
    """Where `function` changes sign between `low` and `high`, to within `tolerance`.

    It takes inverse quadratic interpolation where the last three points allow, and else bisection.
    If both ends have one sign, the result is the end whose value is nearer to 0.
    """
    # a is the newest point, b the other end of the bracket, and c the point last dropped from it.
    a, b = float(low), float(high)
    fa, fb = float(function(a)), float(function(b))
    bracketed = fa < 0 < fb or fb < 0 < fa
    step = fa / (fa - fb) if bracketed and math.isfinite(fa - fb) else 0.5  # from a towards b
    while bracketed and fa and abs(b - a) > (enough := tolerance + 4 * math.ulp(a)):
        least = enough / abs(b - a) / 2
        x = a + min(max(step, least), 1 - least) * (b - a)
        fx = float(function(x))
        if (fx < 0) == (fa < 0):
            c, fc = a, fa
        else:
            c, fc, b, fb = b, fb, a, fa
        a, fa, step = x, fx, 0.5
        along, up = (a - b) / (c - b), (fa - fb) / (fc - fb)
        if up * up < along and (1 - up) * (1 - up) < 1 - along:
            step = fa / (fb - fa) * fc / (fb - fc)
            step += (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    return a if abs(fa) <= abs(fb) else b
