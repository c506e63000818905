"""The two stages by which a network fills a sheet: before the arm is drawn, and after."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pybridge.base.documents import Document, VariableIndex
from pybridge.synth.margins import QuantileCurve
from pybridge.synth.ode.coding import Channel, spans
from pybridge.synth.ode.learned import Learned, Runner
from pybridge.synth.ode.options import PARTS
from pybridge.synth.state import SimulationState
from pybridge.trial.schema import Schema


class Outlet(Document):
    """From the decoder's draws of a number to its released margin, rank for rank."""

    scores: QuantileCurve  # to normal scores
    quantiles: QuantileCurve


class Expectation(NamedTuple):
    """What the decoder expects of one variable."""

    variable: int
    channel: Channel
    features: np.ndarray  # (people, the channel's features)
    spread: float  # of a number

    def put(self, sheet: SimulationState, outlets: Mapping[int, Outlet]) -> None:
        """Draw the variable for every row."""
        j, offset = self.variable, sheet.offsets.get(self.variable, 0)
        if not self.channel.levels:
            scores = outlets[j].scores(self.features[:, 0] + self.spread * sheet.normal())
            sheet.put(j, outlets[j].quantiles(ndtr(scores + offset)))
            return
        variable = sheet.schema.variables[j]
        tilt = np.arange(len(variable.levels))
        if variable.kind != "ordinal":
            tilt = 1 * np.isin(tilt, sheet.schema.event_codes(j))
        odds = self.features[:, self.channel.places(variable)] * np.exp(np.outer(offset, tilt))
        shares = np.cumsum(odds, axis=1)
        sheet.put(j, 1.0 * (shares[:, :-1] < sheet.uniform()[:, None] * shares[:, -1:]).sum(axis=1))


def _expectations(
    channels: Sequence[Channel], features: np.ndarray, spreads: np.ndarray, wanted: Sequence[int]
) -> Iterator[Expectation]:
    for k, (channel, span) in enumerate(zip(channels, spans(channels), strict=True)):
        for j, step in zip(channel.variables, channel.steps, strict=True):
            if j in wanted:
                spread = 0.0 if channel.levels else float(spreads[k])
                yield Expectation(j, channel, features[:, step, span], spread)


def before_arm(runner: Runner, schema: Schema, start: np.ndarray) -> Iterator[Expectation]:
    """The baseline variables of people with these starts."""
    coding, wanted = runner.coding, schema.having("baseline")
    statics, first = runner.statics(start)[:, None], runner.at_baseline(start)[:, None]
    yield from _expectations(coding.static, statics, runner.static_spread, wanted)
    yield from _expectations(coding.repeated, first, runner.repeated_spread, wanted)


def after_arm(
    runner: Runner, schema: Schema, start: np.ndarray, values: np.ndarray
) -> Iterator[Expectation]:
    """The visits of people with these starts, in the arms that `values` gives them."""
    features = runner.over_time(start, values[:, schema.arm].astype(int))
    wanted = schema.having("visit", "outcome")
    return _expectations(runner.coding.repeated, features, runner.repeated_spread, wanted)


class OdeBaseline(Document, tag="ode start"):
    """Draws each person from the prior, and decodes their baseline."""

    learned: Learned
    variables: tuple[VariableIndex, ...]
    outlets: dict[VariableIndex, Outlet]

    def __post_init__(self) -> None:
        self.learned.require({*PARTS} - {"field"})

    def fill(self, sheet: SimulationState, start: np.ndarray | None = None) -> None:
        """Draw the baseline, and leave each person's start with the sheet for `OdeVisits`."""
        runner = Runner(self.learned)
        if start is None:
            start = runner.from_prior(sheet.uniform, sheet.normal)
        for expectation in before_arm(runner, sheet.schema, start):
            expectation.put(sheet, self.outlets)
        sheet.carry(start)


class OdeVisits(Document, tag="ode"):
    """Solves the ODE under each person's arm, and decodes their visits."""

    learned: Learned
    variables: tuple[VariableIndex, ...]
    outlets: dict[VariableIndex, Outlet]

    def __post_init__(self) -> None:
        self.learned.require({"field", "visits"})

    def fill(self, sheet: SimulationState) -> None:
        """Draw every visit. Those after a terminal event are emptied once it is drawn."""
        start = sheet.take()
        for expectation in after_arm(Runner(self.learned), sheet.schema, start, sheet.values):
            expectation.put(sheet, self.outlets)
