import errno
import json
import os
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import psutil
import pytest

from pybridge.api.report import report_study
from pybridge.api.study import run_study
from pybridge.base.errors import InputError, MemoryLimitError, MethodError, SetupError
from pybridge.study import runner
from pybridge.study.store import Shard, writing

COMMAND = ("-c", "import toy_study; toy_study.main()", "study")


def parts(folder):
    return sorted(folder.glob("results/part-*.parquet"))


def assert_same(*folders, as_in):
    ours, theirs = report_study(*folders), report_study(as_in)
    pd.testing.assert_frame_equal(ours.rows(), theirs.rows(), check_exact=True)
    assert ours.to_frame().to_csv() == theirs.to_frame().to_csv()


@pytest.fixture
def serial(toy, tmp_path):
    return run_study(toy(), tmp_path / "serial", jobs=1).folder


def test_a_known_bias_and_coverage_are_found(toy, tmp_path):
    run_study(toy(), tmp_path / "out", replicates=600, jobs=1)
    summary = report_study(tmp_path / "out").to_frame().set_index(["scenario", "method", "metric"])
    # Those seen with chance expit(2x) have E[x] = 2 E[x expit(2x)] = 0.6057.
    for cell, truth in {
        ("mcar", "cases"): 0,
        ("mar", "whole"): 0,
        ("mar", "cases"): 0.6057,
    }.items():
        error = summary.loc[*cell, "error"]
        assert error["mean"] == pytest.approx(truth, abs=4 * error.mc_error)
    assert summary.loc["mcar", "whole", "error"].sd == pytest.approx((2 / 200) ** 0.5, rel=0.1)
    assert summary.loc["mcar", "cases", "covered"]["mean"] == pytest.approx(0.95, abs=0.03)


def test_replicates_and_scenarios_can_be_added(toy, serial, tmp_path):
    out = tmp_path / "out"
    assert run_study(toy(), out, replicates=5, only="mar", jobs=1).ran == 5
    assert run_study(toy(), out, jobs=1).ran == 19
    assert run_study(toy(), out, jobs=1).ran == 0
    assert_same(out, as_in=serial)
    assert len(pd.read_parquet(out / "results")) == 12 * 2 * 2 * 2


def test_two_workers_give_the_same_though_one_dies(toy, serial, tmp_path, monkeypatch):
    trigger = tmp_path / "die"
    trigger.touch()
    monkeypatch.setenv("TOY_DIE_ONCE", str(trigger))
    run_study(toy(), tmp_path / "out", jobs=2)
    assert not trigger.exists()
    assert_same(tmp_path / "out", as_in=serial)


def test_a_replicate_that_always_kills_its_worker_is_a_failure(toy, tmp_path):
    file = toy("seed = 7\nfaults.dies = [2]")
    result = run_study(file, tmp_path / "out", replicates=4, only="mar", jobs=2)
    assert result.results.failures().values.tolist() == [
        ["mar", method, "its worker died each time that it was tried", 1, 2]
        for method in ("cases", "whole")
    ]
    assert set(result.results.summary().n) == {3}


def test_a_failure_is_counted_and_never_replaced(toy, serial, tmp_path, run):
    file, out = toy("seed = 7\nfaults.raises = [2, 5]"), tmp_path / "out"
    assert (
        "failed in 2 of 12 replicates: no luck" in run("study", file, "--out", out, "--jobs", 1).out
    )
    assert run_study(file, out, jobs=1).ran == 0
    summary = report_study(out).to_frame()
    counts = summary.groupby("method")[["replicates", "n", "failed"]].agg(set)
    assert counts.values.tolist() == [[{12}, {10}, {2}], [{12}, {12}, {0}]]
    rows, clean = report_study(out).rows(), report_study(serial).rows()
    assert set(rows[rows.metric == "failed"].reason) == {"no luck"}
    kept = ~(clean.replicate.isin([2, 5]) & (clean.method == "cases"))
    assert rows[rows.metric != "failed"].value.tolist() == clean[kept].value.tolist()
    assert run("report", out).code == 0
    assert "Methods had 4 failures" in (out / "report.html").read_text()


def test_a_killed_run_leaves_no_worker_and_resumes(toy, serial, tmp_path, spawn, until):
    out = tmp_path / "out"
    process = spawn(
        *COMMAND, toy(), "--out", out, "--jobs", 2, env=os.environ | {"TOY_PAUSE": "0.2"}
    )
    until(lambda: parts(out))
    workers = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()

    def gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(gone, workers)))
    (out / "results" / ".0.partial.parquet").write_bytes(b"PAR1 half written")
    assert 0 < run_study(toy(), out, jobs=1).ran < 24
    assert_same(out, as_in=serial)
    assert sorted((out / "results").iterdir()) == parts(out)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_stopped_says_only_that(toy, tmp_path, spawn, until, sent):
    """The signal reaches all its processes, as Ctrl-C does, while the workers are starting."""
    process = spawn(
        *(*COMMAND, toy(), "--out", tmp_path / "out", "--jobs", 2, "--replicates", 100_000),
        stderr=subprocess.PIPE,
        start_new_session=True,
    )

    def started():
        children = psutil.Process(process.pid).children()
        return sum("LokyProcess" in " ".join(child.cmdline()) for child in children) == 2

    until(lambda: started() or process.poll() is not None)
    time.sleep(0.1)
    os.killpg(process.pid, sent)
    (line,) = process.communicate(timeout=120)[1].decode().splitlines()
    assert (line.partition(".")[0], process.returncode) == ("Stopped", 128 + sent)


def test_a_fault_in_one_methods_preparation_is_counted(toy, tmp_path, monkeypatch):
    file = toy()
    import toy_study

    def prepare(self, method):
        if method == "cases":
            raise ZeroDivisionError("no luck")

    real_run, real_cases = toy_study.Means.run, toy_study.ToyStudy.build_scenarios
    monkeypatch.setattr(toy_study.Normal, "fixed", True)
    monkeypatch.setattr(toy_study.Means, "prepare", prepare, raising=False)
    monkeypatch.setattr(
        toy_study.Means, "run", lambda self, m, r: prepare(self, m) or real_run(self, m, r)
    )
    monkeypatch.setattr(
        toy_study.ToyStudy,
        "build_scenarios",
        lambda *given: (replace(case, redraw_mask=False) for case in real_cases(*given)),
    )
    result = run_study(file, tmp_path / "out", only="mar", replicates=1, jobs=1)
    assert result.results.failures().values.tolist() == [
        ["mar", "cases", "ZeroDivisionError: no luck", 1, 1]
    ]
    assert "1 replicate over 1 scenario" in result.headline()
    assert "; 1 failure\n" in result.headline()


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        MemoryLimitError("It needs more memory."),
        MethodError("R stopped in run_mice: cannot allocate vector of size 2.1 Gb"),
        ValueError("std::bad_alloc"),
    ],
)
def test_a_lack_of_memory_stops_the_run_and_is_no_methods_failure(
    toy, serial, tmp_path, monkeypatch, error
):
    def run(*arguments):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr("toy_study.Means.run", run)
        with pytest.raises((SetupError, MemoryLimitError), match="memory"):
            run_study(toy(), tmp_path / "out", jobs=1)
    assert run_study(toy(), tmp_path / "out", jobs=1).ran == 24
    assert_same(tmp_path / "out", as_in=serial)


def test_more_replicates_than_the_memory_can_track_are_refused(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("pybridge.base.resources.available_memory", lambda: (10**8, "here"))
    with pytest.raises(InputError, match="Keeping track of 2,000,000 replicates needs"):
        run_study(toy(), tmp_path / "out", replicates=10**6)
    assert not (tmp_path / "out").exists()


def test_a_full_disk_stops_the_run_and_damages_nothing(toy, serial, tmp_path, monkeypatch):
    out, write = tmp_path / "out", Path.write_bytes

    def fill(path, content):
        if len(parts(out)) < 2:
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill)
        patch.setattr(runner, "_BATCH_SECONDS", 0)
        with pytest.raises(InputError, match="No space left"):
            run_study(toy(), out, jobs=1)
    assert "4 of 24 replicates" in report_study(out).headline()
    assert run_study(toy(), out, jobs=1).ran == 20
    assert_same(out, as_in=serial)


def test_shards_merge_from_one_folder_or_several(toy, serial, tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    for shard, out in (("1/3", one), ("3/3", one), ("2/3", two)):
        assert run_study(toy(), out, shard=shard, jobs=1).ran == 8
    assert_same(two, one, as_in=serial)
    assert_same(one, two, serial, as_in=serial)  # a replicate that is there twice counts once
    assert run_study(toy(), one, jobs=1).ran == 8
    assert_same(one, as_in=serial)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("seed = 8", "`seed` was 7 and is now 8"),
        ("seed = 7\npeople = 50", "`data.people` was 200 and is now 50"),
        ("seed = 7\nfaults.raises = [1]", r"`analysis.raises` was the default and is now \[1\]"),
    ],
)
def test_changed_settings_are_never_mixed(toy, serial, tmp_path, keys, message):
    before = (serial / "manifest.json").read_bytes(), parts(serial)
    for shard in (None, "1/2"):
        with pytest.raises(InputError, match=message):
            run_study(toy(keys), serial, replicates=20, jobs=1, shard=shard)
    assert ((serial / "manifest.json").read_bytes(), parts(serial)) == before
    other = run_study(toy(keys), tmp_path / "other", jobs=1).folder
    with pytest.raises(InputError, match="other settings"):
        report_study(serial, other)
    shutil.copy(parts(other)[0], serial / "results")
    with pytest.raises(InputError, match="was not made with the settings"):
        report_study(serial)


def test_another_release_does_not_add_to_results(toy, serial, monkeypatch):
    monkeypatch.setattr("pybridge.__version__", "99")
    with pytest.raises(InputError, match=r"versions\.pybridge"):
        run_study(toy(), serial, jobs=1)


def test_a_drawn_seed_is_kept_for_the_resume(toy, tmp_path):
    seed = run_study(toy(""), tmp_path / "a", replicates=3, jobs=1).results.manifest.seed
    run_study(toy(""), tmp_path / "a", jobs=1)
    assert_same(tmp_path / "a", as_in=run_study(toy(""), tmp_path / "b", seed=seed, jobs=1).folder)
    with pytest.raises(InputError, match="Shards must share a seed"):
        run_study(toy(""), tmp_path / "c", shard="1/2")


def test_only_the_shards_of_one_split_run_in_a_folder_at_once(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("pybridge.study.locks._PATIENCE", 0)
    with writing(tmp_path / "out", Shard(1, 2)):
        assert run_study(toy(), tmp_path / "out", shard="2/2", jobs=1).ran == 12
        for shard in (None, "1/2", "1/3"):
            with pytest.raises(InputError, match="Another run"):
                run_study(toy(), tmp_path / "out", shard=shard, jobs=1)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:30] + b"??" + data[32:]]
)
def test_a_damaged_part_is_named_and_can_be_redone(toy, serial, tmp_path, damage):
    out = shutil.copytree(serial, tmp_path / "out")
    part = parts(out)[0]
    part.write_bytes(damage(part.read_bytes()))
    with pytest.raises(InputError, match=part.name):
        report_study(out).to_frame()
    part.unlink()
    run_study(toy(), out, jobs=1)
    assert_same(out, as_in=serial)


def test_another_programs_manifest_is_left_alone(toy, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"name": "site"}))
    with pytest.raises(InputError, match=r"manifest\.json"):
        run_study(toy(), tmp_path, jobs=1)
    assert json.loads((tmp_path / "manifest.json").read_text()) == {"name": "site"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shard", "0/4"], "from 1 to N"),
        (["--shard", "13/20"], "would be empty"),
        (["--only", "mar,mcra"], "Did you mean 'mcar'"),
        (["--replicates", "0"], "from 1 to"),
        (["--jobs", "0"], "1 or more"),
        (["--seed", "-1"], "The seed must be"),
        (["--engine", "julia"], "no engine 'julia'"),
    ],
)
def test_a_bad_option_is_explained(toy, tmp_path, run, options, message):
    done = run("study", toy(), "--out", tmp_path / "out", *options)
    assert done.code == 2
    assert message in done.err
