"""Calling a user's function with those of the table, the seed and the grid that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pybridge.base.errors import InputError
from pybridge.study.own.python_code import PythonCode
from pybridge.study.own.r_code import RCode

TABLE, RNG, SEED = "table", "rng", "seed"  # what the runner can give, beside the grid's parameters


@dataclass(frozen=True)
class BoundCall:
    """A function, bound to one scenario's parameters."""

    function: PythonCode | RCode
    parameters: Mapping[str, Any]  # one that is not a number or text is a `PythonCode`
    arguments: tuple[str, ...]  # what its leading parameters get: a role, or a parameter's name
    keywords: Mapping[str, str]  # and what the others get, by their names

    @classmethod
    def bind(
        cls, function: PythonCode | RCode, roles: Sequence[str], grid: Mapping[str, Any], what: str
    ) -> "BoundCall":
        """Match its parameters by name. Those left over get the `roles`, in order."""
        formals, in_r = function.formals(), isinstance(function, RCode)
        random = (SEED,) if in_r else (RNG, SEED)
        known = {*grid, *random} if roles else {*grid}
        names = {formal.name for formal in formals}
        left = [role for role in roles if role == TABLE or not (in_r or names & {*random})]
        arguments: list[str] = []
        keywords: dict[str, str] = {}
        for position, (name, required, positional) in enumerate(formals):
            if name == "**":
                keywords = {key: key for key in grid if key not in names} | keywords
                continue
            if name in known:
                given = name
            elif left and (required or left[0] == TABLE or name == "*"):
                given = left.pop(0)
            elif required:
                raise InputError(
                    f"{what} has the parameter `{name}`, which nothing supplies. Give it a "
                    "default, or values in `grid`."
                )
            else:
                continue
            if name == "*" or (positional and position == len(arguments)):
                arguments.append(given)
            else:
                keywords[name] = given
        if TABLE in left:
            raise InputError(f"{what} must take the table as its first argument.")
        used = {key: grid[key] for key in (*arguments, *keywords.values()) if key in grid}
        return cls(function, used, tuple(arguments), keywords)

    def __call__(self, seed: int, table: Any = None) -> tuple[Any, list[str]]:
        """What the function returns, and the warnings of one in R."""
        given = unwrapped(self.parameters) | {TABLE: table, SEED: seed}
        if RNG in (*self.arguments, *self.keywords.values()):
            given[RNG] = np.random.default_rng(seed)
        keywords = {name: given[key] for name, key in self.keywords.items()}
        return self.function.call([given[key] for key in self.arguments], keywords, seed)


def unwrapped(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters as the user gave them."""
    return {k: v.value if isinstance(v, PythonCode) else v for k, v in parameters.items()}
