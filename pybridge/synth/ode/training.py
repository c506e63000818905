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
from pybridge.synth.ode.coding import Coding, Tensors
from pybridge.synth.ode.network import Network
from pybridge.synth.ode.options import NetworkOptions
from pybridge.synth.ode.solver import solve

_BATCH = 128
_EPOCHS, _MOST_STEPS = 300, 4000  # by default; a large trial needs fewer passes
_HIDDEN = 0.25  # of a batch shows its baseline alone, so that such people can be encoded
_WARM = 0.02  # the share of training over which the KL terms come in
_DECAY = 0.0  # of the weights, per person: a small trial gets a plainer network
_CHECKED = 25  # steps between looks at the loss
_ADAM = optax.chain(optax.clip_by_global_norm(5.0), optax.scale_by_adam(b2=0.99))


class Step(NamedTuple):
    """All that changes from one update to the next."""

    rows: np.ndarray
    followed: np.ndarray  # per row, whether its follow-up is shown
    gumbel: np.ndarray
    normal: np.ndarray
    dials: np.ndarray  # the learning rate, the weights' decay, the KL's weight, the temperature


def train(
    coding: Coding, options: NetworkOptions, people: Tensors, seed: int
) -> dict[str, np.ndarray]:
    """The trained weights, by part."""
    blank, count = Network(coding, options, seed), len(people.arm)
    per_epoch = count / min(_BATCH, count)
    total = round(options.epochs * per_epoch if options.epochs else _EPOCHS * per_epoch)
    total = total if options.epochs else min(total, _MOST_STEPS)
    weights = blank.flat()
    state = jax.tree.map(
        lambda like: np.zeros(like.shape, like.dtype), jax.eval_shape(_ADAM.init, weights)
    )
    steps = _steps(blank, count, total, options.learning_rate, np.random.default_rng([seed, 1]))
    weights, state, blank, people = jax.device_put((weights, state, blank, people))
    losses = options.loss == "published", options.static_loss == "squared"
    with progress("Training", total) as advance:
        for done, step in enumerate(steps, 1):
            weights, state, loss = _update(weights, state, blank, people, step, losses)
            advance(1)
            if (done % _CHECKED == 0 or done == total) and not np.isfinite(loss):
                raise MethodError(
                    f"Training stopped in epoch {int(done / per_epoch) + 1}, as the loss is no "
                    f"longer finite. Use a learning rate below {options.learning_rate:g}"
                    + ", or the default loss" * losses[0]
                    + ", or the method calibrated."
                )
    return jax.device_get(weights)


def _steps(
    network: Network, people: int, total: int, rate: float, rng: np.random.Generator
) -> Iterator[Step]:
    """Equal batches from one shuffle after another, under a cosine decay of the rate."""
    size, waiting = min(_BATCH, people), np.zeros(0, np.int32)
    for k in range(total):
        if len(waiting) < size:
            waiting = np.append(waiting, rng.permutation(people).astype(np.int32))
        rows, waiting = np.split(waiting, [size])
        done = k / total
        now = rate * min(1, (k + 1) / 20) * (1 + np.cos(np.pi * done)) / 2
        dials = [now, _DECAY / people, min(1, done / _WARM), max(1 - 1.2 * done, 1e-3)]
        followed = rng.random(size) >= _HIDDEN
        yield Step(rows, followed, *network.noise(size, rng), np.array(dials, np.float32))


@partial(jax.jit, static_argnames="losses")
def _update(
    weights: Any, state: Any, blank: Network, people: Tensors, step: Step, losses: tuple[bool, bool]
) -> tuple[Any, Any, Array]:
    shown = (step.followed[:, None] | (np.arange(len(blank.grid)) == 0))[..., None]
    batch = people.rows(step.rows)
    batch = batch._replace(
        repeated=batch.repeated * shown, repeated_seen=batch.repeated_seen * shown
    )
    loss, slope = jax.value_and_grad(lambda w: _loss(blank.holding(w), batch, step, *losses))(
        weights
    )
    change, state = _ADAM.update(slope, state)
    rate, decay = step.dials[:2]
    weights = jax.tree.map(lambda w, c: w - rate * (c + decay * w), weights, change)
    # A slope that is not finite spoils the weights, even where the loss itself still is.
    return weights, state, loss + 0 * sum(vector.sum() for vector in weights.values())


def _loss(network: Network, people: Any, step: Step, published: bool, squared: bool) -> Array:
    """Minus the evidence lower bound per person, or else the loss of Wendland et al."""
    warmth, temperature = step.dials[2:]
    posterior = network.encode(people, step.gumbel, temperature)
    start = network.initial(posterior.draw(step.normal))
    states = solve(network.field.under(people.arm), start, network.grid)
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
