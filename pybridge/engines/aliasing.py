"""Aliasing between the arm and baseline, as when whole sites were randomized."""

from collections.abc import Sequence

import numpy as np

from pybridge.base.matrices import solve_scaled
from pybridge.trial.cases import Cases
from pybridge.trial.design import Term, design
from pybridge.trial.schema import Schema


def credit_arm(schema: Schema, terms: Sequence[Term], beta: np.ndarray, cases: Cases) -> np.ndarray:
    """The same fit, in which the arm has any effect that baseline could claim as well.

    Where sites fix the arm, their effects are centred within arms. Otherwise the effect would
    vanish once arms are randomized afresh.
    """
    arms, baseline = [], []
    for k, term in enumerate(terms, 1):
        variable = schema.variables[term.variable]
        if term.plain and variable.role == "arm":
            arms.append(k)
        elif term.plain and variable.role == "baseline" and variable.arms is None:
            baseline += [k] * variable.discrete
    if not (schema.randomized and arms and baseline):
        return beta
    x = design([terms[k - 1] for k in arms + baseline], cases.values)[:, 1:]
    x -= (centres := np.average(x, axis=0, weights=cases.people))
    gram, a = (x.T * cases.people) @ x, len(arms)
    as_baseline = solve_scaled(gram[a:, a:], gram[a:, :a])
    left, contrasts = np.linalg.eigh(gram[:a, :a] - gram[:a, a:] @ as_baseline)
    fixed = contrasts[:, left < 1e-6]  # the contrasts between arms that baseline determines
    moved = fixed @ np.linalg.solve(
        fixed.T @ gram[:a, :a] @ fixed, fixed.T @ gram[:a, a:] @ beta[baseline]
    )
    change, beta = np.r_[moved, -as_baseline @ moved], beta.copy()
    beta[arms + baseline] += change
    beta[0] -= centres @ change
    return beta
