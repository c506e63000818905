import gc
import os
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from pybridge import InputError, write_table
from pybridge.base.outputs import filling, replacing
from pybridge.trial.files import read_table


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    out = tmp_path / "out.csv"
    out.write_text("old")
    with pytest.raises((KeyboardInterrupt, InputError)), replacing(out) as scratch:
        scratch.write_text("half")
        raise failure
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_known_under_any_name(tmp_path, link):
    real, alias = tmp_path / "real.csv", tmp_path / "alias.csv"
    real.write_text("data")
    getattr(alias, link)(real)
    with pytest.raises(InputError, match="is an input"), replacing(alias, [real]):
        pass


def write_two(folder, failure=None):
    with filling(folder):
        for name in ("a.csv", "b.html"):
            with replacing(folder / name) as scratch:
                scratch.write_text("new")
        if failure:
            raise failure


def test_outputs_that_go_together_appear_together(tmp_path):
    folder = tmp_path / "new" / "deeper"
    with pytest.raises(KeyboardInterrupt):
        write_two(folder, KeyboardInterrupt())
    assert not list(tmp_path.iterdir())
    write_two(folder)
    assert sorted(path.name for path in folder.iterdir()) == ["a.csv", "b.html"]
    (folder / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_two(folder, KeyboardInterrupt())
    assert sorted(path.read_text() for path in folder.iterdir()) == ["new", "old"]


@contextmanager
def files_of_at_most(size):
    """As under `ulimit -f`."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "suffix", ["csv", "tsv", "xlsx", "parquet", "xpt", "dta", "sav", "zsav", "rds", "rda"]
)
def test_every_format_is_written_whole_or_not_at_all(tmp_path, suffix):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600).round(4), "y": rng.choice(["a", "b"], 600)})
    out = tmp_path / f"out.{suffix}"
    write_table(table, out)
    size = out.stat().st_size
    out.write_text("old")
    for limit in (0, 100, 1024, size // 2, size - 80, size - 9):
        with pytest.raises(InputError, match="cannot write"), files_of_at_most(limit):
            write_table(table, out)
        assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(out, "old")]
    gc.collect()  # nothing is left open, to print a traceback later
    with files_of_at_most(size * 20):  # a workbook's sheet is first written unpacked
        write_table(table, out)
    assert (read_table(out) == table).all(axis=None)


def test_a_writer_that_hides_its_failure_replaces_nothing(tmp_path):
    with (
        pytest.raises(InputError, match="cannot write"),
        files_of_at_most(1000),
        replacing(tmp_path / "out.bin") as scratch,
        suppress(OSError),
    ):
        scratch.write_bytes(bytes(5000))
    assert not list(tmp_path.iterdir())


def test_rows_lost_while_the_disk_was_briefly_full_are_noticed(tmp_path, monkeypatch):
    def cut_short(table, path, *options, write=pyreadstat.write_xport):
        write(table, path, *options)
        os.truncate(path, 1600)

    monkeypatch.setattr(pyreadstat, "write_xport", cut_short)
    with pytest.raises(InputError, match="does not give every row back"):
        write_table(pd.DataFrame({"x": np.arange(500.0)}), tmp_path / "out.xpt")
    assert not list(tmp_path.iterdir())
