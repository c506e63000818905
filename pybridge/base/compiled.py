"""Compiling the loops that will not vectorize. Importing this costs a tenth of a second.

The first use on a machine waits for the compiler. A compiled function is compiled again within each
of its compiled callers, and so is every NumPy function that it calls but `np.empty`. So Python
joins the loops and makes their arrays, wherever that costs little.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ANY_ORDER = {"reassoc", "contract"}


def compiled(function: F, fastmath: set[str] | bool = False) -> F:
    """Compile on first use, and keep the code on disk wherever a cache can be written.

    Numba renews that code when the function's own file changes, but not when a callee's does:
    after editing a function that other files call, delete the __pycache__ folders beside them.
    """
    dispatcher: Any = numba.njit(fastmath=fastmath, **_OPTIONS)(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
        cache = dispatcher._cache
        cache.load_overload = partial(_load_without_compiler, cache)
        cache.save_overload = partial(_save_in_turn, cache.cache_path, cache.save_overload)
    return cast(F, dispatcher)


def _load_without_compiler(cache: Any, signature: Any, context: Any) -> Any:
    """Numba would first import its whole compiler, though saved code needs only its runtime."""
    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


def _save_in_turn(folder: str, save: Callable[..., None], *arguments: Any) -> None:
    """Two workers that save at once can file one signature's code under the other's name."""
    from filelock import FileLock

    with suppress(OSError, NotImplementedError), FileLock(Path(folder) / "numba.lock"):
        save(*arguments)


def summing(function: F) -> F:
    """As `compiled`, with leave to add terms in any order."""
    return compiled(function, _ANY_ORDER)
