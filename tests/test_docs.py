"""The manual's examples, run as written but on fewer rows and replicates, and its links."""

import contextlib
import dataclasses
import functools
import os
import re
import runpy
import shlex
import tomllib
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
import yaml

import pybridge
from pybridge.base.documents import convert
from pybridge.cli.app import program
from pybridge.study.kinds import read_study
from pybridge.trial.bundled import Bundled
from pybridge.trial.linked.spec import LinkedSpec
from pybridge.trial.spec import Spec

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMANDS = typer.main.get_command(program()).commands
GUIDES = runpy.run_path(ROOT / "tools" / "run_guides.py")
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PEOPLE = 200  # of a bundled table with one row each
NETWORK = {"epochs": 2, "width": 4, "latent": 2}
FEW_COLUMNS = """
id = "id"
arm = "trt"
baseline = ["age", "bili", "albumin"]
visits = ["bili", "albumin"]
long = { time = "day", schedule = [0, 365, 730, 1095] }
"""
LINKED_KINDS = [{"kind": kind} for kind in ("people", "measures", "events")]
LINKED_KINDS += [{"kind": "times", "time": "time", "event": "event"}]
LEAVE = "gaps.cd420.rate = 0.2"

# What each public call is held to, whatever an example asks for.
SMALL = {
    "fit": {"baseline": "chain", "m": 2, "iterations": 1},
    "impute": {"m": 2, "iterations": 1},
    "estimate_effects": {"m": 2, "iterations": 1, "bootstrap": 0},
    "diagnose": {"trees": 50},
    "power": {"replicates": 2, "m": 2, "iterations": 1, "jobs": 1},
    "run_study": {"replicates": 1, "jobs": 1},
    "simulate": {"replicates": 3, "jobs": 1},
    "crosscheck": {"m": 2, "iterations": 1},
    "crosscheck_published": {"only": "1B", "replicates": 0},
}


def shrunk(name, call):
    @functools.wraps(call)
    def small(*arguments, **options):
        if not (arguments and isinstance(arguments[0], pybridge.LinkedTrial)):
            options |= SMALL[name]
        if "neural_ode" in (*arguments[1:], options.get("method")):
            options = {"seed": 1, "network": (options.get("network") or {}) | NETWORK}
        if name == "run_study":
            names = options.get("only") or read_study(arguments[0])[1][0].name
            options["only"] = names.split(",")[0]
        if name == "crosscheck" and arguments[0] is None:
            options["only"] = "1B"
        return call(*arguments, **options)

    return small


@pytest.fixture
def small(page, monkeypatch, tmp_path):
    """An empty folder, in which tables are small, long calls are cut down and figures are blank."""
    monkeypatch.chdir(tmp_path)
    for name in SMALL:
        call = getattr(pybridge, name)
        for module in (pybridge, import_module(call.__module__)):
            monkeypatch.setattr(module, name, shrunk(name, call))
    monkeypatch.setattr("pybridge.report.page.render", lambda draw, format: b"<svg></svg>")
    monkeypatch.setattr("pybridge.api.study.read_study", with_one_method)
    whole, spec_file = Bundled.whole, Bundled.spec_file.fget
    Path("few.toml").write_text(FEW_COLUMNS)

    def smaller(table):
        if table.name == "pbcseq" and page.name == "impute.md":
            return whole(table)  # of which the page takes a few columns
        if table.name == "pbcseq":
            return whole(table)[["id", "futime", "status", "trt", "age", "day", "bili", "albumin"]]
        if table.name == "actg175-complete" and page.name == "crosscheck.md":
            return whole(table)  # to be held to the published figures
        return whole(table).sample(PEOPLE, random_state=0)

    def shorter(table):
        return tmp_path / "few.toml" if table.name == "pbcseq" else spec_file(table)

    monkeypatch.setattr(Bundled, "whole", smaller)
    monkeypatch.setattr(Bundled, "spec_file", property(shorter))


def with_one_method(name, allow_code):
    study, cases = read_study(name, allow_code)
    return study, [dataclasses.replace(case, methods=case.methods[:1]) for case in cases]


class Reader:
    """Follows one page from top to bottom, with the files and names that a page takes as given."""

    def __init__(self, run):
        self.run, self.names, self.data = run, {"pybridge": pybridge}, "actg175.csv"

    def sh(self, block):
        for words in commands_in(block):
            if "--scheduler" in words:  # tests/study runs a cluster
                continue
            self.supply(words[: words.index("--out")] if "--out" in words else words)
            if words[0] == "crosscheck" or "r" in words:
                need_r()
            said = self.run(*words)
            assert said.code == 0, (words, said.err)
            self.data = words[-1] if words[0] == "data" else self.data

    def python(self, block):
        if re.search(r'engine="r"|REngine', block):
            need_r()
        self.supply(re.findall(r'"(.*?)"', block))
        if re.search(r"\b(trial|synthetic)\b", block):
            self.supply([self.data])
            if Path(self.data).is_file():
                self.names.setdefault("trial", pybridge.read_trial(self.data))
        if re.search(r"\b(model|synthetic)\b", block) and "model" not in self.names:
            self.supply(["model.json"])
            self.names["model"] = pybridge.Model(pybridge.load_model("model.json").fitted)
            self.names["synthetic"] = self.names["model"].sample(seed=1)
        exec("from __future__ import annotations\n" + block, self.names)

    def toml(self, block):
        keys = tomllib.loads(block)
        self.supply(re.findall(r'"(.*?)"', block))
        if "gaps" in keys:
            Path("leave.toml").write_text(block, encoding="utf-8")
            pybridge.ampute(pybridge.data("actg175-complete"), "leave.toml")
        elif "replicates" in keys or "kind" in keys:
            Path("study.toml").write_text(block, encoding="utf-8")
            out = keys.get("kind", "stated")
            assert not pybridge.run_study("study.toml", out).to_frame().failed.any()
        elif "tables" in keys:  # a part of a table's section must suit one of the kinds
            for table in keys["tables"].values():
                assert any(suits(table, kind) for kind in LINKED_KINDS), table
        else:
            convert({"arm": "arm"} | keys, Spec, "the page")

    def supply(self, words):
        for name in (name for name in words if name.endswith((".csv", ".json", ".toml"))):
            if Path(name).exists():
                continue
            if name == "model.json":
                pybridge.fit(pybridge.data("actg175"), seed=1).save(name)
            elif name == "leave.toml":
                Path(name).write_text(LEAVE)
            elif name == "trial.csv" and "init" in words:
                table = pybridge.data("actg175").to_frame()
                pybridge.write_table(table.rename(columns={"arms": "treatment"}), name)
            elif name == "cohort.csv" and "msm" in words:
                switching_cohort(Path(name))
            elif name in ("actg175.csv", "trial.csv", "cohort.csv"):
                pybridge.data("actg175", name)


def suits(table, kind):
    with contextlib.suppress(pybridge.InputError):
        return convert({"id": "id", "arm": "arm", "tables": {"t": kind | table}}, LinkedSpec, "")


def switching_cohort(path):
    rng, rows = np.random.default_rng(0), 3 * PEOPLE
    table = pd.DataFrame({"id": np.arange(rows) // 3, "visit": np.arange(rows) % 3 + 1})
    table["drug"], table["crp"] = rng.integers(2, size=rows), rng.normal(size=rows)
    table["score"] = (table.drug + rng.normal(size=rows)).mask(rng.random(rows) < 0.1)
    pybridge.write_table(table, path)
    path.with_suffix(".toml").write_text(
        'id = "id"\narm = "drug"\nvisits = ["crp", "score"]\noutcome = "score"\n'
        'long.visit = "visit"'
    )


def need_r():
    if not (os.environ.get("CI") or pybridge.doctor().r_ready):
        pytest.skip("the rest of this page needs R")


def commands_in(block, start=r"^pybridge"):
    """The arguments of each pybridge command in a block of shell."""
    block = re.sub(r"\$SLURM\w+", "1", block.replace("\\\n", ""))
    return [shlex.split(line, comments=True) for line in re.findall(rf"(?m){start} (.*)", block)]


def options_of(*commands):
    names = (name for c in commands for p in c.params for name in (*p.opts, *p.secondary_opts))
    return {"--help", "--version", *names}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: "/".join(page.parts[-2:]))
def test_the_examples_run(page, small, run):
    reader = Reader(run)
    for step in GUIDES["STEP"].finditer(page.read_text(encoding="utf-8")):
        if step["action"] in GUIDES["EDITS"]:
            GUIDES["edit"](Path(step["words"]), step["action"], step["block"])
        elif step["language"] in ("python", "toml", "sh", ""):
            getattr(reader, step["language"] or "sh")(step["block"])
    if page.name == "tutorial.md":
        assert pd.read_csv("synthetic.csv").id.nunique() == 312
        assert "Survival" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_an_example_that_it_accepts(name):
    (words,) = commands_in(COMMANDS[name].help, "Example: pybridge")
    assert words[0] == name
    COMMANDS[name].make_context(name, words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: "/".join(page.parts[-2:]))
def test_every_command_option_and_call_that_is_named_exists(page):
    text = page.read_text(encoding="utf-8")
    blocks = "".join(block for language, block in BLOCK.findall(text) if language in ("sh", ""))
    for name, *words in commands_in(blocks, r"^(?:docker run.* )?pybridge"):
        COMMANDS[name].make_context(name, words)
    for quoted in re.findall(r"`([^`]+)`", BLOCK.sub("", text)):
        first = quoted.removeprefix("pybridge ").partition(" ")[0]
        if quoted.startswith("pybridge ") and not first.startswith("-"):
            assert first in COMMANDS, quoted
        if first in COMMANDS or first.startswith("--"):
            known = options_of(*([COMMANDS[first]] if first in COMMANDS else COMMANDS.values()))
            assert set(re.findall(r"(?<!\S)--[a-z-]+", quoted)) <= known, quoted
    assert set(re.findall(r"\bpybridge\.(\w+)\(", text)) <= set(pybridge.__all__)


def test_no_page_installs_by_a_name_that_is_not_published():
    assert not [p.name for p in PAGES if re.search(r"install\W+pybridge", p.read_text("utf-8"))]


def test_the_citation_is_of_this_release():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation["version"] == pybridge.__version__


def test_every_link_in_the_readme_leads_somewhere():  # MkDocs checks those of the manual
    links = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert len(links) > 10
    assert not [target for target in links if not (ROOT / target).exists()]


def test_the_reference_has_everything_public():
    listed = re.findall(r"::: pybridge\.(\w+)", (ROOT / "docs/reference/api.md").read_text("utf-8"))
    assert sorted(listed) == sorted(pybridge.__all__)
