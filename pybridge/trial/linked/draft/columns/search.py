"""The state of one table's search for rules, and the test that each proposal must pass."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.expressions import literal, quote
from pybridge.table.rule_search.significance import allowed_slips, differ_by_arm
from pybridge.trial.linked.derive.added import series_of
from pybridge.trial.linked.derive.cells import Cells, groups, people_in
from pybridge.trial.linked.derive.formulas import columns_read, evaluate, holds, in_order
from pybridge.trial.linked.derive.rows import Rows
from pybridge.trial.linked.spec import LinkedSpec, People

LOOSE = 0.3  # for windows, range flags and first occurrences, which no model would keep consistent
_NEAREST = 60  # the columns of a wide table that a rule may read, beside its structure
_EVIDENCE = math.log(300)  # that a rule must have beyond its cost


@dataclass(frozen=True)
class Found:
    """A column's rule, under the spec's key for it."""

    place: Literal["copied", "looked_up", "derived"]
    rule: str | tuple[str, ...]
    slips: int = 0  # the real rows that break it
    cost: float = 0.0  # the logarithm of the number of rules like it
    close: bool = True  # it has no more slips than real data has

    @property
    def parents(self) -> set[str]:
        """The columns of its own table, or of the person's row, that it reads."""
        if isinstance(self.rule, tuple):
            return set(self.rule)
        read = columns_read(self.rule) if self.place == "derived" else ()
        return {name for table, name in read if table is None}


class Tally:
    """How a column's values are spread over rows and people. A blank is a value."""

    def __init__(self, cells: Cells, person: np.ndarray) -> None:
        self.cells, self._person = cells, person
        self.counts = np.bincount(cells.ranks, minlength=1)
        self.distinct = int(np.count_nonzero(self.counts))
        self.unusual = len(person) - int(self.counts.max())  # the errors of a constant guess

    @cached_property
    def people(self) -> np.ndarray:
        """The people who have each value, by its rank."""
        return people_in(self.cells.ranks, self._person)

    @cached_property
    def surprise(self) -> np.ndarray:
        """Minus the logarithm of each value's share of the rows."""
        surprise: np.ndarray = -np.log(np.maximum(self.counts, 1) / len(self._person))
        return surprise

    @cached_property
    def common(self) -> list[int]:
        """The ranks of the values that a rule may quote."""
        return np.flatnonzero(self.people >= MIN_CELL_SIZE).tolist()

    @cached_property
    def example(self) -> np.ndarray:
        """A row with each value."""
        rows = np.zeros(len(self.counts), int)
        rows[self.cells.ranks] = np.arange(len(self._person))
        return rows

    def literal(self, rank: int) -> str:
        """A value as a formula writes it."""
        return literal(self.cells[self.example[[rank]]].tolist()[0])


class ColumnSearch:
    """A table's rows, with what the search has computed of them so far."""

    def __init__(self, rows: Rows, spec: LinkedSpec, name: str) -> None:
        self.rows, self.spec, self.name, self.stated = rows, spec, name, spec.tables[name]
        self.single = isinstance(self.stated, People)  # a row per person
        self.series = series_of(self.stated)
        self.visit: str | None = getattr(self.stated, "visit", None)
        clock = {"measures": "time", "events": "start"}.get(self.stated.kind)
        self.time: str | None = clock and getattr(self.stated, clock)
        self.shuffled = np.random.default_rng(0).permutation(len(rows))
        # Its columns that are the person's, by the same name.
        self.theirs = set() if name == spec.people else set(rows.people.names) & set(rows.names)
        self.readable: list[str] = []  # the columns that some rule may read
        self.memo: dict[object, Any] = {}
        self._tallies: dict[str, Tally] = {}
        self._masks: dict[str, np.ndarray] = {}
        self._sorted: dict[object, tuple[np.ndarray, np.ndarray]] = {}

    def tally(self, name: str) -> Tally:
        """The spread of a column."""
        if name not in self._tallies:
            self._tallies[name] = Tally(self.rows[name], self.rows.person)
        return self._tallies[name]

    def near(self, column: str) -> list[str]:
        """The columns that one's rule may read: in a wide table, those nearest to it."""
        if ("near", column) not in self.memo:
            place = {name: k for k, name in enumerate(self.rows.names)}
            own = sorted(self.own(self.readable), key=lambda x: abs(place[x] - place[column]))
            theirs = [x for x in self.readable if not self.is_own(x)]
            far = {*own[_NEAREST:], *theirs[_NEAREST:]} - {*self.series, self.time, self.visit}
            far = far - {self.spec.arm} | {column}
            self.memo["near", column] = [x for x in self.readable if x not in far]
        return list(self.memo["near", column])

    def value(self, formula: str) -> Cells:
        """A formula's result, which is kept."""
        if formula not in self.memo:
            self.memo[formula] = evaluate(formula, self.rows)
        cells: Cells = self.memo[formula]
        return cells

    def mask(self, condition: str) -> np.ndarray:
        """The rows that meet a condition."""
        if condition not in self._masks:
            self._masks[condition] = holds(condition, self.rows)
        return self._masks[condition]

    def group(self, by: Sequence[str]) -> np.ndarray:
        """A number for each person and combination of these columns."""
        return groups(self.rows.person, [self.rows[name] for name in by])

    def sorted(self, by: Sequence[str], order: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group, and the rows' positions by group and by these formulas."""
        if (key := (tuple(by), tuple(order))) not in self._sorted:
            group = self.sorted(by, ())[0] if order else self.group(by)
            if len(order) > 1:  # sorting what is sorted by the later formulas is far quicker
                index = self.sorted(by, order[1:])[1]
                index = index[groups(group, [self.value(order[0])])[index].argsort(kind="stable")]
            else:
                index = in_order(group, list(map(self.value, order)))
            self._sorted[key] = group, index
        return self._sorted[key]

    @property
    def chronology(self) -> tuple[str, ...]:
        """The order of a series in time."""
        numbered = self.visit if self.visit and not self.rows[self.visit].levels else None
        return tuple(map(quote, filter(None, (self.time, numbered))))

    def varies(self, name: str) -> bool:
        """Whether a column changes within a series."""
        if ("varies", name) not in self.memo:
            group, index = self.sorted(self.series, self.chronology)
            steps = np.diff(self.rows[name].ranks[index])[np.diff(group[index]) == 0]
            self.memo["varies", name] = steps.any()
        return bool(self.memo["varies", name])

    def sample(self, mask: np.ndarray, most: int) -> np.ndarray:
        """The positions of some rows of a mask, at random."""
        return self.shuffled[mask[self.shuffled]][:most]

    def is_own(self, name: str) -> bool:
        """Whether a column is the table's, and not the person's."""
        return name in self.rows.names and name not in self.theirs

    def own(self, names: Iterable[str]) -> list[str]:
        """Those of some columns that are the table's own."""
        return [name for name in names if self.is_own(name)]

    def of_kind(self, names: Iterable[str], kind: str) -> list[str]:
        """Those of some columns that are numbers, or dates."""
        return [name for name in names if self.rows[name].kind == kind]

    def verdict(
        self, column: str, text: str, wrong: np.ndarray, cost: float, loose: float = 0.0
    ) -> Found | None:
        """A formula's rule, if it has few slips, and a fit that is beyond chance.

        The evidence is the column's information, counted once for each person and value. Outside
        the person's row, a `loose` rule may keep that share of the errors of a constant guess.
        """
        tally, slips = self.tally(column), int(np.count_nonzero(wrong))
        close = slips <= allowed_slips(tally.unusual)
        if not (close or (not self.single and slips <= loose * tally.unusual)):
            return None
        evidence = float(tally.people @ tally.surprise) * (1 - slips / max(tally.unusual, 1))
        if self.erases_effect(wrong) or not is_beyond(evidence, cost):
            return None
        return Found("derived", text, slips, cost, bool(close))

    def erases_effect(self, wrong: np.ndarray) -> bool:
        """Whether the people who break a rule gather in one arm."""
        if not self.single or not wrong.any():
            return False
        return differ_by_arm(wrong, self.rows[self.spec.arm].ranks.astype(float))


def is_beyond(evidence: float, cost: float) -> bool:
    """Whether a log likelihood ratio survives a Bonferroni correction for a rule's cost."""
    return evidence > cost + _EVIDENCE
