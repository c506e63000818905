"""How a command ends: its exit code, and its last words."""

import subprocess
import sys

import pytest

import pybridge

FAILING = """
import pybridge.api.doctor, pybridge.cli
pybridge.api.doctor.doctor = lambda: 1 / 0
pybridge.cli.main(["doctor"])
"""


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("error", [MemoryError(), ImportError("a.so: failed to map segment")])
def test_running_out_of_memory_is_explained(run, monkeypatch, error):
    def doctor():
        raise error

    monkeypatch.setattr("pybridge.api.doctor.doctor", doctor)
    done = run("doctor")
    assert (done.code, done.err[:26]) == (2, "Error: The memory ran out.")


def test_a_crash_does_not_exit_as_a_failed_check_does():
    done = python("-c", FAILING)
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (70, True)


def test_sampling_a_vine_ends_in_silence(tmp_path):
    table = pybridge.data("actg175").to_frame()[:200]
    trial = pybridge.Trial(table, arm="arms", baseline=["age", "wtkg"], outcome="cd420")
    pybridge.fit(trial, "mi", baseline="vine", seed=1).save(model := tmp_path / "model.json")
    options = ("--out", tmp_path / "out.csv", "--seed", 1, "--quiet")
    done = python("-m", "pybridge", "sample", model, *options)
    assert (done.returncode, done.stderr) == (0, "")
