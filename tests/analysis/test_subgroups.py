"""Subgroups and margins."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pybridge
from pybridge import InputError, estimate_effects
from pybridge.analysis.estimates import EffectEstimate


def test_each_level_is_its_own_analysis_and_the_test_is_welchs(families, family_trial):
    found = estimate_effects(family_trial("y"), subgroup="site")
    levels = found.to_frame().set_index("level").drop("")
    for level, rows in families.groupby("site"):
        alone = estimate_effects(family_trial("y", rows, baseline=["x"])).to_frame().iloc[0]
        assert levels.upper[level] == pytest.approx(alone.upper)
    w = levels.standard_error**-2
    spread = ((1 - w / w.sum()) ** 2 / levels.df).sum()
    f = w @ (levels.estimate - w @ levels.estimate / w.sum()) ** 2 / 2 / (1 + spread / 4)
    assert found.interactions().p[0] == pytest.approx(stats.f.sf(f, 2, 8 / (3 * spread)))


def test_imputation_does_not_flatten_an_interaction():
    rng, n = np.random.default_rng(5), 2000
    arm, sex = np.arange(n) % 2, rng.integers(2, size=n)
    y = np.where(rng.random(n) < 0.5, np.nan, 2 * arm * sex + rng.normal(size=n)).round(3)
    frame = pd.DataFrame({"arm": arm, "sex": sex, "y": y})
    keys = {"baseline": ["sex"], "outcome": "y", "analysis": {"subgroups": ["sex"]}}
    found = estimate_effects(pybridge.Trial(frame, arm="arm", **keys), missing="mi_norm", seed=1)
    assert list(found.to_frame().estimate[1:]) == pytest.approx([0, 2], abs=0.25)


def test_levels_that_share_clusters_are_compared_within_them():
    rng, site = np.random.default_rng(6), np.arange(400) // 20
    sex, arm = np.arange(400) % 2, site % 2
    y = 5 * rng.normal(size=20)[site] + 0.5 * arm * sex + rng.normal(size=400)
    frame = pd.DataFrame({"site": site, "arm": arm, "sex": sex, "y": y.round(3)})
    trial = pybridge.Trial(frame, arm="arm", cluster="site", baseline=["sex"], outcome="y")
    apart = frame.pivot_table("y", "site", "sex").diff(axis=1)[1]
    expected = stats.ttest_ind(apart[1::2], apart[::2]).pvalue
    assert estimate_effects(trial, subgroup="sex").interactions().p[0] == pytest.approx(expected)


def test_a_level_that_fails_leaves_the_others_and_the_page(families, family_trial, tmp_path):
    frame = families.assign(site=families.site.mask(families.index < 2, "lone"))
    found = estimate_effects(family_trial("event", frame), subgroup=["site", "x"], margin=1.5)
    assert list(found.interactions().df1) == [2, 1] and "lone has no estimate" in str(found.notes)
    found.save(tmp_path / "page.html")
    assert "within each subgroup" in (tmp_path / "page.html").read_text()


@given(st.floats(-3, 3), st.floats(0.1, 2), st.floats(-3, 3).filter(lambda x: abs(x) > 0.01))
def test_non_inferiority_is_the_interval_on_the_better_side(estimate, error, margin):
    effect = EffectEstimate("", estimate, error, 12, margin=margin)
    lower, upper = effect.limits(0.1)
    assert bool(effect.conclusion(0.1)) == (upper < margin if margin > 0 else lower > margin)


@pytest.mark.parametrize(
    ("outcome", "options", "margin", "shown"),
    [
        ("y", {"margin": 0.3}, 0.3, True),
        ("y", {"margin": -0.3}, -0.3, False),
        ("y", {"margin": 0.3, "better": "higher"}, -0.3, False),
        ("time", {"margin": 1.25}, 1.25, True),
        ("time", {"margin": 1.25, "better": "higher"}, 0.8, False),
        ("y", {"margin": 0.1, "responder": "y < 0", "estimator": "risk_difference"}, -0.1, True),
    ],
)
def test_the_margin_lies_on_the_worse_side(family_trial, outcome, options, margin, shown):
    found = estimate_effects(family_trial(outcome), **options)  # the arm lowers each outcome
    row = found.to_frame().iloc[0]
    assert (row.margin, row.non_inferior) == (pytest.approx(margin), shown)
    assert f"{'below' if margin in (0.3, 1.25) else 'above'} {margin:g}" in found.headline()


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {"margin": 0}),
        ("y", {"margin": float("nan")}),
        ("y", {"better": "lower"}),
        ("y", {"margin": 1, "better": "up"}),
        ("time", {"margin": -0.2}),
        ("event", {"margin": 10, "estimator": "risk_difference"}),
    ],
)
def test_a_margin_that_means_nothing_is_refused(family_trial, outcome, options):
    with pytest.raises(InputError, match=r"margin|better"):
        estimate_effects(family_trial(outcome), **options)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(7)
    frame = pd.DataFrame({"arm": np.arange(600) % 2, "sex": rng.integers(2, size=600)})
    frame["y"] = rng.normal(size=600).round(3)
    return pybridge.fit(pybridge.Trial(frame, arm="arm", baseline=["sex"], outcome="y"), seed=1)


@pytest.mark.parametrize(
    "options",
    [{"margin": -0.33}, {"margin": 0.17, "responder": "y > 0", "estimator": "risk_difference"}],
)
def test_power_for_non_inferiority_meets_its_formula(model, options):
    settings = {"what_if": {"effect": 0}, "replicates": 300, "seed": 1, "jobs": 1}
    found = pybridge.power(model, 260, missing="no_gaps", **settings, **options)
    row = found.to_frame().iloc[0]
    sd = 0.5 if "responder" in options else found.textbook().sd[0]
    formula = 4 * (2.8016 * sd / options["margin"]) ** 2
    assert found.textbook().rows[0] == pytest.approx(formula, rel=0.02)
    assert row.power == pytest.approx(0.8, abs=0.08) and 0.005 < row.type_i_error < 0.05


def test_power_has_rows_for_each_level_and_the_interaction(model, tmp_path):
    settings = {"what_if": {"effect": 1}, "replicates": 40, "seed": 1, "jobs": 1}
    found = pybridge.power(model, 200, missing="no_gaps", subgroup="sex", **settings)
    table = found.to_frame().set_index("arm")
    assert list(table.index) == ["1", "1, sex: 0", "1, sex: 1", "1, interaction with sex"]
    assert table.power.iloc[:3].min() > 0.9 > 0.2 > table.power.iloc[3] and not table.failed.any()
    found.save(tmp_path / "power.html")
