"""The causes of a wrong level, each in a simulation that is small enough to show it quickly."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from pybridge.analysis.analyse import analyse
from pybridge.analysis.context import AnalysisOptions
from pybridge.engines import get_engine
from pybridge.engines.python.local_residuals import moved
from pybridge.trial.trial import Trial

LEVEL = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "level.py"))
Design, simulate = LEVEL["Design"], LEVEL["simulate"]


def errors(design, trials, **options):
    """By default, and as published."""
    return [
        simulate(design, AnalysisOptions(**options, published=published), 0, trials)
        for published in (False, True)
    ]


def test_weighting_allows_for_its_fitted_score():
    design = Design(120, visits=1, correlation=0.9, dropout=False)
    ours, published = errors(design, 600, estimator="weighting")
    assert 0.03 < ours[:, 1].mean() < 0.07 and published[:, 1].mean() < 0.005


def test_few_events_per_predictor_leave_no_bias():
    design = Design(300, visits=1, covariates=30, outcome="binary")
    ours, published = errors(design, 150, adjust=False, m=4)
    assert abs(ours[:, 0].mean()) < 0.08 < 0.12 < published[:, 0].mean()


@pytest.mark.parametrize("skipped", [0, 0.1])
def test_dropout_needs_no_iterations_to_converge(skipped):
    design = Design(12000, visits=6, correlation=0.95, skipped=skipped)
    ours, published = errors(design, 2, adjust=("y0",), m=2, iterations=1)
    assert abs(ours[:, 0].mean()) < 0.03 < (ours - published)[:, 0].mean()


def test_an_effect_is_not_shrunk_when_the_highest_scores_drop_out():
    ours, matched = (
        simulate(Design(60), AnalysisOptions(adjust=("y0",), m=4, imputers=one), 0.5, 500)[:, 0]
        for one in (None, "pmm")
    )
    assert abs(ours.mean()) < 0.035 < (ours - matched).mean()


def test_residual_draws_keep_to_the_scale():
    donors, gaps = np.array([0, 2, 2, 3, 3]), np.array([0.5, -9, 0.5, 9, -0.5])
    assert moved(np.array([0.0, 0, 2, 5, 5]), donors, gaps).tolist() == [0, 0, 2.5, 5, 5]
    assert moved(np.array([1.0, 1.5, 2, 5]), donors, gaps).tolist() == [1.5, 1, 2.5, 14, 4.5]
    assert moved(np.array([-1.0, 0, 2, 5]), donors, gaps).tolist() == [-0.5, -7, 2.5, 14, 4.5]


def test_weights_follow_dropout_that_is_opposed_in_the_arms():
    design = Design(1000, visits=2, opposed=True)
    ours, published = errors(design, 60, adjust=("y0",), missing="ipw")
    assert abs(ours[:, 0].mean()) < 0.025 < 0.04 < (ours - published)[:, 0].mean()


@pytest.mark.r
def test_the_engines_agree_at_a_floor_and_a_ceiling():
    trial = Design(150, outcome="skewed").trials(0.5)(1)
    later = [trial.schema.index(name) for name in ("y2", "y3")]
    values = trial.values.copy()
    values[:, later] = values[:, later].clip(0.5, 3)
    trial, options = Trial.from_values(trial.schema, values), AnalysisOptions(m=3)
    ours, theirs = (analyse(trial, options, get_engine(e), 1).estimates[0] for e in ("python", "r"))
    np.testing.assert_allclose(ours[1:4], theirs[1:4], rtol=1e-6)


@pytest.mark.r
@pytest.mark.parametrize(
    "design",
    [Design(150, skipped=0.1), Design(150, outcome="binary"), Design(150, outcome="skewed")],
)
def test_the_engines_agree(design):
    trial, options = design.trials(0.5)(1), AnalysisOptions(m=2, iterations=2)
    ours, theirs = (analyse(trial, options, get_engine(e), 1).estimates[0] for e in ("python", "r"))
    np.testing.assert_allclose(ours[1:4], theirs[1:4], rtol=1e-6)


@pytest.mark.parametrize("added", [False, True])
def test_a_skewed_score_is_imputed_on_the_scale_of_its_effect(added):
    design = Design(8000, outcome="skewed", added=added)
    options = AnalysisOptions(adjust=("y0",), m=2)
    assert abs(simulate(design, options, 0.5, 25)[:, 0].mean()) < 0.018
    notes = analyse(design.trials(0.5)(1), options, get_engine("python"), 1).notes
    assert any("log scale" in note.message for note in notes) != added


def test_a_few_large_weights_leave_few_degrees_of_freedom():
    design = Design(100, visits=2, opposed=True, slope=1.8)
    assert simulate(design, AnalysisOptions(**LEVEL["IPW"]), 0, 400)[:, 1].mean() < 0.07


def test_weighted_regression_holds_its_level_in_a_small_cohort():
    design = Design(40, visits=1, dropout=False, confounded=True)
    ours, published = errors(design, 600, estimator="weighted_regression")
    assert 0.025 < ours[:, 1].mean() < 0.07 < published[:, 1].mean()
