"""The whole network: encoders, a learned initial condition, the ODE and typed decoders."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pybridge.synth.ode.coding import Channel, ChannelCoding, Tensors, feature_slices
from pybridge.synth.ode.layers import (
    CLASSES,
    STATIC_LATENT,
    ChannelGroup,
    Decoder,
    Dense,
    Perceptron,
    StaticEncoder,
    VectorField,
    VisitEncoder,
)
from pybridge.synth.ode.options import PARTS, NetworkOptions
from pybridge.synth.ode.solver import solve, solve_near


class Posterior(NamedTuple):
    """The variational posterior of each person's latent: a diagonal normal."""

    mean: Array
    log_variance: Array
    prior_mean: Array  # given the classes drawn
    class_divergence: Array  # of the classes from uniform, summed over people

    def draw(self, normal: Array) -> Array:
        """A latent per person, by the reparameterization trick."""
        return self.mean + jnp.exp(self.log_variance / 2) * normal

    def divergence(self) -> Array:
        """The KL divergence from the prior, per dimension, summed over people."""
        excess = (self.mean - self.prior_mean) ** 2 + jnp.exp(self.log_variance)
        return (excess - 1 - self.log_variance).sum(axis=0) / 2


class Network(eqx.Module):
    """A variational autoencoder around a neural ODE.

    Its latent is each visit encoder's part, then each static encoder's.
    """

    static_encoders: tuple[StaticEncoder, ...]
    visit_encoders: tuple[VisitEncoder, ...]
    centres: tuple[Dense, ...]  # of the static latents' priors, by class
    initial: Perceptron
    statics: Decoder
    field: VectorField
    visits: Decoder
    grid: tuple[float, ...] = eqx.field(static=True)  # with one step past the last visit
    visit_latents: int = eqx.field(static=True)

    def __init__(self, coding: ChannelCoding, options: NetworkOptions, seed: int = 0) -> None:
        rng, width = np.random.default_rng(seed), options.width or 0
        static, repeated = (_groups(c, options.encoders) for c in (coding.static, coding.repeated))
        context = sum(len(channel.levels) or 1 for channel in coding.static)
        self.visit_latents = options.latent * len(repeated)
        latents = self.visit_latents + STATIC_LATENT * len(static)
        state = max(16, latents + 4)
        self.static_encoders = tuple(StaticEncoder(group, rng) for group in static)
        self.visit_encoders = tuple(
            VisitEncoder(group, coding.arms, context, width, options.latent, rng)
            for group in repeated
        )
        self.centres = tuple(Dense(CLASSES, STATIC_LATENT, rng, 0.3) for _ in static)
        self.initial = Perceptron(latents, width, state, rng)
        self.statics = Decoder(state, coding.static, rng, width)
        self.field = VectorField(state, width, coding.arms, coding.control, rng)
        # A tanh layer here learns to be flat at the visits, which makes stairs of a path.
        self.visits = Decoder(state, coding.repeated, rng)
        self.grid = tuple(coding.grid(beyond=1e-6).tolist())

    @property
    def latents(self) -> int:
        """The latent's dimension."""
        return self.visit_latents + STATIC_LATENT * len(self.centres)

    def noise(self, people: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The Gumbel and the normal numbers for one draw from the posterior."""
        gumbel = rng.gumbel(size=(people, len(self.centres), CLASSES)).astype(np.float32)
        return gumbel, rng.standard_normal((people, self.latents), np.float32)

    def prior_mean(self, classes: Sequence[Array], people: int) -> Array:
        """The latent's mean, given a class from each static encoder."""
        centres = [centre(drawn) for centre, drawn in zip(self.centres, classes, strict=True)]
        return jnp.concatenate([jnp.zeros((people, self.visit_latents)), *centres], axis=-1)

    def encode(self, people: Any, gumbel: Array, temperature: Any) -> Posterior:
        """The posterior of `Tensors`. `gumbel` is noise by person, static encoder and class."""
        x, seen = (jnp.swapaxes(part, 0, 1) for part in (people.repeated, people.repeated_seen))
        known = x, seen, people.clock.T, people.arm, people.static
        found = [read(*known) for read in self.visit_encoders]
        classes, divergence = [], jnp.zeros(())
        for k, encoder in enumerate(self.static_encoders):
            log_probabilities, drawn, normal = encoder(
                people.static, people.static_seen, gumbel[:, k], temperature
            )
            divergence += (jnp.exp(log_probabilities) * (log_probabilities + np.log(CLASSES))).sum()
            classes.append(drawn)
            found.append(normal)
        halves = [jnp.split(normal, 2, axis=-1) for normal in found]
        mean, log_variance = (jnp.concatenate(half, axis=-1) for half in zip(*halves, strict=True))
        log_variance = jnp.clip(2 * log_variance - 1, -14, 6)
        return Posterior(mean, log_variance, self.prior_mean(classes, len(mean)), divergence)

    def at_visits(self, state: Array, arm: Array, clock: Array | None) -> Array:
        """The states at the visits, time first: at each person's `clock`, or else as planned."""
        if clock is None:
            return solve(self.field.in_arms(arm), state, self.grid[:-1])
        return solve_near(self.field.in_arms(arm), state, self.grid, clock.T)

    def flat_weights(self) -> dict[str, np.ndarray]:
        """Each part's weights as one vector. Unlike `ravel_pytree`, this compiles nothing."""
        leaves = {name: jax.tree.leaves(getattr(self, name)) for name in PARTS}
        return {
            name: np.concatenate([np.zeros(0, np.float32), *map(np.ravel, arrays)])
            for name, arrays in leaves.items()
        }

    def with_weights(self, weights: Mapping[str, Any]) -> "Network":
        """This network with other weights, as `flat_weights` gives them, in some parts."""
        leaves = []
        for name in PARTS:
            own = jax.tree.leaves(getattr(self, name))
            if name not in weights:
                leaves += own
                continue
            ends = np.cumsum([0, *(leaf.size for leaf in own)])
            if weights[name].shape != (ends[-1],):
                raise ValueError(f"the network's part {name!r} has the wrong number of weights")
            split = np.split if isinstance(weights[name], np.ndarray) else jnp.split
            pieces = split(weights[name], ends[1:-1])
            leaves += [piece.reshape(leaf.shape) for piece, leaf in zip(pieces, own, strict=False)]
        return jax.tree.unflatten(jax.tree.structure(self), leaves)


def _groups(channels: Sequence[Channel], named: Sequence[Sequence[str]]) -> list[ChannelGroup]:
    owner = {name: k for k, names in enumerate(named) for name in names}
    members: dict[int, list[int]] = {}
    for k, channel in enumerate(channels):
        members.setdefault(owner.get(channel.name, -1), []).append(k)
    places = feature_slices(channels)
    return [
        ChannelGroup(
            tuple(f for k in ks for f in range(places[k].start, places[k].stop)), tuple(ks)
        )
        for ks in members.values()
    ]


@jax.jit
def from_prior(network: Network, uniform: Array, normal: Array) -> Array:
    """Initial states of new people. `uniform` has a column per static encoder."""
    classes = [jax.nn.one_hot((u * CLASSES).astype(int) % CLASSES, CLASSES) for u in uniform.T]
    return network.initial(network.prior_mean(classes, len(normal)) + normal)


@jax.jit
def from_posterior(network: Network, gumbel: Array, normal: Array, *people: Any) -> Array:
    """A draw of each known person's initial state. `people` are the fields of `Tensors`."""
    return network.initial(network.encode(Tensors(*people), gumbel, 1e-3).draw(normal))


@jax.jit
def decoded(decoder: Decoder, state: Array) -> Array:
    """The features that a decoder expects of these states."""
    return decoder(state)


@jax.jit
def at_visits(network: Network, state: Array, arm: Array, clock: Array) -> Array:
    """The expected repeated features, by person and visit, at each person's own times."""
    return jnp.swapaxes(network.visits(network.at_visits(state, arm, clock)), 0, 1)


@jax.jit
def over_time(network: Network, grid: Array, times: Array, state: Array, arm: Array) -> Array:
    """The expected repeated features, by person and time."""
    return jnp.swapaxes(network.visits(solve(network.field.in_arms(arm), state, grid, times)), 0, 1)
