"""The encoders of static and of repeated columns. They are layers, as `layers` describes."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pybridge.synth.ode.coding import Channel, Tensors, feature_slices
from pybridge.synth.ode.layers import Dense, Layer

CLASSES, STATIC_LATENT = 4, 4  # of a static encoder's mixture


class ChannelGroup:
    """Some of the channels, as an encoder's input: their features and their masks."""

    def __init__(self, channels: Sequence[Channel], members: list[int]) -> None:
        places = feature_slices(channels)
        self.features = [f for k in members for f in range(places[k].start, places[k].stop)]
        self.channels = members

    def __len__(self) -> int:
        return len(self.features) + len(self.channels)

    def __call__(self, x: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(self.channels) == seen.shape[-2]:
            return x, seen
        return x[..., self.features, :], seen[..., self.channels, :]


def channel_groups(
    channels: Sequence[Channel], named: Sequence[Sequence[str]]
) -> list[ChannelGroup]:
    """A group for each list of names, and one for the other channels."""
    owner = {name: k for k, names in enumerate(named) for name in names}
    members: dict[int, list[int]] = {}
    for k, channel in enumerate(channels):
        members.setdefault(owner.get(channel.name, -1), []).append(k)
    return [ChannelGroup(channels, ks) for ks in members.values()]


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


class StaticEncoder(Layer):
    """The HI-VAE encoder of Nazabal et al. (2020): a class, then a normal within it."""

    def __init__(self, group: ChannelGroup, rng: Generator) -> None:
        self.group = group
        self.classify = Dense(len(group), CLASSES, rng, 0.3)
        self.locate = Dense(len(group) + CLASSES, 2 * STATIC_LATENT, rng, 0.3)

    def __call__(self, people: Tensors, gumbel: np.ndarray, temperature: float) -> np.ndarray:
        """The normal's mean and log variance, given the class `drawn` by Gumbel-softmax."""
        x, seen = self.group(people.static, people.static_seen)
        x, self._temperature = np.concatenate([x, 1 - seen]), temperature
        self._logs = _log_softmax(self.classify(x))
        self.drawn = np.exp(_log_softmax((self._logs + gumbel) / temperature))
        return self.locate(np.concatenate([x, self.drawn]))

    def divergence(self) -> float:
        """The KL divergence of the classes from uniform, summed over people."""
        return (np.exp(self._logs) * (self._logs + np.log(CLASSES))).sum()

    def backward(self, gradient: np.ndarray, of_drawn: np.ndarray, kl_weight: float) -> None:
        """The loss also depends on `drawn`, and has `divergence` with this weight."""
        self.locate.set_gradients(gradient)
        of_drawn = of_drawn + self.locate.weight.value[-CLASSES:] @ gradient
        of_logits = sum(
            weight * shares * (slope - (shares * slope).sum(axis=0))
            for weight, shares, slope in (
                (1 / self._temperature, self.drawn, of_drawn),
                (kl_weight, np.exp(self._logs), self._logs),
            )
        )
        self.classify.set_gradients(np.asarray(of_logits))


class VisitEncoder(Layer):
    """A GRU that reads the visits from last to first, passing over those that were missed.

    It sees the arm at every visit after the start, so that it can tell the patient from the
    treatment. Someone with a baseline alone is thus encoded alike in every arm.
    """

    def __init__(
        self, group: ChannelGroup, arms: int, context: int, width: int, latent: int, rng: Generator
    ) -> None:
        self.group, self._width = group, width
        self.read = Dense(len(group) + arms + 1, 3 * width, rng)
        self.recur = Dense(width, 3 * width, rng, 0.7)
        self.locate = Dense(width + 2 * context, 2 * latent, rng, 0.3)

    def __call__(self, people: Tensors) -> np.ndarray:
        """The latent's mean and log variance."""
        x, seen = self.group(people.repeated, people.repeated_seen)
        clock, attended, width = people.clock[:, None], seen.max(axis=1), self._width
        constant = np.ones_like(clock)
        inputs = np.concatenate([x, seen, 2 * clock - 1, (clock > 0) * people.arm, constant], 1)
        read, recur = (
            np.concatenate([layer.weight.value.T, layer.bias.value], axis=1)
            for layer in (self.read, self.recur)
        )
        # The last row stays 1, as that of the inputs does, so that one product adds the bias too.
        hidden = np.zeros((width + 1, x.shape[-1]), x.dtype)
        hidden[-1], self._steps = 1, []
        for visit, came in zip(inputs[::-1], attended[::-1], strict=True):
            new, old = read @ visit, recur @ hidden
            gates, candidate, recalled = new[:-width], new[-width:], old[-width:]
            gates += old[:-width]
            np.tanh(gates, out=gates)
            gates += 1
            gates *= 0.5  # reset, then update
            candidate += gates[:width] * recalled
            np.tanh(candidate, out=candidate)
            share = came * gates[width:]
            change = share * (candidate - hidden[:-1])
            self._steps.append((visit, hidden, gates, candidate, recalled, share, change))
            hidden = hidden.copy()
            hidden[:-1] += change
        # The static columns say most about the course of someone who has no follow-up to show it.
        unfollowed = 1 - attended[1:].max(axis=0, initial=0)
        return self.locate(np.concatenate([hidden[:-1], people.static, unfollowed * people.static]))

    def backward(self, gradient: np.ndarray) -> None:
        """Backpropagation through time."""
        self.locate.set_gradients(gradient)
        width, layers = self._width, (self.read, self.recur)
        gradient = self.locate.weight.value[:width] @ gradient
        read, recur = (
            np.zeros((len(x.weight.value) + 1, 3 * width), gradient.dtype) for x in layers
        )
        inner = np.empty((3 * width, gradient.shape[1]), gradient.dtype)
        of_reset, of_update, of_candidate = inner.reshape(3, width, -1)
        while self._steps:
            visit, hidden, gates, candidate, recalled, share, change = self._steps.pop()
            taken = gradient * share
            np.multiply(taken, 1 - np.square(candidate), out=of_candidate)
            of_recalled = of_candidate * gates[:width]
            np.multiply(of_recalled, recalled, out=of_reset)
            np.multiply(gradient, change, out=of_update)
            inner[:-width] *= 2 - 2 * gates
            read += visit @ inner.T
            of_candidate[:] = of_recalled
            recur += hidden @ inner.T
            gradient += self.recur.weight.value @ inner - taken
        for layer, total in zip(layers, (read, recur), strict=True):
            layer.weight.gradient[:], layer.bias.gradient[:, 0] = total[:-1], total[-1]
