"""Numbers as people type them. Each function takes a column's distinct texts."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.StringDtype("pyarrow")
NOT_A_NUMBER = r"(?i:na|nan|#?n/a|<na>)"

_SPACES = " '’\u00a0\u2009\u202f"
_NUMBER = {
    mark: rf"[-+−]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+)(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    for mark, other in (".,", ",.")
}
_PLAIN_WHOLE, _PLAIN = (rf"^(?:-?(?:0|[1-9]\d{{0,14}}){end}|NA|)$" for end in ("", r"(?:\.\d+)?"))
_DECORATED = r"\([\d.,]+\)|[\d.,]+ ?[-%]|[$€£] ?[\d.,]+"


def matching(texts: pd.Series, pattern: str) -> np.ndarray:
    """Which texts match a pattern from end to end."""
    found = pc.match_substring_regex(pa.array(texts, pa.large_string()), f"^(?:{pattern})$")
    return np.array(found.fill_null(False), bool)


def to_numbers(texts: pd.Series, mark: str) -> np.ndarray:
    """The numbers under one decimal mark, with NaN for what is not a number under it."""
    texts = texts.str.replace("−", "-", regex=False)
    fits = matching(texts, _NUMBER[mark])
    bare = texts[fits]
    if mark == "," or not matching(bare, r"[-+.\deE]+").all():
        bare = bare.str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(",", ".")
    numbers = np.full(len(texts), np.nan)
    numbers[fits] = bare.astype("float64[pyarrow]").to_numpy(float)
    return numbers


def plain_numbers(cells: pd.Series, whole: bool) -> np.ndarray | None:
    """The numbers of a column as programs write one, if it can be read in no other way."""
    texts = pa.array(cells.array, pa.large_string())
    if not pc.all(pc.match_substring_regex(texts, _PLAIN_WHOLE if whole else _PLAIN)).as_py():
        return None
    held = ~np.array(pc.is_in(texts.fill_null(""), pa.array(["", "NA"])), bool)
    texts = texts.filter(held)
    points = pc.find_substring(texts, ".").to_numpy()
    decimals = (pc.binary_length(texts).to_numpy() - points - 1)[points >= 0]
    # 1.234 may be a thousand and more, unless another cell shows that the point marks decimals.
    if not held.any() or (len(decimals) and (decimals == 3).all()):
        return None
    numbers = np.full(len(held), np.nan)
    numbers[held] = texts.cast(pa.float64()).to_numpy()
    return numbers


def decimal_marks(texts: pd.Series) -> set[str]:
    """The marks that some text can only be using as a decimal mark, as 70.5 and 12,25 do."""
    point, comma = (matching(texts, _NUMBER[mark]) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def number_like(texts: pd.Series) -> np.ndarray:
    """The texts that are numbers under either mark, or numbers dressed up as (12) or 12%."""
    return matching(texts, "|".join([*_NUMBER.values(), _DECORATED]))


def code_like(texts: pd.Series) -> np.ndarray:
    """The texts that a number would not give back: 006, and digits past a float's precision."""
    return matching(texts, r"0\d+|\d{16,}")
