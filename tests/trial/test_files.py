"""Every format in and out, and files as people save them."""

import shlex

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from pybridge import InputError, Trial, read_trial, write_table
from pybridge.base.documents import to_json
from pybridge.trial.align import align
from pybridge.trial.decode import decode
from pybridge.trial.files import read_like, read_table
from pybridge.trial.spec_parsing import parse_spec

KEYS = {"id": "id", "arm": "arm", "baseline": ["site", "start", "wt"], "outcome": "sev"}
SPEC = parse_spec(KEYS)
CLEAN = """id,arm,site,start,wt,sev
1,0,006,2020-01-25,70.5,None
2,1,010,,81.25,Größe
3,0,006,2021-11-02,,=1+1
4,1,999,1958-03-04,0,
"""


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def clean(saved):
    return read_trial(saved(CLEAN, "clean.csv"), SPEC)


def same(one, other):
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "Trial 12, final export\n\n" + CLEAN.replace("\n3", "\n,,,,,\n  \n3") + "\n\n",
        "People,,Baseline,,,\n" + CLEAN,
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("006", '"006"').replace(",", ", "),
        CLEAN.replace("id,arm", "ID ,Arm"),
        CLEAN.replace("\n", "\nrow,").removesuffix("row,"),
    ],
)
def test_as_saved_gives_the_clean_result(saved, clean, text):
    same(read_trial(saved(text), SPEC), clean)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "t.csv", "is empty"),
        (CLEAN[:25], "t.csv", "no rows"),
        (CLEAN.replace("70.5", "70,5"), "t.csv", "Row 2 has 7 cells where the header has 6"),
        (CLEAN.replace("None", '"None'), "t.csv", "never closed"),
        (CLEAN + "Total,2,,,151.75,\n", "t.csv", "Row 6 is a row of totals"),
        (CLEAN.replace("wt,", "site,"), "t.csv", "2 columns are called 'site'"),
        (CLEAN.encode("cp1252"), "t.csv", 'encoding = "cp1252"'),
        (CLEAN, "t.xls", "Save it as one of these"),
        *((CLEAN, f"t.{x}", "damaged") for x in ("xlsx", "parquet", "xpt", "sas7bdat", "rds")),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(saved, content, name, cause):
    with pytest.raises(InputError, match=f"(?s){name}.*{cause}"):
        read_trial(saved(content, name), SPEC)


@pytest.mark.parametrize(
    "suffix", ["csv", "tsv", "xlsx", "parquet", "xpt", "dta", "sav", "zsav", "rds", "rda"]
)
def test_each_format_gives_back_what_was_written(clean, tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_table(clean.to_frame(), path)
    back = read_trial(path, SPEC)
    same(back, clean)
    assert back.schema.variables[back.schema.arm].levels == (0, 1)
    assert back.values[3, back.schema.index("wt")] == 0


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "rds"])
def test_odd_names_come_back_unchanged(tmp_path, suffix):
    names = ["week 4", 'a"b', "1st", "Größe", "=x"]
    frame = pd.DataFrame({name: ['say "a,b"', "c\nd"] for name in names}).assign(arm=[0, 1])
    write_table(Trial(frame, arm="arm", baseline=names).to_frame(), tmp_path / f"t.{suffix}")
    assert (read_table(tmp_path / f"t.{suffix}") == frame).all(axis=None)


def test_a_failed_write_leaves_nothing_and_no_input_is_replaced(clean, tmp_path):
    table = clean.to_frame().rename(columns={"wt": "week 4"})
    for name, cause in (("o.dta", "'week 4'"), ("o.doc", "must end in"), ("clean.csv", "an input")):
        with pytest.raises(InputError, match=cause):
            write_table(table, tmp_path / name, clean.sources)
    assert [path.name for path in tmp_path.iterdir()] == ["clean.csv"]


def test_windows_text_and_tables_like_it(saved, clean, tmp_path):
    spec = parse_spec(KEYS | {"file": {"encoding": "cp1252", "decimal": ","}})
    source = saved(CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"))
    real = read_trial(source, spec)
    same(real, clean)
    write_table(decode(real.schema, real.values), tmp_path / "synthetic.csv")
    for table in (read_like(source, real, False), read_like(tmp_path / "synthetic.csv", real)):
        np.testing.assert_array_equal(align(real, table)[1].values, real.values)
    with pytest.raises(InputError, match=r"not UTF-8 in row 3\. Save the file as UTF-8"):
        align(real, read_like(source, real))


def test_windows_text_in_a_transport_file(clean, tmp_path):
    path = tmp_path / "t.xpt"
    write_table(clean.to_frame(), path)
    path.write_bytes(path.read_bytes().replace("Größe".encode(), "Größe  ".encode("cp1252")))
    with pytest.raises(InputError, match="encoding"):
        read_trial(path, SPEC)
    same(read_trial(path, parse_spec(KEYS | {"file": {"encoding": "cp1252"}})), clean)


def test_a_formula_stays_text_in_a_workbook(clean, tmp_path):
    write_table(clean.to_frame(), tmp_path / "t.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "t.xlsx").active["F4"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_the_sheet_is_found_or_asked_for(clean, tmp_path):
    path = tmp_path / "t.xlsx"
    write_table(clean.to_frame(), path)
    book = openpyxl.load_workbook(path)
    book["data"].insert_rows(1, 2)
    book["data"]["A1"] = "A title"
    book.create_sheet("notes", 0)["A1"] = "Read me"
    book.save(path)
    same(read_trial(path, SPEC), clean)
    book.copy_worksheet(book["data"])
    book.save(path)
    with pytest.raises(InputError, match="'data', 'data Copy'"):
        read_trial(path, SPEC)
    same(read_trial(path, parse_spec(KEYS | {"file": {"sheet": "data"}})), clean)


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_and_variable_labels_are_kept(tmp_path, suffix):
    read, write = (getattr(pyreadstat, f"{verb}_{suffix}") for verb in ("read", "write"))
    frame = pd.DataFrame({"arm": [2, 3] * 3, "race": [1, 1, 1, 5, 5, 77], "ill": [1, 2, 2] * 2})
    labels = {
        "arm": {2: "drug", 3: "dummy"},
        "race": {1: "b", 5: "a", 77: "rare"},
        "ill": {1: "yes", 2: "no"},
    }
    path, out = tmp_path / f"t.{suffix}", tmp_path / f"out.{suffix}"
    write(frame, path, column_labels={"ill": "Fell ill"}, variable_value_labels=labels)
    keys = {"arm": "arm", "control": 3, "baseline": ["race"], "outcome": "ill"}
    trial = read_trial(path, parse_spec(keys))
    assert "Control: arm = dummy\nEvent: ill = yes (2 events)" in str(trial)
    write_table(trial.to_frame(), out)
    back, about = read(out)
    assert (back == frame).all(axis=None)
    assert (about.variable_value_labels, about.column_labels[2]) == (labels, "Fell ill")
    assert b"77" not in to_json(trial.schema.variables[0].keeping(np.array([0, 1])))
    coded = read_trial(path, parse_spec(keys | {"missing_codes": [77]}))
    assert coded.schema.variables[0].levels == ("b", "a")


def test_the_suggested_command_can_be_pasted_into_a_shell(tmp_path):
    data = tmp_path / "my trial.csv"
    data.write_text(CLEAN, encoding="utf-8")
    with pytest.raises(InputError) as refusal:
        read_trial(data)
    words = shlex.split(str(refusal.value).partition("draft one: ")[2])
    assert (words[2], words[-1]) == (str(data), str(data.with_suffix(".toml")))
