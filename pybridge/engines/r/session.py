"""One embedded R per process: starting it, and calling the functions in R/.

Only rpy2's low-level interface is used. Its converters lose missing values and belong to one
thread, so the few types that cross are converted here.
"""

import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pybridge.base.errors import MethodError
from pybridge.base.resources import shipped
from pybridge.engines.r.install import OPTIONS, check_embedded, find_home, working_settings

_LOCK = threading.RLock()  # R is not thread-safe
_CALLBACKS: list[Any] = []  # of the current call: R does not keep a Python function alive


class Reply(NamedTuple):
    """What an R function returned, and the warnings that it gave."""

    value: Any
    warnings: list[str]


def start() -> None:
    """Start R unless it is running. Raises `SetupError`, with the remedy, if it cannot start."""
    with _LOCK:
        _functions()


def call(function: str, *arguments: Any) -> Reply:
    """Call a function from R/. Its error, if any, is raised as a `MethodError`."""
    with _LOCK:
        functions = _functions()
        with _interruptible():
            reply = _from_r(functions["call_captured"](functions[function], *map(_to_r, arguments)))
        _CALLBACKS.clear()
    if "interrupted" in reply:
        raise KeyboardInterrupt
    if "error" in reply:
        raise MethodError(f"R stopped in {function}: {' '.join(reply['error'][0].split())}")
    return Reply(reply["value"], [" ".join(warning.split()) for warning in reply["warnings"]])


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let a signal stop R first, and reach its handler afterwards.

    A handler can only run inside one of R's calls back to Python, where its exception is lost.
    """
    from rpy2.rinterface_lib.openrlib import rlib

    received: list[int] = []

    def stop_r(number: int, frame: object) -> None:
        received.append(number)
        rlib.R_interrupts_pending = 1

    main = threading.current_thread() is threading.main_thread()
    handled = [n for n in (signal.SIGINT, signal.SIGTERM) if main and callable(signal.getsignal(n))]
    before = {number: signal.signal(number, stop_r) for number in handled}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            rlib.R_interrupts_pending = 0
            signal.raise_signal(received[0])


@cache
def _functions() -> Any:
    """The R environment that holds the functions in R/."""
    home = find_home()
    os.environ.update(working_settings(home))
    # rpy2 3.6 warns on import if it has no compiled binding, though it works as well without.
    logging.getLogger("rpy2.rinterface_lib.openrlib").setLevel(logging.ERROR)
    from rpy2 import rinterface

    if not rinterface.embedded.isinitialized():
        _embed(rinterface)
    functions = rinterface.baseenv["new.env"](parent=rinterface.baseenv)
    for source in sorted(shipped("R").glob("*.R")):
        rinterface.baseenv["sys.source"](str(source), envir=functions)
    check_embedded(home, functions["r_version"]()[0])
    return functions


def _embed(rinterface: Any) -> None:
    handler = signal.getsignal(signal.SIGINT)
    rinterface.embedded.set_initoptions(OPTIONS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the variables that R sets, and of a second thread
        rinterface.initr()
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler)  # a study's worker has its own


def _to_r(value: Any) -> Any:
    """None is NULL, a tuple is text, a list or dict is a list, an array is doubles of its shape.

    A function gets arrays, and must not raise: R would go on without its exception.
    """
    from rpy2 import rinterface

    if value is None:
        return rinterface.NULL
    if isinstance(value, tuple):
        return rinterface.StrSexpVector(value)
    if isinstance(value, list):
        return rinterface.ListSexpVector([_to_r(item) for item in value])
    if isinstance(value, dict):
        items = _to_r(list(value.values()))
        items.names = rinterface.StrSexpVector(tuple(value))
        return items
    if callable(value):
        _CALLBACKS.append(rinterface.rternalize(lambda *got: _to_r(value(*map(_from_r, got)))))
        return _CALLBACKS[-1]
    if isinstance(value, np.ndarray):
        cells = np.ravel(value.astype(float, copy=False), order="F")
        vector = rinterface.FloatSexpVector.from_memoryview(cells.data)
        if value.ndim > 1:
            vector.do_slot_assign("dim", rinterface.IntSexpVector(value.shape))
        return vector
    scalars = {bool: rinterface.BoolSexpVector, int: rinterface.IntSexpVector}
    return scalars[type(value)]([value]) if type(value) in scalars else value


def _from_r(value: Any) -> Any:
    """NULL is None, a named list is a dict, text is a list, and numbers are a flat array."""
    from rpy2 import rinterface

    if isinstance(value, rinterface.ListSexpVector):
        items = [_from_r(item) for item in value]
        return (
            items if value.names is rinterface.NULL else dict(zip(value.names, items, strict=True))
        )
    if isinstance(value, rinterface.StrSexpVector):
        return list(value)
    if value.typeof == rinterface.RTYPES.NILSXP:
        return None
    cells = np.array(rinterface.baseenv["as.double"](value).memoryview() if len(value) else [])
    cells[np.isnan(cells)] = np.nan  # R's NA is a NaN that signals
    return cells
