"""Times to events are derived where they follow from other rows, and else keep their hazards."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import pybridge
from pybridge.base.errors import InputError
from pybridge.regression.likelihoods import Cox, maximize
from pybridge.trial.linked.simulated import simulated_trial
from pybridge.trial.linked.spec import Endpoint

DAY = np.timedelta64(1, "D")


def log_hazard_ratio(time, event, treated):
    ones = np.ones(len(time))
    likelihood = Cox(np.asarray(event, float), ones, np.asarray(time))
    return maximize(likelihood, np.column_stack([ones, treated]))[1]


def test_a_first_event_is_that_events_row(replayed):
    frames = {name: x for name, x in simulated_trial(200).items() if name not in ("adqs", "adlb")}
    skin = frames["adae"].query("AEBODSYS == 'SKIN'").groupby("USUBJID").AESEQ.first()
    times = frames["adtte"]
    times["SRCSEQ"] = times.USUBJID.map(skin).where(times.PARAMCD == "TTSKIN")
    result = replayed(frames)
    assert result.spec.tables["adtte"].endpoints["TTSKIN"] == Endpoint(
        "EOSDT - TRTSDT + 1", "ASTDT - TRTSDT + 1", "adae", "AEBODSYS == 'SKIN'"
    )
    rows = result.drawn["adtte"].query("PARAMCD == 'TTSKIN'").set_index("USUBJID")
    first = result.drawn["adae"].query("AEBODSYS == 'SKIN'").groupby("USUBJID").first()
    assert rows.index[rows.CNSR == 0].equals(first.index)
    assert rows.SRCSEQ.dropna().equals(first.AESEQ)
    assert rows.ADT.equals(first.ASTDT.combine_first(result.drawn["adsl"].EOSDT))
    real = result.real["adtte"].query("PARAMCD == 'TTSKIN'")
    expected = log_hazard_ratio(real.AVAL, 1 - real.CNSR, result.ours.arm > 0)
    found = log_hazard_ratio(rows.AVAL, 1 - rows.CNSR, result.theirs.arm > 0)
    assert found == pytest.approx(expected, abs=0.2)


def test_progression_agrees_with_death_and_with_the_reason_for_stopping(cancer):
    real, drawn = (
        tables["adtte"].pivot(index="USUBJID", columns="PARAMCD", values=["AVAL", "CNSR"])
        for tables in (cancer.real, cancer.drawn)
    )
    people = cancer.drawn["adsl"]
    assert (people.DTHDT.isna() == drawn.CNSR.OS).all()
    assert (drawn.AVAL.PFS <= drawn.AVAL.OS).all()
    assert (drawn.CNSR.PFS <= drawn.CNSR.OS).all()
    tied = [(x.AVAL.PFS == x.AVAL.OS).mean() for x in (real, drawn)]
    assert tied[1] == pytest.approx(tied[0], abs=0.04)
    months = (((people.TRTEDT - people.TRTSDT) / DAY + 1) / 30.4375).round(2)
    assert (months == drawn.AVAL.PFS)[people.DCTREAS == "PROGRESSION"].all()
    expected = log_hazard_ratio(real.AVAL.PFS, 1 - real.CNSR.PFS, cancer.ours.arm)
    found = log_hazard_ratio(drawn.AVAL.PFS, 1 - drawn.CNSR.PFS, cancer.theirs.arm)
    assert found == pytest.approx(expected, abs=0.07)


def test_an_unknown_column_in_an_endpoint_is_refused(replayed, oncology):
    def edit(spec):
        wrong = replace(spec.tables["adtte"], endpoints={"OS": Endpoint("EOSD - TRTSDT")})
        return replace(spec, tables=spec.tables | {"adtte": wrong})

    frames = oncology(60)
    with pytest.raises(InputError, match=r"no column 'EOSD'.*EOSDT"):
        replayed({name: frames[name] for name in ("adsl", "adtte")}, 1, edit)


def test_no_model_depends_on_an_extreme_time(replayed):
    def planted(time):
        rng = np.random.default_rng(0)
        people = pd.DataFrame({"id": range(80), "arm": ["a", "b"] * 40, "age": range(20, 100)})
        death = np.r_[time, rng.integers(50, 900, 79)]
        relapse = np.minimum(np.r_[time - 9, rng.integers(20, 1200, 79)], death)
        times = pd.concat(
            pd.DataFrame({"id": range(80), "endpoint": name, "time": x, "status": status})
            for name, x, status in [
                ("death", death, death % 2),
                ("relapse", relapse, relapse < death),
            ]
        ).astype({"status": int})
        return replayed({"people": people, "times": times}, 1).saved

    assert planted(3001) == planted(90001)


def test_start_stop_rows_tile_follow_up_and_keep_the_rate_ratio_and_the_frailty(replayed):
    rng, n = np.random.default_rng(0), 400
    arm, end = np.arange(n) % 2, rng.integers(200, 400, n)
    who = np.repeat(np.arange(n), rng.poisson(rng.gamma(1, 1, n) * end / 150 * np.exp(-arm)))
    rows = pd.DataFrame({"id": np.r_[who, :n], "stop": np.r_[rng.integers(1, end[who]), end]})
    rows = rows.drop_duplicates().sort_values(["id", "stop"], ignore_index=True)
    rows.insert(1, "start", rows.groupby("id").stop.shift(fill_value=0))
    rows["status"] = 1 * (rows.stop < end[rows.id])
    people = pd.DataFrame({"id": range(n), "arm": arm, "age": rng.integers(20, 80, n)})
    result = replayed({"people": people, "spells": rows})
    own = result.drawn["spells"].groupby("id")
    assert (result.drawn["spells"].start == own.stop.shift(fill_value=0)).all()
    assert (own.stop.last() == np.tile(end, 10)).all()
    assert (own.status.sum() == own.size() - 1).all()
    real = rows.groupby("id").status.sum().groupby(arm).agg(["mean", "std"])
    drawn = own.status.sum().groupby(np.tile(arm, 10)).agg(["mean", "std"])
    np.testing.assert_allclose(drawn["mean"], real["mean"], rtol=0.08)
    np.testing.assert_allclose(drawn["std"], real["std"], rtol=0.15)


def test_start_stop_rows_that_really_pass_the_stated_end_are_not_cut_there():
    rng, n = np.random.default_rng(0), 200
    days = rng.integers(200, 400, n)
    rows = pd.DataFrame({"id": np.r_[:n, :n], "stop": np.r_[rng.integers(1, days), days]})
    rows = rows.sort_values(["id", "stop"], ignore_index=True)
    rows["start"] = rows.groupby("id").stop.shift(fill_value=0)
    rows["status"] = 1 * (rows.start == 0)
    people = pd.DataFrame({"id": range(n), "arm": np.arange(n) % 2, "months": days // 30})
    spells = {"kind": "events", "start": "start", "end": "stop", "event": "status"}
    kinds = {"people": {"kind": "people", "end": "months"}, "spells": spells}
    spec = {"id": "id", "arm": "arm", "tables": kinds}
    drawn = pybridge.generate(
        pybridge.LinkedTrial({"people": people, "spells": rows}, spec), seed=1
    )
    assert drawn["spells"].groupby("id").stop.max().mean() == pytest.approx(days.mean(), rel=0.03)
    assert drawn["spells"].status.sum() == pytest.approx(n, rel=0.1)


def test_a_rare_parameter_is_not_named(replayed, oncology):
    frames = {name: x for name, x in oncology(90).items() if name in ("adsl", "adtte")}
    rare = frames["adtte"].iloc[:2].assign(PARAMCD="Aardvark")
    result = replayed(frames | {"adtte": pd.concat([frames["adtte"], rare])}, 1)
    assert "Aardvark" not in f"{result.spec} {result.saved}"


def test_a_time_from_a_later_date_ends_within_follow_up(replayed, oncology):
    adsl, rng = oncology(120)["adsl"], np.random.default_rng(0)
    days, day = (adsl.EOSDT - adsl.TRTSDT).dt.days, np.timedelta64(1, "D")
    response = (days * rng.random(120)).round()
    lasted = np.minimum(rng.integers(1, 200, 120), days - response)
    adtte = adsl[["USUBJID"]].assign(
        PARAMCD="DOR",
        STARTDT=adsl.TRTSDT + response * day,
        AVAL=lasted + 1,
        CNSR=1 * (response + lasted == days),
    )
    drawn = replayed({"adsl": adsl, "adtte": adtte}, 3).drawn
    rows = drawn["adtte"].merge(drawn["adsl"], on="USUBJID")
    assert (rows.AVAL >= 1).all()
    assert (rows.STARTDT + (rows.AVAL - 1) * day <= rows.EOSDT).all()


def test_scans_stop_at_a_modelled_time_of_progression(oncology):
    frames = {name: x for name, x in oncology(160).items() if name in ("adsl", "adtte")}
    adsl = frames["adsl"] = frames["adsl"].drop(columns=["TRTEDT", "DCTREAS"])
    months = frames["adtte"].query("PARAMCD == 'PFS'").AVAL.to_numpy()
    who, k = np.nonzero(42 * np.arange(17) <= months[:, None] * 30.4375)
    frames["adtr"] = (
        adsl[["USUBJID"]]
        .iloc[who]
        .assign(
            PARAMCD="SUMDIAM",
            AVISITN=k,
            ADT=adsl.TRTSDT.to_numpy()[who] + k * np.timedelta64(42, "D"),
            AVAL=np.random.default_rng(0).normal(60, 9, len(k)).round(),
        )
    )
    drawn = pybridge.fit(pybridge.init(frames).trial, seed=1).sample(400, seed=1)
    days = drawn["adtte"].query("PARAMCD == 'PFS'").set_index("USUBJID").AVAL * 30.4375
    gaps = days - 42 * drawn["adtr"].groupby("USUBJID").AVISITN.max()
    assert gaps.between(-2, 44).mean() > 0.75


def test_a_subgroups_time_stays_within_one_that_is_shorter_on_average():
    rng = np.random.default_rng(1)
    people = pd.DataFrame({"id": range(200), "arm": ["a", "b"] * 100})
    free = people[["id"]].assign(what="free", days=rng.exponential(200, 200).round() + 40, event=1)
    response = free[free.days > 250].assign(what="response", days=lambda x: x.days - 30)
    assert response.days.mean() > free.days.mean()
    times = {"kind": "times", "parameter": "what", "time": "days", "event": "event"}
    spec = {"id": "id", "arm": "arm", "tables": {"dm": {"kind": "people"}, "tte": times}}
    trial = pybridge.LinkedTrial({"dm": people, "tte": pd.concat([free, response])}, spec)
    drawn = pybridge.fit(trial, seed=1).sample(1000, seed=1)["tte"]
    drawn = drawn.pivot(index="id", columns="what", values="days").dropna()
    assert len(drawn) > 200
    assert (drawn.response <= drawn.free).all()
