"""`Profile`: a table with a cache of its summary statistics, which the scores share."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pybridge.metrics.labels import variable_labels
from pybridge.trial.trial import Trial

T = TypeVar("T")
MOST_PAIRED = 250  # variables; their pairs already number 31,125


class Pairs(NamedTuple):
    """Pairs of variables, by index and by name."""

    indices: np.ndarray  # (pairs, 2)
    names: list[str]


class Profile:
    """A table as (variables, people), with memoized summaries: `profile[f]` is `f(profile)`.

    `real` is the reference table, whose quartiles, scales and common levels set the encoding.
    """

    def __init__(self, trial: Trial, real: "Profile | None" = None, is_split: bool = False) -> None:
        self.is_split = is_split  # of the null distribution, where approximations will do
        self.trial, self.schema = trial, trial.schema
        self.columns = np.array(trial.values.T, dtype=float, order="C")  # (variables, people)
        self._real = real
        self._cache: dict[Callable[..., Any], Any] = {}

    def __len__(self) -> int:
        return self.columns.shape[1]

    @property
    def real(self) -> "Profile":
        """The reference table. The real table is its own."""
        return self if self._real is None else self._real

    def __getitem__(self, summary: Callable[["Profile"], T]) -> T:
        """`summary(self)`, computed on first use."""
        if summary not in self._cache:
            self._cache[summary] = summary(self)
        return self._cache[summary]

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """Each person's randomized cluster, if there are several. It may be set, if left out."""
        if self.schema.cluster is None or self.constant[self.schema.cluster]:
            return None
        return np.nan_to_num(self.columns[self.schema.cluster] + 1)

    def rows(self, rows: np.ndarray) -> "Profile":
        """A subset of its people, with the same reference."""
        subset = Profile(Trial.from_values(self.schema, self.trial.values[rows]), self.real)
        subset.clusters = None if self.clusters is None else self.clusters[rows]
        return subset

    def at_most(self, people: int, rng: np.random.Generator) -> "Profile":
        """Itself, or a simple random sample of it if it has more people."""
        if len(self) <= people:
            return self
        return self.rows(rng.choice(len(self), people, replace=False))

    @cached_property
    def discrete(self) -> np.ndarray:
        """Per variable, whether it holds codes of levels."""
        return np.array([variable.discrete for variable in self.schema.variables])

    @cached_property
    def underived(self) -> np.ndarray:
        """Per variable, whether it does not follow from others."""
        return np.array([variable.derived is None for variable in self.schema.variables])

    @cached_property
    def nominal(self) -> np.ndarray:
        """Per variable, whether it has more than two levels and no order."""
        variables = self.schema.variables
        return np.array([v.kind == "categorical" and len(v.levels) > 2 for v in variables])

    @cached_property
    def paired(self) -> np.ndarray:
        """Per variable, whether it is scored in pairs. Of a very wide table, a subset is."""
        count = len(self.columns)
        chosen = np.zeros(count, dtype=bool)
        chosen[np.linspace(0, count - 1, min(count, MOST_PAIRED)).round().astype(int)] = True
        chosen[self.schema.having("arm", "outcome", "time", "event")] = True
        return chosen

    @cached_property
    def seen(self) -> np.ndarray:
        """(variables, people): which cells hold a value."""
        return ~np.isnan(self.columns)

    @cached_property
    def ordered(self) -> list[np.ndarray]:
        """Per variable, its values in ascending order."""
        counts = self.seen.sum(axis=1)
        return [cells[:count] for cells, count in zip(np.sort(self.columns), counts, strict=True)]

    @cached_property
    def constant(self) -> np.ndarray:
        """Per variable, whether it has fewer than two different values."""
        return ~(np.fmin.reduce(self.columns, axis=1) < np.fmax.reduce(self.columns, axis=1))

    @cached_property
    def labels(self) -> list[str]:
        """The variables as a reader knows them."""
        return variable_labels(self.schema)

    def names(self, variables: Sequence[int] | np.ndarray) -> list[str]:
        """The names of the variables with these indices."""
        names = self.schema.names
        return [names[j] for j in variables]

    def pairs(self, wanted: np.ndarray) -> Pairs:
        """The pairs that a square mask marks, among the variables that are `paired`."""
        indices, names = np.argwhere(wanted & np.outer(self.paired, self.paired)), self.schema.names
        return Pairs(indices, [f"{names[j]}:{names[k]}" for j, k in indices.tolist()])
