"""A fitted model: drawing from it, saving it and loading it."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base import seeds
from pybridge.base.documents import (
    from_options,
    load_json,
    to_json,
)
from pybridge.base.errors import InputError, MethodError
from pybridge.base.outputs import replacing
from pybridge.base.progress import progress
from pybridge.base.resources import require_memory
from pybridge.base.results import Result
from pybridge.missingness.response_models import ResponseModel
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.methods import DEFAULT
from pybridge.synth.replica.result import Replica
from pybridge.synth.replica.sampling import check_targets, replica_blocks
from pybridge.synth.state import SimulationState
from pybridge.synth.storage import from_document, to_document
from pybridge.trial.decode import decode
from pybridge.trial.trial import Trial

MOST_CELLS = 500_000_000  # rows × variables of one sample; 4 GB as an array
_BYTES_PER_CELL, _BYTES_PER_ROW = 48, 64  # at the peak, with the table as it is written
_BLOCK = 16_384  # rows drawn at a time, so that a block's columns stay in the processor's cache


@dataclass(frozen=True)
class Draw:
    """The same synthetic people, before and after their gaps are drawn."""

    complete: Trial
    observed: Trial


class Model(Result):
    """What `fit` learned. It needs neither the real data nor R."""

    def __init__(
        self,
        fitted: FittedModel,
        sources: tuple[Path, ...] = (),
        auxiliary: Mapping[str, ResponseModel] | None = None,
    ) -> None:
        self.fitted, self.schema, self.notes = fitted, fitted.schema, fitted.notes
        self.sources = sources  # the files that it came from, which no output may replace
        self._auxiliary = auxiliary or {}
        self.parts = fitted

    @property
    def replicable(self) -> bool:
        """Whether it holds what a replica needs, as the default method's models do."""
        return self.fitted.targets is not None

    def sample(
        self,
        rows: int | None = None,
        *,
        seed: int | None = None,
        complete: bool = False,
        replica: bool = False,
    ) -> pd.DataFrame:
        """A synthetic trial of `rows` people (by default as many as the real one), in its shape.

        It is a new trial from the same population, with its own sampling noise, unless a `replica`
        is asked for. `complete` leaves out the synthetic gaps; the same seed gives the same people
        either way.
        """
        if replica:
            return self.replica(rows, seed=seed, complete=complete).table
        rows = self._checked(self.fitted.people if rows is None else rows)
        values = SimulationState.blank(self.schema, rows)
        for block, whole, observed in self._blocks(rows, seeds.settle(seed), None):
            values[block] = whole if complete else observed
        return decode(self.schema, values)

    def replica(
        self, rows: int | None = None, *, seed: int | None = None, complete: bool = False
    ) -> Replica:
        """People chosen so that the real trial's analyses come out as they did.

        The result's `table` is the synthetic trial, and its `to_frame()` lists what was matched.
        """
        fitted, targets = self.fitted, self.fitted.targets
        if targets is None:
            raise MethodError(_why_no_replica(fitted))
        rows = self._checked(fitted.people if rows is None else rows)
        whole, observed = (SimulationState.blank(self.schema, rows) for _ in range(2))
        with progress("Sampling", rows) as advance:
            for block, *tables in replica_blocks(fitted, targets, rows, seeds.settle(seed)):
                whole[block], observed[block] = tables
                advance(block.stop - block.start)
        return Replica(self.schema, targets, observed, whole, complete)

    def draw(self, rows: int, seed: int, shared: dict[Any, np.ndarray] | None = None) -> Draw:
        """A synthetic trial in the model's encoding, with and without its gaps.

        Models that have the same baseline draw it once between them, if given one `shared` dict.
        """
        complete, observed = (
            SimulationState.blank(self.schema, self._checked(rows)) for _ in range(2)
        )
        for block, whole, gapped in self._blocks(rows, seed, shared):
            complete[block], observed[block] = whole, gapped
        return Draw(*(Trial.from_values(self.schema, table) for table in (complete, observed)))

    def _blocks(
        self, rows: int, seed: int, shared: dict[Any, np.ndarray] | None
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        with progress("Sampling", rows) as advance:
            for first in range(0, rows, _BLOCK):
                size, drawn = min(_BLOCK, rows - first), {} if shared is None else shared
                if (
                    key := (None if shared is None else self._start, seed, first, size)
                ) not in drawn:
                    drawn[key] = self.fitted.draw_baseline(size, (seed, first))
                yield (
                    slice(first, first + size),
                    *self.fitted.draw_follow_up(drawn[key], (seed, first)),
                )
                advance(size)

    @cached_property
    def _start(self) -> bytes:
        """Equal for two models that draw the same people from the same seed."""
        return hashlib.sha256(to_json((self.schema.canonical(), self.fitted.baseline))).digest()

    def what_if(
        self,
        *,
        allocation: Mapping[str, float] | None = None,
        block: int | None = None,
        strata: Sequence[str] | None = None,
        effect: float | Mapping[str, float] | None = None,
        sd: float | None = None,
        dropout: float | None = None,
        delta: float | Mapping[str, float] | None = None,
        delta_arms: Sequence[str] | None = None,
    ) -> "Model":
        """This model with another design, effect or dropout."""
        from pybridge.synth.what_if import WhatIf, apply

        changes = from_options(
            WhatIf,
            "what if",
            allocation=allocation,
            block=block,
            strata=strata,
            effect=effect,
            sd=sd,
            dropout=dropout,
            delta=delta,
            delta_arms=delta_arms,
        )
        return Model(apply(self.fitted, changes), self.sources)

    def _checked(self, rows: int) -> int:
        most = MOST_CELLS // len(self.schema.variables)
        if not isinstance(rows, int | np.integer) or not 1 <= rows <= most:
            raise InputError(f"The number of rows must be from 1 to {most:,}, not {rows!r}.")
        needed = int(rows) * (_BYTES_PER_CELL * len(self.schema.variables) + _BYTES_PER_ROW)
        require_memory(needed, f"Sampling {rows:,} people", "Ask for fewer rows.")
        return int(rows)

    def save(self, path: str | Path) -> None:
        """Write the model as JSON."""
        content = to_json(to_document(self.fitted))
        with replacing(path, self.sources) as scratch:
            scratch.write_bytes(content)

    def coefficients(self) -> pd.DataFrame:
        """Every follow-up and observation regression, by term; the mean over completed tables."""
        variables = self.schema.variables
        observe = {
            f"observe_{variables[gap.variable].name}": gap for gap in self.fitted.response_models
        }
        models = {name: gap.regression for name, gap in (observe | dict(self._auxiliary)).items()}
        for stage in self.fitted.follow_up.stages:
            models |= stage.describe(self.schema).regressions
        rows = [
            (name, term, estimate)
            for name, regression in models.items()
            if regression is not None
            for term, estimate in regression.named(variables).items()
        ]
        return pd.DataFrame(rows, columns=["model", "term", "estimate"])

    def headline(self) -> str:
        fitted = self.fitted
        ran = f"{fitted.engine.title()} engine"
        if fitted.engine != "python":
            ran += " (for any unpenalized fit and imputation by mice; all else ran in Python)"
        return f"A model of {fitted.people:,} people, by {fitted.method} on the {ran}"

    def to_frame(self) -> pd.DataFrame:
        """How each variable is generated."""
        fitted, variables = self.fitted, self.schema.variables
        how = dict.fromkeys(fitted.baseline.vine.variables if fitted.baseline.vine else (), "vine")
        for stage in fitted.stages:
            how |= dict.fromkeys(stage.describe(self.schema).variables, stage.name())
        gaps = {gap.variable for gap in fitted.response_models}
        rows = [
            (v.name, v.role, v.kind, how.get(j, "computed" if v.relation else "empty"), j in gaps)
            for j, v in enumerate(variables)
        ]
        return pd.DataFrame(rows, columns=["variable", "role", "type", "model", "gaps"])

    def to_dict(self) -> dict[str, Any]:
        fitted = self.fitted
        return super().to_dict() | {"method": fitted.method, "engine": fitted.engine}


def _why_no_replica(fitted: FittedModel) -> str:
    if any(note.step == "what if" for note in fitted.notes):
        return (
            "A replica is of the real trial, so it takes no what-if setting. Leave one of them out."
        )
    if fitted.method != DEFAULT:
        return (
            f"Only the default method, {DEFAULT}, gives a replica. "
            f"This model is by {fitted.method}."
        )
    return "This model is from a release that had no replicas. Fit it again."


def load_model(path: str | Path) -> Model:
    """Read a saved model. It holds numbers and names only, so loading it runs no code."""
    model = Model(from_document(load_json(path, "model"), str(path)), (Path(path),))
    try:
        with np.errstate(invalid="raise", over="raise"):
            trial = model.draw(64, 0).complete
            written = set(trial.to_frame())
            model.coefficients()
            if model.replicable:
                check_targets(model.fitted)
        if trial.missing.any():
            raise ValueError("a variable has no stage")
        if not {*model.schema.layout.id, *(v.column for v in model.schema.variables)} <= written:
            raise ValueError("a column has no place in the table")
    except (
        ArithmeticError,
        MethodError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path}: the model is damaged: its parts do not fit together ({error}). Fit it again."
        ) from None
    return model
