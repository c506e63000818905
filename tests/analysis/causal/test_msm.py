import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pybridge
from pybridge import InputError, MethodError, Trial, estimate_effects
from pybridge.analysis.causal.propensity import fitted_logits, inverse_probabilities
from pybridge.engines import get_engine
from pybridge.study.sources.switching import SwitchingCohort

# The effects of the treatments at visits 4, 3, 2 and 1 on the last outcome, from the equations.
CUMULATIVE = np.cumsum([0.092241, 0.056896, 0.032759, 0.018103])
GAPS = {"x": -2.5, "y": -2.5, "dropout": -3.0}
SPEC = {
    "id": "id",
    "arm": "a",
    "control": 0,
    "baseline": ["s", "z"],
    "visits": ["x", "y"],
    "outcome": "y",
    "long": {"visit": "visit"},
}


def simulated(people, seed=1, gaps=GAPS):
    cohort = SwitchingCohort(people)
    return cohort.ampute(cohort.draw(seed), gaps, seed + 1)


def table(trial, **settings):
    return estimate_effects(trial, **{"bootstrap": 0, "seed": 1} | settings).to_frame()


@pytest.fixture(scope="module")
def long():
    return simulated(400, gaps={}).to_frame()


def chance(x, y):
    """Of what happened, by Newton's method."""
    x, y, beta = x.to_numpy(float), y.to_numpy(float), np.zeros(x.shape[1])
    for _ in range(12):
        p = expit(x @ beta)
        beta += np.linalg.solve(x.T * (p * (1 - p)) @ x, x.T @ (y - p))
    return np.where(y == 1, p, 1 - p)


def ratio(rows, happened, confounders):
    stable = pd.get_dummies(rows.visit.astype(int)).join(rows[["s", "z", "last_a"]])
    each = chance(stable, happened) / chance(stable.join(rows[confounders]), happened)
    return pd.Series(each, rows.index).groupby(rows.id).prod()


def test_weights_and_errors_equal_a_plain_calculation_on_the_long_table():
    frame = simulated(1500, gaps={"dropout": -2.0}).to_frame()
    frame = frame.astype(dict.fromkeys("asxy", float)).set_index(["id", "visit"])
    frame = frame.unstack().stack(future_stack=True).reset_index()  # a row for every visit
    frame[["s", "z"]] = frame.groupby("id")[["s", "z"]].ffill()
    found = table(Trial(frame, SPEC), missing="ipw").iloc[-1]

    rows = frame.join(frame.groupby("id")[["a", "x", "y"]].shift().add_prefix("last_"))
    treated, asked = rows[rows.visit.between(1, 4) & rows.y.notna()], rows[rows.last_y.notna()]
    weights = ratio(treated, treated.a, ["x", "y"])
    weights *= ratio(asked, asked.y.notna(), ["last_x", "last_y"])
    end = rows[(rows.visit == 5) & rows.y.notna()].set_index("id")
    given = frame.pivot(index="id", columns="visit", values="a").loc[end.index, 1:4]
    x, w = np.column_stack([np.ones(len(end)), end.s, end.z, given]), weights[end.index].to_numpy()
    pull, y = np.linalg.inv(x.T * w @ x) @ x.T * w, end.y.to_numpy()
    own = pull[3:].sum(axis=0)
    error = np.linalg.norm(own * (y - x @ pull @ y)) * np.sqrt(len(y) / (len(y) - 7))
    expected = [own @ y, error, len(y), w.mean(), w.max(), w.sum() ** 2 / (w @ w)]
    names = ["estimate", "standard_error", "people", "mean_weight", "max_weight", "effective_size"]
    assert found[names].tolist() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("missing", ["ipw", "mi_norm", "mi"])
def test_the_known_effect_at_each_visit_is_recovered(missing):
    found = table(simulated(20_000), missing=missing, m=3, iterations=4)
    assert list(found.visit) == ["2", "3", "4", "5"]
    assert (abs(found.estimate - CUMULATIVE) < 3 * found.standard_error).all()
    assert (found.standard_error < 0.015).all()


def test_imputing_from_the_past_does_not_see_the_future():
    trial = simulated(300)
    changed = trial.values.copy()
    changed[:, trial.schema.index("x@5")] *= -1
    one, other = (
        table(t, missing=["mi_past", "mi_norm"], m=2, iterations=2).query("visit == '2'").estimate
        for t in (trial, Trial.from_values(trial.schema, changed))
    )
    assert one.iloc[0] == other.iloc[0] and one.iloc[1] != other.iloc[1]


@pytest.mark.parametrize("missing", ["ipw", "mi_norm"])
def test_the_bootstrap_is_near_the_true_spread(missing):
    settings = {"missing": missing, "m": 5, "iterations": 1, "outcome": "y@3"}
    spread = np.std([table(simulated(400, s), **settings).estimate[1] for s in range(0, 60, 2)])
    found = table(simulated(400), bootstrap=50, **settings)
    assert found.standard_error[1] == pytest.approx(spread, rel=0.35)


@pytest.mark.r
def test_the_engines_agree():
    trial, settings = simulated(300), {"missing": ["ipw", "mi_norm"], "m": 2, "iterations": 1}
    tables = [table(trial, engine=engine, **settings) for engine in ("python", "r")]
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)


def test_how_the_table_is_laid_out_changes_nothing(long):
    expected = table(Trial(long, SPEC)).estimate
    labelled = long.assign(a=long.a.map({0: "untreated", 1: "drug"})).sample(frac=1, random_state=0)
    keys = {"control": "untreated", "baseline": ["s", "z", "x", "y"]}
    assert table(Trial(labelled, SPEC | keys)).estimate.tolist() == pytest.approx(expected.tolist())
    last = long.assign(end=long.groupby("id").y.transform("last"))[long.visit < 5]
    (found,) = table(Trial(last, SPEC | {"outcome": "end"})).estimate
    assert found == pytest.approx(expected.iloc[-1])


def test_visits_without_a_row_are_gaps_in_the_treatment_too():
    frame = simulated(4000).to_frame().dropna(subset=["x", "y"], how="all")
    found = table(Trial(frame, SPEC), missing=["ipw", "mi_norm"], m=3, iterations=3)
    last = found[found.visit == "5"]
    assert (abs(last.estimate - 0.2) < 3 * last.standard_error).all()
    assert last.people.iloc[0] < last.people.iloc[1] == 4000


def test_a_treatment_that_starts_at_once_and_never_stops():
    rng, people, rows = np.random.default_rng(0), 4000, []
    x, a = rng.normal(size=people), np.zeros(people)
    for visit in range(4):  # by lowering x, each treatment adds 1, 0.5 and 0.25 to later outcomes
        x = 0.5 * x - a + rng.normal(size=people)
        a = np.maximum(a, rng.random(people) < expit(0.7 * x - 1))
        y = rng.normal(-x)
        rows.append(pd.DataFrame({"id": range(people), "visit": visit, "x": x, "y": y, "a": a}))
    found = table(Trial(pd.concat(rows), SPEC | {"baseline": []}))
    assert (abs(found.estimate - [1, 1.5, 1.75]) < 3 * found.standard_error).all()


def test_a_visit_without_any_treatment_is_named(long):
    trial = Trial(long.assign(a=long.a.mask(long.visit == 2)), SPEC)
    notes = str(estimate_effects(trial, bootstrap=0, seed=1).notes)
    assert notes.count("nobody has a treatment") == 1 and "at visit 2" in notes


def test_a_fit_that_breaks_down_gives_no_weights():
    """R's iterations, which both engines follow, can overshoot and then stop at chances of 0."""
    x = np.column_stack([np.ones(4), [-1.0, 0, 1, 2]])
    happened = np.array([False, True, False, True])
    logits = fitted_logits(get_engine("python"), x, happened)
    assert (1 / inverse_probabilities(logits, happened)) == pytest.approx(
        chance(pd.DataFrame(x), pd.Series(happened))
    )
    with pytest.raises(MethodError, match="no chance"):
        inverse_probabilities(1e3 * logits, happened)


def test_people_without_a_first_treatment_are_left_out(long):
    trial = Trial(long.iloc[1:], SPEC)
    assert len(trial) == 399 and "1 person without a treatment at the first" in str(trial.notes)
    pd.testing.assert_frame_equal(table(trial), table(Trial(long.iloc[6:], SPEC)))


def test_what_cannot_be_estimated_is_refused(long):
    with pytest.raises(InputError, match="duplicate id and visit"):
        Trial(pd.concat([long, long[8:9]], ignore_index=True), SPEC)
    with pytest.raises(MethodError, match="do not overlap"):
        table(Trial(long.assign(a=1 * (long.x > 0)), SPEC))
    with pytest.raises(MethodError, match="nobody's treatment differs"):
        table(Trial(long.assign(a=1 * (long.visit > 1)), SPEC))
    with pytest.raises(MethodError, match="singular"):
        table(Trial(long.assign(a=long.s * (long.visit > 0)), SPEC), estimator="msm")
    with pytest.raises(InputError, match="two levels"):
        table(Trial(long.assign(a=long.a + long.s), SPEC))
    with pytest.raises(InputError, match="linear estimator cannot take a time-varying"):
        table(Trial(long, SPEC), estimator="linear")


def test_a_visit_with_an_empty_arm_alone_has_no_estimate(long):
    lost = (long.visit == 5) & (long.a.shift() == 1).fillna(False)
    trial = Trial(long.assign(y=long.y.mask(lost)), SPEC)
    found = estimate_effects(trial, missing="complete_cases", bootstrap=0, seed=1)
    assert found.to_frame().estimate.isna().tolist() == [False, False, False, True]
    assert "at visit 5" in str(found.notes) and "no treated" in str(found.notes)


def test_estimate_takes_a_file_that_the_generators_refuse(long, run, tmp_path):
    data, page = tmp_path / "long.csv", tmp_path / "page.html"
    pybridge.write_table(long, data)
    drafted = run("init", data, "--arm", "a", "--outcome", "y", "--out", data.with_suffix(".toml"))
    assert drafted.code == 0
    done = run("estimate", data, "--estimator", "msm", "--bootstrap", 20, "--json", "--out", page)
    assert len(json.loads(done.out)["table"]) == 4 and "Effective size" in page.read_text()
    for command, out in (("generate", "synthetic.csv"), ("fit", "model.json")):
        refused = run(command, data, "--out", tmp_path / out)
        assert refused.code == 2 and "'a' changes within" in refused.err
        assert "time-varying treatment" in refused.err and not (tmp_path / out).exists()
