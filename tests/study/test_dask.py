import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from pybridge.api.report import report_study
from pybridge.api.study import run_study
from pybridge.base.errors import SetupError
from pybridge.study import pools, runner

distributed = pytest.importorskip("distributed")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def test_a_cluster_gives_the_same_results_though_its_processes_are_killed(
    toy, tmp_path, spawn, until, monkeypatch
):
    monkeypatch.setattr(runner, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(pools, "_CONNECT_SECONDS", 3)
    card, out, file = tmp_path / "scheduler.json", tmp_path / "out", toy()
    arguments = ("-m", "dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", card)
    scheduler = spawn(*arguments, **SILENT)
    until(lambda: card.exists() and card.read_text().endswith("}"))
    address, workers = json.loads(card.read_text())["address"], []
    for name in "ab":
        (tmp_path / name).mkdir()
        arguments = ("-m", "dask", "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny")
        environment = os.environ | {"TOY_PAUSE": "0.05"}
        workers.append(spawn(*arguments, cwd=tmp_path / name, env=environment, **SILENT))

    def saved():
        return len(list(out.glob("results/part-*")))

    with distributed.Client(address) as client, ThreadPoolExecutor(1) as thread:
        client.wait_for_workers(2)
        running = thread.submit(run_study, file, out, replicates=20, scheduler=address)
        until(lambda: saved() >= 4 or running.done())
        assert all(client.processing().values())  # so the one that is killed has work in hand
        workers[0].kill()
        assert running.result().ran == 40
        assert len(client.nthreads()) == 1
    serial = run_study(file, tmp_path / "serial", replicates=20, jobs=1).folder
    assert report_study(out).rows().equals(report_study(serial).rows())

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run_study, file, out, replicates=500, scheduler=address)
        until(lambda: saved() > 20 or running.done())
        scheduler.kill()
        with pytest.raises(SetupError, match="has gone"):
            running.result()
    assert 40 < report_study(out).results.counts.total() < 1000


def test_an_address_without_a_scheduler_is_explained(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match="No Dask scheduler answers"):
            run_study(toy(), tmp_path / "out", scheduler=f"127.0.0.1:{closed.getsockname()[1]}")
