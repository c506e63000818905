"""Carrying the parts added with `Registry.register` from the main process to the workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pybridge.base.registry import REGISTERED
from pybridge.study.sending import serialize

Parts = dict[str, dict[str, Any]]  # by kind and name, as in `REGISTERED`


def portable_parts() -> Parts:
    """The registered parts that a worker may need. It gets scenarios, so no kind of study."""
    parts = {kind: dict(named) for kind, named in REGISTERED.items() if kind != "kind of study"}
    for kind, named in parts.items():
        for name, part in named.items():
            serialize(part, f"The {kind} {name!r}")
    return parts


@contextmanager
def registering(parts: Parts) -> Iterator[None]:
    """Add parts for a while. On leaving, the registries are as they were."""
    before = {kind: dict(named) for kind, named in REGISTERED.items()}
    try:
        for kind, named in parts.items():
            REGISTERED[kind].update(named)
        yield
    finally:
        for kind, named in before.items():
            for name in REGISTERED[kind].keys() - named.keys():
                del REGISTERED[kind][name]
            REGISTERED[kind].update(named)
