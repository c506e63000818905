"""Dates without separators, times of day, and codes that look like numbers."""

from datetime import time

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge import InputError, Trial
from pybridge.trial.align import align
from pybridge.trial.files import read_like

DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(40) * 9, "D")
MINUTES = 400 + np.arange(40) * 13
TIMES = [f"{m // 60:02}:{m % 60:02}" for m in MINUTES]


@pytest.mark.parametrize("form", ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m%d%H%M"])
@pytest.mark.parametrize("stated", [{}, {"type": "date"}])
def test_dates_without_separators(column, form, stated):
    cells = list(DAYS.strftime(form))
    trial, back = column([*cells, ""], stated=stated)
    assert trial.values[:2, 0].tolist() == [18628, 18637]
    assert [str(cell) for cell in back[:-1]] == cells
    np.testing.assert_array_equal(align(trial, trial.to_frame())[1].values, trial.values)


def test_a_slip_among_such_dates_is_refused_and_large_numbers_stay_numbers(column):
    with pytest.raises(InputError, match="'20210231' in row 42, where a date"):
        column([*DAYS.strftime("%Y%m%d"), "20210231"])
    for numbers in (np.arange(40) * 7919 + 20_000_000, np.arange(40) * 10_000 + 1_012_000):
        assert column(numbers)[0].schema.variables[0].kind != "date"


def test_such_dates_are_read_beside_others_in_a_stated_format(column):
    cells, file = DAYS.strftime("%Y%m%d"), {"date_format": "%d/%m/%Y"}
    for stated in ({}, {"type": "date"}, {"type": "continuous", "min": 0}):
        assert column(cells, stated=stated, file=file)[0].values[0, 0] == 18628
    assert column(cells, stated={"type": "count"})[0].values[0, 0] == 20210101


def test_far_dates(column):
    assert column(["9999-12-31", "1500-03-01", "2020-01-01"])[0].values[0, 0] == 2932896
    assert column(["31/12/9999", "25/01/2020"])[0].values[0, 0] == 2932896
    assert column(["31/12/9999", "25/01/2020"], missing_codes=["9999-12-31"])[1][0] is None


@pytest.mark.parametrize(
    "cells",
    [
        TIMES,
        [f"{cell}:00" for cell in TIMES],
        [time.fromisoformat(cell).strftime("%I:%M %p").lstrip("0") for cell in TIMES],
        [time.fromisoformat(cell) for cell in TIMES],
        pd.to_timedelta(MINUTES, "min"),
        pd.to_datetime(TIMES, format="%H:%M"),
    ],
)
def test_times_of_day(cells):
    trial = Trial(pd.DataFrame({"arm": [0, 1] * 20, "x": cells}), arm="arm", baseline=["x"])
    assert (trial.values[:, 0].tolist(), list(trial.to_frame().x)) == (MINUTES.tolist(), TIMES)


def test_times_around_midnight_and_to_the_second(column):
    cells = ["23:30:05", "00:15:59", "22:00:00", "01:00:01"]
    trial, back = column(cells)
    assert (back, trial.values[:, 0].tolist()) == (cells, [1410.08, 1455.98, 1320, 1500.02])
    np.testing.assert_array_equal(align(trial, trial.to_frame())[1].values, trial.values)
    assert column(TIMES, stated={"type": "date"}, file={"date_format": "%H:%M"})[1] == TIMES
    with pytest.raises(InputError, match="'25:10' in row 42, where a time of day"):
        column([*TIMES, "25:10"])


@pytest.mark.parametrize(
    "labels",
    [
        ["008.45", "250.0", "250.00"],
        ["008.45", "250.00", "V58.61"],
        ["1:10", "1:20", "1:40", "1:80"],
        [f"{k:03}.{k % 3}" for k in range(30)] + ["250.0", "250.00"],
    ],
)
def test_codes_stay_labels(column, labels):
    assert column(labels * 3)[1] == labels * 3


def test_many_padded_numbers_need_their_type(column):
    cells = [f"{60 + 1.7 * k:05.1f}" for k in range(40)]
    with pytest.raises(InputError, match="a code or a padded number"):
        column(cells)
    assert column(cells, stated={"type": "continuous"})[1][:2] == [60, 61.7]


def test_from_a_draft_to_a_synthetic_file(tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "arm": [0, 1] * 60,
            "enrolled": rng.choice(DAYS.strftime("%Y%m%d"), 120),
            "icd": rng.choice(["008.45", "250.0", "250.00"], 120),
            "dosed": rng.choice(TIMES, 120),
        }
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    trial = pybridge.init(tmp_path / "t.csv", "arm").trial
    pybridge.write_table(pybridge.generate(trial, seed=1), tmp_path / "s.csv")
    made = pd.read_csv(tmp_path / "s.csv", dtype=str)
    assert pd.to_datetime(made.enrolled, format="%Y%m%d").between(DAYS[0], DAYS[-1]).all()
    assert made.dosed.str.fullmatch(r"\d\d:[0-5]\d").all()
    assert made.dosed.between(TIMES[0], TIMES[-1]).all()
    assert set(made.icd) == set(table.icd)
    assert align(trial, read_like(tmp_path / "s.csv", trial))[0] is trial
