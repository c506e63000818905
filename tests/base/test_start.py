"""What a user waits for first: the help, and compiled loops."""

import os
import subprocess
import sys

import pytest
from filelock import FileLock

LOOP = """
from pybridge.base.compiled import compiled

@compiled
def double(x):
    return 2 * x

print(double(4), len(double.stats.cache_hits))
"""


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=inherited | environment, text=True).split()


@pytest.mark.parametrize(("cache", "hits"), [("cache", "1"), ("__pycache__/cache", "0")])
def test_a_read_only_package_keeps_its_loops_in_the_users_cache_or_does_without(
    tmp_path, cache, hits
):
    (tmp_path / "__pycache__").touch()  # a file, in which not even the superuser can write
    (script := tmp_path / "loop.py").write_text(LOOP)
    runs = [python(script, XDG_CACHE_HOME=str(tmp_path / cache)) for _ in range(2)]
    assert runs == [["8", "0"], ["8", hits]]


def test_the_help_loads_no_heavy_library():
    code = "import atexit, sys, pybridge.cli; atexit.register(lambda: print(*sys.modules)); "
    printed = python("-c", code + "pybridge.cli.main(['--help'])")
    assert "pybridge.cli.commands.generate" in printed
    assert not {"numpy", "pandas", "numba", "matplotlib"} & {*printed}


@pytest.mark.parametrize(
    ("command", "spared"),
    [
        ("estimate t.csv --missing complete_cases", {"numba", "sklearn", "matplotlib"}),
        ("evaluate t.csv t.csv", {"sklearn", "scipy.stats", "matplotlib"}),
    ],
)
def test_a_command_loads_no_library_that_it_does_not_need(tmp_path, monkeypatch, command, spared):
    monkeypatch.chdir(tmp_path)
    rows = (f"{k % 2},{k * 7 % 31},{k * k % 23}\n" for k in range(40))
    (tmp_path / "t.csv").write_text("arm,x,y\n" + "".join(rows))
    (tmp_path / "t.toml").write_text('arm = "arm"\nbaseline = ["x"]\noutcome = "y"')
    code = "import atexit, sys, pybridge.cli; atexit.register(lambda: print(*sys.modules)); "
    loaded = set(python("-c", code + "pybridge.cli.main()", *command.split()))
    assert "pandas" in loaded
    assert not spared & loaded


def test_a_loop_is_not_saved_while_another_process_saves_one(tmp_path):
    (script := tmp_path / "loop.py").write_text(LOOP.replace("print(", "print(flush=True); print("))
    with FileLock(tmp_path / "__pycache__" / "numba.lock"):
        inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        waiting = subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=inherited)
        waiting.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            waiting.wait(3)
        assert not list(tmp_path.glob("__pycache__/*.nbi"))
    assert waiting.communicate()[0].split() == [b"8", b"0"]
    assert list(tmp_path.glob("__pycache__/*.nbi"))
