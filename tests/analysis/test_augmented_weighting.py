"""AIPW against a known truth, where one of its two models is wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pybridge


def trial(people, seed, wrong):
    """The effect is 0.5. Dropout follows the first visit, which predicts the second."""
    rng, arm = np.random.default_rng(seed), np.arange(people) % 2
    base = rng.normal(size=people)
    first = 0.7 * base + 0.5 * arm + rng.normal(0, 0.7, people)
    last = 0.8 * first + 0.3 * base + 0.1 * arm + rng.normal(0, 0.6, people)
    staying = expit(1.2 * first + 3 * arm - 0.3)
    if wrong == "response":
        staying = np.where((first > 0.2) == arm, 0.4, 0.9)
    else:
        last += (first - 0.5 * arm) ** 2
    seen = rng.random(people) < expit(2 + 0.5 * base)
    table = pd.DataFrame({"arm": arm, "base": base, "first": np.where(seen, first, np.nan)})
    table["last"] = np.where(seen & (rng.random(people) < staying), last, np.nan)
    return pybridge.Trial(
        table, arm="arm", control=0, baseline=["base"], visits=["first"], outcome="last"
    )


@pytest.mark.parametrize("wrong", ["response", "outcome"])
def test_either_model_may_be_wrong(wrong):
    found = pybridge.estimate_effects(trial(40_000, 1, wrong), missing=["complete_cases", "aipw"])
    naive, robust = found.to_frame().itertuples()
    assert abs(robust.estimate - 0.5) < 3 * robust.standard_error
    assert abs(naive.estimate - 0.5) > 4 * naive.standard_error


def test_its_standard_error_is_the_estimates_spread_under_a_wrong_response_model():
    rows = pd.concat(
        pybridge.estimate_effects(trial(300, seed, "response"), missing="aipw").to_frame()
        for seed in range(150)
    )
    assert rows.standard_error.mean() == pytest.approx(rows.estimate.std(), rel=0.15)
