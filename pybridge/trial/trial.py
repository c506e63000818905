"""`Trial`: a table and its spec, which everything else takes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, listing
from pybridge.base.notes import Note, distinct
from pybridge.base.results import Result, records
from pybridge.base.words import counted
from pybridge.table.reading_log import ReadingLog
from pybridge.table.spec import Label
from pybridge.table.table import Table
from pybridge.trial.broken_rows import warn_of_broken_rows
from pybridge.trial.decode import decode, visit_rows
from pybridge.trial.encode import encode
from pybridge.trial.found_rules import notes_on_found_rules, with_found_rules
from pybridge.trial.intercurrent import IntercurrentEvents, read_events
from pybridge.trial.origin import RowOrigin, uniquely_indexed
from pybridge.trial.schema import Schema
from pybridge.trial.spec import Spec
from pybridge.trial.spec_parsing import as_spec


class Trial(Result):
    """A trial's data and design, with its variables in time order: baseline, arm, visits, outcome.

    Give the spec whole, or its keys as keyword arguments; docs/reference/spec.md has each.
    A column that the spec does not name is left out.

    Parameters
    ----------
    frame : DataFrame
        One row per person or, with `long`, one per person and visit.
    spec : path, dict or Spec, optional
        A TOML spec, or its content. It cannot be combined with the keys below.
    arm : str
        The column of the assigned treatment. Required unless `spec` is given.
    id : str or list of str, optional
        The columns that identify a person. They are not modelled.
    control : label, optional
        The reference arm. By default the one called placebo, control or the like, else the first.
    cluster : str, optional
        In a cluster-randomized trial, the column of the groups that were assigned to the arms.
    baseline : list of str, optional
        The columns known at randomization.
    visits : list, optional
        The columns measured afterwards, in time order. An inner list is one visit's columns.
    outcome : str or dict, optional
        A column, or a time to an event as ``{"time": ..., "event": ...}``.
    secondary : list, optional
        Other outcomes, each measured once: columns, or times to an event.
    constants : list of str, optional
        Columns that are empty, or the same for everybody at each visit. They are copied.
    event_value : label, optional
        The level of a binary outcome that is the event.
    missing_codes : list, optional
        Values that mean missing in every column but the id, such as ``[".", -99]``.
    visit_times : list of float, optional
        A time per visit, in the units of the outcome's time.
    randomized : bool, optional
        False for a cohort, whose arm depends on baseline. True by default.
    interactions : list of str, optional
        The baseline columns that modify the treatment effect.
    allocation : dict, optional
        The planned ratio of each arm. By default the observed shares.
    columns : dict, optional
        What is stated about each column, such as ``{"pain": {"type": "ordinal"}}``.
        The rest is inferred.
    filter : dict, optional
        Per column, the values of the rows to keep.
    long : dict, optional
        Which column says what visit a row is: ``{"visit": ...}`` or ``{"time": ...}``.
    file : dict, optional
        How text cells are written, such as ``{"decimal": ","}``.
    analysis : dict, optional
        The planned analyses: `adjust`, `subgroups`, `formulas`, and the outcome's `estimator`
        with any `exposure` or `stratify`.
    estimand : dict, optional
        The columns of intercurrent `events`, and the strategy for each of their `reasons`.
        docs/reference/longitudinal.md describes it.
    derived : dict, optional
        Formulas, such as ``{"bmi": "weight / (height / 100) ** 2"}``. Their columns are computed,
        never modelled, and need not be in the table. docs/reference/rules.md gives the language.
    rules : list of str, optional
        Conditions that every row meets, such as ``["pfs_days <= os_days"]``.
    find_rules : bool, optional
        False keeps to the stated rules, and looks for no others.
    version : int, optional
        The version of the spec's format.

    Raises
    ------
    InputError
        With every problem that was found in the spec or the data.

    Examples
    --------
    >>> frame = pd.DataFrame(
    ...     {"group": ["placebo", "drug"] * 2, "age": [61, 54, 70, 48], "y": [2.5, 1.0, None, 1.5]}
    ... )
    >>> trial = pybridge.Trial(frame, arm="group", control="placebo", baseline=["age"], outcome="y")
    >>> print(trial.headline())
    A trial of 4 people in 2 arms
    Control: group = placebo
    """

    how_to_make = (
        'Make one with pybridge.read_trial("trial.csv"), or '
        "pybridge.Trial(frame, arm=..., baseline=[...])."
    )

    schema: Schema
    values: np.ndarray  # (people, variables); NaN where missing or absent; read only
    spec: Spec | None = None  # None for a trial made from values
    ids: pd.DataFrame | None = None  # the real ids, one row per person
    times: np.ndarray | None = None  # (people, schedule): rows' actual times, under [long] `time`
    events: IntercurrentEvents | None = None  # if the spec's [estimand] names their columns
    origin: RowOrigin | None = None  # its rows in the user's table
    screened: pd.DataFrame | None = None  # its table, if that also has people without an arm
    sources: tuple[Path, ...] = ()  # the files it came from, which no output may replace
    _arm_changes = "people"
    _searched = False  # its schema has all the rules that the search finds

    @checked
    def __init__(
        self,
        frame: pd.DataFrame,
        spec: Spec | Mapping[str, Any] | str | Path | None = None,
        *,
        arm: str | None = None,
        id: str | Sequence[str] | None = None,
        control: Label | None = None,
        cluster: str | None = None,
        baseline: Sequence[str] | None = None,
        visits: Sequence[str | Sequence[str]] | None = None,
        outcome: str | Mapping[str, Any] | None = None,
        secondary: Sequence[str | Mapping[str, Any]] | None = None,
        constants: Sequence[str] | None = None,
        event_value: Label | None = None,
        missing_codes: Sequence[Label] | None = None,
        visit_times: Sequence[float] | None = None,
        randomized: bool | None = None,
        interactions: Sequence[str] | None = None,
        allocation: Mapping[str, float] | None = None,
        columns: Mapping[str, Mapping[str, Any]] | None = None,
        filter: Mapping[str, Label | Sequence[Label]] | None = None,
        long: Mapping[str, Any] | None = None,
        file: Mapping[str, Any] | None = None,
        analysis: Mapping[str, Any] | None = None,
        estimand: Mapping[str, Any] | None = None,
        derived: Mapping[str, str] | None = None,
        rules: Sequence[str] | None = None,
        find_rules: bool | None = None,
        version: int | None = None,
    ) -> None:
        given = locals()
        keys = {key: given[key] for key in Spec.__struct_fields__ if given[key] is not None}
        if spec is not None and keys:
            raise InputError(f"Give a spec or its keys ({listing(keys)}), not both.")
        if isinstance(spec, str | Path):
            self.sources = (Path(spec),)
        spec = as_spec(keys if spec is None else spec)
        log = ReadingLog()
        schema, self.values, people = encode(uniquely_indexed(frame), spec, log)
        self.ids, self.times, self.origin = people.ids, people.times, RowOrigin.of(frame, people)
        self.events, self.screened = read_events(people, schema), people.screened
        self.spec, self.notes = spec, distinct(log.notes)
        self._arm_changes = log.arm_changes
        self.values.flags.writeable = False
        warn_of_broken_rows(schema, self.values, self.origin.rows, uniquely_indexed(frame).index)
        self.schema = schema
        if spec.find_rules:
            self.schema = with_found_rules(schema, self.values, spec, collinear=True)

    @classmethod
    def from_values(
        cls,
        schema: Schema,
        values: np.ndarray,
        notes: tuple[Note, ...] = (),
        times: np.ndarray | None = None,
    ) -> "Trial":
        """A trial without ids, from an array that is already encoded. Nothing is copied."""
        trial = cls.__new__(cls)
        trial.schema, trial.values, trial.notes, trial.times = schema, values, notes, times
        return trial

    def recoded(self, schema: Schema, values: np.ndarray) -> "Trial":
        """The same people, with their ids, times, notes and sources, under another encoding."""
        trial = Trial.from_values(schema, values, self.notes, self.times)
        trial.spec, trial.ids, trial._searched = self.spec, self.ids, self._searched
        trial.origin, trial.sources, trial.events = self.origin, self.sources, self.events
        trial._arm_changes = self._arm_changes
        trial.screened = self.screened
        return trial

    def with_found_rules(self) -> "Trial":
        """The trial with every rule that its values show, which its notes list.

        `fit`, `generate`, `impute` and `evaluate` call this themselves.
        docs/reference/rules.md says what is looked for.

        Returns
        -------
        Trial
            The same people. It is this trial if its spec says ``find_rules = false``.

        Examples
        --------
        >>> frame = pd.DataFrame(np.random.default_rng(1).integers(0, 4, (60, 3)), columns=[*"abc"])
        >>> frame = frame.assign(total=frame.a + frame.b + frame.c, arm=[0, 1] * 30)
        >>> trial = pybridge.Trial(frame, arm="arm", control=0, baseline=[*"abc", "total"])
        >>> print(*trial.with_found_rules().notes)
        rules: found total = a + b + c
        """
        if self._searched or self.spec is None or not self.spec.find_rules:
            return self
        return self._with_found_rules

    @cached_property
    def _with_found_rules(self) -> "Trial":
        assert self.spec is not None
        trial = self.recoded(with_found_rules(self.schema, self.values, self.spec), self.values)
        trial.notes = distinct((*self.notes, *notes_on_found_rules(trial.schema)))
        trial._searched = True
        return trial

    def take(self, rows: np.ndarray) -> "Trial":
        """Some of the people, by a mask or by their positions, which may repeat."""
        times = None if self.times is None else self.times[rows]
        trial = Trial.from_values(self.schema, np.asfortranarray(self.values[rows]), (), times)
        trial.spec, trial.sources, trial._searched = self.spec, self.sources, self._searched
        trial.ids = None if self.ids is None else self.ids.iloc[rows].reset_index(drop=True)
        trial.events = self.events and self.events.take(rows)
        if "absent" in vars(self):  # an estimand may have added to it
            trial.absent = self.absent[rows]
        return trial

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def absent(self) -> np.ndarray:
        """The structurally missing cells, which cannot have a value and are never imputed."""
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
        """The trial in the user's shape, order and index.

        Parameters
        ----------
        values : ndarray, optional
            Encoded values to show instead of the trial's own, such as one imputation of them.

        Returns
        -------
        DataFrame
            The columns that the spec names, with their labels and dates restored.

        Examples
        --------
        >>> frame = pd.DataFrame({"arm": [0, 1], "y": [2.5, -99]}, index=["ann", "bob"])
        >>> pybridge.Trial(frame, arm="arm", outcome="y", missing_codes=[-99]).to_frame()
             arm    y
        ann    0  2.5
        bob    1  NaN
        """
        values = self.values if values is None else values
        table = decode(self.schema, values, self.ids)
        if self.events is not None:
            person = visit_rows(self.schema, values)[0] if self.schema.layout.long else slice(None)
            for name in self.events.table:
                table[name] = self.events.table[name].array[person]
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
                "role": [variable.stated_role for variable in variables],
                "type": [variable.kind for variable in variables],
                "levels": pd.array([len(v.levels) or None for v in variables], "Int64"),
                "missing": self.missing.mean(axis=0),
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: the variables, and no participant's row."""
        return {"headline": self.headline(), "table": records(self.summary()), "notes": self.notes}
