"""Each person's intercurrent events, read from the columns that `[estimand]` names."""

import re
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.errors import InputError, listing, suggest
from pybridge.base.words import counted
from pybridge.table.cleaning import levels_of
from pybridge.table.encoding import decode_levels
from pybridge.table.labels import code_of, matcher
from pybridge.table.reading_log import CellError
from pybridge.table.spec import Label
from pybridge.trial.estimand import DROPOUT, EstimandSpec, EventColumns, Handling, ReasonHandling
from pybridge.trial.people import PeopleRows
from pybridge.trial.schema import Schema
from pybridge.trial.spec import several

H = TypeVar("H", bound=Handling)
AT_DROPOUT = -1  # in place of a visit: the first after the person's last value


@dataclass(frozen=True)
class IntercurrentEvents:
    """They are kept beside a trial's values: no model, imputation or synthetic table holds them."""

    reason: np.ndarray  # (people, events): the index in `reasons`, or -1 for no event
    visit: np.ndarray  # the first that is affected, counted as `Schema.visit_of` does
    reasons: tuple[str, ...]
    table: pd.DataFrame  # the user's columns, with a row per person

    def take(self, rows: np.ndarray) -> "IntercurrentEvents":
        """Those of some people."""
        table = self.table.iloc[rows].reset_index(drop=True)
        return IntercurrentEvents(self.reason[rows], self.visit[rows], self.reasons, table)


def with_arm_labels(estimand: EstimandSpec, schema: Schema) -> EstimandSpec:
    """The estimand with its arms spelt as the trial spells them. An unknown arm is refused."""
    arm = schema.variables[schema.arm]

    def label(given: Label) -> str:
        return str(arm.levels[code_of(given, arm.levels, arm.codes, "[estimand]")])

    def respelt(stated: H) -> H:
        if isinstance(stated, ReasonHandling) and stated.arms:
            stated = replace(stated, arms={label(k): respelt(x) for k, x in stated.arms.items()})
        if stated.reference is None:
            return stated
        return replace(stated, reference=label(stated.reference))

    if estimand.reasons:
        estimand = replace(estimand, reasons={k: respelt(x) for k, x in estimand.reasons.items()})
    return respelt(estimand)


def read_events(people: PeopleRows, schema: Schema) -> IntercurrentEvents | None:
    """The events of a real table, or None if it has no column of them."""
    estimand, columns, reasons = schema.estimand, {}, []
    if not estimand.events or estimand.columns[0] not in people.table:
        return None
    for name in estimand.columns:
        cells = people.cleaner.clean(people.table[name], people.spec.column(name), naming=True)
        levels, ranks = levels_of(cells)
        columns[name] = _EventColumn(cells, levels, ranks, _by_person(people, cells, ranks))
    stated, visit = list(estimand.reasons), []
    known = dict.fromkeys(stated, False)
    for event in estimand.events:
        first, labels = _one_event(event, columns, people, schema)
        codes = people.cleaner.codes(event.reason, labels[0]) if event.reason else ()
        names, find = list(map(str, labels[0])), matcher(labels[0], codes)
        for name in stated:
            if (rank := find(name)) is not None:
                names[rank] = name
        known |= dict.fromkeys(names, True)
        reasons.append(np.array([*map(list(known).index, names), -1])[labels[1]])
        visit.append(first)
    _check_reasons(estimand, known, people)
    table = {name: decode_levels(c.levels, c.person, False) for name, c in columns.items()}
    return IntercurrentEvents(
        np.column_stack(reasons), np.column_stack(visit), tuple(known), pd.DataFrame(table)
    )


@dataclass(frozen=True)
class _EventColumn:
    cells: pd.Series
    levels: list[Label]
    ranks: np.ndarray  # per row, among the levels; -1 where empty
    person: np.ndarray  # the same per person


def _by_person(people: PeopleRows, cells: pd.Series, ranks: np.ndarray) -> np.ndarray:
    """A person's value, which in a long table may stand in one of their rows or in all."""
    person = np.full(len(people), -1)
    person[people.person[ranks >= 0][::-1]] = ranks[ranks >= 0][::-1]
    if (differs := (ranks >= 0) & (ranks != person[people.person])).any():
        raise CellError(
            cells,
            differs,
            ": an earlier row of that person has another value. Give a second event columns of "
            "its own, and list both in `events` under [estimand].",
        )
    return person


def _one_event(
    event: EventColumns, columns: dict[str, _EventColumn], people: PeopleRows, schema: Schema
) -> tuple[np.ndarray, tuple[list[Label], np.ndarray]]:
    """Each person's first affected visit; and the reasons, with each person's rank among them."""
    if event.visit is None:
        assert event.reason is not None
        why = columns[event.reason]
        return np.full(len(people), AT_DROPOUT), (why.levels, why.person)
    when = columns[event.visit]
    first, dated = _visits(when, people, schema)[when.person], when.person >= 0
    if event.reason is None:
        return first, ([event.visit], dated - 1)
    why = columns[event.reason]
    if (lacking := (dated & (why.person < 0))[people.person] & (when.ranks >= 0)).any():
        raise CellError(when.cells, lacking, f": this event has no {event.reason!r}. Fill it in.")
    if undated := int((~dated & (why.person >= 0)).sum()):
        who = counted(undated, "person", "people")
        people.log.note(event.visit, f"empty for {who} with a reason; taken to be their dropout")
    return first, (why.levels, why.person)


def _visits(column: _EventColumn, people: PeopleRows, schema: Schema) -> np.ndarray:
    """The visit that each level of a column names, and last that of an empty cell."""
    spec, long = people.spec, schema.layout.long
    labels: list[Label]
    if long:
        skipped = int(spec.starts_at_baseline)
        labels, places = list(long.schedule), np.maximum(np.arange(len(long.schedule)) - skipped, 0)
        find = matcher(labels, schema.layout.visit_codes)
    else:
        groups = [several(visit) for visit in spec.visits]
        groups += [spec.outcomes] * (not set(spec.outcomes) <= set(spec.measured))
        numbers = spec.visit_times or _visit_numbers([names[0] for names in groups])
        named = [(name, k) for k, names in enumerate(groups) for name in names]
        labels = [*(name for name, _ in named), *numbers]
        places = np.array([*(k for _, k in named), *range(len(numbers))])
        find = matcher(labels)
    found = [find(level) for level in column.levels]
    if unknown := [k for k, place in enumerate(found) if place is None]:
        raise CellError(
            column.cells,
            np.isin(column.ranks, unknown),
            f": this names no visit. Give the first visit that the event affects, as one of "
            f"{listing(labels, 20)}, or leave the cell empty.",
        )
    return np.append(places[np.array(found, int)], AT_DROPOUT)


def _visit_numbers(names: list[str]) -> list[int]:
    """A wide table's visits by the number that ends each name, as in week12; or else from 1."""
    numbers = [int(found[-1]) for name in names if (found := re.findall(r"\d{1,9}", name))]
    if not numbers:
        return list(range(1, len(names) + 1))
    leading = all(re.search(r"\d", name) for name in names[: len(numbers)])
    return numbers if leading and numbers == sorted(set(numbers)) else []


def _check_reasons(estimand: EstimandSpec, found: dict[str, bool], people: PeopleRows) -> None:
    """A reason that nobody has is a misspelling if another is left without a strategy."""
    unused = [name for name in estimand.reasons if not found[name] and name != DROPOUT]
    unstated = [name for name in found if name not in estimand.reasons]
    if unused and unstated:
        raise InputError(
            f"[estimand] `reasons` names {unused[0]!r}, which nobody has. "
            f"{suggest(unused[0], unstated)}"
        )
    if unused:
        people.log.note("", f"nobody has the intercurrent event {listing(unused)}")
