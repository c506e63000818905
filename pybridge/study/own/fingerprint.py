"""Hashes of what a Python function or object would compute: its code, and all that it refers to.

They are the same for the same code in another process, file or notebook cell. Comments, docstrings
and layout do not enter them, and an installed library enters by its version.
"""

import bisect
import dis
import hashlib
import importlib
import importlib.util
import random
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.documents import to_json
from pybridge.study.manifest import HASH
from pybridge.study.sending import GLOBAL_GENERATORS
from pybridge.trial.trial import Trial

_PLAIN = (types.NoneType, bool, int, float, complex, str, bytes, types.EllipsisType)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# These vary with the layout of the source, or with whether an import stands in the same cell.
_INCIDENTAL = ("NOP", "EXTENDED_ARG", "PUSH_NULL")


class Fingerprint:
    """A walk through one value, which also finds the user's modules and random generators."""

    def __init__(self, value: Any) -> None:
        self.modules: dict[str, types.ModuleType] = {}
        self.generators: list[Any] = []  # their state is left out, since each call reseeds them
        self._seen: dict[Any, tuple[Any, str]] = {}  # holds each value, so that no id is reused
        if isinstance(value, types.FunctionType) and _is_own(value.__globals__.get("__file__")):
            self._seen[id(value)] = value, "itself"
            self.hashes = {name: HASH + self._hash(part) for name, part in self._function(value)}
        else:
            self.hashes = {"itself": HASH + self._hash(value)}

    def _hash(self, value: Any) -> str:
        if type(value) in _PLAIN or isinstance(value, np.generic):
            return _digest(repr(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a cycle"
            parts = [type(value).__name__, *map(self._hash, self._parts(value))]
            self._seen[id(value)] = value, _digest(" ".join(parts))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        """The values that a value is made of."""
        if type(value) in (list, tuple):
            return value
        if type(value) is dict or isinstance(value, types.MappingProxyType):
            return value.items()
        if isinstance(value, set | frozenset):
            return sorted(map(self._hash, value))
        if isinstance(value, _GENERATORS):
            if not any(value is shared for shared in GLOBAL_GENERATORS.values()):
                self.generators.append(value)
            return ()
        if isinstance(value, np.ndarray | pd.DataFrame | pd.Series | pd.Index | Trial):
            return _cells(value)
        if isinstance(value, types.CodeType):
            return _instructions(value)
        if isinstance(value, types.ModuleType):
            return self._origin(value.__name__)
        if isinstance(value, types.FunctionType):
            if _is_own(value.__globals__.get("__file__")):
                return self._function(value)
            # A library's decorator holds the user's function.
            wrapped = getattr(value, "__wrapped__", None)
            return value.__qualname__, self._origin(value.__module__), wrapped
        if isinstance(value, type):
            return self._class(value)
        return self._object(value)

    def _function(self, function: Any) -> Iterator[tuple[str, Any]]:
        """Its code, and by name each value that the code uses."""
        self._origin(function.__module__)
        code, used = function.__code__, list(_every_instruction(function.__code__))
        yield "its code", code
        yield "its defaults", (function.__defaults__, function.__kwdefaults__, vars(function))
        values = {}
        for step in used:
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                values[step.argval] = function.__globals__[step.argval]
            elif step.opname == "IMPORT_NAME":
                values[step.argval] = _own_module(step.argval) or _library_versions(step.argval)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                values[name] = cell.cell_contents
        names = sorted({step.argval for step in used if step.opcode in dis.hasname})
        for name, value in values.items():
            yield name, self._used_part(value, names, ())

    def _used_part(self, value: Any, names: list[str], within: tuple[Any, ...]) -> Any:
        """The value or, for a module of the user's, those of its contents that the code names."""
        if not isinstance(value, types.ModuleType) or not _is_own_module(value):
            return value
        if any(value is outer for outer in within):
            return None
        self._origin(value.__name__)
        held = vars(value)
        return {n: self._used_part(held[n], names, (*within, value)) for n in names if n in held}

    def _class(self, kind: type) -> Iterator[Any]:
        yield kind.__name__, self._origin(kind.__module__)
        module = sys.modules.get(kind.__module__)
        if module is None or _is_own_module(module):
            yield kind.__bases__
            yield getattr(kind, "__struct_defaults__", None)  # msgspec keeps them apart
            for name, item in sorted(vars(kind).items()):
                # Python itself, and pickling, add to a class under such names.
                method = isinstance(item, types.FunctionType) and "__annotate" not in name
                if method or not name.startswith(("__", "_abc_")):
                    yield name, item

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return (value.func,)
        if isinstance(value, types.MethodType):
            return value.__func__, value.__self__
        if isinstance(value, staticmethod | classmethod):
            return (value.__func__,)
        if "__wrapped__" in getattr(value, "__dict__", ()):  # as by a cache, or by numba
            return kind, value.__wrapped__
        if hasattr(kind, "get_parameters") and hasattr(kind, "get_metadata"):
            # SDV's synthesizers also hold the date and a random id.
            return kind, value.get_parameters(), value.get_metadata().to_dict()
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # a lock, a connection or a descriptor: nothing but its kind is known
            return kind, getattr(value, "__name__", None)
        if isinstance(recipe, str):
            return kind, recipe
        maker, arguments, state, items, entries = (*recipe, None, None, None)[:5]
        if isinstance(state, Mapping):
            cached = {k for k in state if isinstance(getattr(kind, str(k), None), cached_property)}
            state = {k: state[k] for k in sorted(state.keys() - cached, key=str)}
        return maker, arguments, state, list(items or ()), list(entries or ())

    def _origin(self, name: str | None) -> tuple[str, ...]:
        """A library's module and version. A module of the user's has neither, and is noted."""
        module = sys.modules.get(name or "")
        if module is None or _is_own_module(module):
            if module is not None and name != "__main__":
                self.modules[module.__name__] = module
            return ()
        package = sys.modules.get(module.__name__.partition(".")[0])
        return module.__name__, str(getattr(package, "__dict__", {}).get("__version__", ""))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _cells(value: Any) -> Any:
    if isinstance(value, Trial):
        return to_json(value.schema), value.values, value.times
    if isinstance(value, pd.DataFrame):
        return value.index, *(column for _, column in value.items())
    if isinstance(value, pd.Series | pd.Index):
        levels = getattr(value.dtype, "categories", None), getattr(value.dtype, "ordered", None)
        index = value.index if isinstance(value, pd.Series) else None
        return value.name, str(value.dtype), levels, index, np.asarray(value)
    cells = value.tolist() if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
    return str(value.dtype), value.shape, cells


def _instructions(code: types.CodeType) -> Iterator[Any]:
    """Its arguments and bytecode, with constants by value and jumps by position."""
    bytecode: Any = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in _INCIDENTAL]
    offsets = [step.offset for step in steps]
    yield code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for step in steps:
        argument = step.argval
        if step.opcode in dis.hasconst:
            argument = code.co_consts[step.arg]
        elif step.opcode in dis.hasjrel:
            argument = bisect.bisect_left(offsets, argument)
        yield step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument
    for entry in bytecode.exception_entries:
        yield [bisect.bisect_left(offsets, at) for at in (entry.start, entry.end, entry.target)]


def _every_instruction(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _every_instruction(constant)


def _own_module(name: str) -> types.ModuleType | None:
    """The user's module that a function imports as it runs. A library is left unimported."""
    with suppress(ImportError, ValueError):
        found = importlib.util.find_spec(name.partition(".")[0])
        if found and found.has_location and _is_own(found.origin):
            return importlib.import_module(name)
    return None


def _library_versions(module: str) -> list[str]:
    """Those of the distributions that provide a module, which is not imported."""
    if (top := module.partition(".")[0]) in {"pybridge", *sys.stdlib_module_names}:
        return []
    with suppress(metadata.PackageNotFoundError, ValueError):  # most have their module's name
        return [metadata.version(top)]
    return sorted(map(metadata.version, _distributions().get(top, ())))


_distributions = cache(metadata.packages_distributions)


def _is_own_module(module: types.ModuleType) -> bool:
    file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return module.__name__ == "__main__" or (file is not None and _is_own(file))


@cache
def _is_own(file: str | None) -> bool:
    """Whether code is the user's, and not installed. That of a notebook has no file."""
    if file is None:
        return True
    path = Path(file).resolve()
    folders: list[Any] = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        Path(__file__).parents[2],
    ]
    installed = any(path.is_relative_to(Path(folder).resolve()) for folder in folders)
    installed |= bool({"site-packages", "dist-packages"} & {*path.parts})
    return not installed and path.suffix not in (".so", ".pyd")
