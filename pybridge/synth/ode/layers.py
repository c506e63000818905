"""The network's building blocks, each with its step of backpropagation.

Arrays are by feature and person, after any axis of time. A call keeps what `backward` needs.
`backward` takes the loss's gradient in that call's result, and sets its gradient in the layer's
parameters. It returns the gradient in the call's input, unless that is data.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from pybridge.synth.ode.coding import Channel

_MIN_SD = 0.01
_MAX_LOGIT = 25.0  # log odds


class Parameter:
    """An array of weights, and the loss's gradient in them."""

    def __init__(self, value: np.ndarray) -> None:
        self.value = value.astype(np.float32)
        self.gradient = np.zeros_like(self.value)


class Layer:
    """A part of a network. A model's file holds its weights in the order of its attributes."""


def parameters(part: object) -> Iterator[Parameter]:
    """The parameters of a layer, or of a tuple of layers."""
    if isinstance(part, Parameter):
        yield part
    elif isinstance(part, Layer | tuple):
        for inner in part if isinstance(part, tuple) else vars(part).values():
            yield from parameters(inner)


class Dense(Layer):
    """A linear layer, with LeCun uniform initial weights times `gain`."""

    def __init__(self, inputs: int, outputs: int, rng: Generator, gain: float = 1.0) -> None:
        limit = gain * np.sqrt(3 / max(inputs, 1))
        self.weight = Parameter(rng.uniform(-limit, limit, (inputs, outputs)))
        self.bias = Parameter(np.zeros((outputs, 1)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        self._x, y = x, self.weight.value.T @ x
        y += self.bias.value
        return y

    def set_gradients(self, gradient: np.ndarray) -> None:
        """`backward`, for an input that is data."""
        weight = self._x @ gradient.mT
        bias = gradient @ np.ones((gradient.shape[-1], 1), gradient.dtype)
        if gradient.ndim > 2:
            weight, bias = weight.sum(axis=0), bias.sum(axis=0)
        self.weight.gradient[:], self.bias.gradient[:] = weight, bias

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        self.set_gradients(gradient)
        return self.weight.value @ gradient


class Perceptron(Layer):
    """A multilayer perceptron with one tanh layer and a linear skip connection."""

    def __init__(self, inputs: int, width: int, outputs: int, rng: Generator) -> None:
        self.hidden = Dense(inputs, width, rng, 0.7)
        self.out = Dense(width, outputs, rng, 0.2)
        self.direct = Dense(inputs, outputs, rng, 0.5)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        self._units = np.tanh(self.hidden(x))
        return self.direct(x) + self.out(self._units)

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        inner = self.out.backward(gradient) * (1 - self._units**2)
        return self.direct.backward(gradient) + self.hidden.backward(inner)


class VectorField(Layer):
    """The ODE's right-hand side: dh/dt = f0(h) + f_arm(h). Each arm's term starts at zero.

    A solver calls it many times after `begin`. `backward` takes those calls from last to first.
    """

    def __init__(self, state: int, width: int, arms: int, control: int, rng: Generator) -> None:
        self.hidden = Dense(state, arms * width, rng, 0.7)
        self.out = Dense(arms * width, state, rng, 0.3)
        self.out.weight.value[np.repeat(np.arange(arms) != control, width)] = 0
        self.arm_bias = Parameter(np.zeros((arms, state)))
        self._control, self._width = control, width

    def begin(self, arm: np.ndarray) -> None:
        """Start a solution for people in these arms."""
        self._terms = arm.copy()
        self._terms[self._control] = 1
        self._gate = np.repeat(self._terms, self._width, axis=0)
        self._into = np.ascontiguousarray(self.hidden.weight.value.T)
        self._onto = np.ascontiguousarray(self.out.weight.value.T)
        self._hidden_bias = np.repeat(self.hidden.bias.value, arm.shape[1], axis=1)
        self._out_bias = self.out.bias.value + self.arm_bias.value.T @ self._terms
        self._calls: list[tuple[np.ndarray, np.ndarray]] = []
        self._sums: list[np.ndarray] = []

    def __call__(self, state: np.ndarray) -> np.ndarray:
        units = self._into @ state
        units += self._hidden_bias
        np.tanh(units, out=units)
        units *= self._gate
        self._calls.append((state, units))
        return self._onto @ units + self._out_bias

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        state, units = self._calls.pop()
        inner, slope = self.out.weight.value @ gradient, np.square(units)
        inner *= np.subtract(self._gate, slope, out=slope)
        self._accumulate(state @ inner.T, inner, units @ gradient.T, gradient)
        return self.hidden.weight.value @ inner

    def _accumulate(self, *terms: np.ndarray) -> None:
        """Add one call's terms to the gradients, which are complete after the first call's."""
        for total, term in zip(self._sums, terms, strict=False):
            total += term
        self._sums = self._sums or [term.copy() for term in terms]
        if not self._calls:
            for layer, (weight, bias) in (self.hidden, self._sums[:2]), (self.out, self._sums[2:]):
                layer.weight.gradient[:] = weight
                layer.bias.gradient[:, 0] = bias.sum(axis=1)
            self.arm_bias.gradient[:] = self._terms @ self._sums[3].T


class Decoder(Layer):
    """From a state to each number's mean and each level's log odds: linear, without a `width`."""

    def __init__(
        self, state: int, channels: Sequence[Channel], rng: Generator, width: int = 0
    ) -> None:
        levels = [len(channel.levels) for channel in channels if channel.levels]
        self._numbers = len(channels) - len(levels)
        self._by_category = np.repeat(np.eye(len(levels), dtype=np.float32), levels, axis=0)
        outputs = self._numbers + sum(levels)
        self.net = (
            Perceptron(state, width, outputs, rng) if width else Dense(state, outputs, rng, 0.5)
        )
        self.noise = Parameter(np.zeros(self._numbers))

    def sd(self) -> np.ndarray:
        """Each number's residual SD, by softplus."""
        return np.logaddexp(0, 3 * self.noise.value) + _MIN_SD

    def __call__(self, state: np.ndarray) -> np.ndarray:
        """The expected features: numbers' means, then levels' probabilities."""
        features = self.net(state)
        if self._by_category.size:
            logits = features[..., self._numbers :, :]
            self._unclipped = np.abs(logits) < _MAX_LOGIT
            odds = np.exp(logits.clip(-_MAX_LOGIT, _MAX_LOGIT))
            logits[:] = odds / (self._by_category @ (self._by_category.T @ odds))
        return features

    def loss(self, state: np.ndarray, x: np.ndarray, seen: np.ndarray, squared: bool) -> float:
        """The negative log likelihood of the observed cells; or, for numbers, `squared` error."""
        numbers, labels = np.s_[..., : self._numbers, :], np.s_[..., self._numbers :, :]
        features, sd = self(state), self.sd()
        self._gradient = features - x
        errors, others = self._gradient[numbers], (*range(x.ndim - 2), -1)
        errors *= seen[numbers]
        squares, counts = np.square(errors).sum(axis=others), seen[numbers].sum(axis=others)
        errors *= 2 if squared else 1 / sd[:, None] ** 2
        # The squared error has no SD, which draws need: that is learned beside it, at no cost.
        self._noise_gradient = (counts - squares / sd**2) / sd * 3 * expit(3 * self.noise.value)
        normal = squares / (2 * sd**2) + counts * np.log(sd * np.sqrt(2 * np.pi))
        loss = (squares if squared else normal).sum()
        if self._by_category.size:
            self._gradient[labels] *= self._unclipped * (self._by_category @ seen[labels])
            loss -= (x[labels] * np.log(features[labels])).sum()
        return loss

    def backward(self, weight: float) -> np.ndarray:
        """Backpropagate the last `loss`, times a weight."""
        self.noise.gradient[:] = weight * self._noise_gradient
        return self.net.backward(weight * self._gradient)
