"""Both engines against a plain `mice()` call in an R process of its own."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.engines.r.session import find_home

pytestmark = pytest.mark.r
M, ITERATIONS, SEED = 3, 4, 11
CASES = ["1A", "1B", "4A", "6B", "pmm 1A", "mixed", "pmm mixed", "norm mixed", "one gap", "wide"]


def mixed(name):
    """A table whose order is not the time order, with gaps in numbers and categories."""
    rng, n = np.random.default_rng(1), 160
    x = rng.normal(size=n)
    frame = pd.DataFrame(
        {
            "event": np.where(x + rng.logistic(size=n) > 0, "yes", "No"),
            "late": (50 + 9 * x + rng.normal(0, 9, n)).round(1),
            "site": rng.choice(["b", "C", "a"], n),
            "grade": np.digitize(x + rng.normal(size=n), [-1, 0, 1]),
            "arm": rng.choice(["placebo", "active"], n),
            "year": rng.integers(1995, 2010, n),
            "x": x.round(4),
        }
    )
    extra = [f"z{k}" for k in range(18 * (name == "wide"))]
    for column in extra:
        frame[column] = (x + rng.normal(size=n)).round(3)
    for column in ["event", "late", "x", *extra, *(["site", "grade"] * name.startswith("pmm"))]:
        one = (name, column) == ("one gap", "event")
        frame[column] = frame[column].mask(frame.index == 5 if one else rng.random(n) < 0.2)
    baseline = ["x", "year", "site", "grade", *extra]
    keys = {"visits": ["late"], "outcome": "event", "columns": {"grade": {"type": "ordinal"}}}
    return pybridge.Trial(frame, arm="arm", control="placebo", baseline=baseline, **keys)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder, full = tmp_path_factory.mktemp("mice"), pybridge.data("actg175-complete")
    trials = {
        name: pybridge.ampute(full, f"actg175/{name[-2:]}").trial
        if name[-2].isdigit()
        else mixed(name)
        for name in CASES
    }
    for name, trial in trials.items():
        table = trial.to_frame().drop(columns=list(trial.schema.layout.id))
        table.to_csv(folder / f"{name}.csv", index=False)
    factors = ",".join(variable.name for variable in full.schema.variables if variable.discrete)
    script = [find_home() / "bin" / "Rscript", Path(__file__).with_name("plain_mice.R"), folder]
    environment = os.environ | {"FACTORS": factors, "ORDERED": "grade", "LC_ALL": "C.UTF-8"}
    subprocess.run([*script, *map(str, (M, ITERATIONS, SEED))], env=environment, check=True)
    return {name: (trials[name], pd.read_csv(folder / f"{name}.csv.out")) for name in CASES}


@pytest.mark.parametrize("name", CASES)
def test_every_imputed_cell_equals_mice(answers, name, engine):
    trial, expected = answers[name]
    imputers = name.split()[0] if name.startswith(("pmm", "norm")) else None
    settings = {"m": M, "iterations": ITERATIONS, "seed": SEED, "imputers": imputers}
    imputations = pybridge.impute(trial, engine=engine, **settings).imputations
    assert imputations.cells
    for j, cells in imputations.cells.items():
        variable = trial.schema.variables[j]
        theirs = expected[variable.name].to_numpy().reshape(M, -1)[:, trial.missing[:, j]]
        if variable.discrete:
            assert (np.array(variable.levels)[cells.astype(int)] == theirs).all()
        else:  # R writes 15 digits, and `norm` does arithmetic
            np.testing.assert_allclose(cells, theirs, rtol=1e-8 if imputers == "norm" else 1e-14)
