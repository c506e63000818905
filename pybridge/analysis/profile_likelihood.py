"""Profile-likelihood limits for the odds ratio of a 2 x 2 table, as R's `confint` gives them."""

import math

import numpy as np

from pybridge.analysis.estimates import Z
from pybridge.base.roots import find_root


def profile_limits(treated: np.ndarray, event: np.ndarray) -> tuple[float, float]:
    """The 95% limits of the odds ratio, from indicators. They are NaN if a cell is empty.

    With the odds ratio fixed, the likeliest table keeps the margins, so it is known from its count
    of treated events alone. The deviance is convex in that count, so each side has one root.
    """
    counts = np.bincount((2 * treated + event).astype(int), minlength=4).tolist()
    if not all(counts):
        return math.nan, math.nan
    no0, yes0, no1, yes1 = counts

    def table(shift: float) -> tuple[float, ...]:
        return no0 + shift, yes0 - shift, no1 - shift, yes1 + shift

    def excess_deviance(shift: float) -> float:
        pairs = zip(counts, table(shift), strict=True)
        return 2 * sum(n * math.log(n / e) if e else math.inf for n, e in pairs) - Z * Z

    def limit(furthest: float) -> float:
        a, b, c, d = table(find_root(excess_deviance, 0, furthest))
        return a * d / (b * c)

    return limit(-min(yes1, no0)), limit(min(no1, yes0))
