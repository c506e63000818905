import numpy as np
import pandas as pd
import pytest

from pybridge import Trial, data
from pybridge.api.evaluate import evaluate
from pybridge.engines import get_engine
from pybridge.metrics.disclosure.copies import (
    distance_to_closest_record,
    exact_copies,
    unique_values,
)
from pybridge.metrics.profile import Profile
from pybridge.metrics.registry import SCORES
from pybridge.metrics.similarity.auc import arm_imbalance
from pybridge.metrics.similarity.grading import similarity_scores
from pybridge.metrics.utility.interval_overlap import effect_readings, overlap
from pybridge.metrics.validity.constraints import impossible_values

ENGINE = get_engine("python")
SPEC = {"arm": "arm", "baseline": ["x", "z", "site"], "visits": ["v1", "v2"], "outcome": "y"}


def sample(people, seed, effect=1.0):
    rng = np.random.default_rng(seed)
    x, arm = rng.normal(size=people), rng.permutation(np.arange(people) % 2)
    v1 = x + rng.normal(size=people)
    gone = rng.random(people) < 1 / (1 + np.exp(1 - 2 * x))
    columns = {
        "x": 50 + 5 * x,
        "z": np.exp(x + rng.normal(size=people)),
        "site": rng.choice(list("ABCD"), people),
        "arm": arm,
        "v1": np.where(gone, np.nan, v1),
        "v2": np.where(gone | (rng.random(people) < 0.2), np.nan, v1 + rng.normal(size=people)),
        "y": effect * arm + x + rng.normal(size=people),
    }
    return pd.DataFrame(columns).round(2)


@pytest.fixture(scope="module")
def real():
    return Trial(sample(400, 0), **SPEC)


def findings(*tables, **more):
    verdict = evaluate(*tables, **more).verdict
    return {f.kind: f for f in verdict.fidelity.findings + verdict.disclosure.findings}


@pytest.mark.parametrize(("people", "others"), [(22, 22), (400, 400), (60, 600)])
def test_a_second_sample_passes(people, others):
    real = Trial(sample(people, 1), **SPEC)
    assert not findings(real, sample(others, 2), holdout=sample(people, 3))


def test_a_shuffled_column_is_named(real):
    other = sample(400, 1)
    found = findings(real, other.assign(z=np.random.default_rng(0).permutation(other.z)))
    assert found["association"].columns == ("z",)
    assert found["association"].flag == "serious"


def test_many_slightly_weakened_correlations_are_found_together():
    def visits(seed, shared):
        rng = np.random.default_rng(seed)
        cells = shared**0.5 * rng.normal(size=(900, 1))
        cells = cells + (1 - shared) ** 0.5 * rng.normal(size=(900, 6))
        return pd.DataFrame(cells, columns=list("abcdef")).round(2).assign(arm=np.arange(900) % 2)

    found = findings(Trial(visits(0, 0.85), arm="arm", visits=list("abcdef")), visits(1, 0.77))
    assert found["overall"].flag == "minor"
    assert "Spearman score averages" in found["overall"].text


def test_completely_random_gaps_are_named(real):
    other, rng = sample(400, 1), np.random.default_rng(0)
    gaps = rng.permutation(other[["v1", "v2"]].isna().to_numpy())
    v1 = (other.x - 50) / 5 + rng.normal(size=400)
    other[["v1", "v2"]] = np.where(gaps, np.nan, np.c_[v1, v1 + rng.normal(size=400)].round(2))
    found = findings(real, other)
    assert "v1 on x" in found["gap_dependence"].text
    assert "missing" not in found


def test_an_arm_that_depends_on_baseline_is_named(real):
    other = sample(400, 1)
    other["arm"] = 1 * (other.x + np.random.default_rng(0).normal(0, 8, 400) > 50)
    assert "x" in findings(real, other)["randomization"].columns


def test_a_lost_effect_impossible_values_and_broken_dropout_are_named(real):
    other = sample(400, 1, effect=0)
    other.loc[:30, "z"] = -1
    other["v2"] = other.v2.to_numpy()[::-1]
    found = findings(real, other)
    assert found["effect"].columns == ("y",)
    assert found["impossible"].columns == ("z",)
    assert "return after a missed visit" in found["gap_patterns"].text


def test_one_copied_row_is_found(real):
    other = pd.concat([sample(399, 1), sample(400, 0)[:1]])
    assert findings(real, other)["copies"].text.startswith("1 synthetic row is a copy")


def test_a_copy_with_noise_is_found(real):
    other = sample(400, 0).eval("x = x + 0.02")
    result = evaluate(real, other, holdout=sample(400, 1))
    assert result.verdict.disclosure.flag == "serious"
    assert (result.score("copied_rows"), result.score("holdout_share")) == (0, 1)


def test_coarse_data_match_by_chance_but_a_copy_is_still_found():
    rng = np.random.default_rng(0)
    first, second = (
        pd.DataFrame(rng.integers(0, 2, (200, 6)), columns=list("abcdef")) for _ in "12"
    )
    real = Trial(first, arm="a", visits=list("bcdef"))
    assert not findings(real, second)
    assert findings(real, first)["copies"].flag == "serious"


def test_leaving_out_rare_labels_is_not_held_against_a_table():
    first = sample(400, 0)
    first.loc[:99, "site"] = [f"own {k}" for k in range(100)]
    real = Trial(first, **SPEC, columns={"site": {"type": "categorical"}})
    assert not findings(real, sample(400, 1))


@pytest.mark.parametrize("others", [150, 1500])
def test_yardsticks_are_what_second_samples_score(others):
    whole = Trial(sample(400 + 30 * others, 5), **SPEC)
    everyone = Profile(whole)
    real = Profile(everyone.rows(np.arange(400)).trial)
    second = Profile(everyone.rows(np.arange(400, 400 + others)).trial, real)
    metrics = [metric for metric in SCORES.bundled.values() if not metric.of_missingness]
    yardsticks = {
        r.metric: r.yardstick
        for r in similarity_scores(metrics, real, second, 0, "observed")
        if r.variable == "all"
    }

    rng = np.random.default_rng(0)
    pairs = [np.split(rng.permutation(len(whole))[: 400 + others], [400]) for _ in range(60)]
    for metric in metrics:
        scores = [metric.measure(*map(everyone.rows, rows), 0).values.mean() for rows in pairs]
        assert 1 - yardsticks[metric.name] == pytest.approx(1 - np.mean(scores), rel=0.2)


@pytest.mark.parametrize("decimals", [-1, 0, 2])
def test_yardsticks_from_formulas_are_what_second_samples_score(decimals):
    """Rounded to tens, most people have a twin, and ties decide the distances."""
    frame = sample(8000, 5).round({"x": decimals})
    whole = Trial(frame, arm="arm", baseline=["x", "site"], outcome="y")
    if decimals < 2:
        whole = Trial(frame.assign(y=frame.y > 0), whole.spec)
    rng, found = np.random.default_rng(0), {}
    for seed in range(80):
        parts = np.split(rng.permutation(len(whole))[:500], [160, 200])
        real, held, other = (Trial.from_values(whole.schema, whole.values[k]) for k in parts)
        real = Profile(real)
        held, other = Profile(held, real), Profile(other, real)
        readings = exact_copies(real, other, seed) + unique_values(real, other)[-1:]
        readings += (
            distance_to_closest_record(real, other, None, seed)[0]
            + distance_to_closest_record(real, other, held, seed)[0][2:]
        )
        readings += arm_imbalance(real, other)
        readings += effect_readings(real, other, ENGINE, "observed")[-1:]
        for r in (r for r in readings if not r.reason):
            found.setdefault((r.metric, r.variable), []).append(r.value - r.yardstick)
    assert len(found) >= 8
    for name, errors in found.items():
        assert abs(np.mean(errors)) < max(3 * np.std(errors) / len(errors) ** 0.5, 0.003), name


def test_a_visit_attended_early_is_possible_and_one_long_after_death_is_not():
    trial = data("pbcseq")
    real, values = Profile(trial), trial.values.copy()
    assert (trial.schema.impossible(values) & ~np.isnan(values)).any()
    assert impossible_values(real, real, [])[0].value == 0
    values[:, trial.schema.having("time")] = 50
    other = Profile(Trial.from_values(trial.schema, values), real)
    total, *rules = impossible_values(real, other, [])
    assert (total.value > 0.8, total.yardstick, rules[0].flag) == (True, 0, "serious")


def test_overlap():
    assert overlap(np.array([0, 4]), np.array([2, 4])) == 0.75
    assert overlap(np.array([0, 1]), np.array([2, 3])) == -1


def test_halves_of_a_real_trial_pass():
    trial = data("actg175")
    rows = np.random.default_rng(0).permutation(len(trial))
    assert not findings(
        *(Trial.from_values(trial.schema, trial.values[rows[k::2]]) for k in (0, 1))
    )
