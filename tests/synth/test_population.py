"""The default's model is the trial's population: what it keeps, and what it does not invent."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pybridge
from pybridge import Trial
from pybridge.analysis.survival import kaplan_meier


def sampled(table, method=None, rows=40_000, complete=False, **keys):
    """A large sample of a model of the table. Its columns before `arm` are the baseline."""
    names = list(table)
    at = names.index("arm")
    spec = {
        "baseline": names[:at],
        "visits": names[at + 1 : -1],
        "outcome": names[-1],
        "control": 0,
    }
    model = pybridge.fit(Trial(table, arm="arm", **(spec | keys)), method, seed=1)
    synthetic = model.sample(rows, seed=1, complete=complete)
    return synthetic.apply(lambda c: c if c.dtype == "category" else c.astype(float)), model


def slopes(table, y, *columns):
    table = table.dropna(subset=[y, *columns])
    x = np.column_stack([np.ones(len(table)), table[list(columns)]])
    beta, (squares,) = np.linalg.lstsq(x, table[y])[:2]
    errors = np.sqrt(squares / (len(x) - len(beta)) * np.linalg.inv(x.T @ x).diagonal())
    return beta[1:], errors[1:]


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def test_chance_imbalance_does_not_become_an_effect(rng):
    arm = np.arange(100) % 2
    before = rng.normal(80 + 6 * arm, 12)
    after = before - 1.5 * arm + rng.normal(0, 2, 100)
    table = pd.DataFrame({"before": before, "arm": arm, "after": after}).round(1)
    (effect, _), (error, _) = slopes(table, "after", "arm", "before")
    synthetic, _ = sampled(table, rows=200_000)
    assert slopes(table, "after", "arm")[0] > 2
    assert abs(synthetic.before.corr(synthetic.arm)) < 0.01
    assert slopes(synthetic, "after", "arm", "before")[0][0] == pytest.approx(
        effect, abs=0.3 * error
    )
    assert slopes(synthetic, "after", "arm")[0][0] == pytest.approx(effect, abs=0.25)
    change = [(t.after - t.before).std() for t in (table, synthetic)]
    assert change[1] == pytest.approx(change[0], rel=0.06)


@pytest.mark.parametrize("slope", [0.5, -0.5, 0])
def test_opposed_dropout_keeps_the_completers_difference(rng, slope):
    """The arms do not differ, but their completers do. One small trial seldom proves the cause."""

    def trial(people):
        arm, before = np.arange(people) % 2, rng.normal(size=people)
        first = 0.6 * before + rng.normal(0, 0.8, people)
        second = 0.8 * first + rng.normal(0, 0.6, people)
        last = 0.8 * second + rng.normal(0, 0.6, people)
        lost = rng.random(people) < expit(-0.7 + slope * (2 * arm - 1) * first)
        second[lost] = last[lost] = np.nan
        columns = {"before": before, "arm": arm, "first": first, "second": second, "last": last}
        return pd.DataFrame(columns).round(2)

    def selection(table):
        """How far dropout moves the arms' difference in a visit that everyone has."""
        completers = table.dropna()
        return slopes(completers, "first", "arm")[0][0] - slopes(table, "first", "arm")[0][0]

    tables = [trial(100) for _ in range(20)]
    real = np.array([selection(table) for table in tables])
    drawn = np.array([selection(sampled(table, rows=10_000)[0]) for table in tables])
    assert drawn.mean() == pytest.approx(selection(trial(400_000)), abs=0.08)
    assert np.sqrt(np.mean((drawn - real) ** 2)) < 0.07


@pytest.mark.parametrize("method", ["calibrated", "mi"])
@pytest.mark.parametrize("people", [24, 60])
def test_a_small_trial_keeps_its_sd(rng, method, people):
    ratios = []
    for _ in range(25):
        table = pd.DataFrame(
            {"arm": np.arange(people) % 2, "y": rng.normal(50, 8, people).round(2)}
        )
        ratios.append(sampled(table, method, rows=3000)[0].y.std() / table.y.std())
    assert np.mean(ratios) == pytest.approx(1, abs=0.05 if method == "calibrated" else 0.08)


def test_each_arm_keeps_its_sd_though_one_drops_out(rng):
    arm, ratios = np.arange(800) % 2, []
    for x in rng.normal(size=(8, 800)):
        y = np.where(rng.random(800) < 0.4 * arm, np.nan, x + rng.normal(0, 1 + 2 * arm))
        table = pd.DataFrame({"x": x, "arm": arm, "y": y}).round(2)
        sds = [
            t.groupby("arm").y.std() for t in (table, sampled(table, rows=10_000, complete=True)[0])
        ]
        ratios.append(sds[1] / sds[0])
    np.testing.assert_allclose(np.mean(ratios, axis=0), 1, atol=0.03)


def test_a_skewed_baseline_keeps_both_its_correlations(rng):
    before = np.exp(rng.normal(3, 0.6, 400))
    after = before * np.exp(rng.normal(-0.2, 0.45, 400))
    table = pd.DataFrame({"before": before, "arm": np.arange(400) % 2, "after": after}).round(1)
    synthetic, _ = sampled(table)
    for kind in ("pearson", "spearman"):
        found = [t.before.corr(t.after, method=kind) for t in (table, synthetic)]
        assert found[1] == pytest.approx(found[0], abs=0.04), kind


def test_nobody_moves_between_humps(rng):
    before = rng.normal(rng.choice([20, 70], 300), 4)
    after = before + rng.normal(0, 2.5, 300)
    table = pd.DataFrame({"before": before, "arm": np.arange(300) % 2, "after": after}).round(1)
    synthetic, _ = sampled(table)
    assert synthetic.before.corr(synthetic.after) > 0.993
    assert ((synthetic.before > 45) != (synthetic.after > 45)).mean() < 0.003
    assert synthetic.before.between(36, 54).mean() < 0.002


def test_weak_associations_are_kept(rng):
    x = rng.normal(size=(300, 15))
    table = pd.DataFrame(x).add_prefix("x").assign(arm=np.arange(300) % 2)
    table = table.assign(y=0.08 * x.sum(axis=1) + rng.normal(size=300)).round(2)
    (real, errors), (found, _) = (
        slopes(t, "y", *list(table)[:-1]) for t in (table, sampled(table)[0])
    )
    assert np.abs((found - real) / errors).mean() < 0.2


@pytest.mark.parametrize("kind", ["number", "binary"])
def test_a_curve_and_an_interaction_are_found_unasked(rng, kind):
    (x, w), arm = rng.normal(size=(2, 1000)), np.arange(1000) % 2
    eta = x**2 - 1 + 1.2 * w * arm
    y = eta + rng.normal(0, 0.5, 1000) if kind == "number" else 1 * (rng.random(1000) < expit(eta))
    table = pd.DataFrame(
        {"x": x, "w": w, "arm": arm, "y": np.where(rng.random(1000) < 0.25, np.nan, y)}
    )
    synthetic, model = sampled(table.round(2))
    for term in ("x ** 2", "w * (arm - 0.5)"):
        links = [t.y.corr(t.eval(term)) for t in (table, synthetic)]
        assert links[1] == pytest.approx(links[0], abs=0.05), term
    assert "a nonlinear effect of x" in str(model) and "an interaction of w with arm" in str(model)


def test_an_unequal_variance_is_found_unasked(rng):
    site = rng.integers(2, size=600)
    table = pd.DataFrame(
        {"site": site, "arm": np.arange(600) % 2, "y": rng.normal(0, 1 + 2 * site)}
    )
    sds = [t.groupby("site").y.std() for t in (table, sampled(table.round(2))[0])]
    np.testing.assert_allclose(sds[1], sds[0], rtol=0.1)


def test_nothing_is_found_where_nothing_is(rng):
    found = 0
    for _ in range(20):
        x = (rng.normal(size=(150, 1)) + rng.normal(size=(150, 5))).round(2)
        table = pd.DataFrame(x, columns=list("abcde"))
        table.insert(3, "arm", np.arange(150) % 2)
        found += sum(note.message.startswith("found") for note in sampled(table, rows=1)[1].notes)
    assert found <= 3  # in 80 stages


def test_changes_keep_their_sd_over_many_visits(rng):
    values = 50 + np.cumsum(rng.normal(size=(120, 60)), axis=1) + rng.normal(0, 0.7, (120, 60))
    table = pd.DataFrame(values.round(1)).add_prefix("y")
    table.insert(1, "arm", np.arange(120) % 2)
    series = [t.drop(columns="arm") for t in (table, sampled(table, rows=4000)[0])]
    changes = [t.diff(axis=1).std().mean() for t in series]
    assert changes[1] == pytest.approx(changes[0], rel=0.05)
    assert series[1].y59.std() == pytest.approx(series[0].y59.std(), rel=0.07)


def test_survival_curves_cross_as_they_did(rng):
    arm, risk = np.arange(800) % 2, rng.normal(size=800)
    death = 300 * (rng.exponential(size=800) * np.exp(-0.5 * risk)) ** np.where(arm, 1.7, 0.6)
    end = np.minimum(rng.uniform(200, 2000, 800), 900)
    table = pd.DataFrame({"risk": risk.round(2), "arm": arm, "died": 1 * (death < end)})
    table["days"] = np.ceil(np.minimum(death, end))
    synthetic, _ = sampled(table, visits=[], outcome={"time": "days", "event": "died"})
    days = np.array([30, 100, 300, 600, 850])
    real, found = (
        np.array([kaplan_meier(g.days.values, g.died.values, days) for _, g in t.groupby("arm")])
        for t in (table, synthetic)
    )
    assert real[1, 1] < real[0, 1] - 0.2 and real[1, 3] > real[0, 3] + 0.1
    np.testing.assert_allclose(found, real, atol=0.035)
    assert (synthetic.days == 900).mean() == pytest.approx((table.days == 900).mean(), abs=0.02)


def test_the_sick_leave_one_arm_and_the_well_the_other(rng):
    arm, before = np.arange(500) % 2, rng.normal(size=500)
    first = 0.6 * before + rng.normal(0, 0.8, 500)
    gone = rng.random(500) < expit(-1 + np.where(arm, -1, 1) * first)
    last = np.where(gone, np.nan, 0.7 * first + rng.normal(0, 0.7, 500))
    table = pd.DataFrame({"before": before, "arm": arm, "first": first, "last": last}).round(2)
    pulls = [
        [group["first"].corr(group["last"].isna()) for _, group in t.groupby("arm")]
        for t in (table, sampled(table)[0])
    ]
    np.testing.assert_allclose(pulls[1], pulls[0], atol=0.06)


@pytest.mark.parametrize("method", ["calibrated", "mi", "cc_by_stage"])
def test_the_arm_keeps_its_effect_where_sites_fix_it(rng, method):
    site = rng.integers(8, size=400)
    y = site % 2 + rng.normal(0, 0.4, 8)[site] + rng.normal(size=400)
    table = pd.DataFrame({"site": [f"s{k}" for k in site], "arm": site % 2, "y": y.round(2)})
    means = [t.groupby("arm").y.mean() for t in (table, sampled(table, method)[0])]
    np.testing.assert_allclose(means[1], means[0], atol=0.05)


@pytest.mark.parametrize("method", ["calibrated", "mi"])
def test_each_of_many_arms_keeps_its_rate(rng, method):
    arm = np.repeat(np.arange(36), np.arange(36) + 30)
    table = pd.DataFrame({"arm": arm, "event": 1 * (rng.random(len(arm)) < 0.15 + 0.5 * (arm > 2))})
    rates = [t.groupby("arm").event.mean() for t in (table, sampled(table, method, 100_000)[0])]
    np.testing.assert_allclose(rates[1], rates[0], atol=0.06)


def test_only_hidden_values_pass_the_observed_range(rng):
    before = rng.normal(50, 10, 600)
    after = before + rng.normal(0, 4, 600)
    table = pd.DataFrame({"before": before, "arm": np.arange(600) % 2, "after": after}).round(1)
    table.loc[rng.random(600) < expit((before - 56) / 2), "after"] = np.nan
    observed, complete = (sampled(table, complete=c)[0].after for c in (False, True))
    top, span = table.after.max(), table.after.max() - table.after.min()
    assert observed.max() < top + 0.08 * span < complete.max()
    assert complete.mean() == pytest.approx(after.mean(), abs=0.6)


def test_a_score_stays_on_its_scale(rng, method):
    before = rng.normal(50, 10, 200)
    after = np.clip(4 * before - 140 + rng.normal(0, 10, 200), 0, 100)
    table = pd.DataFrame({"before": before, "arm": np.arange(200) % 2, "after": after}).round(1)
    table.loc[rng.random(200) < expit((before - 58) / 4), "after"] = np.nan
    assert sampled(table, method, 5000, complete=True)[0].after.between(0, 100).all()


def test_a_few_finer_values_do_not_set_the_precision(rng, method):
    table = pd.DataFrame({"arm": np.arange(200) % 2, "dose": 5.0 * rng.integers(10, 40, 200)})
    table["y"] = rng.normal(20, 5, 200).round()
    table.loc[:3, ["dose", "y"]] += [1, 1 / 3]
    synthetic, _ = sampled(table, method, 2000)
    assert (synthetic.dose % 5 == 0).all() and (synthetic.y % 1 == 0).all()


def test_nothing_falls_between_a_detection_limit_and_its_substitute(rng, method):
    load = np.exp(rng.normal(4, 1.2, 300)).round()
    table = pd.DataFrame({"arm": np.arange(300) % 2, "load": np.where(load < 50, "<50", load)})
    cells = pybridge.generate(
        Trial(table, arm="arm", outcome="load"), method, rows=5000, seed=1
    ).load
    censored = cells.astype(str) == "<50"
    assert censored.mean() == pytest.approx((load < 50).mean(), abs=0.03)
    assert cells[~censored].astype(float).min() >= 50

    table["load"] = np.where(load < 50, 25, load)
    cells = sampled(table, method, 5000)[0].load
    assert not cells.between(26, 49).any()


def test_a_total_beside_its_items_does_not_inflate_other_columns(rng):
    items = np.digitize(rng.normal(size=(300, 1)) + rng.normal(size=(300, 5)), [-1, 0, 1])
    table = pd.DataFrame(items).add_prefix("item").assign(total=items.sum(axis=1))
    table.loc[:1, "total"] += 1
    table = table.assign(age=rng.normal(60, 9, 300).round(), arm=np.arange(300) % 2)
    table["y"] = (table.total + rng.normal(0, 4, 300)).round(1)
    table.loc[:1, ["age", "y"]] += 12
    ratios = sampled(table)[0].std() / table.std()
    np.testing.assert_allclose(ratios, 1, atol=0.05)


def test_imputed_values_do_not_stretch_a_long_tail(rng):
    lab = np.exp(3 * np.minimum(rng.normal(size=800), rng.normal(1, 0.3, 800)))
    table = pd.DataFrame({"x": rng.normal(size=800), "lab": lab, "arm": np.arange(800) % 2})
    table = table.assign(
        y=table.x + rng.normal(size=800), lab=table.lab.mask(rng.random(800) < 0.5)
    )
    assert sampled(table.round(3))[0].lab.std() == pytest.approx(table.lab.std(), rel=0.15)


def test_whole_numbers_keep_a_smooth_histogram(rng, method):
    table = pd.DataFrame({"age": rng.normal(45, 12, 700).round(), "arm": np.arange(700) % 2})
    table["y"] = rng.normal(size=700).round(2)
    real, found = (
        t.age.value_counts(normalize=True) for t in (table, sampled(table, method, 20_000)[0])
    )
    assert found.max() < 1.25 * real.max()
    assert set(range(25, 66)) <= set(found.index)


def test_the_wait_between_two_dates_keeps_its_sd(rng):
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=200), "D")
    table = pd.DataFrame({"start": start, "arm": np.arange(200) % 2})
    for k in (1, 2, 3):
        table[f"visit{k}"] = start + pd.to_timedelta(28 * k + rng.integers(-2, 3, 200), "D")
    trial = Trial(table, arm="arm", baseline=["start"], visits=list(table)[2:])
    tables = table, pybridge.fit(trial, seed=1).sample(20_000, seed=1)
    waits = [(t.visit3 - t.visit2).dt.days.std() for t in tables]
    assert waits[1] == pytest.approx(waits[0], rel=0.1)
