import numpy as np
import pandas as pd
import pytest

from pybridge import Trial
from pybridge.metrics.measurements import measurements


def found(trial):
    names = trial.schema.names
    return {
        m.name: ([names[j] for j in m.visits], m.baseline is not None and names[m.baseline])
        for m in measurements(trial.schema)
    }


def table(rows, *columns):
    cells = np.random.default_rng(0).normal(size=(rows, len(columns)))
    return pd.DataFrame(cells, columns=columns).assign(arm=np.arange(rows) % 2)


@pytest.mark.parametrize(
    ("baseline", "visits", "expected"),
    [
        ("cd40", [["cd420"], ["cd496"]], {"cd420 to cd496": (["cd420", "cd496"], "cd40")}),
        ("age", [["early"], ["late"]], {"early to late": (["early", "late"], False)}),
        (
            "bdi.pre",
            [["bdi.2m", "pain2"], ["pain5", "bdi.5m"]],
            {
                "bdi.2m to bdi.5m": (["bdi.2m", "bdi.5m"], "bdi.pre"),
                "pain2 to pain5": (["pain2", "pain5"], False),
            },
        ),
    ],
)
def test_a_wide_table_is_grouped_by_name_and_else_by_place(baseline, visits, expected):
    frame = table(20, baseline, *np.ravel(visits).tolist())
    assert found(Trial(frame, arm="arm", baseline=[baseline], visits=visits)) == expected


def test_the_outcome_joins_a_series_by_its_name_alone():
    frame, keys = table(20, "y0", "y1", "y2", "cost"), {"baseline": ["y0"], "visits": ["y1"]}
    assert found(Trial(frame, arm="arm", outcome="y2", **keys)) == {
        "y1 to y2": (["y1", "y2"], "y0")
    }
    assert found(Trial(frame, arm="arm", outcome="cost", **keys)) == {"y1": (["y1"], "y0")}


def test_a_long_table_is_grouped_by_column():
    people = table(20, "score_base").reset_index(names="id")
    frame = people.merge(pd.DataFrame({"week": [1, 2]}), "cross").join(table(40, "score").score)
    keys = {"id": "id", "baseline": ["score_base"], "visits": ["score"], "long": {"visit": "week"}}
    expected = {"score": (["score@1", "score@2"], "score_base")}
    assert found(Trial(frame, arm="arm", **keys)) == expected
