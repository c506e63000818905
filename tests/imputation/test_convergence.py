"""R-hat, the warning about chains that have not mixed, patterns and flux, and their page."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.engines import get_engine
from pybridge.engines.r.session import find_home
from pybridge.imputation.convergence import mixing, r_hat


def dropouts(correlation, n=600):
    """Three measures that are missing together, mostly where x is high."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 1))
    shared = 0.7 * x + 0.7 * rng.normal(size=(n, 1))
    y = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=(n, 3))
    y[x[:, 0] + rng.logistic(size=n) > 1] = np.nan
    return pd.DataFrame(np.c_[x, y], columns=[*"xabc"])


@pytest.mark.parametrize(("shape", "expected"), [((5, 5), 1.26715049), ((20, 3), 1.07117787)])
def test_r_hat_is_that_of_arviz(shape, expected):  # arviz-stats 1.3.3, on the transposed trace
    trace = np.sin(np.arange(np.prod(shape)) ** 2.0).reshape(shape).round(1)
    assert r_hat(trace + np.arange(shape[1]) / 4) == pytest.approx(expected)


def test_independent_draws_seldom_warn_and_stuck_chains_do():
    traces = np.random.default_rng(1).normal(size=(500, 5, 5))
    assert sum(mixing({"x": trace})["x"].mixed is False for trace in traces) <= 5
    stuck = np.tile(np.arange(5.0), (5, 1))
    found = mixing({"stuck": stuck, "constant": np.full((5, 5), 0.1), "short": stuck[:3]})
    assert [one.mixed for one in found.values()] == [False, None, None]


def test_slow_chains_are_noted_down_to_the_pooled_table(engine):
    slow = pybridge.impute(dropouts(0.97), m=5, iterations=5, seed=1, engine=engine)
    assert "have not mixed" in str(slow.fit("a ~ x").pool())
    assert not slow.check().to_frame().mixed.all()
    assert not pybridge.impute(dropouts(0.3), m=5, iterations=5, seed=1, engine=engine).notes


def test_enough_iterations_end_the_warning():
    assert not pybridge.impute(dropouts(0.97), m=5, iterations=150, seed=1).notes


@pytest.mark.r
def test_patterns_and_flux_are_those_of_mice(tmp_path):
    script = """for (name in c("boys", "mammalsleep", "brandsma")) {
      data <- getExportedValue("mice", name)
      write.csv(mice::flux(data), paste0(name, "-flux.csv"))
      write.csv(mice::md.pattern(data, plot = FALSE), paste0(name, "-pattern.csv"))
    }"""
    subprocess.run([find_home() / "bin" / "Rscript", "-e", script], check=True, cwd=tmp_path)
    for name in ("boys", "mammalsleep", "brandsma"):
        frame = get_engine("r").package_table("mice", name)
        flux, pattern = (
            pd.read_csv(tmp_path / f"{name}-{x}.csv", index_col=0) for x in ("flux", "pattern")
        )
        options = {"check_names": False, "check_dtype": False, "check_index_type": False}
        pd.testing.assert_frame_equal(pybridge.flux(frame), flux, rtol=1e-12, **options)
        pd.testing.assert_frame_equal(
            pybridge.missing_patterns(frame), pattern.iloc[:-1, :-1], **options
        )


def test_the_page_draws_any_column_and_says_that_it_holds_real_values():
    frame, rng = dropouts(0.3, 80), np.random.default_rng(2)
    frame["<b>$"] = pd.Series(rng.choice(["<i>", "no"], 80)).mask(frame.index == 3)
    frame["day"] = pd.Series(pd.date_range("2020-01-01", periods=80)).mask(frame.a.isna())
    page = pybridge.impute(frame, m=2, iterations=2, seed=1).check().page().html()
    assert page.count("<svg") == 4
    assert "This page holds real values" in page and "Convergence was not checked" in page
    assert "<b>" not in page and "<i>" not in page
    assert pybridge.impute(frame[["x"]], m=2, seed=1).check().page().html().count("<svg") == 2


def test_the_command_fits_and_reports(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pybridge.report.page.render", lambda draw, format: b"<svg></svg>")
    run("data", "actg175", "--out", "t.csv")
    words = ["impute", "t.csv", "--out", "o.csv", "--m", 3, "--iterations", 1, "--seed", 1]
    assert run(*words, "--fit", "cd496 ~ cd4").code == 2 and not (tmp_path / "o.csv").exists()
    said = run(*words, "--fit", "cd496 ~ cd40", "--report", "r.html", "--json")
    imputed = pybridge.impute(pybridge.read_trial("t.csv"), m=3, iterations=1, seed=1)
    expected = imputed.fit("cd496 ~ cd40").pool().to_frame()
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(said.out)["pooled"]["table"]), expected)
    assert "Influx and outflux" in (tmp_path / "r.html").read_text()
    assert "Rubin's rules" in run(*words, "--fit", "cd496 ~ cd40").out
