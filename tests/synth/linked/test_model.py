"""The whole model of linked tables and its replica, by analyses that share no code with them."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.base.documents import to_json
from pybridge.synth.linked.replica import choose_linked_targets
from pybridge.trial.linked.follow_up import follow_up
from pybridge.trial.linked.simulated import simulated_trial


@pytest.fixture(scope="module")
def real():
    return simulated_trial(300, seed=3)


@pytest.fixture(scope="module")
def model(real):
    return pybridge.fit(pybridge.init(real).trial, seed=1)


def ancova(rows, *covariates):
    """The active arms' effects on CHG, and their standard errors."""
    x = pd.get_dummies(rows[["TRTPN", *covariates]].astype({"TRTPN": "category"}), drop_first=True)
    x = np.column_stack([np.ones(len(rows)), x.to_numpy(float)])
    beta, squares, *_ = np.linalg.lstsq(x, rows.CHG.to_numpy(float))
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (len(x) - x.shape[1]))
    return beta[-2:], errors[-2:]


def primary(tables):
    rows = tables["adqs"]
    return ancova(rows[(rows.PARAMCD == "TOTAL") & (rows.AVISIT == "Week 24")], "BASE")


def log_rank(tables, dose):
    """The score statistic of one dose against placebo, for the first skin event."""
    rows = tables["adtte"].query("PARAMCD == 'TTSKIN' and TRTPN in [0, @dose]")
    time, active = rows.AVAL.to_numpy(float), (dose == rows.TRTPN).to_numpy(float)
    events = (rows.CNSR == 0).to_numpy(bool)
    at_risk = time >= time[events, None]
    share = at_risk @ active / at_risk.sum(axis=1)
    return (active[events] - share).sum() / np.sqrt(share @ (1 - share))


def rates(tables):
    having = tables["adae"].drop_duplicates(["USUBJID", "AEDECOD"])
    counts = pd.crosstab(having.AEDECOD.astype(str), having.TRTP.astype(str))
    return counts / tables["adsl"].TRT01P.astype(str).value_counts()


@pytest.mark.parametrize("seed", [1, 2])
def test_a_replica_has_the_real_results(real, model, seed):
    new = model.replica(seed=seed).tables
    (effects, errors), (found, own) = primary(real), primary(new)
    assert (np.abs(found - effects) < 0.25 * errors).all()
    assert own == pytest.approx(errors, rel=0.05)
    for dose in (50, 100):
        assert log_rank(new, dose) == pytest.approx(log_rank(real, dose), abs=0.25)
    commonest = rates(real).sum(axis=1).nlargest(10).index
    assert (rates(new).loc[commonest] - rates(real).loc[commonest]).abs().max(axis=None) < 0.03
    before, after = (
        x["adsl"].assign(done=lambda p: p.EOSSTT == "COMPLETED", men=lambda p: p.SEX == "M")
        for x in (real, new)
    )
    before, after = (x.groupby("TRT01PN")[["AGE", "done", "men"]] for x in (before, after))
    assert after.size().tolist() == before.size().tolist()
    assert (np.abs(after.mean().values - before.mean().values) < 0.5 * before.sem().values).all()


def test_a_new_trial_has_sampling_noise_about_the_real_effect(real, model):
    effects, errors = primary(real)
    found = np.array([primary(model.sample(seed=seed))[0] for seed in range(12)])
    assert (np.abs(found.mean(axis=0) - effects) < errors).all()
    assert (found.std(axis=0) > errors / 2).all()


@pytest.mark.parametrize("people", [1, 7, 1000])
@pytest.mark.parametrize("replica", [False, True])
def test_any_number_of_people(model, people, replica):
    new = model.sample(people, seed=1, replica=replica)
    assert len(new["adsl"]) == new["adsl"].USUBJID.nunique() == people
    assert all(table.USUBJID.isin(new["adsl"].USUBJID).all() for table in new.values())


def test_the_summary_counts_each_source_under_its_own_heading(model):
    counts = model.summary().set_index("table")
    assert list(counts.index) == list(model.fitted.spec.tables)
    for name, stated in model.fitted.spec.tables.items():
        places = stated.copied, stated.looked_up, stated.derived, stated.empty
        found = counts.loc[name, ["copied", "looked up", "derived", "empty"]]
        assert found.tolist() == list(map(len, places))


def test_a_saved_model_gives_the_same_replica(model, tmp_path):
    model.save(tmp_path / "model.json")
    again = pybridge.load_model(tmp_path / "model.json").replica(seed=5).tables
    for name, table in model.replica(seed=5).tables.items():
        pd.testing.assert_frame_equal(again[name], table)


def test_the_statistics_keep_to_their_limit_and_hide_small_counts_and_secrets():
    given = simulated_trial(90, adam=False)
    spec = pybridge.init(given).trial.spec

    def targets(secret, weight):
        patients = given["patients"].copy()
        patients.loc[0, ["site", "weight"]] = secret, weight
        tables = pybridge.LinkedTrial(given | {"patients": patients}, spec).tables
        return choose_linked_targets(tables, follow_up(tables, spec).length, spec)

    found = targets("Secret", 400.5)
    assert to_json(found) == to_json(targets("Sekret", 900.1))
    assert len(found.targets.statistics) == 90 // 4 * 3
    counts = {round(30 * x.value, 6) for x in found.targets.statistics if x.group == "common event"}
    assert 1.5 in counts
    assert not counts & {1, 2}


def test_an_analysis_that_differs_from_another_by_one_person_is_not_matched():
    people = pd.DataFrame({"id": range(40), "arm": ["a", "b"] * 20, "y": np.arange(40) % 11 * 1.5})
    people["kept"] = np.minimum(people.id, 5)
    analyses = [{"outcome": "y", "where": f"kept >= {k}"} for k in (0, 1, 5)]
    stated = {"kind": "people", "modelled": ["kept", "y"], "analyses": analyses}
    trial = pybridge.LinkedTrial(
        {"dm": people}, {"id": "id", "arm": "arm", "tables": {"dm": stated}}
    )
    found = choose_linked_targets(trial.tables, np.full(40, np.inf), trial.spec)
    assert [x.analysis.where for x in found.comparisons] == ["kept >= 0", "kept >= 5"]
