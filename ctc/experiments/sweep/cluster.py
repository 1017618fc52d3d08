"""A sweep's jobs as Ray tasks. Ray places them, and starts one again if its worker dies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctc.data.run_tasks import is_built_in
from ctc.distributed.connecting import RETRIES, Cluster, connected, room, worker_options
from ctc.encoder.runtime import GPU_SHARE
from ctc.events import Listener
from ctc.experiments.sweep.scheduling import Failure, Job, Outcome, attempt
from ctc.spec import ContinualRun, TaskSource


def on_ray(cluster: Cluster, jobs: Sequence[Job], notify: Listener) -> Iterator[tuple[Job, Outcome]]:
    with connected(cluster.address) as ray:
        room(ray, cluster, notify)
        options = worker_options(cluster)
        if cluster.gpus:
            # Ray holds no run to its share of a card.
            options["runtime_env"]["env_vars"][GPU_SHARE] = str(cluster.gpus)
        remote = ray.remote(**options, max_retries=RETRIES)(attempt)
        waiting = {remote.remote(replace(job, spec=_absolute(job.spec)), cluster.cpus): job for job in jobs}
        while waiting:
            (done,), _ = ray.wait(list(waiting))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                outcome = Failure(f"Ray could not finish it ({type(error).__name__}).", str(error))
            yield waiting.pop(done), outcome


def _absolute(spec: ContinualRun) -> ContinualRun:
    """The spec with absolute paths, since workers have other working folders."""

    def found(place: str) -> str:
        return str(Path(place).resolve()) if Path(place).exists() else place

    def task(entry: str | TaskSource) -> str | TaskSource:
        if isinstance(entry, str):
            return entry if is_built_in(entry) else found(entry)
        others: dict[str, Any] = {name: found(at) for name in ("validation", "test") if (at := getattr(entry, name))}
        return replace(entry, source=found(entry.source), **others)

    return replace(spec, backbone=found(spec.backbone), tasks=tuple(map(task, spec.tasks)))
