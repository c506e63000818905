"""Pickling for the workers, which cannot import what a script or a notebook defines.

These bytes pass between the processes of one run, and are never stored.
"""

import functools
import io
import pickle
import random
import secrets
import sys
from collections.abc import Iterable
from types import MemberDescriptorType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle
import msgspec
import numpy as np

from pybridge.base.errors import InputError

GLOBAL_GENERATORS = {"numpy": np.random.mtrand._rand, "python": random.random.__self__}  # type: ignore[attr-defined]
_CACHED = type(functools.cache(int))
_STRUCT_OPTIONS = ("frozen", "eq", "order", "omit_defaults", "forbid_unknown_fields", "tag", "gc")
# The Struct classes that have been sent or received, so that one stays one after a round trip.
_structs: WeakValueDictionary[str, type] = WeakValueDictionary()


def serialize(value: Any, what: str, modules: Iterable[ModuleType] = ()) -> bytes:
    """Pickle with the code of scripts, of notebooks and of `modules`, not only its names."""
    known = cloudpickle.list_registry_pickle_by_value()
    added = [m for m in modules if sys.modules.get(m.__name__) is m and m.__name__ not in known]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()
    except (pickle.PicklingError, TypeError, AttributeError, NotImplementedError) as error:
        raise InputError(
            f"{what} cannot be sent to the workers: {error}. Make that object inside the function "
            "that uses it, or use one job."
        ) from None
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    """Adds what cloudpickle lacks: cached functions, msgspec's classes and global generators."""

    def reducer_override(self, value: Any) -> Any:
        for name, generator in GLOBAL_GENERATORS.items():
            if value is generator:  # as `from numpy.random import normal` holds it
                return _global_generator, (name,)
        if type(value) is _CACHED and not _importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, msgspec.StructMeta) and not _importable(value):
            return _reduce_struct(value)
        return super().reducer_override(value)


def _importable(value: Any) -> bool:
    sent = {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    found = getattr(sys.modules.get(value.__module__), value.__qualname__, None)
    return value.__module__ not in sent and found is value


def _global_generator(name: str) -> Any:
    return GLOBAL_GENERATORS[name]


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_struct(kind: Any) -> tuple[Any, ...]:
    """The fields first and then the methods, which may refer to their class."""
    key = next((key for key, known in _structs.items() if known is kind), secrets.token_hex(8))
    _structs[key] = kind
    inherited = {name for base in kind.__bases__ for name in getattr(base, "__struct_fields__", ())}
    keywords = {p.name for p in kind.__signature__.parameters.values() if p.kind is p.KEYWORD_ONLY}
    fields = [
        (f.name, f.type, f.default, f.default_factory, f.encode_name)
        for f in msgspec.structs.fields(kind)
        if f.name not in inherited or f.name in kind.__annotations__
    ]
    options = {name: getattr(kind.__struct_config__, name) for name in _STRUCT_OPTIONS}
    options |= {"bases": kind.__bases__, "module": kind.__module__}
    options |= {"kw_only": any(name in keywords for name, *_ in fields)}
    contents = {
        name: item
        for name, item in vars(kind).items()
        if not isinstance(item, MemberDescriptorType)
        and (callable(item) or not name.startswith(("__", "_abc_")))
    }
    checks = "__post_init__" in contents
    arguments = key, kind.__name__, fields, options, checks
    return _make_struct, arguments, (key, contents), None, None, _fill_struct


def _make_struct(
    key: str, name: str, fields: list[Any], options: dict[str, Any], checks: bool
) -> type:
    if key in _structs:
        return _structs[key]
    made = [
        (field, kind, msgspec.field(default=default, default_factory=factory, name=stored))  # type: ignore[call-overload]
        for field, kind, default, factory, stored in fields
    ]
    # msgspec looks for `__post_init__` only when it makes the class.
    late = {"__post_init__": lambda self: vars(struct)["__post_init__"](self)} if checks else {}
    struct: type = msgspec.defstruct(name, made, namespace=late, **options)
    return struct


def _fill_struct(kind: type, state: tuple[str, dict[str, Any]]) -> None:
    key, contents = state
    if key not in _structs:
        _structs[key] = kind
        for name, item in contents.items():
            setattr(kind, name, item)
