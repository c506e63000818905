import numpy as np
import pytest

from pybridge.synth.ode.coding import Channel, ChannelCoding, Tensors
from pybridge.synth.ode.network import Network
from pybridge.synth.ode.options import NetworkOptions
from pybridge.synth.ode.solver import Solution


def test_the_solver_against_a_closed_form():
    grid, turn = np.array([0, 0.1, 0.3, 0.6, 1]), np.array([[0, -1], [1, 0]])
    own = np.array([[0, 0], [0.02, 0.25], [0.55, 0.3], [0.35, 0.95], [1, 0.6]])
    for times, at in ((None, grid[:, None]), (own, own)):
        found = Solution(lambda y: turn @ y, np.eye(2)[:, [0, 0]], grid, times).states
        assert np.abs(found - np.stack([np.cos(at), np.sin(at)], axis=1)).max() < 5e-4


def random_cells(rng, channels, *shape):
    """Features and masks, with people last."""
    seen = 1.0 * (rng.random((*shape[:-1], len(channels), shape[-1])) < 0.7)
    cells = [
        np.eye(len(c.levels))[rng.integers(len(c.levels), size=shape)].mT
        if c.levels
        else rng.normal(size=shape)[..., None, :]
        for c in channels
    ]
    masked = [x * seen[..., [k], :] for k, x in enumerate(cells)]
    return np.concatenate([seen[..., :0, :], *masked], axis=-2), seen


@pytest.mark.parametrize(
    ("statics", "on_schedule", "choices"),
    [
        (3, True, {}),
        (3, False, {"encoders": (("s1", "r0"),), "static_loss": "squared"}),
        (3, True, {"loss": "published"}),
        (0, False, {"loss": "published"}),
    ],
)
def test_backpropagation_against_finite_differences(statics, on_schedule, choices):
    rng, n, levels = np.random.default_rng(0), 9, [(), (0, 1), (0, 1, 2)]
    static = tuple(Channel(f"s{k}", (), (), x) for k, x in enumerate(levels[:statics]))
    repeated = tuple(Channel(f"r{k}", (), (), x) for k, x in enumerate(levels))
    coding = ChannelCoding(static, repeated, (0.0, 1.0, 3.0), arms=3, control=1)
    options = NetworkOptions(width=3, latent=2, **choices)
    network = Network(coding, options, dtype=np.float64)
    network.weights += rng.normal(0, 0.1, len(network.weights))
    clock = coding.grid()[:, None] * rng.uniform(0.7, 1.3, (3, n))
    cells = *random_cells(rng, static, n), *random_cells(rng, repeated, 3, n)
    people = Tensors(*cells, np.eye(3)[:, np.arange(n) % 3], clock)
    noise = [np.moveaxis(x, 0, -1) for x in network.noise(n, rng)]

    def loss(shift):
        network.weights[:] = weights + shift
        return network.backpropagate(people, noise, on_schedule, 0.6, 0.8)

    weights = network.weights.copy()
    loss(0)
    gradient = network.gradient.copy()
    # Beside a squared error, the SDs are learned from a likelihood that is not part of the loss.
    beside = [network.visits] * (options.loss == "published")
    beside += [network.statics] * (options.static_loss == "squared")
    for decoder in beside:
        decoder.noise.gradient[:] = np.nan
    for k in np.flatnonzero(~np.isnan(network.gradient))[rng.integers(2) :: 2]:
        step = 1e-6 * (np.arange(len(weights)) == k)
        assert gradient[k] == pytest.approx((loss(step) - loss(-step)) / 2e-6, abs=1e-6)
