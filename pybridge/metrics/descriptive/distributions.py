"""Histograms, shares of levels, and kernel densities on the principal components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import level_counts
from pybridge.metrics.similarity.pca import PrincipalComponents
from pybridge.privacy.summaries import bin_counts, bin_edges, is_disclosive
from pybridge.privacy.suppression import pool_rare_levels

_ENCLOSED = (0.85, 0.55, 0.25)  # the shares of people inside the contours
_GRID_SDS, _GRID_POINTS = 3.2, 60  # a density's grid: how far it reaches, and its points per axis


class Histograms(NamedTuple):
    """Two samples' densities on the real one's bins."""

    edges: np.ndarray
    real: np.ndarray
    synthetic: np.ndarray


class Contours(NamedTuple):
    """A density on a grid, and the levels at which to draw it."""

    x: np.ndarray
    y: np.ndarray
    density: np.ndarray  # (y, x), in people: one person adds at most 1
    levels: np.ndarray


def histograms(
    real: np.ndarray, synthetic: np.ndarray, whole: bool = False, start: float = np.inf
) -> Histograms | None:
    """Bin both samples, from `start` if that is lower. None if there are too few real values."""
    edges = bin_edges(real, whole)
    if edges is None:
        return None
    edges = np.unique(np.r_[min(start, edges[0]), edges])
    a, b = (bin_counts(x, edges) / max(len(x), 1) / np.diff(edges) for x in (real, synthetic))
    return Histograms(edges, a, b)


def pooled_counts(
    real: Profile, j: int, samples: Sequence[np.ndarray], most: int
) -> tuple[list[str], np.ndarray]:
    """Variable j's `most` commonest labels and "(other)"; and (samples, labels): their counts."""
    labels, index = pool_rare_levels(real.schema.variables[j].levels, real[level_counts][j], most)
    codes = (index[cells[~np.isnan(cells)].astype(int)] for cells in samples)
    return labels, np.array([np.bincount(sample, minlength=len(labels)) for sample in codes])


def is_releasable(counts: np.ndarray) -> np.ndarray:
    """Which of the (real, synthetic) counts may be shown: common in the real table, or new."""
    real, synthetic = counts
    return (real >= MIN_CELL_SIZE) | ((real == 0) & (synthetic >= MIN_CELL_SIZE))


def level_shares(real: Profile, other: Profile, j: int, most: int) -> tuple[list[str], np.ndarray]:
    """The labels of variable j that may be shown; and (2, labels): each table's shares of them."""
    labels, counts = pooled_counts(real, j, (real.ordered[j], other.ordered[j]), most)
    shown = np.flatnonzero(is_releasable(counts))
    totals = np.maximum(counts[:, shown].sum(axis=1, keepdims=True), 1)
    return [labels[k] for k in shown], counts[:, shown] / totals


def correlated_variables(real: Profile) -> set[int]:
    """The ordered variables whose correlations exist and describe no single person."""
    usable = np.flatnonzero(real.paired & ~real.nominal & ~real.constant).tolist()
    return {j for j in usable if not is_disclosive(real.ordered[j])}


def component_contours(components: PrincipalComponents, table: Profile) -> Contours:
    """A table's Gaussian kernel density on two principal components, with Scott's bandwidth.

    No level is so low that one or two people could raise the density to it.
    """
    points = components.project(table)
    sds = np.sqrt(components.shares * len(components.centre)).clip(0.1)
    x, y = (np.linspace(-limit, limit, _GRID_POINTS) for limit in _GRID_SDS * sds)
    width = sds * max(len(points), 1) ** (-1 / 6)
    across, up = (
        np.exp(-(((g[:, None] - points[:, k]) / width[k]) ** 2) / 2) for k, g in enumerate((x, y))
    )
    density = up @ across.T
    levels = highest_density_levels(density, _ENCLOSED)
    return Contours(x, y, density, levels[levels > MIN_CELL_SIZE - 1])


def highest_density_levels(density: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """The rising levels that bound highest density regions with these shares (Hyndman 1996)."""
    falling = np.sort(density, axis=None)[::-1]
    return np.unique(falling[falling.cumsum().searchsorted(np.multiply(shares, falling.sum()))])
