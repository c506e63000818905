"""The network's two stages of a model: the baseline before the arm is drawn, then the visits."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, field
from scipy.special import ndtr

from pybridge.base.documents import Document, VariableIndex
from pybridge.synth.margins import QuantileCurve
from pybridge.synth.ode.coding import Channel, ChannelCoding, feature_slices
from pybridge.synth.ode.options import PARTS
from pybridge.synth.ode.trained import NetworkRunner, TrainedNetwork
from pybridge.synth.ode.transitions import transition_probabilities
from pybridge.synth.stages.stage import Stage, StageDescription
from pybridge.synth.state import SimulationState
from pybridge.trial.schema import Schema

LogOdds = tuple[tuple[tuple[float, ...], ...], ...]  # by arm, a label's last level and its next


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
    previous: "DecoderOutput | None" = None  # of the same column, when it was last due

    def probabilities(self, schema: Schema, offset: np.ndarray | float = 0.0) -> np.ndarray:
        """Of the variable's levels, by person, with a what-if's offset to their log odds."""
        variable = schema.variables[self.variable]
        tilt = np.arange(len(variable.levels))
        if variable.kind != "ordinal":
            tilt = 1 * np.isin(tilt, schema.event_codes(self.variable))
        odds = self.features[:, self.channel.level_indices(variable)] * np.exp(
            np.outer(offset, tilt)
        )
        return odds / odds.sum(axis=1, keepdims=True)

    def put_number(
        self, state: SimulationState, outlet: MarginalTransform, noise: np.ndarray
    ) -> None:
        """Write the number for every row, given its standard normal noise."""
        scores = outlet.scores(self.features[:, 0] + self.sd * noise)
        state.put(self.variable, outlet.quantiles(ndtr(scores + state.offset(self.variable))))

    def put_label(self, state: SimulationState, log_odds: LogOdds = ()) -> None:
        """Draw the label for every row: given the last one, if it has `log_odds`."""
        schema, previous = state.schema, self.previous
        shares = self.probabilities(schema, state.offset(self.variable))
        if log_odds and previous:
            before = previous.probabilities(schema, state.offsets.get(previous.variable, 0.0))
            last = state.values[:, previous.variable]
            for arm, table in enumerate(log_odds):
                rows = (state.values[:, schema.arm] == arm) & ~np.isnan(last)
                shares[rows] = transition_probabilities(
                    np.array(table), before[rows], shares[rows], last[rows].astype(int)
                )
        below = np.cumsum(shares[:, :-1], axis=1) < state.uniform()[:, None]
        state.put(self.variable, 1.0 * below.sum(axis=1))


def _first_numbers(coding: ChannelCoding) -> list[int]:
    """The first variable of each repeated number."""
    return [channel.variables[0] for channel in coding.repeated if not channel.levels]


def _outputs(
    channels: Sequence[Channel], features: np.ndarray, spreads: np.ndarray, wanted: set[int]
) -> Iterator[DecoderOutput]:
    for k, (channel, span) in enumerate(zip(channels, feature_slices(channels), strict=True)):
        sd, output = 0.0 if channel.levels else float(spreads[k]), None
        for j, step in zip(channel.variables, channel.steps, strict=True):
            if step < features.shape[1]:
                output = DecoderOutput(j, channel, features[:, step, span], sd, output)
                if j in wanted:
                    yield output


def decode_baseline(
    runner: NetworkRunner, schema: Schema, initial: np.ndarray
) -> Iterator[DecoderOutput]:
    """The baseline variables of people with these initial states."""
    coding, wanted = runner.coding, {*schema.having("baseline")} - {*runner.coding.undrawn}
    statics, first = runner.statics(initial)[:, None], runner.at_baseline(initial)[:, None]
    yield from _outputs(coding.static, statics, runner.static_sd, wanted)
    yield from _outputs(coding.repeated, first, runner.repeated_sd, wanted)


def decode_visits(
    runner: NetworkRunner, schema: Schema, initial: np.ndarray, values: np.ndarray
) -> Iterator[DecoderOutput]:
    """The visits of people with these initial states, in the arms that `values` gives them."""
    features = runner.over_time(initial, values[:, schema.arm].astype(int))
    wanted = {*schema.having("visit", "outcome")} - {*runner.coding.undrawn}
    return _outputs(runner.coding.repeated, features, runner.repeated_sd, wanted)


class OdeBaseline(Stage, tag="ode start"):
    """Draws each person's initial state from the prior, and decodes their baseline."""

    learned: TrainedNetwork
    variables: tuple[VariableIndex, ...]
    outlets: dict[VariableIndex, MarginalTransform]

    def __post_init__(self) -> None:
        self.learned.require({*PARTS} - {"field"})

    def draw(self, state: SimulationState, initial: np.ndarray | None = None) -> None:
        """Draw the baseline, and leave the initial states and the noise for `OdeVisits`."""
        runner, noise = NetworkRunner(self.learned), {}
        if initial is None:
            initial = runner.from_prior(state.uniform, state.normal)
        for output in decode_baseline(runner, state.schema, initial):
            if output.channel.levels:
                output.put_label(state)
            else:
                noise[output.variable] = state.normal()
                output.put_number(state, self.outlets[output.variable], noise[output.variable])
        carried = (noise.get(j, np.zeros(len(state))) for j in _first_numbers(runner.coding))
        state.carry(np.column_stack([*carried, initial]))

    def describe(self, schema: Schema) -> StageDescription:
        return StageDescription(self.variables)


class OdeVisits(Stage, tag="ode"):
    """Solves the ODE under each person's arm, and decodes their visits."""

    learned: TrainedNetwork
    variables: tuple[VariableIndex, ...]
    outlets: dict[VariableIndex, MarginalTransform]
    # How a label depends on the last one of its column, and a number's noise on the last noise.
    transitions: dict[VariableIndex, LogOdds] = field(default_factory=dict)
    correlations: dict[VariableIndex, Annotated[float, Meta(ge=-1, le=1)]] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        self.learned.require({"field", "visits"})

    def draw(self, state: SimulationState) -> None:
        """Draw every visit. Those after a terminal event are emptied once it is drawn."""
        runner, firsts = NetworkRunner(self.learned), _first_numbers(self.learned.coding)
        carried, initial = np.split(state.take(), [len(firsts)], axis=1)
        noise = dict(
            zip(firsts, carried.T, strict=True)
        )  # the latest, by a column's first variable
        for output in decode_visits(runner, state.schema, initial, state.values):
            j, first = output.variable, output.channel.variables[0]
            if output.channel.levels:
                output.put_label(state, self.transitions.get(j, ()))
            else:
                kept = self.correlations.get(j, 0.0)
                noise[first] = kept * noise[first] + np.sqrt(1 - kept**2) * state.normal()
                output.put_number(state, self.outlets[j], noise[first])

    def describe(self, schema: Schema) -> StageDescription:
        return StageDescription(self.variables)
