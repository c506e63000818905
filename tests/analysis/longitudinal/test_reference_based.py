"""Reference-based imputation against one person at a time; its identities and tipping points."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import pybridge
from pybridge.base.errors import InputError, MethodError
from pybridge.base.words import p_value

VISITS = ["y1", "y2", "y3", "y4"]
EVENTS = [{"visit": "stopped", "reason": "why"}]
TWO_ARMS = ("placebo", "drug")


def estimate(trial, missing=None, **options):
    return pybridge.estimate_effects(trial, missing=missing, **{"seed": 1} | options)


def effects(trial, missing=None, **options):
    return estimate(trial, missing, **options).to_frame()[["estimate", "standard_error"]].to_numpy()


def with_events(frame, share=0.4, seed=2):
    """Some people stop treatment from a visit after the first, and most stay in follow-up."""
    rng = np.random.default_rng(seed)
    stopped = pd.Series(rng.integers(2, 5, len(frame))).mask(rng.random(len(frame)) > share)
    why = pd.Series(rng.choice(["toxicity", "rescue"], len(frame))).mask(stopped.isna())
    return frame.assign(stopped=stopped, why=why)


def blanked(frame, people):
    """The table without these people's values from their event on."""
    after = people.to_numpy()[:, None] & (frame.stopped.to_numpy()[:, None] <= np.arange(1, 5))
    return frame.assign(**frame[VISITS].mask(after))


def distribution(method, own, reference, t):
    """A person's mean and covariance, as Carpenter, Roger and Kenward (2013) give them."""
    (mu, o), (nu, u) = own, reference
    if method == "cr":
        return nu, u
    if method == "lmcf":
        return np.r_[mu[:t], [mu[t - 1]] * (4 - t)], o
    g = u[t:, :t] @ np.linalg.inv(u[:t, :t])
    lower = u[t:, t:] + g @ (o[:t, :t] - u[:t, :t]) @ g.T
    joined = np.block([[o[:t, :t], (g @ o[:t, :t]).T], [g @ o[:t, :t], lower]])
    return np.r_[mu[:t], nu[t:] + (mu[t - 1] - nu[t - 1]) * (method == "cir")], joined


@pytest.mark.parametrize("method", ["j2r", "cr", "cir", "lmcf"])
def test_conditional_means_equal_those_of_one_person_at_a_time(simulate, wide, method):
    frame, options = with_events(simulate(150)), {"adjust": False, "covariance_by_arm": True}
    estimand = {"events": EVENTS, "arms": {"high": {"reference": "low"}}}
    found = estimate(wide(frame, estimand=estimand), method, **options).ls_means()

    fit = estimate(wide(blanked(frame, frame.why.notna())), estimator="mmrm", **options)
    models = {}
    for arm, entries in fit.covariances().groupby("arm"):
        upper = entries.pivot(index="visit", columns="other_visit", values="covariance")
        means = fit.ls_means().query("arm == @arm").estimate.to_numpy()
        models[arm] = means, upper.fillna(upper.T).to_numpy()
    y = frame[VISITS].to_numpy(copy=True)
    for row, arm, first in zip(y, frame.arm, frame.stopped, strict=True):
        m, s = models[arm]
        if first > 0:
            other = models["low" if arm == "high" else "placebo"]
            m, s = distribution(method, models[arm], other, int(first) - 1)
        seen = ~np.isnan(row)
        row[~seen] = m[~seen] + s[~seen][:, seen] @ np.linalg.solve(
            s[seen][:, seen], (row - m)[seen]
        )
    expected = pd.DataFrame(y).groupby(frame.arm).mean().loc[found.arm.unique()]
    assert found.estimate.tolist() == approx(expected.to_numpy().ravel().tolist())


@pytest.mark.parametrize("options", [{}, {"covariance": "ar1h", "covariance_by_arm": True}])
def test_the_jackknife_repeats_the_whole_analysis(simulate, wide, options):
    frame = simulate(36, TWO_ARMS)
    frame.loc[0, "sex"] = "X"  # a level that one resample lacks
    trial, options = wide(frame), options | {"adjust": True, "missing": "cir"}
    quick = options | {"inference": "bootstrap", "draws": 2}
    without = [effects(trial.take(np.arange(36) != k), **quick)[0, 0] for k in range(36)]
    assert effects(trial, **options)[0, 1] == approx(np.sqrt(35 * np.var(without)), rel=1e-5)


def test_under_mar_the_estimate_is_the_mmrms_and_the_variances_agree(simulate, wide):
    trial = wide(simulate(300, TWO_ARMS))
    ((expected, error),) = effects(trial, estimator="mmrm")[-1:]
    assert effects(trial, "mar")[0, 0] == approx(expected)
    for inference in ("jackknife", "bootstrap", "anchored", "rubin", "bayes"):
        ((found, own),) = effects(trial, "mar", inference=inference, draws=500)
        assert found == approx(expected, abs=0.1 * error) and own == approx(error, rel=0.1)


def test_the_frequentist_variance_shrinks_and_the_anchored_one_does_not(simulate, wide):
    trial = wide(simulate(300, TWO_ARMS, leave=0.2))
    ((mar, at_random),) = effects(trial, "mar")
    for inference in ("jackknife", "bootstrap", "anchored", "rubin", "bayes"):
        found = estimate(trial, "j2r", inference=inference, draws=300)
        row, frequentist = found.to_frame().iloc[0], inference in ("jackknife", "bootstrap")
        assert ("frequentist" if frequentist else "information-anchored") in row.variance
        assert row.variance in " ".join(str(found).split())
        assert 0.3 < row.estimate / mar < 0.8
        # The estimate is MAR's times the share who stay, and its real spread shrinks with it.
        shrinkage = row.estimate / mar if frequentist else 1
        assert row.standard_error / at_random == approx(shrinkage, abs=0.15)


def test_an_intermittent_gap_is_no_event(simulate, wide):
    frame = simulate(gaps=0, leave=0)
    frame.loc[::4, "y2"] = np.nan
    found = estimate(wide(frame), ["mar", "j2r", "cr", "lmcf"], outcome="y2")
    assert found.strategies().empty
    assert found.to_frame().groupby("arm").estimate.std().tolist() == approx([0, 0], abs=1e-9)


def test_a_hypothetical_strategy_discards_under_every_method(simulate, wide):
    frame = with_events(simulate(150))
    estimand = {"events": EVENTS, "reasons": {"rescue": {"strategy": "hypothetical"}}}
    stated, by_hand = wide(frame, estimand=estimand), wide(blanked(frame, frame.why == "rescue"))
    for options in ({"missing": ["complete_cases", "mi", "mar"], "m": 2}, {"estimator": "mmrm"}):
        assert effects(stated, **options) == approx(effects(by_hand, **options))
    assert effects(stated, "mar") != approx(effects(wide(frame), "mar"))
    assert "hypothetical for 'rescue'" in estimate(stated, "mar").estimand


def test_nothing_is_imputed_after_death_or_while_off_treatment(simulate, wide):
    frame = with_events(simulate(150))
    ended = {"events": EVENTS, "reasons": {"toxicity": {"strategy": "while_on_treatment"}}}
    alive = frame[frame.why != "toxicity"]
    days = frame.stopped.where(frame.why == "toxicity", 9) - 0.5
    died = blanked(frame, frame.why == "toxicity").assign(days=days, dead=days < 8)
    death = {"time": "days", "event": "dead", "terminal": True}
    terminal = wide(died, visits=VISITS, visit_times=[1, 2, 3, 4], outcome=death)
    for options in ({"missing": "mar"}, {"estimator": "mmrm"}):
        expected = effects(wide(alive), **options)
        assert effects(wide(frame, estimand=ended), **options) == approx(expected)
        assert effects(terminal, outcome="y4", **options) == approx(expected)
    assert "for whom the outcome exists" in estimate(wide(frame, estimand=ended), "mar").estimand


@pytest.mark.parametrize("value", [30, "baseline"])
def test_a_composite_strategy_counts_failures(simulate, wide, value):
    frame = with_events(simulate(gaps=0, leave=0))
    trial = wide(frame, estimand={"events": EVENTS, "strategy": "composite", "value": value})
    by_hand = frame.assign(y4=frame.y4.mask(frame.why.notna(), frame.y0 if value != 30 else 30))
    expected = effects(wide(by_hand), "complete_cases")[:, 0].tolist()
    assert effects(trial, ["mi", "j2r"])[:, 0].tolist() == approx(expected * 2)


def test_after_a_composite_event_nobody_responds(simulate, wide):
    frame = with_events(simulate(200, TWO_ARMS, gaps=0, leave=0))
    trial = wide(frame, estimand={"events": EVENTS, "strategy": "composite"})
    options = {"responder": "y4 < 12", "estimator": "risk_difference", "adjust": False, "m": 2}
    rates = ((frame.y4 < 12) & frame.why.isna()).groupby(frame.arm).mean()
    found = effects(trial, ["complete_cases", "mi", "j2r", "non_responder"], **options)
    assert found[:, 0].tolist() == approx([rates["drug"] - rates["placebo"]] * 4)
    with pytest.raises(InputError, match="needs the `value`"):
        estimate(trial)


def test_a_responder_is_never_a_thresholded_conditional_mean(simulate, wide):
    frame = simulate(600, TWO_ARMS, gaps=0, leave=0)
    rule = {"responder": "y4 < 5", "estimator": "risk_difference", "adjust": "y0"}
    trial = wide(frame.assign(**frame[VISITS].mask(frame.id % 4 < 2, axis=0)))
    risks = estimate(trial, "mar", draws=50, **rule).risks().set_index("arm").risk
    assert risks["drug"] == approx((frame.y4 < 5)[frame.arm == "drug"].mean(), abs=0.04)
    with pytest.raises(InputError, match="conditional means"):
        estimate(trial, "mar", inference="jackknife", **rule)


def test_of_several_events_the_hypothetical_discards_and_the_first_departure_imputes(
    simulate, wide
):
    frame = with_events(simulate(150))
    frame["rescued"], frame["moved"] = (frame.stopped + 1).where(frame.stopped < 4), 1
    events = [{"visit": "rescued"}, {"visit": "stopped"}, {"visit": "moved"}]
    reasons = {
        "rescued": {"strategy": "hypothetical", "impute": "lmcf"},
        "stopped": {"impute": "j2r"},
    }
    several = wide(frame, estimand={"events": events, "reasons": reasons})
    by_hand = blanked(frame.assign(stopped=frame.rescued), frame.rescued.notna())
    one = wide(by_hand.assign(stopped=frame.stopped), estimand={"events": events[1:2]})
    assert effects(several) == approx(effects(one, "j2r"))


def test_delta_moves_only_imputed_values_from_the_event_on(simulate, wide):
    frame = with_events(simulate(150))
    stated = {
        "delta": 2,
        "accumulate": True,
        "arms": {"placebo": {"delta": -1}, "low": {"delta": 0}},
    }
    trial = wide(frame, estimand={"events": EVENTS, "reasons": {"toxicity": stated}})
    means = estimate(trial, ["by_reason", "mar"], adjust=False).ls_means()
    means = means.query("visit == 'y3'").pivot(index="arm", columns="missing", values="estimate")
    visits = (4 - frame.stopped).clip(lower=0).where(frame.y3.isna() & (frame.why == "toxicity"), 0)
    expected = visits.groupby(frame.arm).mean() * pd.Series({"high": 2, "low": 0, "placebo": -1})
    assert expected.abs().sum() > 0
    assert (means.by_reason - means.mar).tolist() == approx(expected.tolist())


@pytest.mark.parametrize("method", ["retrieved", "retrieved_by_visit"])
def test_retrieved_dropouts_recover_the_treatment_policy_effect(simulate, wide, method):
    frame = with_events(simulate(1000, TWO_ARMS, gaps=0, leave=0), share=0.5)
    since = (np.arange(1, 5) - frame.stopped.to_numpy()[:, None] + 1).clip(0)
    frame[VISITS] += np.nan_to_num(since) * 4 * (frame.arm == "drug").to_numpy()[:, None]
    ((truth, error),) = effects(wide(frame), "complete_cases")
    trial = wide(blanked(frame, frame.id % 4 < 2), estimand={"events": EVENTS})
    assert effects(trial, method)[0, 0] == approx(truth, abs=error)
    assert effects(trial, "mar")[0, 0] < truth - 2 * error
    with pytest.raises(MethodError, match="No observed value informs the term"):
        estimate(wide(blanked(frame, frame.arm == "drug"), estimand={"events": EVENTS}), method)


def test_a_jackknife_fit_that_fails_names_the_person(simulate, wide):
    frame = simulate(gaps=0, leave=0)
    frame.loc[(frame.arm == "low") & (frame.id != 105), "y4"] = np.nan
    with pytest.raises(MethodError, match="cannot be fitted without id = 105"):
        estimate(wide(frame), "j2r", adjust=False)


def test_a_bootstrap_fit_that_fails_is_redrawn_and_counted(simulate, wide):
    frame = simulate(gaps=0, leave=0)
    frame.loc[(frame.arm == "low") & (frame.id > 111), "y4"] = np.nan
    found = estimate(wide(frame), "j2r", inference="rubin", draws=300, adjust=False)
    assert found.to_frame().m.tolist() == [300, 300]
    assert any("had no fit, and were redrawn" in note.message for note in found.notes)


def test_resampling_within_strata_holds_their_sizes(simulate, wide):
    frame = simulate(200, TWO_ARMS)
    frame[VISITS] += 50 * (frame.sex == "M").to_numpy()[:, None]
    options = {"inference": "bootstrap", "draws": 100, "adjust": False}
    within = effects(wide(frame), "mar", resample_within="sex", **options)
    assert within[0, 1] < effects(wide(frame), "mar", **options)[0, 1] / 2


def test_everybody_is_counted_once_at_each_visit(simulate, wide):
    frame = with_events(simulate())
    estimand = {
        "events": EVENTS,
        "reasons": {"rescue": {"strategy": "hypothetical"}, "dropout": {}},
    }
    table = estimate(wide(frame, estimand=estimand), "j2r").disposition()
    assert (table.groupby(["arm", "visit"]).people.sum() == 30).all()
    assert (table.observed - table.discarded + table.missing == table.people).all()
    rescued = frame[frame.why == "rescue"]
    assert (
        table.discarded.sum()
        == (rescued[VISITS].count() - blanked(rescued, rescued.id > 0)[VISITS].count()).sum()
    )
    unexplained = frame.y4.isna() & frame.why.isna()
    assert (
        table.query("reason == 'dropout' and visit == 'y4'").people.sum() >= unexplained.sum() > 0
    )


@pytest.mark.parametrize("inference", ["jackknife", "bootstrap", "rubin", "bayes"])
def test_each_point_of_a_tipping_map_is_the_analysis_with_that_delta(simulate, wide, inference):
    frame, options = simulate(gaps=0), {"inference": inference, "draws": 40}
    found = estimate(wide(frame), "cir", tipping="y4", deltas=[-1, 3], **options).tipping()
    stated = {"impute": "cir", "delta": 3, "arms": {"placebo": {"delta": -1}}}
    expected = estimate(wide(frame, estimand=stated), **options).to_frame()
    columns = ["estimate", "standard_error", "df"]
    own = found.query("delta_control == -1 and delta == 3")
    assert own[columns].to_numpy() == approx(expected[columns].to_numpy())


@pytest.mark.parametrize(
    ("method", "margin"), [("j2r", None), ("mar", 0.5), ("mi", None), ("mi", 0.5)]
)
def test_the_grid_is_fine_around_the_tipping_point(simulate, wide, method, margin):
    trial = wide(simulate(100, TWO_ARMS, seed=4, leave=0.15))
    options = {"tipping": "y4", "margin": margin, "m": 3}
    found = estimate(trial, method, **options)
    tip = found.tipping_points().set_index("shifted").nearest["this arm"]
    assert np.diff(found.tipping().delta.unique()).max() < abs(tip) / 4
    there = estimate(trial, method, deltas=[tip], **options).tipping()
    limit = there.query("delta_control == 0 and delta != 0").upper.item()
    assert limit == approx(margin or 0, abs=0.002)


def test_a_tipping_point_of_responders_shifts_the_score(simulate, wide):
    frame = simulate(100, TWO_ARMS)
    options = {"responder": "y4 < 10", "estimator": "risk_difference", "adjust": False, "m": 2}
    found = estimate(wide(frame), ["j2r", "mi"], tipping="y4", deltas=[1e3], **options).tipping()
    failing = effects(wide(frame), "non_responder", **options)[0, 0]
    assert found.query("delta > 0 and delta_control > 0").estimate.tolist() == approx([failing] * 2)


@pytest.mark.parametrize("name", ["chg", "moved"])
def test_a_change_from_baseline_returns_to_zero_and_is_not_taken_twice(simulate, name):
    frame = simulate(gaps=0).dropna(subset="y1")
    frame[name] = frame.y4 - frame.y0
    keys = {"arm": "arm", "control": "placebo", "baseline": ["y0"], "outcome": name}
    keys |= {"estimand": {"strategy": "composite", "value": "baseline"}}
    if name == "moved":  # known by its formula, where the other is by its name
        keys |= {"secondary": ["y4"], "derived": {name: "y4 - base"}}
    trial = pybridge.Trial(frame.rename(columns={"y0": "base"}), **keys | {"baseline": ["base"]})
    found = pybridge.estimate_effects(trial, estimator="mmrm", adjust=False).ls_means()
    expected = frame[name].fillna(0).groupby(frame.arm).mean()
    np.testing.assert_allclose(found.estimate, expected[found.arm])
    with pytest.raises(pybridge.InputError, match="already a change"):
        pybridge.estimate_effects(trial, estimator="mmrm", change=True)


def test_draws_that_the_jackknife_ignores_are_noted(simulate, wide):
    found = pybridge.estimate_effects(wide(simulate()), missing="j2r", draws=50)
    assert any("makes no draws" in note.message for note in found.notes)


def test_the_spec_of_a_trial_with_events_reads_its_synthetic_table(simulate, wide):
    frame = simulate().assign(why=lambda table: np.where(table.y4.isna(), "AE", None))
    estimand = {"events": [{"reason": "why"}], "impute": "j2r"}
    trial = wide(frame, estimand=estimand)
    synthetic = pybridge.fit(trial, seed=1).sample(seed=1)
    found = pybridge.estimate_effects(pybridge.Trial(synthetic, trial.spec))
    assert any("dropout is the event" in note.message for note in found.notes)
    expected = pybridge.estimate_effects(wide(synthetic), missing="j2r")
    np.testing.assert_allclose(found.to_frame().estimate, expected.to_frame().estimate)
    with pytest.raises(pybridge.InputError, match="'why'"):
        wide(frame.rename(columns={"why": "reason"}), estimand=estimand)


def test_tipping_takes_another_repeated_column_at_its_last_visit(simulate, long):
    frame = simulate(visits=2)
    rows = long(frame).to_frame().assign(z=lambda table: np.sin(table.y))
    roles = {"id": "id", "arm": "arm", "control": "placebo", "long": {"visit": "visit"}}
    trial = pybridge.Trial(rows, **roles, baseline=["y", "z"], visits=["y", "z"], outcome="y")
    keys = {"m": 2, "iterations": 1, "deltas": [1], "seed": 1}
    short, full = (pybridge.estimate_effects(trial, tipping=z, **keys) for z in ("z", "z@2"))
    assert short.tipping().equals(full.tipping())


def test_a_tipping_point_states_the_p_value_that_it_starts_from(simulate, wide):
    found = estimate(wide(simulate(30, TWO_ARMS)), estimator="mmrm", tipping="y4", deltas=[1])
    p = found.tipping().query("delta_control == 0 and delta == 0").p.item()
    assert f"at δ = 0 (p {p_value(p)})" in " ".join(str(found).split())
