"""The residuals' covariance: a linear model of coregionalization (Goulard and Voltz 1992).

A residual is the sum of a person's effect, a serial part that fades as exp(-lag), and the
occasion's own noise. Each part has its own covariance between series, which is fitted to the
products of pairs of residuals by least squares, and kept as a few factors. So its size does not
grow with the number of visits, and it cannot span the people that it was fitted to.
"""

from typing import NamedTuple

import numpy as np

from pybridge.base.documents import Document
from pybridge.base.matrices import centred, with_eigenvalues_within

_RATES = np.array([0.0, 1.0, np.inf])  # at which the three parts fade
_SWEEPS = 25
_PEOPLE_PER_FACTOR = 5


class Residuals(NamedTuple):
    """A series' standardized residuals, with gaps."""

    later: np.ndarray  # by occasion
    baseline: np.ndarray  # by person
    later_index: np.ndarray  # what the person's row explains of each, in the same units
    baseline_index: np.ndarray
    reliability: float  # the share of their variance that is not from breaking ties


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
    later, baselines, *indices, reliability = (
        np.array(part).T for part in zip(*residuals, strict=True)
    )
    restored = 1 / np.outer(reliability, reliability)
    np.fill_diagonal(restored, 1)
    series, seen = later.shape[1], 1.0 - np.isnan(later)
    later = np.nan_to_num(later)
    moments = [_products(later, person, clock, rate) for rate in _RATES]
    pairs = {r: _products(seen, person, clock, r) for r in np.unique(_RATES[:, None] + _RATES)}
    gram = np.array([[pairs[a + b] for b in _RATES] for a in _RATES])
    parts = _least_squares(gram, np.array(moments) * restored)
    total = np.sqrt(np.einsum("kjj->j", parts))
    parts /= np.outer(*[np.where(total > 0, total, np.inf)] * 2)
    # A baseline is related to the person's mean residual alone.
    sums, counts = np.zeros((2, len(baselines), series))
    np.add.at(sums, person, later)
    np.add.at(counts, person, seen)
    has, baselines = 1.0 - np.isnan(baselines), np.nan_to_num(baselines)
    across = sums.T @ baselines / (counts.T @ has + _PEOPLE_PER_FACTOR)
    between = baselines.T @ baselines / (has.T @ has).clip(1)
    between *= has.T @ has >= _PEOPLE_PER_FACTOR
    across *= (counts > 0).T @ has >= _PEOPLE_PER_FACTOR
    np.fill_diagonal(between, 1)
    shared = (counts > 0).T @ (1.0 * (counts > 0)) >= _PEOPLE_PER_FACTOR
    parts *= shared | np.eye(series, dtype=bool)
    parts[-1, range(series), range(series)] += total == 0
    rank = max(len(np.unique(person)) // _PEOPLE_PER_FACTOR, 1)
    across, between = across * restored, (between * restored).clip(-1, 1)
    whole = np.block([[parts[0], across], [across.T, between]])
    # What one series leaves of a feature that another has goes into their covariance.
    own = np.column_stack(
        [np.where(counts > 0, sums, np.nan) / counts.clip(1), np.where(has, baselines, np.nan)]
    )
    known = 1.0 - np.isnan(own)
    left = centred(own).T @ centred(np.where(known, np.hstack(indices), np.nan))
    left *= (known.T @ known >= _PEOPLE_PER_FACTOR) / (known.T @ known).clip(1)
    np.fill_diagonal(left, 0)
    whole += left + left.T
    return Covariance(*(_factors(part, rank) for part in (whole, *parts[1:])))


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
