"""Exponential tilting that gives a truncated stage the distribution that it had before.

Of all conditional distributions that keep the rules and have the stage's own margin and slopes, the
tilted one is nearest to the stage in Kullback-Leibler divergence (Csiszár 1975). With margins
alone, this is iterative proportional fitting of a table with structural zeros.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from pybridge.base.documents import Document, VariableIndex
from pybridge.base.matrices import correlations
from pybridge.regression.regressor import Regression
from pybridge.table.design import design, main_effects
from pybridge.trial.schema import Schema

_BINS = 20
_PREDICTORS = 6  # beside the arm, the earlier variables whose slopes are kept
_RIDGE, _SLOPE_RIDGE = 2e-4, 5e-3  # so that what the rules make impossible gets no infinite weight
_STEPS, _TOLERANCE = 20, 1e-7


class Tilt(Document):
    """A log weight for each draw: its cell's own, plus the cell's score times the row's slope."""

    variables: tuple[VariableIndex, ...]
    cuts: tuple[np.ndarray, ...]  # per variable; an empty value has a cell above them all
    weights: np.ndarray
    scores: np.ndarray
    slope: Regression

    def log_weights(self, drawn: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Of draws shaped (rows, variables), given `slope`'s prediction for each row."""
        cells = _cells(self.cuts, drawn)
        return self.weights[cells] + slopes * self.scores[cells]


def _cells(cuts: Sequence[np.ndarray], drawn: np.ndarray) -> np.ndarray:
    cells = np.zeros(drawn.shape[:-1], dtype=int)
    for k, edges in enumerate(cuts):
        x = drawn[..., k]
        cells = cells * (len(edges) + 2) + edges.searchsorted(x) + np.isnan(x)
    return cells


def fit_tilt(
    schema: Schema,
    values: np.ndarray,
    variables: Sequence[int],
    drawn: np.ndarray,
    kept: np.ndarray,
) -> Tilt:
    """The tilt under which one `kept` draw per row is distributed as all the draws are.

    `drawn` is (draws, rows, variables), and `values` holds the rows' earlier variables.
    """
    cuts = tuple(_cuts(schema, j, drawn[..., k]) for k, j in enumerate(variables))
    cells, rows = _cells(cuts, drawn), drawn.shape[1]
    count = int(np.prod([len(edges) + 2 for edges in cuts]))
    flat = (cells + count * np.arange(rows)).ravel()
    offered, allowed = (
        np.bincount(flat, weights, rows * count).reshape(rows, count)
        for weights in (None, 1.0 * kept.ravel())
    )
    shares = offered / len(drawn)
    scores = _scores(schema, variables[-1], drawn[..., -1].ravel(), cells.ravel(), count)
    terms = main_effects(schema.variables, values, _predictors(schema, values, shares @ scores))
    x = design(terms, values)[:, 1:]
    centres, spreads = x.mean(axis=0), x.std(axis=0) + 1e-300
    weights, slopes = _newton(shares, allowed, scores, (x - centres) / spreads)
    slopes /= spreads
    slope = Regression(terms, np.r_[-centres @ slopes, slopes][None])
    return Tilt(tuple(variables), cuts, weights, scores, slope)


def _cuts(schema: Schema, j: int, drawn: np.ndarray) -> np.ndarray:
    """Between the levels, or at quantiles, which lie closer together in the tails."""
    if (variable := schema.variables[j]).discrete:
        return np.arange(len(variable.levels) - 1) + 0.5
    seen = drawn[~np.isnan(drawn)]
    shares = np.sin(np.linspace(0, np.pi / 2, _BINS + 1)[1:-1]) ** 2
    return np.unique(np.quantile(seen, shares, method="inverted_cdf")) if len(seen) else seen


def _scores(schema: Schema, j: int, drawn: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    """Each cell's mean standardized value; 0 for labels without an order."""
    seen = ~np.isnan(drawn)
    if schema.variables[j].kind == "categorical" or not seen.any() or not np.ptp(drawn[seen]):
        return np.zeros(count)
    z = (drawn[seen] - drawn[seen].mean()) / drawn[seen].std()
    return np.bincount(cells[seen], z, count) / np.maximum(np.bincount(cells[seen], None, count), 1)


def _predictors(schema: Schema, values: np.ndarray, expected: np.ndarray) -> list[int]:
    """The arm, and the known variables most correlated with the stage's mean."""
    known = [
        j
        for j, variable in enumerate(schema.variables)
        if variable.derived is None and not np.isnan(values[:, j]).all()
    ]
    if not known or not np.ptp(expected):
        return []
    ordered = [j for j in known if schema.variables[j].kind != "categorical"]
    strength = np.nan_to_num(np.abs(correlations(expected[None], values.T[ordered])[0]))
    strongest = np.take(ordered, np.argsort(-strength.round(9), kind="stable")[:_PREDICTORS])
    return sorted({*map(int, strongest), *({schema.arm} & {*known})})


def _newton(
    offered: np.ndarray, allowed: np.ndarray, scores: np.ndarray, x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The penalized conditional logit among each row's `allowed` cells, by Newton's method."""
    count, rows = len(scores), allowed.any(axis=1)
    target = np.r_[offered.mean(axis=0), offered @ scores @ x / len(x)]
    with np.errstate(divide="ignore"):
        base, x = np.log(allowed[rows]), x[rows]
    ridge = np.r_[np.full(count, _RIDGE), np.full(x.shape[1], _SLOPE_RIDGE)]

    def logits(theta: np.ndarray) -> np.ndarray:
        return base + theta[:count] + np.outer(x @ theta[count:], scores)

    def loss(theta: np.ndarray) -> float:
        return logsumexp(logits(theta), axis=1).mean() - target @ theta + ridge @ theta**2 / 2

    theta = np.zeros(len(ridge))
    for _ in range(_STEPS if rows.any() else 0):
        p = softmax(logits(theta), axis=1)
        mean = p @ scores
        gradient = np.r_[p.mean(axis=0), mean @ x / len(x)] - target + ridge * theta
        cross = (p * (scores - mean[:, None])).T @ x
        hessian = np.block(
            [
                [np.diag(p.sum(axis=0)) - p.T @ p, cross],
                [cross.T, (x.T * (p @ scores**2 - mean**2)) @ x],
            ]
        )
        step = np.linalg.solve(hessian / len(x) + np.diag(ridge), gradient)
        if step @ gradient < _TOLERANCE:
            break
        before = loss(theta)
        theta -= (
            next((s for s in 0.5 ** np.arange(12) if loss(theta - s * step) < before), 0) * step
        )
    return theta[:count], theta[count:]
