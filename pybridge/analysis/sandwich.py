"""Sandwich (robust, Huber-White) variances from influence functions, by person or by cluster."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.protocol import AnalysisSet
from pybridge.base.errors import MethodError
from pybridge.base.matrices import solve_scaled, weighted_gram
from pybridge.engines.protocol import Engine

_MOST_LEVERAGE = 0.75  # so that one person who alone decides a term has a finite influence
_SINGULAR = 1e-10  # an eigenvalue of a matrix whose entries are about 1


class WorkingModel(NamedTuple):
    """The weighted least-squares fit that an estimator resembles, which gives the leverages."""

    x: np.ndarray  # (people, terms), with the intercept first
    weights: np.ndarray  # each person's information on their linear predictor
    residuals: np.ndarray  # and their score for it
    contrasts: np.ndarray  # (terms, estimates)
    influence: np.ndarray | None = None  # (people, estimates), if not the working model's own


class Sandwich(NamedTuple):
    """A value per estimate. The last is of a cluster-randomized trial only."""

    variances: np.ndarray
    df: np.ndarray | None = None
    by_cluster: np.ndarray | None = None  # (clusters, estimates); its squares sum to the variances

    def estimates(
        self, labels: Sequence[str], values: np.ndarray, residual_df: float, student: bool
    ) -> list[EffectEstimate]:
        """The estimates with these variances. With their own df, every interval is t."""
        df = [residual_df] * len(labels) if self.df is None else self.df
        rows = zip(labels, values, self.variances, df, strict=True)
        return [EffectEstimate.of(*row, student or self.df is not None) for row in rows]


def last_terms(x: np.ndarray, count: int) -> np.ndarray:
    """The contrasts that pick a design's last coefficients."""
    return np.eye(x.shape[1])[:, -count:]


def side_by_side(parts: Sequence[Sandwich]) -> np.ndarray | None:
    """The clusters' influence on the estimates of several comparisons, if there are clusters."""
    columns = [part.by_cluster for part in parts if part.by_cluster is not None]
    return np.hstack(columns) if columns else None


def two_groups(treated: np.ndarray, weights: np.ndarray, influence: np.ndarray) -> WorkingModel:
    """The working model of a comparison of two weighted means, from each person's influence."""
    totals = np.where(treated, weights @ treated, -(weights @ ~treated))
    x = np.column_stack([np.ones(len(treated)), treated])
    return WorkingModel(x, weights, influence * totals, last_terms(x, 1))


def sandwich(analysis_set: AnalysisSet, model: WorkingModel, hc2: bool = False) -> Sandwich:
    """HC3 or HC2 (MacKinnon and White 1985) or, with clusters, CR2 (Bell and McCaffrey 2002)."""
    z, contrasts = _whitened(model)
    own = (z @ contrasts) * model.residuals[:, None]
    influence = own if model.influence is None else model.influence
    if analysis_set.clusters is None:
        leverage = np.minimum(model.weights * np.einsum("ij,ij->i", z, z), _MOST_LEVERAGE)
        dfbeta = influence + own * ((1 - leverage) ** (-0.5 if hc2 else -1) - 1)[:, None]
        return Sandwich(robust_variances(analysis_set, dfbeta))
    correction, df = _bell_mccaffrey(analysis_set, model, z, contrasts)
    by_cluster = _sums(analysis_set.clusters, _of_everyone(analysis_set, influence)[0]) + correction
    return Sandwich(np.square(by_cluster).sum(axis=0), df, by_cluster)


def effective_df(analysis_set: AnalysisSet, model: WorkingModel) -> np.ndarray:
    """Satterthwaite's degrees of freedom of a sandwich: few, if it rests on a few large weights."""
    z, contrasts = _whitened(model)
    shares = np.square(z @ contrasts) * (model.weights * analysis_set.case_weights)[:, None]
    df = shares.sum(axis=0) ** 2 / np.square(shares).sum(axis=0)
    return df.clip(1, max(len(z) - z.shape[1], 1))


def _whitened(model: WorkingModel) -> tuple[np.ndarray, np.ndarray]:
    """The design and the contrasts in coordinates where the information is the identity."""
    means = np.append(0, model.x[:, 1:].mean(axis=0))
    x, contrasts = model.x - means, model.contrasts - np.outer(means, model.contrasts[0])
    gram = weighted_gram(x, model.weights)
    scale = np.sqrt(gram.diagonal())
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
    kept = values > _SINGULAR
    basis = vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]
    return x @ basis, basis.T @ contrasts


def _bell_mccaffrey(
    analysis_set: AnalysisSet, model: WorkingModel, z: np.ndarray, contrasts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What CR2 adds to each cluster's influence, and Satterthwaite's degrees of freedom.

    A cluster's residuals are multiplied by (I - H)^(-1/2). Here that acts on its score, in a matrix
    of the size of the terms and not of the cluster. The degrees of freedom are those of Imbens and
    Kolesár (2016), who allow for the correlation within clusters. Bell and McCaffrey's own do not,
    and are too many when clusters differ in size.
    """
    assert analysis_set.clusters is not None
    clusters = analysis_set.clusters[analysis_set.rows]
    correction = np.zeros((analysis_set.clusters.max() + 1, contrasts.shape[1]))
    present, sizes = np.unique(clusters, return_counts=True)
    parts = np.split(np.argsort(clusters, kind="stable"), np.cumsum(sizes)[:-1])
    information = np.array([weighted_gram(z[rows], model.weights[rows]) for rows in parts])
    shares, vectors = np.linalg.eigh(information)
    factors = np.where(shares < 1 - _SINGULAR**0.5, np.maximum(1 - shares, _SINGULAR) ** -0.5, 0)
    adjusted = vectors @ (factors[:, :, None] * (vectors.transpose(0, 2, 1) @ contrasts))
    scores = _sums(clusters, z * model.residuals[:, None])[present]
    correction[present] = np.einsum("gp,gpk->gk", scores, adjusted - contrasts)

    shared = information @ adjusted
    expected = np.einsum("gpk,gpk->k", adjusted - shared, shared)
    if (expected < (1 - _SINGULAR**0.25) * np.square(contrasts).sum(axis=0)).any():
        raise MethodError(
            "One cluster alone decides the effect, so it has no interval. Each arm needs two "
            "clusters or more; or adjust for fewer columns."
        )
    within, between = _variance_components(clusters, model)
    totals = _sums(clusters, z * model.weights[:, None])[present]
    covariances = within * information + between * totals[:, :, None] * totals[:, None, :]
    pairs = zip(adjusted.transpose(2, 0, 1), shared.transpose(2, 0, 1), strict=True)
    return correction, np.array([_satterthwaite(covariances, *pair) for pair in pairs])


def _variance_components(clusters: np.ndarray, model: WorkingModel) -> tuple[float, float]:
    """The shares of the residual variance within and between clusters, by moments."""
    r, w = model.residuals, model.weights
    products, pairs = (np.square(np.bincount(clusters, x)).sum() - x @ x for x in (r, w))
    if min(products, pairs - _SINGULAR * (w @ w)) <= 0:
        return 1.0, 0.0
    between = products / pairs
    within = max(r @ r - between * (w @ w), 0) / w.sum()
    return within / (within + between), between / (within + between)


def _satterthwaite(covariances: np.ndarray, adjusted: np.ndarray, shared: np.ndarray) -> float:
    """tr(V)² / tr(V²), where V is the covariance of the clusters' influence on one estimate.

    `covariances` are those of the clusters' scores. V is diagonal but for a part of low rank.
    """
    moved, identity = np.einsum("gpq,gq->gp", covariances, adjusted), np.eye(shared.shape[1])
    diagonal, factors = (adjusted * moved).sum(axis=1), np.hstack([shared, moved])
    mixed = factors @ np.block([[covariances.sum(axis=0), -identity], [-identity, 0 * identity]])
    rest, small = (mixed * factors).sum(axis=1), factors.T @ mixed
    squares = diagonal @ (diagonal + 2 * rest) + (small * small.T).sum()
    return max(float((diagonal + rest).sum() ** 2 / max(squares, 1e-300)), 1.0)


def _sums(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column) for column in values.T])


def summed_coefficients(
    engine: Engine, x: np.ndarray, y: np.ndarray, weights: np.ndarray, last: int
) -> tuple[float, float, float, np.ndarray]:
    """The sum of a weighted regression's `last` coefficients, its HC0 variance, df and residuals.

    The weights are taken as known. Earlier columns that others determine are left out.
    """
    fit = engine.glm(x, y, "gaussian", weights)
    beta, direction = fit.coefficients, fit.covariance[-last:].sum(axis=0)
    if math.isnan(effect := sum(beta[-last:].tolist())):
        raise MethodError("The design is singular: its other terms determine the treatment.")
    if fit.residual_df < 1 or fit.deviance <= 1e-20 * (weights @ (y * y)):
        raise MethodError("The model fits the outcome exactly. Adjust for fewer columns.")
    aliased = np.isnan(beta)
    beta[aliased] = direction[aliased] = 0
    residuals = y - x @ beta
    influence = (x @ direction) * weights * residuals
    variance = influence @ influence * (fit.residual_df / fit.deviance) ** 2
    return effect, variance, fit.residual_df, residuals


def robust_variances(analysis_set: AnalysisSet, influence: np.ndarray) -> np.ndarray:
    """The variances of estimates, from independent people's (people, estimates) influence."""
    if analysis_set.scores is None:
        return np.square(influence).sum(axis=0)
    influence, leverage = _of_everyone(analysis_set, influence)
    return 1 / (1 - leverage) @ np.square(influence)


def _of_everyone(analysis_set: AnalysisSet, influence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The influence of everyone in the trial, and their leverage in the models of the weights.

    Estimated weights correct for chance imbalance, so the part of the influence that their models'
    scores explain is taken out (Robins, Rotnitzky and Zhao 1994). The leverage makes up for the
    noise that a model with many terms also explains. Calibrated weights have that part taken out
    by their own regression (Deville and Särndal 1992), which holds if a response model is wrong.
    """
    everyone, scores = np.zeros((len(analysis_set.rows), influence.shape[1])), analysis_set.scores
    everyone[analysis_set.rows] = influence
    if scores is None:
        return everyone, np.zeros(len(everyone))
    if (solved := analysis_set.augmentation) is None:
        solved = solve_scaled(scores.T @ scores, scores.T).T
    leverage = np.einsum("ij,ij->i", solved, scores).clip(0, _MOST_LEVERAGE)
    return everyone - solved @ (scores.T @ everyone), leverage
