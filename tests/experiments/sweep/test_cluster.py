"""Sweeps on a real Ray instance, on the loopback address and with usage reports off."""

import ntpath
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

import ctc
from ctc.distributed import connecting
from ctc.encoder.runtime import gpu_share
from ctc.events import ignore
from ctc.experiments.sweep import cluster
from ctc.experiments.sweep.scheduling import Job
from ctc.spec import ContinualRun
from tests.command import invoke, spawn
from tests.experiments.sweep.test_sweep import scores
from tests.tiny import write_grid


def busy_worker(sweep, out):
    """One of the sweep's own workers, once it holds a model with a task saved."""
    while sweep.poll() is None:
        for process in psutil.Process(sweep.pid).children(recursive=True):
            with suppress(psutil.Error):
                begun = [str(path.with_name(".lock")) for path in out.glob("models/*/manifest.json")]
                if any(file.path in begun for file in process.open_files()):
                    return process
        time.sleep(0.02)
    pytest.fail(f"no worker was caught at work: {sweep.communicate()}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def own_head():
    """The address of the client server of a new head, as `ray start` makes one."""
    port = free_port()
    ports = [f"--port={free_port()}", f"--ray-client-server-port={port}", "--dashboard-agent-listen-port=0"]
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block", "--include-dashboard=false"]
    # Not under pytest's folder, whose path is too long for Ray's sockets.
    with connecting.private_ray(), TemporaryDirectory() as folder:
        head = subprocess.Popen([*start, *ports, "--num-cpus=1", f"--temp-dir={folder}"])
        try:
            while head.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"ray://127.0.0.1:{port}"
        finally:
            processes = psutil.Process(head.pid).children(recursive=True)
            head.terminate()
            head.wait()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def test_an_address_where_nothing_listens_is_refused_at_once(capsys, tmp_path, checkpoint):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        file = write_grid(tmp_path, checkpoint(), "seed = [0]")
        outcome = invoke(capsys, "sweep", file, "--out", tmp_path / "out", "--ray", address)
    assert (outcome.code, f"Cannot reach Ray at '{address}'" in outcome.err) == (1, True)


def test_a_machine_that_is_no_node_is_told_of_the_client_address(monkeypatch, tmp_path):
    def init(address, **options):
        raise ConnectionError(f"Failed to connect to Ray cluster at {address}")

    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init, exceptions=SimpleNamespace(RayError=OSError)))
    with socket.create_server(("127.0.0.1", 0)) as head:
        address = f"127.0.0.1:{head.getsockname()[1]}"
        with pytest.raises(ctc.CtcError, match="any other machine, give ray://HOST:10001"):
            list(cluster.on_ray(cluster.Cluster(address), [Job("run", ContinualRun(), tmp_path)], ignore))


def test_a_client_server_that_fails_to_start_is_tried_again_but_not_for_ever(monkeypatch, tmp_path):
    init = Mock(side_effect=ConnectionAbortedError("Initialization failure from server"))
    ray = SimpleNamespace(init=init, shutdown=Mock(), exceptions=SimpleNamespace(RayError=OSError))
    monkeypatch.setitem(sys.modules, "ray", ray)
    with socket.create_server(("127.0.0.1", 0)) as head:
        where = cluster.Cluster(f"ray://127.0.0.1:{head.getsockname()[1]}")
        with pytest.raises(ctc.CtcError, match="Initialization failure"):
            list(cluster.on_ray(where, [Job("run", ContinualRun(), tmp_path)], ignore))
    assert init.call_count == 1 + connecting.RETRIES


def test_a_client_address_asks_for_the_extra_before_anything_is_read(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(ctc.CtcError, match="needs the 'ray' extra"):
        ctc.sweep(tmp_path / "no grid.toml", tmp_path, ray=f"ray://127.0.0.1:{free_port()}")


@pytest.mark.slow
@pytest.mark.unchecked
def test_a_sweep_runs_through_the_client_server(capsys, monkeypatch, tmp_path, checkpoint):
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    # gRPC's own handlers of a fork are what kills the head's child now and then.
    monkeypatch.setenv("GRPC_ENABLE_FORK_SUPPORT", "0")
    file = write_grid(tmp_path, checkpoint(), "seed = [0]")
    with own_head() as address, spawn("sweep", file, "--out", tmp_path / "ray", "--ray", address) as sweep:
        try:
            _, errors = sweep.communicate(timeout=300)
        finally:
            sweep.terminate()
    assert sweep.returncode == 0, errors
    assert invoke(capsys, "sweep", file, "--out", tmp_path / "here").code == 0
    assert scores(tmp_path / "ray") == scores(tmp_path / "here")


def test_the_private_home_is_the_one_that_windows_reads_too():
    with connecting.private_ray():
        assert Path(ntpath.expanduser("~"), "ray_bootstrap_config.yaml").exists()


@pytest.mark.slow
@pytest.mark.unchecked
def test_a_run_sees_no_gpu_or_knows_its_share_in_two_sweeps_of_one_process(monkeypatch, tmp_path):
    def seen(gpus):
        ((_, outcome),) = cluster.on_ray(cluster.Cluster("local", gpus=gpus), [job], ignore)
        return outcome

    job = Job("run", ContinualRun(), tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    monkeypatch.setattr(cluster, "attempt", lambda job, threads: (os.environ["CUDA_VISIBLE_DEVICES"], gpu_share()))
    assert [seen(0), seen(0.25)] == [("", 1), ("0", 0.25)]


@pytest.mark.slow
@pytest.mark.unchecked
def test_ray_gives_the_local_scores_and_a_killed_worker_loses_no_run(capsys, tmp_path, checkpoint):
    file, out = write_grid(tmp_path, checkpoint(), "seed = [0, 1]\nrate = [0.01, 1e30]"), tmp_path.resolve() / "ray"
    with spawn("sweep", file, "--out", out, "--epochs", 30, "--set", "head=random", "--ray", "local") as sweep:
        try:
            busy_worker(sweep, out).kill()
            _, errors = sweep.communicate(timeout=300)
        finally:
            sweep.terminate()
    assert invoke(capsys, "sweep", file, "--out", tmp_path / "here", "--epochs", 30, "--set", "head=random").code == 1
    assert (sweep.returncode, len(scores(out))) == (1, 2), errors
    assert scores(out) == scores(tmp_path / "here")
    assert ["stopped being finite" in path.read_text() for path in (out / "failures").iterdir()] == [True, True]
