import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.api.crosscheck import crosscheck, crosscheck_published
from pybridge.engines.python import PythonEngine
from pybridge.engines.r import REngine
from pybridge.study.crosscheck.between_engines import _infinite
from pybridge.study.crosscheck.published import compare_means, published
from pybridge.trial.trial import Trial

QUICK = ("--only", "1A", "--m", 1, "--iterations", 1, "--seed", 1)


def perturb(monkeypatch, name, change):
    """Pass the results of one of the Python engine's methods through `change`."""
    true = getattr(PythonEngine(), name)
    monkeypatch.setattr(PythonEngine, name, lambda self, *a, **k: change(true(*a, **k)))


def off_by(share):
    return lambda fit: replace(fit, coefficients=fit.coefficients * (1 + share))


def differing(result):
    return {check.what for check in result.checks if not check.agrees}


@pytest.fixture(scope="module")
def trial():
    """A small trial, whose incomplete `grade` takes an approximate imputer."""
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=300), np.arange(300) % 2
    grade = np.array(["low", "mid", "top"])[np.digitize(x + rng.normal(size=300), [-0.6, 0.6])]
    frame = pd.DataFrame({"x": x, "arm": arm, "grade": grade, "y": x + arm + rng.normal(size=300)})
    frame.loc[rng.random(300) < 0.3, "grade"] = None
    frame.loc[rng.random(300) < 0.2, "y"] = None
    return Trial(frame.round(3), arm="arm", baseline=["x"], visits=["grade"], outcome="y")


def test_an_engine_gives_the_published_sizes_coefficients_and_weights(engine):
    table = crosscheck_published(engine, replicates=0).to_frame()
    assert table.agrees.all()
    counts = table.groupby("what")["values"].sum().to_dict()
    assert counts == {"sample sizes": 48, "coefficients": 558, "weight totals": 9}


def test_the_published_check_fails_on_perturbed_fits(run, monkeypatch):
    perturb(monkeypatch, "glm", off_by(1e-3))
    done = run("crosscheck", "--published", "--only", "1B", "--replicates", 0, "--json")
    assert done.code == 1
    failed = {row["what"] for row in json.loads(done.out)["table"] if not row["agrees"]}
    assert failed == {"coefficients", "weight totals"}


def test_the_published_check_fails_on_perturbed_imputations_and_nowhere_else(monkeypatch):
    def halved(draws):
        return replace(draws, cells={j: cells // 2 for j, cells in draws.cells.items()})

    perturb(monkeypatch, "impute", halved)
    table = crosscheck_published(only="1A", replicates=4, jobs=1).to_frame()
    assert set(table.method[~table.agrees]) == {"mi"}
    assert table.what.str.startswith("mean scores").sum() == 5 * 2 + 1


def test_a_score_that_a_slip_lowers_may_be_higher_but_not_lower():
    theirs = published("scores").query("script == 'published' and scenario == '1B'")
    ours = theirs.drop(columns="script").assign(failed=0)
    assert compare_means(ours).apart.max() == 0
    for step, contingency in ((2, 0), (-2, 2 * 15**0.5)):
        apart = (
            compare_means(ours.assign(mean=ours["mean"] + step * ours.sd)).groupby("metric").apart
        )
        assert apart.max()["contingency_score"] == pytest.approx(contingency)
        assert apart.min()["odds_ratio"] == pytest.approx(2 * 15**0.5)
    assert compare_means(ours.iloc[1:]).apart.max() == np.inf


@pytest.mark.r
def test_the_engines_agree_until_one_is_perturbed(run, monkeypatch):
    done = run("crosscheck", *QUICK, "--json")
    assert done.code == 0
    compared = {row["what"] for row in json.loads(done.out)["table"]}
    engines = {"imputations", "weights", "coefficients", "synthetic cells"}
    assert compared == {*engines, "imputations, against plain mice"}

    perturb(monkeypatch, "glm", off_by(1e-2))
    perturb(
        monkeypatch,
        "impute",
        lambda d: replace(d, cells={j: c[:, ::-1] for j, c in d.cells.items()}),
    )
    done = run("crosscheck", *QUICK, "--json")
    assert done.code == 1
    assert {row["what"] for row in json.loads(done.out)["table"] if not row["agrees"]} == compared


@pytest.mark.r
def test_approximate_imputers_are_compared_in_distribution(trial, monkeypatch):
    result = crosscheck(trial, seed=1, iterations=2, imputers="cart")
    assert result.agrees
    assert any(note.column == "ipw_monotone" for note in result.notes)

    perturb(
        monkeypatch, "impute", lambda d: replace(d, cells={j: c // 2 for j, c in d.cells.items()})
    )
    result = crosscheck(trial, seed=1, iterations=2, imputers="cart")
    assert "imputations, in distribution" in differing(result)


@pytest.mark.r
def test_a_trial_with_only_a_baseline_is_compared_and_the_versions_are_named(trial):
    result = crosscheck(Trial(trial.to_frame(), arm="arm", baseline=["x", "y"]), seed=1, m=2)
    assert result.agrees
    assert {check.what for check in result.checks} >= {"imputations", "synthetic cells"}
    assert f"R {REngine().version()}, mice {REngine().version('mice')}" in result.headline()


@pytest.mark.parametrize(
    "arguments", [("--published", "trial.csv"), ("--engine", "r"), ("--spec", "trial.toml")]
)
def test_options_of_the_other_check_are_refused(run, arguments):
    assert run("crosscheck", *arguments).code == 2


def test_only_the_terms_of_a_separated_fit_count_as_infinite(trial):
    frame = trial.to_frame().dropna().assign(y=lambda table: table.x > 0)
    spec = {"arm": "arm", "baseline": ["x"], "outcome": "y", "find_rules": False}
    options = {"method": "cc_by_stage", "baseline": "chain", "margins": "raw", "seed": 1}
    separated = pybridge.fit(Trial(frame, **spec), **options)
    assert "generate_y: x" in _infinite(separated)
    assert not _infinite(pybridge.fit(trial, **options))
