"""Join a Ray cluster, or start a private one on this machine."""

import logging
import os
import site
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ctc.errors import BadInput, Unavailable, arg, first_line
from ctc.events import Listener, Notice

LOCAL = "local"
# The prefix of a head's client address, which a machine outside the cluster must use.
CLIENT = "ray://"
RETRIES = 3
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")


@dataclass(frozen=True)
class Cluster:
    address: str
    # For each worker.
    cpus: int = 1
    gpus: float = 0.0


def worker_options(cluster: Cluster) -> dict[str, Any]:
    """Ray only counts CPUs and GPUs. It bounds no worker's threads, and shows all GPUs to one that asks for none."""
    variables = dict.fromkeys(_THREADS, str(cluster.cpus)) | ({} if cluster.gpus else {"CUDA_VISIBLE_DEVICES": ""})
    return {"num_cpus": cluster.cpus, "num_gpus": cluster.gpus, "runtime_env": {"env_vars": variables}}


def with_any_gpu(ray: Any, cluster: Cluster) -> Cluster:
    """With a GPU for each worker, if the cluster has any."""
    return Cluster(cluster.address, cluster.cpus, float(ray.cluster_resources().get("GPU", 0) >= 1))


def room(ray: Any, cluster: Cluster, notify: Listener) -> int:
    """How many workers the nodes can hold now. With none, Ray would wait for ever, as suits a cluster that can grow."""
    wanted = {name: each for name, each in {"CPU": cluster.cpus, "GPU": cluster.gpus}.items() if each}
    nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
    if count := sum(int(min(node.get(name, 0) / each for name, each in wanted.items())) for node in nodes):
        return count
    lack = f"No node has {cluster.cpus} CPUs and {cluster.gpus:g} GPUs for a worker."
    if cluster.address == LOCAL:
        raise BadInput(f"{lack} Lower {arg('cpus')}" + (f" or {arg('gpus')}." if cluster.gpus else "."))
    notify(Notice(f"{lack} Waiting for one to join.", warning=True))
    return 0


@contextmanager
def connected(address: str) -> Iterator[Any]:
    _require_listening(address)
    with private_ray() if address == LOCAL else nullcontext():
        import ray

        try:
            _connect(ray, address)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise _unreachable(address, error) from None
        try:
            yield ray
        finally:
            ray.shutdown()


def _connect(ray: Any, address: str, retries: int = RETRIES) -> None:
    own: dict[str, Any] = {"include_dashboard": False} if address == LOCAL else {}
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
    except ConnectionAbortedError:
        if not retries:
            raise
        # The process that a head forks for each client now and then dies at birth: ray-project/ray#63202.
        ray.shutdown()
        _connect(ray, address, retries - 1)


def _require_listening(address: str) -> None:
    """Raise `Unavailable` if nothing listens there. Ray itself would go on trying for many minutes."""
    host, _, port = address.removeprefix(CLIENT).rpartition(":")
    if host and port.isdecimal():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, OverflowError) as error:
            raise _unreachable(address, error) from None


def _unreachable(address: str, error: Exception) -> Unavailable:
    if address == LOCAL:
        return Unavailable(f"Cannot start Ray here ({first_line(error)}). Leave out {arg('ray')} to work without it.")
    return Unavailable(
        f"Cannot reach Ray at '{address}' ({first_line(error)}). On a node of the cluster, give the head's HOST:PORT. "
        f"From any other machine, give {CLIENT}HOST:10001, if the head has ray[client]. Or use {arg('ray', LOCAL)}."
    )


@contextmanager
def private_ray() -> Iterator[None]:
    """The environment in which a new Ray head stays on the loopback address and contacts nothing.

    Even with usage reports off, a head asks the clouds' metadata services where it runs, unless its home folder
    has a cluster file. So it gets a home with an empty one. Caches and packages stay where they are.
    """
    home = _private_home().name
    changes = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # By default Ray lets any other busy process starve its workers.
        "RAY_worker_niceness": "0",
        "HOME": home,
        # The home folder on Windows.
        "USERPROFILE": home,
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)


@cache
def _private_home() -> "TemporaryDirectory[str]":
    """One for the life of the process. Ray writes a token there only once, and a later head needs it too."""
    home = TemporaryDirectory()
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    return home
