"""The MMRM against nlme::gls, closed forms and its invariances, and where a fit goes wrong."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import pybridge
from pybridge.analysis.longitudinal.covariance import FALLBACK_ORDER, covariance_structure
from pybridge.analysis.longitudinal.fitting import fit_mmrm
from pybridge.analysis.longitudinal.likelihood import MeanModel, MmrmLikelihood
from pybridge.analysis.longitudinal.small_sample import ContrastTests
from pybridge.base.errors import InputError, MethodError
from pybridge.engines.r.session import find_home

FIGURES = ["estimate", "standard_error", "df"]
GLS_STOPS_SHORT = 2e-4  # in standard errors
# Student's (1908) hours of extra sleep under two drugs, from Cushny and Peebles (1905).
SLEEP = np.array(
    [
        [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
        [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
    ]
).T


def mmrm(trial, **options):
    return pybridge.estimate_effects(trial, estimator="mmrm", seed=1, **options)


def figures(result):
    return result.to_frame()[FIGURES].to_numpy()


@pytest.mark.r
def test_every_structure_equals_gls(simulate, wide, tmp_path):
    frame = simulate()
    rows = pd.wide_to_long(frame.rename(columns={"y0": "base"}), "y", "id", "visit").dropna()
    rows.rename(columns={"base": "y0"}).sort_index().to_csv(tmp_path / "rows.csv")
    script, out = Path(__file__).with_name("gls.R"), tmp_path / "fits.csv"
    subprocess.run(
        [find_home() / "bin" / "Rscript", script, tmp_path / "rows.csv", out], check=True
    )
    fits, trial = pd.read_csv(out), wide(frame)
    assert len(fits) == 2 * len(FALLBACK_ORDER)
    for fit in fits.itertuples():
        reml = fit.method == "REML"
        found = mmrm(trial, covariance=fit.name, reml=reml, by_visit="y0", variance="satterthwaite")
        own = found.to_frame().set_index(["arm", "visit"]).loc["high", "y4"]
        assert found.models().minus_2_log_likelihood[0] == approx(fit.deviance, abs=1e-5), fit
        assert own.estimate == approx(fit.estimate, abs=GLS_STOPS_SHORT * fit.se), fit
        scale = 1 if reml else np.sqrt(1 - 17 / len(rows))  # gls rescales ML's by N / (N − p)
        assert own.standard_error == approx(scale * fit.se, rel=GLS_STOPS_SHORT), fit


@pytest.mark.parametrize("name", ["us", "cs", "toep"])
def test_kenward_roger_gives_the_paired_t_test(name):
    mean = MeanModel(np.ones((10, 1)), np.array([[0, -1], [-1, 0]]))
    fit = fit_mmrm(
        MmrmLikelihood(mean, SLEEP, np.zeros(10, int)), covariance_structure(name, np.arange(2))
    )
    _, error, df = ContrastTests(fit, "kr").each(np.array([-1.0, 1.0]))
    assert (error, df) == approx((stats.sem(np.diff(SLEEP).ravel()), 9))
    assert round(float(error), 3) == 0.389


@pytest.mark.parametrize("name", FALLBACK_ORDER)
def test_the_derivatives_are_those_of_the_deviance(simulate, name):
    frame = simulate(60)
    mean = MeanModel(np.column_stack([np.ones(60), frame.y0]), np.tile([0, 1], (4, 1)))
    likelihood = MmrmLikelihood(mean, frame.iloc[:, :4].to_numpy(), np.arange(60) % 2)
    structure, sums = covariance_structure(name, np.array([0, 1, 3, 4])), likelihood.products.total
    theta = np.array([structure.start(np.diag([6.0, 7, 8, 9]) + k) for k in (2, 3)])
    at, steps = likelihood.evaluate(structure, theta[None], sums), 1e-5 * np.eye(theta.size)
    above, below = (
        likelihood.evaluate(
            structure, theta + way.reshape(-1, *theta.shape), sums.repeat(len(way), 0)
        )
        for way in (steps, -steps)
    )
    assert at.gradient[0] == approx((above.deviance - below.deviance) / 2e-5, rel=1e-5, abs=1e-6)
    hessian = likelihood.hessian(structure, at, sums)[0]
    assert hessian == approx((above.gradient - below.gradient) / 2e-5, rel=1e-5, abs=1e-6)


def test_without_gaps_each_visit_is_an_ancova(simulate, wide):
    trial = wide(simulate(gaps=0, leave=0))
    found = mmrm(trial).to_frame()
    for visit, rows in found.groupby("visit"):
        ancova = pybridge.estimate_effects(trial, outcome=visit, missing="complete_cases")
        assert rows[FIGURES].to_numpy() == approx(figures(ancova))


def test_one_visit_is_an_ancova_under_any_structure(simulate, wide):
    trial = wide(simulate(visits=1, gaps=0.2))
    ancova = figures(pybridge.estimate_effects(trial, missing="complete_cases"))
    assert figures(mmrm(trial, covariance="ar1h")) == approx(ancova)
    assert figures(pybridge.estimate_effects(trial, missing="mar"))[:, 0] == approx(ancova[:, 0])


def test_covariances_by_arm_give_welchs_test(simulate, wide):
    frame = simulate(arms=("placebo", "drug"), gaps=0, leave=0)
    own = mmrm(wide(frame), adjust=False, covariance_by_arm=True).to_frame().iloc[-1]
    welch = stats.ttest_ind(*(y for _, y in frame.groupby("arm").y4), equal_var=False)
    assert (own.p, own.df) == approx((welch.pvalue, welch.df))


def test_the_joint_test_is_hotellings_without_gaps(simulate, wide):
    frame = simulate(40, arms=("placebo", "drug"), gaps=0, leave=0)
    a, b = (rows.iloc[:, :4] for _, rows in frame.groupby("arm"))
    difference = (a.mean() - b.mean()).to_numpy()
    t2 = 10 * difference @ np.linalg.solve((a.cov() + b.cov()) / 2, difference)
    model = mmrm(wide(frame), adjust=False).models().iloc[0]
    assert (model.joint_f, model.df1, model.df2) == approx((t2 * 35 / (4 * 38), 4, 35))


def test_an_average_is_the_ancova_of_each_persons_mean(simulate, wide):
    frame = simulate(gaps=0, leave=0)
    found = mmrm(wide(frame), average=["y3", "y4"]).to_frame().query("visit == 'average'")
    mean = wide(frame.assign(y4=(frame.y3 + frame.y4) / 2))
    assert found[FIGURES].to_numpy() == approx(figures(pybridge.estimate_effects(mean)))


def test_a_change_moves_only_the_ls_means_when_the_baseline_is_adjusted_for(simulate, wide):
    frame = simulate()
    score, change = (mmrm(wide(frame), change=x, ls_weights="standardized") for x in (False, True))
    assert figures(change) == approx(figures(score))
    assert (score.ls_means().estimate - change.ls_means().estimate).tolist() == approx(
        [frame.y0.mean()] * 12
    )
    subtracted = frame.assign(**{f"y{k}": frame[f"y{k}"] - frame.y0 for k in range(1, 5)})
    unadjusted = mmrm(wide(frame), change="y0", adjust=False)
    assert figures(unadjusted) == approx(figures(mmrm(wide(subtracted), adjust=False)))


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(FALLBACK_ORDER), st.sampled_from([1e-6, 1, -1e6]))
def test_shape_order_and_units_do_not_matter(simulate, wide, long, seed, name, scale):
    frame = simulate(seed=seed)
    other = frame.sample(frac=1, random_state=seed)
    other[[f"y{k}" for k in range(5)]] = (other[[f"y{k}" for k in range(5)]] + 1000) * scale
    found, expected = (
        mmrm(trial, covariance=name, adjust=True).to_frame() for trial in (long(other), wide(frame))
    )
    assert (found.estimate / scale).tolist() == approx(expected.estimate.tolist(), abs=1e-5)
    assert found.p.tolist() == approx(expected.p.tolist(), abs=1e-5)


def test_each_arm_is_compared_with_control_wherever_that_sorts(simulate, wide):
    frame = simulate()
    against_placebo, against_high = (
        mmrm(wide(frame, control=arm)).to_frame().groupby("arm").estimate.last()
        for arm in ("placebo", "high")
    )
    assert against_placebo["high"] < 0
    assert against_high["placebo"] == approx(-against_placebo["high"])
    assert against_high["low"] == approx(against_placebo["low"] - against_placebo["high"])


def test_visits_never_seen_together_are_named_and_fall_back_with_the_sandwich(simulate, wide):
    frame = simulate()
    trial = wide(
        frame.assign(y1=frame.y1.mask(frame.id % 2 == 0), y2=frame.y2.mask(frame.id % 2 == 1))
    )
    found = mmrm(trial)
    assert found.models()[["covariance", "variance"]].values.tolist() == [
        ["toeph", "bias-reduced sandwich"]
    ]
    assert "visits y1 and y2 are never observed together" in str(found)
    assert figures(found) == approx(figures(mmrm(trial, covariance="toeph", variance="cr2")))
    assert mmrm(trial, covariance=["us", "cs"]).models().covariance[0] == "cs"
    with pytest.raises(MethodError, match=r"y1 and y2 are never observed together.*fall back"):
        mmrm(trial, covariance="us")


def test_too_few_people_for_an_unstructured_covariance_fall_back(simulate, wide):
    found = mmrm(wide(simulate(9, visits=8, gaps=0, leave=0)), adjust=False)
    assert found.models().covariance[0] != "us"
    assert "the unstructured covariance failed" in str(found)
    assert found.models()[["joint_f", "p"]].isna().all(axis=None)  # 8 contrasts, on 7 df
    assert found.to_frame().p.notna().all()
    assert "The fitted models" in found.page().html()


def test_an_empty_visit_keeps_its_place_among_the_lags(simulate, long):
    trial = long(simulate().assign(y2=np.nan), long={"visit": "visit", "schedule": [0, 1, 2, 3, 4]})
    rho = (
        mmrm(trial, covariance="ar1").covariances().set_index(["visit", "other_visit"]).correlation
    )
    assert [rho["1", "3"], rho["1", "4"]] == approx([rho["3", "4"] ** 2, rho["3", "4"] ** 3])


def test_a_missing_baseline_is_filled_and_somebody_never_seen_is_counted(simulate, wide):
    frame = simulate(gaps=0)
    frame.loc[:4, "y0"], frame.loc[[7, 8], ["y1", "y2", "y3", "y4"]] = np.nan, np.nan
    found = mmrm(wide(frame), missing=["mar", "j2r"])
    filled = mmrm(wide(frame.fillna({"y0": frame.y0.mean()})), missing=["mar", "j2r"])
    assert figures(found) == approx(figures(filled))
    assert found.to_frame().groupby("missing").people.first().to_dict() == {"mar": 88, "j2r": 90}
    assert "filled with the mean" in str(found) and "2 people without follow-up" in str(found)


def test_the_three_weights_of_ls_means(simulate, wide):
    frame = simulate()
    trial, rows = wide(frame), frame.iloc[:, :4].notna().sum(axis=1)
    means = {
        name: mmrm(trial, adjust="sex", ls_weights=name).ls_means().estimate.to_numpy()
        for name in ("equal", "proportional", "standardized")
    }
    men, fitted_men = (frame.sex == "M").mean(), np.average(frame.sex == "M", weights=rows)
    slope = (means["equal"] - means["standardized"]) / (0.5 - men)
    assert np.abs(slope).max() > 0.1
    assert means["proportional"] == approx(means["standardized"] + slope * (fitted_men - men))


def test_the_series_is_found_among_other_measures(simulate, wide):
    frame = simulate()
    noisy = frame.assign(**{f"pain{k}": np.sin(frame.id * k) for k in range(1, 4)})
    crowded = wide(noisy, visits=[[f"y{k}", f"pain{k}"] for k in range(1, 4)])
    assert figures(mmrm(crowded)) == approx(figures(mmrm(wide(frame))))
    assert mmrm(crowded, visits=["y2"]).to_frame().visit.unique().tolist() == ["y2", "y4"]


def test_subgroups_and_a_margin_apply_to_the_primary_visit(simulate, wide, tmp_path):
    frame = simulate(150)
    found = mmrm(wide(frame), adjust="y0", subgroup="sex", margin=1.0, missing=["mar", "j2r"])
    women = mmrm(wide(frame[frame.sex == "F"]), adjust="y0", missing=["mar", "j2r"]).to_frame()
    own = found.to_frame().query("level == 'F'")
    assert own.estimate.tolist() == approx(women.query("visit == 'y4'").estimate.tolist())
    assert own.non_inferior.tolist() == (own.upper < 1).tolist()
    found.save(tmp_path / "page.html")
    assert "Kenward-Roger" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "unstructured"}, "There is no covariance 'unstructured'"),
        ({"reml": False, "variance": "kr"}, "needs REML"),
        ({"adjust": "y0", "by_visit": "sex"}, "unless it is adjusted for"),
        ({"average": ["y9"]}, "There is no visit 'y9'"),
        ({"change": "sex"}, "not plain which number"),
        ({"missing": "ipw"}, "does not take ipw"),
        ({"bootstrap": 100}, "bootstrap of its own"),
        ({"estimator": "linear", "covariance": "cs"}, "needs the mmrm estimator"),
        ({"estimator": "linear", "missing": ["mi", "j2r"], "average": True}, "average of visits"),
    ],
)
def test_bad_options_are_refused(simulate, wide, options, message):
    with pytest.raises(InputError, match=message):
        pybridge.estimate_effects(wide(simulate()), **{"estimator": "mmrm"} | options)


def test_the_command_takes_the_options(simulate, wide, run, tmp_path):
    frame = simulate()
    frame.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "t.toml").write_text(
        'arm = "arm"\ncontrol = "placebo"\nbaseline = ["y0", "sex"]\n'
        'visits = ["y1", "y2", "y3", "y4"]'
    )
    flags = "--estimator mmrm --covariance AR1h,cs --by-visit y0 --change --ml --average all"
    done = run("estimate", tmp_path / "t.csv", *flags.split())
    own = mmrm(wide(frame), covariance="ar1h", by_visit="y0", change=True, reml=False, average=True)
    assert done.code == 0 and own.estimand in done.out
    assert f"{own.to_frame().estimate.iloc[-1]:.4g}" in done.out and "Satterthwaite" in done.out


def test_cr2_of_complete_unadjusted_data_has_welchs_error_and_the_closed_form_df():
    y, arm = np.random.default_rng(1).normal(size=(17, 3)).cumsum(axis=1), np.arange(17) < 5
    frame = pd.DataFrame(y, columns=["y1", "y2", "y3"]).assign(arm=arm.astype(int))
    trial = pybridge.Trial(frame, arm="arm", control=0, visits=["y1", "y2"], outcome="y3")
    _, errors, df = figures(mmrm(trial, variance="cr2")).T
    assert errors**2 == approx(y[arm].var(axis=0, ddof=1) / 5 + y[~arm].var(axis=0, ddof=1) / 12)
    assert df == approx((1 / 5 + 1 / 12) ** 2 / (1 / (25 * 4) + 1 / (144 * 11)))
