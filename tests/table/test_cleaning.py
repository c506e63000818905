"""Types, labels, missing codes, bounds and dates, from small tables as users type them."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pybridge import InputError, Trial
from pybridge.table.cleaning import Cleaner
from pybridge.table.number_parsing import TEXT
from pybridge.table.precision import precision
from pybridge.table.reading_log import ReadingLog
from pybridge.table.spec import ColumnSpec, FileOptions
from pybridge.trial.align import align


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["None", "Mild", "None", ""], ["None", "Mild", "None", None]),
        (["006", "999", "010", "006"], ["006", "999", "010", "006"]),
        (["No ", "Yes", "   ", " No"], ["No", "Yes", None, "No"]),
        (["Mild", "MILD", "Mild", "Mild.", "Bad"], ["Mild"] * 4 + ["Bad"]),
        (["AA", "Aa", "aa", "AA"], ["AA", "Aa", "aa", "AA"]),
        (["é", "e\u0301", "a", "a"], ["é", "é", "a", "a"]),
        (["<65", "65-80", ">80"], ["<65", "65-80", ">80"]),
        (["1.5", "NA", "−2", "1e2", "n/a"], [1.5, None, -2, 100, None]),
        (["1,234.5", "12", "7"], [1234.5, 12, 7]),
        (["1.234,5", "12,25", "1\u00a0000"], [1234.5, 12.25, 1000]),
        (["1.234", "2.345", "3.456"], [1.234, 2.345, 3.456]),
        (["87.9999999", "12", "13"], [88, 12, 13]),
    ],
)
def test_cells_come_back_as_meant(column, cells, expected):
    assert column(cells)[1] == expected


@pytest.mark.parametrize(
    ("cells", "stated", "cause"),
    [
        (["1", "2", ".", "4"], {}, r"'x' has '\.' in row 4.*missing_codes"),
        (["1", "2", "~0.5", "4"], {}, "'~0.5' in row 4"),
        (["(1)", "(2)", "(3)", "4"], {}, "where a number is expected"),
        (["1,234", "2,345", "12"], {}, "decimals or thousands"),
        (["EU", "NA", "EU"], {}, "a label or a missing value"),
        (["01/02/2024", "03/04/2024"], {}, "day or the month"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], {}, "'2024-02-30' in row 3"),
        (["45000", "45001"], {"type": "date"}, "where a date"),
        (["0", "63", "64"], {"max": 63}, "'64' in row 4, above its maximum of 63"),
        (["0", "1.5", "4"], {"type": "count"}, "a count is whole"),
        (["0", "-9", "4"], {"type": "count"}, "below its minimum"),
        (["a", "b", "c"], {"type": "binary"}, "stated to be binary"),
        (["a", "b", "c"], {"levels": ["a", "b"]}, "'c' in row 4, outside its `levels`"),
        (["low", "mid", "high"], {"type": "ordinal"}, "do not show their order"),
        ([f"note {k}" for k in range(30)], {}, "identifier or free text"),
        ([f"s{k}" for k in range(1001)], {"type": "categorical"}, "the limit is 1,000"),
        (["", " "], {}, "is empty"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(column, cells, stated, cause):
    with pytest.raises(InputError, match=cause):
        column(cells, stated=stated)


def test_what_the_spec_states_settles_it(column):
    assert column(["1", ".", "-9.0", "4.5"], missing_codes=[".", -9])[1] == [1, None, None, 4.5]
    assert column(["1,234", "12", "5"], file={"decimal": "."})[1] == [1234, 12, 5]
    assert column(["1,234", "12", "5"], separator=";")[1] == [1.234, 12, 5]
    assert column(["EU", "NA"], stated={"levels": ["NA", "EU"]})[1] == ["EU", "NA"]
    assert column(["006", "010", "7"], stated={"type": "continuous"})[1] == [6, 10, 7]
    for labels in (["1.1", "1.10", "2"], ["1", "2", "1,2"]):
        assert column(labels, stated={"type": "categorical"})[1] == labels
    dates = column(["01/02/2024", "03/04/2024"], file={"date_format": "%d/%m/%Y"})[1]
    assert dates[0] == pd.Timestamp("2024-02-01")


def test_a_blank_flag_is_a_level_when_stated_and_site_999_is_never_missing(column):
    trial, cells = column(["Y", "", "", "Y"], stated={"levels": ["", "Y"]})
    assert cells == ["Y", "", "", "Y"]
    assert not trial.missing.any()
    assert column(["101", "999", "102"])[1] == [101, 999, 102]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%d %B %Y", "%b %d, %Y"]
)
def test_date_spellings(column, form):
    dates = list(pd.to_datetime(["2024-01-31", "1969-02-03", "2024-05-06"]))
    trial, cells = column([*(date.strftime(form) for date in dates), ""])
    assert cells == [*dates, None]
    assert trial.values[0, 0] == 19753


def test_timestamps_become_days_and_dates_keep_their_order():
    start = pd.Timestamp("2020-03-01 08:30:07") + pd.to_timedelta(np.arange(12) * 9, "D")
    end = start + pd.to_timedelta(np.arange(12) ** 2, "D")
    frame = pd.DataFrame({"arm": [0, 1] * 6, "start": start, "end": end})
    trial = Trial(frame, arm="arm", baseline=["start"], outcome="end")
    assert trial.values[0, 0] == pytest.approx(18322.354, abs=1e-3)
    assert list(trial.to_frame()["end"]) == list(end)
    assert (align(trial, frame)[1].values == trial.values).all()
    assert trial.with_found_rules().schema.variables[2].rules[0].text == "start <= end"
    with pytest.warns(UserWarning, match="end <= start: rows 1, 2, 3, 4, 5 and 6 more"):
        Trial(frame, arm="arm", baseline=["end", "start"], columns={"start": {"after": "end"}})
    with pytest.raises(InputError, match="named earlier"):
        Trial(frame, arm="arm", baseline=["end", "start"], columns={"end": {"after": "start"}})


def test_kinds_are_inferred_and_no_bound_is_read_off_the_data():
    rng = np.random.default_rng(1)
    expected = {
        "cd4": (rng.gamma(9, 40, 400).round(), "continuous", 0, None),
        "weight": (rng.normal(70, 9, 400).round(2), "continuous", 2, None),
        "polyps": (rng.negative_binomial(1, 0.03, 400) + 1, "count", 0, 0),
        "falls": (rng.poisson(9, 400) * (rng.random(400) < 0.5), "count", 0, 0),
        "grade": (rng.integers(1, 6, 400), "ordinal", 0, None),
        "smoker": (rng.random(400) < 0.3, "binary", 0, None),
        "site": (rng.choice(["a", "b", "c"], 400), "categorical", 0, None),
    }
    frame = pd.DataFrame({name: x[0] for name, x in expected.items()}).assign(arm=[0, 1] * 200)
    trial = Trial(frame, arm="arm", baseline=list(expected))
    for variable in trial.schema.variables[:-1]:
        assert (variable.kind, variable.decimals, variable.minimum) == expected[variable.name][1:]
        assert variable.maximum is None
    assert (trial.to_frame() == frame).all(axis=None)


@given(st.lists(st.integers(-(10**6), 10**6), min_size=1, max_size=30), st.integers(0, 12))
def test_precision_is_that_of_the_record(whole, decimals):
    assert precision(np.array([*whole, 1]) / 10**decimals) == decimals


def test_unrounded_and_single_precision_numbers():
    exact = np.random.default_rng(2).normal(50, 9, 40)
    frame = pd.DataFrame({"arm": [0, 1] * 20, "x": exact, "y": exact.round(1).astype("float32")})
    back = Trial(frame, arm="arm", baseline=["x", "y"]).to_frame()
    assert list(back["x"]) == list(exact)
    assert list(back["y"]) == list(exact.round(1))


@settings(max_examples=150)
@given(
    st.lists(
        st.from_regex(r"NA||-?[0-9]{1,3}(\.[0-9]{1,4})?", fullmatch=True), min_size=1, max_size=4
    ),
    st.sampled_from([{}, {"type": "categorical"}, {"type": "count"}, {"missing_codes": (0, "1")}]),
    st.sampled_from([None, ".", ","]),
    st.booleans(),
)
def test_the_short_way_with_plain_numbers_changes_nothing(texts, stated, decimal, naming):
    def cleaned(padding):  # which only the long way takes
        table = pd.DataFrame({"x": [text + padding for text in texts]}, dtype=TEXT)
        table.attrs = {"typeless": True, "separator": ";"}
        cleaner = Cleaner(table, ReadingLog(), FileOptions(decimal=decimal))
        with suppress(InputError):
            return cleaner.clean(table.x, ColumnSpec(**stated), naming).map(repr).tolist()

    assert cleaned("") == cleaned(" ")
