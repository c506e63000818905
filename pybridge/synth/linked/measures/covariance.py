"""The residuals' covariance: a linear model of coregionalization (Goulard and Voltz 1992).

A residual is the sum of a person's effect, a serial part that fades as exp(-lag), and the
occasion's own noise. Each part has its own covariance between series, which is fitted to the
products of pairs of residuals by least squares, and kept as a few factors. So its size does not
grow with the number of visits, and it cannot span the people that it was fitted to.
"""

from typing import NamedTuple

import numpy as np

from pybridge.base.disclosure_policy import MIN_SUMMARY_SIZE
from pybridge.base.documents import Document
from pybridge.base.matrices import centred, with_eigenvalues_within

_RATES = np.array([0.0, 1.0, np.inf])  # at which the three parts fade
_SWEEPS = 15
_FLOOR = 0.2  # of the eigenvalues of the baselines' correlations
_EXPLAINED = 0.4  # the most that the baselines tell of a residual's variance
_PEOPLE_PER_FACTOR = 5


class Residuals(NamedTuple):
    """A series' standardized residuals, with gaps."""

    later: np.ndarray  # by occasion
    baseline: np.ndarray  # by person
    indices: np.ndarray  # two rows: what the person's row explains of each, in the same units
    reliability: float  # the share of their variance that is not from breaking ties
    semivariance: float  # that successive ones are to have; NaN if it is not known


class Factors(Document):
    """A covariance matrix as a factor model."""

    loadings: np.ndarray  # series by factor
    unique: np.ndarray  # each series' own SD

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Normal rows with this covariance."""
        common = rng.standard_normal((count, self.loadings.shape[1])) @ self.loadings.T
        return common + rng.standard_normal((count, len(self.unique))) * self.unique


class Covariance(Document):
    """The three parts. The person's has the baselines too, after the series."""

    person: Factors
    serial: Factors
    noise: Factors

    def draw(
        self, person: np.ndarray, clock: np.ndarray, people: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standard normal residuals: of each occasion, and of each person's baseline."""
        effects, series = self.person.draw(people, rng), len(self.noise.unique)
        kept = _kept(person, clock, 1.0)
        serial = _filtered(self.serial.draw(len(person), rng) * np.sqrt(1 - kept**2), kept, person)
        later = effects[person, :series] + serial + self.noise.draw(len(person), rng)
        return later, effects[:, series:]


def fit_covariance(residuals: list[Residuals], person: np.ndarray, clock: np.ndarray) -> Covariance:
    """The covariance of these series, corrected for the attenuation that ties cause."""
    fields = (np.array(x).T for x in zip(*residuals, strict=True))
    later, baselines, indices, reliability, steps = fields
    series, seen, later = later.shape[1], 1.0 - np.isnan(later), np.nan_to_num(later)
    restored = 1 / np.outer(reliability, reliability)
    np.fill_diagonal(restored, 1)
    # The person's part has the baselines, which are related to the mean of the later residuals.
    sums, counts = np.zeros((2, len(baselines), series))
    np.add.at(sums, person, later)
    np.add.at(counts, person, seen)
    sums, counts = np.c_[sums, np.nan_to_num(baselines)], np.c_[counts, ~np.isnan(baselines)]
    known = 1.0 * (counts > 0)
    enough = (known.T @ known >= MIN_SUMMARY_SIZE) | np.eye(2 * series, dtype=bool)
    whole = sums.T @ sums / (counts.T @ counts).clip(1) * np.tile(restored, (2, 2))
    # What one series leaves of a feature that another has goes into their covariance.
    explained = centred(np.where(known, indices.reshape(len(known), -1), np.nan))
    left = sums.T @ explained / (counts.T @ known).clip(1)
    left = (left + left.T) * ~np.eye(2 * series, dtype=bool)
    whole = (whole + left).clip(-1, 1) * enough
    across, between = whole[:series, series:], whole[series:, series:]
    np.fill_diagonal(between, 1)
    given = across @ np.linalg.solve(with_eigenvalues_within(between, _FLOOR, np.inf), across.T)
    given /= np.outer(*[np.sqrt(np.diag(given).clip(_EXPLAINED) / _EXPLAINED)] * 2)
    pairs = {r: _products(seen, person, clock, r) for r in np.unique(_RATES[:, None] + _RATES)}
    gram = np.array([[pairs[a + b] for b in _RATES] for a in _RATES])
    moments = np.array([_products(later, person, clock, rate) for rate in _RATES]) * restored
    parts = _least_squares(gram, moments + gram[0] * (left[:series, :series] - given))
    parts[0] += given
    parts *= enough[:series, :series]
    parts[-1] += np.diag(np.einsum("kjj->j", parts) < 1e-9)
    parts /= np.outer(*[np.sqrt(np.einsum("kjj->j", parts))] * 2)
    parts = _with_steps_kept(parts, steps, seen, person, clock)
    whole[:series, :series] = parts[0]
    rank = max(len(np.unique(person)) // _PEOPLE_PER_FACTOR, 1)
    ranks = rank, rank, max(rank, len(person) // (2 * _PEOPLE_PER_FACTOR))
    return Covariance(*map(_factors, (whole, *parts[1:]), ranks))


def _with_steps_kept(
    parts: np.ndarray, steps: np.ndarray, seen: np.ndarray, person: np.ndarray, clock: np.ndarray
) -> np.ndarray:
    """The parts, with each series' variance shared so that it has its semivariance of `steps`.

    Least squares follows the many distant pairs, but users look at the steps between visits. The
    serial part trades with the noise first, and with the person's effect once no noise is left.
    """
    old = np.einsum("kjj->kj", parts).clip(0)
    new = old.copy()
    for j in np.flatnonzero(~np.isnan(steps)):
        rows, within = np.flatnonzero(seen[:, j]), old[1:, j].sum()
        lags = np.abs(np.diff(clock[rows]))[np.diff(person[rows]) == 0]
        kept = np.clip(np.exp(-lags).mean(), 0.1, 0.99)
        lasting = np.clip(within - steps[j] / (1 - kept), 0, within / 2)
        serial = np.clip((within - steps[j]) / kept, 0, within - lasting)
        new[:, j] = old[0, j] + lasting, serial, within - lasting - serial
    new = new.clip(0)
    scales = np.sqrt(np.minimum(new / old.clip(1e-9), 2))
    parts = parts * scales[:, :, None] * scales[:, None]
    parts[:, range(len(old.T)), range(len(old.T))] = new
    return parts


def _least_squares(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The positive semidefinite parts that best give the moments, by projected descent."""
    by_pair = gram.transpose(2, 3, 0, 1)
    # Where pairs cannot tell two parts apart, as with one visit, the ridge shares between them.
    ridge = np.eye(len(gram)) * (1e-4 * by_pair[..., -1:, -1:] + 1e-3)
    parts = np.linalg.solve(by_pair + ridge, moments.transpose(1, 2, 0)[..., None])
    parts = np.ascontiguousarray(parts[..., 0].transpose(2, 0, 1)).clip(-1.5, 1.5)
    for _ in range(_SWEEPS):
        for k in range(len(gram)):
            scale = np.outer(*[np.diag(gram[k, k]).clip(1) ** 0.25] * 2)
            weight = np.maximum(gram[k, k], scale**2)
            step = (moments[k] - (gram[k] * parts).sum(axis=0)) / weight
            parts[k] = with_eigenvalues_within((parts[k] + step) * scale, 0, np.inf) / scale
    return parts


def _factors(covariance: np.ndarray, rank: int) -> Factors:
    """Probabilistic principal components (Tipping and Bishop 1999), with the variances kept."""
    variances = np.diag(covariance).clip(0)
    values, vectors = np.linalg.eigh(covariance)
    rest = values[:-rank].mean().clip(0) if rank < len(values) else 0.0
    loadings = vectors[:, -rank:] * np.sqrt((values[-rank:] - rest).clip(0))
    loadings = loadings[:, np.r_[values[-rank:-1] > rest + 1e-6, True]]
    common = (loadings**2).sum(axis=1)
    loadings *= np.sqrt(np.minimum(1, variances / common.clip(1e-12)))[:, None]
    return Factors(loadings.round(4) + 0.0, np.sqrt((variances - common).clip(0)).round(4))


def _products(x: np.ndarray, person: np.ndarray, clock: np.ndarray, rate: float) -> np.ndarray:
    """The sums of products over all pairs of a person's occasions, weighted by exp(-rate * lag)."""
    if np.isinf(rate):
        return x.T @ x
    earlier = x.T @ _filtered(x, _kept(person, clock, rate), person)
    return earlier + earlier.T - x.T @ x


def _kept(person: np.ndarray, clock: np.ndarray, rate: float) -> np.ndarray:
    """The share of the previous occasion's serial part that is left, as a column."""
    lag = np.abs(np.diff(clock, prepend=0))
    return (np.exp(-rate * lag) * (np.diff(person, prepend=-1) == 0))[:, None]


def _filtered(x: np.ndarray, kept: np.ndarray, person: np.ndarray) -> np.ndarray:
    """The recursion y[i] = x[i] + kept[i] * y[i - 1], for all people at once."""
    y, rows = x.copy(), np.flatnonzero(np.diff(person, prepend=-1))
    follows = np.r_[np.diff(person) == 0, False]
    while len(rows := rows[follows[rows]] + 1):
        y[rows] += kept[rows] * y[rows - 1]
    return y
