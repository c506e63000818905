import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from pybridge import Trial
from pybridge.analysis.causal.propensity import match, propensity_logits
from pybridge.engines import get_engine
from pybridge.trial.regressor import trial_regressor


def test_the_score_recovers_known_odds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    treated = rng.random(len(x)) < expit(x - 0.5)
    trial = Trial(pd.DataFrame({"x": x, "arm": treated}), arm="arm", baseline=["x"])
    regressor = trial_regressor(trial.schema, get_engine("python"))
    logits = propensity_logits(regressor, trial.values, treated, [0])
    assert np.polyfit(x, logits, 1) == pytest.approx([1, -0.5], abs=0.05)


@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([0.1, 1.0]))
def test_matching_is_the_plain_greedy_search(seed, people, caliper):
    rng = np.random.default_rng(seed)
    logits, treated = rng.normal(size=people), rng.random(people) < 0.5
    left, expected = set(np.flatnonzero(~treated)), []
    for row in sorted(np.flatnonzero(treated), key=lambda k: -logits[k]):
        distance, best = min(((abs(logits[k] - logits[row]), k) for k in left), default=(np.inf, 0))
        if distance <= caliper * logits.std(ddof=1):
            expected.append([row, best])
            left.remove(best)
    assert match(logits, treated, caliper).tolist() == expected
