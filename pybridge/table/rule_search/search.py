"""The state of a search: the table, what each column may become, and the rules accepted so far."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.column import Column, Rule
from pybridge.table.expressions import parse, quote
from pybridge.table.labels import as_number
from pybridge.table.precision import recorded_decimals
from pybridge.table.rule_search.significance import allowed_slips, beyond_chance, differ_by_arm
from pybridge.table.rules import C, Form, all_rules, broken, holder, with_rule

_PERMUTED_ROWS = 4000  # from which a rule's chance of being broken is estimated


@dataclass(frozen=True)
class Roles:
    """What a table's design says of its columns, by position. A plain table says nothing."""

    times: Sequence[float] = ()  # 0 for what is known at baseline, and more for follow-up
    arm: int | None = None  # only a recoding may rest on it; any other tie to it is an effect
    modelled: Collection[int] = ()  # never derived
    outcomes: Collection[int] = ()  # their gaps are missing values, never skipped questions
    excluded: Collection[int] = ()
    absent: np.ndarray | None = None  # the cells that are known to have no value
    person: np.ndarray | None = None  # of each row, where people have several
    admits: Callable[[Form, Collection[int]], bool] = lambda _form, _columns: True


@dataclass(frozen=True)
class Candidate:
    """A proposed rule about one column, with what the test needs to know of its origin."""

    form: Form
    column: int
    text: str
    cost: float  # the logarithm of the number of rules like it that could have been proposed
    rows: np.ndarray | None = None  # those that test it, if not all
    fitted: int = 0  # thresholds that were chosen to fit; each may hide a slip
    chance: float | None = None  # of a row breaking it, if permuting the column does not tell
    close: float | None = None  # the same under close association, if the family has a model of it


class Search:
    """A table that gains rules."""

    def __init__(self, columns: Sequence[Column], values: np.ndarray, roles: Roles) -> None:
        self.values, self.roles = np.asfortranarray(values), roles
        self.known = ~np.isnan(self.values)
        self.columns = [
            replace(c, decimals=recorded_decimals(self.values[:, j], c.decimals))
            for j, c in enumerate(columns)
        ]
        self.index = {column.name: j for j, column in enumerate(columns)}
        self.times = np.array(roles.times or np.zeros(len(columns)))
        self.distinct = np.array([_distinct(cells) for cells in self.values.T])
        self.usable = [
            j for j in range(len(columns)) if self.distinct[j] > 1 and j not in roles.excluded
        ]
        self.postponed: list[Candidate] = []  # until simpler ones have been tried
        self.scores: dict[int, str] = {}  # of the items that have text labels, as expressions
        self.shuffled = np.random.default_rng(0).permutation(len(values))
        self.explained: list[set[int]] = [  # groups of columns that a row rule ties already
            set(self.named(rule.text)) for _, form, rule in all_rules(columns) if form == "rule"
        ]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The table as expressions count it, with NaN in the columns of text."""
        numbers = self.values.copy(order="F")
        for j, column in enumerate(self.columns):
            if column.discrete:
                counts = column.codes or None not in map(as_number, column.levels)
                own = parse(quote(column.name))
                numbers[:, j] = own.evaluate([column], self.values[:, [j]]) if counts else np.nan
        return numbers

    @cached_property
    def quantities(self) -> list[int]:
        """The columns of numbers or dates, ordinal ones too, but for the arm."""
        counted = ~np.isnan(self.numbers).all(axis=0)
        return [j for j in self.usable if counted[j] and j != self.roles.arm]

    @cached_property
    def baseline_numbers(self) -> np.ndarray:
        """The measurements that a trial took at baseline. A plain table has none."""
        own = [j for j in self.quantities if self.roles.times and not self.times[j]]
        return np.array([j for j in own if self.columns[j].kind in ("continuous", "count")], int)

    def name(self, j: int) -> str:
        """A column's name as an expression writes it."""
        return quote(self.columns[j].name)

    def named(self, text: str) -> list[int]:
        """The columns that an expression reads."""
        return [self.index[name] for name in parse(text).names]

    def sample(self, rows: np.ndarray, most: int) -> np.ndarray:
        """The positions of some rows of a mask, in random order."""
        return self.shuffled[rows[self.shuffled]][:most]

    def people(self, rows: np.ndarray) -> int:
        """The number of people in a mask of rows."""
        person = self.roles.person
        return int(rows.sum()) if person is None else len(np.unique(person[rows]))

    def common(self, rows: np.ndarray) -> bool:
        """Whether enough people are in a mask for a rule to quote what they share."""
        return self.people(rows) >= MIN_CELL_SIZE

    def ancestors(self, j: int) -> set[int]:
        """A column, and all that its formula and its condition depend on."""
        rules = filter(None, (self.columns[j].derived, self.columns[j].when))
        return {j}.union(*(self.ancestors(k) for rule in rules for k in self.named(rule.text)))

    def restates_arm(self, j: int) -> bool:
        """Whether a column is the arm, or computed from it."""
        rule = self.columns[j].derived
        return j == self.roles.arm or any(
            map(self.restates_arm, self.named(rule.text) if rule else ())
        )

    def derivable(self, j: int) -> bool:
        """Whether a column may yet be given a formula."""
        column, roles = self.columns[j], self.roles
        return not (column.derived or column.limits or j in roles.modelled or j == roles.arm)

    def may_depend(self, j: int, parents: Iterable[int]) -> bool:
        """Whether that makes no cycle, and no baseline value or visit depend on what follows."""
        own = self.columns[j].group
        return not any(
            j in self.ancestors(k)
            or (
                self.times[k] > self.times[j]
                and (not self.times[j] or self.columns[k].group == own)
            )
            for k in parents
        )

    def is_explained(self, *columns: int) -> bool:
        """Whether a rule ties these columns already."""
        own = set(columns)
        if len(own) == 1:
            return own in self.explained
        return any(own <= group for group in (*self.explained, *map(self.ancestors, own)))

    def part(self, candidate: Candidate) -> tuple[list[Column], np.ndarray]:
        """The columns and cells that a candidate concerns, its own column first."""
        own = list(dict.fromkeys([candidate.column, *self.named(candidate.text)]))
        return [self.columns[k] for k in own], self.values[:, own]

    def fits_incomplete_rows(self, j: int, text: str) -> bool:
        """Whether a formula gives column j in the rows that lack only some of its inputs."""
        columns, cells = self.part(Candidate("derived", j, text, 0.0))
        lacking = np.isnan(cells[:, 1:])
        rows = self.known[:, j] & lacking.any(axis=1) & ~lacking.all(axis=1)
        if not self.common(rows):
            return False
        return bool(broken(columns, cells[rows], 0, "derived", Rule(text)).mean() < 0.1)

    def accept(self, candidate: Candidate) -> bool:
        """Keep a candidate if it passes the test."""
        passed = self.passes(candidate)
        if passed:
            self.add(candidate.form, candidate.column, candidate.text)
        return passed

    def passes(self, candidate: Candidate) -> bool:
        """Whether a candidate has few slips, far fewer than by chance, and not by arm."""
        j, form, rule = candidate.column, candidate.form, Rule(candidate.text)
        parents, (columns, cells) = self.named(rule.text), self.part(candidate)
        if not self.roles.admits(form, {j, *parents}):
            return False
        if form != "rule" and not self.may_depend(j, parents):
            return False
        if form == "derived":
            lacking = np.isnan(cells[:, 1:])
            lacking = lacking.all(axis=1) if rule.expression.skips_missing else lacking.any(axis=1)
            tested = self.known[:, j] & ~lacking
            if tested.sum() < self.known[:, j].sum() / 2:
                return False
        else:
            tested = ~np.isnan(rule.expression.evaluate(columns, cells))
            tested &= self.known[:, j] | (form == "when")
        if candidate.rows is not None:
            tested &= candidate.rows
        rows, cells = np.flatnonzero(tested), cells[tested]
        slipped = broken(columns, cells, 0, form, rule)
        slips = int(slipped.sum())
        if not len(rows) or slips > allowed_slips(len(rows)):
            return False
        if slips and form == "derived" and len(parents) == 1 and self._repeats(j, parents[0]):
            return False  # those who changed between two visits are no slips
        chance, at_risk = candidate.chance, tested
        if chance is None:
            by_chance = _broken_if_permuted(columns, cells, form, rule)
            chance, at_risk = by_chance.sum() / (by_chance.size + 1), np.zeros_like(tested)
            at_risk[rows[by_chance.any(axis=0)]] = True
        weight = self.people(at_risk) / max(int(at_risk.sum()), 1)
        arm = self.roles.arm
        return (
            bool(slips <= allowed_slips(chance * len(rows)))
            and beyond_chance(
                slips + candidate.fitted, len(rows), chance, candidate.close, candidate.cost, weight
            )
            and not (slips and arm is not None and differ_by_arm(slipped, self.values[rows, arm]))
        )

    def _repeats(self, j: int, k: int) -> bool:
        """Whether two columns could be one measurement, taken twice."""
        later, earlier = self.columns[j], self.columns[k]
        flags = self.distinct[j] == self.distinct[k] == 2
        return later.levels == earlier.levels and bool(
            later.levels or flags or self.times[j] != self.times[k]
        )

    def add(self, form: Form, j: int, text: str) -> None:
        """Give a column a found rule, or give a row rule to the column that should hold it."""
        if form == "rule":
            j = holder(self.columns, Rule(text))
            self.explained.append(set(self.named(text)))
        slips = int(broken(self.columns, self.values, j, form, Rule(text)).sum())
        self.columns[j] = with_rule(self.columns[j], form, Rule(text, True, slips))

    def result(self, columns: Sequence[C]) -> tuple[C, ...]:
        """The columns that the search began with, and all their rules."""
        return tuple(
            replace(old, derived=new.derived, when=new.when, rules=new.rules)
            for old, new in zip(columns, self.columns, strict=True)
        )


def _distinct(cells: np.ndarray) -> int:
    return len(np.unique(cells[~np.isnan(cells)]))


def _broken_if_permuted(
    columns: Sequence[Column], cells: np.ndarray, form: Form, rule: Rule
) -> np.ndarray:
    """Per permutation of the first column, the rows that break the rule."""
    copies, rng = -(-_PERMUTED_ROWS // len(cells)), np.random.default_rng(0)
    permuted = np.tile(cells, (copies, 1))
    permuted[:, 0] = rng.permuted(permuted[:, 0].reshape(copies, -1), axis=1).ravel()
    return broken(columns, permuted, 0, form, rule).reshape(copies, -1)
