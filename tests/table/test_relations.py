import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from pybridge import Trial, impute


def relations(table):
    trial = Trial(table, arm="arm", baseline=[name for name in table if name != "arm"])
    return {v.name: v.derived for v in trial.schema.variables if v.derived}


def noise(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(5, 90, (rows, columns))).add_prefix("x")
    return table.assign(arm=np.arange(rows) % 2)


def test_the_difference_is_the_one_computed_wherever_it_stands():
    table = noise(60, 5)
    table.insert(0, "change", table.x3 - table.x1)
    (relation,) = relations(table).values()
    assert list(relations(table)) == ["change"]
    assert relation.text == "x3 - x1"


def test_one_exception_in_many_rows_breaks_a_relation():
    table = noise(3000, 2).assign(total=lambda t: t.x0 + t.x1)
    assert list(relations(table)) == ["total"]
    table.loc[1234, "total"] += 1
    assert not relations(table)


@given(st.integers(12, 40), st.integers(1, 60), st.integers(0, 99))
def test_noise_has_no_relations_even_with_more_columns_than_rows(rows, columns, seed):
    assert not relations(noise(rows, columns, seed))


def test_a_total_is_computed_from_its_parts_so_that_no_imputed_part_is_negative():
    rng = np.random.default_rng(1)
    mild, severe = rng.poisson([[6], [0.5]], (2, 200))
    table = pd.DataFrame({"total": mild + severe, "mild": mild, "severe": severe})
    table = table.mask(pd.Series(rng.random(200) < 0.4), axis=0).assign(arm=np.arange(200) % 2)
    columns = {"severe": {"type": "count"}}
    trial = Trial(table, arm="arm", visits=[["total", "mild", "severe"]], columns=columns)
    filled = impute(trial, m=5, iterations=2, seed=1).to_frame()
    assert (filled.total == filled.mild + filled.severe).all() and filled.severe.min() == 0
