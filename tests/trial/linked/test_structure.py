"""The kinds and keys that a draft finds."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.trial.linked.draft.structure import draft_structure
from pybridge.trial.linked.simulated import simulated_trial
from pybridge.trial.linked.spec import as_linked_spec


def drafted(tables, arm=None, id=None):
    return draft_structure(tables, arm, id, {}).keys


def test_adam_needs_no_hint():
    keys = drafted(simulated_trial(80))
    assert (keys["id"], keys["arm"], keys["control"]) == ("USUBJID", "TRT01P", "Placebo")
    assert (keys["tables"]["adsl"]["start"], keys["tables"]["adsl"]["end"]) == ("TRTSDT", "EOSDT")
    kinds = {name: table["kind"] for name, table in keys["tables"].items()}
    assert list(map(kinds.get, ["adsl", "adqs", "adlb", "adae", "adtte"])) == (
        ["people", "measures", "measures", "events", "times"]
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_kinds_are_found_under_names_that_say_nothing(seed):
    tables = simulated_trial(100, seed, adam=False)
    del tables["endpoints"]
    columns = dict.fromkeys(column for table in tables.values() for column in table)
    name = {column: f"c{chr(97 + k)}" for k, column in enumerate(columns)}
    found = drafted({n: t.rename(columns=name) for n, t in tables.items()}, name["treatment"])
    assert found["id"] == name["patient"]
    people, labs, events = (found["tables"][n] for n in ("patients", "labs", "adverse_events"))
    assert (people["start"], people["end"]) == (name["randomized"], name["last_contact"])
    assert (labs["kind"], labs["parameter"]) == ("measures", name["test"])
    assert (labs["visit"], labs["values"]) == (name["week"], [name["result"]])
    assert events["terms"] == [name["body_system"], name["term"]]
    assert (events["start"], events["end"]) == (name["onset"], name["resolved"])


@pytest.mark.parametrize("people", [1, 15])
def test_an_endpoint_of_a_subgroup_leaves_a_table_of_times_one(people):
    tables = simulated_trial(100, adam=False)
    times = tables["endpoints"]
    further = times[times.endpoint == "Death"][:people].assign(endpoint="Duration of response")
    keys = drafted(tables | {"endpoints": pd.concat([times, further])})["tables"]["endpoints"]
    assert [keys[x] for x in ("kind", "parameter", "time", "event")] == (
        ["times", "endpoint", "days", "event"]
    )


def test_numbered_events_with_a_day_and_a_status_are_no_endpoints():
    tables, rng = simulated_trial(100, adam=False), np.random.default_rng(1)
    rows = tables["adverse_events"][["patient", "term"]]
    rows = rows.assign(number=rows.groupby("patient").cumcount() + 1)
    rows = rows.assign(days=rng.integers(1, 99, len(rows)), status=rng.integers(0, 2, len(rows)))
    assert drafted(tables | {"falls": rows})["tables"]["falls"]["kind"] == "events"


def test_start_stop_rows_alone_give_a_people_table():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"id": np.repeat(np.arange(40), rng.integers(1, 4, 40))})
    rows["b"] = rows.assign(gap=rng.integers(1, 99, len(rows))).groupby("id").gap.cumsum()
    rows["a"] = rows.groupby("id").b.shift(fill_value=0)
    rows = rows.assign(flag=rows.id.duplicated(keep="last") * 1, rx=rows.id % 2, sex=rows.id % 3)
    tables = drafted({"rows": rows})["tables"]
    assert tables["people"]["from_table"] == "rows"
    assert [tables["rows"][key] for key in ("start", "end", "event")] == ["a", "b", "flag"]


@pytest.mark.parametrize("adam", [True, False])
def test_the_drafts_text_is_its_spec(adam):
    draft = pybridge.init(simulated_trial(60, adam=adam))
    assert as_linked_spec(tomllib.loads(draft.text)) == draft.spec


def test_files_that_are_no_tables_of_people_are_left_out(tmp_path):
    tables = simulated_trial(60, adam=False)
    sites = pd.DataFrame({"site": ["Oslo", "Lyon"], "beds": [100, 200]})
    pybridge.write_tables({"patients": tables["patients"], "sites": sites}, tmp_path)
    (tmp_path / "define.json").write_text("{}")
    (tmp_path / "README.txt").write_text("Exported on Monday.\nAsk, if in doubt, the office.\n")
    draft = pybridge.init(tmp_path)
    assert list(draft.spec.tables) == ["patients"]
    assert {"sites", "define.json"} <= set(draft.left_out)


def test_a_second_table_of_people_needs_no_arm():
    tables = simulated_trial(60, adam=False)
    ends = tables["patients"][["patient", "status"]].iloc[5:]
    keys = drafted({"patients": tables["patients"].drop(columns="status"), "ends": ends})
    assert keys["tables"]["ends"]["kind"] == "people"
    assert keys["tables"]["ends"]["modelled"] == ["status"]


def test_free_text_by_visit_and_a_column_made_from_an_identifier_are_stated_as_empty():
    tables = simulated_trial(100, adam=False)
    labs = tables["labs"].assign(pt=lambda x: x.patient)
    labs["barcode"] = labs.pt.astype(str) + "-" + labs.week.astype(str)
    comments = labs[["patient", "week"]].drop_duplicates()
    comments["text"] = [f"said {k} words" for k in range(len(comments))]
    draft = pybridge.init({"patients": tables["patients"], "labs": labs, "comments": comments})
    assert set(draft.left_out) == {"labs.pt", "labs.barcode", "comments.text"}
    result = pybridge.evaluate(draft.trial, pybridge.generate(draft.trial, seed=1))
    assert "unfilled" not in [finding.kind for finding in result.verdict.fidelity.findings]


@pytest.mark.parametrize(("adam", "people"), [(True, "adsl"), (False, "patients")])
def test_no_other_table_stands_in_for_an_empty_table_of_people(adam, people):
    tables = simulated_trial(60, adam=adam)
    if not adam:
        arms = tables[people].set_index("patient").treatment
        tables["labs"]["treatment"] = tables["labs"].patient.map(arms)
    with pytest.raises(pybridge.InputError, match=f"'{people}' has no rows"):
        pybridge.init(tables | {people: tables[people][:0]})


def test_one_negative_time_is_named_and_does_not_change_the_kind_of_table():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(100), "arm": np.arange(100) % 2})
    times = pd.DataFrame({"id": np.arange(200) // 2, "endpoint": ["death", "relapse"] * 100})
    times = times.assign(time=rng.integers(1, 900, 200), status=rng.integers(2, size=200))
    times.loc[5, "time"] = -12
    with pytest.raises(pybridge.InputError, match=r"'-12' in row 5.*cannot be negative"):
        pybridge.init({"people": people, "times": times})
