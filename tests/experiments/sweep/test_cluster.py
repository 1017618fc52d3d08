"""Sweeps on a real Ray instance, on the loopback address and with usage reports off."""

import ntpath
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from ctc.events import ignore
from ctc.experiments.sweep import cluster
from ctc.experiments.sweep.sweeping import Job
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


def test_an_address_where_nothing_listens_is_refused_at_once(capsys, tmp_path, checkpoint):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        file = write_grid(tmp_path, checkpoint(), "seed = [0]")
        outcome = invoke(capsys, "sweep", file, "--out", tmp_path / "out", "--ray", address)
    assert (outcome.code, f"Cannot reach Ray at '{address}'" in outcome.err) == (1, True)


def test_the_private_home_is_the_one_that_windows_reads_too():
    with cluster.private_ray():
        assert Path(ntpath.expanduser("~"), "ray_bootstrap_config.yaml").exists()


@pytest.mark.slow
@pytest.mark.unchecked
def test_a_run_that_asks_for_no_gpu_sees_none(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(cluster, "attempt", lambda job, threads: os.environ["CUDA_VISIBLE_DEVICES"])
    ((_, seen),) = cluster.on_ray(cluster.Cluster("local"), [Job("run", ContinualRun(), tmp_path)], ignore)
    assert seen == ""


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
