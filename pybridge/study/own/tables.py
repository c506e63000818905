"""Users' sources of tables and mechanisms of missingness. A table is a DataFrame or a `Trial`."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from pybridge.base.errors import InputError, MethodError, listing
from pybridge.base.seeds import derive
from pybridge.study.own.calls import BoundCall
from pybridge.study.own.fingerprint import Fingerprint
from pybridge.table.reading_log import ReadingLog
from pybridge.trial.encode_like import encode_like
from pybridge.trial.spec import Spec
from pybridge.trial.trial import Trial

AnyTable: TypeAlias = pd.DataFrame | Trial


@dataclass(frozen=True)
class FunctionSource:
    """A function's tables, read by a spec if there is one."""

    call: BoundCall
    spec: Spec | None
    fixed = False

    def draw(self, seed: int) -> AnyTable:
        """See `TableSource`."""
        table = _table_from(self.call, "source", seed)
        if self.spec is None or isinstance(table, Trial):
            return table
        return Trial(table, self.spec)

    def identity(self) -> Any:
        """See `TableSource`."""
        return self


@dataclass(frozen=True)
class FixedFrame:
    """One DataFrame every time."""

    frame: pd.DataFrame
    fixed = True

    def draw(self, seed: int) -> pd.DataFrame:
        """See `TableSource`."""
        return self.frame

    def identity(self) -> Any:
        """See `TableSource`."""
        return {"rows": len(self.frame), "cells": Fingerprint(self.frame).hashes["itself"]}


@dataclass(frozen=True)
class Resampled:
    """Bootstrap samples of a fixed table's people, so that the table is a known population."""

    source: Any
    fixed = False

    def draw(self, seed: int) -> AnyTable:
        """See `TableSource`."""
        table = self.source.draw(seed)
        rows = np.random.default_rng(seed).integers(len(table), size=len(table))
        if isinstance(table, Trial):
            return select_people(table, rows)
        return table.iloc[rows].reset_index(drop=True)

    def identity(self) -> Any:
        """See `TableSource`."""
        return {"resampled": self.source.identity()}


@dataclass(frozen=True)
class FunctionMechanism:
    """A function that deletes values from a copy of the table. Without one, none is deleted."""

    call: BoundCall | None = None

    def __call__(self, complete: AnyTable, seed: int) -> AnyTable:
        if self.call is None:
            return complete
        observed = _table_from(self.call, "mechanism", derive(seed, "gaps"), as_frame(complete))
        return as_trial(observed, complete) if isinstance(complete, Trial) else observed


def select_people(trial: Trial, rows: np.ndarray | slice) -> Trial:
    """A trial of these people, without ids."""
    times = None if trial.times is None else trial.times[rows]
    return Trial.from_values(trial.schema, np.asfortranarray(trial.values[rows]), times=times)


def as_frame(table: AnyTable) -> pd.DataFrame:
    """A DataFrame that its receiver may change. A trial's has ids only if it is long."""
    if not isinstance(table, Trial):
        return table.copy()
    frame, layout = table.to_frame(), table.schema.layout
    whole = frame.select_dtypes("Int64")  # which NumPy would read as objects
    frame = frame.astype({k: float if v.hasnans else int for k, v in whole.items()})
    return frame if layout.long else frame.drop(columns=list(layout.id), errors="ignore")


def as_trial(table: AnyTable, like: Trial) -> Trial:
    """A table that was made from a trial's, in that trial's encoding."""
    if isinstance(table, Trial):
        return table
    schema, values = encode_like(table, like.schema, None, ReadingLog())
    pairs = zip(schema.variables, like.schema.variables, strict=True)
    if grown := [new.name for new, old in pairs if len(new.levels) > len(old.levels)]:
        raise MethodError(f"{listing(grown)} got values that are none of the trial's levels")
    return Trial.from_values(schema, values)


def _table_from(call: BoundCall, what: str, seed: int, given: Any = None) -> AnyTable:
    try:
        table, _ = call(seed, given)
    except MethodError as error:
        raise MethodError(f"The {what} failed: {error}") from error.__cause__
    if not isinstance(table, AnyTable):
        raise InputError(f"The {what} must return a DataFrame, not a {type(table).__name__}.")
    return table
