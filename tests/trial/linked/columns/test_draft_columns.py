"""Drafted rules give back tables that were derived by other means, and none holds by chance."""

import os
from pathlib import Path

import numpy as np
import pytest

from pybridge.base.documents import to_json
from pybridge.table.spec import FileOptions
from pybridge.trial.linked.derive import Derivations, source_tables
from pybridge.trial.linked.draft.guess import draft_linked
from pybridge.trial.linked.folder import read_file, table_files
from pybridge.trial.linked.simulated import simulated_trial


def round_trip(trial):
    derivations = Derivations.learn(trial.tables, trial.spec)
    return derivations.complete(source_tables(trial.tables, trial.spec), trial.spec)


def unequal(real, again):
    """Per column, the share of cells that differ."""
    assert list(real) == list(again) and len(real) == len(again)
    shares = {}
    for name, cells in real.items():
        if cells.dtype == float:
            same = np.isclose(cells, again[name], atol=1e-9, equal_nan=True)
        else:
            same = (cells.astype(object) == again[name].astype(object)) | (
                cells.isna() & again[name].isna()
            )
        if not same.all():
            shares[name] = 1 - same.mean()
    return shares


def rules(stated):
    return {*stated.copied, *stated.looked_up, *stated.derived}


@pytest.mark.parametrize("seed", [2, 3])
def test_an_oncology_trial_comes_back_from_its_few_source_columns(oncology, seed):
    trial, why = draft_linked(oncology(150, seed))
    again, tables = round_trip(trial), trial.spec.tables
    differing = {name: set(unequal(real, again[name])) for name, real in trial.tables.items()}
    # A birth is known to the year, a verbatim term is withheld, and so is a rare term's code.
    expected = {"adsl": {"BRTHDT"}, "adae": {"AETERM", "AEPTCD"}}
    assert {name: x for name, x in differing.items() if x} == expected
    modelled = {name: set(stated.modelled) for name, stated in tables.items() if stated.modelled}
    assert modelled == {"adsl": {"TRTEDT", "DCTREAS"}, "adae": {"AETOXGR", "AESER"}}
    assert [len(tables[name].added) for name in ("adlb", "adqs", "adex")] == [2, 1, 0]
    assert list(why) == ["adae.AETERM"]
    people = again["adsl"]
    assert ((people.TRTSDT - people.BRTHDT).dt.days // 365.25 == people.AGE).all()


def test_rules_found_in_one_trial_hold_in_another(oncology):
    trial, _ = draft_linked(oncology(150, 4))
    other = type(trial)(oncology(150, 5), trial.spec)
    broken = Derivations.learn(trial.tables, trial.spec).broken(other.tables, trial.spec)
    shares = {(name, x): rows.mean() for name in broken for x, rows in broken[name].items()}
    assert len(shares) > 50
    assert {key for key, share in shares.items() if share > 0.01} == {("adsl", "BRTHDT")}


@pytest.mark.parametrize("adam", [True, False])
def test_the_simulated_trial_comes_back(adam):
    trial, _ = draft_linked(simulated_trial(120, 1, adam))
    again = round_trip(trial)
    for name, real in trial.tables.items():
        if trial.spec.tables[name].kind != "times":
            assert set(unequal(real, again[name])) == set(trial.spec.tables[name].empty)


def test_of_columns_that_give_each_other_one_is_drawn():
    tables = simulated_trial(120, adam=False)
    people = tables["patients"].assign(
        age_years=lambda x: x.age, age_plus=lambda x: x.age + x.weight
    )
    wide = tables["labs"].pivot(index=["patient", "week"], columns="test", values="result")
    wide = wide.assign(SGPT=wide.ALT, RATIO=(wide.AST / wide.ALT + 1e-9).round(2)).reset_index()
    trial, _ = draft_linked({"patients": people, "labs": wide})
    assert trial.spec.tables["labs"].values == ("ALT", "AST", "CREAT", "HGB")
    assert len(trial.spec.tables["patients"].derived) == 2
    assert not any(unequal(trial.tables[name], made) for name, made in round_trip(trial).items())


def test_a_label_is_preferred_to_a_threshold_that_holds_by_luck():
    tables = simulated_trial(150, 0)
    people = tables["adsl"]
    days = people.groupby("EOSSTT").TRTDURD
    assert days.min()["COMPLETED"] > days.max()["DISCONTINUED"]
    assert draft_linked({"adsl": people})[0].spec.tables["adsl"].looked_up["EOSSTT"] == ("DCSREAS",)


def test_a_rule_with_a_few_slips_is_still_the_rule():
    tables = simulated_trial(120)
    tables["adlb"].loc[[11, 500, 900], ["CHG", "ADY", "ANRIND"]] = [77.7, 999, "LOW"]
    trial, _ = draft_linked(tables)
    broken = Derivations.learn(trial.tables, trial.spec).broken(trial.tables, trial.spec)["adlb"]
    for column in ("CHG", "ADY", "ANRIND"):
        assert np.flatnonzero(broken[column]).tolist() == [11, 500, 900]


@pytest.mark.parametrize("people", [20, 60, 300])
@pytest.mark.parametrize("seed", range(2))
def test_no_rule_is_found_in_noise(people, seed):
    rng = np.random.default_rng(seed)
    tables, noise = simulated_trial(people, seed), {}
    for name in ("adsl", "adae", "adlb"):
        n = len(tables[name])
        noise[name] = {
            **{f"F{k}": rng.choice(["Y", None], n, p=[p, 1 - p]) for k, p in enumerate([0.5, 0.2])},
            "RARE": np.where(rng.permutation(n) < 4, "Y", "N"),
            "GROUP": rng.choice(list("abc"), n),
            "SCORE": rng.integers(0, 5, n),
            "LEVEL": rng.normal(50, 10, n).round(1),
        }
        noise[name] = {f"{name[2:].upper()}{x}": cells for x, cells in noise[name].items()}
        tables[name] = tables[name].assign(**noise[name])
    trial, _ = draft_linked(tables)
    for name, columns in noise.items():
        stated = trial.spec.tables[name]
        assert not {x for x in rules(stated) & set(columns) if stated.looked_up.get(x) != ()}


def test_neither_spec_nor_lookups_hold_what_two_people_have(oncology):
    tables = oncology(150, 2)
    two = tables["adsl"].USUBJID[:2]
    tables["adsl"].loc[:1, ["COUNTRY", "REGION"]] = ["Tuvalu", "Polynesia"]
    theirs = tables["adlb"].USUBJID.isin(two) & (tables["adlb"].PARAMCD == "ALT")
    tables["adlb"].loc[theirs, ["PARAMCD", "ANRLO", "ANRHI"]] = ["Tellurium", 4321, 8765]
    trial, _ = draft_linked(tables)
    assert theirs.sum() > 6 and "ANRLO" in trial.spec.tables["adlb"].looked_up
    text = str(to_json(trial.spec)) + str(to_json(Derivations.learn(trial.tables, trial.spec)))
    assert "FRA" in text
    assert not [x for x in ("Tuvalu", "Polynesia", "Tellurium", "4321", "8765") if x in text]


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_tables_with_hardly_any_rows_get_a_place_for_every_column(rows):
    tables = {name: x if name == "adsl" else x[:rows] for name, x in simulated_trial(30).items()}
    trial, _ = draft_linked(tables)
    again = round_trip(trial)
    for name, stated in trial.spec.tables.items():
        placed = {*stated.named, *trial.spec.ids, trial.spec.arm}
        assert set(trial.tables[name]) <= placed and len(set(stated.named)) == len(stated.named)
        assert again[name].shape == trial.tables[name].shape


def test_the_pilot_comes_back():
    if not (root := os.environ.get("PYBRIDGE_TEST_DATA")):
        pytest.skip("PYBRIDGE_TEST_DATA is not set")
    files = table_files(Path(root) / "adam" / "pilot")
    trial, _ = draft_linked({name: read_file(path, FileOptions()) for name, path in files.items()})
    again = round_trip(trial)
    for name, real in trial.tables.items():
        assert not real[list(trial.spec.tables[name].empty)].notna().any(axis=None)
    # Rows are numbered afresh, and a rare visit's name and a rare race's code are withheld.
    assert set(unequal(trial.tables["advs"], again["advs"])) <= {"VSSEQ", "VISIT", "RACEN"}
    for name, outcome in (("adqsadas", ["CHG", "BASE"]), ("adqscibc", ["AVAL"])):
        where = "AVISITN == 24 and ANL01FL == 'Y' and EFFFL == 'Y'"
        columns = ["USUBJID", "PARAMCD", "TRTPN", *outcome]
        real, made = (x[name].query(where)[columns] for x in (trial.tables, again))
        assert not unequal(*(x.reset_index(drop=True) for x in (real, made)))
    real, made = trial.tables["adae"], again["adae"]
    flags = [x for x in real if x.endswith("FL")]
    assert set(unequal(real[flags], made[flags])) <= {"AOCC01FL"}
    # Whether a rare term is in the skin query is withheld, and with it the first such event.
    rare = real.groupby("AEDECOD", observed=True).USUBJID.transform("nunique") < 3
    others = ~real.USUBJID.isin(real.USUBJID[rare])
    assert others.sum() > 100 and not unequal(real[others][flags], made[others][flags])
