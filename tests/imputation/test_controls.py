"""mice's controls and methods on random tables, against live mice."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pybridge
from pybridge.engines import get_engine
from pybridge.engines.r.install import find_home
from pybridge.table.plain_table import DIFFERS

from .live_mice import completed, differing, numbers, r, scripted
from .random_jobs import random_job

pytestmark = pytest.mark.r
SEEDS = st.integers(0, 2**31 - 1)


def run(frame, options, more, **others):
    imputed = pybridge.impute(frame, **options, **others)
    return imputed.resume(more) if more else imputed


def mice_keeps_order():
    return [*map(int, get_engine("r").version("mice").split(".")[:2])] >= [3, 18]


def data(name):
    return get_engine("r").package_table("mice", name)


@settings(max_examples=max(settings().max_examples // 10, 20))
@given(SEEDS)
def test_random_tables_and_controls_equal_mice_or_say_that_they_differ(seed):
    frame, options, more, code = random_job(seed)
    theirs, default = completed(frame, code), run(frame, options, more)
    unlike = any("overimputed by logreg.boot" in note.message for note in default.notes)
    if theirs is not None and not unlike:  # mice itself stops on some
        # Where it cannot overimpute a cell mice empties it, and pybridge keeps the observed value.
        observed = np.tile(numbers(frame.assign(**{".imp": 0})), (options["m"], 1))
        theirs = np.where(np.isnan(theirs), observed, theirs)
        # `plain` sorts ordered levels as text, which mice stopped doing in 3.18.
        if not (
            any("before 3.18" in note.message for note in default.notes) and mice_keeps_order()
        ):
            assert differing(numbers(run(frame, options, more, plain=True).to_frame()), theirs) == 0
        said = any(DIFFERS in note.message for note in default.notes)
        assert said or differing(numbers(default.to_frame()), theirs) == 0


@pytest.mark.parametrize("seed", range(8))
def test_the_r_engine_and_the_script_give_the_same_result(seed):
    frame, options, more, _ = random_job(seed)
    ours, theirs = (run(frame, options, more, engine=engine) for engine in ("python", "r"))
    assert differing(numbers(ours.to_frame()), numbers(theirs.to_frame())) == 0
    assert differing(numbers(ours.to_frame()), scripted(ours)) == 0
    for name, means in ours.chain_means.items():
        np.testing.assert_allclose(means, theirs.chain_means[name], rtol=1e-7, atol=1e-9)


def test_groups_are_imputed_in_turn_on_one_stream(engine):
    frame = data("boys")[["age", "hgt", "hc", "reg"]].assign(old=lambda f: f.age > 9)
    frame = frame.sort_values("old", kind="stable").astype({"old": int})
    ours = pybridge.impute(frame, m=2, iterations=2, by="old", seed=3, engine=engine).resume(1)
    code = """set.seed(3)
        parts <- lapply(split(data, data$old), mice::mice, m = 2, maxit = 2, printFlag = FALSE)
        do.call(mice::rbind, unname(lapply(parts, mice::mice.mids, printFlag = FALSE)))"""
    assert differing(numbers(ours.to_frame()), completed(frame, code)) == 0
    assert differing(numbers(ours.to_frame()), scripted(ours)) == 0
    drawn = ours.table(2).hc[frame.hc.isna()]
    assert ours.chain_means["hc"][-1, 1] == pytest.approx(drawn.mean())
    assert ours.chain_variances["hc"][-1, 1] == pytest.approx(drawn.var())


@pytest.mark.parametrize("name", ["boys", "mammalsleep"])
def test_plain_follows_mice_on_ordinal_and_collinear_tables(name):
    frame = data(name).drop(columns="species", errors="ignore")
    ours = pybridge.impute(frame, m=2, iterations=3, seed=6, plain=True)
    theirs = completed(frame, "mice::mice(data, m = 2, maxit = 3, seed = 6, printFlag = FALSE)")
    assert any("rounding" in note.message for note in ours.notes) == (name == "mammalsleep")
    assert differing(numbers(ours.to_frame()), theirs) == 0


def test_a_found_rule_is_kept_only_if_asked_or_where_mice_fails_on_it():
    boys, options = data("boys"), {"m": 1, "iterations": 2, "seed": 6}
    default, plain, kept = (
        pybridge.impute(boys, **options, **more)
        for more in ({}, {"plain": True}, {"keep_rules": True})
    )
    assert default.table(1).equals(plain.table(1))
    assert any("--keep-rules" in note.message for note in default.notes)
    table = kept.table(1)[boys.bmi.isna()]
    np.testing.assert_allclose(table.bmi, table.wgt / (table.hgt / 100) ** 2, rtol=5e-3)
    sleep = pybridge.impute(data("mammalsleep"), seed=4).to_frame()
    np.testing.assert_allclose(sleep.ts, sleep.sws + sleep.ps, atol=1e-9)
    assert (sleep[["sws", "ps"]] >= 0).all(axis=None)


def test_a_note_says_when_the_blas_would_split_a_tie(engine):
    outcomes = set()
    for seed in range(12):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.integers(1, 3, (59, 3)), columns=["a", "b", "c"])
        frame["y"] = np.where(np.arange(59) < 20, np.nan, rng.normal(size=59))
        ours = pybridge.impute(frame, m=1, iterations=1, seed=1, engine=engine)
        code = """options(matprod = "default")
            mice::mice(data, m = 1, maxit = 1, seed = 1, printFlag = FALSE)"""
        differs = differing(numbers(ours.to_frame()), completed(frame, code)) > 0
        outcomes.add((differs, any("OpenBLAS" in note.message for note in ours.notes)))
    assert (True, False) not in outcomes
    assert (False, False) in outcomes


@pytest.mark.parametrize("method", ["2l.pan", "2l.lmer"])
def test_a_multilevel_method_repeats_and_equals_mice_in_a_fresh_r(method):
    pupils = data("brandsma")[["sch", "lpo", "iqv"]].head(200).dropna(subset="iqv")
    predictors = np.array([[0, 0, 0], [-2, 0, 2], [0, 0, 0]])
    code = f"""data <- subset(mice::brandsma[1:200, c("sch", "lpo", "iqv")], !is.na(iqv))
        predictors <- matrix(c(0, -2, 0, 0, 0, 0, 0, 2, 0), 3, dimnames = rep(list(names(data)), 2))
        method <- c("", "{method}", "")
        imp <- mice::mice(data, 1, method, predictors, maxit = 1, seed = 1, print = F)
        cat(sprintf("%.12f", mice::complete(imp)$lpo))"""
    command = [find_home() / "bin" / "Rscript", "-"]
    theirs = subprocess.run(command, input=code, text=True, capture_output=True, check=True).stdout
    options = {"m": 1, "iterations": 1, "predictors": predictors, "seed": 1, "engine": "r"}
    for _ in range(2):
        ours = pybridge.impute(pupils, imputers={"lpo": method}, **options)
        np.testing.assert_allclose(ours.table(1).lpo, np.array(theirs.split(), float), rtol=1e-9)


def test_one_monotone_iteration_uses_only_earlier_columns():
    frame = data("nhanes")
    ours = pybridge.impute(frame, iterations=1, visit="monotone", seed=1)
    code = "mice::mice(data, maxit = 1, visitSequence = 'monotone', seed = 1, printFlag = FALSE)"
    assert differing(numbers(ours.to_frame()), completed(frame, code)) == 0
    assert differing(numbers(ours.to_frame()), scripted(ours)) == 0


def test_quickpred_equals_mice():
    ours = pybridge.quickpred(
        data("boys"), min_correlation=0.3, min_usable=0.4, include="reg", exclude=["hc"]
    )
    theirs = r("mice::quickpred(mice::boys, 0.3, 0.4, include = 'reg', exclude = 'hc')")
    assert ours.to_numpy().ravel("F").tolist() == list(theirs)


@pytest.mark.parametrize("method", ["midastouch", "2l.norm", "mice::2lonly.mean"])
def test_the_r_engine_passes_other_methods_through(method):
    frame = data("popmis")[["school", "popular", "sex"]].head(160)
    matrix = pd.DataFrame([[-2, 0, 2] if "2l" in method else [1, 0, 1]], ["popular"], frame.columns)
    if "only" in method:
        frame["popular"] = frame.school.mask(frame.popular.isna()) ** 2
    options = {"imputers": {"popular": method}, "predictors": matrix, "m": 1, "iterations": 2}
    ours = pybridge.impute(frame, engine="r", seed=2, plain=True, **options)
    code = f"""uses <- mice::make.predictorMatrix(data)
        uses["popular", ] <- c{tuple(matrix.iloc[0].tolist())}
        method <- c("", "{method.split("::")[-1]}", "")
        library(mice)
        options(matprod = "default")
        mice(data, 1, method, uses, maxit = 2, seed = 2, printFlag = FALSE)"""
    assert differing(numbers(ours.to_frame()), completed(frame, code)) == 0
    assert differing(numbers(ours.to_frame()), scripted(ours)) == 0
    with pytest.raises(pybridge.InputError, match="The R engine has"):
        pybridge.impute(frame, **options)


def test_text_sorts_as_in_r():
    labels = ["a b", "ab", "a_b", "A", "a", "_x", "-1", "10", "2", "Z", "a-c", "aB", "<5", ">5"]
    table = pybridge.impute(pd.DataFrame({"x": labels}), seed=1).imputations.data
    assert list(table.columns[0].levels) == list(r(f"levels(factor(c{tuple(labels)}))"))


def test_a_trial_sorts_its_labels_as_a_plain_table_does():
    rng, n = np.random.default_rng(1), 120
    frame = pd.DataFrame({"arm": rng.choice(["a", "b"], n), "y": rng.normal(size=n).round(2)})
    frame["age"] = pd.Series(rng.choice(["<65", "65-80", ">80"], n)).mask(rng.random(n) < 0.2)
    trial = pybridge.Trial(frame, arm="arm", baseline=["age"], outcome="y")
    ours, plain = (pybridge.impute(x, m=2, iterations=3, seed=1).table(1) for x in (trial, frame))
    assert ours.age.tolist() == plain.age.tolist()


def test_names_and_labels_stay_text_in_r(engine):
    rng, trap = np.random.default_rng(0), '"); stop("ran") # `\\\n'
    x = rng.normal(size=80)
    frame = pd.DataFrame({trap: x, "Größe": rng.choice([trap, "é"], 80), "a b": np.nan})
    frame.iloc[:9, 0], frame.iloc[5:15, 1] = np.nan, None
    quoted = "`" + trap.replace("`", "``") + "`"
    formula = f"~ round({quoted}, 1) ** 2 if Größe == 'é' else cut({quoted}, [0, 1])"
    frame["Größe"] = frame["Größe"].astype("category")
    ours = pybridge.impute(frame, imputers={"a b": formula}, seed=1, engine=engine)
    table = ours.table(1)
    expected = np.where(
        table["Größe"] == "é", table[trap].round(1) ** 2, np.digitize(table[trap], [0, 1])
    )
    np.testing.assert_allclose(table["a b"], expected)
    assert differing(numbers(ours.to_frame()), scripted(ours)) == 0
