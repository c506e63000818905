"""Model formulas, against R's model.matrix."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pybridge import InputError, Trial
from pybridge.engines.r.session import find_home
from pybridge.table.formula import formula_design

FORMULAS = [
    "y ~ arm",
    "y ~ arm * base + log(age)",
    "y ~ arm:base + site",
    "y ~ (arm + site) * base - site:base",
    "y ~ arm * site * base",
    "sqrt(y) ~ arm + base + I(base^2) + factor(grade)",
    "y ~ arm + as.numeric(grade) + base:arm + arm:base",
    "y ~ site + site:arm",
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(4)
    numbers = {name: rng.uniform(1, 9, 90).round(2) for name in ("base", "age", "y")}
    labels = {"arm": list("abc"), "site": list("pq"), "grade": [1, 2, 5]}
    return pd.DataFrame(numbers | {name: rng.choice(x, 90) for name, x in labels.items()})


@pytest.fixture(scope="module")
def trial(table):
    return Trial(
        table, arm="arm", control="a", baseline=["base", "age", "site", "grade"], outcome="y"
    )


@pytest.mark.r
def test_designs_have_the_columns_of_r(table, trial, tmp_path):
    table.to_csv(tmp_path / "d.csv", index=False)
    script = 'd <- read.csv("d.csv");' + "".join(
        f'write.csv(model.matrix({text}, d), "{k}.csv", row.names = FALSE);'
        for k, text in enumerate(FORMULAS)
    )
    subprocess.run([find_home() / "bin" / "Rscript", "-e", script], check=True, cwd=tmp_path)
    for k, text in enumerate(FORMULAS):
        columns = trial.schema.formula(text).expand(
            trial.schema.variables, trial.values, trial.schema.references
        )
        ours = formula_design(trial.schema.variables, columns, trial.values)
        theirs = pd.read_csv(tmp_path / f"{k}.csv").to_numpy()
        assert np.allclose(*(sorted(x.T.round(9).tolist()) for x in (ours, theirs))), text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("y ~ arm + bse", "Did you mean 'base'"),
        ("y arm", "'~' should come before 'arm'"),
        ("y ~ arm +", "at the end"),
        ("y ~ system(arm)", "no function 'system'"),
        ("y ~ log(arm)", "is a category"),
        ("y ~ y + arm", "also among"),
        ("y ~ " + "(" * 600, "over 40 deep"),
    ],
)
def test_a_bad_formula_in_the_spec_is_named(table, text, said):
    with pytest.raises(InputError, match=said):
        Trial(table, arm="arm", baseline=["base"], outcome="y", analysis={"formulas": [text]})


@given(st.lists(st.sampled_from([*"y~+*:()-^,2`", " arm ", " base ", " I", " Surv"]), max_size=12))
def test_any_text_is_read_or_refused(trial, pieces):
    try:
        formula = trial.schema.formula("y ~ " + "".join(pieces))
    except InputError as error:
        assert "In the formula" in str(error)
    else:
        assert formula.response.name == "y"
