"""The causes of a wrong level, each in a simulation that is small enough to show it quickly."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from pybridge.analysis.analyse import analyse
from pybridge.analysis.context import AnalysisOptions
from pybridge.engines import get_engine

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


@pytest.mark.r
@pytest.mark.parametrize("design", [Design(150, skipped=0.1), Design(150, outcome="binary")])
def test_the_engines_agree(design):
    trial, options = design.trials(0.5)(1), AnalysisOptions(m=2, iterations=2)
    ours, theirs = (analyse(trial, options, get_engine(e), 1).estimates[0] for e in ("python", "r"))
    np.testing.assert_allclose(ours[1:4], theirs[1:4], rtol=1e-6)
