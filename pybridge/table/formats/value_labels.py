"""Variable and value labels, as SAS, Stata, SPSS and R's haven keep them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pybridge.table.labels import plain


def applied(
    table: pd.DataFrame, labels: Mapping[str, str], values: Mapping[str, Mapping[Any, str]]
) -> pd.DataFrame:
    """The table with its labels. A column whose every value has one is read as those labels."""
    codes, meanings = {}, {}
    for name in table.columns[~table.columns.duplicated(keep=False)]:
        texts = {plain(code): text.strip() for code, text in values.get(name, {}).items()}
        cells = table[name]
        if not texts or cells.dtype.kind not in "iuf":
            continue
        used = sorted(map(plain, cells.dropna().unique()))
        meanings[name] = {code: texts[code] for code in used if code in texts}
        stored = {text: code for code, text in meanings[name].items() if text}
        if used and len(stored) == len(used):
            table[name] = pd.Categorical(cells, used).rename_categories(list(stored))
            codes[name] = stored
    table.attrs = {"labels": dict(labels), "codes": codes, "meanings": meanings}
    return table
