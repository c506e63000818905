"""Found formulas as a statistician would write them. Terms arrive quoted."""

import math
from collections.abc import Iterator, Mapping, Sequence

from pybridge.table.expressions import literal
from pybridge.table.rule_search.constants import digits, roundest

_DAYS = (365.25, 365, 30.4375, 30.44, 30.4, 30, 7)  # in a year, a month and a week
_DURATION_COST = math.log(4 * len(_DAYS))


def weighted_sum(intercept: float, slopes: Mapping[str, float]) -> str:
    """A linear function, with the terms that are added first, and any common denominator last."""
    if len(slopes) > 1 and not intercept and set(slopes.values()) == {1 / len(slopes)}:
        return f"mean({', '.join(slopes)})"
    if any(digits(slope) > 12 for slope in slopes.values()):
        for denominator in range(2, 100):
            whole = {term: round(slope * denominator, 9) for term, slope in slopes.items()}
            if not any(slope % 1 for slope in whole.values()):
                fraction = f"({weighted_sum(0, whole)}) / {denominator}"
                return weighted_sum(intercept, {fraction: 1})
    terms = [(b, t if abs(b) == 1 else f"{literal(abs(b))} * {t}") for t, b in slopes.items()]
    if len(terms) > 3 and set(slopes.values()) == {1}:
        terms = [(1, f"sum({', '.join(slopes)})")]
    terms += [(intercept, literal(abs(intercept)))] * bool(intercept)
    terms.sort(key=lambda term: term[0] < 0)
    text = " ".join(f"{'-' if sign < 0 else '+'} {text}" for sign, text in terms)
    return text.removeprefix("+ ") if text[0] == "+" else "-" + text[2:]


def of_answered(terms: Sequence[str], slope: float) -> Iterator[str]:
    """A multiple of a sum, of whichever terms have a value: prorated, or with the others as 0."""
    for name, factor in (("mean", round(slope * len(terms), 9)), ("sum", slope)):
        yield weighted_sum(0, {f"observed_{name}({', '.join(terms)})": factor})


def converted_days(days: str, ratio: float) -> Iterator[tuple[str, float]]:
    """Days in weeks, months or years, if there are about `ratio` days to one of those."""
    return ((f"{days} / {unit}", _DURATION_COST) for unit in _DAYS if abs(ratio / unit - 1) < 0.01)


def product(factor: float, powers: Mapping[str, float]) -> str:
    """A product of powers."""
    squared = [term for term, power in powers.items() if power == -2]
    if factor == 10_000 and len(squared) == 1:  # centimetres, as in BMI
        factor, powers = 1, {f"({t} / 100)" if t in squared else t: p for t, p in powers.items()}
    above, below = (
        [
            t if abs(p) == 1 else f"{t} ** {literal(abs(p))}"
            for t, p in powers.items()
            if p * side > 0
        ]
        for side in (1, -1)
    )
    above = [literal(factor)] * (factor != 1 or not above) + above
    return " / ".join([" * ".join(above), *below])


def change(base: str, value: str, sign: int, scale: int) -> str:
    """A rise from baseline, or with a negative sign a fall, in percent or as a fraction."""
    difference = f"{value} - {base}" if sign > 0 else f"{base} - {value}"
    return f"{scale} * " * (scale != 1) + f"({difference}) / {base}"


def threshold_text(name: str, low: float, high: float, sign: int, beyond: bool) -> str:
    """That sign × a number is `beyond` the roundest limit between low and high, or short of it."""
    margin = 1e-6 * (high - low)
    upper, lower = roundest(low + margin, high), roundest(low, high - margin)
    starts = upper[1] <= lower[1]  # the limit itself is beyond
    test = (">" if beyond == (sign > 0) else "<") + "=" * (starts == beyond)
    return f"{name} {test} {literal(float(sign * (upper if starts else lower)[0]) + 0.0)}"


def durations(start: str, end: str) -> Iterator[tuple[str, float]]:
    """The usual ways to count the time between two dates, with their cost."""
    yield f"{end} - {start} + ({end} >= {start})", _DURATION_COST  # a study day: there is no day 0
    yield f"years({start}, {end})", _DURATION_COST
    for days in _DAYS:
        for span in (f"({end} - {start}) / {days}", f"({end} - {start} + 1) / {days}"):
            yield span, _DURATION_COST
            yield f"floor({span})", _DURATION_COST
