"""The check, at each public call, that an argument is of the kind that its annotation states."""

import collections.abc as abc
import functools
import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from pybridge.base.errors import ArgumentError, refuse, suggest

P = ParamSpec("P")
R = TypeVar("R")

# An annotation's class: what a message calls it, and the classes that pass for it.
_KINDS: dict[Any, tuple[str, Any]] = {
    bool: ("True or False", (numbers.Integral, np.bool_)),
    int: ("a whole number", numbers.Integral),
    float: ("a number", numbers.Real),
    str: ("text", str),
    Path: ("a path", os.PathLike),
    types.NoneType: ("None", types.NoneType),
    abc.Callable: ("a function", abc.Callable),
    **dict.fromkeys((dict, abc.Mapping), ("a dict", abc.Mapping)),
}
_LISTS = (list, tuple, abc.Sequence, abc.Iterable, abc.Collection)
_NOT_LISTS = (str, bytes, abc.Mapping, pd.DataFrame)


def checked(call: Callable[P, R]) -> Callable[P, R]:
    """Make a call raise one `ArgumentError` that lists its unknown or ill-typed arguments.

    A class can say how to make one in its attribute `how_to_make`.
    """
    signature = inspect.signature(call)
    known = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if name != "self" and parameter.kind is not parameter.VAR_POSITIONAL
    }

    @functools.wraps(call)
    def checking(*arguments: P.args, **options: P.kwargs) -> R:
        problems = [
            f"there is no option `{name}`. {suggest(name, known)}"
            for name in options
            if name not in known
        ]
        if not problems:
            given = signature.bind(*arguments, **options).arguments
            problems = [
                _wrong(name, value, known[name])
                for name, value in given.items()
                if name in known and not _fits(value, known[name])
            ]
        refuse(problems, call.__qualname__.removesuffix(".__init__"), ArgumentError)
        return call(*arguments, **options)

    return checking


def _choices(annotation: Any) -> tuple[Any, ...]:
    union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if union else (annotation,)


def _fits(value: Any, annotation: Any) -> bool:
    return any(_is_of(value, choice) for choice in _choices(annotation))


def _is_of(value: Any, annotation: Any) -> bool:
    kind, inner = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind is typing.Literal:
        return isinstance(value, tuple(map(type, inner)))  # the call itself names the choices
    if kind in _LISTS:
        if isinstance(value, _NOT_LISTS) or not isinstance(value, abc.Iterable):
            return False
        one_kind = len(inner) == 1 or inner[1:] == (...,)
        readable = one_kind and isinstance(value, abc.Sized)  # reading a generator would use it up
        return not readable or all(_fits(item, inner[0]) for item in value)
    if kind in _KINDS:
        return isinstance(value, _KINDS[kind][1])
    unchecked = kind in (Any, inspect.Parameter.empty) or not isinstance(kind, type)
    return unchecked or isinstance(value, kind)


def _wrong(name: str, value: Any, annotation: Any) -> str:
    choices = _choices(annotation)
    wanted = " or ".join(dict.fromkeys(map(_in_words, choices)))
    remedy = "".join(f" {c.how_to_make}" for c in choices if hasattr(c, "how_to_make"))
    if choices == (pd.DataFrame,):
        remedy = " A trial or a result gives one by .to_frame(). For a file, call read_trial."
    found = repr(value) if value is None or isinstance(value, numbers.Number) else _a(type(value))
    if isinstance(value, list | tuple) and value:
        found += " of " + " and ".join(sorted({type(item).__name__ for item in value}))
    return f"`{name}` must be {wanted}, not {found}.{remedy}"


def _in_words(annotation: Any) -> str:
    kind, inner = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if kind is typing.Literal:
        return " or ".join(map(repr, inner))
    if kind in _LISTS:
        items = " or ".join(map(_in_words, _choices(inner[0]))) if inner else ""
        return f"a list (each {items})" if items else "a list"
    return _KINDS[kind][0] if kind in _KINDS else _a(kind)


def _a(kind: Any) -> str:
    name = getattr(kind, "__name__", "object")
    return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"
