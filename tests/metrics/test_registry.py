"""Scores from outside the package."""

import numpy as np
import pandas as pd
import pytest

from pybridge import InputError, MethodError, Trial, evaluate
from pybridge.base.registry import REGISTERED
from pybridge.metrics.registry import SCORES


def sample(seed, people=200):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(people, 2)).round(2), columns=["x", "y"])
    return frame.assign(id=1000 * seed + np.arange(people), arm=np.arange(people) % 2)


@pytest.fixture(scope="module")
def real():
    return Trial(sample(1), id="id", arm="arm", baseline=["x"], outcome="y")


def spread(real, synthetic):
    both = pd.concat([real[["x", "y"]].std(), synthetic[["x", "y"]].std()], axis=1)
    return both.min(axis=1) / both.max(axis=1)


def test_a_function_gets_a_yardstick_a_limit_and_a_place_in_the_verdict_and_the_page(real):
    wider = sample(2).eval("x = 3 * x")
    result = evaluate(real, wider, scores=[spread])
    rows = result.to_frame().query("metric == 'spread'").set_index("variable")
    assert rows.value["x"] == pytest.approx(sample(1).x.std() / wider.x.std())
    assert rows.flag.to_dict() == {"x": "serious", "y": "", "all": "minor"}
    second_samples = [spread(sample(k), sample(k + 100)).mean() for k in range(60)]
    assert 1 - rows.yardstick["all"] == pytest.approx(1 - np.mean(second_samples), rel=0.25)
    # Its name is also that of a bundled kind of fault, whose sentence it must not take.
    (finding,) = [f for f in result.verdict.fidelity.findings if f.text.startswith("Spread (x)")]
    assert finding.columns == ("x",)
    assert "Spread" in list(result.summary().score) and "Spread (x)" in result._page.html()


def test_a_registered_score_of_the_whole_table_is_always_measured(real, monkeypatch):
    def tails(real, synthetic):
        assert list(real.columns) == ["x", "y", "arm"]
        real["x"] = 0.0  # it has its own copies
        return 1 - abs((real.y > 1).mean() - (synthetic.y > 1).mean())

    monkeypatch.setitem(REGISTERED, "score", {})
    SCORES.register(tails)
    result = evaluate(real, sample(2), scores=spread)
    (row,) = result.to_frame().query("metric == 'tails'").itertuples()
    assert (row.variable, row.flag) == ("all", "") and 0.8 < row.limit < row.yardstick < 1
    assert result.score("spread", "x") > 0.8


def test_a_long_table_stays_long_and_a_column_may_be_left_out_of_a_split():
    def visits(seed):
        return sample(seed).merge(pd.DataFrame({"week": [1, 2]}), how="cross").eval("y = y + week")

    def last_week(real, synthetic):
        assert real.groupby("id").size().eq(2).all() and real.id.str.startswith("SYN").all()
        sometimes = {"x": 1.0} if len(real) == 400 or real.x.iloc[0] > 0 else {}
        return sometimes | {"y": 1 - abs(real.y.mean() - synthetic.y.mean()) / 5}

    trial = Trial(
        visits(1), id="id", arm="arm", baseline=["x"], visits=["y"], long={"visit": "week"}
    )
    result = evaluate(trial, visits(2).eval("y = y + 2"), scores=[last_week])
    (finding,) = [f for f in result.verdict.fidelity.findings if f.kind == "last_week"]
    assert finding.columns == ("y@1", "y@2")


def detection_auc(real, synthetic):
    return 1.0


@pytest.mark.parametrize(
    ("scores", "error", "cause"),
    [
        ([lambda a, b: 1.5], InputError, "returned 1.5"),
        ([lambda a, b: None], InputError, "returned a NoneType"),
        ([lambda a, b: {"x": "good"}], InputError, "returned a str"),
        ([lambda a, b: {"z": 1.0}], InputError, "no column.*z"),
        ([lambda a, b: a["z"]], MethodError, "failed: KeyError"),
        ([lambda a, b: 1.0, lambda a, b: 0.5], InputError, "Two scores"),
        ([detection_auc], InputError, "bundled score"),
        (["ks"], InputError, "ks_complement"),
        ([3], InputError, "score"),
    ],
)
def test_a_faulty_score_is_refused_with_its_cause(real, scores, error, cause):
    with pytest.raises(error, match=cause):
        evaluate(real, sample(2), scores=scores)
