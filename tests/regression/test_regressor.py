"""Formulas and regressions on a table with no arm, against pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import root
from scipy.special import expit

from pybridge.engines import get_engine
from pybridge.regression.regressor import Regression, Regressor
from pybridge.table.cases import Cases
from pybridge.table.column import Column
from pybridge.table.design import Term
from pybridge.table.formula import formula_design, parse_formula
from pybridge.table.plain_table import PlainTable


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(3), 400
    age, site = rng.uniform(20, 80, n).round(1), rng.choice(list("abc"), n)
    y = 0.05 * age + (site == "c") + rng.normal(size=n)
    return pd.DataFrame({"age": age, "site": site, "y": y.round(3), "high": 1 * (y > 3)})


def fitted(frame, response, predictors, family, **options):
    table = PlainTable.of(frame).table
    regressor = Regressor(table.columns, get_engine("python"), **options)
    columns = [table.index(name) for name in predictors]
    cases, place = Cases.of(table.values), ("fit", response)
    regression, _ = regressor.fit(cases, lambda _: table[response], columns, family, place)
    return regression.named(table.columns)


def test_a_formula_gives_treatment_contrasts_and_their_products(frame):
    table = PlainTable.of(frame).table
    terms = parse_formula("y ~ site * log(age)", table.columns).expand(table.columns, table.values)
    sites, log = pd.get_dummies(frame.site).to_numpy()[:, 1:], np.log(frame[["age"]].to_numpy())
    expected = np.hstack([np.ones_like(log), sites, log, sites * log])
    np.testing.assert_allclose(formula_design(table.columns, terms, table.values), expected)
    assert [term.name for term in terms[2:4]] == ["log(age)", "site=b:log(age)"]


@pytest.mark.parametrize(
    ("response", "family", "mean"), [("y", "gaussian", np.asarray), ("high", "binomial", expit)]
)
def test_coefficients_solve_the_score_equations(frame, response, family, mean):
    x = np.column_stack([np.ones(len(frame)), frame.age, frame.site == "b", frame.site == "c"])
    expected = root(lambda beta: x.T @ (frame[response] - mean(x @ beta)), np.zeros(4), tol=1e-12).x
    found = fitted(frame, response, ["age", "site"], family)
    assert list(found) == ["intercept", "age", "site=b", "site=c"]
    np.testing.assert_allclose(list(found.values()), expected, atol=1e-6)


def test_a_randomized_treatment_keeps_the_effect_that_its_strata_could_claim(frame):
    frame = frame.assign(treated=pd.Categorical(1 * (frame.site == "c")))
    roles = {"treatment": 4, "strata": [1], "randomized": True}
    found = fitted(frame, "y", ["site", "treated"], "gaussian", **roles)
    shift = found["site=b"] * (frame.site[frame.treated == 0] == "b").mean()
    assert found["treated=1"] == pytest.approx(
        np.diff(frame.groupby("treated", observed=True).y.mean())[0]
    )
    assert found["site=c"] == pytest.approx(shift)


def test_coefficients_are_named_whichever_term_of_an_incomplete_column_comes_first():
    terms = Term(0, fill=2.0), Term(0, seen=True)
    named = Regression(terms, np.array([[1.0, 3.0, 5.0]])).named([Column("v", "continuous")])
    assert named == {"intercept": 7, "seen(v)": -1, "seen(v):v": 3}
