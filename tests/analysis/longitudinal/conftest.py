import numpy as np
import pandas as pd
import pytest

import pybridge


@pytest.fixture(scope="session")
def simulate():
    """A function that gives a wide table y1, y2, ..., with dropout and intermittent gaps."""

    def simulate(
        people=90, arms=("placebo", "low", "high"), visits=4, seed=1, gaps=0.08, leave=0.1
    ):
        rng, lags = np.random.default_rng(seed), np.arange(visits)
        arm, base = np.arange(people) % len(arms), rng.normal(20, 3, people)
        sd = np.linspace(2, 3.5, visits)
        covariance = np.outer(sd, sd) * (0.3 + 0.7 * 0.6 ** np.abs(lags[:, None] - lags))
        y = rng.multivariate_normal(np.zeros(visits), covariance, people) * (1 + arm[:, None] / 4)
        y += 0.6 * base[:, None] - 0.5 * lags - 0.6 * np.outer(arm, lags + 1)
        gone = np.logical_or.accumulate(rng.random(y.shape) < leave * (lags > 0), axis=1)
        y[gone | (rng.random(y.shape) < gaps)] = np.nan
        frame = pd.DataFrame(y.round(4), columns=[f"y{k + 1}" for k in lags])
        sex = rng.choice(["F", "M"], people, p=[0.7, 0.3])
        return frame.assign(id=np.arange(people) + 101, arm=np.array(arms)[arm], y0=base, sex=sex)

    return simulate


@pytest.fixture(scope="session")
def wide():
    """A function from such a table to its trial."""

    def wide(frame, **keys):
        *visits, outcome = (name for name in frame if name[0] == "y" and name != "y0")
        roles = {"id": "id", "arm": "arm", "control": "placebo", "baseline": ["y0", "sex"]}
        return pybridge.Trial(frame, **roles | {"visits": visits, "outcome": outcome} | keys)

    return wide


@pytest.fixture(scope="session")
def long():
    """A function from such a table to the same trial with a row per visit, 0 being baseline."""

    def long(frame, **keys):
        rows = pd.wide_to_long(frame, "y", "id", "visit").reset_index().dropna(subset="y")
        roles = {"id": "id", "arm": "arm", "control": "placebo", "baseline": ["y", "sex"]}
        roles |= {"visits": ["y"], "outcome": "y", "long": {"visit": "visit"}}
        return pybridge.Trial(rows.sort_values(["id", "visit"]), **roles | keys)

    return long
