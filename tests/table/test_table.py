"""A table with no arm: its types, and its way back to a DataFrame."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pybridge import InputError
from pybridge.table.plain_files import read_plain
from pybridge.table.plain_table import PlainTable
from pybridge.table.rules import fill_derived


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


def test_the_frame_comes_back_with_its_index_and_labels(frame):
    labelled = frame.copy()
    labelled.attrs = {"labels": {"before": "Weight"}, "codes": {"sex": {"f": 2, "m": 1}}}
    plain = PlainTable.of(labelled)
    back = plain.to_frame(plain.table.values)
    pd.testing.assert_frame_equal(back, frame)
    assert back.attrs == labelled.attrs


@given(st.lists(st.integers(-999, 999) | st.none(), min_size=1, max_size=30).filter(any))
def test_numbers_come_back_under_numbered_columns_and_a_repeated_index(cells):
    frame = pd.DataFrame(np.array([cells, cells[::-1]], float).T / 4, [7] * len(cells))
    plain = PlainTable.of(frame)
    filled = plain.to_frame(np.nan_to_num(plain.table.values, nan=0.5))
    pd.testing.assert_frame_equal(filled, frame.fillna(0.5))


def test_a_derived_column_is_computed_from_its_parents(frame):
    table = PlainTable.of(frame).table.with_found_rules()
    values = table.values.copy()
    values[:, table.index("change")] = np.nan
    fill_derived(table.columns, values)
    np.testing.assert_allclose(values[:, table.index("change")], frame.change, atol=1e-12)
    assert not any(column.derived for column in PlainTable.of(frame).table.columns)


def test_what_is_no_table_is_refused(frame):
    for bad, cause in ((frame[:0], "no rows"), (frame[["sex"] * 2], "More than"), ([], "a list")):
        with pytest.raises(InputError, match=cause):
            PlainTable.of(bad)


def test_a_file_is_refused_for_its_decimal_mark_and_not_for_the_words_in_a_cell(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("x,y\n" + "1,1\n2,2\n" * 3 + "no decimals,3\n")
    assert read_plain(path).table.columns[0].levels == ("1", "2", "no decimals")
    path.write_text('x,y\n"1,234",1\n"2,345",2\n')
    with pytest.raises(InputError, match="decimals or thousands"):
        read_plain(path)
