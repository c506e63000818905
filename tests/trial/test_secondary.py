"""The spec's `secondary` outcomes and `constants`."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import pybridge
from pybridge import InputError, Trial

PFS, OS = ({"time": f"{x}_days", "event": f"{x}_event"} for x in ("pfs", "os"))


@pytest.fixture(scope="module")
def cancer():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"arm": np.arange(400) % 2, "age": rng.integers(40, 80, 400)})
    for name, scale in (("pfs", 200 + 200 * table.arm), ("os", 500)):
        days = np.ceil(rng.exponential(scale, 400))
        table[f"{name}_days"], table[f"{name}_event"] = days.clip(max=365), (days < 365) * 1
    return table


@pytest.mark.parametrize("method", ["calibrated", "mi"])
def test_a_second_time_goes_with_its_flag(cancer, method, tmp_path):
    trial = Trial(cancer, arm="arm", baseline=["age"], secondary=[PFS], outcome=OS)
    pybridge.fit(trial, method=method, seed=1).save(tmp_path / "m.json")
    drawn = pybridge.load_model(tmp_path / "m.json").sample(5000, seed=1).astype(float)
    assert (drawn.pfs_days[drawn.pfs_event == 0] == 365).all()
    for arm in (0, 1):
        real, other = (t.pfs_days[t.arm == arm] for t in (cancer, drawn))
        assert ks_2samp(real, other).statistic < 0.07


def test_a_second_time_has_the_hazard_ratio_that_it_has_as_the_outcome(cancer):
    first = pybridge.estimate_effects(Trial(cancer, arm="arm", outcome=PFS))
    trial = Trial(cancer, arm="arm", secondary=[PFS], outcome=OS)
    second = pybridge.estimate_effects(trial, outcome="pfs_days")
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame())


@pytest.fixture
def long():
    rng = np.random.default_rng(2)
    people = pd.DataFrame({"id": range(60), "arm": [0, 1] * 30, "cured": rng.integers(2, size=60)})
    visits = pd.DataFrame({"week": [4, 8], "label": ["Week 4", "Week 8"]})
    table = people.merge(visits, how="cross").assign(y=rng.normal(size=120).round(2))
    table = table.assign(study="X1", DTYPE="", cut=pd.Timestamp("2021-03-04"), spare=np.nan)
    table.loc[:1, "DTYPE"] = "LOCF"
    keys = {"id": "id", "arm": "arm", "visits": ["y"], "secondary": ["cured"]}
    keys |= {"constants": ["label", "study", "DTYPE", "cut", "spare"], "filter": {"DTYPE": ""}}
    return table, keys | {"long": {"visit": "week"}}


def test_constants_reach_the_output_of_a_saved_model(long, tmp_path):
    table, keys = long
    trial = Trial(table, keys)
    pybridge.fit(trial, seed=1).save(tmp_path / "m.json")
    drawn = pybridge.load_model(tmp_path / "m.json").sample(seed=1)
    assert list(drawn) == list(table)
    assert (drawn.label.astype(str) == "Week " + drawn.week.astype(str)).all()
    assert ((drawn.study == "X1") & (drawn.cut == "2021-03-04")).all()
    assert drawn[["DTYPE", "spare"]].isna().all(axis=None)
    assert (drawn.groupby("id").cured.nunique() == 1).all()
    pybridge.evaluate(trial, drawn.drop(columns=keys["constants"]), seed=1)


def test_a_constant_that_varies_is_refused_and_a_rare_one_is_not_kept(long):
    table, keys = long
    with pytest.raises(InputError, match="'study' is in `constants`, but differs between rows 2"):
        Trial(table.assign(study=np.where(table.index == 8, "X2", "X1")), keys)
    table = pd.concat([table, table[3:4].assign(week=12, label="Secret")], ignore_index=True)
    trial = Trial(table, keys | {"long": {"visit": "week", "schedule": [4, 8, 12]}})
    assert "Secret" not in repr(trial.schema)


def test_a_model_names_the_roles_as_its_trial_does(cancer):
    trial = Trial(cancer, arm="arm", baseline=["age"], secondary=["pfs_days"], outcome="os_days")
    roles = pybridge.fit(trial, seed=1).to_frame().set_index("variable").role
    assert roles["pfs_days"] == "secondary"
    assert list(roles) == list(trial.summary().role)
