"""`diagnose` as users call it: smdi's results, known mechanisms, and awkward trials."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pybridge

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SMDI_NAMES = {
    "n_missing": "missing",
    "rf_auc_split_mean": "class_auc",
    "rf_auc_probability_split_mean": "auc",
    **{
        f"{kind}_{theirs}": f"{kind}_{ours}"
        for kind in ("crude", "adjusted")
        for theirs, ours in {
            "loghr": "estimate",
            "se": "standard_error",
            "ci_low": "lower",
            "ci_high": "upper",
        }.items()
    },
}


def table(people=1500, seed=1):
    """A cohort in which `x` confounds, and `u` is prognostic but goes unrecorded."""
    rng = np.random.default_rng(seed)
    a, b, c, u, noise = rng.normal(size=(5, people))
    x = 0.5 * a + 0.87 * noise
    arm = (x + rng.logistic(size=people) > 0).astype(int)
    y = 0.5 * (a + b + x + u) + rng.normal(size=people)
    luck = rng.logistic(size=people)
    return pd.DataFrame({"a": a, "b": b, "c": c, "x": x, "u": u, "arm": arm, "y": y, "luck": luck})


def diagnosed(frame, trees=60, **keys):
    keys = {"arm": "arm", "baseline": list("abcx"), "outcome": "y", "randomized": False} | keys
    return pybridge.diagnose(pybridge.Trial(frame, **keys), trees=trees, seed=1)


def test_every_value_of_smdi_is_within_its_tolerance(reference, engine):
    frame = pd.read_csv(reference / "smdi_data.csv")
    baseline = [name for name in frame if name.endswith(("_cat", "_num"))]
    outcome = {"time": "eventtime", "event": "status"}
    trial = pybridge.Trial(frame, arm="exposure", baseline=baseline, outcome=outcome)
    result = pybridge.diagnose(trial, seed=1, engine=engine, trees=500)
    found = result.to_frame().set_index("variable")
    targets = pd.read_csv(reference / "smdi_reference.csv").dropna(subset="abs_tolerance")
    assert len(targets) == 58
    for row in targets.itertuples():
        if row.covariate == "(all)":
            value = getattr(result.little, row.statistic.removeprefix("little_"))
        else:
            value = found.loc[row.covariate, SMDI_NAMES.get(row.statistic, row.statistic)]
        assert abs(value - row.value) <= row.abs_tolerance, row
    assert list(found.verdict[["ecog_cat", "egfr_cat", "pdl1_num"]]) == [
        "MCAR",
        "MAR",
        "MNAR-value",
    ]


@pytest.mark.parametrize(
    ("driver", "verdict", "method"),
    [
        ("0", "MCAR", "mi"),
        ("b", "MAR", "mi"),
        ("1.5 * (abs(c) * 2 - 1.6)", "MAR", "mi_rf"),
        ("u", "MNAR-unmeasured", "mi"),
        ("x", "MNAR-value", "complete_cases"),
    ],
)
def test_a_strong_mechanism_is_named(driver, verdict, method):
    frame = table()
    result = diagnosed(frame.assign(x=frame.x.mask(frame.eval(f"{driver} + luck > 1"))))
    assert tuple(result.to_frame().loc[0, ["verdict", "method"]]) == (verdict, method)


def test_the_shift_is_that_of_the_hidden_values():
    frame = table(20_000)
    gap = frame.luck - frame.x > 1
    truth = (frame.x[gap].mean() - frame.x[~gap].mean()) / frame.x[~gap].std()
    result = diagnosed(frame.assign(x=frame.x.mask(gap)))
    assert result.to_frame()["shift"][0] == pytest.approx(truth, abs=0.08)
    assert "SD lower" in result.explain("x").reasons[-1]


def test_a_crude_association_is_the_difference_in_means_or_the_odds_ratio():
    frame = table(400)
    gap, event = frame.b + frame.luck > 1, frame.y > 0
    frame = frame.assign(x=frame.x.mask(gap), event=event.astype(int))
    linear = diagnosed(frame).columns["x"].outcome
    assert linear.crude.estimate == pytest.approx(frame.y[gap].mean() - frame.y[~gap].mean())
    x = np.column_stack([gap, np.ones(400), frame[["a", "b", "c", "arm"]]])
    assert linear.adjusted.estimate == pytest.approx(np.linalg.lstsq(x, frame.y)[0][0])
    (p, q), (r, s) = pd.crosstab(gap, event).to_numpy()
    logistic = diagnosed(frame, outcome="event").columns["x"].outcome.crude
    expected = np.log(p * s / q / r), np.sqrt(1 / p + 1 / q + 1 / r + 1 / s)
    assert (logistic.estimate, logistic.standard_error) == pytest.approx(expected, rel=1e-4)


def test_dropout_is_traced_to_the_last_value_and_counted_once():
    frame = table()
    left, late = 1.5 * frame.x + frame.luck > 2, np.arange(len(frame)) % 7 == 0
    frame = frame.assign(u=frame.u.mask(left), y=frame.y.mask(left | late))
    result = diagnosed(frame, baseline=list("abc"), visits=["x", "u"], randomized=True)
    first, second = result.columns["u"], result.columns["y"]
    assert (first.mechanism.verdict, next(iter(first.importance))) == ("MAR", "x")
    assert "y" not in first.differences and first.outcome.adjusted.reason
    assert (second.mechanism.verdict, second.compared[0]) == ("MCAR", (late & ~left).sum())


def test_columns_that_go_missing_together_at_random_are_mcar_and_explained_once():
    frame = table()
    frame.loc[frame.luck > 1, ["c", "x"]] = np.nan
    result = diagnosed(frame)
    assert [(c.mechanism.verdict, c.jointly_missing) for c in result.columns.values()] == [
        ("MCAR", ("x",)),
        ("MCAR", ("c",)),
    ]
    assert result.to_frame().auc.max() < 0.56 and list(result.summary().variable) == ["c +1"]


def test_values_that_cannot_exist_are_not_gaps():
    frame = table(600)
    frame["u"] = frame.u.mask((frame.arm == 0) | (frame.luck > 1))
    column = diagnosed(frame, visits=["u"], columns={"u": {"arms": [1]}}).columns["u"]
    assert (column.people, column.missing) == (
        frame.arm.sum(),
        frame.u[frame.arm == 1].isna().sum(),
    )
    assert column.mechanism.verdict == "MCAR"


def test_a_table_without_gaps_says_so(tmp_path):
    result = diagnosed(table(50))
    result.save(tmp_path / "page.html")
    assert "no gaps" in repr(result) and result.to_dict()["table"] == []


def test_an_empty_column_and_a_single_gap_get_a_reason_and_no_figure():
    trial = diagnosed(table(100)).trial
    values = trial.values.copy()
    values[:, 2] = values[3, 3] = np.nan
    found = pybridge.diagnose(trial.recoded(trial.schema, values)).to_frame().set_index("variable")
    assert dict(found.reason) == {"c": "nobody has a value", "x": "under 5 people have a gap"}
    assert found[["asmd_max", "auc", "crude_estimate"]].isna().all(axis=None)


def test_a_gap_that_separates_the_outcome_gets_a_reason():
    frame = table(300)
    gap = frame.luck > 1.5
    frame = frame.assign(x=frame.x.mask(gap), y=((frame.y > 0) & ~gap).astype(int))
    column = diagnosed(frame).columns["x"]
    assert "separates" in column.outcome.adjusted.reason
    assert column.mechanism.verdict.startswith("MNAR")


def test_more_columns_than_people():
    frame = table(40).join(
        pd.DataFrame(np.random.default_rng(0).normal(size=(40, 60))).add_prefix("n")
    )
    frame.loc[:11, "x"] = np.nan
    result = diagnosed(frame, baseline=[*"abcx", *frame.filter(regex=r"^n\d")])
    column = result.columns["x"]
    assert column.hotelling.reason and result.little.reason and column.outcome.reduced
    assert column.mechanism.verdict == "MCAR" and np.isfinite(column.outcome.adjusted.p)


def test_nothing_that_is_passed_on_holds_a_label_or_an_extreme():
    frame = table(300).round(2)
    frame["c"] = np.where(frame.c > 0, "north", "south")
    frame["y"] = np.where(frame.y > 0, "worse", "better")
    frame.loc[0, ["a", "c", "y"]] = 98765.43, "Rarotonga", "abducted"
    frame["x"] = frame.x.mask((frame.luck > 1) | (frame.index == 0))
    result = diagnosed(frame.rename(columns={"b": "<b>$1$"}), baseline=["a", "<b>$1$", "c", "x"])
    page = result.page().html()
    assert page.count("<svg") == 5 and "<b>" not in page
    for text in (page, repr(result), result._repr_html_(), str(result.to_dict())):
        assert not any(secret in text for secret in ("98765.4", "98,765", "Rarotonga", "abducted"))


@given(st.integers(0, 10_000), st.integers(8, 80), st.sampled_from(["y", "flag", "time", None]))
def test_any_small_table_gets_verdicts_and_valid_numbers(seed, people, outcome):
    rng, frame = np.random.default_rng(seed), table(people, seed)
    frame = frame.assign(
        arm=np.arange(people) % 2,
        b=np.arange(people) % rng.integers(2, 30) == 0,
        c=np.array(list("pqr"))[np.arange(people) % 3],
        time=np.exp(frame.y),
        flag=(np.arange(people) % rng.integers(2, 8) == 1).astype(int),
    )
    for name in ("a", "c", "x", "u", "y"):
        frame[name] = frame[name].mask((rng.random(people) < rng.random() ** 2) & (frame.index > 2))
    outcome = {"time": "time", "event": "flag"} if outcome == "time" else outcome
    kinds = {name: {"type": "continuous"} for name in "axu"} | {"c": {"type": "categorical"}}
    result = diagnosed(frame, visits=["u"], outcome=outcome, columns=kinds)
    found = result.to_frame().filter(regex="_p$|auc$").astype(float)
    assert not ((found < 0) | (found > 1)).any(axis=None)
    assert all(name in repr(result) for name in result.columns)


def test_the_command_prints_full_precision_and_writes_the_page(run, tmp_path):
    data, page = tmp_path / "pbc.csv", tmp_path / "gaps.html"
    trial = pybridge.data("pbcseq", data)
    done = run("diagnose", data, "--out", page, "--trees", 50, "--seed", 3, "--json")
    printed = json.loads(done.out)
    expected = pybridge.diagnose(trial, trees=50, seed=3).to_frame()
    assert [row["auc"] for row in printed["table"]][1:] == list(expected.auc[1:])
    assert set(printed["explanations"]) == set(expected.variable)
    assert "What cannot be known" in page.read_text(encoding="utf-8")
    for wrong in (("--out", data), ("--out", tmp_path / "gaps.txt"), ("--trees", 0)):
        assert run("diagnose", data, *wrong).code == 2


def test_columns_without_a_verdict_share_a_paragraph():
    frame = table(100)
    frame.loc[1, "a"] = frame.loc[2, "b"] = frame.loc[3, "c"] = np.nan
    printed = str(diagnosed(frame))
    assert printed.count("cannot be diagnosed") == 1
    assert "a, b, c cannot be diagnosed: under 5 people have a gap." in printed
