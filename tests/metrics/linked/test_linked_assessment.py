"""Planted faults in a second sample of the simulated trial, which itself must pass."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import pybridge
from pybridge.base.documents import to_json
from pybridge.trial.linked.simulated import DAY, simulated_trial
from pybridge.trial.linked.spec import TableAnalysis

PEOPLE = 150


@cache
def real(adam=False):
    return pybridge.init(simulated_trial(PEOPLE, 0, adam)).trial


def second(adam=False, seed=1):
    return simulated_trial(PEOPLE, seed, adam)


def findings(result):
    both = result.verdict.fidelity.findings + result.verdict.disclosure.findings
    return {finding.kind: finding for finding in both}


def reassigned(table, ours, theirs):
    """The rows of the people of one trial, under the ids of another's."""
    return table.assign(patient=table.patient.map(dict(zip(ours, theirs, strict=True))))


@pytest.mark.parametrize("adam", [True, False])
def test_a_second_sample_passes(adam):
    result = pybridge.evaluate(real(adam), second(adam), holdout=second(adam, 2))
    assert not findings(result)
    assert result.verdict.state == "same_population"
    assert result.score("filled_columns") == 1
    assert 0.35 < result.score("holdout_share") < 0.65


def test_a_copy_gives_the_answers_and_gives_people_away():
    result = pybridge.evaluate(real(), simulated_trial(PEOPLE, 0, False), holdout=second())
    assert result.verdict.state == "same_answers"
    assert {"copies", "copied_tables", "ids"} <= set(findings(result))
    assert result.score("holdout_share") == 1
    assert result.score("copied_histories", "labs") == 1


def test_tables_that_were_generated_apart_disagree_on_the_arm():
    tables, other = second(True), second(True, 2)
    ids = dict(zip(other["adsl"].USUBJID, tables["adsl"].USUBJID, strict=True))
    tables["adlb"] = other["adlb"].assign(USUBJID=other["adlb"].USUBJID.map(ids))
    result = pybridge.evaluate(real(True), tables)
    arms = tables["adsl"].TRT01P != other["adsl"].TRT01P
    counts = result.rules().set_index("rule").synthetic
    assert counts["adlb.TRTP is the person's TRT01P"] == arms.sum()
    assert findings(result)["links"].flag == "serious"
    assert result.verdict.state == "differs"


def test_shuffled_ids_are_found_without_any_copied_column():
    tables = second()
    ids = tables["patients"].patient
    tables["adverse_events"] = reassigned(tables["adverse_events"], ids, np.roll(ids, 1))
    assert (
        "adverse_events.onset is not after"
        in findings(pybridge.evaluate(real(), tables))["links"].text
    )


def test_one_event_after_the_end_is_found():
    tables = second()
    events, people = tables["adverse_events"], tables["patients"].set_index("patient")
    events.loc[0, "onset"] = people.last_contact[events.patient[0]] + DAY
    events.loc[0, "resolved"] = pd.NaT
    rules = pybridge.evaluate(real(), tables).rules().set_index("rule")
    assert rules.synthetic["adverse_events.onset is not after the person's last_contact"] == 1


def test_lost_events_and_a_changed_course_are_found():
    tables = second()
    events, labs = tables["adverse_events"], tables["labs"]
    tables["adverse_events"] = events[events.body_system != "Skin"]
    labs.loc[(labs.test == "HGB") & (labs.week == 8), "result"] += 20
    found = findings(pybridge.evaluate(real(), tables))
    assert "Rash" in found["event_rates"].text
    assert "HGB at week 8" in found["distribution"].text


def test_one_real_history_and_one_real_extreme_are_found():
    ours, tables = simulated_trial(PEOPLE, 0, False), second()
    ours["labs"].loc[7, "result"] = 987.6
    row = tables["labs"].index[tables["labs"].test == ours["labs"].test[7]][-1]
    tables["labs"].loc[row, "result"] = 987.6
    scores, who = tables["questionnaire"], tables["patients"].patient[0]
    history = ours["questionnaire"].query("patient == patient[0]")
    moved = history.assign(patient=who, date=history.date - 400 * DAY)
    tables["questionnaire"] = pd.concat([scores[scores.patient != who], moved])
    found = findings(pybridge.evaluate(pybridge.LinkedTrial(ours, real().spec), tables))
    assert found["copied_tables"].columns == ("questionnaire",)
    assert f"labs.result of {ours['labs'].test[7]}" in found["extreme_values"].text


def test_real_free_text_is_found_even_in_rows_without_a_person():
    ours, tables = simulated_trial(PEOPLE, 0, False), second()
    hidden = ours["adverse_events"].assign(patient=-ours["adverse_events"].patient)
    tables["adverse_events"] = pd.concat([tables["adverse_events"], hidden])
    result = pybridge.evaluate(real(), tables)
    assert result.verdict.disclosure.flag == "serious"
    assert result.score("orphan_rows", "adverse_events") == len(hidden)


@pytest.mark.parametrize(("copied", "noise"), [(PEOPLE, 0), (15, 0), (PEOPLE, 0.3)])
def test_real_rows_in_the_peoples_table_alone_are_found(copied, noise):
    ours, tables = simulated_trial(PEOPLE, 0, False)["patients"], second()
    ours["weight"] += np.random.default_rng(0).normal(0, noise, PEOPLE).round(1)
    people = tables["patients"]
    tables["patients"] = pd.concat([ours.assign(patient=people.patient)[:copied], people[copied:]])
    found = findings(pybridge.evaluate(real(), tables))["copied_tables"]
    assert (found.flag, found.columns) == ("serious", ("patients",))


def screened(seed):
    """A trial whose first 20 people have no arm."""
    tables = second(seed=seed)
    tables["patients"].loc[:19, "treatment"] = None
    return tables


def test_a_second_sample_with_people_who_have_no_arm_passes():
    result = pybridge.evaluate(pybridge.LinkedTrial(screened(0), real().spec), screened(1))
    assert not result.verdict.disclosure.findings


@pytest.mark.parametrize("arm", [None, "Placebo"])
def test_copies_of_people_who_have_no_arm_are_found(arm):
    ours, tables = screened(0), second()
    theirs = ours["patients"].patient[:20]
    for name in ("patients", "labs"):
        rows = ours[name][ours[name].patient.isin(theirs)]
        rows = reassigned(rows, theirs, range(1, 21))
        rows = rows.assign(treatment=arm) if name == "patients" else rows
        tables[name] = pd.concat([tables[name], rows], ignore_index=True)
    result = pybridge.evaluate(pybridge.LinkedTrial(ours, real().spec), tables)
    assert set(findings(result)["copied_tables"].columns) == {"patients", "labs"}
    assert result.score("copied_histories", "labs") == pytest.approx(20 / (PEOPLE + 20))


def test_a_further_file_in_the_folder_is_found(tmp_path):
    notes = pd.DataFrame({"doctor": [f"Dr {k}x" for k in range(PEOPLE)]})
    pybridge.write_tables(second() | {"notes": notes}, tmp_path)
    (tmp_path / "result.json").write_text("{}")
    result = pybridge.evaluate(real(), tmp_path)
    assert findings(result)["unnamed_columns"].columns == ("notes.csv.doctor",)
    assert result.verdict.disclosure.flag == "serious"
    assert "result.json" in [note.column for note in result.notes]


def test_two_analyses_of_one_column_are_told_apart():
    spec, mild, tables = real().spec, "severity == 'MILD'", second()
    analyses = TableAnalysis("term"), TableAnalysis("term", mild)
    stated = {"adverse_events": replace(spec.tables["adverse_events"], analyses=analyses)}
    spec = replace(spec, tables=spec.tables | stated)
    result = pybridge.evaluate(pybridge.LinkedTrial(second(seed=0), spec), tables)
    people, events = (
        tables["patients"],
        tables["adverse_events"].query(f"term == 'Rash' and {mild}"),
    )
    shares = people.patient.isin(events.patient).groupby(people.treatment).mean()
    rates = result.event_rates().query("term == 'Rash' and where == @mild").set_index("arm")
    assert rates.synthetic.to_dict() == shares.to_dict()
    assert any(section.title == "Events" for section in result.page().sections)


def test_an_arm_of_one_has_shares_from_0_to_1():
    tables = second()
    tables["patients"]["treatment"] = ["High Dose", *["Placebo"] * (PEOPLE - 1)]
    scores = pybridge.evaluate(real(), tables).to_frame().query("metric == 'event_share'")
    assert set(scores.value[scores.variable.str.endswith("High Dose")]) <= {0, 1}


def test_a_broken_folder_is_scored():
    tables = second()
    del tables["endpoints"]
    tables["patients"] = pd.concat([tables["patients"], tables["patients"][:2]])
    tables["labs"] = tables["labs"].drop(columns="date").assign(result="high")
    tables["questionnaire"] = tables["questionnaire"].assign(score=np.nan)
    tables["adverse_events"] = tables["adverse_events"][:0]
    tables["patients"]["age"] *= 1e200
    tables["notes"] = pd.DataFrame({"doctor": [f"Dr {k}x" for k in range(PEOPLE)]})
    result = pybridge.evaluate(real(), tables)
    found = findings(result)
    assert set(found["layout"].columns) == {"endpoints", "labs.date", "labs.result", "patients.age"}
    assert result.score("repeated_keys", "patients") == 2
    assert "questionnaire.score" in found["unfilled"].columns
    assert found["unnamed_columns"].columns == ("notes.doctor",)
    assert "Keys are broken" in result._page.html()


def test_the_page_and_the_json_show_no_rare_label_extreme_or_id():
    tables = simulated_trial(PEOPLE, 0, False)
    tables["labs"].loc[7, "result"] = 98765.4
    tables["labs"].loc[8, "test"] = "Zebrase"
    tables["adverse_events"].loc[0, ["body_system", "term"]] = "Zebra system", "Zebra bite"
    tables["patients"].loc[0, ["site", "status"]] = "Zebra town", "Zebra attack"
    result = pybridge.evaluate(pybridge.LinkedTrial(tables, real().spec), tables)
    shown = result._page.html() + json.dumps(json.loads(to_json(result.to_dict()))) + repr(result)
    for secret in ("Zebra", "98765.", "98,765", "noted by"):
        assert secret not in shown
    counts = result.event_rates().real * PEOPLE / 3
    assert not counts.between(0.5, 2.5).any() and counts.isna().any()


def test_event_rates_are_shares_of_people():
    tables = second()
    rates = pybridge.evaluate(real(), tables).event_rates().set_index(["term", "arm"])
    people, events = tables["patients"], tables["adverse_events"]
    rash = people.patient.isin(events.patient[events.term == "Rash"])
    assert rates.synthetic["Rash"].to_dict() == rash.groupby(people.treatment).mean().to_dict()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: {"labs": t["labs"]}, {}, "no table 'patients'"),
        (lambda t: t | {"patients": t["patients"].drop(columns="treatment")}, {}, "Scores need 6"),
        (lambda t: t["patients"], {}, "a dict of DataFrames"),
        (lambda t: t, {"holdout": {"patients": second(seed=2)["patients"]}}, "'labs'.* cannot be"),
        (lambda t: t, {"outcome": "score"}, "do not take 'outcome'"),
    ],
)
def test_what_cannot_be_scored_is_refused(change, options, message):
    with pytest.raises(pybridge.InputError, match=message):
        pybridge.evaluate(real(), change(second()), **options)
