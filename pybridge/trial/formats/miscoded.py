"""Text in the wrong encoding. It stops the reading only if its column is used."""

import codecs
from collections.abc import Collection

import numpy as np
import pandas as pd

from pybridge.trial.distinct import NOT_TEXT, Unreadable

ERRORS = "pybridge.miscoded"  # the `errors` of a decoding, which puts MARK for what it cannot read
MARK = "\uffff"  # a noncharacter, which no real text has
_BAD_NAME = Unreadable("a name or label that is not UTF-8", NOT_TEXT.remedy)

codecs.register_error(ERRORS, lambda error: (MARK, getattr(error, "end", 0)))


def set_aside(table: pd.DataFrame, mislabelled: Collection[str] = ()) -> pd.DataFrame:
    """The table with each marked cell unreadable, and each column with a marked name or label."""
    for k, (name, cells) in enumerate(list(table.items())):
        if MARK in str(name) or name in mislabelled:
            table.isetitem(k, np.full(len(table), _BAD_NAME))
        elif pd.api.types.is_string_dtype(cells.dtype):
            marked = cells.str.contains(MARK, regex=False, na=False).to_numpy(bool)
            if marked.any():
                table.isetitem(k, np.where(marked, np.array(NOT_TEXT), cells.to_numpy(object)))
    table.columns = [name.replace(MARK, "\ufffd") for name in table.columns]
    return table
