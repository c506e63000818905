import hashlib
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from pybridge import Trial, data, read_trial
from pybridge.api.diagnose import diagnose
from pybridge.api.evaluate import evaluate
from pybridge.privacy.winsorizing import winsorize_outliers
from pybridge.report.page import Page

ODD = '$x$ <b>"&'
SPEC = {
    "arm": "arm",
    "baseline": [ODD, "site", "start", "same"],
    "visits": [["n1", "g1"], ["n2", "g2"]],
    "outcome": {"time": "days", "event": "died", "terminal": True},
    "visit_times": [10, 20],
    "columns": {"site": {"type": "categorical"}, "start": {"type": "date"}},
}


def sample(people, seed):
    rng = np.random.default_rng(seed)
    days = rng.integers(1, 200, people)
    frame = pd.DataFrame(
        {
            ODD: rng.normal(50, 5, people).round(1),
            "site": rng.choice(["<i>North", "東京", "South"], people),
            "start": np.datetime64("2020-01-01") + rng.integers(0, 900, people),
            "same": 1.5,
            "arm": np.resize(["placebo", "low", "high"], people),
            "days": days,
            "died": rng.integers(0, 2, people),
        }
    )
    for k in (1, 2):
        seen = (days >= 10 * k) & (rng.random(people) < 0.8)
        frame[f"n{k}"] = np.where(seen, rng.poisson(4, people), np.nan)
        frame[f"g{k}"] = pd.Series(rng.choice(list("abc"), people)).where(seen)
    return frame


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    """The report on a copy of a trial in which one person stands out."""
    frame = sample(150, 0)
    frame.loc[0, [ODD, "site", "days"]] = 987.6, "Lonely Isle", 7654
    result = evaluate(Trial(frame, **SPEC), frame)
    return result, result.save(tmp_path_factory.mktemp("report") / "report.html")


def test_nothing_shows_a_rare_label_or_an_extreme(copied):
    result, path = copied
    page = path.read_text(encoding="utf-8")
    words = re.sub(r"<style.*?</style>|<[^>]+>", " ", page, flags=re.S)
    assert "Lonely" not in page + repr(result) + str(result.to_dict())
    assert not re.search(r"987\.6|7,?654", words)
    ticks = re.findall(r"<text[^>]*>(\d+)</text>", page)
    assert 100 < max(map(int, ticks)) <= 250


def test_no_mean_or_interval_depends_on_how_extreme_a_lone_person_is():
    """So nothing can be worked back, from a number, a coordinate or an axis."""
    people = 21

    def outputs(extreme, label):
        frame = sample(people, 0).assign(y=lambda f: f.days / 10, stage="early")
        frame["n1"] = frame.days % 7.0
        frame.loc[: people // 3, ODD] = np.nan
        frame.loc[people - 3 :, ["n1", "y"]] = extreme  # one in each arm
        frame.loc[people - 1, ["stage", ODD]] = label, -extreme
        columns = {"n1": {"type": "continuous"}, "stage": {"type": "categorical"}}
        spec = {"baseline": [ODD, "stage"], "visits": ["n1", "n2"], "outcome": "y"}
        trial = Trial(frame, arm="arm", columns=columns, **spec)
        scored, diagnosed = evaluate(trial, frame), diagnose(trial, trees=50, seed=0)
        assert label not in str([scored.to_dict(), diagnosed.to_dict()])
        effects = scored.to_frame().query("metric.str.startswith('mean_difference')")
        titles = "Table 1", "Trajectories", "Answers", "Outcome"
        every = [*scored._page.sections, *diagnosed.page().sections]
        page = Page("", "", [part for part in every if part.title in titles]).html()
        assert (page.count("<h2>"), label in page) == (4, False)
        return re.sub(r'(id="|#)[\w-]+', "", page).splitlines(), effects.yardstick.tolist()

    assert outputs(9000, "Lonely") == outputs(70000, "Only one")


def test_a_long_tail_is_left_as_it_is():
    assert not winsorize_outliers(data("rotterdam"), "").notes


def test_chromium_shows_the_page_with_names_as_text(copied, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    off = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{part}" for part in off)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={tmp_path}", "--dump-dom", copied[1].as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    assert re.findall(r"<h2>(.*?)</h2>", dom) == [
        *("Files", "Verdict", "Answers", "Disclosure", "Table 1", "Trajectories", "Survival"),
        *("Distributions", "Missing values", "Correlations", "Components", "Scores", "Notes"),
    ]
    assert "Do not share it" in dom
    assert dom.count("<svg") == dom.count("<figure") == 10
    assert re.search(r'<text[^>]*>\$x\$ &lt;b&gt;"&amp;', dom)
    assert not re.search(r"<(b|i|script|link)[ >]|(src|href)=\"(?!#|data:)", dom)


@pytest.mark.parametrize(
    ("people", "spec"),
    [
        (22, {"visits": ["n1", "n2"], "columns": {"n2": {"type": "count"}}}),
        (8, {"baseline": ["same"], "outcome": "site"}),
    ],
)
def test_small_and_bare_trials_get_a_report(people, spec, tmp_path):
    result = evaluate(Trial(sample(people, 0), arm="arm", **spec), sample(people, 1))
    scores = result.to_frame()
    assert (scores.value.isna() == scores.reason.astype(bool)).all()
    assert ">nan" not in result.save(tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_long_table_s_page_has_its_files_labels_and_last_visit(tmp_path):
    def table(seed):
        rng = np.random.default_rng(seed)
        people = pd.DataFrame({"id": range(40), "arm": np.resize(["placebo", "drug"], 40)})
        rows = people.merge(pd.DataFrame({"week": [0, 4, 12]}), "cross")
        return rows.assign(head=rng.normal(20, 5, 120).round(1))

    table(0).to_stata(tmp_path / "real.dta", variable_labels={"head": "Headache"})
    table(1).to_csv(tmp_path / "made.csv", index=False)
    keys = 'id = "id"\narm = "arm"\nbaseline = ["head"]\nvisits = ["head"]\noutcome = "head"'
    (tmp_path / "real.toml").write_text(f'{keys}\nlong = {{ visit = "week" }}')
    result = evaluate(read_trial(tmp_path / "real.dta"), tmp_path / "made.csv", generator="Ours 2")
    page = result.save(tmp_path / "report.html").read_text(encoding="utf-8")
    opening = page[: page.index("<h2>Answers")]
    for name in ("real.dta", "real.toml", "made.csv"):
        assert f">{name}<" in opening
        assert hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() in opening
    assert "Generator: Ours 2" in opening and str(tmp_path) not in page
    assert "Headache at week 12" in page and "head@" not in page
    assert ">week 12</text>" in page[page.index("<h2>Trajectories") : page.index("<h2>Distrib")]
    assert "Multiply each standard error by 1.41" in page


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample(40, 0).to_csv("real.csv", index=False)
    other = sample(40, 1)[["arm", "days"]]
    other.assign(arm=other.arm[4:]).to_csv("other.csv", index=False)
    (tmp_path / "real.toml").write_text('arm = "arm"\noutcome = "days"\n')
    return "evaluate", "real.csv", "other.csv"


def test_the_command_prints_json_and_writes_figures(run, files, tmp_path):
    done = run(*files, "--json", "--figures", "figures", "--figure-format", "pdf")
    result = json.loads(done.out)
    assert result["verdict"]["disclosure"]["flag"] == ""
    assert {"step": "synthetic table", "column": "arm"}.items() < result["notes"][0].items()
    assert "left out 4 people" in result["notes"][0]["message"]
    assert {"metric", "value", "yardstick"} <= set(result["table"][0])
    assert (tmp_path / "figures" / "effects.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "real.csv"], "ends in .html"),
        (["--out", "scores.csv"], "ends in .html"),
        (["--figure-format", "png"], "no figure format"),
        (["--real-complete", "real.csv"], "Give both"),
        (["--holdout", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_options_are_refused(run, files, options, cause):
    done = run(*files, *options)
    assert (done.code, cause in done.err) == (2, True)
