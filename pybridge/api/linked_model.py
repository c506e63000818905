"""The model of linked tables that users hold, its file, and its replica."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pybridge.base import seeds
from pybridge.base.arguments import checked
from pybridge.base.documents import check_version, convert, to_json
from pybridge.base.errors import InputError
from pybridge.base.outputs import replacing
from pybridge.base.resources import require_memory
from pybridge.base.results import Result
from pybridge.base.words import counted
from pybridge.synth.replica.result import ReplicaResult
from pybridge.synth.storage import LINKED_FORMAT, undamaged
from pybridge.table.size_limits import check_limit
from pybridge.trial.linked.layouts import TableLayout, restored
from pybridge.trial.linked.trial import LinkedTrial

if TYPE_CHECKING:
    from pybridge.synth.linked.model import FittedLinked

VERSION = 1
_BYTES_PER_CELL = 40  # at the peak, with the tables as they are written
_TEST_PEOPLE = 20


class LinkedReplica(ReplicaResult):
    """Synthetic linked tables on which the real trial's analyses come out as they did.

    `LinkedModel.replica` returns it. `tables` has the synthetic tables by name, and `to_frame()`
    lists each matched statistic, as for a `Replica`.
    """

    def __init__(self, tables: dict[str, pd.DataFrame], matched: pd.DataFrame, people: int) -> None:
        self.tables, self._matched, self._people = tables, matched, people

    def headline(self) -> str:
        """The replica's size, and how many statistics it matches."""
        return self._headline(self._people)


class LinkedModel(Result):
    """A generative model of a trial in linked tables, from `fit` or `load_model`.

    It needs neither the real data nor R.

    Attributes
    ----------
    notes : tuple of Note
        What was decided during the fit. They name each column that stays empty.

    Examples
    --------
    >>> trial = pybridge.init(pybridge.data("simulated-linked")).trial
    >>> model = pybridge.fit(trial, seed=1)
    >>> len(model.sample(50, seed=2)["patients"])
    50
    >>> model.save("model.json")
    >>> len(pybridge.load_model("model.json").replica(seed=2).tables)
    5
    """

    replicable = True
    _file: str | None = None  # that it was loaded from, and which is blamed if a draw fails

    def __init__(
        self, fitted: "FittedLinked", layouts: dict[str, TableLayout], sources: tuple[Path, ...]
    ) -> None:
        self.fitted, self.layouts, self.notes = fitted, layouts, fitted.notes
        self.sources = sources  # the files that it came from, which no output may replace

    @classmethod
    def _of(cls, trial: LinkedTrial, seed: int) -> "LinkedModel":
        from pybridge.synth.linked.model import fit_linked

        layouts = {
            name: trial.layouts[name].quoting(trial.spec.filled(name)) for name in trial.layouts
        }
        model = cls(fit_linked(trial, seed), layouts, trial.sources)
        model.notes += tuple(model.fitted.replica.distortion_notes(trial.tables, trial.spec))
        return model

    @classmethod
    def _from_document(cls, content: dict[str, Any], path: Path) -> "LinkedModel":
        from pybridge.synth.linked.model import FittedLinked

        check_version(content, VERSION, str(path))
        damaged = f"{path}: the model is damaged"
        layouts = convert(content.get("layouts"), dict[str, TableLayout], damaged)
        model = cls(convert(content.get("fitted"), FittedLinked, damaged), layouts, (path,))
        with undamaged(str(path)):
            model.sample(_TEST_PEOPLE, seed=0)
        model._file = str(path)
        return model

    @checked
    def sample(
        self, rows: int | None = None, *, seed: int | None = None, replica: bool = False
    ) -> dict[str, pd.DataFrame]:
        """Draw a new trial from the same population, with its own sampling noise.

        Parameters
        ----------
        rows : int, optional
            The number of people. By default that of the real trial.
        seed : int, optional
            The same seed gives the same result. By default it is chosen at random.
        replica : bool
            Give the tables of a `replica` instead.

        Returns
        -------
        dict of DataFrame
            The tables by name, with the real ones' columns, types and labels, and fresh ids.
            `write_tables` gives them the real files' names and formats.
        """
        return self._draw(rows, seed, replica).tables

    @checked
    def replica(self, rows: int | None = None, *, seed: int | None = None) -> LinkedReplica:
        """Draw people on whom the real trial's analyses come out as they did.

        Parameters
        ----------
        rows, seed
            As in `sample`.

        Returns
        -------
        LinkedReplica
            Its `tables` are the synthetic trial, and its `to_frame()` lists what was matched.
        """
        return self._draw(rows, seed, True)

    def _draw(self, rows: int | None, seed: int | None, replica: bool) -> LinkedReplica:
        people, fewer = self.fitted.people if rows is None else rows, "Ask for fewer people."
        if people < 1:
            raise InputError(f"Cannot draw {people} people. Ask for 1 or more.")
        each = [x.rows * len(x.columns) / self.fitted.people for x in self.layouts.values()]
        check_limit("cells", int(people * max(each)), fewer, "The largest table")
        require_memory(people * sum(each) * _BYTES_PER_CELL, f"Drawing {people:,} people", fewer)
        seed = seeds.settle(seed)
        with undamaged(self._file) if self._file else nullcontext():
            clean, matched = self.fitted.draw(people, seed, replica)
            tables = {name: restored(clean[name], x, people) for name, x in self.layouts.items()}
        return LinkedReplica(tables, matched, people)

    @checked
    def save(self, path: str | Path) -> None:
        """Write the model as JSON.

        Parameters
        ----------
        path : str or Path
            The file. It may not be one that the model came from.
        """
        head = {"format": LINKED_FORMAT, "version": VERSION}
        content = to_json(head | {"layouts": self.layouts, "fitted": self.fitted})
        with replacing(path, self.sources) as scratch:
            scratch.write_bytes(content)

    def headline(self) -> str:
        """The model's size."""
        tables = counted(len(self.layouts), "linked table")
        return f"A model of {self.fitted.people:,} people, in {tables}"

    def to_frame(self) -> pd.DataFrame:
        """A row per column of each table, with where it comes from: its `source`."""
        return self.fitted.spec.sources()

    def summary(self) -> pd.DataFrame:
        """For each table, how many columns have each source."""
        sources = self.to_frame()
        counts = pd.crosstab(sources.table, sources.source)
        counts = counts.loc[sources.table.unique(), sources.source.unique()]
        return counts.rename_axis(columns=None).reset_index()
