"""The further columns of an event, each given its term, its person's arm and those before it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.synth.linked.events.numbers import Numbers, people_by
from pybridge.synth.linked.events.trees import LINKED, Choice, choose
from pybridge.table.spec import Label
from pybridge.trial.linked.derive.cells import Cells, Kind
from pybridge.trial.linked.derive.rows import places
from pybridge.trial.linked.links import persons_row, whom
from pybridge.trial.linked.spec import Link

_PREVIOUS = "(previous)"
_FEW = 12  # distinct numbers, which are taken for labels


@dataclass
class Records:
    """Rows by person, in series such as a person's rows of one term, and what is known of each."""

    person: np.ndarray
    series: np.ndarray
    features: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.person)

    @property
    def rank(self) -> np.ndarray:
        """Each row's place in its series, from 0."""
        return np.arange(len(self)) - np.searchsorted(self.series, self.series)


class Attribute(Document):
    """One column: a label, or a bin of `numbers` and then a place in it. The last code is blank."""

    name: str
    kind: Kind
    choice: Choice
    labels: tuple[Label, ...] = ()
    numbers: Numbers | None = None

    @classmethod
    def fit(
        cls,
        name: str,
        cells: Cells,
        records: Records,
        used: np.ndarray | bool = True,
        limits: np.ndarray | None = None,
    ) -> Self:
        """Fit it to the rows `used`, which were truncated at any `limits`.

        Its codes join the records' features.
        """
        person, known = records.person, cells.known & used
        _, first, codes = np.unique(cells.ranks, True, True)
        common = people_by(codes[known], person[known], len(first)) >= MIN_CELL_SIZE
        numbers, labels = None, cells[first[common]].tolist()
        if not cells.levels and (
            common.sum() > _FEW or common[codes[known]].sum() < 0.9 * known.sum()
        ):
            numbers = Numbers.fit(cells.values[known], person[known])
        if numbers:
            labels, size, codes = (), numbers.bins, numbers.codes(cells.values)
        else:
            size, codes = len(labels), np.where(common, np.cumsum(common) - 1, -1)[codes]
        codes = np.where(used, np.where(cells.known, codes, size), -1)
        features = records.features | {_PREVIOUS: np.where(records.rank, np.roll(codes, 1) + 1, 0)}
        reached = None if limits is None else _reached(labels, numbers, limits)
        choice = Choice.fit(codes, size + 1, features, person, reached)
        records.features[name] = np.where(codes < 0, size + 1, codes)
        return cls(name, cells.kind, choice, labels, numbers)

    @classmethod
    def of_numbers(
        cls, name: str, values: np.ndarray, records: Records, used: np.ndarray | bool = True
    ) -> Self:
        """The same, for numbers that are no column of the table."""
        return cls.fit(name, Cells(values.astype(float)), records, used)

    @property
    def empty(self) -> bool:
        """Whether no value was common enough."""
        return not (self.labels or self.numbers)

    def probabilities(self, records: Records) -> np.ndarray:
        """Those of each code, in rows that are the first of their series."""
        return self.choice.probabilities(records.features | {_PREVIOUS: 0 * records.person})

    def codes(
        self, records: Records, rng: np.random.Generator, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw each row's code, in proportion to what is `allowed`. They join the features."""
        codes, previous = np.zeros((2, len(records)), int)
        features = records.features | {_PREVIOUS: previous}
        rank = records.rank * self.choice.reads(_PREVIOUS)
        order = np.argsort(rank, kind="stable")
        for k, rows in enumerate(np.split(order, np.cumsum(np.bincount(rank))[:-1])):
            previous[rows] = codes[rows - 1] + 1 if k else 0
            weights = self.choice.probabilities(features, rows)
            codes[rows] = choose(weights if allowed is None else weights * allowed[rows], rng)
        records.features[self.name] = codes
        return codes

    def values(
        self, records: Records, rng: np.random.Generator, limits: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw numbers, truncated at any `limits`."""
        if limits is None:
            return self.cells(self.codes(records, rng), rng).values
        codes = self.codes(records, rng, reached := _reached(self.labels, self.numbers, limits))
        parts = reached[np.arange(len(codes)), codes]
        return np.minimum(self.cells(codes, rng, parts).values, limits)

    def cells(
        self, codes: np.ndarray, rng: np.random.Generator, parts: np.ndarray | float = 1.0
    ) -> Cells:
        """The values that codes stand for."""
        if not self.numbers:
            return Cells.listed((*self.labels, ""), self.kind)[codes]
        last = self.numbers.bins - 1
        values = self.numbers.within(codes.clip(0, last), parts * rng.random(len(codes)))
        return Cells(np.where(codes > last, np.nan, values), self.kind)


def _reached(labels: Sequence[Label], numbers: Numbers | None, limits: np.ndarray) -> np.ndarray:
    """For each limit, the part of each code's values that is not beyond it."""
    parts = numbers.reached(limits) if numbers else np.array(labels, float) <= limits[:, None]
    return np.column_stack([parts, np.ones(len(limits))]) + 1e-30


class Nested(Document):
    """A column of labels that each belong to one term, such as lower-level terms."""

    name: str
    labels: tuple[Label, ...]
    terms: np.ndarray  # that of each label, in order; every term has one
    through: np.ndarray  # the cumulative share of the labels in their term

    @classmethod
    def fit(
        cls, name: str, cells: Cells, records: Records, own: np.ndarray, names: Sequence[Label]
    ) -> Self | None:
        """None if it is not nested. A term without a common label gets its own name, or a blank."""
        known = own & cells.known
        rows = pd.DataFrame({"term": records.features["term"], "label": cells.ranks})
        rows = rows.assign(person=records.person)[known]
        people = rows.groupby(["term", "label"]).person.nunique()
        people = people[people >= MIN_CELL_SIZE]
        terms = rows.groupby("label").term.nunique()
        if not cells.levels or len(names) < _FEW or known.sum() < 0.9 * own.sum():
            return None
        if (terms[rows.label] > 1).mean() > 0.05:
            return None
        named = bool(set(cells.levels) & set(names))
        found = [(term, cells.levels[rank - 1], n) for (term, rank), n in people.items()]
        bare = set(range(len(names))) - {term for term, *_ in found}
        found += [(term, names[term] if named else "", 1) for term in bare]
        table = pd.DataFrame(sorted(found, key=lambda x: x[0]), columns=["term", "label", "n"])
        through = table.groupby("term").n.cumsum() / table.groupby("term").n.transform("sum")
        return cls(name, tuple(table.label), table.term.to_numpy(float), through.to_numpy())

    def draw(self, term: np.ndarray, rng: np.random.Generator) -> Cells:
        """A label for each of these terms."""
        drawn = np.searchsorted(self.terms + self.through, term + 1 - rng.random(len(term)))
        return Cells.listed(self.labels, "categorical")[drawn]


def link_features(links: Sequence[Link], people: pd.DataFrame, records: Records) -> None:
    """Add to the features whether each link concerns the row's person."""
    row = persons_row(people)
    for k, link in enumerate(links):
        records.features[f"(link {k + 1})"] = 1 * whom(link, row)[records.person]


def linked_first(columns: Iterable[str], links: Sequence[Link]) -> list[str]:
    """The columns, starting with those that a link sets, so that the others follow them."""
    return sorted(columns, key=lambda name: all(link.column != name for link in links))


def _linked_codes(
    attribute: Attribute,
    links: Sequence[Link],
    records: Records,
    times: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Codes that keep the links. Whoever lacks an event gets it in one of their likelier rows."""
    own = [
        (link, records.features[f"(link {k + 1})"] > 0, attribute.labels.index(link.value))
        for k, link in enumerate(links)
        if link.column == attribute.name and link.value in attribute.labels
    ]
    if not own:
        return attribute.codes(records, rng)
    allowed, person = np.ones((len(records), attribute.choice.raking.shape[1])), records.person
    for link, concerned, code in own:
        allowed[~concerned & link.only, code] = 0
    codes = attribute.codes(records, rng, allowed)
    shares = attribute.probabilities(records)
    for link, concerned, code in own:
        having = np.isin(person, person[(codes == code) & (times >= 0)])
        rows = np.flatnonzero(
            concerned & ((link.each | having) if link.at else link.each & ~having)
        )
        if link.at:  # nobody has two
            others = choose(shares * (np.arange(shares.shape[1]) != code), rng)
            codes[:] = np.where(concerned & (codes == code), others, codes)
        race = shares[rows, code] / rng.exponential(size=len(rows))
        rows = rows[np.lexsort((race, times[rows] >= 0, person[rows]))]
        codes[rows[np.diff(person[rows], append=-1) != 0]] = code
    return codes


def _mark_linked(name: str, cells: Cells, links: Sequence[Link], records: Records) -> None:
    for link in links:
        if link.column == name and link.value is not None:
            records.features[f"{name} {link.value} {LINKED}"] = 1 * (
                places(cells, [link.value]) == 0
            )


def fit_attributes(
    rows: pd.DataFrame,
    names: Iterable[str],
    links: Sequence[Link],
    records: Records,
    zero: np.ndarray,
) -> tuple[Attribute, ...]:
    """The models of some columns, in turn. Dates are counted from `zero`."""
    found = []
    for name in names:
        cells = Cells.of(rows[name])
        cells = Cells(cells.values - zero, "date") if cells.kind == "date" else cells
        found.append(Attribute.fit(name, cells, records))
        _mark_linked(name, cells, links, records)
    return tuple(found)


def draw_attributes(
    attributes: Iterable[Attribute],
    links: Sequence[Link],
    records: Records,
    times: np.ndarray,
    span: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Their columns, for rows at these `times`. Dates count from the `span`'s start, to its end."""
    columns = {}
    for attribute in attributes:
        cells = attribute.cells(_linked_codes(attribute, links, records, times, rng), rng)
        _mark_linked(attribute.name, cells, links, records)
        if cells.kind == "date":
            cells = Cells(np.minimum(cells.values + span[0], span[1]), "date")
        columns[attribute.name] = cells.array()
    return columns


def empty_notes(table: str, attributes: Iterable[Attribute]) -> list[Note]:
    """A note for each column that is left empty."""
    message = "left empty: no value is common enough"
    return [Note("release", f"{table}.{x.name}", message) for x in attributes if x.empty]
