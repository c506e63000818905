"""Calling a function of a user's R script, with DataFrames in and plain values out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pybridge.base.errors import MethodError
from pybridge.engines.r import session
from pybridge.engines.r.tables import plain_column, to_frame


def formals(key: str, texts: Mapping[str, str], name: str) -> dict[str, bool]:
    """A function's parameters, and whether each is required.

    `texts` has the script and then the files that it sources. It is run once for each `key`.
    """
    found = _call("script_formals", key, texts, name).value
    return dict(zip(found["names"], found["required"].astype(bool).tolist(), strict=True))


def call(
    key: str, texts: Mapping[str, str], name: str, arguments: Mapping[str, Any], seed: int
) -> tuple[Any, list[str]]:
    """What the function returns after `set.seed(seed)`, and its warnings."""
    values = [_argument(value) for value in arguments.values()]
    reply = _call("script_call", key, texts, name, tuple(arguments), values, seed)
    return _result(reply.value), reply.warnings


def _call(bridge: str, key: str, texts: Mapping[str, str], name: str, *more: Any) -> session.Reply:
    try:
        return session.call(bridge, key, tuple(texts), tuple(texts.values()), name, *more)
    except MethodError as error:
        raise MethodError(str(error).replace(bridge, name, 1)) from None


def _argument(value: Any) -> list[Any]:
    """Its shape, its names and its columns, from which R/scripts.R makes it again."""
    if isinstance(value, pd.DataFrame):
        columns = [plain_column(cells) for _, cells in value.items()]
        return ["table", tuple(map(str, value.columns)), columns]
    if value is None or isinstance(value, bool | str):
        return ["plain", value]
    try:
        return ["plain", np.asarray(value, dtype=float)]
    except (TypeError, ValueError):
        raise MethodError(f"R cannot be given a {type(value).__name__}.") from None


def _result(reply: dict[str, Any]) -> Any:
    """A table is a DataFrame, and a vector or list is a dict if it has names, or else a list.

    A value without a name of its own has its position as its key.
    """
    if "table" in reply:
        frame = to_frame(reply["table"])
        whole = frame.select_dtypes("Int64")
        return frame.astype({k: float if v.hasnans else int for k, v in whole.items()})
    items = [_result(item) for item in reply["items"]] if "items" in reply else reply["values"]
    items = items.tolist() if isinstance(items, np.ndarray) else items
    if len(items) == 1 and "values" in reply:
        return items[0]
    if not (names := list(reply["names"])):
        return items
    # `c(coef(fit)["arm"], se["arm"], 9)` has one name twice, and one value without any.
    keys = [name if name and names.count(name) == 1 else k for k, name in enumerate(names)]
    return dict(zip(keys, items, strict=True))
