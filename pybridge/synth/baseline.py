"""The model of the baseline variables and the arm."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pybridge.base.documents import Document
from pybridge.synth.chain import Chain, ChainFitter
from pybridge.synth.order import baseline_order, conditional_variables
from pybridge.synth.settings import Settings
from pybridge.synth.stages.sequential_logit import SequentialLogit
from pybridge.synth.stages.stage import Stage
from pybridge.synth.state import CalibrationSample, SimulationState
from pybridge.synth.vine import Vine, fit_vine
from pybridge.table.cases import Cases
from pybridge.trial.regressor import TrialRegressor
from pybridge.trial.schema import Schema

CALIBRATION_ROWS = 4000
TILTED_ROWS = 4000  # on which truncated stages are calibrated
_VINE_WORK = 1e6  # rows × columns²; about 6 s of fitting, beyond which "auto" takes the chain


class Baseline(Document):
    """A vine copula, if one is used, then a chain for the other baseline variables and the arm."""

    vine: Vine | None
    chain: Chain

    def draw(self, state: SimulationState) -> None:
        """Draw the baseline and the arm for every row."""
        if self.vine is not None:
            self.vine.draw(state)
        self.chain.draw(state)
        schema, clusters = state.schema, state.shared and state.shared.clusters
        if schema.cluster is not None:
            state.write(schema.cluster, clusters.codes if clusters else np.zeros(len(state)))
        if clusters and schema.randomized:
            state.write(schema.arm, clusters.arms)

    def calibration_sample(
        self, schema: Schema, rows: int = CALIBRATION_ROWS, arms: Sequence[int] = ()
    ) -> CalibrationSample:
        """A quasi-random sample of baselines, with each person once in every one of the `arms`.

        By default that is all arms of a trial, and in a cohort the one arm that they draw.
        """
        people = CalibrationSample(schema, SimulationState.blank(schema, rows))
        self.draw(people)
        if not arms and schema.randomized:
            arms = range(len(schema.variables[schema.arm].levels))
        copies = len(arms) or 1
        sample = CalibrationSample(schema, np.tile(people.values.T, copies).T, copies, people.drawn)
        if arms:
            sample.values[:, schema.arm] = np.repeat(arms, rows)
        return sample

    def tilt(self, schema: Schema, follow_up: Chain) -> Chain:
        """The follow-up, with its truncated stages calibrated on people of this baseline."""
        if not follow_up.truncated:
            return follow_up
        arms = len(schema.variables[schema.arm].levels) if schema.randomized else 1
        return follow_up.tilted(self.calibration_sample(schema, max(TILTED_ROWS // arms, 200)))


def fit_baseline(
    regressor: TrialRegressor, cases: Cases, settings: Settings, first_stage: Stage | None = None
) -> Baseline:
    """Fit the baseline and the arm, on cases whose baseline is complete.

    A `first_stage` is already fitted. The chain then draws only what that leaves.
    """
    schema, policy = regressor.schema, settings.policy
    order = baseline_order(schema)
    conditional = conditional_variables(schema, order)
    joint = [j for j in order if np.ptp(cases.values[:, j]) > 0 and j not in conditional]
    affordable = settings.baseline == "auto" and len(cases) * len(joint) ** 2 <= _VINE_WORK
    wanted = (settings.baseline == "vine" or affordable) and schema.cluster is None
    if len(joint) < 2 or not wanted:
        joint = []
    known = joint if first_stage is None else first_stage.describe(schema).variables
    rest = [j for j in order if j not in known] + [schema.arm] * (not schema.randomized)

    vine = (
        fit_vine(schema.variables, cases.first(), joint, policy, settings.vine == "all")
        if joint
        else None
    )
    chain = Chain((), {})
    if rest:
        flexible = replace(regressor, flexible=True, modifiers=())
        chain = ChainFitter(flexible, cases, lambda *_: cases, policy).fit(known, rest)
    if first_stage is not None:
        chain = Chain((first_stage, *chain.stages), chain.scales)
    if chain.truncated:
        people = CalibrationSample(schema, SimulationState.blank(schema, TILTED_ROWS))
        Baseline(vine, Chain((), {})).draw(people)
        chain = chain.tilted(people)
    if schema.randomized:
        chain = Chain((*chain.stages, _allocation(schema, cases)), chain.scales)
    return Baseline(vine, chain)


def _allocation(schema: Schema, cases: Cases) -> SequentialLogit:
    arms = len(schema.variables[schema.arm].levels)
    observed = np.bincount(cases.values[:, schema.arm].astype(int), minlength=arms) / len(cases)
    return SequentialLogit(
        schema.arm, (), tuple(range(arms)), np.array(schema.allocation or observed)
    )
