"""Folders on a file system without `flock`, as some clusters have."""

import errno
import fcntl
import subprocess

import pytest

from pybridge.api.study import run_study
from pybridge.base.errors import InputError
from pybridge.study import locks
from pybridge.study.parquet import Unit
from pybridge.study.store import Shard, writing

SECONDS = 0.5
ANOTHER_NODE = f"""
import socket, sys, time
socket.gethostname = lambda: "another-node"
from filelock import SoftFileLease
with SoftFileLease(sys.argv[1], lease_duration={SECONDS}, heartbeat_interval=0.02):
    print(flush=True)
    time.sleep(60)
"""


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK], ids=["Lustre", "NFS"])
def no_flock(monkeypatch, request):
    def flock(*arguments):
        raise OSError(request.param, "no locks here")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "_LEASE_SECONDS", SECONDS)
    monkeypatch.setattr(locks, "_PATIENCE", 0.3)


def test_a_run_on_another_node_holds_the_folder_until_it_is_killed(toy, tmp_path, spawn):
    other = spawn("-c", ANOTHER_NODE, tmp_path / ".lease", stdout=subprocess.PIPE)
    other.stdout.readline()
    assert "another-node" in (tmp_path / ".lease").read_text()
    with pytest.raises(InputError, match=r"Another run is writing .* holds .*\.lease\."):
        run_study(toy(), tmp_path, jobs=1, shard="1/2")
    other.kill()
    assert run_study(toy(), tmp_path, jobs=1).ran == 24
    assert not (tmp_path / ".lease").exists()


def test_a_run_that_has_lost_its_lease_saves_no_more(tmp_path, until):
    with writing(tmp_path, Shard()) as writer:
        (tmp_path / ".lease").unlink()
        until(lambda: writer._lock.compromise)
        with pytest.raises(InputError, match="lost its lock"):
            writer.add(Unit("mar", 1), b"")
    assert not list((tmp_path / "results").iterdir())
