"""The drafted analyses of linked tables, against pandas on the tables as they were given."""

import numpy as np
import pandas as pd
import pytest

from pybridge.base.errors import InputError
from pybridge.trial.linked.analyses import comparisons
from pybridge.trial.linked.draft.guess import draft_linked
from pybridge.trial.linked.simulated import simulated_trial
from pybridge.trial.linked.trial import LinkedTrial


def primary(trial, table):
    found = comparisons(trial.tables, trial.spec)
    return {x: x.frame(trial.tables, trial.spec) for x in found if x.primary and x.table == table}


def test_adam_gets_the_last_change_carried_forward_and_each_time_to_an_event():
    given = simulated_trial(150)
    trial, _ = draft_linked(given)
    (frame,) = primary(trial, "adqs").values()
    rows = given["adqs"].query("PARAMCD == 'TOTAL' and AVISITN == 24")
    assert frame.to_numpy().tolist() == rows[["CHG", "BASE"]].to_numpy().tolist()
    assert not primary(trial, "adlb")
    times = given["adtte"].assign(event=lambda rows: 1 - rows.CNSR).groupby("PARAMCD")
    for frame, (_, rows) in zip(primary(trial, "adtte").values(), times, strict=True):
        assert frame.to_numpy().tolist() == rows[["AVAL", "event"]].to_numpy().tolist()


def test_plain_tables_get_the_total_given_its_baseline_and_the_commonest_events():
    given = simulated_trial(150, adam=False)
    trial, _ = draft_linked(given)
    (frame,) = primary(trial, "questionnaire").values()
    totals = given["questionnaire"].query("item == 'TOTAL'")
    wide = totals.pivot(index="patient", columns="week", values="score")[[24, 0]].dropna()
    assert frame.dropna().to_numpy().tolist() == wide.to_numpy().tolist()
    people = given["adverse_events"].groupby("term").patient.nunique()
    counted = {
        x.label: frame.outcome.sum() for x, frame in primary(trial, "adverse_events").items()
    }
    assert counted.pop(None) == given["adverse_events"].patient.nunique()
    assert counted == people[people >= max(people.nlargest(10).min(), 6)].to_dict()


def intervals(**keys):
    people = pd.DataFrame({"id": [1, 2, 3], "arm": ["a", "b", "b"]})
    rows = [(1, 0, 5, 1), (1, 5, 9, 1), (1, 9, 20, 0), (2, 0, 30, 0)]
    stated = {"kind": "events", "start": "start", "end": "stop", "event": "status"} | keys
    return LinkedTrial(
        {"people": people, "rows": pd.DataFrame(rows, columns=["id", "start", "stop", "status"])},
        {"id": "id", "arm": "arm", "tables": {"people": {"kind": "people"}, "rows": stated}},
    )


def test_start_stop_rows_give_a_first_event_and_a_count():
    first, count = primary(intervals(), "rows").values()
    np.testing.assert_array_equal(first, [[5, 1], [30, 0], [np.nan, np.nan]])
    np.testing.assert_array_equal(count, [[2, 20], [0, 30], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        ({"outcome": "staus"}, "'staus'"),
        ({"outcome": "status", "where": "arm == 'c'"}, "'c'"),
        ({"outcome": "status", "where": "stop + 1"}, "true or false"),
        ({"outcome": "status", "adjust": ["stop"]}, "a person's columns"),
    ],
)
def test_a_wrong_analysis_is_named(analysis, message):
    with pytest.raises(InputError, match=rf"tables\.rows\.analyses.*{message}"):
        primary(intervals(analyses=[analysis]), "rows")
