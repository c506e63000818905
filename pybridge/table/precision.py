"""The decimals that numbers were recorded to."""

import numpy as np

_DIGITS = 15  # that a float always gives back
_SIGNIFICANT, _MANY = range(2, 8), 20  # so many values with so few digits were rounded to them


def precision(x: np.ndarray) -> int:
    """The decimals that numbers were recorded to, ignoring float error as in 87.9999999."""
    size = np.abs(x)
    if not size.any():
        return 0
    full = min(max(_DIGITS + 2 - int(np.log10(size.max())), 0), 300)
    first = max(-int(np.log10(size.max())) - 1, 0)
    for decimals in range(first, full - 2):
        if all(_rounded(part, decimals) for part in (x[:50], x)):
            return decimals
    return full


def _rounded(x: np.ndarray, decimals: int) -> bool:
    noise = np.minimum(2e-7 * np.abs(x), 1e-3 * 10.0**-decimals) + 1e-12 * 10.0**-decimals
    return bool((np.abs(x - x.round(decimals)) <= noise).all())


def to_precision(x: np.ndarray, decimals: int) -> np.ndarray:
    """Numbers rounded, except where the decimals are more than a float holds."""
    return np.where(np.abs(x) < 10.0 ** (_DIGITS - decimals), x.round(decimals) + 0.0, x)


def recorded_decimals(cells: np.ndarray, decimals: int) -> int:
    """A column's decimals or, if it is not rounded to any, those that its cells show."""
    return decimals if decimals < _DIGITS else precision(cells[~np.isnan(cells)])


def rounding_unit(cells: np.ndarray, decimals: int) -> float:
    """The last recorded decimal of a column, which has at most these decimals."""
    return 10.0 ** -recorded_decimals(cells, decimals)


def rounding_units(cells: np.ndarray, decimals: int) -> np.ndarray:
    """Each cell's last recorded place, which grows with it if all have few significant digits."""
    return digit_units(cells, rounding_unit(cells, decimals), significant_digits(cells, decimals))


def digit_units(cells: np.ndarray, unit: float, digits: int) -> np.ndarray:
    """Each cell's last place, with so many significant digits (0: any) but never below `unit`."""
    if not digits:
        return np.full(np.shape(cells), unit)
    leading = 10.0 ** np.floor(np.log10(np.where(np.abs(cells) > 0, np.abs(cells), unit)))
    return np.maximum(unit, leading * 10.0 ** (1 - digits))


def significant_digits(cells: np.ndarray, decimals: int) -> int:
    """The significant digits that all the cells were rounded to, or 0 if they were not."""
    unit = rounding_unit(cells, decimals)
    for digits in _SIGNIFICANT:
        if not (np.abs(cells) >= 10.0 ** (digits - 1) * unit).any():  # none is coarse
            break
        for part in (cells[:200], cells):
            units = digit_units(part, unit, digits)
            coarse = part[units > 1.5 * unit] / units[units > 1.5 * unit]
            if not (np.abs(coarse - coarse.round()) < 1e-6).all():
                break
        else:
            if len(np.unique(coarse)) >= _MANY:
                return digits
    return 0
