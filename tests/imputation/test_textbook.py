"""Twelve analyses in the manner of van Buuren (2018), against plain mice in textbook.R.

With `pytest -s`, it prints the table of docs/validation/imputation.md.
"""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.engines import get_engine
from pybridge.engines.r.session import find_home

pytestmark = pytest.mark.r
SAME_CELL, SAME_POOLED = 1e-9, 1e-7  # relative; R writes 15 digits, and `norm` does arithmetic


def data(name):
    package = {"airquality": "datasets", "lung": "survival"}.get(name, "mice")
    return get_engine("r").package_table(package, name)


def all_predictors(frame):
    return pd.DataFrame(1 - np.eye(frame.shape[1], dtype=int), frame.columns, frame.columns)


def first_example(impute):
    imputed = impute(data("nhanes"), seed=23109)
    return imputed, imputed.fit("chl ~ age + bmi")


def factors(impute):
    imputed = impute(data("nhanes2"), m=10, seed=2)
    return imputed, imputed.fit("hyp ~ bmi + chl", "binomial")


def ad_hoc_methods(impute):
    imputers = {"bmi": "mean", "hyp": "sample", "chl": "norm.predict"}
    imputed = impute(data("nhanes"), imputers=imputers, iterations=2, seed=3)
    return imputed, imputed.fit("chl ~ factor(age) + bmi + hyp")


def bounds(impute):
    imputers = {"Ozone": "norm", "Solar.R": "norm.nob"}
    imputed = impute(data("airquality"), imputers=imputers, bounds={"Ozone": (1, 200)}, seed=4)
    return imputed, imputed.fit("log(Ozone) ~ poly(Wind, 2) + Temp + Solar.R")


def passive(impute):
    boys = data("boys")[["age", "hgt", "wgt", "bmi", "hc", "tv"]]
    predictors = all_predictors(boys)
    predictors.loc[["hgt", "wgt"], "bmi"] = 0
    imputers, visit = {"bmi": "~ I(wgt / (hgt / 100)^2)"}, ["wgt", "hgt", "bmi", "tv", "hc"]
    imputed = impute(boys, imputers=imputers, predictors=predictors, visit=visit, seed=5)
    return imputed, imputed.fit("tv ~ log(age) + bmi", "poisson")


def ordered_and_unordered(impute):
    imputed = impute(data("boys"), m=3, iterations=3, seed=6)
    return imputed, imputed.fit("hgt ~ age + gen + reg")


def total_of_parts(impute):
    sleep = data("mammalsleep").drop(columns="species")
    predictors = all_predictors(sleep).assign(ts=0)
    imputed = impute(sleep, imputers={"ts": "~ I(sws + ps)"}, predictors=predictors, seed=7)
    return imputed, imputed.fit("sws ~ log10(bw) + odi")


def quickpred(impute):
    pupils = data("brandsma").iloc[:, 2:].astype({"sex": "category"})
    predictors = pybridge.quickpred(pupils, min_correlation=0.2, min_usable=0.25, include=["min"])
    controls = {"imputers": {"sex": "logreg.boot", "iqv": "norm.boot"}, "visit": "monotone"}
    imputed = impute(pupils, m=3, iterations=3, predictors=predictors, seed=8, **controls)
    return imputed, imputed.fit("lpo ~ iqv * sex + ses")


def where_and_ignore(impute):
    air = data("airquality")
    where, predictors = air.isna(), all_predictors(air).assign(**{"Solar.R": 0})
    where.iloc[:20, 2] = True
    controls = {"where": where, "ignore": air.Month == 9, "predictors": predictors}
    imputed = impute(air, imputers={"Solar.R": ""}, seed=9, **controls)
    return imputed, imputed.fit("Ozone ~ Wind + Solar.R")


def by_group(impute):
    walking = data("walking").sort_values("sex", kind="stable").drop(columns="src")
    imputed = impute(walking, by="sex", m=3, iterations=3, seed=10)
    return imputed, imputed.fit("YA == '0' ~ age + sex + YB", "binomial")


def continued(impute):
    imputed = impute(data("lung").iloc[:, 1:], iterations=3, donors=10, matchtype=2, seed=11)
    imputed = imputed.resume(4)
    return imputed, imputed.fit("Surv(time, status) ~ wt.loss + meal.cal + strata(sex)")


def other_r_methods(impute):
    pupils = data("brandsma")[["sch", "lpo", "iqv", "ses"]].head(300)
    predictors = all_predictors(pupils).assign(sch=[0, -2, 0, 0])
    predictors.loc["lpo", ["iqv", "ses"]] = 2
    imputers = {"lpo": "2l.norm", "ses": "midastouch"}
    imputed = impute(pupils, m=2, iterations=1, imputers=imputers, predictors=predictors, seed=12)
    return imputed, imputed.fit("lpo ~ iqv + ses")


ON_BOTH = [
    first_example, factors, ad_hoc_methods, bounds, passive, ordered_and_unordered,
    total_of_parts, quickpred, where_and_ignore, by_group, continued,
]  # fmt: skip
CASES = [(one, name) for one in ON_BOTH for name in ("python", "r")] + [(other_r_methods, "r")]


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("textbook"), Path(__file__).with_name("textbook.R")
    subprocess.run([find_home() / "bin" / "Rscript", script, folder], check=True)
    return folder


def differing_cells(ours, theirs):
    count = 0
    for name, cells in theirs.items():
        if isinstance(ours[name].dtype, pd.CategoricalDtype):
            count += (ours[name].astype(str).to_numpy() != cells.astype(str).to_numpy()).sum()
        else:
            own = ours[name].to_numpy(float, na_value=np.nan)
            count += (~np.isclose(own, cells, rtol=SAME_CELL, atol=0, equal_nan=True)).sum()
    return count


@pytest.mark.parametrize(("analysis", "engine"), CASES)
def test_the_cells_and_the_pooled_table_are_those_of_mice(answers, analysis, engine):
    def impute(frame, m=5, iterations=5, **controls):
        return pybridge.impute(frame, m=m, iterations=iterations, engine=engine, **controls)

    name = analysis.__name__
    imputed, fits = analysis(impute)
    tables, pooled = (pd.read_csv(answers / f"{name}-{part}.csv") for part in ("tables", "pooled"))
    ours = fits.pool().to_frame()[pooled.columns]
    assert ours.term.tolist() == pooled.term.tolist()
    differing = differing_cells(imputed.to_frame(), tables)
    largest = np.abs(ours.iloc[:, 1:].to_numpy(float) / pooled.iloc[:, 1:].to_numpy() - 1).max()
    cells = imputed.m * imputed.where.to_numpy().sum()
    print(f"\n{name}, {engine}: {differing} of {cells:,} cells differ; pooled table {largest:.0e}")
    assert differing == 0
    assert largest < SAME_POOLED
