"""Estimators and missing-data methods that are plain functions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pybridge import InputError, estimate_effects
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import ESTIMATORS
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.analysis.protocol import EstimatorFit
from pybridge.base.registry import REGISTERED

QUICK = {"m": 3, "iterations": 1, "seed": 1}


def ancova(frame, outcome, arm, control, covariates, weights):
    arms = [label for label in frame[arm].unique() if label != control]
    x = np.column_stack([np.ones(len(frame)), frame[covariates], *(frame[arm] == k for k in arms)])
    y, inverse = frame[outcome].to_numpy(), np.linalg.inv((x.T * weights) @ x)
    beta, df = inverse @ x.T @ (weights * y), len(x) - x.shape[1]
    errors = np.sqrt(inverse.diagonal() * (weights @ (y - x @ beta) ** 2) / df)
    return {k: (beta[i], errors[i], df) for i, k in enumerate(arms, -len(arms))}


def hot_deck(frame, rng):
    def filled(column):
        donors = rng.choice(column.dropna(), len(column))
        return column.fillna(pd.Series(donors, dtype=column.dtype))

    return [frame.apply(filled) for _ in range(4)]


@pytest.fixture
def registering(monkeypatch):
    for kind in ("estimator", "missing-data method"):
        monkeypatch.setitem(REGISTERED, kind, {})


def test_a_function_equals_the_bundled_estimator_under_every_method(trial_of):
    ours, bundled = (
        estimate_effects(
            trial_of("linear"), estimator=estimator, missing=list(MISSING_DATA_METHODS), **QUICK
        ).to_frame()
        for estimator in (ancova, "linear")
    )
    np.testing.assert_allclose(ours.estimate, bundled.estimate, rtol=1e-8)
    plain = ~ours.missing.isin(["ipw", "aipw"])  # there the bundled one has a sandwich variance
    pd.testing.assert_frame_equal(ours[plain], bundled[plain], rtol=1e-7)


def test_a_function_takes_tipping_points_and_the_bootstrap(trial_of):
    def results(estimator):
        options = {"estimator": estimator, **QUICK}
        shifted = estimate_effects(trial_of("linear"), tipping="y", deltas=[1], **options)
        resampled = estimate_effects(trial_of("linear"), missing="ipw", bootstrap=20, **options)
        return pd.concat([shifted.tipping(), resampled.to_frame()])

    pd.testing.assert_frame_equal(results(ancova), results("linear"), rtol=1e-7)


def test_a_registered_ratio_on_a_time_to_an_event(trial_of, people, registering):
    def event_rates(frame, outcome, arm, control, covariates, weights):
        time, events = frame.groupby(arm)[list(outcome)].sum().to_numpy().T
        return {1: (np.diff(np.log(events / time))[0], np.sqrt((1 / events).sum()))}

    event_rates.measure = "rate_ratio"
    ESTIMATORS.register(event_rates, "Event-rates")
    result = estimate_effects(trial_of("cox"), estimator="Event-rates", adjust=False)
    totals = people.groupby("arm").sum()
    rates = totals.status / totals.time
    assert result.measure == "rate ratio"
    assert result.to_frame().estimate.item() == pytest.approx(rates[1] / rates[0])


@pytest.mark.parametrize(
    "returned",
    [
        None,
        1.0,
        {},
        {1: 1.0},
        {1: (1, -1)},
        {1: ("a", 1)},
        {2: (1, 1)},
        {1: (1,)},
        {1: (1, [1, 2])},
    ],
)
def test_what_an_estimator_returns_is_checked(trial_of, returned):
    with pytest.raises(InputError, match="must return"):
        estimate_effects(trial_of("linear"), estimator=lambda *_: returned, missing="indicator")


def test_signatures_and_names_are_checked(trial_of):
    with pytest.raises(InputError, match=r"function of \(frame, outcome"):
        estimate_effects(trial_of("linear"), estimator=lambda frame: {})
    with pytest.raises(InputError, match=r"function of \(frame, rng"):
        estimate_effects(trial_of("linear"), missing=lambda frame: frame)
    with pytest.raises(InputError, match="Rename one"):
        estimate_effects(trial_of("linear"), missing=[lambda f, r: f, lambda f, r: f])


def test_a_method_is_pooled_and_one_that_fills_nothing_is_complete_cases(trial_of):
    def nothing(frame, rng):
        return frame

    methods = [hot_deck, nothing, "complete_cases"]
    table = estimate_effects(trial_of("logistic"), missing=methods, seed=1).to_frame()
    table = table.set_index("missing")
    assert table.loc["hot_deck", ["people", "m"]].tolist() == [300, 4]
    assert 0 < table.missing_information["hot_deck"] < 1
    assert table.loc["nothing"].equals(table.loc["complete_cases"])


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda frame, rng: None, "must return"),
        (lambda frame, rng: frame.dropna(), "must return"),
        (lambda frame, rng: frame.assign(flag=7), "'flag' with 7"),
        (lambda frame, rng: frame.assign(z="high"), "'z' with 'high'"),
    ],
)
def test_what_a_method_returns_is_checked(trial_of, method, message):
    with pytest.raises(InputError, match=message):
        estimate_effects(trial_of("linear"), missing=method)


def test_parts_may_give_a_row_per_visit_and_their_own_variance(trial_of, registering):
    def fit(analysis_set):
        mean = analysis_set.outcome.mean()
        return EstimatorFit(
            [EffectEstimate.of("1", k * mean, 1, 9)._replace(visit=f"v{k}") for k in (1, 2)]
        )

    def combine(fits):
        return [one._replace(standard_error=len(fits)) for one in fits[0]]

    ESTIMATORS.register(replace(ESTIMATORS["linear"], prepare=lambda context: fit), "visits")
    MISSING_DATA_METHODS.register(replace(MISSING_DATA_METHODS["mi"], combine=combine), "own")
    result = estimate_effects(
        trial_of("linear"), estimator="visits", missing=["mi", "own"], **QUICK
    )
    table = result.to_frame()
    assert list(table.visit) == ["v1", "v2"] * 2 and list(table.standard_error[2:]) == [3, 3]
    assert table.estimate[1] == pytest.approx(2 * table.estimate[0])
