import copy
import json

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import pybridge
from pybridge import InputError, counterfactual
from pybridge.study.sources.progression import simulate
from pybridge.table.spec import ColumnSpec
from pybridge.trial.origin import RowOrigin


@pytest.fixture(scope="module")
def newcomers():
    return simulate(400, 0.4, 7)


@pytest.fixture(scope="module")
def cohort(newcomers):
    return newcomers.table.query("day == 0").drop(columns=["arm", "day"])


def fvc(trial, model, **keys):
    return counterfactual(trial, model, times=[500], columns=["fvc"], seed=1, **keys)


def test_without_ids_a_row_is_numbered_by_its_place_in_the_users_table(trial, model):
    filtered = copy.copy(trial)
    filtered.ids, filtered.origin = None, RowOrigin(pd.RangeIndex(1200), np.arange(1, 1200, 2))
    assert fvc(filtered, model).to_frame().row.unique().tolist() == [*range(2, 1201, 2)]


def test_each_patient_in_each_arm_at_any_time(patients, trial, model):
    times = [0, 15, 123.5, 360, 400, 475, 500, 550, 600, 610]
    result = counterfactual(trial, model, times=times, seed=1)
    table = result.to_frame()
    rows = table.query("quantity == 'fvc'")
    truth = np.stack([patients.true_fvc(arm, times) for arm in (0, 1)], axis=1).ravel()
    errors = (rows.estimate - truth).groupby(rows.time).agg(lambda e: np.sqrt(np.mean(e**2)))
    assert errors.max() < 8 and errors[123.5] < 3.5
    assert (table.query("time == 0 or arm == 0").effect == 0).all()
    assert ((rows.lower < rows.estimate) & (rows.estimate < rows.upper)).all()
    items = table[table.quantity.str.startswith("item=")]
    assert np.allclose(items.groupby(["patient", "arm", "time"], observed=True).estimate.sum(), 1)
    real = patients.table.query("day == 360").dropna(subset="fvc")[["patient", "arm", "fvc"]]
    shown = rows.query("time == 360").dropna(subset="observed")[["patient", "arm", "observed"]]
    assert (real.to_numpy(float) == shown.to_numpy(float)).all()
    assert "real people" in repr(result) and "synthetic" not in repr(result).lower()
    assert "beyond the trial" in repr(result)


def test_a_cohort_is_predicted_from_baseline_whatever_else_it_has(trial, model, newcomers, cohort):
    result = fvc(trial, model, cohort=cohort)
    rows = result.to_frame().query("arm == 1")
    assert list(rows.patient) == list(cohort.patient) and "Poor" not in result.headline()
    assert np.corrcoef(rows.estimate, newcomers.true_fvc(1, [500])[:, 0])[0, 1] > 0.7
    followed = fvc(trial, model, cohort=newcomers.table)
    assert followed.to_frame().equals(result.to_frame())
    assert "follow-up is not used" in repr(followed)


def test_poor_overlap_is_reported_and_matching_mends_it(trial, model, cohort):
    older = cohort.assign(age=cohort.age + 12)
    plain, matched = (fvc(trial, model, cohort=older, match=match) for match in (False, True))
    assert "Poor overlap with the trial in 'age'" in plain.headline() and "--match" in repr(plain)
    before, after = (r.overlap.set_index("variable").difference["age"] for r in (plain, matched))
    assert before == pytest.approx(12 / 11, abs=0.2) and abs(after) < 0.1
    kept = older.set_index("patient").age[matched.to_frame().patient.unique()]
    assert 100 < len(kept) < 400 and kept.mean() < older.age.mean() - 3


def test_one_person_beyond_the_trial_is_poor_overlap(trial, model, cohort):
    headline = fvc(trial, model, cohort=cohort.head(1).assign(age=140)).headline()
    assert "1 person of" in headline and "Poor overlap with the trial in 'age'" in headline


def test_refits_give_the_effects_intervals(trial, model):
    result = fvc(trial, None, refits=3, network={"epochs": 2})
    mean, people = result.means().iloc[1], result.to_frame().query("arm == 1")
    assert mean.effect_lower < mean.effect < mean.effect_upper
    assert (people.effect_upper - people.effect).mean() > mean.effect_upper - mean.effect
    assert "effect_lower" not in fvc(trial, model).to_frame()


def test_bad_requests(trial, model, cohort):
    for keys, message in [
        ({"times": [-1]}, "from 0, the start, to 1000"),
        ({"times": [np.nan]}, "not a number"),
        ({"columns": ["fcv"]}, "no repeated column 'fcv'"),
        ({"match": True}, "outside cohort"),
        ({"refits": 1}, "Refits must be"),
        ({"times": np.linspace(0, 500, 5000)}, "the limit is"),
        ({"cohort": cohort.drop(columns="age")}, "no column 'age'"),
        ({"network": {"epochs": 3}}, "already trained"),
    ]:
        with pytest.raises(InputError, match=message):
            counterfactual(trial, model, **keys)
    with pytest.raises(InputError, match="fitted by cc_by_stage"):
        small = pybridge.Trial(cohort, arm="bulbar", baseline=["age"], visits=["fvc"])
        counterfactual(small, pybridge.fit(small, "cc_by_stage", baseline="chain"))
    with pytest.raises(InputError, match="other columns"):
        counterfactual(small, model)


def test_the_command(run, patients, trial, saved, cohort, tmp_path):
    import msgspec
    import tomli_w

    data, outside, out, page = (tmp_path / name for name in ("t.csv", "c.csv", "o.csv", "r.html"))
    patients.table.to_csv(data, index=False)
    cohort.to_csv(outside, index=False)
    data.with_suffix(".toml").write_text(tomli_w.dumps(msgspec.to_builtins(trial.spec)))
    common = ["counterfactual", data, "--model", saved, "--cohort", outside, "--seed", 1]
    done = run(*common, "--times", 500, "--column", "fvc", "--out", out, "--report", page, "--json")
    assert json.loads(done.out)["table"][1]["effect"] == pytest.approx(13.5, abs=3)
    assert len(pd.read_csv(out)) == 2 * len(cohort)
    for word in ("observed", "reconstructed", "counterfactual", "synthetic"):
        assert f">{word}</text>" in page.read_text()
    assert "is an input" in run(*common, "--out", outside).err
    assert run(*common, "--out", out, "--times", "soon").code == 2


@pytest.fixture(scope="module")
def late():
    """Everyone comes late. `y` rises by 10 a year, `pain` ends at 0, and `scan` is taken once."""
    rng, n = np.random.default_rng(0), 500
    person, visit = np.divmod(np.arange(3 * n), 3)
    year = visit + (visit > 0) * rng.uniform(0.05, 0.45, 3 * n).round(3)
    table = pd.DataFrame({"id": person, "arm": person % 2, "year": year})
    table = table.assign(
        y=rng.normal(rng.normal(0, 2, n)[person] + 10 * year, 0.5).round(2),
        pain=rng.normal(30 - (12 + 12 * table.arm) * year, 3).clip(0).round(1),
        scan=np.where(visit == 1, rng.normal(size=3 * n).round(2), np.nan),
    )
    spec = {"baseline": ["y", "pain"], "visits": ["y", "pain", "scan"]}
    trial = pybridge.Trial(
        table, id="id", arm="arm", long={"time": "year", "schedule": [0, 1, 2]}, **spec
    )
    return table, counterfactual(trial, seed=1, network={"epochs": 150, "width": 8})


def test_rows_count_at_their_actual_times(late):
    table, result = late
    means = result.means().query("quantity == 'y'")
    # Moved to the schedule, the visits would show 12.5 and 22.5.
    assert means.estimate.to_numpy() == pytest.approx(10 * means.time.to_numpy(), abs=1)
    seen = result.to_frame().query("quantity == 'y' and factual")
    assert np.allclose(seen[["observed_time", "observed"]], table[["year", "y"]])


def test_a_column_is_predicted_only_while_it_was_measured(late):
    result = late[1]
    assert {*result.to_frame().query("quantity == 'scan'").time} == {1}
    assert [*result.summary().query("quantity == 'scan'").time] == [1, 1]
    with pytest.raises(InputError, match="'scan' was measured at time 1 only"):
        counterfactual(result.trial, result.model, columns="scan", times=[2])


def test_an_effect_is_the_difference_of_estimates_at_a_floor_too(late):
    rows = late[1].to_frame().query("quantity == 'pain'")
    control, treated = (rows[rows.arm == arm] for arm in (0, 1))
    assert rows.lower.min() == 0
    assert np.allclose(treated.effect, treated.estimate.to_numpy() - control.estimate.to_numpy())


def test_a_model_of_other_types_or_another_control_is_refused(patients, trial, model):
    spec = trial.spec
    for change in ({"control": 1}, {"columns": {"item": ColumnSpec("continuous")}}):
        with pytest.raises(InputError, match="other columns, types"):
            counterfactual(pybridge.Trial(patients.table, replace(spec, **change)), model)


def test_columns_that_found_rules_bind_are_predicted_as_themselves_and_keep_the_rules():
    rng, people = np.random.default_rng(0), 200
    table = pd.DataFrame({"id": np.arange(3 * people) // 3, "week": np.tile([0, 4, 8], people)})
    table["arm"] = table.id % 2
    level = np.repeat(rng.normal(100, 25, people), 3) - 2 * table.arm * table.week
    table["low"] = (level + rng.normal(0, 3, len(table))).round()
    table["high"] = table.low + rng.exponential(25, len(table)).round()
    table["rate"] = rng.normal(-50, 5, len(table)).round()
    table["total"] = table.low + table.rate
    names = ["low", "high", "rate", "total"]
    trial = pybridge.Trial(
        table, id="id", arm="arm", baseline=names, visits=names, long={"time": "week"}
    )
    assert {"low <= high", "total = low + rate"} <= {
        note.message.removeprefix("found ") for note in trial.with_found_rules().notes
    }
    found = pybridge.counterfactual(trial, network={"epochs": 60}, seed=1)
    predicted = found.to_frame().query("factual").groupby("quantity", observed=True).estimate.mean()
    np.testing.assert_allclose(predicted[names], table[names].mean(), atol=4)
    drawn = found.model.sample(1000, seed=1)
    assert (drawn.low <= drawn.high).all()
    assert (drawn.total == drawn.low + drawn.rate).all()
