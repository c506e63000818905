"""A column's cells as numbers that can be ranked, and back."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.cleaning import numbers_of
from pybridge.table.spec import Label
from pybridge.trial.linked.derive.cells import people_in

Storage = Literal["number", "date", "time", "label"]
_STORAGES: dict[str, Storage] = {"M": "date", "m": "time", "O": "label"}
_MOSTLY = 0.9


def storage_of(cells: pd.Series) -> Storage:
    """What a clean column holds."""
    return _STORAGES.get(cells.dtype.kind, "number")


def plain(label: Any) -> Label | None:
    """A cell of a structural column as a document holds it."""
    if pd.isna(label):
        return None
    if isinstance(label, pd.Timestamp | pd.Timedelta):
        return float(numbers_of(pd.Series([label]))[0])
    return label.item() if isinstance(label, np.generic) else label


def stored(cells: np.ndarray, storage: Storage) -> Any:
    """A clean column from numbers or labels."""
    if storage == "label":
        codes, labels = pd.factorize(cells)
        return pd.Categorical.from_codes(codes, pd.Index(labels.tolist()))
    numbers = cells.astype(float)
    if storage == "number":
        return numbers
    seconds = np.round(numbers * (86_400 if storage == "date" else 60))
    return seconds.astype("datetime64[s]" if storage == "date" else "timedelta64[s]")


def as_labels(numbers: np.ndarray, labels: Sequence[Label]) -> np.ndarray:
    """The labels with these codes or, if there are none, the numbers as text."""
    codes, distinct = pd.factorize(numbers)
    texts = [
        labels[int(x)] if labels else np.format_float_positional(x, trim="-") for x in distinct
    ]
    return np.array([*texts, None], object)[codes]


def as_numbers(cells: pd.Series) -> np.ndarray | None:
    """One parameter's cells as numbers, or None if they are labels. Text may spell numbers."""
    if storage_of(cells) != "label":
        return numbers_of(cells)
    codes, labels = pd.factorize(cells)
    texts = [x.lstrip("<>= ") if isinstance(x, str) else None for x in labels]
    numbers = np.r_[pd.to_numeric(np.array(texts, object), errors="coerce"), np.nan][codes]
    numbers[np.isinf(numbers)] = np.nan
    return numbers if np.isfinite(numbers).sum() >= _MOSTLY * cells.count() else None


def as_codes(
    cells: pd.Series, person: np.ndarray, beside: np.ndarray
) -> tuple[np.ndarray, tuple[Label, ...]]:
    """Labels as codes in an order, with the rare ones merged or, if they are many, left out.

    Without a stated order, it is that of the number `beside` them in the row or else that of a
    correspondence analysis, which puts next to each other the labels that one person has.
    """
    codes, labels = pd.factorize(cells, sort=True)
    seen = codes >= 0
    kept = np.flatnonzero(people_in(codes[seen], person[seen]) >= MIN_CELL_SIZE)
    if not len(kept):
        return np.full(len(codes), np.nan), ()
    common, ordered = np.isin(codes, kept), bool(getattr(cells.dtype, "ordered", False))
    merged = np.abs(np.arange(len(labels))[:, None] - kept).argmin(axis=1)[codes]
    counts = np.bincount(merged[common])
    order = np.arange(len(kept))
    if not ordered:
        merged[~common] = counts.argmax()
        order = _seriation(merged[common], person[common], beside[common])
    seen &= common | (common.sum() > seen.sum() / 2)
    return np.where(seen, np.argsort(order)[merged], np.nan), tuple(map(plain, labels[kept[order]]))  # type: ignore[arg-type]


def _seriation(codes: np.ndarray, person: np.ndarray, beside: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    if np.isfinite(beside).mean() > _MOSTLY:
        ranks = pd.Series(beside).rank().fillna(len(beside) / 2)
        return np.argsort(np.bincount(codes, ranks) / counts, kind="stable")
    if len(counts) < 3:
        return np.arange(len(counts))
    table = np.zeros((person.max() + 1, len(counts)))
    np.add.at(table, (person, codes), 1)
    table -= np.outer(rows := table.sum(axis=1), counts / counts.sum())
    table /= np.sqrt(np.outer(rows.clip(1), counts))
    axis = np.linalg.eigh(table.T @ table)[1][:, -1] / np.sqrt(counts)
    return np.argsort(axis.round(9) * (1 if axis[0] <= axis[-1] else -1), kind="stable")
