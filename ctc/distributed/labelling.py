"""Label whole files with Ray Data: tasks read them into shards, and a pool of actors labels and writes those."""

import logging
import pickle
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow

from ctc.data.tables.table import Line, Table
from ctc.data.task import Task
from ctc.distributed.calling import failure
from ctc.distributed.connecting import Cluster, worker_options
from ctc.distributed.results_folder import Inputs, shard_path
from ctc.errors import CtcError, Unavailable
from ctc.events import Event
from ctc.prediction.predictor import Predictor
from ctc.prediction.streaming import CASCADE_ROWS, Asking, chunks, labelled, opened_for
from ctc.prediction.tabulating import table_columns
from ctc.prediction.writing import stored_tables, write_table

# Whole chunks, so that each text is in the batch that it would be in on one machine.
SHARD_ROWS, _SHARD_CHARACTERS = 4 * CASCADE_ROWS, 50_000_000
# Reading is about a hundred times as quick as encoding.
_WORKERS_A_READER = 16


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    out: Path
    asking: Asking
    # As `tasks_to_read_for` gives them.
    tasks: Sequence[Task]
    # From a number of threads. Each worker calls it once.
    load: Callable[[int], Predictor]
    shard_rows: int


@dataclass(frozen=True)
class Done:
    """What became of one shard of an input or, with no number, of reading it."""

    name: str
    number: int | None = None
    # Its `rows`, those of them that were `resumed`, and those with each mark. Of the reading: the `shards`.
    counts: Mapping[str, int] = field(default_factory=dict)
    events: Sequence[Event] = ()
    error: CtcError | None = None


@dataclass(frozen=True)
class _Shard:
    name: str
    number: int
    # With no lines. They and the first of the file's come apart from it.
    table: Table
    lines: Sequence[Line]
    sample: Sequence[Line]
    # The same rows with their types, if the file is Parquet.
    stored: Any


def label_files(ray: Any, cluster: Cluster, workers: int, job: Job) -> Generator[Done, None, None]:
    """In any order. After a failure, Ray may report a shard twice. Closing this stops the work."""
    with _quiet():
        from ray import data

        files = data.from_items(
            [{"name": name} for name in job.inputs.names], override_num_blocks=len(job.inputs.names)
        )
        # A block for each shard, so that one large file keeps all workers busy.
        files.context.target_max_block_size = 1
        files.context.enable_progress_bars = False
        readers = data.TaskPoolStrategy(size=workers // _WORKERS_A_READER + 1)
        shards = files.map_batches(_read, batch_size=1, fn_args=(job,), num_cpus=0, compute=readers)
        pool = data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=2)
        done = shards.map_batches(
            _Labeller, batch_size=1, fn_constructor_args=(job, cluster.cpus), compute=pool, **worker_options(cluster)
        )
        try:
            for batch in done.iter_batches(batch_size=None, prefetch_batches=0):
                yield from map(pickle.loads, batch["item"])
        except ray.exceptions.RayError as error:
            raise failure(error) from None


def _as_batch(item: _Shard | Done) -> Any:
    return pyarrow.table({"item": [pickle.dumps(item)]})


def _read(batch: Mapping[str, Any], job: Job) -> Iterator[Any]:
    for name in map(str, batch["name"]):
        events, count = list[Event](), 0
        try:
            for count, shard in enumerate(_shards(job, name, events), start=1):
                resumed = Done(name, count - 1, dict.fromkeys(("rows", "resumed"), len(shard.lines)))
                yield _as_batch(resumed if shard_path(job.out, name, shard.number).exists() else shard)
        except CtcError as error:
            yield _as_batch(Done(name, events=events, error=error))
        else:
            yield _as_batch(Done(name, counts={"shards": count}, events=events))


def _shards(job: Job, name: str, events: list[Event]) -> Iterator[_Shard]:
    with opened_for(job.tasks, path := job.inputs.root / name, job.asking, events.append) as (table, sample):
        if stored := stored_tables(path, job.shard_rows):
            parts = (([*islice(table.lines, len(each))], each) for each in stored if len(each))
        else:
            parts = ((lines, None) for lines in chunks(table.lines, job.shard_rows, _SHARD_CHARACTERS))
        for number, (lines, typed) in enumerate(parts):
            yield _Shard(name, number, replace(table, lines=iter(())), lines, sample, typed)


class _Labeller:
    def __init__(self, job: Job, threads: int) -> None:
        self.job, self.predictor = job, job.load(threads)

    def __call__(self, batch: Mapping[str, Any]) -> Iterator[Any]:
        for item in map(pickle.loads, batch["item"]):
            yield _as_batch(item if isinstance(item, Done) else _label(self.predictor, self.job, item))


def _label(predictor: Predictor, job: Job, shard: _Shard) -> Done:
    path, counts, events = shard_path(job.out, shard.name, shard.number), Counter[str](), list[Event]()
    table, stored = replace(shard.table, lines=iter(shard.lines)), None if shard.stored is None else [shard.stored]
    try:
        if not job.out.is_dir():
            raise Unavailable(f"A worker cannot see {job.out}. All nodes need it at that path, on shared storage.")
        path.parent.mkdir(parents=True, exist_ok=True)
        found = labelled(predictor, table, shard.sample, job.asking, counts, events.append)
        write_table(path, table_columns(predictor, job.asking), found, stored)
    except CtcError as error:
        return Done(shard.name, shard.number, events=events, error=error)
    return Done(shard.name, shard.number, {**counts, "rows": len(shard.lines)}, events)


@contextmanager
def _quiet() -> Iterator[None]:
    """Ray Data logs its plans and its progress."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)
