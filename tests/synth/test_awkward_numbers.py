"""Numbers that one latent variable in their own units serves badly, in simulated trials."""

import numpy as np
import pandas as pd
import pytest

import pybridge

N = 700


def modelled(table, tmp_path, **spec):
    """A large sample of the saved model of these baseline columns."""
    rng = np.random.default_rng(1)
    whole = table.assign(arm=np.arange(N) % 2, y=rng.normal(size=N).round(2))
    trial = pybridge.Trial(whole, arm="arm", baseline=[*table], outcome="y", **spec)
    pybridge.fit(trial, seed=1).save(tmp_path / "model.json")
    return pybridge.load_model(tmp_path / "model.json").sample(10_000, seed=1)


def test_assays_that_share_a_batch_share_its_detection_limit(tmp_path):
    rng = np.random.default_rng(0)
    limit = np.where(rng.random(N) < 0.3, 6.9, 1.2)
    measured = np.where(limit == 1.2, 0.15, 0)  # only the sensitive batch finds any
    table = pd.DataFrame(
        {
            name: np.where(rng.random(N) < measured, 1.3 + rng.lognormal(2, 1.5, N), limit).round(2)
            for name in "abc"
        }
    )
    made = modelled(table, tmp_path, find_rules=False)
    for x in (lambda t: t.a == 6.9, lambda t: t.c == 1.2, lambda t: t.b > 7):
        assert x(made).mean() == pytest.approx(x(table).mean(), abs=0.02)
    assert ((made.a == 6.9) & (made.c == 1.2)).mean() < 0.01  # which no real person has


def test_a_share_of_a_whole_that_varies_widely_keeps_its_distribution(tmp_path):
    rng = np.random.default_rng(0)
    cells = (1000 + rng.lognormal(12, 1.5, N)).round()
    table = pd.DataFrame({"cells": cells, "marked": (cells * rng.beta(0.6, 6, N)).round()})
    table["percent"] = (100 * table.marked / cells).round(2)
    made = modelled(table, tmp_path, derived={"percent": "100 * marked / cells"}, find_rules=False)
    assert made.percent.max() < 100
    assert made.percent.std() == pytest.approx(table.percent.std(), rel=0.08)
    for name in ("marked", "percent"):
        below = [(made[name] <= x).mean() for x in table[name].quantile([0.1, 0.5, 0.9])]
        assert below == pytest.approx([0.1, 0.5, 0.9], abs=0.04)


def test_a_few_extreme_people_do_not_undo_a_rank_correlation(tmp_path):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(N, 4)) + 1.5 * rng.normal(size=(N, 1))
    table = pd.DataFrame(np.exp(1.5 * z).round(3), columns=[*"abcd"])
    errors = modelled(table, tmp_path)[[*table]].corr("spearman") - table.corr("spearman")
    assert np.abs(errors.to_numpy()).max() < 0.12


def test_significant_digits_are_kept(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"copies": [float(f"{x:.3g}") for x in rng.lognormal(9, 2, N) + 10]})
    made = modelled(table, tmp_path).copies
    assert (made == [float(f"{x:.3g}") for x in made]).all()
    assert (made != [float(f"{x:.2g}") for x in made]).mean() > 0.8


def test_a_rating_that_another_nearly_fixes_has_no_impossible_combination(tmp_path):
    attended = np.random.default_rng(0).random((N, 5)) < np.linspace(0.4, 1, N)[:, None]
    first_missed = np.where(attended.all(axis=1), 5, attended.argmin(axis=1))
    table = pd.DataFrame({"visits": attended.sum(axis=1), "first_missed": first_missed})
    ordinal = {name: {"type": "ordinal"} for name in table}
    made = modelled(table, tmp_path, columns=ordinal, find_rules=False)[[*table]].astype(int)
    assert ((made.visits == 5) == (made.first_missed == 5)).all()
    assert (made.first_missed > made.visits).mean() < 0.01


@pytest.mark.parametrize("share", [0, 0.3, 0.7])
def test_the_share_that_was_recorded_in_whole_numbers_is_kept(tmp_path, share):
    rng = np.random.default_rng(0)
    exact, coarse = rng.gamma(4, 10, N), rng.random(N) < share
    recorded = np.where(coarse, exact.round(), exact.round(1))
    table = pd.DataFrame({"enzyme": recorded, "floored": np.maximum(recorded[::-1], 25.4)})
    made = modelled(table, tmp_path, columns={"floored": {"min": 25.4}}, find_rules=False)
    for x in (
        lambda t: t.enzyme % 1 == 0,
        lambda t: t.floored % 1 == 0,
        lambda t: t.floored == 25.4,
    ):
        assert x(made).mean() == pytest.approx(x(table).mean(), abs=0.04)
    assert made.floored.min() == 25.4
    assert made.enzyme.std() == pytest.approx(table.enzyme.std(), rel=0.04)


def test_whole_numbers_are_not_imposed_where_they_would_change_an_analysis(tmp_path):
    rng = np.random.default_rng(0)
    exact, level, coarse = rng.lognormal(2, 1.6, N), rng.normal(130, 12, N), rng.random(N) < 0.6
    table = pd.DataFrame({"crp": np.where(exact >= 10, exact.round(), exact.round(1))})
    for name, x in (("first", level), ("again", level + rng.normal(0, 0.4, N))):
        table[name] = np.where(coarse, x.round(), x.round(1))
    made = modelled(table, tmp_path, find_rules=False)
    assert (made.crp[made.crp < 9.5] % 1 == 0).mean() < 0.13
    drawn, real = ((x.again - x["first"]).std() for x in (made, table))
    assert drawn == pytest.approx(real, rel=0.05)
