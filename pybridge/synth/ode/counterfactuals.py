"""Counterfactual prediction: encode people as they were, then solve the ODE under every arm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri, stdtrit

from pybridge.base.progress import progress
from pybridge.synth.ode.coding import Tensors
from pybridge.synth.ode.quantities import Quantity
from pybridge.synth.ode.trained import NetworkRunner

DRAWS = 40  # of each person's initial state
_UPPER_QUANTILE = 0.975


@dataclass(frozen=True)
class CounterfactualPrediction:
    """Arrays by person, arm, time and quantity. Intervals are 95%.

    They are NaN outside the period in which a quantity was measured.
    """

    estimate: np.ndarray  # the expected value
    lower: np.ndarray  # of a number, for its measurement; of a level, for its probability
    upper: np.ndarray
    effect: np.ndarray  # the estimate less that in the control arm
    # Half the width of an effect's interval: each person's, and the mean's. They need refits,
    # since most of an effect's error is the network's own, which one fit cannot show.
    effect_half_width: np.ndarray | None
    mean_effect_half_width: np.ndarray | None


class _RunningMoments:
    """Welford's (1962) online mean and variance, so that the draws need not be held in memory."""

    def __init__(self) -> None:
        self.count, self.mean, self._squares = 0, np.zeros(()), np.zeros(())

    def add(self, values: np.ndarray) -> None:
        self.count += 1
        step = values - self.mean
        self.mean = self.mean + step / self.count
        self._squares = self._squares + step * (values - self.mean)

    @property
    def variance(self) -> np.ndarray:
        return self._squares / max(self.count - 1, 1)


def predict(
    runner: NetworkRunner,
    people: Tensors,
    times: Sequence[float],
    wanted: Sequence[Quantity],
    seed: int,
    refits: Sequence[NetworkRunner] = (),
) -> CounterfactualPrediction:
    """Posterior predictive means and intervals for everyone in every arm.

    `refits` are networks trained on bootstrap samples of the trial.
    """
    with progress("Predicting", 1 + len(refits)) as advance:
        link_scale, expected, effect = _posterior_moments(runner, people, times, wanted, seed)
        between, effects, means = _RunningMoments(), _RunningMoments(), _RunningMoments()
        for refit in refits:
            advance(1)
            theirs, _, their_effect = _posterior_moments(refit, people, times, wanted, seed)
            between.add(theirs.mean)
            effects.add(their_effect.mean)
            means.add(their_effect.mean.mean(axis=0))
    inflation = np.interp(times, runner.coding.times, runner.widening)[:, None]
    half_width = ndtri(_UPPER_QUANTILE) * np.sqrt(
        inflation * link_scale.variance + between.variance + _residual_sds(runner, wanted) ** 2
    )
    lower, upper = (
        _to_original_scale(link_scale.mean + sign * half_width, wanted) for sign in (-1, 1)
    )
    if not refits:
        return CounterfactualPrediction(expected.mean, lower, upper, effect.mean, None, None)
    t = stdtrit(len(refits) - 1, _UPPER_QUANTILE)
    own = np.sqrt(
        t**2 * effects.variance + ndtri(_UPPER_QUANTILE) ** 2 * inflation * effect.variance
    )
    return CounterfactualPrediction(
        expected.mean, lower, upper, effect.mean, own, t * np.sqrt(means.variance)
    )


def _posterior_moments(
    runner: NetworkRunner,
    people: Tensors,
    times: Sequence[float],
    wanted: Sequence[Quantity],
    seed: int,
) -> tuple[_RunningMoments, _RunningMoments, _RunningMoments]:
    """Monte Carlo moments of the predictions on the link scale, of their values, and of effects.

    All arms share each draw of the initial state (common random numbers).
    """
    coding, rng = runner.coding, np.random.default_rng([seed, 3])
    features = [quantity.feature for quantity in wanted]
    is_level = np.array([quantity.level is not None for quantity in wanted])
    # The mean of a log-normal measurement lies above its median.
    logged = np.array([q.channel.scale * (q.channel.shift is not None) for q in wanted])
    lognormal_shift = logged * _residual_sds(runner, wanted) ** 2 / 2
    unknown = np.where([quantity.covers(times) for quantity in wanted], 0, np.nan).T
    link_scale, expected, effect = _RunningMoments(), _RunningMoments(), _RunningMoments()
    for _ in range(DRAWS):
        state = runner.from_posterior(people, rng)
        arms = [runner.over_time(state, arm, times)[..., features] for arm in range(coding.arms)]
        scores = np.stack(arms, axis=1) + unknown
        scores[..., is_level] = logit(np.clip(scores[..., is_level], 1e-7, 1 - 1e-7))
        link_scale.add(scores)
        values = _to_original_scale(scores + lognormal_shift, wanted)
        expected.add(values)
        effect.add(values - values[:, [coding.control]])
    return link_scale, expected, effect


def _residual_sds(runner: NetworkRunner, wanted: Sequence[Quantity]) -> np.ndarray:
    return np.array([runner.repeated_sd[q.rank] if q.level is None else 0 for q in wanted])


def _to_original_scale(scores: np.ndarray, wanted: Sequence[Quantity]) -> np.ndarray:
    return np.stack([q.to_original_scale(scores[..., k]) for k, q in enumerate(wanted)], axis=-1)
