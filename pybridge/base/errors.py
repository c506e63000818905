"""The errors that users see. The command line prints them without a traceback and exits with 2."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from pybridge.base.words import some

T = TypeVar("T")
_NO_MEMORY = (
    "bad_alloc",  # C++, as in XGBoost
    "cannot allocate vector",  # R
    "cannot allocate memory",  # R, and the loader
    "failed to map segment",  # the loader, at an import
    "can't start new thread",  # Python
)


class PybridgeError(Exception):
    """A failure with a cause that the user can act on."""


class InputError(PybridgeError, ValueError):
    """A file, spec, model or option is wrong. The message says where, and the remedy."""


class ArgumentError(InputError, TypeError):
    """A Python call got an argument of the wrong kind, or one that it does not have."""


class MemoryLimitError(InputError):
    """A job was refused because it would not fit in this machine's memory."""


class MethodError(PybridgeError):
    """The input is well formed, but the chosen method cannot be applied to it."""


class SetupError(PybridgeError):
    """R, an R package or an optional extra is absent or broken."""


class BrokenRuleWarning(UserWarning):
    """Real rows break a stated rule. The message names them, so it is shown and never stored."""


def out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. Compiled libraries say so by errors of their own."""
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in _NO_MEMORY):
        return True
    cause = None if isinstance(error, PybridgeError) else error.__cause__ or error.__context__
    return cause is not None and out_of_memory(cause)


def refuse(problems: Sequence[str], source: str = "", error: type[InputError] = InputError) -> None:
    """Raise one `InputError` that lists every problem found in `source`, if there is any."""
    if problems:
        lead = f"{source}: " if source else ""
        if len(problems) == 1:
            raise error(lead + problems[0])
        raise error("\n  - ".join([f"{lead}{len(problems)} problems", *problems]))


@contextmanager
def located(place: object) -> Iterator[None]:
    """Start any `InputError` of the block with its place, such as a file or a key of the spec."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    return some((repr(str(item)) for item in items), most)


def suggest(name: object, known: Iterable[object]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the choices."""
    choices = {str(choice).casefold(): choice for choice in known}
    close = difflib.get_close_matches(str(name).casefold(), choices, n=1, cutoff=0.7)
    if close:
        return f"Did you mean {str(choices[close[0]])!r}?"
    return f"Choose from {listing(choices.values(), most=30)}."


def choose(what: str, name: str, known: Mapping[str, T]) -> T:
    """Look `name` up among the `known` choices of a kind, such as methods or engines."""
    if name not in known:
        raise InputError(f"There is no {what} {name!r}. {suggest(name, known)}")
    return known[name]
