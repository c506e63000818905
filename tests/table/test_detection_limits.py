"""Detection limits: read, kept apart from measured values, and written back."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pybridge
from pybridge import InputError, Trial
from pybridge.base.documents import to_json
from pybridge.trial.align import align
from pybridge.trial.files import read_like


def viral_load(share, people=300):
    """A trial whose outcome is under the limit of 50 in about this share of people."""
    rng = np.random.default_rng(3)
    base = rng.normal(size=people)
    latent = 0.7 * base + 0.7 * rng.normal(size=people)
    load = np.rint(50 * np.exp(latent - np.quantile(latent, share))).astype(int)
    cells = np.where(load < 50, "<50", load.astype(str))
    return pd.DataFrame({"arm": np.arange(people) % 2, "base": base.round(2), "load": cells})


@pytest.mark.parametrize("share", [0.01, 0.54, 0.97])
def test_a_limit_is_read_however_many_cells_have_it(share):
    table = viral_load(share)
    trial = pybridge.init(table, "arm", outcome="load").trial
    assert trial.schema.variables[-1].kind == "continuous"
    np.testing.assert_array_equal(trial.values[:, -1], table.load.replace("<50", 25).astype(float))
    assert list(trial.to_frame().load) == list(table.load)


@pytest.mark.parametrize(
    ("cells", "stated", "values", "written"),
    [
        (["<0.5", "0.7", "1.3"], {}, [0.2, 0.7, 1.3], None),
        (["<0,5", "7", "13"], {}, [0.2, 7, 13], ["<0.5", "7", "13"]),
        (["< 50", "<50", "<50", "61"], {}, [25, 25, 25, 61], ["<50", "<50", "<50", "61"]),
        (["≤10", ">1000", "40"], {}, [5, 1001, 40], None),
        (["<20", "<50", "25", "70"], {}, [10, 24, 25, 70], None),
        (["<1", "0", "7"], {}, [0.5, 0, 7], None),
        (["<-3", "-1.5", "2"], {}, [-3.1, -1.5, 2], None),
        (["BLQ", "0.64", "9"], {}, [0.3, 0.64, 9], None),
        (["<50", "61"], {"min": 40}, [45, 61], None),
        (["<50", "61"], {"substitutes": {"<50": 35.4}}, [35.4, 61], None),
    ],
)
def test_substitutes(column, cells, stated, values, written):
    trial, back = column(cells, stated=stated)
    assert (trial.values[:, 0].tolist(), back) == (values, written or cells)


@pytest.mark.parametrize("label", ["⩽2", "⩾90", "BDL"])
def test_rarer_spellings_of_a_limit(column, label):
    cells = [label, label, *map(str, range(3, 40))]
    trial, back = column(cells)
    assert back == cells
    assert trial.values[0, 0] >= 90 if label == "⩾90" else trial.values[0, 0] < 3


def test_bands_and_scales_stay_labels(column):
    for labels in (["<65", ">=65"], ["0", "1", "2", ">2"]):
        trial, back = column(labels * 6)
        assert trial.schema.variables[0].discrete
        assert back == labels * 6
    ordinal = column([">2", "<1", "2", "1"] * 6, stated={"type": "ordinal"})[0]
    assert ordinal.schema.variables[0].levels == ("<1", "1", "2", ">2")


def test_measurements_never_collapse_into_labels(column):
    cells = list(viral_load(0.6).load)
    assert not column(cells, stated={"type": "categorical"})[0].schema.variables[0].discrete
    with pytest.raises(InputError, match=r"'undetected' in row \d+ .* a number is expected"):
        column([cell.replace("<50", "undetected") for cell in cells])
    with pytest.raises(InputError, match="not beyond that limit"):
        column(cells, stated={"substitutes": {"<50": 60}})


def test_a_drawn_value_beyond_a_limit_moves_to_its_substitute(column):
    def censored(cells):
        variable = column(cells)[0].schema.variables[0]
        return variable.censor(np.array([3, 22, 49, 50, 900, 901, np.nan])).tolist()[:-1]

    assert censored(["<50", ">900", "70"]) == [25, 25, 25, 50, 900, 901]
    assert censored(["<20", "<50", "70"]) == [10, 25, 25, 50, 900, 901]
    # The second assay measures from 20 up.
    assert censored(["<20", "<50", "21", "30", "44"]) == [10, 22, 49, 50, 900, 901]


@given(
    st.lists(st.tuples(st.sampled_from(["", "<", ">", "≤", "≥"]), st.integers(-3, 9)), max_size=9)
)
def test_every_cell_comes_back_as_it_was(cells):
    texts = ["<4", *(f"{sign}{number}" for sign, number in cells)]
    frame = pd.DataFrame({"arm": 0, "x": texts})
    trial = Trial(frame, arm="arm", baseline=["x"], columns={"x": {"type": "continuous"}})
    assert list(trial.to_frame().x) == texts


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "xpt", "sav", "rds"])
def test_another_table_gets_the_real_substitute(suffix, tmp_path):
    table = viral_load(0.5, 60)
    stated = {"load": {"substitutes": {"<50": 49}}}
    real = Trial(table, arm="arm", baseline=["base"], outcome="load", columns=stated)
    pybridge.write_table(real.to_frame(), tmp_path / f"t.{suffix}")
    other = align(real, read_like(tmp_path / f"t.{suffix}", real))[1]
    np.testing.assert_array_equal(other.values, real.values)


def test_a_column_without_limits_stores_nothing_about_them(column):
    stored = to_json(column(["1.5", "2", "9"])[0].schema)
    assert b"limits" not in stored
    assert b"notation" not in stored
