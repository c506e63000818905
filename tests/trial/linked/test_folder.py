"""Linked tables are checked as they are read, and written back as they were stored."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pybridge
from pybridge.table.labels import matcher
from pybridge.trial.linked.draft.structure import draft_structure
from pybridge.trial.linked.fresh_ids import FreshIds
from pybridge.trial.linked.layouts import restored
from pybridge.trial.linked.simulated import simulated_trial

ADAM = simulated_trial(60, seed=1)
SPEC = draft_structure(ADAM, None, None, {}).keys
IDS = ["USUBJID", "SUBJID"]


def written_back(folder, out, spec=SPEC):
    trial = pybridge.read_linked(folder, spec)
    tables = {
        name: restored(trial.tables[name], x, len(trial)) for name, x in trial.layouts.items()
    }
    pybridge.write_tables(tables, out, trial.sources)
    return tables


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".json", ".xpt", ".rda", ".sav"])
def test_a_folder_comes_back_the_same_but_for_its_ids(suffix, tmp_path):
    (real := tmp_path / "real").mkdir()
    names = ["adsl", "adae", "adtte"]
    for name in names:
        pybridge.write_table(ADAM[name], real / f"{name.upper()}{suffix}")
    written_back(real, tmp_path / "out", SPEC | {"tables": {n: SPEC["tables"][n] for n in names}})
    for path in real.iterdir():
        before, after = (pybridge.read_table(x / path.name) for x in (real, tmp_path / "out"))
        assert not set(before.USUBJID) & set(after.USUBJID)
        assert list(before) == list(after) and before.attrs == after.attrs
        rest = [name for name in before if name not in IDS]
        pd.testing.assert_frame_equal(before[rest], after[rest])


def test_data_frames_keep_their_types():
    people = pd.DataFrame(
        {
            "id": np.arange(12, dtype=np.int32),
            "arm": pd.Categorical(["b", "a"] * 6, ["b", "a"], ordered=True),
            "visit": ["  Week 2", "", "Week 12"] * 4,
            "old": [True, False] * 6,
            "n": pd.array([1, None, 3] * 4, "Int16"),
            "dose": np.float32([0.5, 1.5] * 6),
            "born": ["31/01/2020", "01/02/2020"] * 6,
            "at": ["08:30", "09:15"] * 6,
            "seen": pd.to_datetime(["2020-01-01 10:00"] * 12).tz_localize("Europe/Oslo"),
        }
    )
    spec = {"id": "id", "arm": "arm", "tables": {"dm": {"kind": "people"}}}
    trial = pybridge.LinkedTrial({"dm": people}, spec)
    back = restored(trial.people, trial.layouts["dm"], len(trial))
    pd.testing.assert_frame_equal(back, people.assign(id=people.id + 101))


def test_a_text_file_keeps_its_spelling(tmp_path):
    (tmp_path / "in").mkdir()
    rows = [f"{k};{'ab'[k % 2]};{'NA' if k % 3 else '70,5'};{k + 13}.01.2020" for k in range(1, 9)]
    (tmp_path / "in" / "dm.csv").write_text("\n".join(["Id;arm;kg;day", *rows]) + "\n")
    spec = {"id": "id", "arm": "arm", "tables": {"dm": {"kind": "people"}}}
    written_back(tmp_path / "in", tmp_path / "out", spec)
    assert (tmp_path / "out" / "dm.csv").read_text().split() == ["Id;arm;kg;day"] + [
        f"1{row}" for row in rows
    ]


def test_a_transport_file_keeps_its_names_labels_and_formats(tmp_path):
    (tmp_path / "in").mkdir()
    table = pd.DataFrame({"ID": list("abcd"), "ARM": list("xyxy"), "KG": 1.5, "DAY": 20_000.0})
    forms = {"KG": "8.1", "DAY": "YYMMDD10."}
    path = tmp_path / "in" / "subjects.xpt"
    pyreadstat.write_xport(table, path, "Everybody", {"KG": "Weight"}, "ADSL", 5, forms)
    stored = pyreadstat.read_xport(path)[1].original_variable_types
    spec = {"id": "ID", "arm": "ARM", "tables": {"subjects": {"kind": "people"}}}
    written_back(path.parent, tmp_path / "out", spec)
    path = tmp_path / "out" / path.name
    about = pyreadstat.read_xport(path)[1]
    assert about.file_label == "Everybody"
    assert [about.original_variable_types[name] for name in forms] == [*map(stored.get, forms)]
    assert stored["DAY"].startswith("YYMMDD10")
    with pd.read_sas(path, iterator=True) as file:  # a reader that shares no code with the writer
        assert file.member_info["set_name"] == "ADSL"
        assert (file.fields[2]["label"], file.read().DAY[0]) == (b"Weight", 20_000)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**17), 10**17), min_size=1)
    | st.lists(st.from_regex(r"(?i)(syn)?[12]?-?[0-9]{1,3}", fullmatch=True), min_size=1)
)
def test_fresh_ids_equal_no_real_one(real):
    fresh = FreshIds.unlike(real).issued(np.arange(150), 150)
    assert fresh.is_unique
    assert all(found is None for found in map(matcher(real), fresh))


def changed(name, change):
    return ADAM | {name: change(ADAM[name].copy())}


def again(table, **values):
    return pd.concat([table, table.iloc[[3]].assign(**values)], ignore_index=True)


def other_arm(table):
    table.loc[2, "TRTP"] = next(arm for arm in table.TRTP if arm != table.TRTP[2])
    return table


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (changed("adae", lambda t: again(t, USUBJID="X-1")), "adae.*'X-1' in row.*no such person"),
        (changed("adae", lambda t: again(t, USUBJID="")), "adae.*'USUBJID' is empty in row"),
        (changed("adsl", again), "adsl.*another row, in row 60"),
        (changed("adae", again), "adae.*another row with the same 'AESEQ'"),
        (changed("adlb", lambda t: again(t, AVAL=1.0)), "adlb.*with the same 'PARAMCD'"),
        (changed("adtte", lambda t: again(t, AVAL=1.0)), "adtte.*with the same 'PARAMCD'"),
        (changed("adqs", other_arm), "adqs.*'TRTP' has .* in row 2, .*must agree on the arm"),
    ],
)
def test_broken_keys_are_refused_with_a_spec_and_by_init(tables, message):
    with pytest.raises(pybridge.InputError, match=message):
        pybridge.LinkedTrial(tables, SPEC)
    with pytest.raises(pybridge.InputError, match=message):
        pybridge.init(tables)


def test_an_id_is_found_where_a_spreadsheet_made_it_a_number():
    people = pd.DataFrame({"id": ["007", "012"], "arm": [0, 1]})
    kinds = {"dm": {"kind": "people"}, "ae": {"kind": "events", "id": "patient"}}
    tables = {"dm": people, "ae": pd.DataFrame({"patient": [12, 12, 7]})}
    trial = pybridge.LinkedTrial(tables, {"id": "id", "arm": "arm", "tables": kinds})
    assert trial.tables["ae"].id.tolist() == [1, 1, 0]


def test_people_without_an_arm_go_with_their_rows():
    tables = changed("adsl", lambda t: t.assign(TRT01P=t.TRT01P.mask(t.index == 0)))
    trial = pybridge.LinkedTrial(tables, SPEC)
    assert len(trial) == 59 and len(trial.tables["adtte"]) == 2 * 59
    assert "left out 1 person without an arm" in str(trial)


def test_a_folder_is_written_whole_or_not_at_all_and_never_over_its_input(tmp_path):
    bad = pd.DataFrame({"no such name": [1]})
    bad.attrs["file"] = "bad.xpt"
    with pytest.raises(pybridge.InputError, match="cannot have a column"):
        pybridge.write_tables({"adsl": ADAM["adsl"], "bad": bad}, tmp_path / "out")
    assert not list(tmp_path.iterdir())
    bad.attrs["file"] = "../bad.csv"
    with pytest.raises(pybridge.InputError, match="cannot be the name of a file"):
        pybridge.write_tables({"bad": bad}, tmp_path / "out")
    pybridge.write_tables(ADAM, tmp_path)
    with pytest.raises(pybridge.InputError, match="is an input"):
        written_back(tmp_path, tmp_path)


def test_a_column_that_is_left_empty_gets_none_of_its_real_values(tmp_path):
    (real := tmp_path / "real").mkdir()
    people = {"id": range(12), "arm": ["a", "b"] * 6, "nurse": ["JKL", "JKL", "MNO"] * 4}
    pybridge.write_table(pd.DataFrame(people), real / "dm.csv")
    unread = {"kind": "people", "empty": ["nurse"], "columns": {"nurse": {"type": "date"}}}
    spec = {"id": "id", "arm": "arm", "tables": {"dm": unread}}
    written_back(real, tmp_path / "out", spec)
    assert "JKL" not in (tmp_path / "out" / "dm.csv").read_text()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (changed("adsl", lambda t: t[:0]), "^Table 'adsl': It has no rows, and must have one"),
        (changed("adae", lambda t: t[:0]), "^Table 'adae': It has no rows, but .*'AEDECOD'"),
        (
            changed("adtte", lambda t: t.assign(AVAL=t.AVAL.mask(t.index == 7, -4))),
            "^Table 'adtte': Column 'AVAL' has '-4' in row 7, but a time to an event cannot",
        ),
    ],
)
def test_a_table_without_its_rows_or_with_a_negative_time_is_refused(tables, message):
    with pytest.raises(pybridge.InputError, match=message):
        pybridge.LinkedTrial(tables, SPEC)
