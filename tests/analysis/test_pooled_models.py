"""Formulas, Rubin's rules, D1, D3 and R² on completed tables, against plain R and mice."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pybridge
from pybridge import InputError, MethodError
from pybridge.analysis.model_data import ModelFormula
from pybridge.engines.r.session import find_home

POOLED = 1e-7  # relative; both sides stop iterating at the same step
GRADES = ["low", "middle", "high", "top"]
MODELS = [
    ("y ~ x + site * flag", "gaussian", None),
    ("log(dose) ~ poly(x, 3) + grade + I(z^2) + sqrt(time)", "gaussian", None),
    ("y ~ . - time - status", "gaussian", None),
    ("y ~ site + grade + x - 1", "gaussian", None),
    ("y - z ~ (x + site + sex)^2 + offset(dose/2)", "gaussian", None),
    ("y ~ site/x + factor(count > 1) + `odd name`", "gaussian", "z > -1 & site != 'C'"),
    ("y ~ ns(x, df=4) + bs(z,5) + scale(dose) + I(time-mean(time))", "gaussian", None),
    (
        "y ~ cut(x, c(-Inf,-.5,1,Inf)) + relevel(site, ref='b') + as.numeric(grade)",
        "gaussian",
        None,
    ),
    ("y ~ ifelse(x>0,'up','down') + log(dose, 2) + pmax(z,0) + round(time)", "gaussian", None),
    ("y ~ x + I(2*x) + factor(status, levels=c(2,1), labels=c('d','a'))", "gaussian", None),
    ("y ~ 1", "gaussian", None),
    ("sex ~ x + grade", "binomial", None),
    ("y > 1 ~ x * site + offset(z)", "binomial", None),
    ("flag ~ poly(x, 2, raw=TRUE) + I(site %in% c('a','b'))", "binomial", None),
    ("count ~ x + site + offset(log(time))", "poisson", None),
    ("Surv(time, status) ~ x + grade", "cox", None),
    ("Surv(time, status == 1) ~ x * sex + strata(site, flag) + offset(z/4)", "cox", None),
]
TESTS = [
    ("D1", "y ~ x + site + grade", "y ~ x", "gaussian"),
    ("D1", "y ~ x + z", "y ~ z", "gaussian"),
    ("D1", "y ~ x * site", None, "gaussian"),
    ("D1", "sex ~ x + site", "sex ~ x", "binomial"),
    ("D1", "Surv(time, status) ~ x + grade", "Surv(time, status) ~ x", "cox"),
    ("D3", "y ~ x + site + grade", "y ~ x", "gaussian"),
    ("D3", "y ~ x + z", None, "gaussian"),
    ("D3", "sex ~ x + z", "sex ~ z", "binomial"),
    ("D3", "count ~ x + site", "count ~ x", "poisson"),
]


def random_formulas(count):
    rng = np.random.default_rng(3)

    def part(depth):
        if not depth or rng.random() < 0.25:
            return rng.choice(["x", "z", "site", "sex", "grade", "flag", "poly(dose, 2)"])
        sign = rng.choice(["+", "+", "*", ":", ":", "/", "%in%"])
        return f"({part(depth - 1)} {sign} {part(depth - 1)})" + "^2" * (rng.random() < 0.1)

    ends = [" + time", " + time - 1", " + 0 + time"]
    return [f"y ~ {part(2)} + {part(1)} - {part(0)}{rng.choice(ends)}" for _ in range(count)]


DESIGNS = random_formulas(150)


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(5), 150
    x, z = rng.normal(size=(2, n)).round(3)
    table = pd.DataFrame({"x": x, "z": z, "y": (1 + x + rng.normal(size=n)).round(2)})
    table["dose"], table["time"] = rng.gamma(3, size=(2, n)).round(1) + 0.5
    table["count"], table["status"] = rng.poisson(np.exp(x / 2)), rng.integers(1, 3, n)
    table["site"], table["sex"] = rng.choice([*"abCd"], n), rng.choice(["m", "f"], n)
    table["grade"] = pd.Categorical(rng.choice(GRADES, n), GRADES, ordered=True)
    table["flag"], table["odd name"] = rng.random(n) < 0.4, rng.normal(size=n).round(2)
    for name in ("x", "y", "dose", "count", "status", "site", "sex", "grade"):
        table[name] = table[name].mask(rng.random(n) < 0.15)
    return table


@pytest.fixture(scope="module")
def imputed(frame):
    return pybridge.impute(frame, m=5, iterations=2, imputers="pmm", seed=1)


def in_r(formula, family, subset=None):
    fit = {"gaussian": "lm", "cox": "coxph"}.get(family, f"glm, family = {family}")
    return f"each({fit}, formula = {formula}{f', subset = {subset}' if subset else ''})"


@pytest.fixture(scope="module")
def answers(imputed, tmp_path_factory):
    calls = {model: f"pooled({in_r(*model)})" for model in MODELS}
    for test in TESTS:
        name, model, null, family = test
        null = null or f"{model.split('~')[0]} ~ 1"
        calls[test] = f"rbind({name}({in_r(model, family)}, {in_r(null, family)})$result)"
    for adjusted in (False, True):
        fits = in_r("y ~ x + site", "gaussian")
        calls[adjusted] = f"pool.r.squared({fits}, adjusted = {str(adjusted).upper()})"
    calls |= {formula: f"design({formula})" for formula in DESIGNS}
    folder = tmp_path_factory.mktemp("pool")
    imputed.to_frame().to_csv(folder / "long.csv", index=False)
    text = (folder / "long.csv").read_text().replace("True", "TRUE").replace("False", "FALSE")
    (folder / "long.csv").write_text(text)
    (folder / "calls.txt").write_text("\n".join(calls.values()) + "\n")
    script = Path(__file__).with_name("pooled_models.R")
    subprocess.run([find_home() / "bin" / "Rscript", script, folder], check=True)
    return {key: pd.read_csv(folder / f"{k}.csv") for k, key in enumerate(calls, 1)}


@pytest.mark.r
@pytest.mark.parametrize("model", MODELS, ids=[model[0] for model in MODELS])
def test_the_pooled_table_is_that_of_mice(imputed, answers, model, engine, monkeypatch):
    monkeypatch.setattr(imputed, "engine", engine)
    formula, family, subset = model
    ours = imputed.fit(formula, family, subset=subset).pool().to_frame()
    pd.testing.assert_frame_equal(ours, answers[model], check_dtype=False, rtol=POOLED, atol=1e-13)


@pytest.mark.r
@pytest.mark.parametrize("test", TESTS, ids=[f"{test[0]} {test[1]}" for test in TESTS])
def test_d1_and_d3_are_those_of_mice(imputed, answers, test):
    name, model, null, family = test
    ours = getattr(imputed.fit(model, family), name.lower())(null).to_frame()
    np.testing.assert_allclose(
        ours.to_numpy().ravel(), answers[test].to_numpy().ravel(), POOLED, 1e-15
    )


@pytest.mark.r
@pytest.mark.parametrize("adjusted", [False, True])
def test_r_squared_is_that_of_mice(imputed, answers, adjusted):
    ours = imputed.fit("y ~ x + site").r_squared(adjusted=adjusted)
    np.testing.assert_allclose(ours, answers[adjusted].iloc[0], POOLED)


@pytest.mark.r
def test_random_formulas_have_the_design_of_r(imputed, answers):
    for formula in DESIGNS:
        columns, values = imputed.imputations.data.columns, imputed.imputations.table(0)
        ours = ModelFormula(formula, None, None, columns, None).data(values)
        assert ours.names == answers[formula].term.tolist(), formula
        np.testing.assert_allclose(
            ours.x.T, answers[formula].iloc[:, 1:], atol=1e-9, err_msg=formula
        )


def least_squares(table):
    x = np.c_[np.ones(len(table)), table.x, table.z]
    beta, (squares,), *_ = np.linalg.lstsq(x, table.y)
    df = len(x) - 3
    return pd.Series(beta, ["(Intercept)", "x", "z"]), squares / df * np.linalg.inv(x.T @ x), df


def like_statsmodels(table):
    beta, covariance, df = least_squares(table)
    shuffled = pd.DataFrame(covariance, beta.index, beta.index).iloc[::-1, ::-1]
    return SimpleNamespace(params=beta, cov_params=lambda: shuffled, df_resid=df)


@pytest.mark.parametrize("function", [least_squares, like_statsmodels])
def test_a_function_gives_what_its_formula_does(imputed, function):
    ours, theirs = imputed.fit(function), imputed.fit("y ~ x + z")
    pd.testing.assert_frame_equal(ours.pool().to_frame(), theirs.pool().to_frame())
    pd.testing.assert_frame_equal(ours.d1().to_frame(), theirs.d1().to_frame())


def test_plain_arrays_are_pooled_as_by_pool_scalar():
    row = pybridge.pool([1, 2, 3], np.array([1, 1, 2]), df=18).to_frame().iloc[0]
    # mice 3.16: pool.scalar(c(1, 2, 3), c(1, 1, 2), n = 20, k = 2)
    expected = {"estimate": 2, "t": 8 / 3, "df": 4.03539823009, "riv": 1, "fmi": 0.64213836478}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    table = pd.DataFrame({"a": [1.0, 2, 3], "b": [5.0, 5, 5]})
    pooled = pybridge.pool(table, pd.DataFrame({"b": [0.0] * 3, "a": [1, 1, 2]})).to_frame()
    assert (pooled.term.tolist(), pooled.t.tolist()) == (["a", "b"], pytest.approx([8 / 3, 0]))
    assert pooled.df[0] == pytest.approx(8)  # (m - 1) / lambda²


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (([1], [1]), "two tables or more"),
        (([1, 2], [1]), "variances of 1"),
        (([1, 2], [1, -1]), "cannot be negative"),
        (([[1, 2], [1, 2]], [1, 1]), "do not go with"),
        ((["a", "b"], [1, 1]), "must be numbers"),
    ],
)
def test_bad_arrays_are_refused(arguments, said):
    with pytest.raises(InputError, match=said):
        pybridge.pool(*arguments)


@pytest.mark.parametrize(
    ("formula", "family", "said"),
    [
        ("y ~ sites", None, "Did you mean 'site'"),
        ("y ~ system('ls')", None, "no system"),
        ("y ~ log(count)", None, "infinite or undefined"),
        ("y ~ log(site)", None, "holds labels"),
        ("y ~ y + x", None, "also among"),
        ("site ~ x", "binomial", "4 levels"),
        ("status ~ x", "binomial", "must be 0 or 1"),
        ("x ~ z", "poisson", "cannot be negative"),
        ("time ~ x", "cox", "go together"),
        ("Surv(time, sex) ~ x", None, "which value is the event"),
        ("y ~ strata(site)", None, "Cox model"),
        ("y ~ cut(x, c(0, 1))", None, "outside the breaks"),
        ("y ~ I(max(x, z))", None, "pmax"),
        ("y ~ x + (1 | site)", None, "mixed model"),
        ("y ~ x", "gamma", "no family"),
    ],
)
def test_a_bad_model_is_named(imputed, formula, family, said):
    with pytest.raises(InputError, match=said):
        imputed.fit(formula, family)


def test_models_that_cannot_be_compared_or_pooled_are_refused(imputed):
    fits = imputed.fit("y ~ x + site")
    for test in (fits.d1, fits.d3):
        for null, said in [("y ~ z", "lie within"), ("z ~ x", "same family, response")]:
            with pytest.raises(InputError, match=said):
                test(null)
    levels = iter("abcde")
    with pytest.raises(MethodError, match="different terms"):
        imputed.fit(lambda table: ({next(levels): 1.0}, [1.0]))


def test_separation_is_noted(imputed):
    assert "5 of 5 tables" in str(imputed.fit("z > 0 ~ z").pool())


PIECES = [*"~+*:()-^,.102`/='", " x ", " site ", " grade ", "c(", "TRUE", ">", "df="]
PIECES += [f" {name}(" for name in ("I", "poly", "ns", "cut", "factor", "relevel", "offset", "log")]


@given(st.lists(st.sampled_from(PIECES), max_size=10))
def test_any_text_is_fitted_or_refused(imputed, pieces):
    text = "y ~ " + "".join(pieces)
    try:
        table = imputed.fit(text + ")" * (text.count("(") - text.count(")"))).pool().to_frame()
    except pybridge.PybridgeError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert table.estimate.notna().any()


def test_a_trial_is_compared_with_control_and_agrees_with_estimate(frame, engine):
    table = frame[["z", "time", "y"]].assign(group=np.where(frame.flag, "drug", "placebo"))
    trial = pybridge.Trial(
        table, arm="group", control="placebo", baseline=["z", "time"], outcome="y"
    )
    options = {"m": 4, "iterations": 3, "seed": 2, "engine": engine}
    pooled = pybridge.impute(trial, **options).fit("y ~ arm + z + time").pool()
    row = pooled.to_frame().set_index("term").loc["armdrug"]
    effect = pybridge.estimate_effects(trial, **options).to_frame().iloc[0]
    assert [row.estimate, row["p.value"]] == pytest.approx([effect.estimate, effect.p], rel=1e-9)


def test_a_trials_events_are_those_of_its_spec(frame):
    table = frame[["x", "time"]].assign(arm=frame.flag, end=np.where(frame.z > 0, "dead", "well"))
    outcome = {"time": "time", "event": "end", "event_value": ["dead"]}
    trial = pybridge.Trial(table, arm="arm", baseline=["x"], outcome=outcome)
    imputed = pybridge.impute(trial, m=2, iterations=1, seed=1)
    stated = imputed.fit("Surv(time, end == 'dead') ~ arm + x").to_frame()
    for response in ("Surv(time, end)", "time"):
        pd.testing.assert_frame_equal(imputed.fit(f"{response} ~ arm + x").to_frame(), stated)


def test_a_repeated_column_is_its_last_visit_on_the_left_and_its_first_on_the_right(frame):
    visits = {"id": np.arange(150) // 3, "week": np.arange(150) % 3, "y": frame.y}
    table = pd.DataFrame(visits).assign(arm=lambda table: table.id % 2)
    trial = pybridge.Trial(table, id="id", arm="arm", visits=["y"], long={"visit": "week"})
    imputed = pybridge.impute(trial, m=2, iterations=1, seed=1)
    fits = imputed.fit("y ~ arm + y")
    assert fits.to_frame().estimate.equals(imputed.fit("y@2 ~ arm + y@0").to_frame().estimate)
    assert "y is y@2 as the response" in str(fits.pool())
    assert imputed.fit("y ~ .").fits[0].names == ["(Intercept)", "arm1", "y@0", "y@1"]
