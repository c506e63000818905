"""A table with no arm, against a plain `mice()` call in an R process of its own."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pybridge.engines import get_engine
from pybridge.engines.r.install import find_home
from pybridge.imputation.box_cox import impute_box_cox
from pybridge.imputation.chained_equations import impute_table
from pybridge.imputation.missforest import missforest
from pybridge.table.plain_table import PlainTable

M, ITERATIONS, SEED = 5, 5, 123


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nhanes")
    for name in ("nhanes", "nhanes2"):
        get_engine("r").package_table("mice", name).to_csv(folder / f"{name}.csv", index=False)
    script = [find_home() / "bin" / "Rscript", Path(__file__).with_name("plain_mice.R"), folder]
    subprocess.run([*script, *map(str, (M, ITERATIONS, SEED))], check=True)
    return folder


@pytest.mark.r
@pytest.mark.parametrize("name", ["nhanes", "nhanes2"])
def test_nhanes_equals_mice_in_every_cell(folder, name, engine):
    frame = pd.read_csv(folder / f"{name}.csv")
    plain = PlainTable.of(frame)
    table = plain.table
    drawn = impute_table(table, get_engine(engine), m=M, iterations=ITERATIONS, seed=SEED)
    ours = pd.concat([plain.to_frame(drawn.table(i)) for i in range(M)])
    assert table.missing.sum() == 27
    assert (ours.to_numpy() == pd.read_csv(folder / f"{name}.csv.out").to_numpy()).all()


@pytest.mark.parametrize(
    "impute",
    [
        lambda table: impute_box_cox(table, m=1, iterations=3, seed=1),
        lambda table: missforest(table, seed=1),
    ],
    ids=["box_cox", "missforest"],
)
def test_the_other_imputations_need_no_arm_either(impute):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    whole = pd.DataFrame({"x": x, "y": np.exp(x + rng.normal(0, 0.2, 300))}).round(3)
    lost = rng.random(300) < 0.3
    completed = impute(PlainTable.of(whole.assign(y=whole.y.mask(lost))).table).table(0)
    assert np.corrcoef(np.log(completed[lost, 1]), np.log(whole.y[lost]))[0, 1] > 0.9
