import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pybridge

OUTCOMES = {"linear": "y", "logistic": "event", "cox": {"time": "time", "event": "status"}}


@pytest.fixture(scope="session")
def people():
    """300 people with three kinds of outcome, tied times, and gaps in z, flag, y and event."""
    rng, n = np.random.default_rng(4), 300
    x, arm = rng.normal(size=n), rng.integers(2, size=n)
    z = x + rng.normal(size=n)
    risk = 0.5 * z - 0.6 * arm
    frame = pd.DataFrame(
        {
            "x": x.round(4),
            "z": z.round(4),
            "flag": (x + rng.logistic(size=n) > 0) * 1.0,
            "arm": arm,
            "y": (risk + rng.normal(size=n)).round(4),
            "event": (rng.random(n) < expit(risk)) * 1.0,
            "time": np.ceil(10 * rng.exponential(np.exp(-risk))),
            "status": (rng.random(n) < 0.75) * 1,
        }
    )
    for name in ("z", "flag", "y", "event"):
        frame[name] = frame[name].mask(rng.random(n) < expit(0.7 * x - 1.5))
    return frame


@pytest.fixture(scope="session")
def trial_of(people):
    """A function from an estimator's name to those people, or others, with its kind of outcome."""

    def trial_of(estimator, frame=people, **keys):
        keys = {"baseline": ["x", "z", "flag"], "outcome": OUTCOMES[estimator]} | keys
        return pybridge.Trial(frame, arm="arm", **keys)

    return trial_of


@pytest.fixture(scope="session")
def families():
    """400 complete people in 200 homes, each in one arm, with every kind of outcome."""
    rng, n = np.random.default_rng(11), 400
    home, x, site = np.arange(n) // 2, rng.normal(size=n), rng.integers(3, size=n)
    arm, years = home % 2, rng.uniform(0.3, 2, n).round(2)
    risk = 0.4 * x + 0.3 * site - 0.5 * arm + 0.6 * rng.normal(size=n)[home]
    return pd.DataFrame(
        {
            "home": home,
            "x": x.round(4),
            "site": np.array(list("abc"))[site],
            "arm": arm,
            "years": years,
            "y": (risk + rng.normal(size=n)).round(4),
            "event": (rng.random(n) < expit(risk)) * 1,
            "count": rng.poisson(2 * years * np.exp(risk)),
            "even": rng.binomial(4, 0.5, n),
            "grade": np.digitize(risk + rng.logistic(size=n), [-1, 0, 1.5]),
            "time": np.ceil(10 * rng.exponential(np.exp(-risk))),
            "status": (rng.random(n) < 0.75) * 1,
        }
    )


@pytest.fixture(scope="session")
def family_trial(families):
    """A function from an outcome's name to those people, or others."""

    def family_trial(outcome, frame=families, **keys):
        outcome = OUTCOMES["cox"] if outcome == "time" else outcome
        keys = {"baseline": ["x", "site"], "control": 0} | keys
        return pybridge.Trial(frame, arm="arm", outcome=outcome, **keys)

    return family_trial
