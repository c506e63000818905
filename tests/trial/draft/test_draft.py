"""`pybridge init`."""

import json
import tomllib

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from pybridge import Trial, generate, read_trial
from pybridge.api.init import init

BASELINE = ("site", "age", "older", "weight", "smoker", "score_baseline")


@pytest.fixture
def wide():
    rng = np.random.default_rng(5)
    age, score = rng.integers(40, 80, 80), rng.normal(20, 5, (3, 80)).round(1)
    return pd.DataFrame(
        {
            "patient_id": np.arange(80) + 500,
            "name": [f"Person {k}" for k in range(80)],
            "study": "X1",
            "group": ["Active", "Placebo"] * 40,
            "group_n": [1, 0] * 40,
            "site": rng.choice([101, 102, 999], 80),
            "age": age,
            "older": np.where(age > 60, "yes", "no"),
            "weight": np.r_[999, rng.normal(75, 9, 79).round(1)],
            "smoker": rng.choice(["Y", ""], 80),
            "score_week12": [".", *score[2, 1:]],
            "score_week4": score[1],
            "score_baseline": score[0],
        }
    )


def test_a_wide_table(wide):
    draft = init(wide, "group")
    spec = draft.spec
    assert (spec.id, spec.control, spec.missing_codes) == ("patient_id", "Placebo", (".",))
    assert spec.baseline == BASELINE
    assert (spec.visits, spec.outcome) == (("score_week4",), "score_week12")
    assert draft.left_out == {"name": "an identifier or free text"}
    assert (spec.constants, spec.secondary) == (("study",), ("group_n",))
    assert "group" in spec.derived["group_n"]
    assert dict(zip(draft.trial.schema.names, draft.trial.missing.sum(axis=0), strict=True)) == {
        **dict.fromkeys(draft.trial.schema.names, 0),
        "weight": 1,
        "score_week12": 1,
    }
    assert draft.trial.schema.variables[0].levels == (101, 102, 999)


def test_a_long_adam_table():
    rng = np.random.default_rng(6)
    person, visit = np.repeat(np.arange(40), 3), np.tile([0, 1, 2], 40)
    frame = pd.DataFrame(
        {
            "USUBJID": [f"01-{k}" for k in person],
            "TRTP": person % 2,
            "PARAMCD": "SBP",
            "AVISIT": np.array(["Week 2", "Week 10", "Month 6"])[visit],
            "ADY": np.array([14, 70, 180])[visit] + rng.integers(-3, 4, 120),
            "BASE": rng.normal(140, 9, 40).round()[person],
            "drinks_per_week": rng.integers(0, 30, 120),
            "AVAL": rng.normal(135, 9, 120).round(),
            "DTYPE": np.where((visit == 2) & (person < 10), "LOCF", ""),
        }
    ).assign(CHG=lambda f: f["AVAL"] - f["BASE"])
    draft = init(pd.concat([frame, frame[:30].assign(PARAMCD="DBP")]), "TRTP")
    spec = draft.spec
    assert spec.filter == {"PARAMCD": "SBP", "DTYPE": ""}
    assert spec.long.schedule == ("Week 2", "Week 10", "Month 6")
    assert (spec.visits, spec.outcome) == (("ADY", "drinks_per_week", "AVAL", "CHG"), "AVAL")
    assert draft.trial.missing[:, -1].sum() == 10
    assert (spec.derived, spec.constants) == ({"CHG": "AVAL - BASE"}, ("PARAMCD", "DTYPE"))


def test_rows_that_repeat_a_person_are_never_passed_off_as_people(wide):
    draft = init(pd.concat([wide, wide[:3]], ignore_index=True), "group")
    assert draft.trial is None
    assert "duplicate id" in draft.headline()


def test_no_identifier_is_modelled_whatever_its_type_or_its_place_in_the_id(wide):
    rng = np.random.default_rng(7)
    wide = wide.assign(X=np.arange(80) + 1, home_phone=rng.integers(10**9, 10**10, 80))
    draft = init(wide, "group", id=["patient_id", "site"])
    assert draft.spec.baseline == BASELINE


def test_people_without_an_arm_may_share_an_id(wide):
    wide.loc[:1, ["patient_id", "group"]] = [0, None]
    assert len(Trial(wide, id="patient_id", arm="group", baseline=["age"])) == 78


def test_codes_for_no_answer_and_no_arm_are_missing(wide, tmp_path):
    wide = wide.assign(drinks=np.resize([0, 2, 5, 88, 14], 80), grade=np.resize([1, 2, 3, -99], 80))
    wide["grade"], wide.loc[:2, "group"] = np.sort(wide.grade), "Screen Failure"
    labels = {"drinks": {0: "never", 88: "Refused"}}
    columns = ["group", "age", "drinks", "grade"]
    pyreadstat.write_dta(wide[columns], tmp_path / "t.dta", variable_value_labels=labels)
    table = init(tmp_path / "t.dta", "group").trial.to_frame()
    assert (len(table), table.drinks.max(), table.grade.min()) == (77, 14, 1)


def test_an_id_of_any_name_is_found_and_baseline_is_never_a_follow_up_visit(wide):
    visits = {"Screening": "age", "Baseline": "score_baseline", "Week 4": "score_week4"}
    rows = [
        wide[["group"]].assign(child=wide.patient_id, visit=visit, y=wide[column])
        for visit, column in visits.items()
    ]
    trial = init(pd.concat(rows), "group").trial
    assert (len(trial), trial.schema.names) == (80, ["y@Baseline", "group", "y@Week 4"])


def test_users_text_stays_text_in_the_spec(wide):
    name = 'a"b\n[long] # \\'
    wide = wide.rename(columns={"age": name, "study": f"{name}\nx = 1"})
    draft = init(wide.replace("Active", "A\nrandomized = false"), "group")
    content = tomllib.loads(draft.text)
    assert name in content["baseline"]
    assert not {"long", "x", "randomized"} & set(content)


def test_the_command(wide, tmp_path, run):
    data, spec = tmp_path / "t.csv", tmp_path / "t.toml"
    wide.to_csv(data, index=False)
    done = run("init", data, "--arm", "GROUP", "--outcome", "score_week4", "--json")
    assert json.loads(done.out)["spec"]["outcome"] == "score_week4"
    assert len(read_trial(data)) == 80

    spec.write_text("# my corrections")
    for arguments, cause in (
        (["--arm", "group"], "--force"),
        (["--arm", "grup", "--force"], "Did you mean 'group'"),
        (["--arm", "group", "--out", data, "--force"], "is an input"),
    ):
        refused = run("init", data, *arguments)
        assert (refused.code, cause in refused.err) == (2, True)
    assert spec.read_text() == "# my corrections"
    assert run("init", data, "--arm", "group", "--force").code == 0
    assert "# guess:" in spec.read_text()


def test_stacked_endpoints_are_filtered_and_observation_is_the_control():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(60), "rx": ["Lev", "Lev+5FU", "Obs"] * 20})
    people["age"] = rng.integers(30, 80, 60)
    table = people.merge(pd.DataFrame({"etype": [2, 1]}), how="cross")
    table = table.assign(time=rng.integers(9, 999, 120), status=rng.integers(2, size=120))
    draft = init(table, "rx")
    assert (draft.spec.filter, draft.spec.control, len(draft.trial)) == ({"etype": 2}, "Obs", 60)
    assert (draft.spec.baseline, draft.spec.constants) == (("age",), ("etype",))


def test_a_follow_up_time_is_never_a_baseline_column(wide):
    spec = init(wide.assign(futime=np.arange(80) * 37 % 61), "group").spec
    assert "futime" in spec.secondary


@pytest.mark.parametrize(
    ("column", "visits"),
    [
        ("Event Name", ["Baseline (Arm 1: All)", "Week 4 (Arm 1: All)", "Week 12 (Arm 1: All)"]),
        ("Event Name", ["Baseline", "Discharge", "End of study"]),
        ("Momento", ["Semana 0", "Semana 4", "Semana 12"]),
    ],
)
def test_a_label_export_has_its_visit_found(column, visits):
    rng = np.random.default_rng(8)
    table = pd.DataFrame({"Record ID": np.repeat(np.arange(40), 3), column: visits * 40})
    table["Repeat Instrument"], table["Group"] = "", ["A", "", "", "B", "", ""] * 20
    table["Pain"] = rng.normal(50, 9, 120).round(1)
    table["Signs (choice=Cough)"] = rng.choice(["Checked", "Unchecked"], 120)
    events = table[1:30:3].assign(**{"Repeat Instrument": "Adverse events", "Pain": np.nan})
    draft = init(pd.concat([table, events], ignore_index=True), "Group")
    assert (draft.spec.long.visit, draft.spec.long.schedule) == (column, tuple(visits))
    assert (draft.spec.outcome, len(draft.trial)) == ("Pain", 40)


@pytest.mark.parametrize("cell", ["see the notes", "#DIV/0!", "Inf"])
def test_a_column_is_kept_without_a_cell_that_cannot_be_read(wide, cell, tmp_path):
    wide.assign(score_week4=[cell, *wide.score_week4[1:]]).to_csv(tmp_path / "t.csv", index=False)
    draft = init(tmp_path / "t.csv", "group")
    np.testing.assert_array_equal(
        draft.trial.to_frame().score_week4, [np.nan, *wide.score_week4[1:]]
    )
    assert cell not in draft.text


@pytest.mark.parametrize("zeros", [["0.0", "-0.0"], ["0.0", "0.00"]])
def test_a_scale_whose_zero_is_written_in_two_ways_is_read(tmp_path, zeros):
    rows = (f"{k % 2},{[*zeros, '1.0', '2.0', '3.0'][k % 5]}\n" for k in range(100))
    (tmp_path / "t.csv").write_text("arm,rating\n" + "".join(rows))
    variables = init(tmp_path / "t.csv", "arm").trial.schema.variables
    assert variables[-1].levels == (0, 1, 2, 3)


@pytest.mark.filterwarnings("error")
def test_a_rule_with_slips_is_kept_without_a_warning():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 30, (300, 2)), columns=["left", "right"])
    table = table.assign(total=table.left + table.right, arm=["drug", "placebo"] * 150)
    table.loc[5, "total"] += 9
    draft = init(table, "arm")
    assert "#   total = left + right: 1 real row breaks it" in draft.text
    synthetic = generate(Trial(table, tomllib.loads(draft.text)), seed=1)
    assert (synthetic.total == synthetic.left + synthetic.right).all()


@pytest.mark.parametrize(
    ("other", "line"),
    [
        ("sugar", 'control = "licorice"  # guess: merely the first of the arms licorice, sugar'),
        ("placebo", 'control = "placebo"  # guess: by its name, among the arms licorice, placebo'),
    ],
)
def test_the_draft_says_what_its_control_rests_on(other, line):
    ages = np.random.default_rng(1).integers(40, 80, 40)
    frame = pd.DataFrame({"arm": ["licorice", other] * 20, "age": ages})
    assert line in init(frame, "arm").text
