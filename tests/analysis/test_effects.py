from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logit

from pybridge import Trial, data
from pybridge.analysis.effects import arm_effects
from pybridge.analysis.endpoints import endpoints
from pybridge.analysis.profile_likelihood import profile_limits
from pybridge.analysis.survival import kaplan_meier
from pybridge.engines import get_engine
from pybridge.metrics.published import effect_scores

PYTHON = get_engine("python")
GROUP = np.repeat([0, 1], [40, 50])


def effect(kind, y, group=GROUP, event=None):
    """The effect on an outcome of this kind, whatever its values."""
    if event is not None:
        frame = pd.DataFrame({"arm": group, "time": y, "event": event})
        trial = Trial(frame, arm="arm", control=0, outcome={"time": "time", "event": "event"})
        return arm_effects(trial, endpoints(trial.schema)[0], PYTHON)[1]
    schema = schema_of(kind)
    return arm_effects(
        Trial.from_values(schema, np.c_[group, y] * 1.0), endpoints(schema)[0], PYTHON
    )[1]


@cache
def schema_of(kind):
    frame = pd.DataFrame({"arm": GROUP, "y": np.arange(90) % (2 if kind == "binary" else 5)})
    return Trial(frame, arm="arm", control=0, outcome="y", columns={"y": {"type": kind}}).schema


def in_r(code, **vectors):
    from rpy2 import robjects

    function = robjects.r(f"function({', '.join(vectors)}) suppressMessages({{ {code} }})")
    return np.array(list(function(*map(robjects.FloatVector, vectors.values()))))


@pytest.mark.r
def test_profile_limits_and_the_published_scores_equal_confint():
    trial = data("actg175-complete")
    arm, y = trial.values[:, trial.schema.arm], trial.values[:, -1]
    code = "f <- glm(y ~ factor(a), binomial); exp(t(cbind(coef(f), confint(f))[-1, , drop=FALSE]))"
    expected = np.r_[in_r(code, y=y, a=arm), in_r(code, y=y, a=1.0 * (arm > 0))]
    found = []
    for k, one in arm_effects(trial, endpoints(trial.schema)[0], PYTHON).items():
        pair = np.isin(arm, (0, k))
        found += [one.reported()[0], *profile_limits(arm[pair] > 0, y[pair])]
    found += [score.value for score in effect_scores("complete", trial)]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.r
def test_odds_ratios_have_walds_limits(engine):
    trial = data("actg175-complete")
    code = "f <- glm(y ~ factor(a), binomial); exp(t(cbind(coef(f), confint.default(f))[-1, ]))"
    expected = in_r(code, y=trial.values[:, -1], a=trial.values[:, trial.schema.arm])
    found = arm_effects(trial, endpoints(trial.schema)[0], get_engine(engine)).values()
    np.testing.assert_allclose(np.ravel([one.reported() for one in found]), expected, rtol=1e-6)


@pytest.mark.r
def test_hazard_ratio_and_curve_equal_survivals():
    rng = np.random.default_rng(1)
    time, event = rng.integers(1, 30, 90).astype(float), 1.0 * (rng.random(90) < 0.7)
    code = "f <- survival::coxph(survival::Surv(t, e) ~ g); exp(c(coef(f), confint(f)))"
    found = effect("time", time, event=event).reported()
    np.testing.assert_allclose(found, in_r(code, t=time, e=event, g=1.0 * GROUP), rtol=1e-6)
    code = "summary(survival::survfit(survival::Surv(t, e) ~ 1), times = c(0, 7, 20))$surv"
    curve = kaplan_meier(time, event, np.array([0, 7, 20]))
    np.testing.assert_allclose(curve, in_r(code, t=time, e=event))


def test_mean_difference_equals_the_t_interval():
    y = np.random.default_rng(2).normal(GROUP)
    expected = stats.ttest_ind(y[40:], y[:40]).confidence_interval()
    np.testing.assert_allclose(effect("continuous", y).limits(), expected)


def test_win_odds_agree_with_brunner_and_munzel():
    y = np.random.default_rng(3).integers(0, 4, 90) + GROUP * 1.0
    found = effect("ordinal", y)
    p = stats.mannwhitneyu(y[40:], y[:40]).statistic / 2000
    assert found.estimate == pytest.approx(logit(p))
    statistic = (p - 0.5) / (found.standard_error * p * (1 - p))
    assert statistic == pytest.approx(stats.brunnermunzel(y[:40], y[40:]).statistic)


def test_rate_ratio_covers_the_truth_under_overdispersion():
    rng = np.random.default_rng(4)
    samples = (rng.negative_binomial(1, 1 / (1 + 4 + 4 * GROUP)) for _ in range(1000))
    found = [effect("count", y).reported() for y in samples]
    assert 0.925 < np.mean([lower < 2 < upper for _, lower, upper in found]) < 0.97


@given(st.lists(st.integers(0, 30), min_size=4, max_size=4).filter(lambda n: all(n[::2])))
def test_an_odds_ratio_lies_within_its_limits_or_has_a_reason(counts):
    group, y = np.repeat([0, 0, 1, 1], counts), np.repeat([0.0, 1, 0, 1], counts)
    found, (lower, upper) = effect("binary", y, group), profile_limits(group, y)
    assert lower < found.reported()[0] < upper if all(counts) else found.reason


def test_the_last_visit_stands_in_for_an_outcome():
    frame = pd.DataFrame({"arm": GROUP, "v1": np.arange(90) % 7 / 2, "v2": np.sin(np.arange(90))})
    trial = Trial(frame, arm="arm", control=1, visits=["v1", "v2"])
    (endpoint,) = endpoints(trial.schema)
    (found,) = arm_effects(trial, endpoint, PYTHON).values()
    assert (endpoint.name, found.arm, found.people) == ("v2", "0", 90)
    assert found.estimate == pytest.approx(frame.v2[:40].mean() - frame.v2[40:].mean())
