"""A trained network as a model's file holds it, and running it on any number of people."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from pybridge.base.documents import Document
from pybridge.synth.ode.coding import ChannelCoding, Tensors
from pybridge.synth.ode.network import Network, people_last
from pybridge.synth.ode.options import NetworkOptions

CHUNK = 512  # people per call, which bounds the memory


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


class NetworkRunner:
    """Runs a network on arrays with a row per person. A `state` is the ODE's initial one.

    A part whose weights were not given is untrained.
    """

    def __init__(self, learned: TrainedNetwork) -> None:
        self.coding, self.widening = learned.coding, learned.widening
        self.network = Network(learned.coding, learned.options)
        self.network.load(learned.weights)
        self.static_sd, self.repeated_sd = self.network.statics.sd(), self.network.visits.sd()

    def from_prior(
        self, uniform: Callable[[], np.ndarray], normal: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """Initial states of new people. Each function gives one random number per person."""
        normals = np.column_stack([normal() for _ in range(self.network.latents)])
        uniforms = np.column_stack([normals[:, :0], *(uniform() for _ in self.network.centres)])
        return _chunked(self.network.from_prior, uniforms, normals)

    def from_posterior(self, people: Tensors, rng: np.random.Generator) -> np.ndarray:
        """One posterior draw of each person's initial state."""

        def draw(gumbel: np.ndarray, normal: np.ndarray, *fields: np.ndarray) -> np.ndarray:
            return self.network.from_posterior(Tensors(*fields), gumbel, normal)

        return _chunked(draw, *self.network.noise(len(people.arm), rng), *people)

    def statics(self, state: np.ndarray) -> np.ndarray:
        """The expected static features."""
        return _chunked(self.network.statics, state)

    def at_baseline(self, state: np.ndarray) -> np.ndarray:
        """The expected repeated features at the start, which no arm has touched."""
        return _chunked(self.network.visits, state)

    def over_time(
        self, state: np.ndarray, arms: np.ndarray | int, times: Sequence[float] = ()
    ) -> np.ndarray:
        """The expected repeated features by person and time: by default, the grid's times."""
        coding, arm = self.coding, np.eye(self.coding.arms)[np.broadcast_to(arms, len(state))]
        if not times:
            return self._solved(coding.grid(), state, arm)
        wanted = np.broadcast_to(coding.scaled(times), (len(state), len(times)))
        return self._solved(coding.grid(beyond=wanted.max() - 1), state, arm, wanted)

    def at_visits(self, state: np.ndarray, people: Tensors) -> np.ndarray:
        """The same for these people, in their own arms and at the times when they really came."""
        if self.coding.on_schedule(people):
            return self._solved(self.coding.grid(), state, people.arm)
        return self._solved(self.network.grid, state, people.arm, people.clock)

    def _solved(self, grid: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
        def features(state: np.ndarray, arm: np.ndarray, *times: np.ndarray) -> np.ndarray:
            return self.network.visits(self.network.solve(state, arm, grid, *times).states)

        return _chunked(features, *arrays)


def _chunked(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    chunks = (
        function(*(people_last(array[first : first + CHUNK]) for array in arrays))
        for first in range(0, len(arrays[0]), CHUNK)
    )
    return np.concatenate([np.moveaxis(chunk, -1, 0) for chunk in chunks])
