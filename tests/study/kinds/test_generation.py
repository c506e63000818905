"""A user's own study, on their own trial, through the command line."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from pybridge.api.report import report_study
from pybridge.api.study import run_study
from pybridge.study.kinds import read_study

STUDY = """
data = "trial.csv"
seed = 3
replicates = 3
[settings]
baseline = "chain"
m = 2
iterations = 2
[variants]
mi_norm = { method = "mi", imputers = "norm" }
[[scenarios]]
files = ["some.toml", "leave.toml"]
methods = ["cc_all_stage", "ipw_monotone", "mi", "mi_norm"]
"""


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    age, arm = rng.normal(50, 10, 300).round(), np.arange(300) % 2
    week = (age + 5 * arm + rng.normal(0, 5, 300)).round(1)
    cured = (rng.logistic(size=300) < arm - 0.5).astype(int)
    columns = {"age": age, "group": arm, "<b>$4$": week, "cured": cured}
    pd.DataFrame(columns).to_csv(tmp_path / "trial.csv", index=False)
    gaps = '[gaps."<b>$4$"]\nrate = 0.3\nobserved.age = 2\n[gaps.cured]\nrate = 0.4\n'
    files = {
        "trial": 'arm = "group"\nbaseline = ["age"]\nvisits = ["<b>$4$"]\noutcome = "cured"',
        "some": gaps,
        "leave": 'pattern = "dropout"\n' + gaps,
        "study": STUDY,
    }
    for name, text in files.items():
        (tmp_path / f"{name}.toml").write_text(text)
    return tmp_path


def edit(folder, old, new):
    assert old in STUDY
    (folder / "study.toml").write_text(STUDY.replace(old, new))


def test_the_published_study_has_54_cells_of_1000_replicates():
    study, cases = read_study("actg175")
    assert (study.replicates, len(cases)) == (1000, 12)
    assert sum(len(set(case.methods) - {"real"}) for case in cases) == 54
    assert (
        read_study("actg175/variants")[1][0].analyst.generators["mi_pmm"].settings.imputers == "pmm"
    )


def test_a_score_beyond_the_papers_is_measured_when_asked_for(folder):
    edit(folder, "replicates = 3", 'replicates = 1\nscores = ["pattern_score", "ks_complement"]')
    rows = run_study(folder, folder / "out", only="leave", jobs=1).results.rows()
    assert not rows.duplicated(["method", "comparison", "metric", "variable"]).any()
    patterns = rows[rows.metric == "pattern_score"].set_index("method").value
    complete = 1 - rows.query("method == 'real' and metric == 'missing_proportion'").value.max()
    assert patterns.cc_all_stage == pytest.approx(complete) and patterns.mi > 0.9


def test_from_files_to_a_report(folder, run):
    out = folder / "out"
    done = run("study", folder / "study.toml", "--out", out, "--jobs", 1)
    assert done.code == 0
    assert re.search(r"some\W+ipw_monotone\W+failed in 3 of 3", done.out)
    manifest = json.loads((out / "manifest.json").read_text())
    assert len(manifest["scenarios"]["some"]["settings"]["data"]["sha256"]) == 64
    assert run("report", out, "--only", "leave").code == 0

    summary = pd.read_csv(out / "summary.csv")
    assert summary.query("metric == 'failed'")[["method", "n", "failed"]].values.tolist() == [
        ["ipw_monotone", 0, 3]
    ]
    means = summary[summary.scenario == "leave"].set_index(["metric", "variable", "comparison"])
    means = means.pivot(columns="method", values="mean")
    age = means.loc["ks_complement", "age", "observed"]
    assert age.cc_all_stage < age.mi - 0.08  # the young dropped out
    shares = means.loc["missing_proportion", "cured", "observed"]
    assert shares.cc_all_stage == 0
    assert shares.mi == pytest.approx(shares["real"], abs=0.06)
    assert not means.mi.equals(means.mi_norm)

    page = (out / "report.html").read_text()
    assert "<b>$4$" not in page
    assert "&lt;b&gt;$4$" in page
    assert len(re.findall("<figure>", page)) == 10
    assert "Each run" in page


@pytest.mark.parametrize("masks", ["once", "each"])
def test_a_scenarios_results_do_not_depend_on_the_others(folder, masks):
    edit(folder, "seed = 3", f'seed = 3\nmasks = "{masks}"')
    both = report_study(run_study(folder, folder / "both", jobs=1).folder).rows()
    alone = report_study(run_study(folder, folder / "alone", only="leave", jobs=1).folder).rows()
    np.testing.assert_array_equal(both.value[both.scenario == "leave"], alone.value)
    real = alone.query(
        "method == 'real' and metric == 'missing_proportion' and variable == 'cured'"
    )
    assert (real.value.nunique() > 1) == (masks == "each")


@pytest.mark.r
def test_both_engines_give_the_same_results(folder):
    python, r = (
        report_study(run_study(folder, folder / name, engine=name, only="leave", jobs=1).folder)
        for name in ("python", "r")
    )
    assert r.results.manifest.versions["mice"]
    np.testing.assert_allclose(python.rows().value, r.rows().value, rtol=1e-6)


def test_what_reading_the_table_decided_is_on_record(folder):
    table = pd.read_csv(folder / "trial.csv")
    table.assign(group=table.group.mask(table.index < 7)).to_csv(folder / "trial.csv", index=False)
    notes = run_study(folder, folder / "out", replicates=1, only="leave", jobs=1).results.notes()
    assert notes.query("method == 'real'").note.str.contains("7 people").any()


def test_changed_data_is_refused(folder, run):
    run_study(folder, folder / "out", replicates=1, only="leave", jobs=1)
    table = pd.read_csv(folder / "trial.csv")
    table.loc[0, "age"] += 1
    table.to_csv(folder / "trial.csv", index=False)
    assert "`data.sha256` was" in run("study", folder, "--out", folder / "out").err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("replicates", "replicate", "unknown key `replicate`"),
        ("iterations", "iteration", "unknown key `iteration` in `settings`"),
        ("files", "file", "unknown key `file` in `scenarios[0]`"),
        ("imputers", "imputer", "[variants.mi_norm]: unknown key `imputer`"),
        ('"norm"', '"nrom"', "no imputer 'nrom'"),
        ('method = "mi", ', "", "needs a `method`"),
        ('"cc_all_stage"', '"cc_all_stages"', "Did you mean 'cc_all_stage'"),
        ('"cc_all_stage"', '"mi"', "lists a method twice"),
        ('"leave.toml"', '"some.toml"', "two scenarios are called 'some'"),
        ('"leave.toml"', '"lave.toml"', "lave.toml: there is no such file"),
        ('"leave.toml"', '"actg175/1A"', "the trial has no 'cd420'"),
        ('"trial.csv"', '"actg"', "no bundled table 'actg'"),
    ],
)
def test_a_mistake_is_named_and_does_not_block_the_folder(folder, run, old, new, message):
    edit(folder, old, new)
    done = run("study", folder, "--out", folder / "out", "--jobs", 1)
    assert done.code == 2
    assert message in done.err
    assert not (folder / "out" / "manifest.json").exists()
