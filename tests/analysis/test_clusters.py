"""Cluster-robust intervals against their definitions, and imputation within clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import block_diag, fractional_matrix_power

import pybridge
from pybridge import InputError, MethodError, estimate_effects
from pybridge.imputation.imputers import LRD, NORM, PMM
from pybridge.imputation.multilevel import two_level

UNEQUAL = (3, 5, 8, 8, 12, 20, 30, 44)


def clinics(sizes=UNEQUAL, seed=2):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=len(site))
    y = x + rng.normal(size=len(sizes))[site] + rng.normal(size=len(site))
    return pd.DataFrame({"site": site, "arm": site % 2, "x": x.round(4), "y": y.round(4)})


def analysed(frame, **options):
    trial = pybridge.Trial(frame, arm="arm", cluster="site", baseline=["x"], outcome="y")
    return estimate_effects(trial, seed=1, **options).to_frame().iloc[0]


def test_cr2_and_its_degrees_of_freedom_by_their_definitions():
    frame = clinics()
    x, n = np.column_stack([np.ones(len(frame)), frame.x, frame.arm]), len(frame)
    pull = np.linalg.pinv(x)
    rest, members = np.eye(n) - x @ pull, np.eye(8)[frame.site]
    blocks = [rest[np.ix_(rows, rows)] for rows in members.T.astype(bool)]
    adjusted = block_diag(*(fractional_matrix_power(block, -0.5) for block in blocks)) @ pull[-1]
    g, e, same = rest @ (members * adjusted[:, None]), rest @ frame.y, members @ members.T
    between = (e @ same @ e - e @ e) / (same.sum() - n)
    shares = np.linalg.eigvalsh(g.T @ ((e @ e / n - between) * np.eye(n) + between * same) @ g)
    found = analysed(frame)
    assert found.standard_error == pytest.approx(np.linalg.norm(g.T @ frame.y))
    assert found.df == pytest.approx(shares.sum() ** 2 / (shares @ shares))


def test_equal_clusters_give_the_t_test_of_their_means():
    frame = clinics((6,) * 10)
    means = frame.groupby("site").y.mean()
    found = analysed(frame, adjust=False)
    assert (found.p, found.df) == pytest.approx((stats.ttest_ind(means[1::2], means[::2])[1], 8))


def difference(frame, outcome, arm, control, covariates, weights):
    return {1: (frame.groupby(arm)[outcome].mean().diff()[1], 1.0)}


def test_an_outside_estimator_gets_the_cluster_jackknife():
    frame = clinics()
    without = [frame[frame.site != k].groupby("arm").y.mean().diff()[1] for k in range(8)]
    found = analysed(frame, estimator=difference, adjust=False)
    error = np.sqrt(7 / 8 * np.square(np.subtract(without, found.estimate)).sum())
    assert found.standard_error == pytest.approx(error) and 1 < found.df < 6


@pytest.mark.parametrize(
    ("outcome", "estimator"),
    [
        *(("y", name) for name in ("linear", "weighting", "weighted_regression", "matching")),
        *(("event", name) for name in ("logistic", "risk_difference", "risk_ratio")),
        *(("count", name) for name in ("rate_ratio", "negative_binomial")),
        *(("grade", name) for name in ("win_odds", "proportional_odds")),
        ("time", "cox"),
    ],
)
def test_copies_within_a_cluster_add_no_information(families, family_trial, outcome, estimator):
    once = families.assign(home=families.index)
    single, fourfold = (
        estimate_effects(family_trial(outcome, frame, cluster="home"), estimator=estimator, seed=1)
        .to_frame()
        .standard_error[0]
        for frame in (once, pd.concat([once] * 4, ignore_index=True))
    )
    alone = estimate_effects(family_trial(outcome), estimator=estimator, seed=1).to_frame()
    assert fourfold == pytest.approx(single, rel=0.08)
    assert single == pytest.approx(alone.standard_error[0], rel=0.25)


def test_the_shared_case(reference):
    frame = pd.read_csv(reference.parent / "cases" / "cluster-trial" / "data.csv")
    keys = {"control": "placebo", "baseline": ["age", "sex", "y0"], "outcome": "y2"}
    found = estimate_effects(pybridge.Trial(frame, arm="arm", cluster="clinic", **keys)).to_frame()
    assert (found.lower[0], found.upper[0]) == pytest.approx((-4.8, 5.7), abs=0.3)


@pytest.mark.parametrize("like", [NORM, PMM, LRD])
def test_imputed_values_follow_their_cluster(like):
    frame, rng = clinics((60,) * 12), np.random.default_rng(1)
    seen, x, y, site = frame.index % 3 > 0, *(frame[c].to_numpy() for c in (["x"], "y", "site"))
    draw = two_level(site[seen], site[~seen], like)
    errors = np.array([draw(y[seen], x[seen], x[~seen], rng) for _ in range(40)]) - y[~seen]
    within = (frame.y - frame.x).groupby(site).transform(lambda e: e - e[seen[e.index]].mean())
    assert errors.mean(axis=0).std() == pytest.approx(within[~seen].std(), abs=0.08)
    assert errors.std(axis=0).mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("method", ["mi", "mi_norm"])
def test_imputation_keeps_the_interval_of_the_complete_trial(method):
    frame = clinics((40,) * 12)
    found = analysed(frame.assign(y=frame.y.mask(frame.index % 5 < 2)), missing=method)
    assert found.standard_error == pytest.approx(analysed(frame).standard_error, rel=0.1)


def test_what_would_mislead_is_refused():
    with pytest.raises(MethodError, match="under two clusters"):
        analysed(clinics((9, 9, 9)))
    with pytest.raises(InputError, match="would hide the arm"):
        analysed(clinics(), adjust=["site"])
    with pytest.raises(InputError, match="too narrow"):
        analysed(clinics(), bootstrap=50)
