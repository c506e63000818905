"""A spec while it is being drafted."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.table.cleaning import levels_of
from pybridge.table.labels import words
from pybridge.table.spec import Label
from pybridge.trial.spec import Spec, parse_spec, several


@dataclass
class DraftSpec:
    """The keys decided so far, the reasons for the guesses, and the columns still in play."""

    keys: dict[str, Any]  # as in the TOML file
    labels: dict[str, str]  # the file's descriptions of its columns
    clean: dict[str, pd.Series] = field(default_factory=dict)
    guesses: dict[str, str] = field(default_factory=dict)  # "outcome", "columns.age" -> why
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why

    @property
    def arm(self) -> str:
        """The arm's column."""
        return str(self.keys["arm"])

    @property
    def ids(self) -> tuple[str, ...]:
        """The id's columns."""
        return several(self.keys.get("id", ()))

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
            owners = pd.DataFrame({k: self.clean[part].array for k, part in enumerate(self.ids)})
            ranks = ranks[~owners.assign(rank=ranks).duplicated().to_numpy()]
        sizes = np.bincount(ranks + 1, minlength=len(labels) + 1)[1:]
        return [label for label, size in zip(labels, sizes, strict=True) if size >= MIN_CELL_SIZE]

    def called(self, pattern: str, described: bool = False) -> list[str]:
        """The columns in play with a word that matches, in their name or also their description."""
        matches = re.compile(pattern).fullmatch
        labels = self.labels if described else {}
        return [
            name
            for name in self.clean
            if name != self.arm and any(map(matches, _parts(name, labels.get(name) or "")))
        ]

    def spec(self) -> Spec:
        """The spec that the keys make."""
        return parse_spec(self.keys, "The draft")


@lru_cache(maxsize=2**15)
def _parts(name: str, description: str) -> tuple[str, ...]:
    return name.casefold(), *words(name), *words(description)
