"""Cluster-randomized trials: a second trial passes, a fault is found, and formulas are robust."""

import numpy as np
import pandas as pd
import pytest

from pybridge import Trial, evaluate
from pybridge.metrics.design_effects import of_means
from pybridge.metrics.profile import Profile


def clinics(seed, count=20, size=40, icc=0.2):
    rng = np.random.default_rng(seed)
    clinic = np.repeat(np.arange(count), rng.integers(size // 2, size * 3 // 2, count))

    def clustered():
        own = rng.normal(size=len(clinic))
        return icc**0.5 * rng.normal(size=count)[clinic] + (1 - icc) ** 0.5 * own

    age, base, arm = clustered(), clustered(), clinic % 2
    y = 0.6 * base + 0.3 * arm + clustered()
    frame = pd.DataFrame({"age": 60 + 8 * age, "base": base, "y": y}).round(2)
    frame["y"] = frame.y.mask(clustered() > 1)
    return frame.assign(
        clinic=[f"C{seed}-{k}" for k in clinic],
        arm=arm,
        smoker=1 * (clustered() > 0.5),
        job=np.array(list("abc"))[np.digitize(clustered(), [-0.5, 0.5])],
    )


def trial(frame, outcome="y"):
    baseline = ["age", "base", "smoker", "job"]
    return Trial(frame, arm="arm", cluster="clinic", baseline=baseline, outcome=outcome)


def test_the_design_effect_is_kishs():
    real = trial(frame := clinics(0, count=400, size=20))
    sizes = frame.clinic.value_counts()
    found = Profile(real)[of_means].expected([real.schema.names.index("age")])
    assert found == pytest.approx(1 + (sizes @ sizes / sizes.sum() - 1) * 0.2, rel=0.15)


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_a_second_trial_in_new_clusters_passes(seed):
    assert evaluate(trial(clinics(seed)), clinics(seed + 1)).verdict.fidelity.flag == ""


def test_faults_are_still_found():
    other = clinics(1)
    other["age"] += 12
    other["base"] = np.random.default_rng(0).permutation(other.base)
    scores = evaluate(trial(clinics(0)), other).to_frame()
    flagged = set(scores.query("flag != ''")[["metric", "variable"]].itertuples(index=False))
    assert {("mean_shift", "age"), ("pearson_score", "base:y")} <= flagged


@pytest.mark.parametrize("kind", ["number", "binary", "time"])
def test_a_formula_has_the_cluster_robust_error_of_the_same_effect(kind):
    frame = clinics(0, count=12, size=20).dropna()
    frame = frame.assign(cured=1 * (frame.y > 0), days=np.exp(frame.y + 4).round(), event=1)
    frame.loc[frame.index[::5], "event"] = 0
    outcome, response = {
        "number": ("y", "y"),
        "binary": ("cured", "cured"),
        "time": ({"time": "days", "event": "event"}, "Surv(days, event)"),
    }[kind]
    formula = f"{response} ~ base + arm"
    result = evaluate(trial(frame, outcome), frame, adjust="base", formulas=formula)
    answers = result.answers().set_index(["analysis", "contrast"])
    effect, coefficient = answers.loc["adjusted"].iloc[0], answers.loc[formula, "arm=1"]
    for part in ("real_standard_error", "real_p"):
        assert coefficient[part] == pytest.approx(effect[part], rel=1e-4)
