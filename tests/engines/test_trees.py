"""Trees against scikit-learn's, and the tree imputers against mice's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import pybridge
from pybridge.engines import get_engine
from pybridge.engines.python.trees import Forest, Growth
from pybridge.imputation.missforest import missforest
from pybridge.missingness.trial_imputation import impute_trial


@given(st.integers(0, 999), st.sampled_from([40, 3000]), st.sampled_from([0, 1, 4]))
def test_regression_leaves_equal_scikit_learns(seed, people, decimals):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3, people)).round(decimals).astype(np.float32).astype(float)
    y = np.sin(x[0]) + x[1] * x[2] + rng.normal(size=people)
    leaves = Forest(x, np.arange(people), y, 0).leaves(Growth(3, 15, 5, 0.0), np.ones(people), rng)
    theirs = DecisionTreeRegressor(min_samples_split=15, min_samples_leaf=5).fit(x.T, y)
    assert adjusted_rand_score(leaves, theirs.apply(x.T)) == 1


def test_classification_and_pruning_equal_scikit_learns():
    rng, everyone, once = np.random.default_rng(1), np.arange(2000), np.ones(2000)
    x = rng.normal(size=(3, 2000)).astype(np.float32).astype(float)
    y = x[0] * x[1] + x[2] + rng.normal(size=2000)
    codes = np.digitize(y, [-1, 1]).astype(float)
    leaves = Forest(x, everyone, codes, 3).leaves(Growth(3, 200, 50, 0.0), once, rng)
    theirs = DecisionTreeClassifier(min_samples_split=200, min_samples_leaf=50).fit(x.T, codes)
    assert adjusted_rand_score(leaves, theirs.apply(x.T)) == 1
    leaves = Forest(x, everyone, y, 0).leaves(Growth(3, 15, 5, 0.004), once, rng)
    theirs = DecisionTreeRegressor(min_samples_split=15, min_samples_leaf=5)
    theirs.set_params(ccp_alpha=0.004 * y.var()).fit(x.T, y)
    assert adjusted_rand_score(leaves, theirs.apply(x.T)) == 1 and 5 < len(set(leaves)) < 60


@pytest.mark.parametrize(("low", "apart"), [(0.4, False), (1e6, True)])
def test_neighbouring_floats_leave_no_leaf_empty(low, apart):
    side, rng = np.arange(40) % 2, np.random.default_rng(1)
    x = np.where(side, np.nextafter(low, np.inf), low)[None]
    grove = Forest(x, np.arange(40), side * 1.0, 0)
    leaves = grove.leaves(Growth(1, 2, 1, 0.0), np.ones(40), rng)
    assert leaves.tolist() == ((1 + side) * apart).tolist()


@pytest.fixture(scope="module")
def curved():
    """A number and a category that no linear model predicts, and their hidden values."""
    rng, n = np.random.default_rng(3), 500
    frame = pd.DataFrame(rng.normal(size=(n, 3)).round(3), columns=["a", "b", "c"])
    frame["kind"] = np.digitize(frame.b.abs() + rng.normal(0, 0.3, n), [0.5, 1.1]).astype(float)
    frame["arm"], frame["y"] = np.arange(n) % 2, (frame.a**2 + rng.normal(0, 0.5, n)).round(3)
    gapped = frame.assign(**{c: frame[c].mask(rng.random(n) < 0.3) for c in ("kind", "y")})
    columns = {"kind": {"type": "categorical"}}
    trial = pybridge.Trial(
        gapped, arm="arm", baseline=list(frame)[:4], outcome="y", columns=columns
    )
    return trial, {j: frame.to_numpy()[trial.missing[:, j], j] for j in (3, 5)}


def errors(drawn, hidden):
    """Per table: the share of wrong categories, the number's squared error, and its mean."""
    wrong, off = drawn.cells[3] != hidden[3], drawn.cells[5] - hidden[5]
    return np.array([wrong.mean(axis=1), (off**2).mean(axis=1), off.mean(axis=1)])


@pytest.mark.r
@pytest.mark.parametrize("imputer", ["cart", "rf"])
def test_imputers_agree_with_mice_in_distribution(curved, imputer):
    trial, hidden = curved
    ours, theirs = (
        errors(
            impute_trial(trial, get_engine(e), m=m, iterations=2, seed=1, imputers=imputer), hidden
        )
        for e, m in (("python", 100), ("r", 15))
    )
    error = ours.std(axis=1) * np.sqrt(1 / 100 + 1 / 15)
    assert (np.abs(ours.mean(axis=1) - theirs.mean(axis=1)) < 3.3 * error).all()


def test_trees_find_what_a_linear_model_cannot(curved):
    trial, hidden = curved
    linear, cart, guessed = (
        errors(drawn, hidden).mean(axis=1)[:2]
        for drawn in (
            impute_trial(trial, get_engine("python"), m=3, seed=1),
            impute_trial(trial, get_engine("python"), m=3, seed=1, imputers="cart"),
            missforest(trial.table, seed=1),
        )
    )
    assert (guessed < cart).all() and (cart < 0.75 * linear).all()
