"""A table with no arm: its types, and its way back to a DataFrame."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from pybridge import InputError, Trial
from pybridge.table.rules import fill_derived
from pybridge.table.table import Table


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(1), 60
    start = np.datetime64("2021-01-01", "s") + rng.integers(0, 300, n).astype("m8[D]")
    cells = {
        "sex": rng.choice(["f", "m"], n),
        "grade": rng.integers(1, 5, n),
        "before": rng.normal(70, 9, n).round(1),
        "after": np.where(np.arange(n) % 9, rng.normal(70, 9, n).round(1), np.nan),
        "start": start,
        "end": start + rng.integers(1, 90, n).astype("m8[D]"),
    }
    frame = pd.DataFrame(cells, pd.Index([f"p{k}" for k in range(n)], name="person"))
    return frame.assign(change=(frame.after - frame.before).round(1))


def test_columns_are_typed_as_a_trial_types_them(frame):
    table = Table.from_frame(frame)
    kinds = ["binary", "ordinal", "continuous", "continuous", "date", "date", "continuous"]
    assert [column.kind for column in table.columns] == kinds
    armed = frame.assign(arm=[0, 1] * 30)
    trial = Trial(armed, arm="arm", baseline=table.names, find_rules=False).table
    for column in table.columns:
        assert asdict(column).items() <= asdict(trial.columns[trial.index(column.name)]).items()
        np.testing.assert_array_equal(table[column.name], trial[column.name])
    np.testing.assert_array_equal(table.missing, frame.isna())


def test_the_frame_comes_back_with_its_index_and_labels(frame):
    labelled = frame.copy()
    labelled.attrs = {"labels": {"before": "Weight"}, "codes": {"sex": {"f": 2, "m": 1}}}
    back = Table.from_frame(labelled).to_frame()
    pd.testing.assert_frame_equal(back.astype(frame.dtypes.to_dict()), frame)
    assert back.attrs == labelled.attrs


@given(st.lists(st.integers(-999, 999) | st.none(), min_size=1, max_size=30).filter(any))
def test_numbers_come_back_under_numbered_columns_and_a_repeated_index(cells):
    frame = pd.DataFrame(np.array([cells, cells[::-1]], float).T / 4, [7] * len(cells))
    pd.testing.assert_frame_equal(Table.from_frame(frame).to_frame().astype(float), frame)


def test_a_derived_column_is_computed_from_its_parents(frame):
    table = Table.from_frame(frame).with_found_rules()
    values = table.values.copy()
    values[:, table.index("change")] = np.nan
    fill_derived(table.columns, values)
    pd.testing.assert_series_equal(table.to_frame(values).change, frame.change)
    assert not any(column.derived for column in Table.from_frame(frame).columns)


def test_what_is_stated_replaces_what_is_inferred(frame):
    stated = {"grade": {"type": "count"}, "sex": {"levels": ["m", "f"]}}
    table = Table.from_frame(frame, stated, missing_codes=[4])
    np.testing.assert_array_equal(table["sex"], frame.sex == "f")
    np.testing.assert_array_equal(table["grade"], frame.grade.mask(frame.grade == 4))


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"befor": {}}, "Did you mean 'before'"),
        ({"grade": {"typ": "count"}}, "unknown key `typ`"),
        ({"grade": {"arms": ["a"]}}, "need a trial"),
        ({"grade": {"max": 2}, "sex": {"type": "count"}}, "2 problems"),
    ],
)
def test_a_statement_that_does_not_fit_is_refused(frame, stated, cause):
    with pytest.raises(InputError, match=cause):
        Table.from_frame(frame, stated)


def test_what_is_no_table_is_refused(frame):
    for bad, cause in ((frame[:0], "no rows"), (frame[["sex"] * 2], "More than"), ([], "a list")):
        with pytest.raises(InputError, match=cause):
            Table.from_frame(bad)
