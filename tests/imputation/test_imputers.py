"""A user's function as an imputer."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.errors import InputError, MethodError
from pybridge.base.registry import REGISTERED
from pybridge.cli import app
from pybridge.imputation.imputers import IMPUTERS

KEYS = {"arm": "arm", "baseline": ["x", "smoker"], "outcome": "y"}


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 200
    x = rng.normal(size=n)
    y = (1e6 + 30 * x + rng.normal(0, 5, n)).round(1)  # the engines get it centred and rescaled
    smoker = pd.Series(rng.choice(["yes", "no"], n)).mask(rng.random(n) < 0.1)
    y[rng.random(n) < 0.3] = np.nan
    return pd.DataFrame({"arm": np.arange(n) % 2, "x": x.round(3), "smoker": smoker, "y": y})


@pytest.fixture(scope="module")
def trial(frame):
    return pybridge.Trial(frame, **KEYS)


def hot_deck(observed, predictors, new_predictors, rng):
    return rng.choice(observed, len(new_predictors))


def least_squares(observed, predictors, new_predictors, rng):
    x, new = (np.column_stack([np.ones(len(a)), a]) for a in (predictors, new_predictors))
    return new @ np.linalg.lstsq(x, observed)[0]


def test_a_function_works_in_the_columns_own_units_and_is_rounded(frame):
    frame = frame.assign(smoker=frame.smoker.fillna("no"))
    found = pybridge.impute(pybridge.Trial(frame, **KEYS), m=1, imputers=least_squares, seed=1)
    x, lost = np.column_stack([frame.arm, frame.x, frame.smoker == "yes"]), frame.y.isna()
    expected = least_squares(frame.y[~lost], x[~lost], x[lost], None)
    np.testing.assert_allclose(found.table(1).y[lost], expected.round(1), rtol=0, atol=1e-6)


def test_the_seed_decides_the_draws(trial):
    a, b, c = (pybridge.impute(trial, m=2, imputers=hot_deck, seed=seed) for seed in (1, 1, 2))
    assert a.to_frame().equals(b.to_frame()) and not a.to_frame().equals(c.to_frame())
    assert not a.table(1).equals(a.table(2))


def test_a_function_takes_a_category_only_if_it_says_so_or_is_named_for_it(trial):
    def first(observed, predictors, new_predictors, rng):
        return np.zeros(len(new_predictors))

    def used(imputers):
        return pybridge.impute(trial, m=1, imputers=imputers, seed=1).summary().imputer.tolist()

    assert used(hot_deck) == ["logreg", "hot_deck"]
    assert used({"smoker": hot_deck}) == ["hot_deck", "pmm"]
    first.kinds = ["binary"]
    assert used(first) == ["first", "pmm"]
    filled = pybridge.impute(trial, m=1, imputers=first, seed=1).table(1).smoker
    j = trial.schema.index("smoker")
    assert set(filled[trial.missing[:, j]]) == {trial.schema.variables[j].levels[0]}
    with pytest.raises(InputError, match="first cannot impute the continuous column 'y'"):
        used({"y": first})
    first.kinds = ["factor"]
    with pytest.raises(InputError, match="lists 'factor' among its `kinds`"):
        used(first)


@pytest.mark.parametrize(
    ("column", "function", "message"),
    [
        ("y", lambda y, x, new, rng: y.mean(), "one number for each of the"),
        ("y", lambda y, x, new, rng: ["a"] * len(new), "one number for each of the"),
        ("y", lambda y, x, new, rng: np.full(len(new), np.nan), "not a finite number"),
        ("smoker", lambda y, x, new, rng: np.full(len(new), 0.5), "code of an observed level"),
        ("y", lambda y: y, "failed on 'y': TypeError"),
    ],
)
def test_what_a_function_returns_is_checked(trial, column, function, message):
    with pytest.raises(MethodError, match=message):
        pybridge.impute(trial, imputers={column: function}, seed=1)


@pytest.mark.r
def test_the_r_engine_refuses_a_function(trial):
    with pytest.raises(InputError, match="'hot_deck' is a Python function, which the R engine"):
        pybridge.impute(trial, imputers=hot_deck, engine="r")


def test_estimates_rest_on_the_function(frame, trial):
    def zero_effect(observed, predictors, new_predictors, rng):
        return np.full(len(new_predictors), 1e6)

    filled = pybridge.Trial(frame.fillna({"y": 1e6}), arm="arm", outcome="y")
    ours = pybridge.estimate_effects(trial, adjust=[], imputers=zero_effect, m=2, seed=1)
    theirs = pybridge.estimate_effects(filled, missing="complete_cases")
    assert ours.to_frame().estimate.iloc[0] == pytest.approx(theirs.to_frame().estimate.iloc[0])


@pytest.mark.parametrize("method", ["calibrated", "mi"])
def test_a_model_is_fitted_with_a_function_and_saved_with_its_name(trial, method, tmp_path):
    shown = []

    def watched(observed, predictors, new_predictors, rng):
        shown.append(np.median(observed))
        return hot_deck(observed, predictors, new_predictors, rng)

    model = pybridge.fit(trial, method, imputers=watched, baseline="chain", m=2, seed=1)
    assert shown and np.allclose(shown, 1e6, atol=10, rtol=0)
    model.save(tmp_path / "model.json")
    loaded = pybridge.load_model(tmp_path / "model.json")
    assert loaded.fitted.settings.imputers == "watched"
    assert loaded.sample(20, seed=1).equals(model.sample(20, seed=1))


def test_a_registered_function_is_named_on_the_command_line(frame, trial, tmp_path, monkeypatch):
    monkeypatch.setitem(REGISTERED, "imputer", {})
    monkeypatch.chdir(tmp_path)
    IMPUTERS.register(hot_deck)
    frame.to_csv("trial.csv", index=False)
    (tmp_path / "trial.toml").write_text('arm = "arm"\nbaseline = ["x", "smoker"]\noutcome = "y"\n')
    with pytest.raises(SystemExit) as stop:
        app.run(
            [
                "impute",
                "trial.csv",
                "--imputer",
                "y=hot_deck",
                "--m",
                "2",
                "--seed",
                "1",
                "--out",
                "out.csv",
            ]
        )
    assert not stop.value.code
    expected = pybridge.impute(trial, m=2, imputers=hot_deck, seed=1).to_frame()
    assert pd.read_csv("out.csv").y.tolist() == expected.y.tolist()
