"""Text labels as the numbers that a formula adds: a box as 0 or 1, and an item by its rank."""

from collections.abc import Iterable

import numpy as np

from pybridge.table.expressions import literal, parse
from pybridge.table.labels import key, means_yes
from pybridge.table.rule_search.search import Search
from pybridge.table.rule_search.sparse_fit import standardized
from pybridge.table.rules import recode_text
from pybridge.table.spec import Label

_MAX_POINTS = 11  # of a rating scale
_ROWS = 1000  # from which the order of labels is learned
_MIN_EXPLAINED = 0.3  # of some number's variance, by the labels of a scale


def ticked(search: Search, j: int) -> tuple[str, str] | None:
    """The labels for yes and no of a box whose labels are text."""
    column = search.columns[j]
    if len(column.levels) != 2 or column.numbered:
        return None
    yes = [means_yes(label) or key(label) == "checked" for label in column.levels]
    if sum(yes) != 1 or not all(search.common(search.values[:, j] == code) for code in (0, 1)):
        return None
    return literal(column.levels[yes[1]]), literal(column.levels[yes[0]])


def term(search: Search, j: int) -> str:
    """A column's number, as an expression."""
    labels = ticked(search, j)
    return f"({search.name(j)} == {labels[0]})" if labels else search.scores.get(j, search.name(j))


def scored(search: Search, columns: Iterable[int]) -> np.ndarray:
    """The cells of these columns, as the numbers that their `term` gives."""
    return np.column_stack([_scored(search, j) for j in columns])


def _scored(search: Search, j: int) -> np.ndarray:
    if j in search.scores or ticked(search, j):
        return parse(term(search, j)).evaluate([search.columns[j]], search.values[:, [j]])
    return search.numbers[:, j]


def score_items(search: Search) -> dict[int, str]:
    """For each item of a scale with text labels, the recoding that counts them 0, 1, 2, ..."""
    scores = {}
    for labels, items in _scales(search).items():
        points = {label: k for k, label in enumerate(_in_order(search, labels, items))}
        for j in items if points else ():
            column = search.columns[j]
            rare = [
                x
                for c, x in enumerate(column.levels)
                if not search.common(search.values[:, j] == c)
            ]
            common = sorted(set(column.levels) - set(rare), key=points.__getitem__)
            default = str(min(map(points.__getitem__, rare))) if rare else ""
            if common:
                mapping = {literal(label): str(points[label]) for label in common}
                scores[j] = recode_text(column.name, mapping, default)
    return scores


def _scales(search: Search) -> dict[tuple[Label, ...], list[int]]:
    """The columns that share their text labels. An item need not have used them all."""
    scales: dict[tuple[Label, ...], list[int]] = {}
    own = [j for j in set(search.usable) - set(search.quantities) if not search.restates_arm(j)]
    for j in sorted(own, key=lambda j: (-len(search.columns[j].levels), j)):
        levels = search.columns[j].levels
        wider = next((labels for labels in scales if set(levels) <= set(labels)), None)
        if not ticked(search, j) and (wider or 2 < len(levels) <= _MAX_POINTS):
            scales.setdefault(wider or levels, []).append(j)
    return {labels: items for labels, items in scales.items() if len(items) > 1}


def _in_order(search: Search, labels: tuple[Label, ...], items: list[int]) -> list[Label]:
    """The labels from least to most; none if nothing shows their order.

    If the spec does not, it is that of their slopes for the number that their counts best give.
    """
    if search.columns[items[0]].kind == "ordinal":
        return list(labels)
    rows = search.sample(search.known[:, items].mean(axis=1) > 0.8, _ROWS)
    if len(rows) < 5 * len(labels) or not search.quantities:
        return []
    counts = np.zeros((len(rows), len(labels)))
    for j in items:
        for code, label in enumerate(search.columns[j].levels):
            counts[:, labels.index(label)] += search.values[rows, j] == code
    shares = counts / counts.sum(axis=1, keepdims=True)
    shares -= shares.mean(axis=0)
    y = standardized(search.numbers[np.ix_(rows, search.quantities)])
    slopes = np.linalg.lstsq(shares, y, rcond=1e-8)[0]
    explained = ((shares @ slopes) ** 2).sum(axis=0)
    order = slopes[:, explained.argmax()].argsort(kind="stable")
    return [labels[k] for k in order] if explained.max() > _MIN_EXPLAINED else []
