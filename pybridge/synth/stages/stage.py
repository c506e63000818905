"""The interface of a stage, and the registry of stages."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from pybridge.base.documents import Document, Extensible
from pybridge.base.errors import InputError, MethodError
from pybridge.base.registry import Registry
from pybridge.regression.regressor import Regression
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.state import SimulationState
from pybridge.trial.schema import Schema


class StageDescription(NamedTuple):
    """What a stage draws, and the regressions that `Model.coefficients` lists for it."""

    variables: Sequence[int]
    regressions: Mapping[str, Regression] = MappingProxyType({})

    @classmethod
    def of_regression(cls, schema: Schema, j: int, regression: Regression) -> Self:
        """That of a stage which draws variable j by one regression."""
        return cls([j], {f"generate_{schema.variables[j].name}": regression})


class _Registered(Extensible):
    """A stored stage gets its class from `STAGES` alone, so a file cannot name code to run."""

    __slots__ = ()

    @classmethod
    def stored_class(cls, content: Any) -> type["Stage"]:
        name = content.get("type") if isinstance(content, dict) else None
        if not isinstance(name, str):
            raise InputError("a stage has no `type`")
        if name not in STAGES:
            raise InputError(
                f"it has a stage {name!r}, which is neither bundled nor installed. Install the "
                "package that provides that stage"
            )
        return STAGES[name]


class Stage(Document, _Registered, tag=True):
    """A conditional model of one variable, or of several, given those drawn before.

    A subclass declares its parameters as annotated fields, which a saved model holds, and defines
    `fit`, `draw` and `describe`. The other methods have defaults. Its name is that of its class,
    unless it states a `tag`. A field that refers to a variable has the type `VariableIndex`.
    """

    @classmethod
    def name(cls) -> str:
        """Its name in the registry, in saved models and in `Model.to_frame`."""
        return str(cls.__struct_config__.tag)

    @classmethod
    def fit(cls, inputs: StageInputs) -> Self | None:
        """Fit it to `inputs.cases`. None is for an `inputs.interval` in which no follow-up ends."""
        raise MethodError(f"The stage {cls.name()!r} cannot be fitted to {inputs.variable.name!r}.")

    def draw(self, state: SimulationState) -> None:
        """Draw its variables for every row, and write them with `state.put`.

        What-if settings work by `state.offset(j)`, which it adds to its linear predictor.
        """
        raise NotImplementedError

    def describe(self, schema: Schema) -> StageDescription:
        """The variables that it draws, and its regressions by name."""
        raise NotImplementedError

    @property
    def uses_scales(self) -> bool:
        """Whether the regressions that it describes take `state.features`, not `state.values`."""
        return False

    def shifted(self, schema: Schema, j: int, shift: Regression) -> Self | None:
        """This stage with `shift` added to variable j's linear predictor; None if it cannot be.

        The default method calibrates the outcome in this way.
        """
        return None

    def residual_variance(self, features: np.ndarray) -> float:
        """The mean variance about its linear predictor; infinite if that is not a parameter."""
        return np.inf

    def observed_ranges(self) -> Mapping[int, tuple[float, float]]:
        """For a variable whose hidden values may lie further out, the range of observed ones."""
        return {}

    def marginal_shares(self) -> np.ndarray | None:
        """The levels' probabilities, if it draws a category independently of all else."""
        return None

    def unwrapped(self) -> "Stage":
        """Itself, or the stage that it only keeps to the rules."""
        return self

    def calibrated(self, state: SimulationState) -> Self:
        """This stage, corrected for any bias from keeping to the rules, for people like these."""
        return self

    def erase(self, schema: Schema, values: np.ndarray) -> None:
        """Empty the cells that it would draw, so that it can draw them anew."""
        values[:, list(self.describe(schema).variables)] = np.nan


if TYPE_CHECKING:
    AnyStage = Stage
else:  # msgspec would decode a field of type `Stage` as that very class
    AnyStage = _Registered


def check_stage(stage: Any) -> type[Stage]:
    """Refuse what is not the class of a stage."""
    if not (isinstance(stage, type) and issubclass(stage, Stage)):
        raise InputError(f"A stage must be a subclass of {__name__}.Stage, not {stage!r}.")
    if lacking := [x for x in ("draw", "describe") if getattr(stage, x) is getattr(Stage, x)]:
        raise InputError(f"The stage {stage.name()!r} must define {' and '.join(lacking)}.")
    return stage


def _named(name: str, stage: Any) -> type[Stage]:
    if check_stage(stage).name() != name:
        raise InputError(
            f"The stage {name!r} is saved as {stage.name()!r}. Register it under that name."
        )
    return stage


STAGES: Registry[type[Stage]] = Registry(
    "stage",
    {
        "transformation": "pybridge.synth.stages.transformation.stage:Transformation",
        "choice": "pybridge.synth.stages.sequential_logit:SequentialLogit",
        "hazard": "pybridge.synth.stages.cause_specific:CauseSpecificHazards",
        "linear": "pybridge.synth.stages.linear:Linear",
        "ranked": "pybridge.synth.stages.normal_scores:NormalScoresRegression",
        "ending": "pybridge.synth.stages.interval_hazard:IntervalHazard",
        "truncated": "pybridge.synth.stages.truncated:Truncated",
        "blocks": "pybridge.synth.stages.blocks:PermutedBlocks",
        "ode start": "pybridge.synth.ode.stages:OdeBaseline",
        "ode": "pybridge.synth.ode.stages:OdeVisits",
    },
    _named,
)
