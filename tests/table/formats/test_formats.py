"""What each format stores in a way of its own, and files that unpack large."""

import csv
import gzip
import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pybridge import InputError, Trial, init, read_trial, write_table
from pybridge.table.formats.formula_guard import guarded, unguarded
from pybridge.trial.files import read_table
from pybridge.trial.spec_parsing import parse_spec

SPEC = parse_spec({"arm": "arm", "baseline": ["x"]})
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize(
    ("suffix", "form", "number", "expected"),
    [
        ("dta", "%tdDD/NN/CCYY", 21916, "2020-01-02"),
        ("dta", "%dM_d,_CY", -1, "1959-12-31"),
        ("dta", "%-td", 2936549, "9999-12-31"),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 1893459600000, "2020-01-01 01:00"),
        ("dta", "%tC", 1893459627000, "2020-01-01 01:00"),
        ("dta", "%tm", 722, "2020-03-01"),
        ("dta", "%tq", 241, "2020-04-01"),
        ("dta", "%tw", 3121, "2020-01-08"),
        ("dta", "%tcHH:MM", 30600000, "08:30:00"),
        ("dta", "%9.0g", 21916, "21916"),
        ("xpt", "YYMMDDN8.", 21916, "2020-01-02"),
        ("xpt", "E8601DA10.", 2936549, "9999-12-31"),
        ("xpt", "E8601DT19.", 1893459600, "2020-01-01 01:00"),
        ("xpt", "TIME5.", 30600, "08:30:00"),
        ("xpt", "BEST12.", 21916, "21916"),
        ("sav", "EDATE10", 13797302400, "2020-01-02"),
        ("sav", "TIME5", 30600, "08:30:00"),
    ],
)
def test_a_display_format_shows_what_a_number_is(suffix, form, number, expected, tmp_path):
    frame = pd.DataFrame({"x": [number, np.nan], "y": 1.0})
    WRITERS[suffix](frame, tmp_path / f"t.{suffix}", variable_format={"x": form})
    cells = read_table(tmp_path / f"t.{suffix}").x
    assert expected in str(cells[0])
    assert pd.isna(cells[1])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "xpt", "dta", "sav", "rds"])
def test_far_dates_and_moments_are_written(suffix, tmp_path):
    days = np.array(["9999-12-31", "NaT", "2020-01-02"], "M8[s]")
    frame = pd.DataFrame({"n": [1.0, 2, 3], "day": days, "moment": days + np.timedelta64(61, "s")})
    write_table(frame, tmp_path / f"t.{suffix}")
    assert read_table(tmp_path / f"t.{suffix}").equals(frame)


def test_a_missing_code_is_found_in_single_precision(tmp_path):
    weight = np.r_[999.9, np.linspace(50, 90, 39).round(1)].astype("float32")
    pd.DataFrame({"arm": [0, 1] * 20, "x": weight}).to_stata(tmp_path / "t.dta", write_index=False)
    stated = parse_spec({"arm": "arm", "baseline": ["x"], "missing_codes": [999.9]})
    for trial in (read_trial(tmp_path / "t.dta", stated), init(tmp_path / "t.dta", "arm").trial):
        assert trial.to_frame().x.mean() == pytest.approx(70)


def test_binary_strings_are_text_and_unnamed_columns_stop_nothing(tmp_path):
    columns = {"x": [b"M", "é".encode()], "hash": [b"\xff", b"\xfe"], "tags": [["a"], []]}
    columns["far"] = pa.array([4_000_000, 1], pa.date32())
    pq.write_table(pa.table({"arm": [0, 1], **columns}), tmp_path / "t.parquet")
    assert list(read_trial(tmp_path / "t.parquet", SPEC).to_frame().x) == ["M", "é"]
    assert set(init(tmp_path / "t.parquet", "arm").left_out) >= {"hash", "tags", "far"}


def test_a_far_date_as_spark_saves_it(tmp_path):
    table = pa.table({"x": np.array(["9999-12-31"], "M8[ms]")})
    old = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, tmp_path / "t.parquet", **old)
    assert read_table(tmp_path / "t.parquet").x[0].year == 9999


def workbook(path, rows, change=(b"", b"")):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            part = part.replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
            archive.writestr(name, part.replace(*change))
    return path


def test_a_formula_needs_its_saved_value(tmp_path):
    path, rows = tmp_path / "t.xlsx", [["arm", "x", "y"], [0, 2.5, 1], [1, "=1+4", 2], [1, 7, 3]]
    for change in ((b"", b""), (b"<v />", b"<v>0</v>")):
        with pytest.raises(InputError, match=r"no saved value \(cell B3\)"):
            read_trial(workbook(path, rows, change), SPEC)
    assert len(read_trial(path, parse_spec({"arm": "arm", "baseline": ["y"]}))) == 3
    assert read_table(workbook(path, rows, (b"<v />", b"<v>5</v>"))).x[1] == 5
    assert np.isnan(read_table(workbook(path, rows, (b'r="B3"', b'r="B3" t="str"'))).x[1])


def test_numbers_typed_as_text_beside_stored_ones(tmp_path):
    rows = [["arm", "x", "y", "z"], [0, "268.399", "59,9", 1.125], [1, "58.457", "60,2", 0.5]]
    path, keys = workbook(tmp_path / "t.xlsx", rows), {"arm": "arm", "baseline": ["x", "y", "z"]}
    with pytest.raises(InputError, match="decimals or thousands"):
        read_trial(path, parse_spec(keys))
    trial = read_trial(path, parse_spec(keys | {"file": {"decimal": ","}}))
    assert trial.values[0, :3].tolist() == [268399, 59.9, 1.125]


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "t.xlsx", [["arm", "x"], [0, 1], [1, 2]]))
    book.copy_worksheet(book.active)["B2"] = 9
    book["Sheet"].sheet_state, book.active = "hidden", 1
    book["Sheet Copy"]["XFD2"].number_format = "0.0"
    book.save(tmp_path / "t.xlsx")
    assert init(tmp_path / "t.xlsx", "arm").trial.to_frame().x[0] == 9
    assert init(tmp_path / "t.xlsx", "arm", sheet="Sheet").trial.to_frame().x[0] == 1


RUN = ["=1+1", "+1+1", "-2*3", "@SUM(A1)", "-cmd|' /C calc'!A0", " =A1", "+A1", "＝1", "'=1+1"]
ORDINARY = ["++", "-ve", "+ve", "-", "+/-", "-5", "-1.5e-3", "+2", "-1 to 0", "a=b", "'t Hof", "3+"]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_a_formula_stays_text_in_a_text_file(suffix, tmp_path):
    frame = pd.DataFrame({"=x": [*RUN, *ORDINARY, "a;=1+1"], "arm": 0})
    write_table(frame, path := tmp_path / f"t.{suffix}")
    with path.open(encoding="utf-8", newline="") as file:
        cells = [row[0] for row in csv.reader(file, delimiter="," if suffix == "csv" else "\t")]
    assert cells == ["'=x", *(f"'{text}" for text in RUN), *ORDINARY, "a;'=1+1"]
    assert list(read_table(path)["=x"]) == [text.strip() for text in frame["=x"]]


@settings(max_examples=300)
@given(st.text("'=+-@;\t aA1(", max_size=8))
def test_the_guard_comes_off_again(text):
    assert unguarded(guarded(text)) == text
    assert not any(part.lstrip(" ").startswith(("=", "@")) for part in guarded(text).split(";"))


@pytest.mark.parametrize(
    ("suffix", "names"),
    [
        *(("sav", [name]) for name in ("ALL", "by", "Ne", "with", "dose.", "é" * 33, "_x")),
        ("zsav", ["age", "AGE"]),
        ("xpt", ["age", "AGE"]),
        ("xpt", ["_N_"]),
        *(("dta", [name]) for name in ("if", "long", "str9", "_n")),
    ],
)
def test_a_name_that_the_program_forbids_is_refused(suffix, names, tmp_path):
    with pytest.raises(InputError, match=f"cannot have .*'{names[0]}'"):
        write_table(pd.DataFrame({name: [1.0] for name in names}), tmp_path / f"t.{suffix}")
    allowed = pd.DataFrame({"allergy": [1.0], "in_bed": [2.0]})
    write_table(allowed, tmp_path / f"t.{suffix}")
    assert read_table(tmp_path / f"t.{suffix}").equals(allowed)


def test_a_small_file_that_unpacks_large_is_refused_unread(tmp_path):
    note = pa.DictionaryArray.from_arrays(np.zeros(300_000, "int32"), ["x" * 10_000])
    pq.write_table(pa.table({"x": note}), tmp_path / "t.parquet", store_schema=False)
    start = b"X\n" + struct.pack(">5i", 2, 0x40300, 0x20300, 14, 400_000_000)
    (tmp_path / "t.rds").write_bytes(gzip.compress(start + bytes(1000)))
    for name in ("t.parquet", "t.rds"):
        with pytest.raises(InputError, match="Unpacked, it has 3,"):
            read_table(tmp_path / name)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "zsav", "rds"])
def test_a_table_that_the_memory_cannot_hold_is_refused(suffix, tmp_path, monkeypatch):
    frame = pd.DataFrame(np.zeros((12_000, 50))).add_prefix("x")
    write_table(frame, tmp_path / f"t.{suffix}")
    monkeypatch.setattr("pybridge.base.resources.available_memory", lambda: (10**7, "here"))
    with pytest.raises(InputError, match=r"needs about .* of memory"):
        read_table(tmp_path / f"t.{suffix}")


def test_somebody_with_only_derived_rows_is_a_dropout():
    frame = pd.DataFrame({"id": np.repeat(range(12), 2), "week": [4, 8] * 12, "y": range(24)})
    frame = frame.assign(arm=frame.id % 2, x=frame.id**2, DTYPE=np.where(frame.y < 3, "BOCF", ""))
    keys = {"id": "id", "arm": "arm", "baseline": ["x"], "visits": ["y"], "long": {"visit": "week"}}
    trial = Trial(frame, **keys, filter={"DTYPE": ""})
    expected = [[0, 0, np.nan, np.nan], [1, 1, np.nan, 3], [4, 0, 4, 5]]
    np.testing.assert_array_equal(trial.values[:3], expected)


@pytest.mark.parametrize("mark", ["BLOCF", "AVERAGE", "MI", "worst case"])
@pytest.mark.parametrize("blank", ["", "NA"])
def test_any_dtype_marks_a_derived_row(mark, blank, tmp_path):
    frame = pd.DataFrame({"arm": [0, 1] * 6, "x": np.arange(12) ** 2, "DTYPE": blank})
    frame.loc[9:, "DTYPE"] = mark
    frame.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=f"'{mark}' in row 11 .* derived"):
        read_trial(tmp_path / "t.csv", SPEC)
    assert len(init(tmp_path / "t.csv", "arm").trial) == 9
    assert len(Trial(frame.rename(columns=str.lower), SPEC)) == 12  # such as a type of diabetes
