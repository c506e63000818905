"""Screening by forward regression (Wang 2009), for a chain of models on a very wide table.

Without it each model would search every earlier column, in time that grows as their square. The
screen runs the same search on correlations alone, which one standardized design gives for every
response. It passes each step's best few, and the latest columns, which a ridge may take.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import msgspec
import numpy as np

from pybridge.base.matrices import centred, descending_order
from pybridge.regression.forward_selection import MAX_RIDGE_TERMS, UNSCREENED_TERMS
from pybridge.regression.regressor import Regressor
from pybridge.table.cases import Cases
from pybridge.table.design import Term, design

R = TypeVar("R", bound=Regressor)
_RUNNERS_UP = 8  # of each step, as a model's own rows and link rank them a little otherwise
_LENIENCY = 0.7  # the share of the extended BIC's penalty for which the screen takes another step


class ForwardRegression:
    """Screens the predictors of any column, both as they are and on their `scales`."""

    def __init__(
        self, regressor: Regressor, cases: Cases, scales: Mapping[int, Callable[..., np.ndarray]]
    ) -> None:
        self._regressor, self._cases, self._scales = regressor, cases, scales

    def screened(self, regressor: R, j: int, predictors: Sequence[int]) -> R:
        """The regressor for column j. Only a flexible one that must select is changed."""
        if not regressor.flexible:
            return regressor
        candidates = np.isin(self._owners, predictors)
        if candidates.sum() <= max(UNSCREENED_TERMS, len(self._cases) / regressor.people_per_term):
            return regressor
        passed = (self._owners == regressor.treatment) | np.isin(self._owners, regressor.modifiers)
        for z in self._designs:
            for response in np.flatnonzero(self._owners == j):
                passed[_passing(z, z[response], np.flatnonzero(candidates))] = True
        rest = np.flatnonzero(candidates & ~passed)
        place = np.zeros(len(regressor.columns), dtype=int)
        place[list(predictors)] = np.arange(len(predictors))
        passed[rest[place[self._owners[rest]].argsort(kind="stable")[-MAX_RIDGE_TERMS:]]] = True
        shortlist = self._owners[passed]
        ruled_out = int((candidates & ~np.isin(self._owners, shortlist)).sum())
        return replace(regressor, shortlist=frozenset(shortlist.tolist()), screened_out=ruled_out)

    @cached_property
    def _terms(self) -> list[Term]:
        columns, least = self._regressor.columns, self._regressor.policy.min_cell_size
        cases = self._cases
        return [t for j in range(len(columns)) for t in cases.effects(columns, j, least, True)]

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.array([term.variable for term in self._terms], dtype=int)

    @cached_property
    def _designs(self) -> list[np.ndarray]:
        """Per scale, a row for each term: centred, of unit length, and 0 for an empty number."""
        terms, designs = [msgspec.structs.replace(term, fill=np.nan) for term in self._terms], []
        for table in (self._cases, self._cases.mapped(self._scales)):
            z = centred(design(terms, table.values)[:, 1:]).T
            designs.append(z / (np.linalg.norm(z, axis=1, keepdims=True) + 1e-300))
        return designs


def _passing(z: np.ndarray, y: np.ndarray, candidates: np.ndarray) -> list[int]:
    """The best few candidates, rows of z, at each step of the forward regression of y on them."""
    z, people = z[: candidates[-1] + 1], len(y)
    penalty = _LENIENCY * (np.log(people) + 2 * np.log(len(candidates)))
    shared, left = (z @ y)[candidates], np.ones(len(candidates))  # with y, and of their own squares
    basis, passing = np.empty((0, people)), []
    while len(basis) < people / 2 and (unexplained := y @ y) > 1e-12:
        partial = shared**2 / np.where(left > 1e-8, left, np.inf) / unexplained
        best = descending_order(partial, _RUNNERS_UP)
        passing += candidates[best].tolist()
        if partial[best[0]] < -np.expm1(-penalty / people):
            break
        direction = z[candidates[best[0]]] - basis @ z[candidates[best[0]]] @ basis
        direction /= np.linalg.norm(direction)
        along, slope = (z @ direction)[candidates], direction @ y
        shared, left, y = shared - slope * along, left - along**2, y - slope * direction
        basis = np.vstack([basis, direction])
    return passing
