"""`pybridge impute` on a file with no spec, against R reading the same files."""

import subprocess

import pandas as pd
import pytest

import pybridge
from pybridge.engines import get_engine
from pybridge.engines.r.install import find_home
from pybridge.table.plain_files import read_plain


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.r
def test_r_reads_the_output_and_the_script_repeats_it(run, folder):
    get_engine("r").package_table("mice", "nhanes2").to_csv("d.csv", index=False, na_rep="NA")
    pybridge.quickpred(pd.read_csv("d.csv"), min_correlation=0.4).to_csv("uses.csv")
    options = ["--include-original", "--r-script", "same.R", "--predictors", "uses.csv"]
    run("impute", "d.csv", "--out", "out.csv", "--seed", "4", *options)
    check = """source("same.R")
        data <- read.csv("d.csv", stringsAsFactors = TRUE)
        plain <- mice(data, predictorMatrix = quickpred(data, 0.4), seed = 4, printFlag = FALSE)
        back <- as.mids(read.csv("out.csv", stringsAsFactors = TRUE))
        same <- function(a) all(a[names(data)] == complete(plain, "long")[names(data)])
        stopifnot(same(completed), same(complete(back, "long")), back$nmis == plain$nmis)"""
    (folder / "check.R").write_text(check)
    subprocess.run([find_home() / "bin" / "Rscript", "check.R"], check=True)
    assert 'file <- "d.csv"' in (folder / "same.R").read_text()


def test_a_file_is_read_as_r_would_or_as_it_was_meant(folder):
    (folder / "a.csv").write_text(
        "n,site,t,day\n1.234,006,a,20200101\nNA,012,,20200102\n2.000,006,A,\n"
    )
    (folder / "b.csv").write_text("n;t\n1,5;x\n.;NA\n2,25;y \n")
    first, second = read_plain(folder / "a.csv"), read_plain(folder / "b.csv")
    assert first.frame.n.tolist()[::2] == [1.234, 2]
    assert [column.levels for column in first.table.columns] == [(), ("006", "012"), ("a", "A"), ()]
    assert {note.column for note in first.table.notes} == {"site", "t"}
    assert second.frame.n.tolist()[::2] == [1.5, 2.25]
    assert second.table.columns[1].levels == ("x", "y")


@pytest.mark.r
def test_crosscheck_counts_the_cells_that_differ_from_plain_mice(folder):
    frame = get_engine("r").package_table("mice", "nhanes")
    frame["bmi"] /= 1e4
    default, plain = (pybridge.crosscheck(frame, seed=1, m=2, plain=p) for p in (False, True))
    assert default.to_frame().agrees.tolist() == [True, False]
    assert any("rescaled" in note.message for note in default.notes)
    assert plain.agrees
