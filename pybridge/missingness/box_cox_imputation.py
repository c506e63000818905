"""Imputation that can reach beyond the observed values, on variance-stabilizing scales.

Matching can only copy a donor, so it cannot restore a tail that went missing. Here each number is
raised to the power under which its regression errors look most normal (Box and Cox 1964), imputed
by Bayesian normal regression, and taken back.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import DEFAULT_POLICY
from pybridge.base.matrices import solve_scaled
from pybridge.engines.protocol import Chains, Draws
from pybridge.engines.python import PythonEngine
from pybridge.imputation.imputers import Imputers, choose_imputers
from pybridge.missingness.trial_imputation import Imputations, impute_trial
from pybridge.table.design import Term, design, main_effects
from pybridge.trial.schema import Variable
from pybridge.trial.trial import Trial

SPIKE = 0.15  # a normal model would flatten a value that this share of people have
_POWERS = np.linspace(-1, 2, 13)
_EVIDENCE = 2.0  # the gain in log likelihood that a power needs over the number as it is
_SAMPLE = 2000  # rows from which a power is chosen
_LOST_TAIL = 0.005  # imputed values may pass the observed range if this share of people do
_REACH = 0.5  # and then by this share of the range, on the stabilized scale


@dataclass(frozen=True)
class BoxCox:
    """The scale ((y + shift) / unit) ** power, with a logarithm for power 0."""

    power: float = 1.0
    shift: float = 0.0
    unit: float = 1.0

    def forward(self, y: np.ndarray) -> np.ndarray:
        """Onto the scale."""
        y = (y + self.shift) / self.unit
        return np.log(y) if self.power == 0 else y**self.power / self.power

    def back(self, z: np.ndarray) -> np.ndarray:
        """Off the scale."""
        if self.power == 1:
            return z * self.unit - self.shift
        y = np.exp(z) if self.power == 0 else np.maximum(z * self.power, 1e-9) ** (1 / self.power)
        return y * self.unit - self.shift


class _OneChain(PythonEngine):
    """A generator pools its tables, so one chain gives them in a quarter of the sweeps."""

    def impute(self, chains: Chains, m: int, iterations: int, seed: int) -> Draws:
        from pybridge.engines.python.chained import impute_along

        return impute_along(chains, m, iterations, seed)


def has_spike(cells: np.ndarray) -> bool:
    """Whether many people share one value, as at a floor or in a count with many zeros."""
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    return bool(counts.max() > SPIKE * counts.sum())


def impute_box_cox(
    trial: Trial,
    *,
    m: int,
    iterations: int,
    seed: int,
    imputers: Imputers = None,
    products: Sequence[Term] = (),
) -> Imputations:
    """Fill every gap m times. `products` are further predictors, such as interactions."""
    schema, variables = trial.schema, trial.schema.variables
    numbers = [
        j
        for j, v in enumerate(variables)
        if not v.discrete and v.relation is None and not np.isnan(trial.values[:, j]).all()
    ]
    values, powers = trial.values.copy(order="F"), {}
    for j in numbers:
        # The time of a terminal event says which visits exist, so it keeps its units.
        fixed = variables[j].kind == "date" or (schema.terminal and variables[j].role == "time")
        powers[j] = BoxCox() if fixed else _choose_power(variables, values, j)
        values[:, j] = powers[j].forward(values[:, j])

    chosen = dict(zip(schema.names, choose_imputers(variables, imputers), strict=True))
    if imputers is None:
        chosen |= {v.name: "pmm" for v in variables if v.kind == "ordinal"}
        chosen |= {variables[j].name: "norm" for j in numbers if not has_spike(values[:, j])}
    # Relations and order hold in the original units, so they are restored afterwards.
    plain = [replace(v, after=None) for v in variables]
    extra = [
        Variable(
            term.name(variables),
            "continuous",
            column="",
            position=len(variables) + k,
            role="baseline",
        )
        for k, term in enumerate(products)
    ]
    table = np.column_stack([values, *(term.column(values) for term in products)])
    scaled = Trial.from_values(replace(schema, variables=(*plain, *extra)), table)
    draws = impute_trial(
        scaled,
        _OneChain(),
        m=m,
        iterations=iterations,
        seed=seed,
        imputers=chosen,
        sparing=True,
        policy=DEFAULT_POLICY,
    )
    cells = {
        j: _restore(variables[j], powers[j], trial.values[:, j], drawn) if j in powers else drawn
        for j, drawn in draws.cells.items()
    }
    return Imputations(trial, m, cells, draws.imputers, draws.notes)


def _choose_power(variables: Sequence[Variable], values: np.ndarray, j: int) -> BoxCox:
    """The Box-Cox power of number j, given the variables before it, on their own scales."""
    rows = np.flatnonzero(~np.isnan(values[:, j]))
    y = values[rows, j]
    if y.min() < 0 or np.ptp(y) == 0:
        return BoxCox()
    shift = 0.0 if y.min() > 0 else float(np.quantile(y[y > 0], 0.05))
    unit = float(np.exp(np.log(y + shift).mean()))  # in which the Jacobian is 1
    part = np.asfortranarray(values[rows[:: -(-len(rows) // _SAMPLE)]])
    earlier = [k for k in range(j) if variables[k].relation is None]
    terms = main_effects(variables, part, earlier) if len(rows) < len(values) else ()
    x = design(terms[-(len(part) // 10) :] if len(part) >= 10 else (), part)
    candidates = np.column_stack([BoxCox(p, shift, unit).forward(part[:, j]) for p in _POWERS])
    x[:, 1:] -= x[:, 1:].mean(axis=0)
    errors = candidates - x @ solve_scaled(x.T @ x, x.T @ candidates)
    jacobian = (_POWERS - 1) * np.log((part[:, j] + shift) / unit).sum()
    likelihood = jacobian - len(part) / 2 * np.log((errors**2).sum(axis=0) + 1e-300)
    best = int(likelihood.argmax())
    clear = likelihood[best] > likelihood[_POWERS == 1][0] + _EVIDENCE
    return BoxCox(float(_POWERS[best]), shift, unit) if clear else BoxCox()


def _restore(variable: Variable, power: BoxCox, real: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Imputed values in their own units and precision, kept from absurd extremes."""
    ends = np.array([np.nanmin(real), np.nanmax(real)])
    low, high = power.forward(ends)
    enough = len(drawn) * max(_LOST_TAIL * len(real), 6)
    reach = _REACH * (high - low)
    low, high = (
        low - reach * ((drawn < low).sum() > enough),
        high + reach * ((drawn > high).sum() > enough),
    )
    cells = power.back(np.clip(drawn, low, high))
    floor = variable.minimum if variable.minimum is not None or ends[0] < 0 else 0
    span = np.ptp(ends)
    cells = np.clip(cells, ends[0] - span, ends[1] + span)
    return np.clip(cells, floor, variable.maximum).round(variable.decimals)
