"""A table with no spec: what comes back, and where the default departs from a mice that fails."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression

import pybridge
from pybridge.table.plain_table import DIFFERS
from pybridge.table.table import Table

from .live_mice import completed, differing, numbers, scripted

ROWS = 200


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, ROWS))
    return pd.DataFrame(
        {"x": x, "y": np.where(np.arange(ROWS) < 50, np.nan, x + noise / 2), "z": z}
    )


def departures(imputed):
    return {note.column for note in imputed.notes if DIFFERS in note.message}


def follows_x(imputed, column="y"):
    table = imputed.table(1).head(50)
    return table[column].astype(float).corr(table.x) > 0.7


def test_the_index_and_dtypes_come_back(frame):
    frame = frame.assign(
        whole=(frame.x * 9).round().astype("Int16"),
        small=frame.z.abs().astype("float32"),
        flag=(frame.z > frame.x).astype("boolean"),
        text=pd.Series(np.resize(["b", "a", "c"], ROWS), dtype=object),
        level=pd.Categorical(np.resize([3, 1, 2, 2], ROWS), [3, 9, 2, 1]),
        when=pd.to_datetime(np.arange(ROWS) * 37 % 999, unit="D", utc=True),
    ).rename(columns={"z": 7})
    frame.index = pd.Index([f"p{k // 2}" for k in range(ROWS)], name="who")
    gappy = frame.mask(np.random.default_rng(2).random(frame.shape) < 0.1)
    table = pybridge.impute(gappy, m=1, seed=1).table(1)
    assert table.notna().all(axis=None)
    pd.testing.assert_frame_equal(table.mask(gappy.isna().to_numpy()), gappy)


@pytest.mark.parametrize("kind", [datetime.date, datetime.datetime])
def test_pythons_own_dates_are_imputed_as_dates(frame, kind):
    days = (frame.y * 200).round() + 18000
    times = pd.to_datetime(days, unit="D")
    own = [None if pd.isna(t) else kind(t.year, t.month, t.day) for t in times]
    table = pybridge.impute(frame.assign(y=pd.Series(own, dtype=object)), seed=1).table(1)
    assert all(isinstance(cell, kind) for cell in table.y)
    expected = pybridge.impute(frame.assign(y=days), seed=1).table(1).y
    assert pd.to_datetime(table.y).tolist() == pd.to_datetime(expected, unit="D").tolist()


def test_methods_can_be_listed_by_column_as_in_mice(frame):
    listed = pybridge.impute(frame, imputers=["", "norm", "pmm"], seed=1)
    assert listed.table(1).equals(pybridge.impute(frame, imputers={"y": "norm"}, seed=1).table(1))
    with pytest.raises(pybridge.InputError, match="2 methods for 3 columns"):
        pybridge.impute(frame, imputers=["", "norm"])


def test_rules_are_sought_only_when_the_notes_are_read(frame, monkeypatch):
    searches, search = [], Table.with_found_rules
    monkeypatch.setattr(Table, "with_found_rules", lambda t: searches.append(t) or search(t))
    imputed = pybridge.impute(frame.assign(y=(frame.y * 0 + frame.x * frame.z).round(4)), seed=1)
    imputed.to_frame(), imputed.fit("y ~ x").pool()
    assert not searches
    assert any("--keep-rules" in note.message for note in imputed.notes)


def test_filling_a_skipped_question_gets_a_note_and_so_does_leaving_it():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"age": rng.normal(50, 9, 200), "smoker": rng.choice(["no", "yes"], 200)})
    table["cigarettes"] = np.where(table.smoker == "yes", rng.poisson(12, 200), np.nan)
    skipped = (table.smoker == "no").sum()
    filled, kept = (pybridge.impute(table, m=1, seed=1, keep_rules=keep) for keep in (False, True))
    assert any(f"{skipped} rows" in note.message for note in filled.notes)
    assert kept.table(1).cigarettes.isna().sum() == skipped
    assert any("differ" in note.message for note in kept.notes)


FAILURES = {
    "tiny units": (lambda f: f.assign(y=f.y / 1e4), {}, "y"),
    "a constant": (lambda f: f.assign(k=f.y * 0 + 3), {}, "k"),
    "a copy": (lambda f: f.assign(k=(f.y * 2.2 + f.z / 99).mask(f.index == 60)), {}, "k"),
    "far from 0": (lambda f: f.assign(z=f.z + 3e4), {}, "z"),
    "an identifier": (lambda f: f.assign(z=pd.Categorical(f.index.map("p{:03}".format))), {}, "z"),
    "a column left": (lambda f: f.assign(z=f.z.mask(f.index < 9)), {"imputers": {"z": ""}}, "y"),
}


@pytest.mark.r
@pytest.mark.parametrize("name", FAILURES)
def test_where_mice_fails_the_default_does_not_and_says_so(frame, name):
    change, options, column = FAILURES[name]
    frame = change(frame)
    ours = pybridge.impute(frame, m=2, iterations=2, seed=1, **options)
    assert departures(ours) == {column}
    assert ours.table(1).drop(columns="z").notna().all(axis=None)
    assert follows_x(ours)
    assert differing(numbers(ours.to_frame()), scripted(ours)) == 0
    if name != "an identifier":  # whose fit in mice is decided by rounding
        plain = pybridge.impute(frame, m=2, iterations=2, seed=1, plain=True, **options)
        method = ", method = c('', 'pmm', '')" * bool(options)
        theirs = completed(
            frame, f"mice::mice(data, 2, maxit = 2, seed = 1, print = FALSE{method})"
        )
        assert differing(numbers(plain.to_frame()), theirs) == 0


def test_an_ordered_factor_keeps_its_order_where_mice_would_sort_it(frame):
    graded = pd.cut(frame.y, [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"])
    imputed = pybridge.impute(frame.assign(y=graded), seed=1)
    assert departures(imputed) == {"y"}
    table = imputed.table(1).head(50)
    assert table.y.cat.codes.corr(table.x) > 0.6


def test_groups_keep_an_interaction_in_a_trial(frame):
    arm = np.arange(ROWS) % 2
    trial = pybridge.Trial(
        frame.assign(arm=arm, y=frame.y * (2 * arm - 1)), arm="arm", baseline=["x"], outcome="y"
    )
    table = pybridge.impute(trial, by="arm", m=1, seed=1).table(1).head(50)
    assert (table.y * (2 * table.arm - 1)).corr(table.x) > 0.7


def test_a_trial_takes_the_controls(frame):
    frame = frame.round(3).assign(arm=np.arange(ROWS) % 2)
    trial = pybridge.Trial(frame, arm="arm", baseline=["z", "x"], outcome="y")
    options = {
        "imputers": "norm",
        "ignore": "z > 1",
        "bounds": {"y": (-1, None)},
        "m": 2,
        "seed": 1,
    }
    options |= {"predictors": {"y": ["x", "arm"]}, "where": {"y": "z < 0"}, "iterations": 2}
    ours, plain = pybridge.impute(trial, **options), pybridge.impute(frame, **options)
    np.testing.assert_allclose(ours.table(2).y, plain.table(2).y, atol=5e-4)
    assert ours.where.y.equals(frame.z < 0)
    assert ours.table(2).y[frame.z < 0].min() == -1


def test_estimators_impute_with_the_right_spread(frame):
    frame["flag"] = pd.Series(np.where(frame.x + frame.z / 2 > 0, "yes", "no")).mask(
        frame.index > 150
    )
    imputers = {"y": ExtraTreesRegressor(5), "flag": LogisticRegression()}
    first, second = (
        pybridge.impute(frame, imputers=imputers, m=4, iterations=1, seed=1) for _ in "ab"
    )
    assert first.to_frame().equals(second.to_frame())
    stacked = first.to_frame()
    assert 0.4 < (stacked.y - stacked.x).loc[list(range(50))].std() < 0.9
    late = stacked.loc[list(range(151, ROWS))]
    assert ((late.flag == "yes") == (late.x + late.z / 2 > 0)).mean() > 0.8


@pytest.mark.parametrize("imputers", [None, "norm", "cart", "rf", ExtraTreesRegressor(2)], ids=str)
def test_a_new_row_is_imputed_alike_in_any_company(frame, imputers):
    frame["group"] = pd.cut(frame.z + frame.x, [-9, -1, 1, 9], labels=list("abc"))
    imputed = pybridge.impute(frame.iloc[30:], imputers=imputers, m=1, iterations=2, seed=1)
    new = frame.head(30).assign(
        z=frame.z.mask(frame.index < 4), group=frame.group.mask(frame.x > 0)
    )
    together = imputed.impute_new(new)
    assert together.table(1).notna().all(axis=None)
    assert together.table(1).y.corr(new.x) > 0.5
    some = pickle.loads(pickle.dumps(imputed)).impute_new(new.iloc[[7, 2]])
    pd.testing.assert_frame_equal(some.table(1), together.table(1).iloc[[7, 2]], check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictors": {"y": ["xx"]}}, "`predictors` names no column 'xx'"),
        ({"predictors": np.ones((2, 2))}, "shape"),
        ({"visit": "backwards"}, "no visit sequence"),
        ({"ignore": [True]}, "each of the 200 rows"),
        ({"ignore": "x > -9"}, "leaves no observed value of 'y'"),
        ({"bounds": {"y": (2, 1)}}, "hold no value"),
        ({"by": "y"}, "needs a complete column"),
        ({"donors": 0}, "donors must be"),
        ({"imputers": {"y": "~ system('ls')"}}, "no system"),
        ({"imputers": {"y": "~ y + 1"}}, "itself"),
    ],
)
def test_a_wrong_control_is_refused(frame, options, message):
    with pytest.raises(pybridge.InputError, match=message):
        pybridge.impute(frame, **options)
