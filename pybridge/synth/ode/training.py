"""Training the network, by minibatch Adam with early stopping."""

import math
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from pybridge.base.errors import MethodError
from pybridge.base.progress import progress
from pybridge.synth.ode.coding import ChannelCoding, Tensors
from pybridge.synth.ode.network import Network, people_last
from pybridge.synth.ode.options import NetworkOptions

_BATCH = 128
_EPOCHS, _MOST_STEPS = 300, 4000  # by default; a large trial needs fewer passes
_MASKED_SHARE = 0.25  # of a batch shows its baseline alone, so that such people can be encoded
_WARMUP_STEPS = 30  # steps over which the learning rate and the KL terms come in
_CHECK_EVERY = 10  # steps between checks of the loss
_MAX_NORM = 5.0  # of a gradient
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.99, 1e-8  # Adam's constants

_MAX_WEIGHTS_PER_PERSON = 25  # above which a network could memorize people
_VALIDATION_SHARE = 0.2
_PATIENCE = 6  # checks without a gain in the validation loss


def train(
    coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int, early_stopping: bool
) -> tuple[dict[str, np.ndarray], int]:
    """Minibatch Adam on the evidence lower bound. Returns the weights by part, and the epochs.

    Where the network could memorize, `early_stopping` on a validation split first chooses the
    number of steps. Training on everyone then lasts that long.
    """
    trainer, count = _Trainer(coding, options, people, seed), len(people.arm)
    rng, per_epoch = np.random.default_rng([seed, 1]), count / trainer.size
    total = round((options.epochs or _EPOCHS) * per_epoch)
    total = total if options.epochs else min(total, _MOST_STEPS)
    weights = trainer.initial_weights.size
    long_run = total > _EPOCHS * per_epoch + 1
    with threadpool_limits(1):  # the products are small, and more threads only spin
        if early_stopping and (long_run or weights > _MAX_WEIGHTS_PER_PERSON * count):
            total = min(total, trainer.early_stopping_steps(rng.permutation(count), total, rng))
        with progress("Training", total) as advance:
            for _ in trainer.run(np.arange(count), total, rng):
                advance(1)
    return trainer.network.parts, max(1, round(total / per_epoch))


class _Adam:
    """Adam (Kingma and Ba 2015) on a network's weights, with the gradient's norm clipped."""

    def __init__(self, network: Network) -> None:
        self.network, self.steps = network, 0
        self.mean, self.square = np.zeros((2, len(network.weights)), np.float32)

    @np.errstate(all="ignore")
    def step(self, rate: float) -> None:
        gradient = self.network.gradient
        gradient *= _MAX_NORM / np.maximum(np.sqrt(gradient @ gradient), _MAX_NORM)
        self.steps += 1
        self.mean += (1 - _BETA_1) * (gradient - self.mean)
        self.square += (1 - _BETA_2) * (np.square(gradient) - self.square)
        root = np.sqrt(self.square / (1 - _BETA_2**self.steps)) + _EPSILON
        self.network.weights -= rate / (1 - _BETA_1**self.steps) * self.mean / root


class _Trainer:
    """Runs of Adam from the same initial weights."""

    def __init__(
        self, coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int
    ) -> None:
        self.options, self.people, self.size = options, people, min(_BATCH, len(people.arm))
        self.network, self.on_schedule = Network(coding, options, seed), coding.on_schedule(people)
        self.initial_weights = self.network.weights.copy()

    def run(self, rows: np.ndarray, total: int, rng: np.random.Generator) -> Iterator[int]:
        """Train on these rows with linear warmup and cosine decay, yielding after each step."""
        weights, adam, waiting = self.network.weights, _Adam(self.network), rows[:0]
        weights[:] = self.initial_weights
        for done in range(1, total + 1):
            while len(waiting) < self.size:
                waiting = np.append(waiting, rng.permutation(rows))
            batch, waiting = waiting[: self.size], waiting[self.size :]
            share, warmup = (done - 1) / total, min(1, done / _WARMUP_STEPS)
            temperature = max(1 - 1.2 * share, 1e-3)
            loss = self._loss(*self._inputs(batch, _MASKED_SHARE, rng), warmup, temperature)
            adam.step(self.options.learning_rate * warmup * (1 + math.cos(math.pi * share)) / 2)
            due = done % _CHECK_EVERY == 0 or done == total
            # A gradient that is not finite spoils the weights, even where the loss itself still is.
            if due and not (math.isfinite(loss) and np.isfinite(weights).all()):
                raise MethodError(
                    f"Training stopped at step {done} of {total}, as the loss is no longer finite. "
                    f"Use a learning rate below {self.options.learning_rate:g}"
                    + ", the default loss" * (self.options.loss == "published")
                    + ", or the method calibrated."
                )
            yield done

    def early_stopping_steps(self, order: np.ndarray, total: int, rng: np.random.Generator) -> int:
        """Early stopping: the length of a run that ends near the minimum of validation loss."""
        held_out = max(3, min(int(_VALIDATION_SHARE * len(order)), self.size))
        validation_rows, rest = np.split(order, [held_out])
        validation = self._inputs(np.resize(validation_rows, self.size), 0, rng)
        losses: list[float] = []
        with progress("Validating", total) as advance:
            for done in self.run(rest, total, rng):
                advance(1)
                if done % _CHECK_EVERY == 0:
                    losses.append(self._loss(*validation))
                    best = int(np.argmin(losses)) + 1
                    if len(losses) - best >= max(_PATIENCE, best // 2):
                        # A whole run moves half as far as its first steps would, at their rate.
                        return 2 * best * _CHECK_EVERY
        return total

    def _inputs(
        self, rows: np.ndarray, masked_share: float, rng: np.random.Generator
    ) -> tuple[Tensors, list[np.ndarray]]:
        people = self.people.rows(rows).at_baseline(followed=rng.random(self.size) >= masked_share)
        noise = self.network.noise(self.size, rng)
        return Tensors(*map(people_last, people)), [*map(people_last, noise)]

    @np.errstate(all="ignore")  # `run` reports what is not finite
    def _loss(
        self, people: Tensors, noise: list[np.ndarray], kl_weight: float = 1, temperature: float = 1
    ) -> float:
        return self.network.backpropagate(people, noise, self.on_schedule, kl_weight, temperature)
