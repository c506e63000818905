"""Simulated trials in the shapes that common systems export, from `init` to a report."""

import numpy as np
import pandas as pd
import pytest

import pybridge

N = 120


def _course(rng, arm, visits, mean=20, sd=5):
    """Each person's values by visit, with an effect after the first, and who is still there."""
    values = mean + rng.normal(0, sd, (N, 1)) + rng.normal(0, sd / 2, (N, visits))
    values[:, 1:] -= sd * arm[:, None] / 2
    there = np.cumprod(rng.random((N, visits)) > np.r_[0, [0.1] * (visits - 1)], axis=1) > 0
    return values, there


def redcap(rng):
    """A row per event. The arm and the demographics are on the first row only."""
    arm, person, visit = np.arange(N) % 2, np.repeat(np.arange(N), 4), np.tile(np.arange(4), N)
    values, there = _course(rng, arm, 4, 14, 4)
    events = np.array(["baseline_arm_1", "week_4_arm_1", "week_12_arm_1", "month_6_arm_1"])
    days = rng.integers(0, 400, N)[person] + np.array([0, 28, 84, 182])[visit]
    once = {
        "full_name": [f"Name {k}" for k in range(N)],
        "mrn": rng.choice(10**7, N, replace=False),
        "age": rng.integers(18, 70, N),
        "sex": rng.integers(1, 3, N),
        "comorbid___1": rng.integers(0, 2, N),
        "comorbid___2": rng.integers(0, 2, N),
        "rand_group": arm + 1,
        "demographics_complete": 2,
    }
    first = pd.DataFrame(once).convert_dtypes().iloc[person].reset_index(drop=True)
    table = pd.DataFrame({"record_id": person + 1, "redcap_event_name": events[visit]})
    table = table.join(first.where(pd.Series(visit == 0), axis=0)).assign(
        visit_date=np.datetime64("2021-01-04") + days,
        phq9_total=values.ravel().clip(0, 27).round().astype(int),
        phq9_complete=rng.choice([0, 1, 2], 4 * N, p=[0.03, 0.03, 0.94]),
    )
    return table[there.ravel()]


def oncology(rng):
    """Two times to an event, each with its flag, and a response that follows treatment."""
    arm = np.arange(N) % 2
    progression, closing = rng.exponential(8 + 4 * arm), rng.uniform(12, 40, N)
    death = progression + rng.exponential(10, N)
    return pd.DataFrame(
        {
            "PATIENT_ID": [f"P-{k:04}" for k in range(N)],
            "ARM": np.array(["Chemotherapy", "Chemotherapy + antibody"])[arm],
            "AGE": rng.integers(35, 85, N),
            "ECOG": rng.choice(3, N, p=[0.5, 0.4, 0.1]),
            "STAGE": rng.choice(["II", "III", "IV"], N),
            "HER2_STATUS": rng.choice(["Positive", "Negative"], N),
            "SMOKING_YEARS": rng.integers(0, 40, N),
            "BEST_RESPONSE": rng.choice(["CR", "PR", "SD", "PD"], N),
            "PFS_STATUS": np.where(progression < closing, "1:PROGRESSION", "0:CENSORED"),
            "PFS_MONTHS": np.minimum(progression, closing).round(2),
            "OS_STATUS": np.where(death < closing, "1:DECEASED", "0:LIVING"),
            "OS_MONTHS": np.minimum(death, closing).round(2),
        }
    )


def workbook(rng):
    """Headers as somebody types them, with two measurements at visits in weeks and months."""
    arm = np.arange(N) % 3
    table = {
        "Subject #": np.arange(N) + 101,
        "Initials": ["".join(rng.choice(list("ABCDEFGHJKLMNPRST"), 2)) for _ in range(N)],
        "Treatment Group": np.array(["Usual care", "Exercise", "Surgery"])[arm],
        "Age (years)": rng.integers(45, 80, N),
        "BMI (kg/m2)": rng.normal(28, 4, N).round(1),
        "Type 2 diabetes": rng.choice(["Yes", "No"], N),
        "Falls in past 12 months": rng.poisson(1, N),
    }
    (pain, there), (function, _) = _course(rng, arm, 4, 60, 12), _course(rng, arm, 4, 45, 9)
    for k, when in enumerate(["baseline", "6 weeks", "3 months", "1 year"]):
        table[f"Pain VAS ({when})"] = np.where(there[:, k], pain[:, k].clip(0, 100).round(), np.nan)
        table[f"WOMAC ({when})"] = np.where(there[:, k], function[:, k].round(1), np.nan)
    return pd.DataFrame(table)


def before_and_after(rng):
    """Visits that are named, not numbered."""
    arm = np.arange(N) % 2
    values, there = _course(rng, arm, 3)
    table = {"ID": np.arange(N), "condition": np.array(["waitlist", "CBT"])[arm]}
    table["gender"] = rng.choice(["f", "m"], N)
    for k, when in enumerate(["pre", "post", "followup"]):
        table[f"anxiety_{when}"] = np.where(there[:, k], values[:, k].round(), np.nan)
    return pd.DataFrame(table)


def adam(rng):
    """An ADaM table with its baseline row, on which the changes are empty."""
    arm, person, visit = np.arange(N) % 2, np.repeat(np.arange(N), 4), np.tile(np.arange(4), N)
    values, there = _course(rng, arm, 4, 8.5, 0.8)
    value, base = values.round(1).ravel(), values[person, 0].round(1)
    table = pd.DataFrame(
        {
            "USUBJID": [f"ABC-{k % 9:02}-{k:04}" for k in person],
            "INITS": [f"{chr(65 + k % 26)}{chr(65 + k // 26)}X" for k in person],
            "TRT01P": np.array(["Placebo", "Drug 10 mg"])[arm][person],
            "AGE": rng.integers(40, 80, N)[person],
            "PARAMCD": "HBA1C",
            "AVISIT": np.array(["Baseline", "Week 12", "Week 26", "Week 52"])[visit],
            "AVISITN": np.array([0, 12, 26, 52])[visit],
            "ABLFL": np.where(visit == 0, "Y", ""),
            "AVAL": value,
            "BASE": base,
            "CHG": np.where(visit > 0, (value - base).round(1), np.nan),
            "PCHG": np.where(visit > 0, 100 * (value - base) / base, np.nan),
        }
    )
    return table[there.ravel()]


WORKBOOK_VISITS = (
    ("Pain VAS (6 weeks)", "WOMAC (6 weeks)"),
    ("Pain VAS (3 months)", "WOMAC (3 months)"),
    ("Pain VAS (1 year)", "WOMAC (1 year)"),
)
# The table, its suffix and its arm; then the visits, the outcome and the columns left out.
EXPORTS = [
    (
        (redcap, "csv", "rand_group"),
        (("visit_date", "phq9_total", "phq9_complete"), ("phq9_total",)),
        "mrn full_name",
    ),
    ((oncology, "tsv", "ARM"), ((), ()), ""),
    ((workbook, "xlsx", "Treatment Group"), (WORKBOOK_VISITS, ()), "Initials"),
    ((before_and_after, "sav", "condition"), (("anxiety_post",), ("anxiety_followup",)), ""),
    ((adam, "xpt", "TRT01P"), (("AVAL", "CHG", "PCHG"), ("AVAL",)), "INITS"),
]


@pytest.mark.parametrize(("export", "follow_up", "left_out"), EXPORTS)
def test_an_uncorrected_draft_gives_a_faithful_trial(export, follow_up, left_out, tmp_path):
    make, suffix, arm = export
    data, out = tmp_path / f"trial.{suffix}", tmp_path / f"synthetic.{suffix}"
    pybridge.write_table(make(np.random.default_rng(1)), data)
    draft = pybridge.init(data, arm, data.with_suffix(".toml"))
    assert (draft.spec.visits, draft.spec.outcomes) == follow_up
    assert set(draft.left_out) == set(left_out.split())

    trial = pybridge.read_trial(data)
    assert len(trial) == N
    pybridge.write_table(pybridge.generate(trial, seed=1), out)
    assert set(pybridge.read_table(out)) == set(pybridge.read_table(data)) - set(draft.left_out)
    verdict = pybridge.evaluate(trial, out, seed=1).verdict
    assert not verdict.fidelity.findings + verdict.disclosure.findings


def test_a_long_table_with_the_arm_on_its_first_row_is_not_read_as_wide():
    table = redcap(np.random.default_rng(1))
    with pytest.raises(pybridge.InputError, match=r"both record_id = 1 .*add \[long\]"):
        pybridge.Trial(table, id="record_id", arm="rand_group", outcome="phq9_total")


@pytest.mark.parametrize(
    ("flag", "time", "outcomes"),
    [
        ("died", "followup_days", ("died", "followup_days")),
        ("stroke_event", "days_to_stroke", ("stroke_event", "days_to_stroke")),
        ("died", "smoking_years", ()),
        ("smoking_status", "smoking_years", ()),
    ],
)
def test_only_a_time_of_follow_up_is_paired_with_a_flag(flag, time, outcomes):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.integers(2, size=(N, 3)), columns=["arm", "T2DM", flag])
    table[time] = rng.integers(1, 60, N)
    assert pybridge.init(table, "arm").spec.outcomes == outcomes
