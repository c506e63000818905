"""A grid of parameters, as scenarios."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pybridge.base.errors import InputError, refuse
from pybridge.study.own.calls import RNG, SEED, TABLE

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]
ONLY_SCENARIO = "main"
_MOST_SCENARIOS = 10_000


def expand(grid: Grid | None) -> dict[str, dict[str, Any]]:
    """Each scenario's parameters, by its name. A dict is crossed, and a list of dicts is joined."""
    points: list[dict[str, Any]] = []
    for block in [grid or {}] if grid is None or isinstance(grid, Mapping) else grid:
        axes = {name: _values(values) for name, values in block.items()}
        refuse(list(_problems(axes)), "`grid`")
        if len(points) + math.prod(map(len, axes.values())) > _MOST_SCENARIOS:
            raise InputError(f"`grid` has over {_MOST_SCENARIOS:,} scenarios. Use fewer values.")
        points += [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    names = [
        " ".join(f"{name}={level(value)}" for name, value in point.items()).replace(",", ";")
        or ONLY_SCENARIO
        for point in points
    ]
    twice = [name for name, count in Counter(names).items() if count > 1]
    refuse([f"two scenarios are called {name!r}." for name in twice[:3]], "`grid`")
    refuse([] if points else ["it lists no scenario."], "`grid`")
    return dict(zip(names, points, strict=True))


def level(value: Any) -> str | int | float:
    """A parameter's value as names, tables and plots show it."""
    if isinstance(value, float):
        return float(f"{value:.12g}") if math.isfinite(value) else str(value)
    if isinstance(value, int | str) and not isinstance(value, bool):
        return value
    text = str(getattr(value, "__name__", value))
    return type(value).__name__ if " at 0x" in text else " ".join(text.split())


def _values(values: Any) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    listed = sorted(values, key=str) if isinstance(values, set) else values if several else [values]
    return [value.item() if isinstance(value, np.generic) else value for value in listed]


def _problems(axes: Mapping[Any, list[Any]]) -> Iterable[str]:
    for name, values in axes.items():
        if not isinstance(name, str) or name in (TABLE, RNG, SEED):
            yield f"{name!r} cannot be a parameter's name."
        if not values:
            yield f"{name!r} has no values."
