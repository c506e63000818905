"""The model of the person's row."""

import numpy as np
import pytest

from pybridge.base.documents import to_json
from pybridge.synth.linked.people import fit_people
from pybridge.trial.linked.follow_up import follow_up
from pybridge.trial.linked.simulated import DAY, simulated_trial
from pybridge.trial.linked.trial import LinkedTrial

ROW = {"kind": "people", "baseline": ["site", "age", "sex", "weight"], "start": "randomized"}


def patients(people=300):
    table = simulated_trial(people, adam=False)["patients"]
    early = np.random.default_rng(1).integers(0, 40, people) * (table.status != "Completed")
    return table.assign(
        last_dose=np.maximum(table.last_contact - early * DAY, table.randomized),
        died=table.last_contact.where(table.status == "Death"),
        reason=table.status.where(table.status != "Completed"),
    ).drop(columns="status")


def fitted(tables, **sections):
    trial = LinkedTrial(tables, {"id": "patient", "arm": "treatment", "tables": sections})
    times = follow_up(trial.tables, trial.spec)
    return trial, *fit_people(trial.tables, trial.people, trial.spec, times, seed=1)


def whole_row(table):
    stated = ROW | {"end": "last_contact", "modelled": ["last_dose", "died", "reason"]}
    return fitted({"patients": table}, patients=stated)


def drawn(model, people=4000):
    return model.draw(people, seed=1)


def test_dates_disposition_and_death_agree():
    trial, model, _ = whole_row(patients())
    real, new = trial.people, model.tables(drawn(model), trial.spec)["patients"]
    assert ((new.randomized <= new.last_dose) & (new.last_dose <= new.last_contact)).all()
    assert new.died.notna().equals(new.reason == "Death")
    assert (new.died == new.last_contact)[new.died.notna()].all()
    days, real_days = ((x.last_contact - x.randomized) / DAY for x in (new, real))
    assert days[new.reason.isna()].between(168, 171).mean() > 0.97
    assert (new.last_dose == new.last_contact)[new.reason.isna()].mean() > 0.97
    assert new.reason.isna().mean() == pytest.approx(real.reason.isna().mean(), abs=0.03)
    assert days[new.reason.notna()].mean() == pytest.approx(
        real_days[real.reason.notna()].mean(), abs=6
    )


def test_predictors_are_complete_and_the_control_is_first():
    trial, model, released = whole_row(patients())
    values = drawn(model, 200)
    people = model.tables(values, trial.spec)["patients"]
    new = model.lives(values, people, model.follow_up(values))
    real = model.lives(released, trial.people, follow_up(trial.tables, trial.spec))
    assert list(new.predictors) == list(real.predictors)
    assert {"age", "follow-up", "reason=Death"} <= set(new.predictors)
    assert np.isfinite(new.predictors).all(axis=None)
    assert [people.treatment[new.arm == k].unique().tolist() for k in range(3)] == [
        [label] for label in trial.arms
    ]


def test_planted_secrets_reach_neither_the_model_nor_the_predictors():
    def learned(weight, site, days):
        table = patients(120)
        table.loc[0, ["weight", "site"]] = weight, site
        longest = (table.last_contact - table.randomized).idxmax()
        table.loc[longest, ["last_contact", "last_dose"]] += days * DAY
        _, model, released = whole_row(table)
        return to_json(model), released.tobytes()

    assert learned(300.5, "Secret", 900) == learned(950.1, "Sekret", 4000)


def test_a_further_table_may_lack_people():
    table = patients()
    women = table.loc[table.sex == "F", ["patient"]]
    women["births"] = np.random.default_rng(0).poisson(2, len(women))
    tables = {"patients": table, "women": women}
    trial, model, _ = fitted(tables, patients=ROW, women={"kind": "people", "modelled": ["births"]})
    new = model.tables(drawn(model), trial.spec)
    assert new["women"].patient.tolist() == np.flatnonzero(new["patients"].sex == "F").tolist()
    assert new["women"].births.mean(skipna=False) == pytest.approx(women.births.mean(), abs=0.2)


def test_without_dates_of_its_own_follow_up_spans_the_visits():
    plain = simulated_trial(200, adam=False)
    tables = {"patients": plain["patients"][["patient", "treatment"]], "labs": plain["labs"]}
    labs = {"kind": "measures", "values": ["result"], "time": "date"}
    trial, model, _ = fitted(tables, patients={"kind": "people"}, labs=labs)
    dates = plain["labs"].groupby("patient").date
    real, new = follow_up(trial.tables, trial.spec), model.follow_up(drawn(model))
    assert real.length.tolist() == ((dates.max() - dates.min()) / DAY).tolist()
    assert new.length.mean() == pytest.approx(real.length.mean(), abs=4)
    assert real.start.min() < new.start.min() < new.start.max() < real.start.max()


def test_nobody_is_followed_past_the_data_cutoff():
    table, rng = patients(), np.random.default_rng(2)
    cutoff = table.randomized.max() + 100 * DAY
    death = table.randomized + np.ceil(rng.exponential(500, len(table))).astype(int) * DAY
    table["last_contact"] = death.clip(upper=cutoff)
    table["dead"] = np.where(death < cutoff, "yes", "no")
    stated = ROW | {"end": "last_contact", "modelled": ["dead"]}
    trial, model, _ = fitted({"patients": table}, patients=stated)
    new = model.tables(drawn(model), trial.spec)["patients"]
    assert new.last_contact.max() == cutoff
    assert (new.last_contact == cutoff)[new.dead == "no"].mean() > 0.9
    days, real_days = ((x.last_contact - x.randomized) / DAY for x in (new, table))
    assert days.mean() == pytest.approx(real_days.mean(), rel=0.05)
    assert whole_row(patients())[1].cutoff is None
