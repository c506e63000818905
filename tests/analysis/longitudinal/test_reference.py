"""Every figure that mmrm, rbmi, SAS and an independent implementation give for two trials."""

import functools

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge
from pybridge.analysis.longitudinal.covariance import covariance_structure
from pybridge.analysis.longitudinal.fitting import fit_mmrm
from pybridge.analysis.longitudinal.likelihood import MeanModel, MmrmLikelihood
from pybridge.analysis.longitudinal.small_sample import ContrastTests

DRAWS = 1000
METHODS = {"MAR": "mar", "JR": "j2r", "CR": "cr", "CIR": "cir", "LMCF": "lmcf"}
VARIANCES = {"": "satterthwaite", "kr_sas": "kr"}
KEYS = {
    "antidepressant": {
        **{"id": "PATIENT", "arm": "THERAPY", "control": "PLACEBO", "long": {"visit": "VISIT"}},
        **{"baseline": ["BASVAL", "GENDER"], "visits": ["CHANGE"], "outcome": "CHANGE"},
    },
    "fev_data": {
        **{"id": "USUBJID", "arm": "ARMCD", "control": "PBO", "long": {"visit": "AVISIT"}},
        **{"baseline": ["RACE", "SEX"], "visits": ["FEV1"], "outcome": "FEV1"},
    },
}


@pytest.fixture(scope="module")
def figures(reference):
    table = pd.read_csv(reference / "longitudinal/longitudinal_reference.csv", dtype={"visit": str})
    text = ["model", "variance", "weights", "events", "strategy", "delta", "visit", "arm"]
    return table.fillna(dict.fromkeys(text, ""))


@pytest.fixture(scope="module")
def frames(reference, trial_files):
    events = pd.read_csv(reference / "longitudinal/antidepressant_events.csv")
    events = events.rename(columns={"VISIT": "first_affected"})
    return {
        "antidepressant": pd.read_csv(trial_files / "antidepressant.csv").merge(events, how="left"),
        "fev_data": pd.read_csv(reference / "longitudinal/fev_data.csv"),
    }


@pytest.fixture(scope="module")
def analyse(frames):
    """A function from a row of the file to the analysis that it describes."""
    plain = functools.cache(lambda name: pybridge.Trial(frames[name], **KEYS[name]))

    def analyse(row, estimand=None, **options):
        trial = plain(row.dataset)
        if estimand:
            trial = pybridge.Trial(frames[row.dataset], **KEYS[row.dataset], estimand=estimand)
        adjust = [name for name in KEYS[row.dataset]["baseline"] if name in row.model]
        return pybridge.estimate_effects(
            trial,
            adjust=adjust,
            by_visit=[name for name in adjust if f"{name}*" in row.model],
            covariance=row.covariance,
            covariance_by_arm=bool(row.by_arm),
            seed=1,
            **options,
        )

    return analyse


def paired(rows, result):
    """Each row of the file that is a difference or an LS mean, with the result's own."""
    tables = {"difference": result.by_visit(), "lsmean": result.ls_means()}
    tables = {name: table.set_index(["arm", "visit"]) for name, table in tables.items()}
    for row in rows[rows.quantity.isin(tables)].itertuples():
        yield row, tables[row.quantity].loc[row.arm, row.visit]


def test_the_rows_are_all_tested_here_or_are_not_to_be_matched(figures):
    assert set(figures.method) == {
        *("mmrm_reml", "mmrm_ml", "condmean_jackknife", "approx_bayes_rubin", "responder_mi_rubin"),
        "standardised_logistic",  # by the tests of the standardized estimators
    }


def test_mmrm(figures, analyse):
    wanted = figures.method.str.startswith("mmrm") & (figures.variance != "kr_mmrm_default")
    wanted, checked = figures[wanted & (figures.visit != "all")], 0
    for _, rows in wanted.groupby(["method", "model", "variance", "weights"]):
        first = rows.iloc[0]
        result = analyse(
            first,
            estimator="mmrm",
            reml=bool(first.method == "mmrm_reml"),
            variance=VARIANCES.get(first.variance, first.variance),
            ls_weights=first.weights.replace("ised", "ized") or None,
        )
        for row, own in paired(rows, result):
            expected = [row.estimate, row.se]
            assert [own.estimate, own.standard_error] == approx(expected, abs=row.tolerance), row
            assert own.df == (np.inf if np.isnan(row.df) else approx(row.df, abs=1e-3)), row
            if not np.isnan(row.lower):
                assert [own.lower, own.upper] == approx([row.lower, row.upper], abs=1e-4 * row.se)
            checked += 1
        model, entries = result.models().iloc[0], result.covariances()
        entries.index = entries.arm + ":" + entries.visit + ":" + entries.other_visit
        for row in rows[~rows.quantity.isin(["difference", "lsmean"])].itertuples():
            found = {"minus2_loglik": model.minus_2_log_likelihood, "joint_F": model.joint_f}
            found["covariance"] = entries.covariance.get(f"{row.arm}:{row.visit}")
            assert found[row.quantity] == approx(row.estimate, abs=row.tolerance), row
            assert row.quantity != "joint_F" or model.df2 == approx(row.df, abs=1e-3)
            checked += 1
    assert checked == len(wanted) > 900


def test_sas_on_a_model_without_visit_terms(figures, frames):
    frame, rows = frames["fev_data"], figures[figures.visit == "all"]
    y = frame.pivot(index="USUBJID", columns="AVISIT", values="FEV1").to_numpy()
    treated = frame.groupby("USUBJID").ARMCD.first().to_numpy() == "TRT"
    mean = MeanModel(np.column_stack([np.ones(len(y)), treated]), np.tile([0, 1], (4, 1)))
    likelihood = MmrmLikelihood(mean, y, np.zeros(len(y), int))
    assert len(rows) == 14
    for row in rows.itertuples():
        fit = fit_mmrm(likelihood, covariance_structure(row.covariance, np.arange(4)))
        tests = ContrastTests(fit, VARIANCES.get(row.variance, row.variance))
        estimate, error, df = np.ravel(tests.each(np.array([[0.0, 1.0]])))
        assert [estimate, error] == approx([row.estimate, row.se], abs=row.tolerance), row
        assert df == approx(row.df, abs=0.1), row


def options_of(row):
    """The method and estimand of a row's `strategy`, `events` and `delta`."""
    events = [{"visit": "first_affected", "reason": "reason"}]
    if row.strategy == "retrieved_dropout":
        return {"missing": "retrieved", "estimand": {"events": events}}
    if row.strategy == "by_reason":
        reasons = {"adverse_event": {"impute": "j2r"}, "lack_of_efficacy": {"impute": "cir"}}
        return {"estimand": {"events": events, "reasons": reasons}}
    if row.delta in ("", "anchor"):
        return {"missing": METHODS[row.strategy], "inference": "anchored" if row.delta else None}
    kind, delta = row.delta.split()
    stated = {"delta": float(delta), "accumulate": kind == "per_visit"}
    return {"estimand": {"impute": METHODS[row.strategy], **stated}}


def test_conditional_means_with_the_jackknife(figures, analyse):
    wanted, checked = figures[figures.method == "condmean_jackknife"], 0
    for _, rows in wanted.groupby(["model", "events", "strategy", "delta"]):
        for row, own in paired(rows, analyse(rows.iloc[0], **options_of(rows.iloc[0]))):
            found, converged = [own.estimate, own.standard_error], row.converged_se
            assert found == approx([row.estimate, row.se], abs=row.tolerance), row
            assert found == approx([row.converged_estimate, converged], abs=1e-5 * converged), row
            checked += 1
    assert checked == len(wanted) > 200


def within_monte_carlo_error(row, estimate, error):
    spread = 4 * np.sqrt(1 / DRAWS + 1 / row.m)
    assert estimate == approx(row.estimate, abs=max(spread * row.mc_sd_estimate, 1e-6 * row.se)), (
        row
    )
    assert error == approx(row.se, abs=max(spread * row.mc_sd_se, 1e-6 * row.se)), row


def test_random_imputation_with_rubins_rules(figures, analyse):
    wanted, checked = figures[figures.method == "approx_bayes_rubin"], 0
    for (_, strategy), rows in wanted.groupby(["model", "strategy"]):
        result = analyse(rows.iloc[0], missing=METHODS[strategy], inference="rubin", draws=DRAWS)
        for row, own in paired(rows, result):
            within_monte_carlo_error(row, own.estimate, own.standard_error)
            assert own.estimate == approx(row.estimate, abs=row.tolerance), row
            if row.mc_sd_estimate == 0 and not np.isnan(row.df):  # nothing is imputed there
                assert own.df == approx(row.df, abs=1e-3)
            checked += 1
    assert checked == len(wanted) > 200


def test_responders_after_random_imputation(figures, analyse):
    rows = figures[figures.method == "responder_mi_rubin"]
    assert len(rows) == 4
    for row in rows.itertuples():
        ratio = row.quantity == "log_odds_ratio"
        own = analyse(
            row,
            missing=METHODS[row.strategy],
            responder="CHANGE <= -BASVAL / 2",
            estimator="marginal_odds_ratio" if ratio else "risk_difference",
            draws=DRAWS,
        ).to_frame()
        estimate = np.log(own.estimate[0]) if ratio else own.estimate[0]
        within_monte_carlo_error(row, estimate, own.standard_error[0])


@pytest.mark.parametrize(
    ("method", "estimate", "error"),
    [("mar", -2.795, 1.114), ("j2r", -2.124, 1.128), ("cr", -2.366, 1.107), ("cir", -2.446, 1.107)],
)
def test_bayesian_imputation_agrees_with_sas(frames, method, estimate, error):
    trial = pybridge.Trial(frames["antidepressant"], **KEYS["antidepressant"])
    own = pybridge.estimate_effects(
        trial, adjust="BASVAL", missing=method, inference="bayes", seed=1
    ).to_frame()
    assert own.estimate[0] == approx(estimate, abs=4 * own.mc_error[0] * np.sqrt(1.1))
    assert own.standard_error[0] == approx(error, abs=0.02)


def test_a_trial_of_ten_visits(reference):
    keys = {"baseline": ["base"], "visits": ["y"], "outcome": "y", "long": {"visit": "visit"}}
    frame = pd.read_csv(reference / "longitudinal/timing_trial.csv")
    trial = pybridge.Trial(frame, id="id", arm="arm", control="placebo", **keys)
    result = pybridge.estimate_effects(trial, estimator="mmrm", missing=["mar", "j2r"])
    last = result.to_frame().query("visit == '10'")
    assert result.models().minus_2_log_likelihood[0] == approx(43045.72745, abs=1e-5)
    assert last.estimate.tolist() == approx([-1.982927, -1.527490], abs=1e-6)
    assert last.standard_error.tolist() == approx([0.487488, 0.381043], abs=1e-6)
    assert last.df.iloc[0] == approx(802.22, abs=0.01)
