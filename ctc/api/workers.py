"""`learn` on a Ray cluster. The workers encode, which is the cost, and all else stays on this machine."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ctc.api.growing import Opened
from ctc.api.load import lean_plan
from ctc.core.extras import require_extra
from ctc.data.task import Row, Task
from ctc.distributed.calling import results_of
from ctc.distributed.connecting import CLIENT, Cluster, connected, room, with_any_gpu
from ctc.encoder.network import AnyPrompt, Network
from ctc.encoder.runtime import in_stored_precision, precision_of
from ctc.events import Listener, Progress, ignore
from ctc.model.checkpoints import as_pinned, opener
from ctc.model.model import Model, open_model
from ctc.model.parts import arrays_of, tensors_of
from ctc.model.plan import Plan, resolve
from ctc.model.stored import manifest_of
from ctc.model.views import read_rows
from ctc.state import State
from ctc.statistics.arrays import Arrays, Features
from ctc.statistics.record import ViewName

_ROWS_A_CALL = 512


@contextmanager
def on_cluster(target: Opened, address: str, notify: Listener) -> Iterator[Opened]:
    """The target, whose models have workers until the context ends."""
    require_extra("Learning on Ray", "ray", "ray", *["grpc"] * address.startswith(CLIENT))
    with connected(address) as ray:
        cluster = Cluster(address) if target.settings.device == "cpu" else with_any_gpu(ray, Cluster(address))
        room(ray, cluster, notify)

        def load(plan: Plan, state: State) -> Model:
            model = target.load(plan, state)
            manifest = replace(manifest_of(model), precision=precision_of(model.network.runtime))
            return replace(model, workers=partial(_read_on, ray, cluster, pickle.dumps(manifest)))

        yield replace(target, load=load)


def _read_on(
    ray: Any,
    cluster: Cluster,
    manifest: bytes,
    task: Task,
    max_length: int,
    rows: Sequence[Row],
    prompts: Mapping[ViewName, AnyPrompt | None],
    notify: Listener,
) -> tuple[dict[ViewName, Features], int]:
    """As `read_rows`."""
    arrays = arrays_of({view: own for view, own in prompts.items() if own is not None})
    starts, parts = range(0, len(rows), _ROWS_A_CALL), []
    calls = ((manifest, task, max_length, [*rows[at : at + _ROWS_A_CALL]], [*prompts], arrays) for at in starts)
    for done, part in enumerate(results_of(ray, cluster, _read, calls), start=1):
        parts.append(part)
        notify(Progress("describing", min(done * _ROWS_A_CALL, len(rows)), len(rows)))
    return {view: np.concatenate([own[view] for own, _ in parts]) for view in prompts}, sum(cut for _, cut in parts)


def _read(
    manifest: bytes, task: Task, max_length: int, rows: Sequence[Row], views: Sequence[ViewName], prompts: Arrays
) -> tuple[dict[ViewName, Features], int]:
    network = _network(manifest)
    tensors = tensors_of(prompts, network.runtime.device)
    return read_rows(network, task, max_length, rows, {view: tensors.get(view) for view in views}, ignore)


@cache
def _network(packed: bytes) -> Network:
    """Only a worker calls this, and keeps the backbone until the job ends."""
    manifest, name = pickle.loads(packed), Path("the model")
    settings = in_stored_precision(manifest.settings, manifest.precision, ignore)
    plan = lean_plan(resolve(settings, opener(name, manifest)), manifest)
    return as_pinned(name, manifest, open_model(settings, plan, State(), ignore)).network
