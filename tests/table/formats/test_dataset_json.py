"""Dataset-JSON 1.1, against a file written from its specification."""

import json

import pandas as pd
import pytest

import pybridge
from pybridge.table.spec import FileOptions
from pybridge.trial.linked.folder import read_file


def column(name, kind, **more):
    return {
        "itemOID": f"IT.AE.{name}",
        "name": name,
        "label": name.title(),
        "dataType": kind,
    } | more


ABOUT = {
    "datasetJSONCreationDateTime": "2024-01-02T03:04:05",
    "datasetJSONVersion": "1.1.0",
    "studyOID": "ST.1",
    "itemGroupOID": "IG.AE",
    "records": 2,
    "name": "ADAE",
    "label": "Adverse events",
    "columns": [
        column("ID", "string", length=4, keySequence=1),
        column("AGE", "integer"),
        column("BMI", "decimal", targetDataType="decimal"),
        column("DOSE", "double", displayFormat="8.1"),
        column("FATAL", "boolean"),
        column("STDTC", "date"),
        column("STDT", "date", targetDataType="integer", displayFormat="E8601DA."),
        column("STDTM", "datetime", targetDataType="integer"),
        column("STTM", "time", targetDataType="integer"),
    ],
}
ROWS = [
    [
        "é1",
        64,
        "30.8983333232059",
        2.5,
        True,
        "2014-01",
        "2014-01-02",
        "2014-01-02T08:30:00",
        "08:30:00",
    ],
    ["", None, None, None, None, "", None, None, None],
]


def saved(path, about=ABOUT, rows=ROWS):
    lines = [about, *rows] if path.suffix == ".ndjson" else [about | {"rows": rows}]
    path.write_text("".join(json.dumps(line) + "\r\n" for line in lines), encoding="utf-8")
    return path


@pytest.mark.parametrize("suffix", [".json", ".ndjson"])
def test_every_type_is_read_and_written_back(suffix, tmp_path):
    table = read_file(saved(tmp_path / f"in{suffix}"), FileOptions())
    first = table.iloc[0]
    assert (first.BMI, first.STDTC) == (30.8983333232059, "2014-01")
    assert first.STDT + first.STTM == first.STDTM == pd.Timestamp("2014-01-02 08:30")
    pybridge.write_table(table, tmp_path / f"out{suffix}")
    about, *rows = map(json.loads, (tmp_path / f"out{suffix}").read_text("utf-8").splitlines())
    assert (rows or about.pop("rows")) == ROWS
    assert list(about) == list(ABOUT)
    assert about | {"datasetJSONCreationDateTime": "2024-01-02T03:04:05"} == ABOUT


def test_any_table_gets_the_required_metadata(tmp_path):
    table = pd.DataFrame({"n": [1], "day": pd.to_datetime(["2020-02-29"]), "arm": ["a"]})
    pybridge.write_table(table, tmp_path / "dm.json")
    content = json.loads((tmp_path / "dm.json").read_text())
    assert (content["name"], content["records"], content["label"]) == ("DM", 1, "")
    assert [c["dataType"] for c in content["columns"]] == ["integer", "date", "string"]
    assert content["rows"] == [[1, "2020-02-29", "a"]]


@pytest.mark.parametrize(
    ("about", "rows", "message"),
    [
        (ABOUT | {"datasetJSONVersion": "1.0.0"}, ROWS, "is Dataset-JSON 1.0.0"),
        ({}, ROWS, "no datasetJSONVersion"),
        (ABOUT, ROWS[:1], "`records` says 2"),
        (ABOUT, [ROWS[0], ROWS[1][1:]], "Row 2 does not have 9 values"),
        (ABOUT, [ROWS[0], ["", "old", *ROWS[1][2:]]], "'AGE' has 'old' in row 2"),
    ],
)
def test_a_bad_file_is_refused(about, rows, message, tmp_path):
    with pytest.raises(pybridge.InputError, match=message):
        pybridge.read_table(saved(tmp_path / "in.json", about, rows))
