"""What known people would show in each arm: encode them as they were, and solve under every arm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtri, stdtrit

from pybridge.base.progress import progress
from pybridge.synth.ode.coding import Tensors
from pybridge.synth.ode.learned import Runner
from pybridge.synth.ode.quantities import Quantity

DRAWS = 40  # of each person's start
_UPPER = 0.975


@dataclass(frozen=True)
class CounterfactualPrediction:
    """Arrays by person, arm, time and quantity. Intervals are 95%.

    They are NaN outside the period in which a quantity was measured.
    """

    estimate: np.ndarray  # the expected value
    lower: np.ndarray  # of a number, for its measurement; of a level, for its chance
    upper: np.ndarray
    effect: np.ndarray  # the estimate less that in the control arm
    # Half the width of an effect's interval: each person's, and the mean's. They need refits,
    # since most of an effect's error is the network's own, which one fit cannot show.
    effect_reach: np.ndarray | None
    mean_effect_reach: np.ndarray | None


class _Moments:
    """The mean and variance of arrays that come one at a time."""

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
    runner: Runner,
    people: Tensors,
    times: Sequence[float],
    wanted: Sequence[Quantity],
    seed: int,
    refits: Sequence[Runner] = (),
) -> CounterfactualPrediction:
    """Everyone in every arm. `refits` are networks trained on bootstrap samples of the trial."""
    with progress("Predicting", 1 + len(refits)) as advance:
        linked, expected, effect = _draws(runner, people, times, wanted, seed)
        between, effects, means = _Moments(), _Moments(), _Moments()
        for refit in refits:
            advance(1)
            theirs, _, their_effect = _draws(refit, people, times, wanted, seed)
            between.add(theirs.mean)
            effects.add(their_effect.mean)
            means.add(their_effect.mean.mean(axis=0))
    widening = np.interp(times, runner.coding.times, runner.widening)[:, None]
    reach = ndtri(_UPPER) * np.sqrt(
        widening * linked.variance + between.variance + _spreads(runner, wanted) ** 2
    )
    lower, upper = (_natural(linked.mean + sign * reach, wanted) for sign in (-1, 1))
    if not refits:
        return CounterfactualPrediction(expected.mean, lower, upper, effect.mean, None, None)
    t = stdtrit(len(refits) - 1, _UPPER)
    own = np.sqrt(t**2 * effects.variance + ndtri(_UPPER) ** 2 * widening * effect.variance)
    return CounterfactualPrediction(
        expected.mean, lower, upper, effect.mean, own, t * np.sqrt(means.variance)
    )


def _draws(
    runner: Runner, people: Tensors, times: Sequence[float], wanted: Sequence[Quantity], seed: int
) -> tuple[_Moments, _Moments, _Moments]:
    """Over draws of the start, which all arms share: scores or log odds, values, and effects."""
    coding, rng = runner.coding, np.random.default_rng([seed, 3])
    features = [quantity.feature for quantity in wanted]
    chance = np.array([quantity.level is not None for quantity in wanted])
    # The mean of a log-normal measurement lies above its median.
    logged = np.array([q.channel.scale * (q.channel.shift is not None) for q in wanted])
    lift = logged * _spreads(runner, wanted) ** 2 / 2
    unknown = np.where([quantity.spans(times) for quantity in wanted], 0, np.nan).T
    linked, expected, effect = _Moments(), _Moments(), _Moments()
    for _ in range(DRAWS):
        start = runner.from_posterior(people, rng)
        arms = [runner.over_time(start, arm, times)[..., features] for arm in range(coding.arms)]
        scores = np.stack(arms, axis=1) + unknown
        scores[..., chance] = logit(np.clip(scores[..., chance], 1e-7, 1 - 1e-7))
        linked.add(scores)
        values = _natural(scores + lift, wanted)
        expected.add(values)
        effect.add(values - values[:, [coding.control]])
    return linked, expected, effect


def _spreads(runner: Runner, wanted: Sequence[Quantity]) -> np.ndarray:
    return np.array([runner.repeated_spread[q.rank] if q.level is None else 0 for q in wanted])


def _natural(scores: np.ndarray, wanted: Sequence[Quantity]) -> np.ndarray:
    return np.stack([q.natural(scores[..., k]) for k, q in enumerate(wanted)], axis=-1)
