"""The `modelled` columns of a table, drawn in turn so that they keep the spec's links."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.base.notes import Note
from pybridge.synth.linked.events.attributes import Attribute, Records
from pybridge.synth.linked.events.trees import LINKED, choose
from pybridge.synth.linked.lives import Lives
from pybridge.table.spec import Label
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.derive.rows import places
from pybridge.trial.linked.links import persons_row, whom
from pybridge.trial.linked.spec import Link

_LEAST_TERMS = 12  # with fewer, a tree finds any nesting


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
        if not cells.levels or len(names) < _LEAST_TERMS or known.sum() < 0.9 * own.sum():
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


class Carriers(Document):
    """Whom each link concerns. Where only some of them have its event, it is drawn who does."""

    links: tuple[Link, ...]
    some: dict[int, Attribute]  # by the link's position

    @classmethod
    def fit(
        cls,
        links: tuple[Link, ...],
        rows: pd.DataFrame,
        person: np.ndarray,
        lives: Lives,
        window: np.ndarray,
    ) -> tuple[Self, np.ndarray]:
        """The model, and a mask of the real people for each link."""
        (flags, records), some = _concerned(links, lives, window), {}
        for k, link in enumerate(links):
            if link.column and link.value is not None and link.only and not link.each:
                chosen = places(Cells.of(rows[link.column]), [link.value]) == 0
                has = np.bincount(person, chosen, len(window)) > 0
                some[k] = Attribute.of_numbers(f"{k} {LINKED}", has, records, flags[k].copy())
                flags[k] &= has
                records.features[f"{k} {LINKED}"] = 1 * flags[k]
        links = tuple(replace(x, each=True) if k in some else x for k, x in enumerate(links))
        return cls(links, some), flags

    def draw(self, lives: Lives, window: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A mask of people for each link."""
        flags, records = _concerned(self.links, lives, window)
        for k, has in self.some.items():
            flags[k] &= has.values(records, rng) == 1
            records.features[has.name] = 1 * flags[k]
        return flags

    def needed(self, flags: np.ndarray) -> np.ndarray:
        """The people who must have an event."""
        return flags[[k for k, link in enumerate(self.links) if link.each]].any(axis=0)


def _concerned(
    links: Sequence[Link], lives: Lives, window: np.ndarray
) -> tuple[np.ndarray, Records]:
    row, everybody = persons_row(lives.people), np.arange(len(window))
    flags = np.array([whom(link, row) for link in links], bool).reshape(len(links), len(window))
    features = {"arm": lives.arm, "(to the end)": 1 * (window >= lives.follow_up)}
    return flags, Records(everybody, everybody, features)


def link_features(flags: np.ndarray, person: np.ndarray) -> dict[str, np.ndarray]:
    """Whether each link concerns each row's person."""
    return {f"(link {k + 1})": 1 * own[person] for k, own in enumerate(flags)}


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
