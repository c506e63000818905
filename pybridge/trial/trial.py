"""`Trial`: a table and its spec, which everything else takes."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, listing
from pybridge.base.notes import Note, distinct
from pybridge.base.results import Result, records
from pybridge.base.words import counted
from pybridge.table.reading_log import ReadingLog
from pybridge.table.table import Table
from pybridge.trial.decode import decode, visit_rows
from pybridge.trial.encode import encode
from pybridge.trial.origin import RowOrigin, uniquely_indexed
from pybridge.trial.schema import Schema
from pybridge.trial.spec import Spec, parse_spec, read_spec


class Trial(Result):
    """A trial with one row per person, in time order: baseline, arm, visits, outcome.

    Give the spec as a path, a `Spec`, or its keys: `Trial(frame, arm="group", visits=[...])`.
    """

    schema: Schema
    values: np.ndarray  # (people, variables); NaN where missing or absent; read only
    spec: Spec | None = None  # None for a trial made from values
    ids: pd.DataFrame | None = None  # the real ids, one row per person
    times: np.ndarray | None = None  # (people, schedule): rows' actual times, under [long] `time`
    origin: RowOrigin | None = None  # its rows in the user's table
    sources: tuple[Path, ...] = ()  # the files it came from, which no output may replace
    _arm_changes = "people"

    def __init__(
        self,
        frame: pd.DataFrame,
        spec: Spec | Mapping[str, Any] | str | Path | None = None,
        **keys: Any,
    ) -> None:
        if spec is not None and keys:
            raise InputError(f"Give a spec or its keys ({listing(keys)}), not both.")
        if spec is None or isinstance(spec, Mapping):
            spec = parse_spec(keys if spec is None else spec)
        elif not isinstance(spec, Spec):
            self.sources = (Path(spec),)
            spec = read_spec(spec)
        log = ReadingLog()
        schema, self.values, people = encode(uniquely_indexed(frame), spec, log)
        self.ids, self.times, self.origin = people.ids, people.times, RowOrigin.of(frame, people)
        self.spec, self.notes = spec, distinct(log.notes)
        self._arm_changes = log.arm_changes
        self.values.flags.writeable = False
        self.schema = schema.with_relations(self.values)

    @classmethod
    def from_values(
        cls, schema: Schema, values: np.ndarray, notes: tuple[Note, ...] = ()
    ) -> "Trial":
        """A trial from an array that is already encoded. It costs nothing, and has no ids."""
        trial = cls.__new__(cls)
        trial.schema, trial.values, trial.notes = schema, values, notes
        return trial

    def recoded(self, schema: Schema, values: np.ndarray) -> "Trial":
        """The same people, with their ids, times, notes and sources, under another encoding."""
        trial = Trial.from_values(schema, values, self.notes)
        trial.spec, trial.ids, trial.sources = self.spec, self.ids, self.sources
        trial.times, trial.origin = self.times, self.origin
        return trial

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def absent(self) -> np.ndarray:
        """The empty cells whose value cannot exist. They are never imputed or weighted for."""
        return np.isnan(self.values) & self.schema.impossible(self.values)

    @cached_property
    def missing(self) -> np.ndarray:
        """The empty cells whose value exists but was not observed."""
        return np.isnan(self.values) & ~self.absent

    @property
    def table(self) -> Table:
        """Its variables and values as a plain table, for code that knows no roles."""
        return Table(self.schema.variables, self.values, self.absent)

    def require_fixed_arm(self, what: str) -> None:
        """Refuse a treatment that changes within people, which `what` cannot take."""
        if not self.schema.time_varying:
            return
        name = self.schema.variables[self.schema.arm].column
        raise InputError(
            f"The arm {name!r} changes within {self._arm_changes}, and {what} cannot take a "
            "time-varying treatment. Correct the cells, name the arm that was assigned, or "
            "estimate its effect with the msm estimator."
        )

    def to_frame(self, values: np.ndarray | None = None) -> pd.DataFrame:
        """The trial in the user's shape, order and index, with other `values` if given."""
        values = self.values if values is None else values
        table = decode(self.schema, values, self.ids)
        if self.origin is None:
            return table
        if self.schema.layout.long:
            return self.origin.long(table, *visit_rows(self.schema, values))
        return self.origin.wide(table)

    def headline(self) -> str:
        schema = self.schema
        arm = schema.variables[schema.arm]
        lines = [
            f"A {'trial' if schema.randomized else 'cohort'} of "
            f"{counted(len(self), 'person', 'people')} in {counted(len(arm.levels), 'arm')}",
            f"Control: {arm.column} = {arm.levels[schema.control]}",
        ]
        if schema.events:
            flag = schema.variables[schema.having("event", "outcome")[0]]
            events = counted(int(np.nansum(schema.happened(self.values))), "event")
            lines.append(f"Event: {flag.name} = {' or '.join(map(str, schema.events))} ({events})")
        return "\n".join(lines)

    def summary(self) -> pd.DataFrame:
        variables = self.schema.variables
        return pd.DataFrame(
            {
                "variable": self.schema.names,
                "role": [variable.role for variable in variables],
                "type": [variable.kind for variable in variables],
                "levels": pd.array([len(v.levels) or None for v in variables], "Int64"),
                "missing": self.missing.mean(axis=0),
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: the variables, and no participant's row."""
        return {"headline": self.headline(), "table": records(self.summary()), "notes": self.notes}


def check_trial(trial: object) -> None:
    """Refuse a bare table or a file's name, where a public call takes a `Trial`."""
    if not isinstance(trial, Trial):
        raise InputError(
            f"This takes a Trial, not a {type(trial).__name__}. Make one with "
            'pybridge.read_trial("trial.csv"), or pybridge.Trial(frame, arm=..., baseline=[...]).'
        )
