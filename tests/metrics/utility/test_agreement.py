"""The analyses that are run on both tables, and the state that the verdict draws from them."""

import json

import numpy as np
import pandas as pd
import pytest

from pybridge import InputError, Trial, estimate_effects, evaluate
from pybridge.engines import get_engine

SPEC = {"arm": "arm", "baseline": ["base", "sex"], "visits": ["mid"], "outcome": "y"}


def sample(people, seed, effect=0.6, noise=0.5):
    rng = np.random.default_rng(seed)
    base, arm = rng.normal(size=people), np.arange(people) % 2
    mid = base + 0.2 * arm + rng.normal(0, 0.5, people)
    y = base + effect * arm + rng.normal(0, noise, people)
    sex = rng.choice(["F", "M"], people)
    return pd.DataFrame({"base": base, "sex": sex, "arm": arm, "mid": mid, "y": y}).round(3)


def with_the_same_moments(frame, seed):
    """Other people, with each arm and sex's own means and covariances, as in a perfect replica."""
    rng, other, numbers = np.random.default_rng(seed), frame.copy(), ["base", "mid", "y"]
    for _, part in frame.groupby(["arm", "sex"]):
        z = rng.normal(size=(len(part), 3))
        z = np.linalg.qr(z - z.mean(axis=0))[0] * np.sqrt(len(part) - 1)
        cells = z @ np.linalg.cholesky(part[numbers].cov()).T + part[numbers].mean().to_numpy()
        other.loc[part.index, numbers] = cells.round(3)
    return other


@pytest.fixture(scope="module")
def real():
    return Trial(sample(200, 0), **SPEC)


def test_a_table_with_the_real_moments_gives_the_real_answers_and_no_alarm(real):
    other = with_the_same_moments(sample(200, 0), 1)
    result = evaluate(real, other, subgroups="sex", formulas="y ~ arm * base")
    assert result.verdict.state == "same_answers"
    assert result.verdict.fidelity.flag == result.verdict.disclosure.flag == ""
    assert set(result.answers().group) == {"main", "subgroup", "formula", "visit"}
    assert result.answers().difference.abs().max() < 0.01


def test_a_second_sample_is_like_another_trial(real):
    verdict = evaluate(real, sample(200, 3)).verdict
    assert (verdict.state, verdict.fidelity.flag) == ("same_population", "")
    assert {use.use: use.supported for use in verdict.uses}[
        "Reproducing the trial's results"
    ] == "no"


def test_an_adjusted_effect_that_flips_is_serious_though_the_unadjusted_one_is_kept():
    first = sample(200, 0, effect=-0.15, noise=0.2)
    first[["base", "mid", "y"]] += 0.3 * first[["arm"]].to_numpy()  # a chance imbalance
    result = evaluate(Trial(first, **SPEC), sample(200, 1, effect=0.15, noise=0.2))
    flags = result.answers().query("group == 'main'").set_index("analysis").flag
    assert flags.to_dict() == {"unadjusted": "", "adjusted": "serious"}
    assert result.verdict.state == "differs"


def test_a_lost_effect_is_found_among_many_arms():
    def many(seed, effect):
        rng, arm = np.random.default_rng(seed), np.arange(1200) % 30
        return pd.DataFrame({"arm": arm, "y": effect * (arm > 0) + rng.normal(size=1200)})

    verdict = evaluate(Trial(many(0, 1), arm="arm", outcome="y"), many(1, 0)).verdict
    assert "all active arms" in verdict.fidelity.findings[0].text


def test_without_an_outcome_no_effect_is_checked_unless_one_is_named():
    real = Trial(sample(100, 0), arm="arm", baseline=["base"], visits=["mid", "y"])
    other = sample(100, 1).drop(columns="sex")
    verdict = evaluate(real, other).verdict
    assert verdict.state == "no_effect_checked"
    assert "no effect was checked" in verdict.fidelity.text
    assert set(evaluate(real, other, outcome="mid").answers().query("group == 'main'").outcome) == {
        "mid"
    }


def test_the_spec_s_analysis_is_the_default_of_evaluate_and_of_estimate():
    frame = sample(120, 0)
    frame.loc[::9, "y"] = np.nan
    real = Trial(frame, **SPEC, analysis={"adjust": ["sex"], "subgroups": ["base"]})
    answers = evaluate(real, sample(120, 1)).answers()
    adjusted = answers.query("group == 'main' and analysis == 'adjusted'").iloc[0]
    estimated = estimate_effects(real, missing="complete_cases", seed=1).to_frame().iloc[0]
    x = np.c_[np.ones(120), frame.sex == "M", frame.arm][frame.y.notna()]
    beta, (squares,), *_ = np.linalg.lstsq(x, frame.y.dropna())
    assert adjusted.real_estimate == pytest.approx(beta[2]) == estimated.estimate
    assert adjusted.real_standard_error == pytest.approx(estimated.standard_error)
    assert adjusted.real_residual_sd == pytest.approx(np.sqrt(squares / (len(x) - 3)))
    upper = frame[frame.base > frame.base.median()].groupby("arm").y.mean()
    half = answers.query("analysis == 'base above its median, unadjusted'").iloc[0]
    assert half.real_estimate == pytest.approx(upper[1] - upper[0])


@pytest.mark.r
@pytest.mark.parametrize(
    ("outcome", "formula", "call"),
    [
        ("y", "y ~ arm * base + sex", "lm({}, d)"),
        ("event", "event ~ arm + I(base^2)", "glm({}, binomial, d)"),
        ({"time": "t", "event": "event"}, "Surv(t, event) ~ arm * sex", "coxph({}, d)"),
    ],
)
def test_a_formula_s_coefficients_are_r_s(outcome, formula, call, tmp_path):
    get_engine("r")
    from rpy2.robjects import r

    frame = sample(80, 0).assign(event=lambda f: 1 * (f.mid > 0), t=lambda f: np.exp(f.y).round(1))
    frame.to_csv(tmp_path / "d.csv")
    real = Trial(frame, arm="arm", baseline=["base", "sex"], outcome=outcome)
    found = evaluate(real, frame, formulas=formula).answers().query("group == 'formula'")
    r.assign("path", str(tmp_path / "d.csv"))
    r(f"library(survival); d <- read.csv(path); fit <- {call.format(formula)}")
    estimates = found.real_estimate if outcome == "y" else np.log(found.real_estimate)
    for ours, theirs in (
        (estimates, "coef(fit)"),
        (found.real_standard_error, "diag(vcov(fit))^.5"),
    ):
        assert list(ours) == pytest.approx(list(r(theirs))[-len(found) :], rel=1e-6)


def test_a_cluster_that_fixes_the_arm_is_not_adjusted_for_by_default():
    frame = sample(120, 0).assign(clinic=np.resize(list("ABCD"), 120))
    real = Trial(frame, arm="arm", baseline=["base", "clinic"], outcome="y")
    adjusted = evaluate(real, frame).answers().iloc[-1]
    assert (list(adjusted.adjusted_for), adjusted.agreement) == (["base"], "same")


def test_a_coefficient_of_one_person_is_not_shown():
    frame = sample(60, 0).assign(site=np.resize(list("BBCC"), 60))
    frame.loc[0, ["site", "y"]] = "Alone", 3.21
    real = Trial(frame, arm="arm", baseline=["site"], outcome="y")
    result = evaluate(real, frame, formulas="y ~ arm + site", subgroups="site")
    assert list(result.answers().query("group == 'formula'").contrast) == ["arm=1", "site=C"]
    assert "Alone" not in str(result.to_dict())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"adjust": "bsae"}, "base"),
        ({"outcome": "sex"}, "no outcome 'sex'"),
        ({"subgroups": "mid"}, "no baseline column 'mid'"),
        ({"formulas": "y ~ system(arm)"}, "no function 'system'"),
    ],
)
def test_an_analysis_that_cannot_be_run_is_refused(real, options, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(real, sample(30, 1), **options)


def test_the_command_takes_the_analyses(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["real.csv", "other.csv"]):
        sample(60, seed).to_csv(name, index=False)
    spec = 'arm = "arm"\nbaseline = ["base", "sex"]\nvisits = ["mid"]\noutcome = "y"'
    (tmp_path / "real.toml").write_text(spec)
    options = "--outcome", "mid", "--adjust", "sex", "--subgroup", "sex", "--formula", "y ~ base"
    answers = json.loads(run("evaluate", "real.csv", "other.csv", "--json", *options).out)[
        "answers"
    ]
    main = [(a["outcome"], a["adjusted_for"]) for a in answers if a["group"] == "main"]
    assert main == [("mid", []), ("mid", ["sex"])]
    assert {"y ~ base", "sex = F, adjusted"} <= {answer["analysis"] for answer in answers}
