"""A multi-part model (Duan et al. 1983) for a number that mostly has one of a few values.

Such values are often not measurements: each batch of an assay may report its own detection limit.
Who has one then has little to do with where it lies among the others, so no monotone function of
one latent variable can tell. A logistic regression per value does, and the usual model is fitted to
the other people.
"""

from functools import partial

import numpy as np
from scipy.special import expit

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.regression.regressor import Regression
from pybridge.synth.stages.inputs import StageInputs
from pybridge.synth.stages.sequential_logit import binomial_of_rows
from pybridge.synth.state import SimulationState
from pybridge.table.design import SPIKE
from pybridge.table.grid import unit

_MOST = 0.85  # of people have one of the values
_FEWEST = 3 * MIN_CELL_SIZE  # people in each part


class PointMass(Document):
    """Who has this value, of those who have none of the earlier masses."""

    value: float
    regression: Regression  # the log odds, with predictors on their scales
    above: bool  # it is higher than the others' mean, so an offset that raises values favours it


def draw_point_masses(
    masses: tuple[PointMass, ...], state: SimulationState, j: int, cells: np.ndarray
) -> None:
    """Replace some of these draws of variable j by the masses' values."""
    for mass in reversed(masses):
        log_odds = mass.regression.predict(state.features) + (2 * mass.above - 1) * state.offset(j)
        cells[state.uniform() < expit(log_odds)] = mass.value


def fit_point_masses(inputs: StageInputs) -> tuple[tuple[PointMass, ...], StageInputs]:
    """The masses, if the variable is of this kind, and the inputs for the other people's model."""
    j, observed = inputs.j, ~inputs.cases.imputed[:, inputs.j]
    cells, masses = inputs.cases.values[:, j], []
    variable = inputs.variable
    if variable.discrete or j in inputs.schema.times_to_event or variable.role == "outcome":
        return (), inputs  # an outcome keeps the one latent scale on which its effect is calibrated
    values = _masses(cells[observed], unit(variable))
    for value in values:
        cases, y = inputs.scored.first().where(observed), 1.0 * (cells[observed] == value)
        regression, _ = inputs.regressor.fit_flexible(
            cases,
            partial(binomial_of_rows, y, cases.fit_weights),
            np.ones(len(y), dtype=bool),
            inputs.predictors,
            inputs.place,
        )
        observed = observed & (cells != value)
        masses.append(PointMass(value, regression, bool(value > cells[observed].mean())))
    return tuple(masses), inputs.where(observed) if masses else inputs


def _masses(cells: np.ndarray, step: float) -> list[float]:
    """The common values, commonest first; none if they are only the ends, or points of a scale."""
    values, counts = np.unique(cells, return_counts=True)
    common = counts >= max(SPIKE * len(cells), _FEWEST)
    others = counts[~common].sum()
    scale = common.any() and np.diff(values[common]).min(initial=np.inf) < 1.5 * step
    if scale or not common[1:-1].any() or not _FEWEST <= others <= (1 - _MOST) * len(cells):
        return []
    return values[common][np.argsort(-counts[common], kind="stable")].tolist()
