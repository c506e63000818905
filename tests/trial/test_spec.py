"""Whatever a spec holds, it reads the table or is refused with a message."""

import copy
import datetime
import math
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pybridge import InputError, Trial
from pybridge.base.documents import to_json
from pybridge.table.spec import ColumnSpec, FileOptions
from pybridge.trial.spec import Long, Spec, TimeToEvent
from pybridge.trial.spec_parsing import read_spec

person, week = np.repeat(np.arange(12), 2), np.tile([0, 4], 12)
LONG = pd.DataFrame(
    {
        "id": person,
        "arm": np.array(["a", "b"])[person % 2],
        "week": week,
        "start": [f"{13 + k}/01/2020" for k in person],
        "y": np.where(np.arange(24) % 5, np.arange(24) * 1.5, np.nan),
        "days": 2 + person,
        "died": person % 3 // 2,
    }
)
WIDE_KEYS = {
    "id": "id",
    "arm": "arm",
    "baseline": ["start"],
    "visits": ["y"],
    "visit_times": [4],
    "outcome": {"time": "days", "event": "died", "terminal": True},
}
STARTS = [
    (LONG[1::2], WIDE_KEYS),
    (LONG, WIDE_KEYS | {"visit_times": [], "long": {"time": "week", "schedule": [0, 4]}}),
    (LONG, WIDE_KEYS | {"visit_times": [], "outcome": "y", "long": {"visit": "week"}}),
]
PLACES = [
    *((key,) for key in Spec.__struct_fields__),
    *(("long", key) for key in Long.__struct_fields__),
    *(("file", key) for key in FileOptions.__struct_fields__),
    *(("outcome", key) for key in TimeToEvent.__struct_fields__),
    *((table, name) for table in ("filter", "allocation") for name in ("a", "y", "start", "arm")),
    *(("columns", name, key) for name in LONG for key in ColumnSpec.__struct_fields__),
]
NUMBERS = [0, 1, -1, 4, 0.5, 1e300, -1e300, 10**30, 10**400, math.nan, math.inf, True]
TEXTS = [*LONG, "", "a", "%", "date", "count", "binary", "ordinal", "categorical", "continuous"]
plain = st.sampled_from([*NUMBERS, *TEXTS, datetime.date(1, 1, 1), datetime.time(1), {}])
values = plain | st.lists(plain | st.lists(plain, max_size=2), max_size=2)


def edited(keys, edits):
    keys = copy.deepcopy(keys)
    for (*tables, key), value in edits:
        part = keys
        for table in tables:
            if not isinstance(part.get(table), dict):
                part[table] = {}
            part = part[table]
        part[key] = copy.deepcopy(value)
    return keys


@pytest.mark.parametrize(("table", "keys"), STARTS)
@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(PLACES), values), min_size=1, max_size=2))
def test_an_edited_spec_is_read_or_refused(table, keys, edits):
    with suppress(InputError):
        trial = Trial(table, edited(keys, edits))
        assert set(trial.to_frame()) == set(trial.spec.named)
        assert str(trial) and to_json(trial.schema)
        assert np.isfinite(trial.schema.allocation).all()


@pytest.mark.parametrize("columns", [{"start": {"min": 2019}}, {"y": {"max": "2020-01-01"}}])
def test_a_bound_is_a_date_for_dates_and_a_number_for_numbers(columns):
    with pytest.raises(InputError, match="`min` and `max` must be"):
        Trial(LONG[1::2], **WIDE_KEYS, columns=columns)


@given(st.binary(max_size=40) | st.text('am="[]{},.\n1', max_size=40).map(str.encode))
def test_any_other_file_is_refused_by_name(tmp_path, content):
    (tmp_path / "spec.toml").write_bytes(content)
    with pytest.raises(InputError, match=r"spec\.toml"):
        read_spec(tmp_path / "spec.toml")
