"""Users' code: its fingerprint, its seeds, its way to the workers, and the consent to run it."""

import pickle
import random
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge import InputError
from pybridge.base.documents import Document
from pybridge.engines.r import REngine
from pybridge.study.own.fingerprint import Fingerprint
from pybridge.study.own.python_code import importing_from
from pybridge.study.sending import serialize

IMPORTS = """
import dataclasses, functools, os, random, sys, time
import msgspec, numpy as np, pandas as pd, pybridge
from numpy.random import normal
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
"""
CELL = '''
SHIFT, WEIGHTS, NAMES = 0.25, np.array([1.0, 2.0]), {"x", "y", "arm"}
LOOKUP, UNUSED = pd.DataFrame({"a": [1, 2], "b": ["u", "v"]}), 17
rng, noise, forest = np.random.default_rng(), stats.norm(0, 3), ExtraTreesRegressor(2)

@functools.cache
def helper(k, power=2):
    return k**power if k < 3 else helper(k - 1)

@dataclasses.dataclass
class Scale:
    by: float
    @property
    def twice(self):
        return self.by * 2

class Record(msgspec.Struct, frozen=True):
    size: int = 7
    def __post_init__(self):
        assert self.size
    def bigger(self):
        return Record(self.size + 1)

def make(offset):
    scale = Scale(1.5)
    def method(table):
        """Words."""
        drawn = np.random.normal() + normal() + random.random() + rng.random() + noise.rvs()
        drawn += forest.fit(table[["y"]], table.y).predict(table[["y"]] + 0.1)[0]  # a comment
        fixed = SHIFT + WEIGHTS.sum() + len(NAMES) + len(LOOKUP) + helper(4) + scale.twice
        return table.y.mean() + drawn + fixed + offset + Record().bigger().size, 1
    return method

method = make(10)
'''
RUN = """
def source(rng):
    return pd.DataFrame({"y": normal(size=9)})

def stall(table, seed):
    while os.environ.get("STALL") == str(seed):
        time.sleep(0.05)
    return pybridge.impute(table.assign(x=table.y.mask(table.y > 0.8)), m=2).table(1).x.mean()

pybridge.simulate(source, {"own": method, "stall": stall}, truth=0, seed=1, replicates=12,
                  out=sys.argv[1], jobs=int(sys.argv[2]))
"""


def fingerprint(*cells):
    names = {"__name__": "__main__"}
    for cell in cells:
        exec(cell, names)
    return Fingerprint(names["method"]).hashes


def test_the_same_code_has_one_fingerprint_however_it_is_laid_out():
    edited = CELL.replace("Words.", "More words.").replace("# a comment", "\n\n").replace("17", "9")
    assert fingerprint(IMPORTS + CELL) == fingerprint(IMPORTS, CELL, "\n\n" + edited)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("y.mean()", "y.median()", "its code"),
        ("0.25", "0.26", "SHIFT"),
        ("2.0]", "2.5]", "WEIGHTS"),
        ('"arm"}', '"age"}', "NAMES"),
        ('"v"', '"w"', "LOOKUP"),
        ("norm(0, 3)", "norm(0, 4)", "noise"),
        ("Regressor(2)", "Regressor(3)", "forest"),
        ("k - 1", "k - 2", "helper"),
        ("power=2", "power=3", "helper"),
        ("by * 2", "by * 3", "scale"),
        ("Scale(1.5)", "Scale(1.6)", "scale"),
        ("int = 7", "int = 8", "Record"),
        ("make(10)", "make(11)", "offset"),
    ],
)
def test_a_change_to_anything_that_a_function_uses_is_named(old, new, name):
    before, after = fingerprint(IMPORTS, CELL), fingerprint(IMPORTS, CELL.replace(old, new))
    assert [key for key in before if before[key] != after[key]] == [name]


def test_a_scripts_documents_arrive_whole_and_return_as_themselves():
    class Base(Document, kw_only=True, tag="base"):
        size: int = 1

    class Own(Base, tag="own"):
        names: list[str] = msgspec.field(default_factory=list, name="labels")

        def total(self):
            return self.size + len(self.names) + isinstance(self, Own)

    code = (
        "import pickle, sys; from pybridge.study.sending import serialize; import msgspec\n"
        "own = pickle.load(sys.stdin.buffer)\n"
        "found = own, own.total(), type(own)().names, msgspec.json.encode(own)\n"
        "sys.stdout.buffer.write(serialize(found, ''))"
    )
    own = Own(["a"], size=5)
    there = subprocess.run(
        [sys.executable, "-c", code], input=serialize(own, ""), capture_output=True
    )
    assert pickle.loads(there.stdout) == (own, 7, [], msgspec.json.encode(own))


def test_a_resume_takes_the_same_code_and_what_it_cached_but_no_other(simulate, tmp_path):
    calls, shift = [], 0

    def method(table):
        calls.append(1)
        return table.y.mean() + shift, 1

    np.random.seed(5)  # noqa: NPY002
    ran = [simulate({"own": method}, out=tmp_path, replicates=n).ran for n in (2, 5, 5)]
    assert ran == [2, 3, 0] and len(calls) == 5
    assert np.random.random() == np.random.RandomState(5).random()  # noqa: NPY002
    shift = 1
    with pytest.raises(InputError, match=r"own.*code\.shift` has changed"):
        simulate({"own": method}, out=tmp_path)


def test_a_script_that_is_killed_on_two_workers_resumes_to_the_same_results(
    tmp_path, spawn, until, monkeypatch
):
    (script := tmp_path / "script.py").write_text(IMPORTS + CELL + RUN)
    assert spawn(script, tmp_path / "whole", 1).wait() == 0
    whole = pybridge.report_study(tmp_path / "whole").rows()
    with monkeypatch.context() as stalling:
        stalling.setenv("STALL", str(whole.seed.iloc[-1]))
        killed = spawn(script, tmp_path / "out", 2, stderr=subprocess.DEVNULL)
    until(lambda: len([*tmp_path.glob("out/results/part*")]) > 2 or killed.poll() is not None)
    killed.kill()
    assert killed.wait() < 0 and len(pybridge.report_study(tmp_path / "out").rows()) < len(whole)
    assert spawn(script, tmp_path / "out", 1).wait() == 0
    pd.testing.assert_frame_equal(pybridge.report_study(tmp_path / "out").rows(), whole)
    assert whole.query("metric == 'estimate'").value.nunique() == 24


@pytest.fixture
def files(tmp_path):
    texts = {
        "study.toml": 'kind = "simulate"\nsource = "parts:source"\ntruth = "mean"\nseed = 1\n'
        'replicates = 4\ngrid = { mean = [0, 1] }\nmethods = { own = "parts.py:method" }',
        "parts.py": "import pathlib, pandas as pd, shifts\n"
        "pathlib.Path(__file__).with_name('ran').touch()\n"
        "def source(rng, mean): return pd.DataFrame({'y': rng.normal(mean, size=5)})\n"
        "def method(table): return table.y.mean() + shifts.shift(), table.y.sem()",
        "shifts.py": "SIZE = 1\ndef shift(): return SIZE",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_file_runs_code_only_with_consent_and_a_report_never(files, run):
    study = ["study", files / "study.toml", "--out", files / "out", "--jobs", 1]
    refused = run(*study)
    assert refused.code == 2 and "--allow-code" in refused.err and not (files / "ran").exists()
    assert run(*study, "--allow-code").code == 0
    (files / "ran").unlink()
    assert run("report", files / "out", "--only", "mean=1").code == 0
    assert not (files / "ran").exists()
    assert list(pd.read_csv(files / "out" / "performance.csv").truth) == [0, 1]
    (files / "shifts.py").write_text("SIZE = 2\ndef shift(): return SIZE")
    assert "code.shifts` has changed" in run(*study, "--allow-code").err


def test_dask_workers_need_none_of_the_users_modules_and_shards_agree(files):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        address = cluster.scheduler_address
        remote = pybridge.run_study(files, files / "dask", scheduler=address, allow_code=True)
    for shard in ("1/2", "2/2"):
        with importing_from(files):
            options = {"truth": "mean", "grid": {"mean": [0, 1]}, "seed": 1, "replicates": 4}
            merged = pybridge.simulate(
                "parts:source",
                {"own": "parts:method"},
                out=files / "s",
                shard=shard,
                jobs=1,
                **options,
            )
    assert len(merged.rows()) * 2 == len(remote.results.rows()) and not remote.notes
    pd.testing.assert_frame_equal(pybridge.report_study(files / "s").rows(), remote.results.rows())


@pytest.mark.r
def test_r_functions_get_the_seed_the_grid_and_the_types(simulate, values, tmp_path):
    (tmp_path / "helpers.R").write_text("shift <- 0")
    (tmp_path / "mine.R").write_text("""source("helpers.R")
        draw <- function(table, seed) c(runif(1) + shift, seed)
        make <- function(n) data.frame(y = c(NA, rnorm(n - 1)), k = 1:n, site = c("b", NA, "a"))
        types <- function(d, ...) {
          stopifnot(identical(levels(d$site), c("a", "b")), is.na(d$site[2]), !is.nan(d$y[1]))
          warning("mind")
          list(estimate = sum(d$k) + list(...)$n, se = 1)
        }
        fill <- function(d) lapply(1:2, function(k) replace(d, "y", k))
        stops <- function(d) stop("no luck")""")
    script, out = tmp_path / "mine.R", tmp_path / "out"
    methods = {name: f"{script}:{name}" for name in ("draw", "types")}
    methods["fill"] = f"{script}:fill", lambda table: (table.y[0], 0.5)
    options = {"source": f"{script}:make", "grid": {"n": [6]}}
    study = simulate(methods, out=out, **options)
    found, seeds = values(study), study.rows().seed.unique().tolist()
    code = f"for (s in c({str(seeds)[1:-1]})) {{ set.seed(s); cat(runif(1), '') }}"
    in_r = subprocess.run(["Rscript", "-e", code], capture_output=True, check=True).stdout
    assert list(found.draw) == pytest.approx(list(map(float, in_r.split())), abs=1e-6)
    assert list(values(study, "standard_error").draw) == seeds
    assert list(found.types) == [27] * 3 and study.results.notes().note.item() == "R: mind"
    assert list(found.fill) == [1.5] * 3 and list(values(study, "standard_error").fill) == [1] * 3
    assert "R stopped in stops: no luck" in str(simulate({"r": f"{script}:stops"}))
    with pytest.raises(InputError, match="defines no such function"):
        simulate({"r": f"{script}:mean"})
    (tmp_path / "helpers.R").write_text("shift <- 1")
    with pytest.raises(InputError, match=r"helpers\.R` has changed"):
        simulate(methods, out=out, **options)


def test_unseeded_generators_repeat_in_a_study_and_only_there(simulate, values):
    def method(table):
        return np.random.default_rng().random() - np.random.default_rng().random()

    first, again = (values(simulate({"own": method})).own for _ in range(2))
    assert list(first) == list(again) and first.nunique() == 3 and first.all()
    assert np.random.bit_generator.randbits.__self__.__class__ is random.SystemRandom


def test_a_library_that_is_imported_inside_a_function_counts_by_its_version(monkeypatch):
    cell = "def method(table):\n    import os, scipy.stats\n    from sklearn import svm"
    before = fingerprint(cell)
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0")
    after = fingerprint(cell)
    assert [key for key in before if before[key] != after[key]] == ["scipy.stats", "sklearn"]


@pytest.mark.r
def test_the_ways_in_which_r_names_an_estimate_agree(simulate, values, tmp_path):
    forms = {
        "c(b, s, df)": "t",
        "c(b, s, df = df)": "t",
        "c(arm = b[[1]], se = s[[1]], df = df)": "t",
        "c(b, s, confint(fit)['arm', ])": "t",
        "fit": "t",
        "glm(y ~ arm + x, data = d)": "t",
        "c(b, s)": "z",
        "c(b, s[[1]])": "z",
        "c(b[[1]], s)": "z",
        "c(se = s, estimate = b)": "z",
        "coef(summary(fit))": "z",
        "coef(fit)[1:2]": "",
    }
    lead = "fit <- lm(y ~ arm + x, d); b <- coef(fit)[2]; s <- sqrt(diag(vcov(fit)))[2]"
    lines = [
        f"f{k} <- function(d) {{ {lead}; df <- fit$df.residual; {form} }}"
        for k, form in enumerate(forms)
    ]
    (script := tmp_path / "mine.R").write_text("\n".join(lines))
    methods = {form: f"{script}:f{k}" for k, form in enumerate(forms)}
    study = simulate(methods | {"ours": "y ~ arm + x"}, replicates=1)
    estimate, se, lower = (
        values(study, m).iloc[0] for m in ("estimate", "standard_error", "lower")
    )
    wanted = {"t": lower.ours, "z": estimate.ours - 1.959964 * se.ours, "": np.nan}
    for form, interval in forms.items():
        expected = [estimate.ours, wanted[interval]]
        assert [estimate[form], lower[form]] == pytest.approx(expected, 1e-5, nan_ok=True), form


@pytest.mark.r
def test_another_version_of_an_r_package_is_refused(simulate, tmp_path, monkeypatch):
    (script := tmp_path / "mine.R").write_text("library(splines)\nf <- function(d) MASS::ginv(2)")
    methods, out, version = {"r": f"{script}:f"}, tmp_path / "out", REngine.version
    assert [simulate(methods, out=out).ran for _ in range(2)] == [3, 0]
    for package in ("splines", "MASS"):
        monkeypatch.setattr(
            REngine, "version", lambda r, p=None, new=package: "99" if p == new else version(r, p)
        )
        with pytest.raises(InputError, match=f"package {package}` was .* and is now '99'"):
            simulate(methods, out=out)


@pytest.mark.r
def test_the_manuals_script_and_study_file_run_and_agree(tmp_path):
    page = (Path(__file__).parents[3] / "docs/reference/simulate.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.S))
    assert len(blocks["py"].splitlines()) < 30
    (tmp_path / "mine.R").write_text(blocks["r"])
    (tmp_path / "script.py").write_text(blocks["py"].replace("=500", "=4"))
    (tmp_path / "parts.py").write_text(blocks["py"].partition("study = ")[0])
    (tmp_path / "study.toml").write_text(blocks["ini"])
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "results" / "performance.csv")
    assert len(table) == 12 and not table.failed.any() and table.coverage.notna().all()
    html = (tmp_path / "results" / "report.html").read_text(encoding="utf-8")
    assert all(plot in html for plot in ("Zip plots", "Lollipop plots", "nested-loop plot"))
    pybridge.run_study(tmp_path, tmp_path / "file", replicates=4, jobs=1, allow_code=True)
    from_file = pybridge.report_study(tmp_path / "file").performance()
    assert list(from_file.bias) == pytest.approx(list(table.bias))
