"""The tutorial's commands, run word for word, and the links between the docs."""

import re
import shlex
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parent.parent


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "toml":
            spec, key = Path("spec.toml"), block.split()[0]
            edited, count = re.subn(rf"(?m)^{key} = .*\n", block, spec.read_text())
            assert count == 1
            spec.write_text(edited)
        elif language == "python":
            exec(block, {})
        else:
            for line in block.splitlines():
                said = run(*shlex.split(line)[1:])
                assert said.code == 0, said.err
    assert pd.read_csv("synthetic.csv").id.nunique() == 312
    assert pd.read_csv("larger.csv").id.nunique() == 1000
    assert "Survival" in Path("report.html").read_text(encoding="utf-8")


def test_every_link_in_the_docs_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 30
    assert not [
        (page.name, target) for page, target in links if not (page.parent / target).exists()
    ]
