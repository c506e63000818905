"""Treatment-guided MultiNODEs: a latent ODE for whole trajectories, after Wendland et al. (2022).

Only `layers`, `solver`, `network` and `training` import JAX at the top, and nothing imports them
until a network is fitted or used.
"""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from pybridge.base.errors import SetupError

_CACHE_BYTES = 200_000_000  # with a limit, JAX also locks the folder while it writes


def require_jax() -> None:
    """Raise a SetupError unless the `ode` extra is installed, and turn on the compilation cache."""
    if not all(map(find_spec, ("jax", "equinox", "diffrax", "optax"))):
        raise SetupError(
            "The method neural_ode needs JAX, Equinox, Diffrax and Optax. In pybridge's source "
            "folder, install them with: pip install '.[ode]'"
        )
    import jax

    if jax.config.jax_compilation_cache_dir is None and (folder := cache_folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def cache_folder() -> Path | None:
    """Where compiled code is kept. JAX runs what it finds there, so only its user may write it."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pybridge-jax"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.stat()
        own = os.name != "posix" or (found.st_uid == os.getuid() and not found.st_mode & 0o022)
        return folder if own and os.access(folder, os.W_OK) else None
    return None
