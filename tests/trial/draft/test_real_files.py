"""`init` on public trial files: the lines that need correcting, and the published figures."""

import numpy as np
import pytest

from pybridge.api.init import init
from pybridge.trial.align import align
from pybridge.trial.decode import decode
from pybridge.trial.files import read_like, read_trial, write_table

# file -> arm, (start of a drafted line, its correction), people, percent missing of some variables
FILES = {
    "btheb.csv": ("treatment", [], 100, {"bdi.2m": 3, "bdi.3m": 27, "bdi.5m": 42, "bdi.8m": 48}),
    "opt.csv": (
        "Group",
        [("# outcome =", 'outcome = "Birthweight"')],
        823,
        {"BMI": 8.9, "V3.PD.avg": 16.9, "V5.PD.avg": 19.9, "Birthweight": 1.7},
    ),
    "indo_rct.csv": ("rx", [], 602, {"asa": 0.2, "outcome": 0}),
    "indo_rct_subclasses.dta": ("rx", [], 602, {"outcome": 0}),
    "polyps.csv": ("treatment", [], 22, {"number12m": 9.1}),
    "strep_tb_workbook.xlsx": (
        "arm",
        [("# outcome =", 'outcome = "radiologic_6m"')],
        107,
        {"radiologic_6m": 0},
    ),
    "antidepressant.csv": (
        "THERAPY",
        [("# outcome =", 'outcome = "HAMDTL17"')],
        172,
        {"HAMDTL17@4": 0, "HAMDTL17@5": 8.1, "HAMDTL17@6": 13.4, "CHANGE@7": 25},
    ),
    "cdystonia.csv": (
        "treat",
        [("control =", "control = 3")],
        109,
        {"twstrs@0": 0, "twstrs@2": 5.5, "twstrs@4": 2.8, "twstrs@16": 3.7},
    ),
    "toenail.csv": ("treatment", [], 294, {"outcome@1": 0, "outcome@6": 17, "outcome@7": 10.2}),
    "cdisc_adsl.xpt": ("TRT01P", [("# outcome =", 'outcome = "DCDECOD"')], 254, {"BMIBL": 0.4}),
    "cdisc_adtte.xpt": ("TRTP", [], 254, {"AVAL": 0}),
    # 233, 151 and 153 of the 236 people in the file were seen
    "cdisc_adqscibc.xpt": ("TRTP", [], 236, {"AVAL@8": 1.3, "AVAL@16": 36, "AVAL@24": 35.2}),
}


def corrected(text, corrections):
    lines = text.splitlines()
    for start, line in corrections:
        (at,) = [k for k, drafted in enumerate(lines) if drafted.startswith(start)]
        lines[at] = line
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("name", FILES)
def test_the_corrected_draft_reads_the_published_trial(name, trial_files, tmp_path):
    arm, corrections, people, missing = FILES[name]
    path, spec = trial_files / name, tmp_path / "spec.toml"
    spec.write_text(corrected(init(path, arm).text, corrections), encoding="utf-8")
    trial = read_trial(path, spec)
    shares = dict(zip(trial.schema.names, 100 * trial.missing.mean(axis=0), strict=True))
    assert len(trial) == people
    assert {column: round(shares[column], 1) for column in missing} == missing

    copy = tmp_path / name
    write_table(decode(trial.schema, trial.values), copy)
    same, again = align(trial, read_like(copy, trial))
    assert same is trial
    np.testing.assert_allclose(again.values, trial.values, rtol=1e-14)


def test_adam_censoring_flag_and_zero_codes(trial_files):
    trial = init(trial_files / "cdisc_adtte.xpt", "TRTAN").trial
    assert trial.schema.variables[trial.schema.arm].levels == (0, 54, 81)
    assert trial.schema.happened(trial.values).sum() == 152


def test_site_codes_stay_labels_and_change_is_computed(trial_files):
    schema = init(trial_files / "antidepressant.csv", "THERAPY").trial.schema
    assert {"006", "999"} <= set(schema.variables[schema.index("POOLINV")].levels)
    relation = schema.variables[schema.index("CHANGE@7")].derived
    assert set(relation.parents) == {"BASVAL", "HAMDTL17@7"}
