"""The network's two stages of a model: the baseline before the arm is drawn, then the visits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pybridge.base.documents import Document, VariableIndex
from pybridge.synth.margins import QuantileCurve
from pybridge.synth.ode.coding import Channel, feature_slices
from pybridge.synth.ode.options import PARTS
from pybridge.synth.ode.trained import NetworkRunner, TrainedNetwork
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.state import SimulationState
from pybridge.trial.schema import Schema


class MarginalTransform(Document):
    """Quantile mapping from the decoder's draws of a number to its released margin."""

    scores: QuantileCurve  # to normal scores
    quantiles: QuantileCurve


class DecoderOutput(NamedTuple):
    """The decoder's distribution of one variable: means and an SD, or levels' probabilities."""

    variable: int
    channel: Channel
    features: np.ndarray  # (people, the channel's features)
    sd: float  # of a number

    def put(self, state: SimulationState, outlets: Mapping[int, MarginalTransform]) -> None:
        """Draw the variable for every row."""
        j, offset = self.variable, state.offset(self.variable)
        if not self.channel.levels:
            scores = outlets[j].scores(self.features[:, 0] + self.sd * state.normal())
            state.put(j, outlets[j].quantiles(ndtr(scores + offset)))
            return
        variable = state.schema.variables[j]
        tilt = np.arange(len(variable.levels))
        if variable.kind != "ordinal":
            tilt = 1 * np.isin(tilt, state.schema.event_codes(j))
        odds = self.features[:, self.channel.level_indices(variable)] * np.exp(
            np.outer(offset, tilt)
        )
        shares = np.cumsum(odds, axis=1)
        state.put(j, 1.0 * (shares[:, :-1] < state.uniform()[:, None] * shares[:, -1:]).sum(axis=1))


def _outputs(
    channels: Sequence[Channel], features: np.ndarray, spreads: np.ndarray, wanted: Sequence[int]
) -> Iterator[DecoderOutput]:
    for k, (channel, span) in enumerate(zip(channels, feature_slices(channels), strict=True)):
        for j, step in zip(channel.variables, channel.steps, strict=True):
            if j in wanted:
                sd = 0.0 if channel.levels else float(spreads[k])
                yield DecoderOutput(j, channel, features[:, step, span], sd)


def decode_baseline(
    runner: NetworkRunner, schema: Schema, initial: np.ndarray
) -> Iterator[DecoderOutput]:
    """The baseline variables of people with these initial states."""
    coding, wanted = runner.coding, schema.having("baseline")
    statics, first = runner.statics(initial)[:, None], runner.at_baseline(initial)[:, None]
    yield from _outputs(coding.static, statics, runner.static_sd, wanted)
    yield from _outputs(coding.repeated, first, runner.repeated_sd, wanted)


def decode_visits(
    runner: NetworkRunner, schema: Schema, initial: np.ndarray, values: np.ndarray
) -> Iterator[DecoderOutput]:
    """The visits of people with these initial states, in the arms that `values` gives them."""
    features = runner.over_time(initial, values[:, schema.arm].astype(int))
    wanted = schema.having("visit", "outcome")
    return _outputs(runner.coding.repeated, features, runner.repeated_sd, wanted)


class OdeBaseline(Stage, tag="ode start"):
    """Draws each person's initial state from the prior, and decodes their baseline."""

    learned: TrainedNetwork
    variables: tuple[VariableIndex, ...]
    outlets: dict[VariableIndex, MarginalTransform]

    def __post_init__(self) -> None:
        self.learned.require({*PARTS} - {"field"})

    def draw(self, state: SimulationState, initial: np.ndarray | None = None) -> None:
        """Draw the baseline, and leave the initial states with the state for `OdeVisits`."""
        runner = NetworkRunner(self.learned)
        if initial is None:
            initial = runner.from_prior(state.uniform, state.normal)
        for output in decode_baseline(runner, state.schema, initial):
            output.put(state, self.outlets)
        state.carry(initial)

    def describe(self, schema: Schema) -> StageDescription:
        return StageDescription(self.variables)


class OdeVisits(Stage, tag="ode"):
    """Solves the ODE under each person's arm, and decodes their visits."""

    learned: TrainedNetwork
    variables: tuple[VariableIndex, ...]
    outlets: dict[VariableIndex, MarginalTransform]

    def __post_init__(self) -> None:
        self.learned.require({"field", "visits"})

    def draw(self, state: SimulationState) -> None:
        """Draw every visit. Those after a terminal event are emptied once it is drawn."""
        initial = state.take()
        for output in decode_visits(
            NetworkRunner(self.learned), state.schema, initial, state.values
        ):
            output.put(state, self.outlets)

    def describe(self, schema: Schema) -> StageDescription:
        return StageDescription(self.variables)
