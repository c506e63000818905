"""The whole network: encoders, a learned initial condition, the ODE and typed decoders."""

from collections.abc import Mapping, Sequence

import numpy as np

from pybridge.synth.ode.coding import ChannelCoding, Tensors
from pybridge.synth.ode.encoders import (
    CLASSES,
    STATIC_LATENT,
    StaticEncoder,
    VisitEncoder,
    channel_groups,
)
from pybridge.synth.ode.layers import Decoder, Dense, Perceptron, VectorField, parameters
from pybridge.synth.ode.options import PARTS, NetworkOptions
from pybridge.synth.ode.solver import Solution

_LOG_VARIANCES = -14, 6  # the range of the posterior's


class Network:
    """A variational autoencoder around a neural ODE. People are on the last axis of every array.

    Its latent is each visit encoder's part, then each static encoder's. All parameters are views
    of the vector `weights`, and their gradients of `gradient`.
    """

    def __init__(
        self,
        coding: ChannelCoding,
        options: NetworkOptions,
        seed: int = 0,
        dtype: type = np.float32,
    ) -> None:
        rng, width = np.random.default_rng(seed), options.width or 0
        static, repeated = (
            channel_groups(channels, options.encoders)
            for channels in (coding.static, coding.repeated)
        )
        context = sum(len(channel.levels) or 1 for channel in coding.static)
        self.options, self.grid = options, coding.grid(beyond=1e-6)  # one step past the last visit
        self.visit_latents = options.latent * len(repeated)
        self.latents = self.visit_latents + STATIC_LATENT * len(static)
        state = max(16, self.latents + 4)
        self.static_encoders = tuple(StaticEncoder(group, rng) for group in static)
        self.visit_encoders = tuple(
            VisitEncoder(group, coding.arms, context, width, options.latent, rng)
            for group in repeated
        )
        self.centres = tuple(Dense(CLASSES, STATIC_LATENT, rng, 0.3) for _ in static)  # of priors
        self.initial = Perceptron(self.latents, width, state, rng)
        self.statics = Decoder(state, coding.static, rng, width)
        self.field = VectorField(state, width, coding.arms, coding.control, rng)
        # A tanh layer here learns to be flat at the visits, which makes stairs of a path.
        self.visits = Decoder(state, coding.repeated, rng)
        self._join_parameters(dtype)

    def _join_parameters(self, dtype: type) -> None:
        found = {name: [*parameters(getattr(self, name))] for name in PARTS}
        values = [parameter.value.ravel() for part in found.values() for parameter in part]
        self.weights: np.ndarray = np.concatenate(values, dtype=dtype)
        self.gradient, self.parts, end = np.zeros_like(self.weights), {}, 0
        for name, part in found.items():
            first = end
            for parameter in part:
                shape, span = parameter.value.shape, slice(end, end := end + parameter.value.size)
                parameter.value = self.weights[span].reshape(shape)
                parameter.gradient = self.gradient[span].reshape(shape)
            self.parts[name] = self.weights[first:end]

    def load(self, parts: Mapping[str, np.ndarray]) -> None:
        """Set the weights of some parts."""
        for name, vector in parts.items():
            if vector.shape != self.parts[name].shape:
                raise ValueError(f"the network's part {name!r} has the wrong number of weights")
            self.parts[name][:] = vector

    def noise(self, people: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The Gumbel and the normal numbers for one draw from the posterior, people first."""
        gumbel = rng.gumbel(size=(people, len(self.centres), CLASSES))
        return gumbel, rng.standard_normal((people, self.latents), np.float32)

    def from_prior(self, uniform: np.ndarray, normal: np.ndarray) -> np.ndarray:
        """Initial states of new people. `uniform` has a row per static encoder."""
        drawn = (uniform * CLASSES).astype(int) % CLASSES
        classes = [np.eye(CLASSES, dtype=normal.dtype)[:, row] for row in drawn]
        return self.initial(self._prior_mean(classes, normal.shape[1]) + normal)

    def from_posterior(
        self, people: Tensors, gumbel: np.ndarray, normal: np.ndarray, temperature: float = 1e-3
    ) -> np.ndarray:
        """A draw of each known person's initial state, by the reparameterization trick."""
        found = [encoder(people) for encoder in self.visit_encoders]
        found += [
            encoder(people, noise, temperature)
            for encoder, noise in zip(self.static_encoders, gumbel, strict=True)
        ]
        self._mean, raw = np.concatenate([x.reshape(2, -1, x.shape[1]) for x in found], axis=1)
        self._log_variance = (2 * raw - 1).clip(*_LOG_VARIANCES)
        self._deviation = np.exp(self._log_variance / 2) * normal
        return self.initial(self._mean + self._deviation)

    def solve(
        self, start: np.ndarray, arm: np.ndarray, grid: np.ndarray, times: np.ndarray | None = None
    ) -> Solution:
        """The paths of people in these arms."""
        self.field.begin(arm)
        return Solution(self.field, start, grid, times)

    def backpropagate(
        self,
        people: Tensors,
        noise: Sequence[np.ndarray],
        on_schedule: bool,
        kl_weight: float = 1.0,
        temperature: float = 1.0,
    ) -> float:
        """The negative evidence lower bound (ELBO) per person, or else the loss of Wendland et al.

        It also sets `gradient`. `on_schedule` says that no visit need be interpolated.
        """
        published, count = self.options.loss == "published", people.arm.shape[1]
        start = self.from_posterior(people, noise[0], noise[1], temperature)
        grid, times = (self.grid[:-1], None) if on_schedule else (self.grid, people.clock)
        path, seen = self.solve(start, people.arm, grid, times), people.repeated_seen
        visits = self.visits.loss(path.states, people.repeated, seen, published)
        squared = self.options.static_loss == "squared"
        statics = self.statics.loss(start, people.static, people.static_seen, squared)
        shift = self._mean - self._prior_mean([x.drawn for x in self.static_encoders], count)
        divergence = (shift**2 + np.expm1(self._log_variance) - self._log_variance).sum(axis=1) / 2
        visit_kl = divergence[: self.visit_latents].sum()
        static_kl = divergence[self.visit_latents :].sum()
        static_kl += sum(encoder.divergence() for encoder in self.static_encoders)

        # The loss is a function of these two parts. Its slopes in them weigh their terms.
        scale, kl_weight = (seen.size / max(seen.sum(), 1), 1) if published else (1, kl_weight)
        repeated, static = scale * visits + kl_weight * visit_kl, statics + kl_weight * static_kl
        loss, slopes = repeated + static, (1.0, 1.0)
        if published and self.centres:
            slopes = 2 * (static / loss) ** 2, 2 * (repeated / loss) ** 2
            loss = 2 * repeated * static / loss
        of_repeated, of_static = (float(slope / count) for slope in slopes)
        gradient = path.backward(self.visits.backward(float(scale * of_repeated)))
        gradient = self.initial.backward(gradient + self.statics.backward(of_static))
        self._backward_encoders(gradient, shift, kl_weight * of_repeated, kl_weight * of_static)
        return float(loss / count)

    def _backward_encoders(
        self, gradient: np.ndarray, shift: np.ndarray, visit_kl: float, static_kl: float
    ) -> None:
        """From the gradient in the latent, its mean's shift from the prior's and the KL weights."""
        weights = np.full((self.latents, 1), static_kl, gradient.dtype)
        weights[: self.visit_latents] = visit_kl
        of_shift, logs = weights * shift, self._log_variance
        of_raw = gradient * self._deviation + weights * np.expm1(logs)
        of_raw *= (logs > _LOG_VARIANCES[0]) & (logs < _LOG_VARIANCES[1])
        of_mean, end = gradient + of_shift, 0
        for reader in self.visit_encoders:
            own = slice(end, end := end + self.options.latent)
            reader.backward(np.concatenate([of_mean[own], of_raw[own]]))
        for encoder, centre in zip(self.static_encoders, self.centres, strict=True):
            own = slice(end, end := end + STATIC_LATENT)
            of_drawn = centre.backward(-of_shift[own])
            encoder.backward(np.concatenate([of_mean[own], of_raw[own]]), of_drawn, static_kl)

    def _prior_mean(self, classes: Sequence[np.ndarray], people: int) -> np.ndarray:
        """The latent's mean, given a class from each static encoder."""
        centres = [centre(drawn) for centre, drawn in zip(self.centres, classes, strict=True)]
        return np.concatenate([np.zeros((self.visit_latents, people), np.float32), *centres])


def people_last(array: np.ndarray) -> np.ndarray:
    """An array with a row per person, as the network takes it."""
    return np.ascontiguousarray(array.transpose(*range(1, array.ndim), 0), np.float32)
