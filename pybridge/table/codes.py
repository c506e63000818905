"""Codes that look like numbers, such as site 006 and the diagnosis 008.45."""

import numpy as np
import pandas as pd

from pybridge.table import number_parsing
from pybridge.table.distinct import FEW_LABELS, DistinctValues
from pybridge.table.number_parsing import matching

_PADDED = r"0\d+(\.\d+)?"


def are_codes(column: DistinctValues, known: np.ndarray, naming: bool) -> bool:
    """Whether texts that look like numbers are codes. Many padded ones are unclear, and refused."""
    texts = column.texts[known]
    if not matching(texts, r"-?\d*[.,]\d+").any():
        return bool(number_parsing.code_like(texts).any())
    padded = matching(column.texts, _PADDED)
    if not padded.any():
        return False
    numbers = number_parsing.to_numbers(texts, ".")
    if naming or len(texts) <= FEW_LABELS or merging(texts, numbers):
        return True
    width = len(column.texts[padded].iloc[0].partition(".")[0])
    if matching(texts, rf"\w{{{width}}}(\.\d+)?|[A-Z]\d+(\.\d+)?").all():
        if np.isnan(numbers).any():
            return True
        remedy = 'State type = "categorical" or type = "continuous" under [columns].'
        raise column.cell_error(padded, f", which could be a code or a padded number. {remedy}")
    return False


def merging(texts: pd.Series, numbers: np.ndarray) -> bool:
    """Whether two texts with decimals, such as 250.0 and 250.00, are one number."""
    fractions = numbers[matching(texts, r".*[.,]\d+") & ~np.isnan(numbers)]
    signed = zip(fractions, np.signbit(fractions), strict=True)  # -0.0 is a rounded number
    return len(set(signed)) < len(fractions)
