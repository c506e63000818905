"""Tables of events keep their rates, their timing and their links, and nobody's record."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import pybridge
from pybridge.base.errors import InputError
from pybridge.synth.linked.events import fit_events
from pybridge.synth.linked.events.terms import released_terms
from pybridge.table.spec import FileOptions
from pybridge.trial.linked.agreement import broken_links
from pybridge.trial.linked.derive.cells import Cells
from pybridge.trial.linked.draft.guess import draft_linked
from pybridge.trial.linked.folder import read_file
from pybridge.trial.linked.simulated import simulated_trial
from pybridge.trial.linked.spec import Link, as_linked_spec

DAY = np.timedelta64(1, "D")


def shares(table, column, lives):
    """By label and arm, the share of people who have it."""
    people = table.groupby([table[column].astype(str), lives.arm[table.USUBJID]]).USUBJID.nunique()
    return people.unstack(fill_value=0) / np.bincount(lives.arm)


def only(frames, *names):
    return {name: frames[name] for name in names}


@pytest.mark.parametrize("column", ["AEBODSYS", "AEDECOD"])
def test_each_arm_keeps_its_share_with_each_common_term(cancer, column):
    real = shares(cancer.real["adae"], column, cancer.ours)
    drawn = shares(cancer.drawn["adae"], column, cancer.theirs)
    assert (real - drawn)[real.mean(axis=1) > 0.1].abs().max(axis=None) < 0.045


def test_people_vary_in_their_number_of_events_as_they_did(cancer):
    real, drawn = (
        np.bincount(tables["adae"].USUBJID, minlength=len(tables["adsl"]))
        for tables in (cancer.real, cancer.drawn)
    )
    assert drawn.mean() == pytest.approx(real.mean(), rel=0.08)
    assert drawn.std() == pytest.approx(real.std(), rel=0.2)
    assert np.corrcoef(real, drawn.reshape(-1, len(real)).mean(axis=0))[0, 1] > 0.5  # time at risk


def test_the_draft_finds_the_true_links(cancer):
    stated = cancer.spec.tables["adae"]
    assert stated.until == "TRTEDT + 30"
    assert Link("DCTREAS == 'ADVERSE EVENT'") in stated.links
    assert Link("not is_missing(DTHDT)", "AEOUT", "FATAL", False, True, "DTHDT") in stated.links
    assert len(stated.links) == 3  # the third is that of grade 5
    assert cancer.spec.tables["admh"].links == ()


def test_events_belong_to_one_life(cancer):
    rows = cancer.drawn["adae"].merge(cancer.drawn["adsl"], on="USUBJID")
    assert (np.minimum(rows.TRTEDT + 30 * DAY, rows.EOSDT) >= rows.ASTDT).all()
    assert not ((rows.AENDT > rows.EOSDT) | (rows.AENDT < rows.ASTDT)).any()
    people = cancer.drawn["adsl"]
    assert people.USUBJID[people.DCTREAS == "ADVERSE EVENT"].isin(rows.USUBJID).all()
    fatal = rows[rows.AEOUT == "FATAL"]
    assert len(fatal) / 10 == pytest.approx((cancer.real["adae"].AEOUT == "FATAL").sum(), rel=0.25)
    assert (fatal.AENDT == fatal.DTHDT).all()
    assert (fatal.AENDT - fatal.ASTDT <= 3 * DAY).mean() > 0.9
    assert fatal.USUBJID.is_unique
    assert rows.index[rows.AETOXGR == 5].equals(fatal.index)
    assert rows.AENDT.isna().equals(rows.AEOUT == "ONGOING")


def test_broken_links_names_the_people_who_break_one(cancer):
    assert not any(len(rule.broken) for rule in broken_links(cancer.drawn, cancer.spec))
    people, rows = cancer.real["adsl"], cancer.real["adae"]
    stopped = people.USUBJID[people.DCTREAS == "ADVERSE EVENT"].iloc[0]
    alive = rows.USUBJID[people.DTHDT.isna().to_numpy()[rows.USUBJID]].iloc[-1]
    rows = rows[stopped != rows.USUBJID].assign(
        AEOUT=rows.AEOUT.mask(alive == rows.USUBJID, "FATAL")
    )
    found = broken_links(cancer.real | {"adae": rows}, cancer.spec)
    assert {x.rule: x.broken.tolist() for x in found if len(x.broken)} == {
        "someone with DCTREAS == 'ADVERSE EVENT' has a row": [stopped],
        "only someone with not is_missing(DTHDT) has a row with AEOUT == 'FATAL'": [alive],
    }


def test_dosing_records_keep_their_schedule(cancer):
    rows, people = cancer.drawn["adex"], cancer.drawn["adsl"]
    own = rows.groupby("USUBJID")
    assert own.ASTDT.min().equals(people.TRTSDT)
    assert own.AENDT.max().equals(people.TRTEDT)
    assert (own.ASTDT.diff().dropna() == 21 * DAY).all()
    assert ((rows.EXTRT == "DRUG") == cancer.theirs.arm[rows.USUBJID]).all()
    assert set(own.EXDOSE.diff().dropna()) == {0, -100}


def test_a_history_needs_no_dates(cancer):
    real = shares(cancer.real["admh"], "MHDECOD", cancer.ours)
    assert (real - shares(cancer.drawn["admh"], "MHDECOD", cancer.theirs)).abs().max(
        axis=None
    ) < 0.04


def test_terms_that_come_together_do_so_on_one_day(replayed, oncology):
    frames = only(oncology(), "adsl", "adae")
    rows = frames["adae"]
    rows = rows[rows.AEDECOD != "VOMITING"].drop_duplicates(["USUBJID", "AEDECOD"])
    frames["adae"] = pd.concat([rows, rows[rows.AEDECOD == "NAUSEA"].assign(AEDECOD="VOMITING")])
    drawn = replayed(frames).drawn["adae"]
    first = drawn.groupby(["USUBJID", "AEDECOD"], observed=True).ASTDT.min().unstack()
    both = first[["NAUSEA", "VOMITING"]].dropna()
    assert len(both) > 0.75 * first.NAUSEA.count()
    assert (both.NAUSEA == both.VOMITING).mean() > 0.15


def test_rare_terms_go_to_uncommon_ones_of_their_class():
    terms = (
        ["common"] * 30 + ["uncommon"] * 3 + ["a", "b", "c", "d", "e", "f"] + ["g", "h", "i", "j"]
    )
    classes = ["skin"] * 39 + ["eye"] * 3 + ["ear"]
    columns = [Cells.of(pd.Series(labels)) for labels in (classes, terms)]
    paths, codes, replaced = released_terms(columns, np.arange(43), 140)
    assert pd.Series([paths[k] for k in codes]).value_counts().to_dict() == {
        ("skin", "common"): 30,
        ("skin", "uncommon"): 6,  # under 5% of people
        ("skin", "OTHER skin"): 3,
        ("eye", "OTHER eye"): 4,
    }
    assert replaced.sum() == 10


def test_no_model_depends_on_an_outlier_or_a_rare_label(replayed):
    def planted(word, far):
        frames = only(simulated_trial(120, adam=False), "patients", "adverse_events")
        rows = frames["adverse_events"].drop(columns="description")
        rows["dose"] = np.random.default_rng(0).normal(50, 9, len(rows)).round()
        mine = rows[rows.patient == rows.patient[rows.resolved.notna()].iloc[0]].iloc[[0] * 5]
        odd = mine.assign(term=word, body_system=word, severity=word, dose=100 * far)
        odd["onset"] -= far * np.arange(100, 105) * DAY
        frames["adverse_events"] = pd.concat([rows, odd, mine.assign(term=word + "s")])
        result = replayed(frames, 1)
        assert "dose" in result.spec.tables["adverse_events"].modelled
        assert word not in f"{result.spec} {result.saved}"
        return result.saved

    assert planted("Aardvark", 5) == planted("Zebra", 40)


@pytest.mark.parametrize("rows", [0, 1, 4, 9, 25])
@pytest.mark.parametrize("blank", [[], ["AENDT"], ["ASTDT", "AENDT", "AEOUT"]])
def test_a_thin_table_is_drawn_or_left_empty(cancer, rows, blank):
    table = cancer.real["adae"].sample(rows, random_state=0).reset_index(drop=True)
    table = table.assign(**{name: table[name].mask(table.index >= 0) for name in blank})
    rng = np.random.default_rng(0)
    drawn = fit_events({"adae": table}, cancer.spec, "adae", cancer.ours, rng).draw(
        cancer.ours, rng
    )
    assert set(drawn) == set(table)
    common = table.groupby("AEDECOD", observed=True).USUBJID.nunique().loc[lambda n: n >= 3]
    assert all(term in common or term.startswith("OTHER") for term in drawn.AEDECOD)


def test_a_wrong_link_is_refused(replayed, oncology):
    tables = {"p": {"kind": "people"}, "e": {"kind": "events", "modelled": ["grade"]}}
    tables["e"]["links"] = [{"column": "grad", "value": 5}]
    with pytest.raises(InputError, match=r"'grad' is not `modelled`.*grade"):
        as_linked_spec({"id": "id", "arm": "arm", "tables": tables})

    def edit(spec):
        wrong = replace(spec.tables["adae"], links=(Link(None, "AEOUT", "FATAL", at="DTHD"),))
        return replace(spec, tables=spec.tables | {"adae": wrong})

    with pytest.raises(InputError, match="DTHD"):
        replayed(only(oncology(60), "adsl", "adae"), 1, edit)


@pytest.mark.parametrize("followed", [True, False])
def test_events_without_terms_keep_each_arms_count(replayed, followed):
    rng, n = np.random.default_rng(0), 300
    arm, days = np.arange(n) % 2, rng.integers(30, 365, n)
    who = np.repeat(np.arange(n), rng.poisson(rng.gamma(2, 0.5, n) * days / 100 * (1 + arm)))
    people = pd.DataFrame({"id": range(n), "arm": arm} | ({"days": days} if followed else {}))
    falls = pd.DataFrame({"id": who, "day": rng.integers(1, days[who] + 1)})
    drawn = replayed({"people": people, "falls": falls}).drawn["falls"]
    np.testing.assert_allclose(np.bincount(drawn.id % 2) / 10, np.bincount(arm[who]), rtol=0.1)
    assert (drawn.day <= (days[drawn.id % n] if followed else 365)).all()


def test_the_pilots_links_and_skin_events_are_found(trial_files):
    files = {
        name: trial_files.parent / "adam" / "pilot" / f"{name}.xpt"
        for name in ("adsl", "adae", "adtte")
    }
    trial = draft_linked({name: read_file(path, FileOptions()) for name, path in files.items()})[0]
    stopped, fatal = trial.spec.tables["adae"].links
    assert "adverse event" in stopped.person.lower()
    assert (fatal.only, fatal.at) == (True, "RFENDT")
    assert "DERMATOLOGIC EVENTS" in trial.spec.tables["adtte"].endpoints["TTDE"].where
    assert trial.spec.tables["adtte"].taken == {"SRCSEQ": "AESEQ"}
    assert not any(len(rule.broken) for rule in broken_links(trial.tables, trial.spec))


def test_a_whole_trial_with_several_tables_of_events_breaks_no_link(oncology):
    frames = oncology(120, 7)
    trial = draft_linked(frames)[0]
    drawn = pybridge.LinkedTrial(pybridge.fit(trial, seed=1).sample(600, seed=2), trial.spec)
    rules = broken_links(drawn.tables, trial.spec)
    assert {rule.table for rule in rules if rule.checked} == {"adae", "adex", "adtte"}
    assert [rule.rule for rule in rules if len(rule.broken)] == []


@pytest.mark.parametrize("people", [40, 90])
def test_years_of_onset_are_not_taken_for_days_of_follow_up(replayed, oncology, people):
    frames = only(oncology(people), "adsl", "admh")
    frames["admh"]["MHSTDTC"] = np.random.default_rng(0).integers(1990, 2019, len(frames["admh"]))
    assert replayed(frames, 1).drawn["admh"].MHSTDTC.astype(float).between(1985, 2022).all()
