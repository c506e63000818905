"""Training the network. All random numbers come from NumPy, so the seed alone fixes them."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from pybridge.base.errors import MethodError
from pybridge.base.progress import progress
from pybridge.synth.ode.coding import ChannelCoding, Tensors
from pybridge.synth.ode.network import Network
from pybridge.synth.ode.options import NetworkOptions

_BATCH = 128
_EPOCHS, _MOST_STEPS = 300, 4000  # by default; a large trial needs fewer passes
_MASKED_SHARE = 0.25  # of a batch shows its baseline alone, so that such people can be encoded
_WARMUP_STEPS = 30  # steps over which the learning rate and the KL terms come in
_CHECK_EVERY = 10  # steps between checks of the loss

_MAX_WEIGHTS_PER_PERSON = 25  # above which a network could memorize people
_VALIDATION_SHARE = 0.2
_PATIENCE = 6  # checks without a gain in the validation loss


class Schedule(NamedTuple):
    """The hyperparameters that are annealed.

    They are inputs, not Optax schedules, so that runs of any length share one compiled step.
    """

    learning_rate: Any
    kl_weight: Any
    temperature: Any  # of the Gumbel-softmax


class UpdateInputs(NamedTuple):
    """All that changes from one update to the next."""

    people: Any  # `Tensors`
    gumbel: Any
    normal: Any
    schedule: Schedule


class TrainingConfig(NamedTuple):
    """What the compiled step is specialized for."""

    published: bool  # the loss
    squared: bool  # the loss of static numbers
    on_schedule: bool  # every visit was at its planned time, so nothing need be interpolated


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
    weights = sum(vector.size for vector in trainer.initial_weights.values())
    long_run = total > _EPOCHS * per_epoch + 1
    if early_stopping and (long_run or weights > _MAX_WEIGHTS_PER_PERSON * count):
        total = min(total, trainer.early_stopping_steps(rng.permutation(count), total, rng))
    with progress("Training", total) as advance:
        for _ in trainer.run(np.arange(count), total, rng):
            advance(1)
    return jax.device_get(trainer.weights), max(1, round(total / per_epoch))


class _Trainer:
    """Runs of Adam from the same initial weights. One batch size lets one compiled step serve."""

    def __init__(
        self, coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int
    ) -> None:
        self.options, self.people, self.size = options, people, min(_BATCH, len(people.arm))
        self.config = TrainingConfig(
            published=options.loss == "published",
            squared=options.static_loss == "squared",
            on_schedule=coding.on_schedule(people),
        )
        template = Network(coding, options, seed)
        self.initial_weights, self.template = template.flat_weights(), jax.device_put(template)
        shapes = jax.eval_shape(_optimizer(0.0).init, self.initial_weights)  # compiles nothing
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        self.weights, self.initial_state = jax.device_put((self.initial_weights, zeros))

    def run(self, rows: np.ndarray, total: int, rng: np.random.Generator) -> Iterator[int]:
        """Train on these rows with linear warmup and cosine decay, yielding after each step."""
        self.weights = jax.device_put(self.initial_weights)
        state, waiting = self.initial_state, rows[:0]
        for done in range(1, total + 1):
            while len(waiting) < self.size:
                waiting = np.append(waiting, rng.permutation(rows))
            batch, waiting = np.split(waiting, [self.size])
            share, warmup = (done - 1) / total, min(1, done / _WARMUP_STEPS)
            rate = self.options.learning_rate * warmup * (1 + np.cos(np.pi * share)) / 2
            schedule = Schedule(rate, warmup, max(1 - 1.2 * share, 1e-3))
            inputs = self._inputs(batch, _MASKED_SHARE, schedule, rng)
            self.weights, state, loss = self._update(state, inputs)
            if (done % _CHECK_EVERY == 0 or done == total) and not np.isfinite(loss):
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
        validation = self._inputs(np.resize(validation_rows, self.size), 0, Schedule(0, 1, 1), rng)
        losses: list[float] = []
        with progress("Validating", total) as advance:
            for done in self.run(rest, total, rng):
                advance(1)
                if done % _CHECK_EVERY == 0:
                    losses.append(float(self._update(self.initial_state, validation)[2]))
                    best = int(np.argmin(losses)) + 1
                    if len(losses) - best >= max(_PATIENCE, best // 2):
                        # A whole run moves half as far as its first steps would, at their rate.
                        return 2 * best * _CHECK_EVERY
        return total

    def _inputs(
        self, rows: np.ndarray, masked_share: float, schedule: Schedule, rng: np.random.Generator
    ) -> UpdateInputs:
        people = self.people.rows(rows).at_baseline(followed=rng.random(self.size) >= masked_share)
        gumbel, normal = self.template.noise(self.size, rng)
        return UpdateInputs(people, gumbel, normal, Schedule(*map(np.float32, schedule)))

    def _update(self, state: Any, inputs: UpdateInputs) -> tuple[Any, Any, Array]:
        return _update(self.weights, state, self.template, inputs, self.config)


def _optimizer(learning_rate: Any) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(5.0), optax.adam(learning_rate, b2=0.99))


@partial(jax.jit, static_argnames="config")
def _update(
    weights: Any, state: Any, template: Network, inputs: UpdateInputs, config: TrainingConfig
) -> tuple[Any, Any, Array]:
    objective = jax.value_and_grad(lambda w: _loss(template.with_weights(w), inputs, config))
    loss, gradient = objective(weights)
    updates, state = _optimizer(inputs.schedule.learning_rate).update(gradient, state)
    weights = optax.apply_updates(weights, updates)
    # A gradient that is not finite spoils the weights, even where the loss itself still is.
    return weights, state, loss + 0 * sum(vector.sum() for vector in weights.values())


def _loss(network: Network, inputs: UpdateInputs, config: TrainingConfig) -> Array:
    """The negative evidence lower bound (ELBO) per person, or else the loss of Wendland et al."""
    people, (_, kl_weight, temperature) = inputs.people, inputs.schedule
    posterior = network.encode(people, inputs.gumbel, temperature)
    start = network.initial(posterior.draw(inputs.normal))
    states = network.at_visits(start, people.arm, None if config.on_schedule else people.clock)
    x, seen = (jnp.swapaxes(part, 0, 1) for part in (people.repeated, people.repeated_seen))
    visits = network.visits.loss(states, x, seen, config.published)
    statics = network.statics.loss(start, people.static, people.static_seen, config.squared)
    divergence = posterior.divergence()
    visit_kl = divergence[: network.visit_latents].sum()
    static_kl = divergence[network.visit_latents :].sum() + posterior.class_divergence
    if not config.published:
        return (visits + statics + kl_weight * (visit_kl + static_kl)) / len(start)
    repeated = (visit_kl + visits * seen.size / jnp.maximum(seen.sum(), 1)) / len(start)
    static = (statics + static_kl) / len(start)
    return 2 * repeated * static / (repeated + static) if network.centres else repeated
