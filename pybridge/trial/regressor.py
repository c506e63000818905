"""Regression among a trial's variables, with its arm as the treatment."""

from dataclasses import dataclass, field

from pybridge.base.disclosure_policy import NO_CONTROL, DisclosurePolicy
from pybridge.engines.protocol import Engine
from pybridge.regression.regressor import Regressor
from pybridge.trial.schema import Schema


@dataclass
class TrialRegressor(Regressor):
    """A `Regressor` with the schema of the trial whose variables it fits."""

    schema: Schema = field(kw_only=True)


def trial_regressor(
    schema: Schema, engine: Engine, policy: DisclosurePolicy = NO_CONTROL
) -> TrialRegressor:
    """The regressor of a trial's variables. `copy` sets its other options."""
    baseline = {j: schema.variables[j] for j in schema.having("baseline")}
    return TrialRegressor(
        schema.variables,
        engine,
        policy,
        treatment=schema.arm,
        randomized=schema.randomized,
        strata={
            j for j, variable in baseline.items() if variable.discrete and variable.arms is None
        },
        schema=schema,
    )
