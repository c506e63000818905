"""`MiceImputer` in scikit-learn's checks and pipelines."""

import os
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from pybridge import InputError, MiceImputer

with mock.patch.dict(os.environ, SCIPY_ARRAY_API="1"):  # which scikit-learn 1.6 asks for here
    from sklearn.utils import estimator_checks


def people(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    noisy = [x + rng.normal(0, 0.5, n) for _ in range(4)]
    table = pd.DataFrame({"x": x, "y": 50 + 10 * noisy[0]}, index=[f"p{k}" for k in range(n)])
    table["sex"] = np.where(noisy[1] > 0, "m", "f")
    table["grade"] = pd.cut(noisy[2], [-9, -0.5, 0.5, 9], labels=["low", "middle", "high"])
    table["site"] = pd.cut(noisy[3], [-9, -0.5, 0.5, 9], labels=[*"cab"], ordered=False)
    return table


def hide(table, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < 0.2)


@estimator_checks.parametrize_with_checks([MiceImputer(iterations=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_scikit_learns_checks_of_dataframes(check):
    check("MiceImputer", MiceImputer(iterations=2))


@pytest.fixture(scope="module")
def imputer():
    return MiceImputer(random_state=1).fit(hide(people(600, 1)).assign(x=people(600, 1).x))


def test_new_rows_keep_their_values_index_and_categories(imputer):
    new = hide(people(60, 2))
    filled = imputer.transform(new)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(new.isna()), new)


@pytest.mark.parametrize("imputers", [None, "norm", "cart", "rf", {"y": Ridge()}])
def test_a_row_does_not_depend_on_the_others(imputers):
    imputer = MiceImputer(iterations=2, imputers=imputers, random_state=1).fit(hide(people(99, 1)))
    new, stored = hide(people(12, 2)), pickle.dumps(imputer)
    together = imputer.transform(new)
    alone = pd.concat([imputer.transform(new.iloc[[k]]) for k in range(len(new))])
    pd.testing.assert_frame_equal(alone, together)
    shifted = pd.concat([hide(people(20, 3)).assign(y=-500.0), new[::-1]])
    pd.testing.assert_frame_equal(pickle.loads(stored).transform(shifted)[:-13:-1], together)


def test_new_rows_are_drawn_from_the_training_distribution(imputer):
    truth = people(3000, 4)
    filled = imputer.transform(hide(truth))
    gaps = hide(truth).isna()
    for name in ("x", "y"):  # x had no gap in training
        drawn, real = filled[name][gaps[name]], truth[name][gaps[name]]
        assert drawn.std() == pytest.approx(real.std(), rel=0.1)
        assert drawn.corr(real) > 0.6
    for name, least in {"sex": 0.7, "grade": 0.55, "site": 0.55}.items():
        assert (filled[name] == truth[name])[gaps[name]].mean() > least


def test_a_pipeline_with_categories_is_cross_validated():
    table = people(200, 5)
    encoder = OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")
    steps = (
        make_column_transformer(encoder, remainder="passthrough"),
        LogisticRegression(max_iter=500),
    )
    pipeline = make_pipeline(MiceImputer(random_state=1), *steps).set_output(transform="pandas")
    assert (
        cross_val_score(pipeline, hide(table), table.x > 0, cv=3, error_score="raise").min() > 0.8
    )


def test_an_unseen_level_is_named(imputer):
    with pytest.raises(InputError, match="sex"):
        imputer.transform(people(5, 2).assign(sex="other"))


def test_imputing_does_not_import_scikit_learn():
    code = "import sys, pybridge; pybridge.impute; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
