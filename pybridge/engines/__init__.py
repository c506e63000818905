"""The two engines, which meet one protocol and give the same numbers for the same seed."""

from importlib import import_module

from pybridge.base.errors import choose
from pybridge.engines.protocol import Engine

_ENGINES = {"python": "PythonEngine", "r": "REngine"}


def get_engine(name: str) -> Engine:
    """The engine called `name`. Raises `SetupError`, with the remedy, if it cannot run here."""
    kind = choose("engine", name.lower(), _ENGINES)
    engine: Engine = getattr(import_module(f"pybridge.engines.{name.lower()}"), kind)()
    return engine
