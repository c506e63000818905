"""The simplest number in an interval, for a rule's coefficients and thresholds."""

import math

_MAX_DIGITS = 15


def roundest(low: float, high: float) -> tuple[float, int]:
    """The number in [low, high] with the fewest digits, and a rank that is lower the rounder it is.

    Of equally short numbers, one that ends in 5 comes first, and then the most central.
    """
    if low <= 0 <= high:
        return 0.0, -1000
    first = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    middle = (low + high) / 2
    for decimals in range(first, first + _MAX_DIGITS):
        for rank, number in enumerate((round(middle, decimals), round(2 * middle, decimals) / 2)):
            if low <= number <= high:
                return float(round(number, decimals + 1)), 2 * decimals + rank
    return float(middle), 1000


def digits(number: float) -> int:
    """The significant digits of a number; none for 0 and for a power of ten."""
    text = f"{abs(number):.14e}".partition("e")[0].replace(".", "").rstrip("0")
    return 0 if text == "1" else len(text)


def simplest(estimate: float, margin: float, denominators: tuple[int, ...] = ()) -> float:
    """The simplest number within a margin: a whole one, a fraction, or a short decimal."""
    short = roundest(estimate - margin, estimate + margin)[0]
    for denominator in (1, *denominators) if abs(estimate) < 10 and short else ():
        fraction = round(estimate * denominator) / denominator
        if abs(fraction - estimate) <= margin and (denominator <= 4 or digits(short) > 1):
            return fraction
    return short
