"""R's files, as live R saves them."""

import gzip
import os
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pybridge import InputError, init, read_trial, write_table
from pybridge.trial.files import read_table
from pybridge.trial.spec_parsing import parse_spec

pytestmark = pytest.mark.r

PLAIN = """d <- data.frame(arm = c(0L, 1L, 0L, 1L), n = c(1L, NA, 5L, 9L),
    ok = c(TRUE, NA, FALSE, TRUE), day = as.Date(c("2020-01-25", NA, "1958-03-04", NA)),
    grade = ordered(c("low", "high", NA, "mid"), c("low", "mid", "high")),
    site = factor(c("b", NA, "a", "c")), text = c("u ?\\"", NA, "\\u00e9", "u"),
    x = c(0.5, NA, 2, 3));"""
CLASSES = """
e <- data.frame(arm = c(0, 1, 0, 1), row = 1:4, digits = as.character(c(7, NA, 9, 10)))
e$pain <- structure(c(1, 2, 9, 98), labels = c(Mild = 1, Bad = 2, Refused = 9), label = "Pain",
    na_values = 9, na_range = c(90, Inf), class = c("haven_labelled_spss", "haven_labelled"))
bits <- as.raw(c(0xe0, 0x93, 4, rep(0, 12), 0x80, rep(0xff, 8), 0, 0, 0, 0, 1, 0, 0, 0))
e$big <- structure(readBin(bits, "double", 4, endian = "little"), class = "integer64")
stamps <- c("2020-03-09 00:00", "2020-07-01 23:30", NA, "9999-12-31 00:00")
e$here <- as.POSIXct(stamps, format = "%Y-%m-%d %H:%M")
e$there <- as.POSIXct(stamps, "Asia/Tokyo", format = "%Y-%m-%d %H:%M")
e$parts <- strptime(stamps, "%Y-%m-%d %H:%M")
e$clock <- structure(c(30600, NA, 0, 60), units = "secs", class = c("hms", "difftime"))
e$wait <- as.difftime(c(3, 1, NA, 2), units = "days")
e$z <- scale(c(1, 1, 3, 3), scale = FALSE)
e$s <- cbind(time = 4:1, status = c(1, 0, 1, 0))
e$sorted <- sort(c(4.5, 1, 3, 2))
e$latin <- iconv(c("\\u00e9", "a", "a", "a"), "UTF-8", "latin1")
e$nested <- list(1, mean, "a", NULL); e$bytes <- as.raw(1:4); e$complex <- 1i * 1:4
e$garbled <- c("a", rawToChar(as.raw(c(0xe9, 0x41))), "b", "c")
saveRDS(e, "classes.rds")
"""
WORKSPACE = """
f <- compiler::cmpfun(function(x, ...) { for (i in x) if (i > 1) print(list(i, ...)); x })
fit <- lm(mpg ~ wt, mtcars); family <- binomial(); box <- new.env(); box$self <- box
delayedAssign("later", stop(), assign.env = box); space <- asNamespace("stats")
base <- .BaseNamespaceEnv; primitive <- sum; bytes <- as.raw(1:3); call <- quote(a + b)
pointer <- new("externalptr"); s4 <- setClass("P", representation(x = "numeric"))(x = 1)
long <- 1:2e9; for (k in 1:2000) assign(paste0("v", k), k)
saved <- c(setdiff(ls(), c("d", "e")), "d")
save(list = saved, file = "workspace.RData"); save(list = saved, file = "ascii.rda", ascii = TRUE)
saveRDS(d, "plain.rds", compress = FALSE); saveRDS(d, "old.rds", version = 2)
saveRDS(d, "xz.rds", compress = "xz"); saveRDS(d, "bz.rds", compress = "bzip2")
writeBin(serialize(d, NULL, ascii = NA), "hex.rds")
writeBin(serialize(d, NULL, xdr = FALSE), "native.rds")
"""
SPEC = parse_spec({"arm": "arm", "baseline": ["n", "ok", "day", "grade", "site", "text", "x"]})


def rscript(code, folder):
    (folder / "script.R").write_text(code)
    program = Path(os.environ["R_HOME"], "bin", "Rscript")
    environment = os.environ | {"TZ": "Europe/Berlin"}
    subprocess.run([program, "script.R"], cwd=folder, env=environment, check=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    rscript(f"{PLAIN} saveRDS(d, 'r.rds') {CLASSES} {WORKSPACE}", folder)
    packed = pa.compress(gzip.decompress((folder / "r.rds").read_bytes()), "zstd", asbytes=True)
    (folder / "zstd.rds").write_bytes(packed)
    return folder


def test_r_and_pybridge_read_each_others_files(folder):
    write_table(read_trial(folder / "r.rds", SPEC).to_frame(), folder / "back.rds")
    same = "d$text <- factor(d$text, levels(b$text)); stopifnot(identical(b, d))"
    rscript(f"{PLAIN} b <- readRDS('back.rds'); {same}", folder)


@pytest.mark.parametrize(
    "name",
    ["workspace.RData", "ascii.rda"]
    + [f"{way}.rds" for way in ("plain", "old", "xz", "bz", "zstd", "hex", "native")],
)
def test_every_way_of_saving_gives_the_same_table(folder, name):
    expected = read_trial(folder / "r.rds", SPEC).to_frame()
    pd.testing.assert_frame_equal(read_trial(folder / name, SPEC).to_frame(), expected)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
def test_each_class_is_read_as_r_prints_it(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        table = read_table(folder / "classes.rds")
    time.tzset()
    stamps = np.array(["2020-03-09", "2020-07-01T23:30", "NaT", "9999-12-31"], "M8[s]")
    for name in ("here", "there", "parts"):
        np.testing.assert_array_equal(table[name], stamps)
    expected = {
        "row": [1, 2, 3, 4],
        "digits": ["7", None, "9", "10"],
        "pain": ["Mild", "Bad", None, None],
        "big": [300_000, None, -1, 2**32],
        "clock": [timedelta(hours=8.5), None, timedelta(0), timedelta(minutes=1)],
        "wait": [3, 1, None, 2],
        "z": [-1, -1, 1, 1],
        "s.time": [4, 3, 2, 1],
        "sorted": [1, 2, 3, 4.5],
        "latin": ["é", "a", "a", "a"],
    }
    found = {name: [None if pd.isna(x) else x for x in table[name]] for name in expected}
    assert (found, table.attrs["labels"]) == (expected, {"pain": "Pain"})


def test_an_unreadable_column_matters_only_if_it_is_named(folder):
    path, unreadable = folder / "classes.rds", ["nested", "bytes", "complex", "garbled"]
    assert len(read_trial(path, parse_spec({"arm": "arm", "baseline": ["z"]}))) == 4
    assert set(unreadable) <= set(init(path, "arm").left_out)
    for name in unreadable:
        with pytest.raises(InputError, match=f"Column '{name}' has (an R object|text that is not)"):
            read_trial(path, parse_spec({"arm": "arm", "baseline": [name]}))


def test_a_file_cut_anywhere_is_refused(folder):
    whole = (folder / "plain.rds").read_bytes()
    for size in range(1, len(whole), 7):
        (folder / "cut.rds").write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged"):
            read_table(folder / "cut.rds")
