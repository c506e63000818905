"""The model of the baseline variables and the arm."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pybridge.base.documents import Document
from pybridge.synth.chain import Chain, ChainFitter
from pybridge.synth.settings import Settings
from pybridge.synth.stages.sequential_logit import SequentialLogit
from pybridge.synth.stages.stage import Stage
from pybridge.synth.state import CalibrationSample, SimulationState
from pybridge.synth.vine import Vine, fit_vine
from pybridge.table.cases import Cases
from pybridge.trial.regressor import TrialRegressor
from pybridge.trial.schema import Schema

CALIBRATION_ROWS = 4000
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


def baseline_order(schema: Schema) -> list[int]:
    """The variables drawn before the arm: categories, then numbers."""
    variables = schema.variables
    own = [
        j
        for j in schema.having("baseline")
        if variables[j].derived is None and variables[j].arms is None
    ]
    return sorted(own, key=lambda j: not variables[j].discrete)


def follow_up_order(schema: Schema) -> tuple[list[int], list[int]]:
    """The variables that are known once the arm is drawn, and those drawn after it."""
    known = sorted([*baseline_order(schema), schema.arm])
    modelled = [j for j, v in enumerate(schema.variables) if v.derived is None and v.arms != ()]
    return known, [j for j in modelled if j not in known]


def fit_baseline(
    regressor: TrialRegressor, cases: Cases, settings: Settings, first_stage: Stage | None = None
) -> Baseline:
    """Fit the baseline and the arm, on cases whose baseline is complete.

    A `first_stage` is already fitted. The chain then draws only what that leaves.
    """
    schema, policy = regressor.schema, settings.policy
    order = baseline_order(schema)
    joint = [
        j for j in order if np.ptp(cases.values[:, j]) > 0 and schema.variables[j].after is None
    ]
    affordable = settings.baseline == "auto" and len(cases) * len(joint) ** 2 <= _VINE_WORK
    if len(joint) < 2 or not (settings.baseline == "vine" or affordable):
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
    if schema.randomized:
        chain = Chain((*chain.stages, _allocation(schema, cases)), chain.scales)
    return Baseline(vine, chain)


def _allocation(schema: Schema, cases: Cases) -> SequentialLogit:
    arms = len(schema.variables[schema.arm].levels)
    observed = np.bincount(cases.values[:, schema.arm].astype(int), minlength=arms) / len(cases)
    return SequentialLogit(
        schema.arm, (), tuple(range(arms)), np.array(schema.allocation or observed)
    )
