"""A fitted model: drawing from it, saving it and loading it."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base import seeds
from pybridge.base.documents import check_version, convert, load_json, to_json, without_numpy
from pybridge.base.errors import InputError, MethodError
from pybridge.base.notes import Note
from pybridge.base.outputs import replacing
from pybridge.base.progress import progress
from pybridge.base.resources import require_memory
from pybridge.base.results import Result
from pybridge.missingness.response_models import ResponseModel
from pybridge.regression.regressor import Regression
from pybridge.synth.chain import Stage
from pybridge.synth.fitted_model import FORMAT, VERSION, FittedModel
from pybridge.synth.methods import DEFAULT
from pybridge.synth.ode.stages import OdeBaseline, OdeVisits
from pybridge.synth.replica.result import Replica
from pybridge.synth.replica.sampling import check_targets, replica_blocks
from pybridge.synth.stages.blocks import Blocks
from pybridge.synth.stages.cause_specific import CauseSpecificHazards
from pybridge.synth.stages.interval_hazard import IntervalHazard
from pybridge.synth.stages.sequential_logit import SequentialLogit
from pybridge.synth.state import SimulationState
from pybridge.trial.decode import decode
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

MOST_CELLS = 500_000_000  # rows × variables of one sample; 4 GB as an array
_BYTES_PER_CELL, _BYTES_PER_ROW = 48, 64  # at the peak, with the table as it is written
_REFIT = (
    "it was fitted by release 0.1.0, whose models narrow a small trial's SD and can turn chance "
    "imbalance into an effect; fit it again"
)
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
        parts: FittedModel,
        sources: tuple[Path, ...] = (),
        auxiliary: Mapping[str, ResponseModel] | None = None,
    ) -> None:
        self.parts, self.schema, self.notes = parts, parts.schema, parts.notes
        if parts.version < VERSION:
            self.notes += (Note("model", "", _REFIT),)
        self.sources = sources  # the files that it came from, which no output may replace
        self._auxiliary = auxiliary or {}

    @property
    def replicable(self) -> bool:
        """Whether it holds what a replica needs, as the default method's models do."""
        return self.parts.targets is not None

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
        rows = self._checked(self.parts.people if rows is None else rows)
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
        parts, targets = self.parts, self.parts.targets
        if targets is None:
            raise MethodError(_why_no_replica(parts))
        rows = self._checked(parts.people if rows is None else rows)
        whole, observed = (SimulationState.blank(self.schema, rows) for _ in range(2))
        with progress("Sampling", rows) as advance:
            for block, *tables in replica_blocks(parts, targets, rows, seeds.settle(seed)):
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
                    drawn[key] = self.parts.started(size, (seed, first))
                yield slice(first, first + size), *self.parts.continued(drawn[key], (seed, first))
                advance(size)

    @cached_property
    def _start(self) -> bytes:
        """Equal for two models that draw the same people from the same seed."""
        return hashlib.sha256(to_json((self.schema, self.parts.baseline))).digest()

    def what_if(self, **changes: Any) -> "Model":
        """This model with another design, effect or dropout. docs/planning.md has the details.

        - `allocation`: ratios by arm; `block` and `strata` randomize in stratified blocks.
        - `effect` on the outcome, as a difference or a log ratio; one number, or one by arm.
          Zero removes every path from the arm to the values.
        - `sd`: a continuous outcome's SD within arms.
        - `dropout`: the share of people lost by the end.
        - `delta`: the shift of the hidden values, for the outcome or by column, in `delta_arms`.
        """
        from pybridge.synth.what_if import WhatIf, apply

        stated = {key: value for key, value in changes.items() if value is not None}
        return Model(
            apply(self.parts, convert(without_numpy(stated), WhatIf, "what if")), self.sources
        )

    def _checked(self, rows: int) -> int:
        most = MOST_CELLS // len(self.schema.variables)
        if not isinstance(rows, int | np.integer) or not 1 <= rows <= most:
            raise InputError(f"The number of rows must be from 1 to {most:,}, not {rows!r}.")
        needed = int(rows) * (_BYTES_PER_CELL * len(self.schema.variables) + _BYTES_PER_ROW)
        require_memory(needed, f"Sampling {rows:,} people", "Ask for fewer rows.")
        return int(rows)

    def save(self, path: str | Path) -> None:
        """Write the model as JSON."""
        if not self.parts.settings.policy.enabled:
            raise InputError(
                "A model with raw margins holds real values, so it is not saved. "
                "Fit it with the default margins."
            )
        with replacing(path, self.sources) as scratch:
            scratch.write_bytes(to_json(self.parts))

    def coefficients(self) -> pd.DataFrame:
        """Every follow-up and observation regression, by term; the mean over completed tables."""
        variables = self.schema.variables
        observe = {f"observe_{variables[gap.variable].name}": gap for gap in self.parts.gaps}
        models = {name: gap.regression for name, gap in (observe | dict(self._auxiliary)).items()}
        for stage in self.parts.follow_up.stages:
            models |= _regressions(stage, self.schema)
        rows = [
            (name, term, estimate)
            for name, regression in models.items()
            if regression is not None
            for term, estimate in regression.named(variables).items()
        ]
        return pd.DataFrame(rows, columns=["model", "term", "estimate"])

    def headline(self) -> str:
        parts = self.parts
        ran = f"{parts.engine.title()} engine"
        if parts.engine != "python":
            ran += " (for any unpenalized fit and imputation by mice; all else ran in Python)"
        return f"A model of {parts.people:,} people, by {parts.method} on the {ran}"

    def to_frame(self) -> pd.DataFrame:
        """How each variable is generated."""
        parts, variables = self.parts, self.schema.variables
        how = dict.fromkeys(parts.baseline.vine.variables if parts.baseline.vine else (), "vine")
        for stage in parts.baseline.chain.stages + parts.follow_up.stages:
            if isinstance(stage, IntervalHazard | CauseSpecificHazards):
                drawn = self.schema.having("event", "time")
            else:
                drawn = (
                    [*stage.variables]
                    if isinstance(stage, OdeBaseline | OdeVisits)
                    else [stage.variable]
                )
            how |= dict.fromkeys(drawn, str(stage.__struct_config__.tag))
        gaps = {gap.variable for gap in parts.gaps}
        rows = [
            (v.name, v.role, v.kind, how.get(j, "computed" if v.relation else "empty"), j in gaps)
            for j, v in enumerate(variables)
        ]
        return pd.DataFrame(rows, columns=["variable", "role", "type", "model", "gaps"])

    def to_dict(self) -> dict[str, Any]:
        parts = self.parts
        return super().to_dict() | {"method": parts.method, "engine": parts.engine}


def _why_no_replica(parts: FittedModel) -> str:
    if any(note.step == "what if" for note in parts.notes):
        return (
            "A replica is of the real trial, so it takes no what-if setting. Leave one of them out."
        )
    if parts.method != DEFAULT:
        return (
            f"Only the default method, {DEFAULT}, gives a replica. This model is by {parts.method}."
        )
    return "This model is from a release that had no replicas. Fit it again."


def _regressions(stage: Stage, schema: Schema) -> dict[str, Regression]:
    if isinstance(stage, Blocks | OdeBaseline | OdeVisits):
        return {}
    if isinstance(stage, IntervalHazard):
        return {f"end_from_{stage.start:g}_{level}": fit for level, fit in stage.status.steps}
    if isinstance(stage, CauseSpecificHazards):
        labels = schema.variables[schema.having("event")[0]].levels
        return {
            f"hazard_from_{stage.start:g}={labels[c.level]}": c.regression for c in stage.causes
        }
    variable = schema.variables[stage.variable]
    name = f"generate_{variable.name}"
    if not isinstance(stage, SequentialLogit):
        return {name: stage.regression}
    levels = variable.levels
    return {name if len(levels) == 2 else f"{name}={levels[k]}": fit for k, fit in stage.steps}


def load_model(path: str | Path) -> Model:
    """Read a saved model. It holds numbers and names only, so loading it runs no code."""
    content = load_json(path, "model")
    if content.get("format") != FORMAT:
        raise InputError(f"{path}: this is not a pybridge model. Make one with `pybridge fit`.")
    check_version(content, VERSION, str(path))
    source = f"{path}: the model is damaged"
    model = Model(convert(content, FittedModel, source), (Path(path),))
    try:
        with np.errstate(invalid="raise", over="raise"):
            trial = model.draw(64, 0).complete
            written = set(trial.to_frame())
            model.coefficients()
            if model.replicable:
                check_targets(model.parts)
        if trial.missing.any():
            raise ValueError("a variable has no stage")
        if not {*model.schema.layout.id, *(v.column for v in model.schema.variables)} <= written:
            raise ValueError("a column has no place in the table")
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{source}: its parts do not fit together ({error}). Fit it again."
        ) from None
    return model
