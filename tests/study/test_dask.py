import importlib
import json
import logging
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.api.report import report_study
from pybridge.api.study import run_study
from pybridge.base.errors import SetupError
from pybridge.study import cluster, runner
from pybridge.study.registered import registering

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def test_a_cluster_gives_the_same_results_though_its_processes_are_killed(
    toy, tmp_path, spawn, until, monkeypatch, caplog
):
    monkeypatch.setattr(runner, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 3)
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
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
    assert "Traceback" not in caplog.text


def test_a_paused_workers_tasks_go_to_another_and_the_last_pause_is_an_error(
    toy, tmp_path, monkeypatch, until
):
    def pause(worker):
        worker.status = distributed.core.Status.paused  # as its memory monitor does

    def run(self, method, replicate):
        if (worker := distributed.get_worker()).name == 0:
            worker.loop.add_callback(pause, worker)
        time.sleep(0.01)
        return real_run(self, method, replicate)

    file, out = toy(), tmp_path / "out"
    real_run = importlib.import_module("toy_study").Means.run
    monkeypatch.setattr("toy_study.Means.run", run)
    monkeypatch.setattr(cluster, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(runner, "_POLL_SECONDS", 0.1)
    settings = {"distributed.scheduler.work-stealing": False}
    settings["distributed.worker.memory.pause"] = False  # or the monitor would resume them
    options = {"processes": False, "protocol": "inproc", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(settings),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
    ):
        result = run_study(file, out, scheduler=local.scheduler_address)
        assert (result.ran, result.to_frame().failed.sum()) == (24, 0)
        assert local.workers[0].status.name == "paused"
        local.loop.add_callback(pause, local.workers[1])
        until(lambda: not local.scheduler.running)
        with pytest.raises(SetupError, match=r"Every Dask worker has paused.*--memory-limit"):
            run_study(file, out, replicates=20, scheduler=local.scheduler_address)


def test_an_address_without_a_scheduler_is_explained(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match="No Dask scheduler answers"):
            run_study(toy(), tmp_path / "out", scheduler=f"127.0.0.1:{closed.getsockname()[1]}")


def test_a_registered_method_reaches_a_worker_for_one_run(tmp_path):
    def zeros(frame, rng):
        return frame.fillna({"x2": 0.0})

    def registered():
        from pybridge.base.registry import REGISTERED

        return list(REGISTERED["missing-data method"])

    file = tmp_path / "study.toml"
    file.write_text('kind="propensity"\nseed=1\nreplicates=2\nmethods=["zeros"]')
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1}
    with registering({}), distributed.Client(**local, set_as_default=False) as client:
        MISSING_DATA_METHODS.register(zeros)
        remote = run_study(file, tmp_path / "remote", scheduler=client.scheduler.address).results
        serial = run_study(file, tmp_path / "serial", jobs=1).results
        assert list(client.run(registered).values()) == [[]]
    assert remote.failures().empty and remote.rows().equals(serial.rows())
