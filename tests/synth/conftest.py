import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pybridge import Trial
from pybridge.synth.methods import METHODS

SEQUENTIAL = [name for name in METHODS if name != "neural_ode"]


@pytest.fixture(params=SEQUENTIAL)
def method(request):
    """The name of each sequential method in turn."""
    return request.param


@pytest.fixture
def people():
    """A function that simulates a complete table: two visits and an event, with a known effect."""

    def people(n=400, seed=0):
        rng = np.random.default_rng(seed)
        age, arm = rng.normal(60, 8, n).round(), rng.integers(2, size=n)
        first = 50 + 0.8 * (age - 60) + 4 * arm + rng.normal(0, 6, n)
        second = 10 + 0.8 * first + 2 * arm + rng.normal(0, 5, n)
        return pd.DataFrame(
            {
                "age": age,
                "sex": rng.choice(["F", "M"], n),
                "arm": np.array(["placebo", "drug"])[arm],
                "first": first.round(1),
                "second": second.round(1),
                "event": 1 * (rng.random(n) < expit(-0.08 * (second - 45))),
            }
        )

    return people


@pytest.fixture
def drop_out():
    """A function that hides later values in place: the lower the last value, the likelier."""

    def drop_out(table, seed=0):
        rng, n = np.random.default_rng(seed + 1000), len(table)
        early = rng.random(n) < expit(-2.2 - 0.08 * (table["age"] - 60))
        late = early | (rng.random(n) < expit(-1.3 - 0.15 * (table["first"] - 50)))
        table["first"] = table["first"].mask(early)
        table[["second", "event"]] = table[["second", "event"]].mask(late)
        return table

    return drop_out


@pytest.fixture
def as_trial():
    """A function that makes a trial of such a table. Keywords add to its spec, or replace keys."""
    spec = {
        "arm": "arm",
        "control": "placebo",
        "baseline": ["age", "sex"],
        "visits": ["first", "second"],
        "outcome": "event",
    }
    return lambda table, **keys: Trial(table, **(spec | keys))
