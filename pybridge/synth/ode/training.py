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
_HIDDEN = 0.25  # of a batch shows its baseline alone, so that such people can be encoded
_WARM = 30  # steps over which the learning rate and the KL terms come in
_CHECKED = 10  # steps between looks at the loss
_ADAM = optax.chain(optax.clip_by_global_norm(5.0), optax.scale_by_adam(b2=0.99))

_ROOMY = 25  # weights per person, above which a network could learn people by heart
_HELD_OUT = 0.2
_PATIENCE = 6  # looks without a gain on the people held out


class UpdateInputs(NamedTuple):
    """All that changes from one update to the next."""

    people: Any  # `Tensors`
    gumbel: Any
    normal: Any
    dials: Any  # the learning rate, the weight of the KL terms, and the classes' temperature


class TrainingConfig(NamedTuple):
    """What the compiled step is specialized for."""

    published: bool  # the loss
    squared: bool  # the loss of static numbers
    punctual: bool  # every visit was at its planned time, so nothing need be interpolated


def train(
    coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int, rehearse: bool
) -> tuple[dict[str, np.ndarray], int]:
    """The trained weights by part, and the number of epochs that they got.

    Where the network could memorize, a rehearsal on some of the people first finds how long it
    goes on learning what also holds for the rest. Training on everyone then lasts that long.
    """
    trainer, count = _Trainer(coding, options, people, seed), len(people.arm)
    rng, per_epoch = np.random.default_rng([seed, 1]), count / trainer.size
    total = round((options.epochs or _EPOCHS) * per_epoch)
    total = total if options.epochs else min(total, _MOST_STEPS)
    weights = sum(vector.size for vector in trainer.start.values())
    if rehearse and (weights > _ROOMY * count or total > _EPOCHS * per_epoch + 1):
        total = min(total, trainer.useful_steps(rng.permutation(count), total, rng))
    with progress("Training", total) as advance:
        for _ in trainer.run(np.arange(count), total, rng):
            advance(1)
    return jax.device_get(trainer.weights), max(1, round(total / per_epoch))


class _Trainer:
    """Runs of Adam from one start. Every batch has one size, so one compiled step serves all."""

    def __init__(
        self, coding: ChannelCoding, options: NetworkOptions, people: Tensors, seed: int
    ) -> None:
        self.options, self.people, self.size = options, people, min(_BATCH, len(people.arm))
        losses = options.loss == "published", options.static_loss == "squared"
        self.recipe, blank = (
            TrainingConfig(*losses, coding.punctual(people)),
            Network(coding, options, seed),
        )
        self.start, self.blank = blank.flat(), jax.device_put(blank)
        like = jax.eval_shape(_ADAM.init, self.start)
        self.at_rest = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), like)
        self.weights, self.at_rest = jax.device_put((self.start, self.at_rest))

    def run(self, rows: np.ndarray, total: int, rng: np.random.Generator) -> Iterator[int]:
        """Train on these people under a cosine decay of the rate, yielding after each step."""
        self.weights, state, waiting = jax.device_put(self.start), self.at_rest, rows[:0]
        for done in range(1, total + 1):
            while len(waiting) < self.size:
                waiting = np.append(waiting, rng.permutation(rows))
            batch, waiting = np.split(waiting, [self.size])
            share, warmth = (done - 1) / total, min(1, done / _WARM)
            rate = self.options.learning_rate * warmth * (1 + np.cos(np.pi * share)) / 2
            step = self._step(batch, _HIDDEN, (rate, warmth, max(1 - 1.2 * share, 1e-3)), rng)
            self.weights, state, loss = self._update(state, step)
            if (done % _CHECKED == 0 or done == total) and not np.isfinite(loss):
                raise MethodError(
                    f"Training stopped at step {done} of {total}, as the loss is no longer finite. "
                    f"Use a learning rate below {self.options.learning_rate:g}"
                    + ", the default loss" * (self.options.loss == "published")
                    + ", or the method calibrated."
                )
            yield done

    def useful_steps(self, order: np.ndarray, total: int, rng: np.random.Generator) -> int:
        """The length of a run that ends about where the loss of people held out is least."""
        held, rest = np.split(order, [max(3, min(int(_HELD_OUT * len(order)), self.size))])
        test = self._step(np.resize(held, self.size), 0, (0, 1, 1), rng)
        losses: list[float] = []
        with progress("Rehearsing", total) as advance:
            for done in self.run(rest, total, rng):
                advance(1)
                if done % _CHECKED == 0:
                    losses.append(float(self._update(self.at_rest, test)[2]))
                    best = int(np.argmin(losses)) + 1
                    if len(losses) - best >= max(_PATIENCE, best // 2):
                        # A whole run moves half as far as its first steps would, at their rate.
                        return 2 * best * _CHECKED
        return total

    def _step(
        self, rows: np.ndarray, hidden: float, dials: tuple[float, ...], rng: np.random.Generator
    ) -> UpdateInputs:
        people = self.people.rows(rows).at_baseline(followed=rng.random(self.size) >= hidden)
        gumbel, normal = self.blank.noise(self.size, rng)
        return UpdateInputs(people, gumbel, normal, np.array(dials, np.float32))

    def _update(self, state: Any, step: UpdateInputs) -> tuple[Any, Any, Array]:
        return _update(self.weights, state, self.blank, step, self.recipe)


@partial(jax.jit, static_argnames="recipe")
def _update(
    weights: Any, state: Any, blank: Network, step: UpdateInputs, recipe: TrainingConfig
) -> tuple[Any, Any, Array]:
    loss, slope = jax.value_and_grad(lambda w: _loss(blank.holding(w), step, recipe))(weights)
    change, state = _ADAM.update(slope, state)
    weights = jax.tree.map(lambda w, c: w - step.dials[0] * c, weights, change)
    # A slope that is not finite spoils the weights, even where the loss itself still is.
    return weights, state, loss + 0 * sum(vector.sum() for vector in weights.values())


def _loss(network: Network, step: UpdateInputs, recipe: TrainingConfig) -> Array:
    """Minus the evidence lower bound per person, or else the loss of Wendland et al."""
    people, (warmth, temperature), (published, squared, punctual) = (
        step.people,
        step.dials[1:],
        recipe,
    )
    posterior = network.encode(people, step.gumbel, temperature)
    start = network.initial(posterior.draw(step.normal))
    states = network.at_visits(start, people.arm, None if punctual else people.clock)
    x, seen = (jnp.swapaxes(part, 0, 1) for part in (people.repeated, people.repeated_seen))
    visits = network.visits.loss(states, x, seen, published)
    statics = network.statics.loss(start, people.static, people.static_seen, squared)
    divergence = posterior.divergence()
    of_visits = divergence[: network.visit_latents].sum()
    of_statics = divergence[network.visit_latents :].sum() + posterior.class_divergence
    if not published:
        return (visits + statics + warmth * (of_visits + of_statics)) / len(start)
    repeated = (of_visits + visits * seen.size / jnp.maximum(seen.sum(), 1)) / len(start)
    static = (statics + of_statics) / len(start)
    return 2 * repeated * static / (repeated + static) if network.centres else repeated
