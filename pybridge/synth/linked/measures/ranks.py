"""Normal scores of a repeated measure, with its ties broken as its other values suggest."""

import numpy as np
from scipy.special import ndtr, ndtri

from pybridge.synth.margins import tie_shares

_SWEEPS = 24
_FINE = 0.05  # ties that are this rare need no breaking


def means_by(y: np.ndarray, group: np.ndarray, size: int = 0) -> np.ndarray:
    """The mean of each group."""
    return np.bincount(group, y, size) / np.bincount(group, minlength=size).clip(1)


def centred_by(y: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Each value less the mean of its group, which may be -1."""
    return y - means_by(y, group + 1)[group + 1]


def latent_scores(
    values: np.ndarray, person: np.ndarray, group: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The scores of rows in the order of people and time, and the variance that ties leave open.

    A Gibbs sampler on the rank likelihood (Hoff 2007) draws each within its interval, under group
    means, a random intercept and AR(1) errors. Midranks would make a coarse score seem less stable
    over time than it is.
    """
    below, through = tie_shares(values, np.ones(len(values)))
    if np.mean(through - below) < _FINE:
        return ndtri((below + through) / 2), 0.0
    person = np.unique(person, return_inverse=True)[1]
    ends = ndtri([below, through])
    scores = ndtri(below + (through - below) * rng.uniform(0.01, 0.99, person.max() + 1)[person])
    follows = np.diff(person, prepend=-1) == 0
    if not np.diff(values, prepend=0)[follows].any():
        return scores, float(centred_by(scores, np.unique(values, return_inverse=True)[1]).var())
    precedes, effects, draws = np.roll(follows, -1), means_by(scores, person) / 2, []
    for _ in range(_SWEEPS):
        rest = centred_by(scores, group)
        errors = rest - effects[person]
        before = np.roll(errors, 1) * follows
        phi = np.clip(errors @ before / (before @ before + 1e-9), 0, 0.95)
        own = np.where(follows, 1, np.sqrt(1 - phi**2))
        variance = np.mean((own * errors - phi * before) ** 2) + 1e-4
        ones, white = own - phi * follows, own * rest - phi * np.roll(rest, 1) * follows
        precision = np.bincount(person, ones**2) / variance + 1 / max(np.mean(effects**2), 0.05)
        effects = rng.normal(
            np.bincount(person, ones * white) / variance / precision, precision**-0.5
        )
        mean, weight = scores - rest + effects[person], 1 + phi**2 * (follows * 1 + precedes - 1)
        for half in (slice(0, None, 2), slice(1, None, 2)):  # neighbours take turns
            errors = scores - mean
            beside = np.roll(errors, 1) * follows + np.roll(errors, -1) * precedes
            centre, sd = (mean + phi * beside / weight)[half], np.sqrt(variance / weight[half])
            low, high = ndtr((ends[:, half] - centre) / sd)
            shares = (low + (high - low) * rng.random(len(sd))).clip(1e-9, 1 - 1e-9)
            scores[half] = np.clip(centre + sd * ndtri(shares), *ends[:, half])
        draws.append(scores.copy())
    return scores, float(np.var(draws[_SWEEPS // 3 :], axis=0, ddof=1).mean())
