"""Nested terms, such as a body system and a preferred term, without those that are rare."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.spec import Label
from pybridge.trial.linked.derive.cells import Cells, people_in

COMMON = 0.05  # the share of people from which a term takes in no rare one
Path = tuple[Label, ...]  # a term's labels, from its broadest class on; "" is a blank


class ReleasedTerms(NamedTuple):
    """The terms that may be released, and which of them each row has."""

    paths: tuple[Path, ...]
    codes: np.ndarray  # -1 for a row that no term can stand for
    replaced: np.ndarray


def released_terms(columns: Sequence[Cells], person: np.ndarray, people: int) -> ReleasedTerms:
    """Replace what under three people have within its parent class, from the broadest level on.

    The class's least frequent terms take the rare ones in, up to an equal level at which they are
    still not common. What is left becomes "OTHER" and the class's name, if three people have that.
    """
    paths: list[Path] = [()]
    codes, replaced = np.zeros(len(person), int), np.zeros(len(person), bool)
    for cells in columns:
        labels, width = ("", *cells[np.unique(cells.ranks, True)[1]].tolist()), len(person) + 1
        ranks = np.unique(cells.ranks, return_inverse=True)[1] + 1
        keys, own = np.unique(codes * width + ranks, return_inverse=True)
        sizes = people_in(own[~replaced], person[~replaced], len(keys))
        kept = np.flatnonzero((sizes >= MIN_CELL_SIZE) & (keys >= 0))
        parents, sizes = keys[kept] // width, sizes[kept]
        found = [(*paths[key // width], labels[key % width]) for key in keys[kept]]
        new = np.full(len(keys), -1)
        new[kept] = np.arange(len(kept))
        new = new[own]
        for parent in np.unique(codes[(new < 0) & (codes >= 0)]):
            rows = np.flatnonzero((new < 0) & (codes == parent))
            # One person's rows of one term stay together, in an order that no label decides.
            _, first, case = np.unique(own[rows] * people + person[rows], True, True)
            case = np.argsort(np.argsort(first))[case]
            siblings = np.flatnonzero(parents == parent)
            places = siblings[_places(sizes[siblings], COMMON * people)[: len(first)]]
            new[rows] = np.r_[places, np.full(len(first), -1)][case]
            left = rows[new[rows] < 0]
            if len(np.unique(person[left])) >= MIN_CELL_SIZE:
                new[left] = len(found)
                found.append((*paths[parent], _other(paths[parent]) if cells.levels else ""))
            replaced[rows] = True
        paths, codes = found, new
    return ReleasedTerms(tuple(paths), codes, replaced)


def _places(sizes: np.ndarray, limit: float) -> np.ndarray:
    """The terms that take one more person after another, always the least frequent first."""
    levels = np.arange(MIN_CELL_SIZE + 1, np.ceil(limit))
    return np.nonzero(levels[:, None] > sizes)[1]


def _other(parent: Path) -> str:
    name = str(parent[-1]) if parent else ""
    return f"OTHER {name.removeprefix('OTHER')}".strip()
