"""A stored rule names no merged label, and means what it did for everybody else."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.privacy.disclosure_control import apply_disclosure_control

GRADES = ["none", "slight", "mild", "severe", "fatal"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": [0, 1] * 40, "site": rng.choice([101, 102, 103], 80)})
    frame["grade"], frame["y"] = rng.choice(["none", "mild", "severe"], 80), rng.normal(size=80)
    frame.loc[0, "site"], frame.loc[[1, 2], "grade"] = 7341, ["slight", "fatal"]
    return frame.round(1)


@pytest.mark.parametrize(
    "formula",
    [
        "site == 7341 or site == 101",
        "site in [102, 7341.0]",
        "7341 != site and y < 0.5",
        "recode(site, {101: 1, 7341: 8642}, 2)",
        "8642 if site == 7341 else 1 if y > 0 else 2",
        "grade >= 'slight'",
        "'slight' > grade",
        "grade >= 'fatal' or y > 0",
        "grade < 'fatal' and y > 0",
        "grade == 'FATAL' or y > 0",
    ],
)
def test_a_formula_loses_its_rare_labels_and_keeps_its_meaning(frame, formula):
    columns = {"site": {"type": "categorical"}, "grade": {"type": "ordinal", "levels": GRADES}}
    trial = pybridge.Trial(
        frame,
        arm="arm",
        baseline=["site", "grade", "y"],
        columns=columns | {"flag": {"type": "categorical"}},
        derived={"flag": formula},
    )
    released = apply_disclosure_control(trial)
    text = released.schema.variables[released.schema.index("flag")].derived.text.lower()
    assert not any(secret in text for secret in ("7341", "8642", "slight", "fatal"))
    assert released.to_frame().flag[3:].tolist() == trial.to_frame().flag[3:].tolist()
