"""Spreads, curves, survival and collapsed columns: their values, and the faults that they name."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pybridge import Trial, evaluate
from pybridge.metrics.profile import Profile
from pybridge.metrics.similarity.dependence import fisher_z, multiple_correlations
from pybridge.metrics.similarity.moments import log_sd_ratio
from pybridge.metrics.validity.diversity import diversity
from pybridge.metrics.wald import difference_standard_error
from pybridge.trial.align import align

N = 300
SPEC = {
    "arm": "arm",
    "baseline": ["x", "bent", "site", "country", "y0"],
    "visits": ["y1", "progressed"],
    "outcome": {"time": "days", "event": "died"},
}


def sample(seed):
    rng = np.random.default_rng(seed)
    x, y0, site = rng.normal(size=N), rng.normal(50, 10, N), rng.integers(0, 6, N)
    days = np.ceil(rng.exponential(100, N))
    columns = {
        "x": x,
        "bent": x**2 + rng.normal(0, 0.4, N),
        "site": np.array(list("ABCDEF"))[site],
        "country": np.where((site < 2) | ((site == 2) & (rng.random(N) < 0.5)), "N", "S"),
        "y0": y0,
        "arm": np.arange(N) % 2,
        "y1": y0 + rng.normal(0, 1, N),
        "progressed": np.ceil(np.minimum(days, 250) * rng.random(N)),
        "days": np.minimum(days, 250),
        "died": 1 * (days < 250),
    }
    return pd.DataFrame(columns).round(2)


def crossing(t, rng):
    days = np.where(
        t.arm, np.ceil(rng.exponential(np.where(rng.random(N) < 0.6, 15, 3000))), t.days
    )
    return t.assign(days=np.minimum(days, 250), died=1 * (days < 250), progressed=1)


def shuffled(name):
    return lambda t, rng: t.assign(**{name: rng.permutation(t[name])})


FAULTS = {
    "change": (lambda t, rng: t.eval("y1 = 2 * y1 - y0").round(2), "spread", {"y0", "y1"}),
    "one arm": (lambda t, rng: t.eval("x = x * (0.4 + arm)").round(2), "spread", {"x"}),
    "u shape": (shuffled("bent"), "nonlinear", {"x", "bent"}),
    "collapse": (lambda t, rng: t.assign(y1=50.0), "collapse", {"y1"}),
    "label": (lambda t, rng: t.replace({"site": {"F": "E"}}), "levels", {"site"}),
    "baseline": (lambda t, rng: t.eval("x = x + arm - 0.5"), "randomization", {"x"}),
    "crossing": (crossing, "survival", {"days", "died"}),
    "order": (shuffled("progressed"), "impossible", {"progressed", "days"}),
    "nesting": (shuffled("country"), "impossible", {"site", "country"}),
    "stray": (lambda t, rng: t.assign(x=t.x.where(t.index > 3, 9999)), "impossible", {"x"}),
}


@pytest.fixture(scope="module")
def real():
    return Trial(sample(0), **SPEC)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_serious_and_its_columns_are_named(real, fault):
    plant, kind, columns = FAULTS[fault]
    verdict = evaluate(real, plant(sample(1), np.random.default_rng(2))).verdict
    found = {finding.kind: finding for finding in verdict.fidelity.findings}[kind]
    assert (found.flag, set(found.columns), verdict.state) == ("serious", columns, "differs")


def test_the_sample_that_they_are_planted_in_passes(real):
    assert not evaluate(real, sample(1)).verdict.fidelity.findings


def test_the_classifier_names_a_pair_that_no_correlation_shows():
    def table(seed, checkered):
        rng = np.random.default_rng(seed)
        a, b, c, d = rng.random((4, 1000))
        b = np.where(checkered & (a * 4 // 1 % 2 != b * 4 // 1 % 2), 1 - b, b)
        return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "arm": np.arange(1000) % 2}).round(3)

    verdict = evaluate(
        Trial(table(0, True), arm="arm", baseline=list("abcd")), table(1, False)
    ).verdict
    found = {finding.kind: finding for finding in verdict.fidelity.findings}["detection"]
    assert set(found.columns) == {"a", "b"}
    assert "go together: a and b." in found.text


@pytest.mark.parametrize("law", [stats.norm, stats.expon, stats.t(5)])
def test_the_error_of_an_sd_ratio_is_its_spread_over_samples(law):
    ours, theirs = log_sd_ratio(*law.rvs(size=(2, 2000, 400), random_state=1))
    z = (theirs.value - ours.value) / difference_standard_error(ours, theirs)[0]
    assert 0.85 < z.std() < 1.05


def test_fisher_s_z_has_the_variance_that_it_claims_without_normality():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 600, 500)) * rng.choice([0.5, 1.5], (600, 500))
    a, b = (stats.zscore(rows, axis=1) for rows in (a, a + b))
    found = fisher_z(a, b).at(np.diag_indices(600))
    assert np.tanh(found.value[0]) == pytest.approx(np.corrcoef(a[0], b[0])[0, 1])
    assert found.variance.mean() == pytest.approx(found.value.var(), rel=0.15)
    assert found.variance.mean() > 1.4 / 500


def test_the_multiple_correlation_is_that_of_refitting_without_each_person():
    frame = sample(0)[["x", "y0", "y1", "days", "arm"]][:40]
    real = Profile(Trial(frame, arm="arm", baseline=["x", "y0", "y1", "days"]))
    z = stats.zscore(frame.rank().to_numpy())
    x, y, guesses = np.delete(z, 1, axis=1), z[:, 1], []
    for rows in ~np.eye(40, dtype=bool):
        beta = np.linalg.solve(x[rows].T @ x[rows] + 5 * np.eye(4), x[rows].T @ y[rows])
        guesses += [*x[~rows] @ beta]
    reading = {r.variable: r for r in multiple_correlations(real, real)}["y0"]
    assert reading.yardstick == pytest.approx(np.corrcoef(y, guesses)[0, 1])


@given(st.lists(st.integers(0, 9), min_size=8, max_size=60), st.integers(1, 3))
def test_a_table_repeated_has_lost_no_label_and_gained_none(cells, times):
    frame = pd.DataFrame({"y": cells, "arm": np.arange(len(cells)) % 2})
    real = Trial(frame, arm="arm", baseline=["y"], columns={"y": {"type": "categorical"}})
    grid = Profile(real)
    other = Profile(align(real, pd.concat([frame] * times))[1], grid)
    readings = [r for r in diversity(grid, other) if r.involves]
    assert {r.metric for r in readings} == {"off_commonest"}
    assert all(r.value == pytest.approx(r.yardstick) and not r.flag for r in readings)
