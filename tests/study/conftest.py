import os
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import pytest

from pybridge.base.registry import REGISTERED


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Writes the file of a toy study, with more keys if given. Other processes can import it."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    monkeypatch.setitem(REGISTERED["kind of study"], "toy", import_module("toy_study").ToyStudy)

    def write(more="seed = 7"):
        path = tmp_path / "toy.toml"
        path.write_text(f'kind = "toy"\nreplicates = 12\n{more}')
        return path

    return write


@pytest.fixture
def spawn():
    """Starts Python with some arguments, and ends the process after the test."""
    started = []

    def start(*arguments, **options):
        started.append(subprocess.Popen([sys.executable, *map(str, arguments)], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def until():
    """Waits for a condition."""

    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait
