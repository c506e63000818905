"""A spec while it is being drafted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.cleaning import levels_of
from pybridge.table.labels import words
from pybridge.table.spec import Label
from pybridge.trial.rows import first_values, number_people
from pybridge.trial.spec import Spec, several
from pybridge.trial.spec_parsing import parse_spec


@dataclass
class DraftSpec:
    """The keys decided so far, the reasons for the guesses, and the columns still in play."""

    keys: dict[str, Any]  # as in the TOML file
    labels: dict[str, str]  # the file's descriptions of its columns
    clean: dict[str, pd.Series] = field(default_factory=dict)
    guesses: dict[str, str] = field(default_factory=dict)  # "outcome", "columns.age" -> why
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why
    groups: set[str] = field(default_factory=set)  # columns that code sites and the like
    candidates: list[str] = field(default_factory=list)  # for the outcome, if none is set
    slipping: dict[str, str] = field(default_factory=dict)  # found rule -> the rows that break it
    derived: set[str] = field(default_factory=set)  # the columns that a found formula gives

    @property
    def arm(self) -> str:
        """The arm's column."""
        return str(self.keys["arm"])

    @property
    def ids(self) -> tuple[str, ...]:
        """The id's columns."""
        return several(self.keys.get("id", ()))

    @property
    def person(self) -> np.ndarray:
        """Each row's person. Without an id, each row is one."""
        return self.numbered(self.ids) if self.ids else np.arange(len(self.clean[self.arm]))

    def numbered(self, names: Sequence[str]) -> np.ndarray:
        """Each row's combination of these columns' values, counted from 0."""
        return number_people(pd.DataFrame({name: self.clean[name].array for name in names}))

    def guess(self, key: str, value: Any, why: str) -> None:
        """Set a key, such as "outcome" or "long.visit", and say why."""
        section, _, name = key.partition(".")
        if name:
            self.keys.setdefault(section, {})[name] = value
        else:
            self.keys[key] = value
        self.guesses[key] = why

    def state(self, name: str, why: str = "", **stated: Any) -> None:
        """Add to a column's line under [columns]."""
        self.keys.setdefault("columns", {}).setdefault(name, {}).update(stated)
        if why:
            earlier = self.guesses.get(f"columns.{name}")
            self.guesses[f"columns.{name}"] = f"{earlier}; {why}" if earlier else why

    def stated(self, name: str) -> dict[str, Any]:
        """A column's line under [columns]."""
        return dict(self.keys.get("columns", {}).get(name, {}))

    def leave_out(self, name: str, why: str) -> None:
        """Take a column out of play."""
        self.clean.pop(name, None)
        self.left_out[name] = why

    def shared_labels(self, name: str) -> list[Label]:
        """The values of a column that several people have, the only ones that a draft quotes."""
        labels, ranks = levels_of(self.clean[name])
        if self.ids and set(self.ids) <= set(self.clean):
            ranks = ranks[~pd.DataFrame({"a": self.person, "b": ranks}).duplicated().to_numpy()]
        sizes = np.bincount(ranks + 1, minlength=len(labels) + 1)[1:]
        return [label for label, size in zip(labels, sizes, strict=True) if size >= MIN_CELL_SIZE]

    def called(self, pattern: str) -> list[str]:
        """The columns in play, other than the arm, whose name or a word in it matches."""
        return [name for name in self.clean if name != self.arm and is_called(name, pattern)]

    def content(self) -> dict[str, Any]:
        """The keys as they are written: a visit of one column is no list, and no list is empty."""
        visits = [
            x[0] if len(several(x)) == 1 and isinstance(x, list) else x for x in self.keys["visits"]
        ]
        keys = self.keys | {"visits": visits}
        return {key: value for key, value in keys.items() if value != [] or key == "baseline"}

    def spec(self) -> Spec:
        """The spec that the keys make."""
        return parse_spec(self.content(), "The draft")


def is_called(name: str, pattern: str, whole: bool = False) -> bool:
    """Whether a name matches in any case or, unless it must as a `whole`, one of its words does."""
    return any(map(re.compile(pattern).fullmatch, _parts(name)[: 1 if whole else None]))


@lru_cache(maxsize=2**15)
def _parts(name: str) -> tuple[str, ...]:
    return name.strip().casefold(), *words(name)


def is_whole(numbers: pd.Series) -> bool:
    """Whether a column of numbers has no fraction."""
    values = numbers.to_numpy()
    return not (values > np.floor(values)).any()


def codes_of(cells: pd.Series) -> np.ndarray:
    """Each cell's rank among the column's values, or NaN."""
    codes = pd.factorize(cells, sort=True)[0]
    return np.where(codes < 0, np.nan, codes)


def fixed_within(cells: pd.Series, groups: np.ndarray) -> bool:
    """Whether no group has two different values."""
    return not len(first_values(codes_of(cells), groups)[1])
