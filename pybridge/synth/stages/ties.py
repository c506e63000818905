"""Ties in an order between two numbers, as when death is also the end of progression-free survival.

A two-part model: a logistic regression says who is tied, and the variable's usual stage is fitted
to the others.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document, VariableIndex
from pybridge.regression.likelihoods import Binomial
from pybridge.regression.regressor import Regression
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.sequential_logit import SequentialLogit
from pybridge.synth.state import SimulationState
from pybridge.table.constraints import ordered_with
from pybridge.table.grid import on_grid

_MIN_UNTIED = 4 * MIN_CELL_SIZE  # people, to whom the other part is fitted

Interval = tuple[float, float | None] | None


class Ties(Document):
    """Who has the same value of `variable` as of the earlier `partner`."""

    variable: VariableIndex
    partner: VariableIndex
    regression: Regression  # the log odds of a tie
    bounds: tuple[float, float]  # of the variable; a partner beyond them is never tied with
    interval: Interval = None  # of times to an event: that in which a partner can be tied with
    flag: SequentialLogit | None = None  # of the outcome's time: how a tied one ends

    def draw(self, state: SimulationState) -> np.ndarray:
        """Write the tied rows, and return them."""
        values = state.values
        rows = state.uniform() < expit(self.regression.predict(values))
        rows &= np.isnan(values[:, self.variable]) & state.possible(self.variable)
        rows &= _at_risk(values[:, self.partner], self.interval)
        partner, variable = values[:, self.partner], state.schema.variables[self.variable]
        rows &= on_grid(partner.clip(*self.bounds), variable) == partner
        if self.flag is not None:
            j = self.flag.variable
            state.put(j, self.flag.codes(state, state.schema.event_codes(j)), rows)
        state.write(self.variable, partner, rows)
        return rows


def _at_risk(partner: np.ndarray, interval: Interval) -> np.ndarray:
    if interval is None:
        return ~np.isnan(partner)
    return (partner >= interval[0]) & (partner < (np.inf if interval[1] is None else interval[1]))


def _partners(inputs: StageInputs, j: int) -> dict[int, Interval]:
    """The numbers already drawn that variable j may equal but not pass, and where they are so."""
    schema, until = inputs.schema, inputs.followed_until
    drawn: dict[int, Interval] = dict.fromkeys(inputs.predictors, inputs.interval)
    for time in schema.having("time") if until else ():
        drawn[time] = (0.0, until if until < np.inf else None)
    ordered = ordered_with(schema.constraints, j, exactly=True)
    return {k: drawn[k] for k in ordered if k in drawn and not schema.variables[k].discrete}


def fit_ties(inputs: StageInputs) -> tuple[Ties | None, StageInputs]:
    """The model of ties, if enough people have one, and the inputs for the stage of the others."""
    j = inputs.j if inputs.interval is None else inputs.schema.having("time")[0]
    if inputs.schema.variables[j].discrete or (
        inputs.interval is None and inputs.since() is not None
    ):
        return None, inputs  # a level, or a duration of 0, is a point mass that its stage keeps
    cases, partners = inputs.cases, _partners(inputs, j)
    values, own = cases.values, ~cases.imputed

    def tied_with(k: int) -> np.ndarray:
        return (values[:, j] == values[:, k]) & _at_risk(values[:, k], partners[k])

    def count(k: int) -> int:
        """The ties, less those at their commonest value: a shared floor is the stage's to keep."""
        sizes = np.unique(values[tied_with(k) & own[:, j] & own[:, k], j], return_counts=True)[1]
        return int(sizes.sum() - sizes.max(initial=0))

    counts = {k: count(k) for k in partners}
    if not counts or counts[k := max(counts, key=counts.__getitem__)] < MIN_CELL_SIZE:
        return None, inputs
    tied = tied_with(k)
    if (
        cases.frequencies @ (~tied & own[:, j] & _at_risk(values[:, j], inputs.interval))
        < _MIN_UNTIED
    ):
        return None, inputs
    # An imputed value is seldom tied, so only observed pairs tell the share.
    paired = cases.first().where(_at_risk(values[:, k], partners[k]) & own[:, j] & own[:, k])
    y = 1.0 * (paired.values[:, j] == paired.values[:, k])
    regressor = inputs.regressor.copy(flexible=True)
    regression, _ = regressor.fit_flexible(
        paired,
        lambda rows: Binomial(y[rows], paired.fit_weights[rows]),
        np.ones(len(y), dtype=bool),
        inputs.predictors,
        inputs.place,
    )
    low, high = replace(inputs, j=j).bounds()
    ties = Ties(j, k, regression, (low, high), partners[k])
    if inputs.interval is not None:
        ended = cases.where(tied)
        flag = SequentialLogit.fit(
            replace(inputs, regressor=regressor, cases=ended, scored=ended, scales={})
        )
        ties = Ties(j, k, regression, (low, high), inputs.interval, flag)
    return ties, inputs.where(~tied)
