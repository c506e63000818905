"""`evaluate` and `estimate` give one answer to one analysis."""

import numpy as np
import pandas as pd
import pytest

from pybridge import InputError, Trial, estimate_effects, evaluate

LIMITS = ["estimate", "lower", "upper"]
SUFFIXES = ["", "_lower", "_upper"]
# Per kind of outcome: its name, and the estimators whose measures `evaluate` lists.
KINDS = {
    "continuous": ("y", [None]),
    "count": ("y", [None, "rate_ratio"]),
    "ordinal": ("y", [None, "win_odds"]),
    "binary": ("y", [None]),
    "categorical": ("y=1", [None]),
    "time": ("y", [None]),
}


def trial_with(kind, outlier=0):
    rng, n = np.random.default_rng(0), 240
    x, arm = rng.normal(size=n).round(3), np.arange(n) % 3
    latent = 0.5 * x + 0.3 * arm + rng.normal(size=n)
    y = {
        "continuous": latent.round(3) + outlier * (np.arange(n) == 1),
        "count": rng.poisson(np.exp(1 + latent / 2)),
        "binary": latent > 0.5,
        "time": np.ceil(20 * np.exp(-latent)).clip(max=60),
    }.get(kind, np.digitize(latent, [-0.3, 0.8]))
    frame = pd.DataFrame({"x": x, "arm": arm, "y": y * 1.0, "event": 1 * (rng.random(n) < 0.8)})
    if kind == "time":
        return Trial(frame, arm="arm", baseline=["x"], outcome={"time": "y", "event": "event"})
    frame.loc[::11, "y"] = np.nan
    return Trial(frame, arm="arm", baseline=["x"], outcome="y", columns={"y": {"type": kind}})


@pytest.mark.parametrize("kind", KINDS)
def test_evaluate_and_estimate_agree(kind):
    trial, (outcome, estimators) = trial_with(kind), KINDS[kind]
    evaluation = evaluate(trial, trial, outcome=outcome)
    answers = evaluation.answers().query("group == 'main' and contrast in ('1', '2')")

    def estimated(**options):
        return estimate_effects(trial, outcome=outcome, missing="complete_cases", **options)

    for analysis, adjust in (("unadjusted", False), ("adjusted", True)):
        rows, result = answers[answers.analysis == analysis], estimated(adjust=adjust)
        assert list(rows.measure) == [result.measure] * 2
        columns = [*LIMITS, "standard_error", "p", "people"]
        real = rows[[f"real_{name}" for name in columns]]
        np.testing.assert_allclose(real, result.to_frame()[columns], rtol=1e-9)

    for estimator in estimators:
        result = estimated(adjust=False, estimator=estimator)
        metric = result.measure.replace(" ", "_")
        listed = [
            [
                evaluation.score(metric + end, f"{outcome}: {arm}")
                for end in ("", "_lower", "_upper")
            ]
            for arm in (1, 2)
        ]
        np.testing.assert_allclose(listed, result.to_frame()[LIMITS], rtol=1e-9)


def test_evaluate_winsorizes_a_lone_outlier_and_says_so():
    trial = trial_with("continuous", outlier=50)
    evaluation = evaluate(trial, trial)
    estimated = estimate_effects(trial, adjust=False, missing="complete_cases").to_frame()
    assert evaluation.score("mean_difference", "y: 1") < estimated.estimate[0] - 0.5
    assert any("lone extreme" in note.message for note in evaluation.notes)


@pytest.mark.parametrize(("kind", "estimator"), [("count", "rate_ratio"), ("ordinal", "win_odds")])
def test_the_two_sample_estimators_pool_and_refuse_what_they_would_ignore(kind, estimator):
    trial = trial_with(kind)
    result = estimate_effects(trial, estimator=estimator, m=5, seed=1)
    table = result.to_frame()
    assert "unadjusted" in result.estimand and (table.people == 240).all()
    np.testing.assert_allclose(table.estimate**2, table.lower * table.upper)  # a ratio's interval
    with pytest.raises(InputError, match="takes no covariates"):
        estimate_effects(trial, estimator=estimator, adjust="x")
    with pytest.raises(InputError, match="does not take ipw"):
        estimate_effects(trial, estimator=estimator, missing="ipw")
