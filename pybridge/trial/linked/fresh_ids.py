"""Ids that fit their column's type and equal no real one, although no real one is stored."""

from collections.abc import Iterable
from itertools import count

import numpy as np
import pandas as pd

from pybridge.base.documents import Document
from pybridge.table.labels import as_number, plain

_MOST_DIGITS = 15  # that a float holds exactly


class FreshIds(Document):
    """Ids from above the real numbers, or else text with a prefix that no real id has."""

    after: int = 0  # a round number
    prefix: str = ""

    @classmethod
    def unlike(cls, real: Iterable[object]) -> "FreshIds":
        """The ids for a column that has these distinct values."""
        texts = [str(plain(value)).strip().upper() for value in real]
        numbers = [as_number(text) for text in texts]
        if texts and all(number is not None and np.isfinite(number) for number in numbers):
            digits = len(str(int(max(abs(number or 0) for number in numbers))))
            if digits < _MOST_DIGITS:
                return cls(10**digits)
            if min(number or 0 for number in numbers) > 10**9:
                return cls()
        prefixes = (f"SYN{f'{k}-' if k > 1 else ''}" for k in count(1))
        return cls(prefix=next(x for x in prefixes if not any(t.startswith(x) for t in texts)))

    def issued(self, person: np.ndarray, people: int) -> pd.Series:
        """The ids of these people, who are numbered from 0."""
        if not self.prefix:
            return pd.Series(self.after + 1 + person.astype(np.int64))
        width = len(str(people))
        names = np.array([f"{self.prefix}{k + 1:0{width}}" for k in range(people)], object)
        return pd.Series(names[person.astype(np.int64)])
