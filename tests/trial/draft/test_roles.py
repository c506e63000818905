"""Which columns a draft takes for baseline, follow-up, cluster and outcome."""

import os
import pty
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pybridge
from pybridge import init
from pybridge.trial.draft.balance import _score_test


def table_of(layout, n=200, effect=0.0, seed=0):
    """Columns in this order. Those that start with "y" are shifted in one arm."""
    rng = np.random.default_rng(seed)
    arm = rng.permutation(n) % 2
    shifted = {x: rng.normal(50 + 10 * effect * arm * (x[0] == "y"), 10) for x in layout.split()}
    return pd.DataFrame(shifted).round(1).assign(arm=arm)


def test_the_balance_test_is_that_of_kruskal_and_wallis_or_of_pearson():
    rng = np.random.default_rng(1)
    x, arm, unit = rng.integers(4, size=90), rng.integers(3, size=90), np.arange(90)
    expected = stats.kruskal(*(x[arm == k] for k in range(3))).pvalue
    assert _score_test(stats.rankdata(x)[:, None], arm, unit) == pytest.approx(expected)
    pearson = stats.chi2_contingency(pd.crosstab(x, arm)).statistic
    assert _score_test(np.eye(4)[x], arm, unit) == pytest.approx(
        stats.chi2.sf(pearson * 89 / 90, 6)
    )


@pytest.mark.parametrize("n", [20, 400])
@pytest.mark.parametrize(
    "layout", ["age xa xb xc arm ya yb yc yd", "arm age xa xb base ya yb yc", "ya yb arm age sex"]
)
def test_outcomes_stay_out_of_baseline_even_with_no_effect(layout, n):
    for seed in range(5):
        spec = init(table_of(layout, n, seed=seed), "arm").spec
        assert "age" in spec.baseline
        assert not [name for name in spec.baseline if name[0] == "y"]


def test_a_column_that_differs_among_the_baseline_is_follow_up_and_keeps_its_effect():
    table = table_of("age xa xb yc xd xe xf arm last", effect=0.6)
    draft = init(table, "arm")
    assert "yc" in draft.spec.secondary
    drawn = pybridge.fit(draft.trial, seed=1).sample(20_000, seed=1)
    real, synthetic = (t.groupby("arm").yc.mean().diff().iloc[1] for t in (table, drawn))
    assert synthetic == pytest.approx(real, rel=0.25)


def test_a_cohort_keeps_its_confounders_at_baseline():
    table = table_of("arm age ya yb base xa_week4 xa_week8", 600, effect=0.6)
    spec = init(table.assign(age=table.age + 5 * table.arm), "arm").spec
    assert (spec.randomized, spec.baseline) == (False, ("age", "ya", "yb", "base"))


def test_names_that_sound_late_or_like_an_id_are_kept():
    table = table_of("age end_diastolic_volume cumulative_pack_years arm y", 400)
    table.insert(0, "practice_id", np.random.default_rng(1).integers(1, 37, 400))
    table.insert(1, "gp_id", np.random.default_rng(2).integers(101, 137, 400))
    spec = init(table, "arm").spec
    assert spec.baseline == tuple(table.columns[:5])
    assert spec.columns["practice_id"].type == spec.columns["gp_id"].type == "categorical"


@pytest.mark.parametrize("label", [int, "W{}".format])
def test_groups_that_fix_the_arm_are_clusters_but_a_dose_is_not(label):
    rng = np.random.default_rng(3)
    ward = rng.integers(16, size=320)
    table = table_of("arm age y", 320).assign(
        arm=ward % 2, dose=ward % 2 * 30 + rng.integers(3, size=320)
    )
    assert init(table, "arm").spec.cluster is None
    table.insert(0, "q", [label(k) for k in ward])
    table["age"] += rng.normal(0, 10, 16).round()[ward]  # which differs by arm, person by person
    spec = init(table, "arm").spec
    assert (spec.cluster, spec.randomized, spec.baseline) == ("q", True, ("age",))


def test_without_an_outcome_it_says_so_and_the_commands_still_work(run, tmp_path):
    data, out = tmp_path / "t.csv", tmp_path / "s.csv"
    table_of("age arm ya yb", 80, effect=1).to_csv(data, index=False)
    done = run("init", data, "--arm", "arm")
    assert "No outcome is set" in done.out
    assert "ya, yb" in done.out
    assert run("generate", data, "--out", out, "--seed", "1").code == 0
    assert run("evaluate", data, out, "--seed", "1").code == 0


def test_at_a_terminal_it_asks_for_the_outcome(tmp_path):
    table_of("age arm ya yb", 80).to_csv(tmp_path / "t.csv", index=False)
    user, terminal = pty.openpty()
    os.write(user, b"nonsense\n2\n")
    command = [sys.executable, "-m", "pybridge", "init", tmp_path / "t.csv", "--arm", "arm"]
    subprocess.run(command, stdin=terminal, stderr=terminal, check=True, timeout=120)
    assert b"2  yb" in os.read(user, 9999)
    os.close(user), os.close(terminal)
    assert tomllib.loads((tmp_path / "t.toml").read_text())["outcome"] == "yb"


NAMES = """age sex site base outcome time status event days y0 y1 y2 x_week4 x_week8 x_pre x_post
AVAL CNSR PARAMCD ANL01FL SAFFL os_days os_event gp_id visit a.b é 1 x@4 x"""


def random_table(rng):
    """Any mixture of names, types, gaps and restatements, wide or long."""
    people, visits = int(rng.choice([6, 15, 40, 90])), int(rng.choice([1, 1, 3]))
    n, person = people * visits, np.repeat(np.arange(people), visits)
    table = pd.DataFrame(
        {"id": person, "arm": np.array(["a", "b", "c"])[person % rng.integers(2, 4)]}
    )
    if visits > 1:
        table["week"] = np.tile(np.arange(visits) + rng.integers(2), people)
    for name in rng.choice(NAMES.split(), rng.integers(1, 9), replace=False):
        kinds = [
            rng.normal(50, 9, n).round(1),
            rng.integers(1, 400, n),
            rng.integers(2, size=n),
            rng.integers(1, 4, n),
            rng.choice(["Y", ""], n),
            rng.choice(["no", "yes", "rare"], n, p=[0.5, 0.48, 0.02]),
            np.datetime64("2021-01-01") + rng.integers(0, 400, n),
            np.full(n, rng.choice(["k", "", "7"])),
            person // 3 if rng.random() < 0.5 else person % 6,
            table.iloc[:, rng.integers(1, table.shape[1])].to_numpy(),
        ]
        cells = pd.Series(kinds[rng.integers(len(kinds))])
        if rng.random() < 0.5:
            cells = pd.Series(cells.to_numpy()[person * visits])
        table[name] = cells.mask(rng.random(n) < rng.choice([0, 0, 0.1, 0.9]))
    if rng.random() < 0.2:
        table["DTYPE"] = rng.choice(["", "LOCF"], n, p=[0.9, 0.1])
    return table.assign(z=rng.normal(size=n).round(2))[rng.permutation([*table, "z"])]


@pytest.mark.parametrize("seed", range(60))
def test_it_reads_its_own_draft_and_accounts_for_every_column(seed, tmp_path):
    table, path = random_table(np.random.default_rng(seed)), tmp_path / "t.csv"
    table.to_csv(path, index=False)
    draft = init(path, "arm", path.with_suffix(".toml"))
    assert draft.trial is not None, draft.headline()
    trial = pybridge.read_trial(path)
    assert trial.schema == draft.trial.schema
    assert sorted([*trial.to_frame(), *draft.left_out]) == sorted(table)
