"""Reading `[estimand]` and the columns of intercurrent events."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.errors import InputError

VISITS = ["week2", "week4", "week8"]
ESTIMAND = {
    "events": [{"visit": "stopped", "reason": "why"}],
    "reasons": {"adverse event": {"impute": "j2r"}},
}


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(60, 4)).round(3), columns=["week0", *VISITS])
    events = {
        "stopped": [4, None, 8, None] * 15,
        "why": ["Adverse event", None, "other", None] * 15,
    }
    return frame.assign(id=range(60), arm=["placebo"] * 30 + ["drug"] * 30, **events)


def read(frame, estimand=ESTIMAND):
    keys = {"id": "id", "arm": "arm", "control": "placebo", "baseline": ["week0"]}
    return pybridge.Trial(frame, **keys, visits=VISITS[:2], outcome="week8", estimand=estimand)


def test_a_visit_is_named_by_its_column_its_number_or_its_label(frame):
    by_name = read(frame.assign(stopped=frame.stopped.map({4: "week4", 8: "WEEK8"})))
    rows = pd.wide_to_long(frame, "week", "id", "visit").reset_index().sort_values(["id", "visit"])
    rows[["stopped", "why"]] = rows[["stopped", "why"]].where(rows.visit == 2)  # in one row only
    keys = {"baseline": ["week"], "visits": ["week"], "long": {"visit": "visit"}}
    long = pybridge.Trial(rows, id="id", arm="arm", **keys, estimand=ESTIMAND)
    for events in (trial.events for trial in (read(frame), by_name, long)):
        assert events.visit[[0, 2], 0].tolist() == [1, 2]
        assert events.reason[:4, 0].tolist() == [0, -1, 1, -1]
        assert events.reasons == ("adverse event", "other")
    again = pybridge.Trial(long.to_frame(), long.spec)
    assert (again.events.visit == long.events.visit).all()


def test_the_events_stay_with_their_people_but_out_of_a_model(frame, tmp_path):
    trial = read(frame)
    assert trial.to_frame().why.tolist()[::2] == frame.why.tolist()[::2]
    assert trial.take(np.array([2, 2, 0])).events.visit.ravel().tolist() == [2, 2, 1]
    pybridge.fit(trial, seed=1).save(tmp_path / "model.json")
    model = pybridge.load_model(tmp_path / "model.json")
    assert model.schema.estimand == trial.schema.estimand
    assert "other" not in model.sample(50, seed=1).to_csv()


@pytest.mark.parametrize(
    ("estimand", "message"),
    [
        ({"events": [{"visit": "stoped"}]}, "There is no column 'stoped'. Did you mean 'stopped'"),
        ({"events": [{"visit": "why"}]}, "this names no visit"),
        ({"events": [{"visit": "week2"}]}, "Name it only under"),
        ({"events": [{}]}, "needs a `visit` column"),
        ({"reasons": {"rescue": {}}}, "needs `events`"),
        (ESTIMAND | {"reasons": {"advrse event": {}}}, "Did you mean 'Adverse event'"),
        ({"reference": "plcebo"}, "Did you mean 'placebo'"),
        ({"arms": {"high": {"delta": 1}}}, "names 'high', which no row has"),
        ({"impute": "locf"}, "unknown value 'locf'"),
        ({"delta": float("nan")}, "must be finite"),
        ({"strategy": "composite", "impute": "j2r"}, "Nothing is imputed"),
    ],
)
def test_a_bad_estimand_is_refused(frame, estimand, message):
    with pytest.raises(InputError, match=message):
        read(frame, estimand)


def test_an_event_needs_its_reason_and_a_reason_alone_is_at_dropout(frame):
    with pytest.raises(InputError, match="in row 0: this event has no 'why'"):
        read(frame.assign(why=frame.why.mask(frame.id == 0)))
    frame = frame.assign(**frame[VISITS].mask(frame.stopped.to_numpy()[:, None] <= [2, 4, 8]))
    undated = read(frame, ESTIMAND | {"events": [{"reason": "why"}]})
    found, expected = (pybridge.estimate_effects(t).by_visit() for t in (undated, read(frame)))
    pd.testing.assert_frame_equal(found, expected)
