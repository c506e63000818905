"""The set-up of chained equations as mice makes it: for a table with no spec, or under controls.

It departs from mice only where mice would stop, leave values missing or silently lose its model.
Each departure is a note that ends in `DIFFERS`. Under `plain` there is none.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.base import matrices
from pybridge.base.errors import InputError, listing
from pybridge.base.notes import Note
from pybridge.engines.predictors import MIN_VARIANCE
from pybridge.imputation.controls import Controls
from pybridge.imputation.imputers import (
    LOGREG,
    LOGREG_BOOT,
    PASSIVE,
    PMM,
    POLR,
    POLYREG,
    SAMPLE,
    Imputers,
    choose_imputers,
    imputer_names,
)
from pybridge.imputation.predictor_matrix import CLUSTER
from pybridge.imputation.predictor_selection import COPY, Dropped, keep_most_correlated
from pybridge.imputation.prepared_table import MAX_LEVELS, adds_a_term, computable
from pybridge.table.column import Column
from pybridge.table.distinct import FEW_LABELS
from pybridge.table.plain_table import DIFFERS, collation_key
from pybridge.table.size_limits import most
from pybridge.table.table import Table

_CONSTANT = 1000 * np.finfo(float).eps  # the variance under which mice takes a column for constant
_SINGULAR = 1e15  # the condition number from which R cannot invert the cross-products


class MiceSetup:
    """What is imputed and from what, by the table's columns, as each step leaves it."""

    def __init__(
        self, table: Table, imputers: Imputers, controls: Controls, order: Sequence[int]
    ) -> None:
        self.table, self.controls, self.order = table, controls, list(order)
        self.notes: list[Note] = []
        self.dropped = Dropped.NONE
        self.constants: dict[int, float] = {}
        self.guarded = False  # mice's units and its rule for predictors have been given up
        self.seen = ~np.isnan(table.values)
        self.counts = self.seen.sum(axis=0)
        self.columns = _with_flags_as_factors(table, imputers)
        self.imputers = choose_imputers(self.columns, imputers)
        for j in controls.passive:
            self.imputers[j] = PASSIVE
        self.where = (table.missing if controls.where is None else controls.where).copy(order="F")
        given = controls.predictors
        self.predictors = 1 - np.eye(len(order), dtype=int) if given is None else given.copy()
        self.clusters = (self.predictors == CLUSTER).any(axis=0)
        self.computed = [
            j
            for j in order
            if not controls.plain and j not in controls.passive and computable(table, j)
            if not adds_a_term(table, j)
        ]
        self.predictors[:, self.computed] = 0
        for j in order:
            if j in controls.left or (controls.visit is not None and j not in controls.visit):
                self._leave(j, "is not imputed, as asked")
        self.wanted = self.where.any(axis=0)
        self.computed = [j for j in self.computed if self.wanted[j]]
        self.wanted[self.computed] = False
        observed = (cells[seen] for cells, seen in zip(table.values.T, self.seen.T, strict=True))
        self.variances = np.array([x.var(ddof=1) if len(x) > 1 else 0.0 for x in observed])
        self.lows, self.highs = np.fmin.reduce(table.values), np.fmax.reduce(table.values)

    def _say(self, j: int, message: str, departure: bool = False) -> None:
        ending = f", {DIFFERS}" if departure else ""
        self.notes.append(Note("impute", self.columns[j].name, message + ending))

    def _leave(self, j: int, why: str) -> None:
        if self.where[:, j].any():
            self._say(j, f"{why}: its missing values stay")
        self.where[:, j] = False

    def leave_out_constants(self) -> None:
        """mice neither imputes nor predicts from a column that does not vary."""
        constant = self.variances < _CONSTANT if self.controls.plain else ~(self.lows < self.highs)
        for j in np.flatnonzero(constant).tolist():
            if j in self.controls.passive:
                continue
            if self.controls.plain or not self.counts[j]:
                self._leave(j, "is constant" if self.counts[j] else "has no observed value")
            elif self.wanted[j]:
                self.constants[j] = self.lows[j]
                self._say(j, "has one value only, which fills the gaps that mice leaves", True)
            self.predictors[:, j], self.wanted[j] = 0, False

    def leave_out_identifiers(self) -> None:
        """mice would give an identifier or free text a term for nearly every row."""
        for j, column in enumerate(self.columns):
            if len(column.levels) <= FEW_LABELS or self.clusters[j] or not self.counts[j]:
                continue
            found = len(np.unique(self.table.values[self.seen[:, j], j]))
            if found > min(max(FEW_LABELS, self.counts[j] / 2), most("levels")):
                if self.wanted[j] or self.predictors[self.wanted, j].any():
                    self._say(j, "has too many labels to be modelled, as an identifier has", True)
                self._leave(j, "is not imputed")
                self.predictors[:, j], self.wanted[j] = 0, False

    def leave_out_copies(self) -> None:
        """Of two predictors that correlate 0.999, mice drops the less observed altogether."""
        used = [j for j in self.order if self.predictors[:, j].any()]
        used.sort(key=lambda j: -self.counts[j])
        values = self.table.values.T[used]
        alike = np.tril(np.abs(matrices.correlations(values, values)) >= COPY, -1)
        for place in np.flatnonzero(alike.any(axis=1)):
            j, original = used[place], used[alike[place].argmax()]
            about = (
                f"is collinear with {self.columns[original].name!r}, which predicts in its place"
            )
            self.dropped |= Dropped.COPY
            helps = self.predictors[original, j]
            self.predictors[:, j] = 0
            if not self.wanted[j]:
                self._say(j, about)
            elif self.controls.plain:
                self._leave(j, about)
                self.wanted[j] = False
            else:
                self._say(j, f"{about}. mice would leave its gaps", True)
                self.guarded |= j not in self.controls.passive
                gaps = self.where[:, original]
                if 2 * self.seen[gaps, j].sum() >= gaps.sum():
                    self.predictors[original, j] = helps

    def leave_out_unfilled(self) -> None:
        """mice imputes nothing in a row whose predictor stays missing."""
        unfilled = self.table.missing & ~self.where
        if not unfilled.any():
            return
        passive = self.controls.passive
        for j in [*passive] * len(passive):  # a formula may read another
            parents = [self.table.index(name) for name in passive[j].names]
            unfilled[:, j] |= self.where[:, j] & ~self.seen[:, j] & unfilled[:, parents].any(axis=1)
        for j in self.modelled():
            lacking = unfilled & (self.predictors[j] != 0)
            donors = self.seen[:, j] & ~lacking.any(axis=1)
            blocking = lacking[self.where[:, j] if donors.sum() > 2 else slice(None)].any(axis=0)
            if blocking.any():
                self.predictors[j, blocking] = 0
                names = listing(self.columns[k].name for k in np.flatnonzero(blocking))
                self._say(j, f"is not predicted by {names}, whose gaps would leave it some", True)

    def limit_terms(self) -> None:
        """With more terms than observed values, mice's fit is an arbitrary one of many."""
        terms = np.array([max(len(column.levels) - 1, 1) for column in self.columns])
        ignore, values = self.controls.ignore, self.table.values.T
        for j in self.modelled():
            donors = self.seen[:, j] if ignore is None else self.seen[:, j] & ~ignore
            allowed, count = self.predictors[j] != 0, int(donors.sum())
            if not count:
                raise InputError(f"`ignore` leaves no observed value of {self.columns[j].name!r}.")
            if terms[allowed].sum() < count or self.imputers[j].name in _WITHOUT_REGRESSION:
                continue
            present = terms.copy()
            for k in np.flatnonzero(terms > 1):
                present[k] = len(np.unique(values[k, donors & self.seen[:, k]])) - 1
            if present[allowed].sum() >= count and not self.imputers[j].only_in_r:
                strength = np.nan_to_num(np.abs(matrices.correlations(values[[j]], values)[0]))
                keep_most_correlated(allowed, strength, present, count // 2)
                self.predictors[j, ~allowed] = 0
                kept = allowed.sum()
                self._say(j, f"has fewer values than terms, and uses the {kept} closest", True)

    def check_units(self) -> None:
        """mice drops a predictor in small units, and cannot invert a design with large ones."""
        used = (self.predictors[self.wanted] != 0).any(axis=0)
        numbers = np.array([not c.discrete for c in self.columns]) & (self.lows < self.highs)
        numbers &= ~self.clusters
        sizes = 1 + (self.lows / 2 + self.highs / 2) ** 2
        with np.errstate(all="ignore"):
            large = np.where(used & numbers, sizes + self.variances, 1)
            narrow = np.where(used & numbers, sizes / self.variances, 1)
            singular = (large * np.maximum(narrow, 1) > _SINGULAR) & used
        awkward = numbers & (singular | (self.variances <= MIN_VARIANCE) & (used | self.wanted))
        for j in np.flatnonzero(awkward).tolist():
            self.guarded = True
            self._say(j, "is rescaled, as mice's models fail in units like its own", True)

    def modelled(self) -> list[int]:
        """The columns that an imputer draws, from left to right."""
        return [j for j in self.order if self.wanted[j] and j not in self.controls.passive]

    def class_order(self, j: int) -> np.ndarray | None:
        """Each level's place once mice has sorted them as text, unless that spoils their order."""
        labels = [str(x).upper() if isinstance(x, bool) else str(x) for x in self.columns[j].levels]
        places = np.argsort(sorted(range(len(labels)), key=lambda k: collation_key(labels[k])))
        if self.imputers[j] is POLR and not self.controls.plain:
            steps = np.diff(places[np.unique(self.table.values[self.seen[:, j], j]).astype(int)])
            if steps.min() < 0 < steps.max() and (~self.seen[:, j]).sum() != 1:
                self._say(
                    j, "keeps its order of levels, which mice before 3.18 sorts as text", True
                )
                return None
        return places

    def replace_failing_imputers(self) -> None:
        """Stand in for the imputers that mice could not run."""
        for j in self.modelled():
            imputer, levels = self.imputers[j], len(self.columns[j].levels)
            if imputer in (POLYREG, POLR) and levels > MAX_LEVELS:
                self.imputers[j] = PMM
                self._say(j, f"has over {MAX_LEVELS} levels, which mice refuses; pmm serves", True)
            elif imputer is LOGREG_BOOT and (self.where[:, j] & self.seen[:, j]).any():
                about = "from each row's own predictors on the Python engine, and not as in mice"
                self._say(j, f"is overimputed by logreg.boot {about}", True)
            elif imputer is POLR and not self.predictors[j].any():
                self.imputers[j] = SAMPLE
                self._say(j, "has no predictor, on which polr stops; sample serves", True)


_WITHOUT_REGRESSION = ("mean", "sample", "cart", "rf")


def _with_flags_as_factors(table: Table, imputers: Imputers) -> list[Column]:
    """The columns, with a number that is 0 or 1 as a factor if `logreg` is named for it."""
    columns, names = list(table.columns), imputer_names(imputers)
    for j, column in enumerate(columns if isinstance(names, dict) else ()):
        assert isinstance(names, dict)
        if names.get(column.name) in (LOGREG.name, LOGREG_BOOT.name) and not column.discrete:
            cells = table.values[:, j]
            if np.isin(cells[~np.isnan(cells)], (0, 1)).all():
                columns[j] = replace(column, kind="binary", levels=(0, 1))
    return columns
