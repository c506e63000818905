"""Text in the wrong encoding. It stops the reading only if its column is used."""

import codecs
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from pybridge.table.distinct import NOT_TEXT

ERRORS = "pybridge.miscoded"  # as a decoding's `errors`: a bad byte becomes MARK and two hex digits
MARK = "\uffff"  # a noncharacter, which no real text has
_BAD_NAME = replace(NOT_TEXT, what="a name or label that is not UTF-8")


def _marked(error: Any) -> tuple[str, int]:
    return f"{MARK}{error.object[error.start]:02x}", error.start + 1


codecs.register_error(ERRORS, _marked)


def set_aside(table: pd.DataFrame, mislabelled: Collection[str] = ()) -> pd.DataFrame:
    """The table with each marked cell unreadable, and each column with a marked name or label."""
    for k, (name, cells) in enumerate(list(table.items())):
        if MARK in str(name) or name in mislabelled:
            bad, why = cells.notna().to_numpy(), _BAD_NAME
        elif pd.api.types.is_string_dtype(cells.dtype):
            bad, why = cells.str.contains(MARK, regex=False, na=False).to_numpy(bool), NOT_TEXT
        else:
            continue
        if bad.any():
            values = cells.to_numpy(object, copy=True)
            unread = {x: replace(why, cell=str(x).replace(MARK, r"\x")) for x in set(values[bad])}
            values[bad] = [unread[x] for x in values[bad]]
            table.isetitem(k, values)
    table.columns = [re.sub(f"{MARK}..", "\ufffd", name) for name in table.columns]
    return table
