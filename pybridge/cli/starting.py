"""A quicker start, by means that only the owner of a whole process may use."""

import atexit
import gc
import sys
from importlib import import_module

_WHILE_LOADING, _LATER = 400_000, 50_000  # new objects between searches for garbage


def start_sooner() -> None:
    """Libraries make many objects as they load, and few are garbage. Search them less often."""
    gc.set_threshold(_WHILE_LOADING)
    gc.callbacks.append(_set_loaded_aside)
    atexit.register(_leave_sooner)


def _leave_sooner() -> None:
    """Search for no garbage on the way out, unless pyvinecopulib would report it as a leak."""
    if "pyvinecopulib" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


def _set_loaded_aside(*_: object) -> None:
    if gc.get_threshold()[0] == _WHILE_LOADING:
        gc.freeze()
        gc.set_threshold(_LATER)


def import_bare_xgboost() -> None:
    """Import XGBoost without its scikit-learn estimators, which take nine tenths of the time."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import_module("xgboost")
        finally:
            del sys.modules["sklearn"]
