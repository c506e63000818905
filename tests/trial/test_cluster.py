import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.errors import InputError
from pybridge.trial.align import align


def households(count=6):
    home = np.repeat(np.arange(count), 2)
    y = np.random.default_rng(1).normal(size=(2, len(home))).round(2)
    return pd.DataFrame({"home": home + 100, "arm": home % 2, "x": y[0], "y": y[1]})


@pytest.mark.parametrize("baseline", [["x"], ["home", "x"]])
@pytest.mark.parametrize("count", [2, 1500])
def test_any_number_of_clusters_is_read_and_is_no_covariate(baseline, count):
    frame = households(count)
    trial = pybridge.Trial(frame, arm="arm", cluster="home", baseline=baseline, outcome="y")
    schema = trial.schema
    assert [schema.names[j] for j in schema.having("baseline")] == ["x"]
    assert len(schema.variables[schema.cluster].levels) == count
    assert trial.to_frame()["home"].tolist() == frame["home"].tolist()
    assert np.array_equal(align(trial, frame)[1].values, trial.values)


def test_the_cluster_may_be_part_of_the_id():
    frame = households().assign(member=[1, 2] * 6)
    trial = pybridge.Trial(frame, id=["home", "member"], arm="arm", cluster="home", outcome="y")
    assert trial.to_frame()["home"].tolist() == frame["home"].tolist()


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({"arm": [0, 1] + [0, 0, 1, 1, 0] * 2}, {}, "several arms in .?100"),
        ({"home": [None, *range(11)]}, {}, "empty for 1 person"),
        ({}, {"analysis": {"adjust": ["home"]}}, "would hide the arm"),
        ({}, {"visits": ["home"]}, "named 2 times"),
    ],
)
def test_what_is_no_cluster_trial_is_refused(changes, keys, message):
    with pytest.raises(InputError, match=message):
        pybridge.Trial(
            households().assign(**changes), arm="arm", cluster="home", outcome="y", **keys
        )
