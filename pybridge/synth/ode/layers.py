"""The network's building blocks. Each takes a whole batch, with people on the last axis but one.

They are not `equinox.nn`'s layers for speed: weights start as NumPy arrays from the caller's
generator, so that making them compiles nothing.
"""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from pybridge.synth.ode.coding import Channel

CLASSES, STATIC_LATENT = 4, 4  # of a static encoder's mixture
_MIN_SD = 0.01
_MAX_LOGIT = 25.0  # log odds


class Dense(eqx.Module):
    """A linear layer, with LeCun uniform initial weights times `gain`."""

    weight: Any
    bias: Any

    def __init__(self, inputs: int, outputs: int, rng: Generator, gain: float = 1.0) -> None:
        limit = gain * np.sqrt(3 / max(inputs, 1))
        self.weight = rng.uniform(-limit, limit, (inputs, outputs)).astype(np.float32)
        self.bias = np.zeros(outputs, np.float32)

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


class Perceptron(eqx.Module):
    """A multilayer perceptron with one tanh layer and a linear skip connection."""

    hidden: Dense
    out: Dense
    direct: Dense

    def __init__(self, inputs: int, width: int, outputs: int, rng: Generator) -> None:
        self.hidden = Dense(inputs, width, rng, 0.7)
        self.out = Dense(width, outputs, rng, 0.2)
        self.direct = Dense(inputs, outputs, rng, 0.5)

    def __call__(self, x: Array) -> Array:
        return self.direct(x) + self.out(jnp.tanh(self.hidden(x)))


class VectorField(eqx.Module):
    """The ODE's right-hand side: dh/dt = f0(h) + f_arm(h). Each arm's term starts at zero."""

    hidden: Dense
    out: Dense
    arm_bias: Any  # (arms, state): each term's bias
    control: int = eqx.field(static=True)

    def __init__(self, state: int, width: int, arms: int, control: int, rng: Generator) -> None:
        self.hidden = Dense(state, arms * width, rng, 0.7)
        self.out = Dense(arms * width, state, rng, 0.3)
        self.out.weight[np.repeat(np.arange(arms) != control, width)] = 0
        self.arm_bias, self.control = np.zeros((arms, state), np.float32), control

    def in_arms(self, arm: Array) -> Any:
        """The right-hand side for people in these arms."""
        terms = jnp.maximum(arm, np.arange(len(self.arm_bias)) == self.control)
        gate = jnp.repeat(terms, len(self.out.weight) // len(self.arm_bias), axis=-1)
        arm_bias = terms @ self.arm_bias
        return lambda state: self.out(gate * jnp.tanh(self.hidden(state))) + arm_bias


class Decoder(eqx.Module):
    """From a state to each number's mean and each level's log odds: linear, without a `width`."""

    net: Perceptron | Dense
    noise: Any
    levels: tuple[int, ...] = eqx.field(static=True)  # how many each category has

    def __init__(
        self, state: int, channels: Sequence[Channel], rng: Generator, width: int = 0
    ) -> None:
        self.levels = tuple(len(channel.levels) for channel in channels if channel.levels)
        self.noise = np.zeros(len(channels) - len(self.levels), np.float32)
        outputs = len(self.noise) + sum(self.levels)
        self.net = (
            Perceptron(state, width, outputs, rng) if width else Dense(state, outputs, rng, 0.5)
        )

    def sd(self, arrays: Any = jnp) -> Any:
        """Each number's residual SD, by softplus. `arrays` is jax.numpy or NumPy."""
        return arrays.logaddexp(0, 3 * self.noise) + _MIN_SD

    def _by_category(self) -> np.ndarray:
        return np.repeat(np.eye(len(self.levels), dtype=np.float32), self.levels, axis=0)

    def _parts(self, state: Array) -> tuple[Array, Array, Array]:
        means, logits = jnp.split(self.net(state), [len(self.noise)], axis=-1)
        logits = jnp.clip(logits, -_MAX_LOGIT, _MAX_LOGIT)
        return means, logits, jnp.log(jnp.exp(logits) @ self._by_category())

    def __call__(self, state: Array) -> Array:
        """The expected features: numbers' means, then levels' probabilities."""
        means, logits, totals = self._parts(state)
        return jnp.concatenate([means, jnp.exp(logits - totals @ self._by_category().T)], axis=-1)

    def loss(self, state: Array, x: Array, seen: Array, squared: bool) -> Array:
        """The negative log likelihood of the observed cells; or, for numbers, `squared` error."""
        count = len(self.noise)
        means, logits, totals = self._parts(state)
        errors = (x[..., :count] - means) ** 2
        sd, stop_gradient = self.sd(), jax.lax.stop_gradient
        normal = (stop_gradient(errors) if squared else errors) / (2 * sd**2)
        normal += jnp.log(sd * np.sqrt(2 * np.pi))
        # The squared error has no SD, which draws need: that is learned beside it, at no cost.
        errors = errors + normal - stop_gradient(normal) if squared else normal
        labels = (seen[..., count:] * totals).sum() - (x[..., count:] * logits).sum()
        return (seen[..., :count] * errors).sum() + labels


class ChannelGroup(eqx.Module):
    """Some of the channels, as an encoder's input: their features and their masks."""

    features: tuple[int, ...] = eqx.field(static=True)
    channels: tuple[int, ...] = eqx.field(static=True)

    def __len__(self) -> int:
        return len(self.features) + len(self.channels)

    def __call__(self, x: Array, seen: Array) -> tuple[Array, Array]:
        if len(self.channels) == seen.shape[-1]:
            return x, seen
        return x[..., np.array(self.features)], seen[..., np.array(self.channels)]


class StaticEncoder(eqx.Module):
    """The HI-VAE encoder of Nazabal et al. (2020): a class, then a normal within it."""

    group: ChannelGroup
    classify: Dense
    locate: Dense

    def __init__(self, group: ChannelGroup, rng: Generator) -> None:
        self.group = group
        self.classify = Dense(len(group), CLASSES, rng, 0.3)
        self.locate = Dense(len(group) + CLASSES, 2 * STATIC_LATENT, rng, 0.3)

    def __call__(
        self, x: Array, seen: Array, gumbel: Array, temperature: Any
    ) -> tuple[Array, Array, Array]:
        """Log class probabilities, a Gumbel-softmax draw, and a normal's mean and log variance."""
        x, seen = self.group(x, seen)
        x = jnp.concatenate([x, 1 - seen], axis=-1)
        log_probabilities = jax.nn.log_softmax(self.classify(x))
        drawn = jax.nn.softmax((log_probabilities + gumbel) / temperature)
        return log_probabilities, drawn, self.locate(jnp.concatenate([x, drawn], axis=-1))


class VisitEncoder(eqx.Module):
    """A GRU that reads the visits from last to first, passing over those that were missed.

    It sees the arm at every visit after the start, so that it can tell the patient from the
    treatment. Someone with a baseline alone is thus encoded alike in every arm.
    """

    group: ChannelGroup
    read: Dense
    recur: Dense
    locate: Dense

    def __init__(
        self, group: ChannelGroup, arms: int, context: int, width: int, latent: int, rng: Generator
    ) -> None:
        self.group = group
        self.read = Dense(len(group) + arms + 1, 3 * width, rng)
        self.recur = Dense(width, 3 * width, rng, 0.7)
        self.locate = Dense(width + 2 * context, 2 * latent, rng, 0.3)

    def __call__(self, x: Array, seen: Array, clock: Array, arm: Array, context: Array) -> Array:
        """The latent's mean and log variance. Time is the first axis of `x`, `seen` and `clock`."""
        (x, seen), clock = self.group(x, seen), clock[..., None]
        inputs = jnp.concatenate([x, seen, 2 * clock - 1, (clock > 0) * arm], axis=-1)

        def step(hidden: Array, visit: tuple[Array, Array]) -> tuple[Array, None]:
            read, attended = visit
            new, old = jnp.split(read, 3, axis=-1), jnp.split(self.recur(hidden), 3, axis=-1)
            reset, update = (0.5 + 0.5 * jnp.tanh(new[k] + old[k]) for k in range(2))
            return hidden + attended * update * (jnp.tanh(new[2] + reset * old[2]) - hidden), None

        blank = jnp.zeros((x.shape[1], len(self.recur.weight)))
        visits = self.read(inputs), seen.max(axis=-1, keepdims=True)
        hidden = jax.lax.scan(step, blank, visits, reverse=True)[0]
        # The static columns say most about the course of someone who has no follow-up to show it.
        unfollowed = 1 - visits[1][1:].max(axis=0, initial=0)
        return self.locate(jnp.concatenate([hidden, context, unfollowed * context], axis=-1))
