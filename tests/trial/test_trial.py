"""Arms, events, ids and the spec's checks, on wide tables."""

import numpy as np
import pandas as pd
import pytest

from pybridge import InputError, Trial, estimate_effects, evaluate, generate
from pybridge.base.documents import to_json
from pybridge.trial.align import align
from pybridge.trial.decode import decode


@pytest.fixture
def frame():
    rng = np.random.default_rng(3)
    return pd.DataFrame(
        {
            "id": np.arange(70001, 70061),
            "y": rng.normal(20, 4, 60).round(1),
            "arm": ["drug", "placebo"] * 30,
            "site": rng.choice(["006", "010", "999"], 60),
            "days": rng.integers(1, 400, 60),
            "flag": rng.integers(0, 2, 60),
            "secret": "never named",
        }
    )


KEYS = {"id": "id", "arm": "arm", "baseline": ["site"], "visits": ["y"]}


def test_every_problem_is_reported_at_once(frame):
    frame = frame.astype({"y": object})
    frame.loc[4, "y"], frame.loc[9, "id"] = "high", 70001
    with pytest.raises(InputError) as caught:
        Trial(frame, **KEYS | {"outcome": "dayz", "columns": {"site": {"type": "binary"}}})
    for part in ("4 problems", "Did you mean 'days'", "'high' in row 4", "id = 70001", "binary"):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"baseline": ["y"]}, "'y' is named 2 times"),
        ({"baseline": ["id"]}, "never modelled"),
        ({"control": "plcebo"}, "Did you mean 'placebo'"),
        ({"visit_times": [1, 2]}, "2 times for 1 visits"),
        ({"allocation": {"drug": 2}}, "no ratio for the arm 'placebo'"),
        ({"outcome": {"time": "days", "event": "flag", "terminal": True}}, "needs `visit_times`"),
        ({"outcome": {"time": "days", "event": "flag", "event_value": 2}}, "which no row has"),
        ({"columns": {"y": {"arms": ["drug"]}}}, "where the column has values"),
        ({"columns": {"y": {"min": 3, "max": 2}}}, "`min` is above `max`"),
        ({"interactions": ["y"]}, "not in `baseline`"),
        ({"filter": {"site": "007"}}, "No row passes"),
        ({"arm": "id", "id": []}, "60 arms; the limit is 50"),
        ({"visit": ["y"]}, "unknown key `visit`"),
    ],
)
def test_a_spec_that_does_not_fit_is_refused(frame, keys, cause):
    with pytest.raises(InputError, match=cause):
        Trial(frame, KEYS | keys)


def test_the_design_is_stated(frame):
    frame["arm"], frame["flag"] = [2, 3] * 30, frame["flag"] + 1
    keys = {"control": 3, "allocation": {"2": 3, "3": 1}, "interactions": ["site"]}
    trial = Trial(frame, **KEYS, **keys, outcome="flag", event_value=1)
    assert (trial.schema.control, trial.schema.allocation) == (1, (0.75, 0.25))
    assert trial.schema.modifiers == (0,)
    assert "Control: arm = 3" in str(trial)
    assert f"Event: flag = 1 ({(frame['flag'] == 1).sum()} events)" in str(trial)


def test_either_coding_of_the_event_flag(frame):
    event = frame["flag"].to_numpy()
    frame = frame.assign(CNSR=1 - event, censored=1 - event, status=event + 1)
    for stated in ({"event": "flag"}, {"event": "CNSR"}, {"event": "status", "event_value": 2}):
        trial = Trial(frame, **KEYS, outcome={"time": "days", **stated})
        assert list(trial.schema.happened(trial.values)) == list(event)
        assert [v.role for v in trial.schema.variables[-2:]] == ["event", "time"]
    for unclear in ("censored", "status"):
        with pytest.raises(InputError, match="State `event_value`"):
            Trial(frame, **KEYS, outcome={"time": "days", "event": unclear})


def test_nobody_is_given_an_arm_and_a_one_arm_column_is_absent_elsewhere(frame):
    frame.loc[frame["arm"] == "placebo", "y"] = np.nan
    frame.loc[[0, 1, 2], "arm"] = [None, "", " "]
    frame.loc[4, "y"] = np.nan
    trial = Trial(frame, **KEYS)
    assert len(trial) == 57
    assert "left out 3 people without an arm" in str(trial)
    assert (trial.absent.sum(), trial.missing.sum()) == (29, 1)


def test_a_few_dropouts_in_a_small_arm_are_missing_not_absent(frame):
    frame = frame[:8].assign(y=lambda f: f["y"].where(f["arm"] == "drug"))
    assert Trial(frame, **KEYS).missing.sum() == 4


def test_fresh_ids_and_no_unnamed_column(frame):
    trial = Trial(frame, **KEYS)
    table = decode(trial.schema, np.tile(trial.values, (20, 1)))
    assert list(table.columns) == ["id", "y", "arm", "site"]
    assert table["id"].is_unique
    assert list(table["id"][[0, 1199]]) == ["SYN0001", "SYN1200"]
    for shared in (to_json(trial.schema), to_json(trial.to_dict())):
        assert b"700" not in shared
        assert b"secret" not in shared
    assert list(trial.to_frame()["id"]) == list(frame["id"])


def test_another_generators_table_shares_the_encoding(frame):
    real = Trial(frame.assign(keep="Y"), **KEYS, filter={"keep": "Y"}, columns={"y": {"min": 0}})
    other = pd.DataFrame({"site": [6, 999, 5], "ARM": ["DRUG", "placebo", "drug"]})
    ours, theirs = align(real, other.assign(y=[-1.234, np.nan, 3]))
    assert ours.schema is theirs.schema
    assert ours.schema.variables[0].levels == ("006", "010", "999", 5)
    assert ours.values is real.values
    np.testing.assert_array_equal(theirs.values, [[0, 0, -1.234], [2, 1, np.nan], [3, 0, 3]])
    with pytest.raises(InputError, match="The other table: There is no column 'y'"):
        align(real, other)


def test_aligning_trials_recodes_only_where_levels_differ(frame):
    real = Trial(frame, **KEYS)
    assert align(real, Trial(frame, **KEYS))[0] is real
    part = frame[frame["site"] != "006"]
    aligned = align(real, Trial(part, **KEYS))[1]
    np.testing.assert_array_equal(aligned.values, real.values[part.index])


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="10,001 columns; the limit is 10,000"):
        Trial(pd.DataFrame(np.zeros((2, 10_001))), arm="0", baseline=["1"])


def test_a_visit_that_nobody_has_reached_stays_empty():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)).round(1), columns=["w0", "w4", "w12"])
    frame = frame.assign(w8=np.nan, arm=[0, 1] * 30)[["arm", "w0", "w4", "w8", "w12"]]
    keys = {"arm": "arm", "baseline": ["w0"], "visits": ["w4", "w8", "w12"]}
    trial = Trial(frame, **keys, outcome="w12")
    assert "(w8): nobody has it, so it stays empty" in str(trial)
    table = generate(trial, seed=1)
    assert list(table) == list(frame)
    assert table.notna().sum().tolist() == [60, 60, 60, 0, 60]
    assert evaluate(trial, table).verdict.disclosure.flag == ""
    assert estimate_effects(trial, estimator="mmrm").to_frame().estimate.notna().all()
    with pytest.raises(InputError, match="'w8' is empty"):
        Trial(frame, **keys, rules=["w4 <= w8"])
