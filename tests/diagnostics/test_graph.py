"""The missingness graph and the auxiliary variables, where the mechanism is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pybridge


def test_only_the_direct_cause_gets_an_arrow_and_correlations_are_pandas():
    rng, people = np.random.default_rng(3), 3000
    table = pd.DataFrame(
        rng.normal(size=(people, 5)), columns=["age", "proxy", "noise", "lab", "y"]
    )
    table["proxy"] += 2 * table.age
    table["lab"] += table.proxy
    table["arm"] = rng.integers(2, size=people)
    table["lab"] = table.lab.mask(rng.random(people) < expit(table.age - 1))
    table["noise"] = table.noise.mask(rng.random(people) < 0.05)
    trial = pybridge.Trial(table, arm="arm", baseline=["age", "proxy", "noise", "lab"], outcome="y")
    result = pybridge.diagnose(trial, trees=50, seed=1)
    assert result.graph().values.tolist() == [["age", "lab", False]]

    found = result.auxiliary("lab").set_index("other")
    assert list(found.index[:2]) == ["proxy", "age"]
    others = table[found.index]
    assert found.value.to_numpy() == pytest.approx(others.corrwith(table.lab), abs=0.002)
    assert found.missingness.to_numpy() == pytest.approx(
        others.corrwith(table.lab.isna()), abs=0.002
    )
    assert found.usable.noise == table.noise[table.lab.isna()].notna().mean()
    assert "lab is missing" in result.page().html()
