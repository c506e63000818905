"""Arguments are checked against their annotations, as leniently as a Python user expects."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pytest

from pybridge import InputError
from pybridge.base.arguments import checked


@checked
def call(
    rows: int | Sequence[int] = 1,
    share: float | None = None,
    names: Sequence[str] = (),
    out: str | Path = "",
    how: Literal["a", "b"] | Callable[[int], int] = "a",
    ratio: Mapping[str, float] | None = None,
    flag: bool = False,
):
    return list(names)


@pytest.mark.parametrize(
    "options",
    [
        {"rows": np.int64(3), "share": 1, "flag": np.True_},
        {"rows": np.arange(3), "share": np.float32(0.5), "out": Path()},
        {"rows": range(3), "names": pd.Index(["a"]), "how": abs, "ratio": {"a": 1}},
    ],
)
def test_numpy_and_pandas_values_pass_for_plain_ones(options):
    assert call(**options) == list(options.get("names", ()))


def test_a_generator_is_not_used_up():
    assert call(names=(name for name in "ab")) == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 2.5}, "`rows` must be a whole number or a list (each a whole number), not 2.5."),
        ({"rows": ["3"]}, "not a list of str."),
        ({"names": "age"}, "`names` must be a list (each text), not a str."),
        ({"out": None}, "`out` must be text or a path, not None."),
        ({"how": 3}, "`how` must be 'a' or 'b' or a function, not 3."),
        ({"shares": 1}, "there is no option `shares`. Did you mean 'share'?"),
        ({"share": "x", "flag": "no"}, "call: 2 problems"),
    ],
)
def test_the_message_says_what_is_wanted_and_what_was_given(options, message):
    with pytest.raises(InputError) as refused:
        call(**options)
    assert message in str(refused.value)
