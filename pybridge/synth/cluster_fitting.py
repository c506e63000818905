"""Fitting the clusters' model: a moment estimate of R, calibrated to the real ICCs."""

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.intraclass import intraclass_correlation, outcome_icc
from pybridge.base.matrices import correlations, with_eigenvalues_within
from pybridge.synth.clusters import MOST_SHARED, ClusterModel
from pybridge.synth.fitted_model import FittedModel
from pybridge.trial.clusters import cluster_level, is_cluster_level, without_cluster_labels
from pybridge.trial.schema import Schema
from pybridge.trial.trial import Trial

_SIZE, _CLUSTERS, _MOST_CELLS = 40, (150, 600), 600_000  # of the calibration sample
_STEPS = 5
_NEGLIGIBLE = 0.002  # an ICC whose correlations with others are all noise


def without_clusters(trial: Trial) -> Trial:
    """The trial that the stages learn from. It knows only which variables are the clusters' own."""
    if trial.schema.cluster is None:
        return trial
    blind = without_cluster_labels(trial)
    constant = tuple(j for j in cluster_level(trial) if not blind.schema.variables[j].derived)
    return blind.recoded(replace(blind.schema, cluster_level=constant), blind.values)


def with_clusters(fitted: FittedModel, released: Trial, codes: np.ndarray) -> FittedModel:
    """The model with clusters like those of the `released` people, who are in these."""
    schema, values = fitted.schema, released.values.copy(order="F")
    codes = np.unique(codes, return_inverse=True)[1]
    values[:, schema.cluster], sizes = codes, np.bincount(codes)
    stages: dict[int, list[int]] = {}
    for own in (list(stage.describe(schema).variables) for stage in fitted.stages):
        if not {*own} <= {schema.arm, *schema.cluster_level}:
            stages.setdefault(own[0], [j for j in own if j not in schema.cluster_level])

    def iccs(table: np.ndarray) -> np.ndarray:
        return np.array([intraclass_correlation(schema, table, own) for own in stages.values()])

    gaps = released.missing
    model = ClusterModel(
        float(sizes.mean()),
        float(sizes.std()),
        tuple(stages),
        np.zeros((len(stages),) * 2),
        outcome_icc(schema, values),
        tuple(j for j in schema.cluster_level if is_cluster_level(1.0 * gaps[:, j], codes)),
    )
    count = int(np.clip(_MOST_CELLS / _SIZE / len(schema.variables), *_CLUSTERS))
    design = np.full(count, _SIZE), np.arange(count) % len(schema.variables[schema.arm].levels)

    def simulated(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A large complete table, and its people's own random numbers."""
        clusters = replace(model, covariance=covariance).draw(*design, (0,), balanced=True)
        start = fitted.draw_baseline(count * _SIZE, (0,), clusters)
        return fitted.draw_follow_up(start, (0,), clusters)[0], clusters.own

    if not stages:
        return replace(fitted, clusters=model)
    # A stage's value rises or falls with its number, unless it is a category or has several.
    table, numbers = simulated(model.covariance)
    signs = np.sign(np.nan_to_num(correlations(table.T[list(stages)], numbers.T).diagonal()))
    plain = [len(x) == 1 and schema.variables[x[0]].kind != "categorical" for x in stages.values()]
    total, between = _moments(schema, values, list(stages), signs * plain)
    whiten, wanted = np.linalg.inv(np.linalg.cholesky(total)), iccs(values)

    def covariance(shares: np.ndarray) -> np.ndarray:
        scaled = between * np.sqrt(np.outer(shares, shares))
        return with_eigenvalues_within(whiten @ scaled @ whiten.T, 0, MOST_SHARED)

    shares = wanted
    for _ in range(_STEPS):  # a flag, say, keeps only a part of its number's ICC
        found = iccs(simulated(covariance(shares))[0])
        gain = np.where(shares > 5 * _NEGLIGIBLE, np.clip(found / (shares + 1e-9), 0.25, 1), 1)
        shares = np.clip(shares + (wanted - found) / gain, 0, MOST_SHARED) * (wanted > 0)
    return replace(fitted, clusters=replace(model, covariance=covariance(shares).round(5)))


def _moments(
    schema: Schema, values: np.ndarray, variables: list[int], signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The correlations within arms of signed variables: between people, and between clusters."""
    x = np.column_stack([schema.variables[j].numbers(values[:, j]) for j in variables]) * signs
    seen, x = 1.0 * ~np.isnan(x), np.nan_to_num(x)
    arms, codes = values[:, schema.arm], values[:, schema.cluster].astype(int)
    for rows in (arms == arm for arm in np.unique(arms)):
        x[rows] -= seen[rows] * x[rows].sum(axis=0) / np.maximum(seen[rows].sum(axis=0), 1)
    x /= np.sqrt((x**2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)) + 1e-300
    total = x.T @ x / np.maximum(seen.T @ seen, 1)
    sums, counts = (np.array([np.bincount(codes, c) for c in part.T]) for part in (x, seen))
    # The mean product over pairs of people in a cluster, and what centring by arm took from it.
    between = (sums @ sums.T - x.T @ x) / np.maximum(counts @ counts.T - seen.T @ seen, 1)
    between += total * len(np.unique(arms)) / len(x)
    sds = np.sqrt(np.where(between.diagonal() > _NEGLIGIBLE, between.diagonal(), np.inf))
    return _correlation(total, 1e-3), _correlation(np.clip(between / np.outer(sds, sds), -1, 1), 0)


def _correlation(matrix: np.ndarray, least: float) -> np.ndarray:
    """A valid correlation matrix near these off-diagonal entries."""
    np.fill_diagonal(matrix, 1)
    matrix = with_eigenvalues_within(matrix, least, np.inf)
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
