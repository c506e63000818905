"""Imputation on Box-Cox scales (Box and Cox 1964), which can reach beyond the observed values.

Predictive mean matching can only copy a donor, so it cannot restore a tail that went missing. Here
each number is raised to the power under which its regression errors look most normal, imputed by
Bayesian linear regression, and transformed back. The default generator is fitted to these tables.
"""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from pybridge.base.matrices import solve_scaled
from pybridge.imputation.chained_equations import Imputations, run_sampler
from pybridge.imputation.imputers import NORM, PMM, Imputers, choose_imputers
from pybridge.imputation.predictor_selection import AS_MICE, PredictorOptions
from pybridge.imputation.screening import ROWS_PER_TERM
from pybridge.table.column import Column
from pybridge.table.design import SPIKE, Term, design, main_effects
from pybridge.table.table import Table

_POWERS = np.linspace(-1, 2, 13)
_LEAST_GAIN = 2.0  # in log likelihood, that a power needs over no transformation
_SAMPLE = 2000  # rows from which a power is chosen
_LOST_TAIL = 0.005  # imputed values may pass the observed range if this share of rows do
_REACH = 0.5  # and then by this share of the range, on the Box-Cox scale


@dataclasses.dataclass(frozen=True)
class BoxCox:
    """The transformation ((y + shift) / unit) ** power / power, or the logarithm for power 0."""

    power: float = 1.0
    shift: float = 0.0
    unit: float = 1.0

    def forward(self, y: np.ndarray) -> np.ndarray:
        """The transformed values."""
        y = (y + self.shift) / self.unit
        return np.log(y) if self.power == 0 else y**self.power / self.power

    def inverse(self, z: np.ndarray) -> np.ndarray:
        """Transformed values in their own units again."""
        if self.power == 1:
            return z * self.unit - self.shift
        y = np.exp(z) if self.power == 0 else np.maximum(z * self.power, 1e-9) ** (1 / self.power)
        return y * self.unit - self.shift


def has_spike(cells: np.ndarray) -> bool:
    """Whether the values have a point mass, as at a floor or in a count with many zeros."""
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    return bool(counts.max() > SPIKE * counts.sum())


def impute_box_cox(
    table: Table,
    *,
    m: int,
    iterations: int,
    seed: int,
    imputers: Imputers = None,
    products: Sequence[Term] = (),
    untransformed: Collection[int] = (),
    options: PredictorOptions = AS_MICE,
) -> Imputations:
    """Impute every missing value m times, in Python. `products` are further predictors.

    The tables come from one chain, in a quarter of the iterations that m chains take. They suit a
    fit to all of them together, and not Rubin's rules.
    """
    from pybridge.engines.python.chained import sample_one_chain

    columns, chosen = table.columns, choose_imputers(table.columns, imputers)
    values, powers = table.values.copy(order="F"), {}
    for j, column in enumerate(columns):
        if not column.discrete and column.derived is None and not np.isnan(values[:, j]).all():
            as_it_is = column.kind == "date" or j in untransformed or chosen[j].outside
            powers[j] = BoxCox() if as_it_is else choose_power(columns, values, j)
            values[:, j] = powers[j].forward(values[:, j])
        if imputers is None and column.kind == "ordinal":
            chosen[j] = PMM
        elif imputers is None and j in powers and not has_spike(values[:, j]):
            chosen[j] = NORM

    scaled = Table(
        (*columns, *(Column(term.name(columns), "continuous") for term in products)),
        np.column_stack([values, *(term.column(values) for term in products)]),
        np.pad(table.absent, ((0, 0), (0, len(products)))),
    )
    added = range(len(columns), len(scaled.columns))
    options = dataclasses.replace(
        options,
        order=options.order and [*options.order, *added],
        times=options.times and [*options.times, *(0 for _ in added)],
    )
    by_name = dict(zip(table.names, chosen, strict=True))
    drawn = run_sampler(scaled, sample_one_chain, m, iterations, seed, by_name, options)
    cells = {
        j: _back_transformed(columns[j], powers[j], table.values[:, j], z) if j in powers else z
        for j, z in drawn.cells.items()
    }
    return dataclasses.replace(drawn, data=table, cells=cells)


def choose_power(columns: Sequence[Column], values: np.ndarray, j: int) -> BoxCox:
    """Column j's power by profile likelihood, in a regression on the columns before it."""
    rows = np.flatnonzero(~np.isnan(values[:, j]))
    y = values[rows, j]
    if y.min() < 0 or np.ptp(y) == 0:
        return BoxCox()
    shift = 0.0 if y.min() > 0 else float(np.quantile(y[y > 0], 0.05))
    unit = float(np.exp(np.log(y + shift).mean()))  # the geometric mean, which makes the Jacobian 1
    sampled = rows[:: -(-len(rows) // _SAMPLE)]
    x = _latest_terms(columns, values, j if len(rows) < len(values) else 0, sampled)
    y = values[sampled, j]
    candidates = np.column_stack([BoxCox(p, shift, unit).forward(y) for p in _POWERS])
    x[:, 1:] -= x[:, 1:].mean(axis=0)
    errors = candidates - x @ solve_scaled(x.T @ x, x.T @ candidates)
    jacobian = (_POWERS - 1) * np.log((y + shift) / unit).sum()
    likelihood = jacobian - len(y) / 2 * np.log((errors**2).sum(axis=0) + 1e-300)
    best = int(likelihood.argmax())
    clear = likelihood[best] > likelihood[_POWERS == 1][0] + _LEAST_GAIN
    return BoxCox(float(_POWERS[best]), shift, unit) if clear else BoxCox()


def _latest_terms(
    columns: Sequence[Column], values: np.ndarray, j: int, rows: np.ndarray
) -> np.ndarray:
    """The design of the columns before j in these rows: their latest terms, one in ten rows."""
    most, terms = len(rows) // ROWS_PER_TERM, list[Term]()
    part = values[:, :j].T.take(rows, axis=1).T
    for k in reversed(range(j)):
        if len(terms) < most and columns[k].derived is None:
            terms[:0] = main_effects(columns, part, [k])
    return design(terms[-most:], part)


def _back_transformed(
    column: Column, power: BoxCox, real: np.ndarray, drawn: np.ndarray
) -> np.ndarray:
    """Imputed values in their own units and precision, clipped not far past the observed range."""
    ends = np.array([np.nanmin(real), np.nanmax(real)])
    low, high = power.forward(ends)
    enough = len(drawn) * max(_LOST_TAIL * len(real), 6)
    reach = _REACH * (high - low)
    low, high = (
        low - reach * ((drawn < low).sum() > enough),
        high + reach * ((drawn > high).sum() > enough),
    )
    cells = power.inverse(np.clip(drawn, low, high))
    floor = column.minimum if column.minimum is not None or ends[0] < 0 else 0
    span = np.ptp(ends)
    cells = np.clip(cells, ends[0] - span, ends[1] + span)
    return np.clip(cells, floor, column.maximum).round(column.decimals)
