"""A column of any result that holds the user's rows can be assigned back to the user's table."""

import numpy as np
import pandas as pd
import pytest

import pybridge

N = 60
INDEXES = {
    "numbers": lambda frame: frame,
    "text": lambda frame: frame.set_axis([f"added {k}" for k in frame.index]),
    "dates": lambda frame: frame.set_axis(pd.to_datetime(frame.index, unit="D").rename("day")),
    "two levels": lambda frame: frame.set_index([frame.index, "id"], drop=False),
}
RESULTS = {
    "trial": lambda trial: trial.to_frame(),
    "impute": lambda trial: pybridge.impute(trial, m=2, iterations=1, seed=1).table(2),
    "stacked": lambda trial: dict(
        iter(pybridge.impute(trial, m=2, iterations=1, seed=1).to_frame().groupby(".imp"))
    )[2],
    "ampute": lambda trial: pybridge.ampute(
        trial, {"gaps": {trial.schema.names[-1]: {"rate": 0.1}}}, seed=1
    ).to_frame(),
}
KEYS = {"id": "id", "arm": "arm", "baseline": ["x"], "visits": ["y"]}


def shuffled(visits):
    """A table in no order, with gaps in y, some rows gone, and some that a filter leaves out."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"id": range(N), "arm": ["a", "b"] * (N // 2), "x": rng.normal(size=N)})
    frame = frame.round(3).merge(pd.DataFrame({"week": range(visits)}), how="cross")
    frame["y"] = (frame.x + rng.normal(size=len(frame))).round(3).mask(frame.index % 7 == 0)
    return frame.assign(keep=frame.id % 9 > 0).sample(frac=0.85, random_state=1)


def trial_of(frame, **keys):
    long = {"long": {"visit": "week"}} if frame.week.any() else {}
    return pybridge.Trial(frame, **KEYS, **long, **keys)


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("visits", [1, 3])
def test_a_column_goes_back_to_its_own_rows(visits, index, result):
    frame = INDEXES[index](shuffled(visits))
    table = RESULTS[result](trial_of(frame, filter={"keep": True}))
    back = frame.assign(again=table.y, whose=table.id)
    assert table.index.names == frame.index.names
    assert back.whose[~frame.keep].isna().all()
    assert (back.whose == back.id).dropna().all()
    observed = back.dropna(subset=["y", "again"])
    assert (observed.again == observed.y).all()
    assert len(observed) > 0.85 * frame.y[frame.keep].count()
    if result in ("impute", "stacked"):
        assert back.again[frame.keep].notna().all()
        assert len(table) == frame.id[frame.keep].nunique() * visits


@pytest.mark.parametrize("visits", [1, 3])
def test_rows_with_the_same_label_keep_their_order(visits):
    frame = shuffled(visits).groupby("id").filter(lambda rows: len(rows) == visits)
    frame = frame.sort_values(["id", "week"], ascending=[True, False]).set_index("id", drop=False)
    frame = frame.set_axis(frame.index // 2)
    back = frame.assign(again=RESULTS["impute"](trial_of(frame)).y).dropna()
    assert (back.again == back.y).all()


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "rds"])
def test_a_files_rows_line_up_with_read_table_and_no_index_is_written(tmp_path, suffix):
    path = tmp_path / f"trial.{suffix}"
    pybridge.write_table(INDEXES["two levels"](shuffled(1)).astype({"keep": int}), path)
    spec = 'arm = "arm"\nbaseline = ["x"]\noutcome = "y"\n[filter]\nkeep = 1'
    path.with_suffix(".toml").write_text(spec)
    frame, imputed = pybridge.read_table(path), pybridge.impute(pybridge.read_trial(path), seed=1)
    assert imputed.table(1).x.equals(frame.x[frame.keep == 1])
    imputed.save(out := path.with_stem("out"))
    assert pybridge.read_table(out).shape == imputed.to_frame().shape
