"""Seeds. Every one lies in the range that R's `set.seed` takes."""

import hashlib
import numbers
import random
import secrets
from contextvars import ContextVar

from pybridge.base.errors import InputError

LIMIT = 2**31
# True in a study's replicate, where Python's global generator has been seeded.
repeatable: ContextVar[bool] = ContextVar("seeds are repeatable", default=False)


def settle(seed: int | None) -> int:
    """Check the user's seed, or draw one."""
    if seed is None:
        return random.randrange(LIMIT) if repeatable.get() else secrets.randbelow(LIMIT)
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < LIMIT:
        raise InputError(f"The seed must be a whole number from 0 to {LIMIT - 1}, not {seed!r}.")
    return int(seed)


def derive(seed: int, *identity: str | int) -> int:
    """The seed of one part of a job, which depends on nothing but `seed` and the part's name."""
    text = "\0".join(str(part) for part in (seed, *identity))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "big") % LIMIT
