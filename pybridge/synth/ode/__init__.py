"""Treatment-guided MultiNODEs: a latent ODE for whole trajectories, after Wendland et al. (2022).

Only `layers`, `solver`, `network` and `training` import JAX, and nothing imports them until a
network is fitted or used.
"""

from importlib.util import find_spec

from pybridge.base.errors import SetupError


def require_jax() -> None:
    """Stop with the install command unless the optional extra is there."""
    if not all(map(find_spec, ("jax", "equinox", "diffrax", "optax"))):
        raise SetupError(
            "The method neural_ode needs JAX, Equinox, Diffrax and Optax. Install them with: "
            "pip install 'pybridge-trials[ode]'"
        )
