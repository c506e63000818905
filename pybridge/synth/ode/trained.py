"""A trained network as a model's file holds it, and running it on NumPy arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from pybridge.base.documents import Document
from pybridge.synth.ode import require_jax
from pybridge.synth.ode.coding import ChannelCoding, Tensors
from pybridge.synth.ode.options import NetworkOptions

if TYPE_CHECKING:
    from pybridge.synth.ode.network import Network

CHUNK = 512  # people per call; every call has this shape, so that it is compiled once


class TrainedNetwork(Document):
    """The weights of some or all of a network's parts, and what it takes to rebuild it."""

    coding: ChannelCoding
    options: NetworkOptions
    weights: dict[str, np.ndarray]
    widening: tuple[float, ...] = ()  # the inflation of a prediction's variance, per time

    def only(self, *parts: str) -> "TrainedNetwork":
        """The same network, with the weights of these parts alone."""
        return replace(self, weights={name: self.weights[name] for name in parts})

    def require(self, parts: set[str]) -> None:
        """Refuse a file that lacks one of these parts, which would otherwise run untrained."""
        if parts - {*self.weights}:
            raise ValueError("Expected the weights of every part of the network")

    def network(self) -> "Network":
        """The network. A part whose weights are not here is untrained."""
        require_jax()
        from pybridge.synth.ode.network import Network

        weights = {name: vector.astype(np.float32) for name, vector in self.weights.items()}
        return Network(self.coding, self.options).with_weights(weights)


class NetworkRunner:
    """Runs a network on any number of people. A `state` is the ODE's initial one, per person."""

    def __init__(self, learned: TrainedNetwork) -> None:
        self.coding, self.network = learned.coding, learned.network()
        self.widening = learned.widening
        from pybridge.synth.ode import network

        self._compiled = network
        self.static_sd = self.network.statics.sd(np)
        self.repeated_sd = self.network.visits.sd(np)

    def from_prior(
        self, uniform: Callable[[], np.ndarray], normal: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """Initial states of new people. Each function gives one random number per person."""
        normals = np.column_stack([normal() for _ in range(self.network.latents)])
        uniforms = np.column_stack([normals[:, :0], *(uniform() for _ in self.network.centres)])
        return _chunked(partial(self._compiled.from_prior, self.network), uniforms, normals)

    def from_posterior(self, people: Tensors, rng: np.random.Generator) -> np.ndarray:
        """One posterior draw of each person's initial state."""
        noise = self.network.noise(len(people.arm), rng)
        return _chunked(partial(self._compiled.from_posterior, self.network), *noise, *people)

    def statics(self, state: np.ndarray) -> np.ndarray:
        """The expected static features."""
        return _chunked(partial(self._compiled.decoded, self.network.statics), state)

    def at_baseline(self, state: np.ndarray) -> np.ndarray:
        """The expected repeated features at the start, which no arm has touched."""
        return _chunked(partial(self._compiled.decoded, self.network.visits), state)

    def over_time(
        self, state: np.ndarray, arms: np.ndarray | int, times: Sequence[float] = ()
    ) -> np.ndarray:
        """The expected repeated features by person and time: by default, the grid's times."""
        coding = self.coding
        wanted = coding.scaled(times or coding.times)
        grid = coding.grid(beyond=wanted.max() - 1)
        solved = partial(self._compiled.over_time, self.network, grid, wanted)
        return _chunked(solved, state, np.eye(coding.arms)[np.broadcast_to(arms, len(state))])

    def at_visits(self, state: np.ndarray, people: Tensors) -> np.ndarray:
        """The same for these people, in their own arms and at the times when they really came."""
        if self.coding.on_schedule(people):
            return self.over_time(state, people.arm.argmax(axis=1))
        solved = partial(self._compiled.at_visits, self.network)
        return _chunked(solved, state, people.arm, people.clock)


def _chunked(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    people, results = len(arrays[0]), []
    for first in range(0, people, CHUNK):
        rows = np.minimum(np.arange(first, first + CHUNK), people - 1)
        results.append(function(*(array[rows].astype(np.float32) for array in arrays)))
    return np.concatenate(results)[:people]
