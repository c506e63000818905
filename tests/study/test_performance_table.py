"""Every performance measure, against R, closed forms and the spread of repeated studies."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pybridge
from pybridge.report.study.tables import supported_decimals, with_error
from pybridge.study.performance_table import LABELS, ReplicateEstimates, measures, zipped

IN_R = """
d <- read.csv("estimates.csv"); truth <- 0.5
both <- merge(d[d$method == "all", ], d[d$method == "some", ], by = "replicate")
d <- d[d$method == "some", ]; b <- d$estimate; v <- d$standard_error^2; n <- length(b)
half <- qt(0.975, d$df) * d$standard_error
share <- function(hit) c(mean(hit), sqrt(mean(hit) * (1 - mean(hit)) / n))
average <- function(x) unname(coef(summary(lm(x ~ 1)))[1, 1:2])
ratio <- var(both$estimate.x) / var(both$estimate.y); r <- cor(both$estimate.x, both$estimate.y)
model <- sqrt(mean(v)); mse <- average((b - truth)^2)
write.csv(file = "r.csv", rbind(
  bias = average(b - truth), relative_bias = average(100 * (b - truth) / truth),
  empirical_se = sd(b) * c(1, 1 / sqrt(2 * (n - 1))),
  relative_precision = c(100 * (ratio - 1), 200 * ratio * sqrt((1 - r^2) / (nrow(both) - 1))),
  mse = mse, rmse = c(sqrt(mse[1]), mse[2] / (2 * sqrt(mse[1]))),
  model_se = c(model, sqrt(var(v) / (4 * n * model^2))),
  relative_error_model_se = 100 * c(model / sd(b) - 1,
    model / sd(b) * sqrt(var(v) / (4 * n * model^4) + 1 / (2 * (n - 1)))),
  coverage = share(abs(b - truth) <= half),
  bias_eliminated_coverage = share(abs(b - mean(b)) <= half),
  power = share(2 * pt(-abs(b / d$standard_error), d$df) < 0.05)))
"""


@pytest.mark.r
def test_every_measure_and_its_error_equal_those_of_r(tmp_path):
    def some(table):
        if table.y[0] > 1.5:
            raise ValueError("too high")
        return table.y[:6].mean() + 0.3, table.y[:6].sem(), 5

    result = pybridge.simulate(
        lambda rng: pd.DataFrame({"y": rng.normal(0.5, size=12)}),
        {"all": lambda table: (table.y.mean(), table.y.sem(), 11), "some": some},
        truth=0.5,
        replicates=200,
        seed=1,
        jobs=1,
    )
    wide = result.rows().pivot(index=["method", "replicate"], columns="metric", values="value")
    wide.dropna(subset="estimate").to_csv(tmp_path / "estimates.csv")
    subprocess.run(["Rscript", "-e", IN_R], cwd=tmp_path, check=True)
    expected, found = pd.read_csv(tmp_path / "r.csv", index_col=0), result.performance().iloc[1]
    assert list(expected.index) == list(LABELS) and 10 < found.failed < 60
    for name, pair in expected.iterrows():
        assert [found[name], found[f"{name}_mcse"]] == pytest.approx(list(pair), rel=1e-10)
    assert list(wide.upper.dropna()) == pytest.approx(
        list((wide.estimate + stats.t.ppf(0.975, wide.df) * wide.standard_error).dropna())
    )


def normal_study(rng, n):
    """Bias 0.3 and SD 1 around a truth of 2; a model SE near 0.9; a reference with SD 1.25."""
    noise, other = rng.normal(size=(2, n))
    error = 0.9 * np.sqrt(rng.chisquare(30, n) / 30)
    half = stats.t.ppf(0.975, 30) * error
    found = []
    for b in (2.3 + noise, 2 + 0.75 * noise + other):
        scores = {"estimate": b, "bias": b - 2, "standard_error": error}
        scores |= {"lower": b - half, "upper": b + half}
        scores |= {"coverage": 1.0 * (abs(b - 2) <= half), "rejection": 1.0 * (abs(b) > half)}
        found.append(ReplicateEstimates.from_scores(scores))
    return found


def test_the_measures_reach_their_closed_forms_and_their_errors_are_their_spread():
    rng, critical = np.random.default_rng(1), 0.9 * stats.t.ppf(0.975, 30)

    def within(shift):
        return stats.nct.cdf(critical, 30, shift) - stats.nct.cdf(-critical, 30, shift)

    exact = [0.3, 15, 1, 56.25, 1.09, 1.09**0.5, 0.9, -10, within(0.3), within(0), 1 - within(2.3)]
    studies = np.array([list(measures(*normal_study(rng, 1000)).values()) for _ in range(600)])
    values, errors = studies[:, :, 0], studies[:, :, 1].mean(axis=0)
    assert (abs(values.mean(axis=0) - exact) < 4 * errors / 600**0.5).all()
    assert values.std(axis=0) == pytest.approx(errors, rel=0.1)


def test_a_zip_plot_changes_colour_at_the_coverage():
    own, _ = normal_study(np.random.default_rng(2), 5000)
    centile, lower, upper = zipped(own)
    covers = (lower <= 2) & (upper >= 2)
    assert (np.diff(1 * covers) <= 0).all()
    assert centile[covers].max() == pytest.approx(100 * own.covered.mean(), abs=0.5)


def test_two_replicates_claim_no_error_of_relative_precision():
    rng = np.random.default_rng(0)
    for _ in range(20):
        own, other = (
            ReplicateEstimates.from_scores({"estimate": rng.normal(size=2)}) for _ in range(2)
        )
        assert np.isnan(measures(own, other)["relative_precision"][1])


def test_digits_follow_the_error():
    assert with_error([1.788e199, 2.46e30], [np.nan, 3e29]) == ["1.79e+199", "2.5e+30 (3e+29)"]
    assert with_error([5.23e-11, 3e-9], [3e-12, 0]) == ["5.2e−11 (3e−12)", "0"]
    values, errors = (
        [0.123456, 0.123456, 1234.5, -0.00004, 0.95, 1],
        [0.004, 0.0012, 32, 0.02, 0, 0],
    )
    assert with_error(values, errors) == [
        *("0.123 (0.004)", "0.1235 (0.0012)", "1,230 (30)", "0.00 (0.02)", "0.950", "1.00")
    ]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.floats(-1e3, 1e3), st.floats(1e-5, 1e4))
def test_rounding_loses_less_than_the_error_and_shows_no_more(value, error):
    assert error / 20.1 < 10.0 ** -supported_decimals(value, error) < error


@pytest.mark.parametrize("kind", ["msm", "plasmode", "propensity"])
def test_a_folder_without_limits_has_the_whole_table(kind):
    report = pybridge.report_study(Path(__file__).parents[1] / "releases/0.1.0/results" / kind)
    table, summary = report.performance().dropna(subset="bias"), report.to_frame()
    assert table[list(LABELS)].notna().any().all()
    for measure, metric in (("bias", "bias"), ("coverage", "coverage"), ("power", "rejection")):
        means = summary[summary.metric == metric]["mean"].dropna()
        assert list(table[measure]) == pytest.approx(list(means))
