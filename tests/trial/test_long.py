"""Tables with a row per visit."""

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pybridge import InputError, Trial
from pybridge.trial.align import align
from pybridge.trial.bundled import bundled_trial
from pybridge.trial.decode import decode

KEYS = {
    "id": ["site", "id"],
    "arm": "arm",
    "control": "a",
    "baseline": ["site"],
    "visits": ["y", "grade"],
    "long": {"visit": "week"},
}


def table():
    """Twelve people, whose ids restart at each site, at weeks 0, 4 and 12."""
    person, week = np.repeat(np.arange(12), 3), np.tile([0, 4, 12], 12)
    return pd.DataFrame(
        {
            "week": week,
            "site": person // 6 + 1,
            "id": person % 6 + 1,
            "arm": np.array(["a", "b"])[person % 2],
            "y": np.random.default_rng(4).normal(30, 5, 36).round(1),
            "grade": np.array(["x", "y", "z"])[(person + week // 4) % 3],
        }
    )


def test_an_absent_row_is_a_missed_visit_and_stays_absent():
    frame = table().drop(index=[1, 5]).reset_index(drop=True)
    trial = Trial(frame, **KEYS)
    assert len(trial) == 12
    assert trial.schema.names[2:6] == ["y@0", "grade@0", "y@4", "grade@4"]
    assert list(trial.missing.sum(axis=0)) == [0, 0, 0, 0, 1, 1, 1, 1]
    assert (trial.to_frame() == frame).all(axis=None)


def test_empty_rows_are_kept_where_the_source_keeps_them():
    frame = table()
    frame.loc[[1, 5], ["y", "grade"]] = None
    assert len(Trial(frame, **KEYS).to_frame()) == 36


def test_the_first_visit_as_baseline_and_the_last_as_outcome():
    schema = Trial(table(), **KEYS | {"baseline": ["y"], "outcome": "y"}).schema
    assert [(v.name, v.role, v.visit) for v in schema.variables] == [
        ("y@0", "baseline", None),
        ("grade@0", "baseline", None),
        ("arm", "arm", None),
        ("y@4", "visit", 0),
        ("grade@4", "visit", 0),
        ("grade@12", "visit", 1),
        ("y@12", "outcome", 1),
    ]


@given(st.lists(st.booleans(), min_size=72, max_size=72), st.sampled_from([["site"], []]))
def test_what_decode_writes_is_read_back(gaps, baseline):
    real = Trial(table(), **KEYS | {"baseline": baseline})
    values = real.values.copy()
    values[:, -6:][np.reshape(gaps, (12, 6))] = np.nan
    synthetic = decode(real.schema, values)
    assert synthetic["id"].str.startswith("SYN").all()
    np.testing.assert_array_equal(align(real, synthetic)[1].values, values)


def test_visits_may_end_with_different_levels():
    trial = Trial(table(), **KEYS)
    variables, values = list(trial.schema.variables), trial.values.copy()
    variables[3], values[:, 3] = variables[3].keeping(np.array([2])), 0
    written = decode(msgspec.structs.replace(trial.schema, variables=tuple(variables)), values)
    assert list(written["grade"]) == list(table()["grade"].mask(table()["week"] == 0, "z"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda f: pd.concat([f, f[4:5]], ignore_index=True),
            "Rows 4 and 36 are both site = 1, id",
        ),
        (lambda f: f.assign(id=f["id"].mask(f.index == 2)), "'id' is empty in 1 row"),
        (lambda f: f.assign(week=f["week"] + f.index / 50), "fewer than 3 rows"),
        (lambda f: f.assign(week=["early", "mid", "late"] * 12), "do not show their order"),
        (lambda f: f.assign(DTYPE=["", "", "LOCF"] * 12), "carried forward"),
    ],
)
def test_faults_of_long_tables_are_named(change, cause):
    with pytest.raises(InputError, match=cause):
        Trial(change(table()), **KEYS)


def test_an_arm_that_changes_is_a_treatment_per_visit():
    frame = table()
    frame.loc[2, "arm"] = "b"
    trial = Trial(frame, **KEYS)
    assert trial.schema.time_varying and list(trial.to_frame().arm) == list(frame.arm)
    with pytest.raises(InputError, match=r"'arm' changes within 1 person.*time-varying treatment"):
        trial.require_fixed_arm("a generator")
    with pytest.raises(InputError, match="time-varying treatment"):
        align(Trial(table(), **KEYS), frame)


def test_the_filter_uncovers_dropout():
    frame = table().assign(DTYPE=[None, "", "LOCF"] * 6 + [""] * 18, PARAMCD="A")
    stacked = pd.concat([frame, frame.assign(PARAMCD="B", y="text")])
    trial = Trial(stacked, **KEYS, filter={"DTYPE": "", "PARAMCD": ["A"]})
    assert trial.missing[:, trial.schema.index("y@12")].sum() == 6


def test_visit_labels_are_put_in_time_order():
    frame = table().assign(week=["Baseline", "Week 2", "Month 1"] * 12)[::-1]
    assert Trial(frame, **KEYS).schema.layout.long.schedule == ("Baseline", "Week 2", "Month 1")


def test_the_closest_row_in_the_window_takes_a_scheduled_time():
    frame = pd.DataFrame({"id": [1] * 4 + [2] * 3, "day": [0, 25, 32, 300, 1, 41, 58]})
    frame = frame.assign(arm=frame["id"], y=np.arange(7) + 0.5)
    long = {"time": "day", "schedule": [0, 30, 60], "window": 10}
    trial = Trial(frame, id="id", arm="arm", visits=["y"], long=long)
    np.testing.assert_array_equal(trial.values[:, 1:], [[0.5, 2.5, np.nan], [4.5, np.nan, 6.5]])
    assert trial.schema.visit_times == (0, 30, 60)
    assert "3 rows" in str(trial)


def test_actual_times_beside_scheduled_visits_stay_in_order():
    frame = table().assign(day=lambda f: 7 * f["week"] + f["y"].round())
    schema = Trial(frame, **KEYS | {"long": {"visit": "week", "time": "day"}}).schema
    assert schema.variables[schema.index("day@12")].rules[0].text == "day@4 <= day@12"


def test_pbcseq():
    trial = bundled_trial("pbcseq")
    schema, values = trial.schema, trial.values
    assert list(np.bincount(values[:, schema.arm].astype(int))) == [154, 158]
    assert (len(trial.to_frame()), schema.happened(values).sum()) == (1495, 140)
    last, ended = schema.index("bili@1826"), values[:, -1] < 1826
    assert not trial.missing[ended, last].any()
    assert not trial.absent[~ended, last].any()
    assert trial.absent[:, last].sum() > 100
