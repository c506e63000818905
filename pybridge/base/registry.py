"""The registry of interchangeable parts: bundled, installed through entry points, or registered.

Each kind of part has one `Registry`, beside the code that uses it. docs/reference/extending.md
gives the signature of each kind.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, TypeVar

from pybridge.base.errors import InputError, SetupError, choose

T = TypeVar("T")

# Each kind of part, and the group of entry points in which other packages offer it.
ENTRY_POINT_GROUPS = {
    "method": "pybridge.methods",
    "stage": "pybridge.stages",
    "imputer": "pybridge.imputers",
    "estimator": "pybridge.estimators",
    "missing-data method": "pybridge.missing_data_methods",
    "score": "pybridge.scores",
    "kind of study": "pybridge.studies",
}
# What `Registry.register` has added in this process, by kind and name.
REGISTERED: dict[str, dict[str, Any]] = {kind: {} for kind in ENTRY_POINT_GROUPS}


def name_of(part: Any) -> str:
    """What results call a part that was given as a name, a function or an object."""
    return part if isinstance(part, str) else getattr(part, "__name__", type(part).__name__)


class Registry(Mapping[str, T]):
    """The parts of one kind, by name.

    A bundled part is given as itself or as "module:name", which is imported on first use. `adapt`
    takes the name and the callable of a part from outside, and returns it as the bundled ones are.
    """

    def __init__(
        self,
        kind: str,
        bundled: Mapping[str, T | str],
        adapt: Callable[[str, Any], T] = lambda name, part: part,
    ) -> None:
        self.kind, self.bundled, self._adapt = kind, bundled, adapt

    def register(self, part: Any, name: str | None = None) -> None:
        """Add a part for the rest of this process, by default under its own name."""
        name = name or name_of(part)
        if name in self.bundled:
            raise InputError(f"{name!r} is a bundled {self.kind}. Give yours another name.")
        self._adapt(name, part)  # refuses what is no such part
        REGISTERED[self.kind][name] = part

    def resolve(self, part: Any) -> T:
        """The part with this name, or the callable itself as a part."""
        if isinstance(part, str):
            return choose(self.kind, part, self)
        return self._adapt(name_of(part), part)

    def __getitem__(self, name: str) -> T:
        if name in self.bundled:
            part = self.bundled[name]
            return resolve_name(part) if isinstance(part, str) else part
        if name in REGISTERED[self.kind]:
            return self._adapt(name, REGISTERED[self.kind][name])
        entry = self._installed[name]
        try:
            return self._adapt(name, entry.load())
        except (ImportError, AttributeError) as error:
            raise SetupError(
                f"The {self.kind} {name!r} ({entry.value}) does not load: {error}. "
                f"Mend or uninstall the package {entry.dist.name}."
            ) from error

    def __contains__(self, name: object) -> bool:
        return name in self.bundled or name in REGISTERED[self.kind] or name in self._installed

    def __iter__(self) -> Iterator[str]:
        return iter({**self.bundled, **self._installed, **REGISTERED[self.kind]})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @cached_property
    def _installed(self) -> dict[str, Any]:
        from importlib.metadata import entry_points  # a run with bundled parts alone never scans

        found = entry_points(group=ENTRY_POINT_GROUPS[self.kind])
        return {entry.name: entry for entry in sorted(found, key=lambda entry: entry.name)}
