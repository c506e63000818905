"""The default on fourteen real trials, by a scorer that shares no code with pybridge."""

import os
import runpy
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import pybridge


@pytest.fixture(scope="module")
def scores():
    if not (root := os.environ.get("PYBRIDGE_TEST_DATA")):
        pytest.skip("PYBRIDGE_TEST_DATA is not set")
    folder, rows = Path(root) / "benchmark", []
    score = runpy.run_path(str(folder / "score.py"))["score"]
    for path in sorted(folder.glob("*.csv")):
        real, spec = pd.read_csv(path), tomllib.loads(path.with_suffix(".toml").read_text())
        model = pybridge.fit(pybridge.Trial(real, spec), seed=1)
        tables = [("replica", model.sample(seed=seed, replica=True)) for seed in (1, 2, 3)]
        for kind, table in [*tables, ("model", model.sample(max(40_000, 10 * len(real)), seed=1))]:
            plain = table.astype(
                {c: object if table[c].dtype == "category" else float for c in table}
            )
            rows.append({"kind": kind, "trial": path.stem, **score(real, plain, spec)})
    return pd.DataFrame(rows).groupby(["kind", "trial"]).mean()


@pytest.mark.parametrize(
    ("kind", "measure", "median", "worst"),
    [
        ("replica", "effect_unadjusted", 0.08, 0.4),
        ("replica", "effect_adjusted", 0.08, 0.4),
        ("replica", "coefficients", 0.12, 1.0),
        ("replica", "corr_rmse", 0.04, None),
        ("model", "effect_adjusted", 0.15, 0.6),
        ("model", "coefficients", 0.25, 1.3),
        ("model", "corr_rmse", 0.03, None),
    ],
)
def test_errors_are_within_their_limits(scores, kind, measure, median, worst):
    errors = scores.loc[kind, measure]
    assert errors.median() <= median and (worst is None or errors.max() <= worst), errors
