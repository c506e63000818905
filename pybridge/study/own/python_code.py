"""A user's Python function or object: its fingerprint, its seeds, and its way to the workers."""

import inspect
import itertools
import pickle
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from pybridge.base.errors import InputError, MethodError, PybridgeError, out_of_memory
from pybridge.base.registry import name_of
from pybridge.base.seeds import derive
from pybridge.study.own.fingerprint import Fingerprint
from pybridge.study.replicates import ENVIRONMENT_ERRORS, seed_global_generators
from pybridge.study.sending import serialize

# The hashes of code as a run in this process left it, and those that it had before that run.
_AS_LEFT: dict[str, dict[str, str]] = {}


class Formal(NamedTuple):
    """One parameter of a function."""

    name: str  # "*" takes any further values, and "**" any further names
    required: bool
    positional: bool = True


@dataclass(init=False)
class PythonCode:
    """The manifest keeps `code`. A worker gets the value itself, and unpickles it on first use."""

    code: dict[str, str]

    def __init__(self, value: Any) -> None:
        self.name = name_of(value)
        try:
            found = Fingerprint(value)
        except RecursionError:
            raise InputError(
                f"{self.name} refers to an object that is too deeply nested to be checked for "
                "changes. Make that object inside the function that uses it."
            ) from None
        self.code = _AS_LEFT.get(repr(found.hashes), found.hashes)
        self._held, self._modules = (value, found.generators), list(found.modules.values())

    def note_state(self) -> None:
        """After a run: what the code did to its own caches and counters is no change to it."""
        _AS_LEFT[repr(Fingerprint(self.value).hashes)] = self.code

    @property
    def value(self) -> Any:
        """The function or object."""
        return self._held[0]

    @cached_property
    def _held(self) -> tuple[Any, list[Any]]:
        """The value, and the random generators that it holds."""
        return pickle.loads(self._sent)

    @cached_property
    def _sent(self) -> bytes:
        return serialize(self._held, self.name, self._modules)

    def __getstate__(self) -> dict[str, Any]:
        return {"code": self.code, "name": self.name, "_sent": self._sent}

    def formals(self) -> list[Formal]:
        """The function's parameters."""
        try:
            found = inspect.signature(self.value).parameters.values()
        except ValueError:  # a compiled function may not tell
            return [Formal("*", False)]
        stars: dict[Any, str] = {
            inspect.Parameter.VAR_POSITIONAL: "*",
            inspect.Parameter.VAR_KEYWORD: "**",
        }
        return [
            Formal(
                stars.get(p.kind, p.name),
                p.default is p.empty and p.kind not in stars,
                p.kind < p.KEYWORD_ONLY,
            )
            for p in found
        ]

    def call(
        self, arguments: Sequence[Any], keywords: Mapping[str, Any], seed: int
    ) -> tuple[Any, list[str]]:
        """What the function returns, and no warnings: Python shows those itself."""
        with self.seeded(seed):
            return self.value(*arguments, **keywords), []

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed every generator within the code's reach, and make its errors a method's failure."""
        _, generators = self._held
        seed_global_generators(seed)
        for k, generator in enumerate(generators):
            own = derive(seed, "generator", k)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(own).state
            else:
                generator.seed(own)
        try:
            with _entropy_from(seed):
                yield
        except (PybridgeError, *ENVIRONMENT_ERRORS):
            raise
        except (Exception, SystemExit) as error:
            if out_of_memory(error):
                raise
            raise MethodError(f"{type(error).__name__}: {error}") from error


@contextmanager
def _entropy_from(seed: int) -> Iterator[None]:
    """Make NumPy's unseeded generators, such as `default_rng()`, distinct but repeatable.

    Each takes its entropy from `randbits` in NumPy's module, which no public call replaces.
    """
    module: Any = np.random.bit_generator
    system, count = module.randbits, itertools.count()
    module.randbits = lambda bits: random.Random(f"{seed} {next(count)}").getrandbits(bits)
    try:
        yield
    finally:
        module.randbits = system


def load_python(reference: str) -> Any:
    """What "module:name" or "script.py:name" stands for. This runs the module."""
    module, _, name = reference.rpartition(":")
    try:
        return resolve_name(f"{module.removesuffix('.py').replace('/', '.')}:{name}")
    except Exception as error:
        raise InputError(
            f"{reference} does not load: {type(error).__name__}: {error}. Its module must be "
            "beside the study's file, or installed."
        ) from error


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Let a study import the modules beside its file. The next run reads them afresh."""
    folder, before, writes = folder.resolve(), set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.path_importer_cache.pop(str(folder), None)
    sys.dont_write_bytecode = True  # cached bytecode would hide an edit within the same second
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes
        sys.path.remove(str(folder))
        for name in set(sys.modules) - before:
            top = folder / name.partition(".")[0]
            if top.name != "pybridge" and _is_within(sys.modules[name], top):
                del sys.modules[name]


def _is_within(module: Any, top: Path) -> bool:
    file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
    return file == top.with_suffix(".py") or file.is_relative_to(top)
