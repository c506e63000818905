"""The page of `estimate` and its tables, against counts and summaries made with pandas."""

import re

import numpy as np
import pandas as pd
import pytest

import pybridge

VISITS = ["y1", "y2", "y3"]
ESTIMAND = {
    "events": [{"visit": "stop", "reason": "why"}],
    "reasons": {
        "=Rescue": {"strategy": "hypothetical"},
        "Adverse <event>": {"impute": "j2r", "delta": 1.5},
        "Death": {"strategy": "composite", "value": 40},
    },
}


@pytest.fixture(scope="module")
def frame():
    rng, people = np.random.default_rng(3), 120
    arm, base = np.arange(people) % 3, rng.normal(20, 3, people)
    y = base[:, None] - np.outer(arm, [1, 2, 3]) + rng.normal(0, 2, (people, 3)).cumsum(axis=1)
    why = rng.choice([*ESTIMAND["reasons"], None], people, p=[0.15, 0.15, 0.05, 0.65])
    stop = np.where(pd.isna(why), np.nan, rng.integers(2, 4, people))
    y[(stop[:, None] <= [1, 2, 3]) & (rng.random((people, 1)) < 0.6)] = np.nan
    names = np.array(["placebo", "low", "high"])
    return pd.DataFrame(y, columns=VISITS).assign(arm=names[arm], y0=base, stop=stop, why=why)


def trial_of(frame, **keys):
    roles = {"arm": "arm", "control": "placebo", "baseline": ["y0"], "outcome": "y3"}
    return pybridge.Trial(frame, **roles | {"visits": VISITS[:2]} | keys)


@pytest.fixture(scope="module")
def result(frame):
    trial = trial_of(frame, estimand=ESTIMAND)
    return pybridge.estimate_effects(trial, estimator="mmrm", change=True, seed=1)


def shown(result, name):
    blocks = (block for section in result.page().sections for block in section.blocks)
    return next(block for block in blocks if getattr(block, "name", "") == name and block.caption)


def test_the_estimand_has_five_attributes_and_a_strategy_per_reason(result):
    attributes = result.tables()["estimand"].set_index("attribute").definition
    assert len(attributes) == 5 and attributes["Variable"] == "The change from y0 to y3"
    assert "Hypothetical strategy: =Rescue." in attributes["Intercurrent events"]
    handling = set(shown(result, "strategies").frame["Missing values"])
    assert {"Jump to reference (placebo), δ = 1.5", "Count as failure (40)"} <= handling


def test_everybody_counts_once_at_each_visit(frame, result):
    table = shown(result, "disposition").frame.set_index("Visit and status")["low (N = 40)"]
    counts = table.str.split().str[0].astype(float)
    assert counts.groupby(counts.isna().cumsum()).sum().tolist() == [40] * 3
    rescued = frame[(frame.arm == "low") & (frame.why == "=Rescue")]
    assert counts[["=Rescue: observed, but set aside"]].iloc[-1] == rescued.y3.count() > 0


def test_summaries_are_of_the_values_that_the_strategies_leave(frame, result):
    left = frame.y3.mask(frame.why == "=Rescue").mask(frame.why == "Death", 40) - frame.y0
    table = result.tables()["arm_summaries"].query("variable == 'y3' and of != ''").set_index("arm")
    expected = left.groupby(frame.arm).agg(["count", "mean", "std", "median"]).loc[table.index]
    np.testing.assert_allclose(table[["n", "mean", "sd", "median"]], expected)


def test_events_and_median_times_by_arm():
    times, died = [*range(1, 7), *range(2, 14, 2)], [1] * 6 + [1, 0, 1, 0, 0, 0]
    frame = pd.DataFrame({"arm": [0] * 6 + [1] * 6, "t": np.array(times) + 0.5, "died": died})
    trial = pybridge.Trial(frame, arm="arm", control=0, outcome={"time": "t", "event": "died"})
    tables = pybridge.estimate_effects(trial).tables()
    assert tables["effects"].analysis.item() == "No missing values"
    assert tables["estimand"].definition[2].endswith("an event is died = 1")
    table = tables["arm_summaries"]
    np.testing.assert_allclose(
        table[["count", "time_at_risk", "median"]].T, [[6, 2], [24, 45], [4, np.nan]]
    )


def test_responders_by_arm_and_a_supplementary_analysis(frame):
    found = pybridge.estimate_effects(
        trial_of(frame), responder="y3 < y0", missing=["j2r", "non_responder"], draws=3, seed=1
    ).tables()
    responses = found["arm_summaries"].query("of == 'response'").set_index("arm")["count"]
    assert responses.to_dict() == (frame.y3 < frame.y0).groupby(frame.arm).sum().to_dict()
    assert found["effects"].role.tolist() == ["Primary", "Supplementary"] * 2
    assert "information-anchored" in found["effects"].variance[0]


def test_a_failed_primary_analysis_is_not_replaced(frame):
    found = pybridge.estimate_effects(trial_of(frame), missing=["retrieved", "j2r"])
    assert set(found.tables()["effects"].role) == {"Sensitivity"}
    assert found.page().sections[3].blocks[0].items == ["Primary analysis: retrieved"]


def test_the_command_writes_every_table_of_the_page(frame, run, tmp_path):
    data, page, folder = tmp_path / "trial.csv", tmp_path / "page.html", tmp_path / "tables"
    pybridge.write_table(frame, data)
    data.with_suffix(".toml").write_text(
        'arm = "arm"\ncontrol = "placebo"\nbaseline = ["y0"]\nvisits = ["y1", "y2"]\n'
        'outcome = "y3"\n[estimand]\nevents = [{ visit = "stop", reason = "why" }]\n'
    )
    options = ["--estimator", "mmrm", "--missing", "mar,j2r", "--tipping", "y3", "--deltas", "-9,9"]
    assert run("estimate", data, *options, "--out", page, "--tables", folder).code == 0
    html = page.read_text()
    assert html.count("<table>") + 1 == len(list(folder.iterdir())) == 10  # and the tipping grid
    assert "Adverse &lt;event&gt;" in html and "holds exact counts" in html
    assert "'=Rescue" in (folder / "disposition.csv").read_text()
    effects = pd.read_csv(folder / "effects.csv")
    assert effects.variance.tolist() == ["Kenward-Roger", "jackknife, frequentist"] * 2
    for row in effects.itertuples():
        text = f"{row.estimate:.2f} ({row.lower:.2f}, {row.upper:.2f})".replace("-", "−")
        assert re.search(f"<text[^>]*>{re.escape(text)}<", html) and f"<td>{text}<" in html


def test_tables_are_written_whole_or_not_at_all(result, tmp_path):
    (tmp_path / "effects.csv").mkdir()
    with pytest.raises(pybridge.InputError, match="is a folder"):
        result.save_tables(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["effects.csv"]
