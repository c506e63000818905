"""The model that users hold: sampling from it, changing it, saving it and loading it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base import seeds
from pybridge.base.arguments import checked
from pybridge.base.documents import from_options, load_json, to_json
from pybridge.base.errors import MethodError
from pybridge.base.outputs import replacing
from pybridge.base.progress import progress
from pybridge.base.results import Result
from pybridge.missingness.response_models import ResponseModel
from pybridge.synth.clusters import labelled
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.methods import DEFAULT
from pybridge.synth.replica.result import Replica
from pybridge.synth.replica.sampling import replica_blocks
from pybridge.synth.sampler import Sampler
from pybridge.synth.state import SimulationState
from pybridge.synth.storage import from_document, to_document
from pybridge.trial.decode import decode
from pybridge.trial.trial import Trial


@dataclass(frozen=True)
class Draw:
    """The same synthetic people, without and with their missing values."""

    complete: Trial
    observed: Trial


class Model(Result):
    """A generative model of a trial's population, from `fit` or `load_model`.

    It needs neither the real data nor R.

    Attributes
    ----------
    notes : tuple of Note
        What was decided during the fit.
    replicable : bool
        Whether it can give a replica, as the default method's models can.

    Examples
    --------
    >>> model = pybridge.fit(pybridge.data("actg175"), seed=1)
    >>> model.headline()
    'A model of 2,139 people, by calibrated on the Python engine'
    """

    how_to_make = "Get one from pybridge.fit or pybridge.load_model."

    def __init__(
        self,
        fitted: FittedModel,
        sources: tuple[Path, ...] = (),
        auxiliary: Mapping[str, ResponseModel] | None = None,
    ) -> None:
        self.fitted, self.schema, self.notes = fitted, fitted.schema, fitted.notes
        self.sources = sources  # the files that it came from, which no output may replace
        self._auxiliary = auxiliary or {}

    @property
    def replicable(self) -> bool:
        """Whether it holds what a replica needs, as the default method's models do."""
        return self.fitted.targets is not None

    @checked
    def sample(
        self,
        rows: int | None = None,
        *,
        seed: int | None = None,
        complete: bool = False,
        replica: bool = False,
    ) -> pd.DataFrame:
        """Draw a new trial from the same population, with its own sampling noise.

        Parameters
        ----------
        rows : int, optional
            The number of people. By default that of the real trial.
        seed : int, optional
            The same seed gives the same result. By default it is chosen at random.
        complete : bool
            Leave the missing values out. The same seed gives the same people either way.
        replica : bool
            Give the table of a `replica` instead.

        Returns
        -------
        DataFrame
            With the real table's columns, labels and shape, and fresh ids.

        Examples
        --------
        >>> model = pybridge.fit(pybridge.data("actg175"), seed=1)
        >>> len(model.sample(100, seed=2))
        100
        >>> int(model.sample(100, seed=2, complete=True).cd496.isna().sum())
        0
        """
        if replica:
            return self.replica(rows, seed=seed, complete=complete).table
        rows = self._sampler.checked_rows(rows)
        values = SimulationState.blank(self.schema, rows)
        for block, whole, observed in self._sampler.blocks(rows, seeds.settle(seed)):
            values[block] = whole if complete else observed
        return decode(labelled(self.schema, values), values)

    @checked
    def replica(
        self, rows: int | None = None, *, seed: int | None = None, complete: bool = False
    ) -> Replica:
        """Draw a balanced sample, on which the real trial's analyses come out as they did.

        Parameters
        ----------
        rows : int, optional
            The number of people. By default that of the real trial.
        seed : int, optional
            The same seed gives the same result. By default it is chosen at random.
        complete : bool
            Leave the missing values out. The same seed gives the same people either way.

        Returns
        -------
        Replica
            Its `table` is the synthetic trial, and its `to_frame()` lists what was matched.

        Examples
        --------
        >>> model = pybridge.fit(pybridge.data("actg175"), seed=1)
        >>> len(model.replica(seed=2).table)
        2139
        """
        fitted, targets = self.fitted, self.fitted.targets
        if targets is None:
            raise MethodError(_why_no_replica(fitted))
        rows = self._sampler.checked_rows(rows)
        whole, observed = (SimulationState.blank(self.schema, rows) for _ in range(2))
        with progress("Sampling", rows) as advance:
            for block, *tables in replica_blocks(fitted, targets, rows, seeds.settle(seed)):
                whole[block], observed[block] = tables
                advance(block.stop - block.start)
        return Replica(labelled(self.schema, whole), targets, observed, whole, complete)

    def draw(self, rows: int, seed: int, shared: dict[Any, np.ndarray] | None = None) -> Draw:
        """A synthetic trial in the model's encoding, for simulation studies.

        Models that have the same baseline draw it once between them, if given one `shared` dict.
        """
        rows = self._sampler.checked_rows(rows)
        complete, observed = (SimulationState.blank(self.schema, rows) for _ in range(2))
        for block, whole, incomplete in self._sampler.blocks(rows, seed, shared):
            complete[block], observed[block] = whole, incomplete
        schema = labelled(self.schema, complete)
        return Draw(*(Trial.from_values(schema, table) for table in (complete, observed)))

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.fitted)

    @checked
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
        jump_to_reference: bool | None = None,
    ) -> "Model":
        """Change the design, effect or dropout, to plan a trial. What is not stated stays.

        Parameters
        ----------
        allocation : dict, optional
            Each arm's ratio, by its label as text. An arm that is not named gets nobody.
        block : int, optional
            Randomize in permuted blocks of this size.
        strata : list of str, optional
            Form the blocks within the levels of these baseline categories.
        effect : float or dict, optional
            The unadjusted effect on the outcome, for all active arms or by arm: a difference in
            means, or the logarithm of a ratio. Zero removes every path from the arm to the values.
        sd : float, optional
            A continuous outcome's SD within arms.
        dropout : float, optional
            The share of people lost by the end.
        delta : float or dict, optional
            The delta adjustment, for the outcome or by column: it shifts the values that go
            missing, in their units or in log odds, so that they are missing not at random.
        delta_arms : list of str, optional
            The arms that `delta` shifts. By default all.
        jump_to_reference : bool, optional
            After dropout, a person's hidden values are those that they would have had in the
            control arm. `effect` is then the effect on treatment, and `power`'s truth is the
            smaller one of a treatment policy.

        Returns
        -------
        Model
            A new model, which gives no replica.

        Examples
        --------
        >>> model = pybridge.fit(pybridge.data("actg175"), seed=1)
        >>> planned = model.what_if(allocation={"0": 1, "1": 2}, block=6)
        >>> planned.sample(60, seed=2).arms.value_counts().tolist()[:2]
        [40, 20]
        """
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
            jump_to_reference=jump_to_reference,
        )
        return Model(apply(self.fitted, changes), self.sources)

    @checked
    def save(self, path: str | Path) -> None:
        """Write the model as JSON, which docs/reference/models.md describes.

        Parameters
        ----------
        path : str or Path
            The file. It may not be one that the model came from.

        Examples
        --------
        >>> model = pybridge.fit(pybridge.data("actg175"), seed=1)
        >>> model.save("model.json")
        """
        content = to_json(to_document(self.fitted))
        with replacing(path, self.sources) as scratch:
            scratch.write_bytes(content)

    def coefficients(self) -> pd.DataFrame:
        """List the coefficients of the follow-up stages and of the response models.

        Returns
        -------
        DataFrame
            `model`, `term` and `estimate`, which is the mean over any completed tables.

        Examples
        --------
        >>> model = pybridge.fit(pybridge.data("actg175"), seed=1)
        >>> "generate_cd496" in set(model.coefficients().model)
        True
        """
        rows = self.fitted.coefficients(self._auxiliary)
        return pd.DataFrame(rows, columns=["model", "term", "estimate"])

    def headline(self) -> str:
        fitted = self.fitted
        ran = f"{fitted.engine.title()} engine"
        if fitted.engine != "python":
            ran += " (for any unpenalized fit and imputation by mice; all else ran in Python)"
        return f"A model of {fitted.people:,} people, by {fitted.method} on the {ran}"

    def to_frame(self) -> pd.DataFrame:
        """List how each variable is generated.

        Returns
        -------
        DataFrame
            `variable`, `role`, `type`, its stage as `model`, and whether it gets `gaps`.

        Examples
        --------
        >>> model = pybridge.fit(pybridge.data("actg175"), seed=1)
        >>> model.to_frame().set_index("variable").model["cd496"]
        'transformation'
        """
        fitted, variables = self.fitted, self.schema.variables
        how = dict.fromkeys(fitted.baseline.vine.variables if fitted.baseline.vine else (), "vine")
        for stage in fitted.stages:
            how |= dict.fromkeys(stage.describe(self.schema).variables, stage.name())
        how |= dict.fromkeys(self.schema.having("cluster"), "new clusters")
        incomplete = {model.variable for model in fitted.response_models}
        rows = [
            (
                v.name,
                v.stated_role,
                v.kind,
                how.get(j, "computed" if v.derived else "empty"),
                j in incomplete,
            )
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


def read_model(path: str | Path) -> Model:
    """The saved model of a trial in one table."""
    return Model(from_document(load_json(path, "model"), str(path)), (Path(path),))
