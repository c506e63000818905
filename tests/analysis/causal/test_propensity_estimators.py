import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

import pybridge
from pybridge import InputError, MethodError, Trial, estimate_effects
from pybridge.analysis.analyse import analyse
from pybridge.analysis.causal import multitask as network
from pybridge.analysis.causal.propensity import match
from pybridge.analysis.context import AnalysisOptions
from pybridge.engines import get_engine
from pybridge.study.sources.confounded import ConfoundedCohort

ESTIMATORS = ["weighting", "weighted_regression", "matching"]


@pytest.fixture(scope="module")
def lalonde():
    return pybridge.data("lalonde")


@pytest.fixture(scope="module")
def gapped(lalonde):
    gaps = {name: {"rate": 0.3, "observed": {"age": -1}} for name in ("re74", "race")}
    return pybridge.ampute(lalonde, {"gaps": gaps}, seed=1).trial


def cohort(frame, baseline=("x1", "x2")):
    return Trial(frame, arm="treated", control=0, baseline=baseline, outcome="y", randomized=False)


def first(trial, estimator, **settings):
    return estimate_effects(trial, estimator=estimator, seed=1, **settings).to_frame().iloc[0]


def test_lalonde_gives_the_values_computed_in_r(lalonde, engine):
    assert len(lalonde) == 614 and lalonde.schema.variables[2].kind == "categorical"
    found = [first(lalonde, name, engine=engine).estimate for name in ESTIMATORS[:2]]
    assert found == pytest.approx([224.68, 712.74], abs=0.01)


@pytest.mark.parametrize("estimator", ESTIMATORS[:2])
def test_published_errors_are_hc0_and_balance_is_weighted(estimator):
    trial = ConfoundedCohort(300, 1.0).draw(1)
    x1, x2, t, y = trial.values.T
    x = np.column_stack([np.ones(300), x1, x2])
    beta = minimize(lambda b: np.sum(np.logaddexp(0, x @ b) - t * (x @ b)), np.zeros(3)).x
    w = 1 / np.where(t == 1, expit(x @ beta), expit(-x @ beta))
    x = np.column_stack([x[:, : 1 if estimator == "weighting" else 3], t])
    pull = np.linalg.inv(x.T * w @ x) @ x.T * w
    error = np.linalg.norm(pull[-1] * (y - x @ pull @ y))
    result = estimate_effects(trial, estimator=estimator, seed=1)
    found = result.to_frame().iloc[0]
    options = AnalysisOptions(estimator, published=True)
    (published,) = analyse(trial, options, get_engine("python"), 1).estimates
    assert published[1:3] == pytest.approx((pull[-1] @ y, error), rel=1e-4)
    assert found.estimate == pytest.approx(published.estimate)
    assert found.effective_size == pytest.approx(w.sum() ** 2 / (w @ w), rel=1e-4)
    apart = np.average(x1, weights=w * t) - np.average(x1, weights=w * (1 - t))
    spread = np.sqrt((x1[t == 1].var(ddof=1) + x1[t == 0].var(ddof=1)) / 2)
    assert result.balance().after[0] == pytest.approx(apart / spread, abs=1e-4)


@pytest.mark.r
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_engines_agree(lalonde, estimator):
    trial = pybridge.ampute(lalonde, {"gaps": {"re74": {"rate": 0.3}}}, seed=1).trial
    settings = {"missing": ["indicator", "mi_indicator"], "m": 2, "seed": 1}
    tables = [
        estimate_effects(trial, estimator=estimator, engine=engine, **settings).to_frame()
        for engine in ("python", "r")
    ]
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)


def test_each_of_several_arms_is_compared_with_control_alone():
    frame = ConfoundedCohort(400, 1.0).draw(2).to_frame()
    frame.loc[(frame.treated == 1) & (frame.index % 2 == 0), "treated"] = 2
    for estimator in ESTIMATORS:
        both = estimate_effects(cohort(frame), estimator=estimator, seed=1).to_frame()
        alone = first(cohort(frame[frame.treated != 1]), estimator)
        assert both.estimate[1] == pytest.approx(alone.estimate)


def test_balance_shows_a_level_that_only_a_later_arm_has():
    frame = ConfoundedCohort(400, 1.0).draw(2).to_frame()
    frame.loc[(frame.treated == 1) & (frame.index % 2 == 0), "treated"] = 2
    frame["site"] = np.where((frame.treated == 2) & (frame.index % 3 == 0), "new", "old")
    found = estimate_effects(cohort(frame, ["x1", "site"]), estimator="weighting", seed=1)
    assert found.balance().query("arm == '2' and term != 'x1'").before.abs().item() > 0.5
    assert "still differ by over 0.1 SD in 'site=" in str(found.notes)


def test_matching_says_when_it_leaves_out_many_of_the_treated(lalonde):
    found = estimate_effects(lalonde, estimator="matching", seed=1)
    assert found.to_frame().people[0] / 2 < 0.9 * 185 and "no control near" in str(found.notes)


def test_matching_is_a_paired_t_test():
    trial = ConfoundedCohort(300, 1.0).draw(1)
    x1, _, t, y = trial.values.T
    pairs = match(x1, t == 1)  # with one covariate, the score's logit is a multiple of it
    test = stats.ttest_rel(*y[pairs.T])
    found = first(trial, "matching", adjust=["x1"])
    assert (found.lower, found.upper) == pytest.approx(tuple(test.confidence_interval()))
    assert found.people == pairs.size


def test_weights_for_lost_outcomes_multiply_the_propensity_weights():
    frame = ConfoundedCohort(20_000, 0.0).draw(3).to_frame()
    frame["y"] += 2 * frame.treated * frame.x1  # an effect of 0 on average
    frame["y"] = frame.y.mask(np.random.default_rng(0).random(len(frame)) < expit(frame.x1 - 1))
    trial = cohort(frame)
    assert first(trial, "weighting", missing="complete_cases").estimate < -0.4
    assert abs(first(trial, "weighting", missing="ipw").estimate) < 0.2


def test_matching_is_not_misled_by_a_file_sorted_by_its_outcome():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=2000)
    treated = 1 * (rng.random(2000) < 0.1 + 0.1 * x)
    frame = pd.DataFrame({"x1": x, "treated": treated, "y": x + rng.normal(size=2000)})
    assert abs(first(cohort(frame.sort_values("y"), ["x1"]), "matching").estimate) < 0.25


def test_the_bootstrap_sees_that_the_weights_were_estimated():
    trials = [ConfoundedCohort(300, 0.0).draw(seed) for seed in range(40)]
    spread = np.std([first(trial, "weighting").estimate for trial in trials], ddof=1)
    errors = [first(trial, "weighting", bootstrap=30).standard_error for trial in trials[:8]]
    assert np.mean(errors) == pytest.approx(spread, rel=0.3)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_what_cannot_be_estimated_is_refused(estimator):
    frame = ConfoundedCohort(200, 0.0).draw(1).to_frame()
    with pytest.raises(MethodError, match="do not overlap"):
        first(cohort(frame.assign(treated=1 * (frame.x1 > 0))), estimator)
    lost = cohort(frame.assign(x2=frame.x2.mask(frame.treated.cumsum() * frame.treated > 1)))
    with pytest.raises(MethodError, match="arm '1' has under two people"):
        first(lost, estimator, missing="complete_cases")
    with pytest.raises(InputError, match="needs baseline columns"):
        first(cohort(frame), estimator, adjust=False)
    twice = cohort(frame.assign(x3=2 * frame.x1), ["x1", "x2", "x3"])
    assert first(twice, estimator).estimate == pytest.approx(
        first(cohort(frame), estimator).estimate
    )


def test_a_covariate_that_one_whole_arm_lacks_is_never_dropped_in_silence():
    frame = ConfoundedCohort(200, 0.0).draw(1).to_frame()
    trial = cohort(frame.assign(x2=frame.x2.mask(frame.treated == 1)))
    with pytest.raises(MethodError, match="an arm has 'x2'"):
        first(trial, "weighting")
    assert first(trial, "weighting", adjust=["x1"]).people == 200


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "matching", "missing": "ipw"}, "does not take ipw"),
        ({"estimator": "matching", "bootstrap": 50}, "not valid for matching"),
        ({"estimator": "linear", "missing": "mtnn"}, "does not take mtnn"),
        ({"estimator": "weighting", "bootstrap": 3}, "20 to"),
        ({"estimator": "weighting", "loss_weights": [1, -1, 1]}, "loss_weights"),
        ({"estimator": "msm"}, "arm changes within people"),
    ],
)
def test_options_that_do_not_go_together_are_named(lalonde, settings, message):
    with pytest.raises(InputError, match=message):
        estimate_effects(lalonde, **settings)


def test_the_networks_gradient_is_that_of_its_loss():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=(4, 3)), rng.normal(size=(3, 5))]
    x, targets, shares = rng.random((3, 3, 9))

    def loss():
        units = np.vstack([expit(layers[0] @ x), np.ones(9)])
        out = layers[1] @ units
        entropy = np.logaddexp(0, out[1:]) - targets[1:] * out[1:]
        return np.sum(shares * np.vstack([(out[:1] - targets[:1]) ** 2 / 2, entropy]))

    slopes = network.gradient(layers, x, np.ones((5, 9)), targets, shares, 1)
    for layer, slope in zip(layers, slopes, strict=True):
        for at in np.ndindex(layer.shape):
            before = loss()
            layer[at] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(slope[at], abs=1e-4)


def test_the_network_learns_a_score_that_balances():
    gaps = {"gaps": {"x2": {"rate": 0.1}}}
    trial = pybridge.ampute(ConfoundedCohort(300, 0.0).draw(1), gaps, seed=1).trial
    own, published = (
        estimate_effects(trial, estimator="weighting", missing="mtnn", loss_weights=loss, seed=1)
        for loss in (None, (1, 1, 1))
    )
    balance = own.balance()
    assert (balance.before > 0.4).all() and (balance.after.abs() < 0.2).all()
    assert abs(own.to_frame().estimate[0]) < 0.3 < published.to_frame().estimate[0]


def test_the_network_does_not_hide_a_lack_of_overlap():
    frame = ConfoundedCohort(40, 0.0).draw(1).to_frame()
    frame = frame.assign(treated=1 * (frame.x1 > 0), x2=frame.x2.mask(frame.index < 5))
    with pytest.raises(MethodError, match="do not overlap"):
        first(cohort(frame), "weighted_regression", missing="mtnn")


def test_the_command_shows_balance_and_overlap(gapped, run, tmp_path):
    data, page = tmp_path / "lalonde.csv", tmp_path / "page.html"
    assert run("data", "lalonde", "--out", data).code == 0
    pybridge.write_table(gapped.to_frame(), data)
    options = "--estimator matching --missing indicator,mi --m 2 --iterations 1 --seed 1 --json"
    done = run("estimate", data, *options.split(), "--out", page)
    terms = {row["term"] for row in json.loads(done.out)["balance"]}
    assert {"race=black", "race=white", "seen(re74)"} <= terms
    assert "Standardized difference" in page.read_text() and "Propensity score" in page.read_text()
