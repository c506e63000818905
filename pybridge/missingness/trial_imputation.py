"""Imputation of a trial: what its design adds to the imputation of any table.

Columns are visited in the order of the user's file, as mice would. A randomized arm is never
imputed. It is the last predictor to be screened out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pybridge.base.disclosure_policy import DEFAULT_POLICY, NO_CONTROL, DisclosurePolicy
from pybridge.base.errors import MethodError
from pybridge.engines.protocol import Engine
from pybridge.imputation.box_cox import impute_box_cox
from pybridge.imputation.chained_equations import Imputations, Shifts, impute_table
from pybridge.imputation.imputers import Imputers
from pybridge.imputation.predictor_selection import PredictorOptions
from pybridge.missingness.response_models import observation_order, time_points
from pybridge.table.design import Term
from pybridge.trial.trial import Trial


def impute_trial(
    trial: Trial,
    engine: Engine,
    *,
    m: int | None = None,
    iterations: int = 10,
    seed: int,
    imputers: Imputers = None,
    shifts: Shifts | None = None,
    policy: DisclosurePolicy = NO_CONTROL,
    monotone: bool = False,
) -> Imputations:
    """Multiple imputation by chained equations; see `impute_table`.

    With `monotone`, each variable is imputed from the complete ones and from its past.
    """
    options = trial_options(trial, policy)
    if monotone:
        options = replace(options, order=observation_order(trial), monotone=True)
    return impute_table(
        trial.table,
        engine,
        m=m,
        iterations=iterations,
        seed=seed,
        imputers=imputers,
        shifts=shifts,
        options=options,
    )


def impute_trial_box_cox(
    trial: Trial,
    *,
    m: int,
    iterations: int,
    seed: int,
    imputers: Imputers = None,
    products: Sequence[Term] = (),
) -> Imputations:
    """The default generator's imputation: `impute_box_cox` with every screen of predictors."""
    return impute_box_cox(
        trial.table,
        m=m,
        iterations=iterations,
        seed=seed,
        imputers=imputers,
        products=products,
        # The time of a terminal event says which visits exist, so it keeps its units.
        untransformed=trial.schema.having("time") if trial.schema.terminal else (),
        options=trial_options(trial, DEFAULT_POLICY, screen=True),
    )


def missforest_trial(trial: Trial, iterations: int, seed: int) -> Imputations:
    """Single imputation by random forests; see `missforest`."""
    from pybridge.imputation.missforest import missforest

    return missforest(trial.table, iterations=iterations, seed=seed, options=trial_options(trial))


def trial_options(
    trial: Trial, policy: DisclosurePolicy = NO_CONTROL, screen: bool = False
) -> PredictorOptions:
    """The order of the user's file, and the arm as the last predictor to go."""
    schema = trial.schema
    if trial.missing[:, schema.arm].any() and (schema.randomized or schema.time_varying):
        raise MethodError(
            f"The arm {schema.names[schema.arm]!r} has gaps, and is never imputed. "
            "Leave those people out."
        )
    order = np.argsort([variable.position for variable in schema.variables], kind="stable")
    times = time_points(schema).tolist() if screen else None
    return PredictorOptions(order.tolist(), (schema.arm,), times, screen, policy)
