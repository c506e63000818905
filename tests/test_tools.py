"""The tool that refreshes a page of results."""

import runpy
from pathlib import Path

import pybridge

ROOT = Path(__file__).parent.parent


def test_the_plasmode_page_takes_its_tables_from_a_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool, page = runpy.run_path(ROOT / "tools" / "plasmode_tables.py"), tmp_path / "page.md"
    page.write_text(tool["PAGE"].read_text("utf-8"), "utf-8")
    pybridge.run_study("plasmode", tmp_path / "out", only="MAR-20", replicates=2, jobs=1)
    tool["main"](tmp_path / "out", page)
    rmse = pybridge.report_study(tmp_path / "out").performance().set_index("method").rmse
    text = page.read_text("utf-8")
    assert "from 2 replicates" in text and "| Method | 20% |" in text
    assert f"| `mi` | {rmse['mi+auxiliary']:.3f} |" in text
