"""Check a whole grid before any of it runs, and size each run. No weights load, and nothing large is downloaded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ctc.backbones.loading import open_checkpoint
from ctc.data.catalogue import BENCHMARKS
from ctc.data.run_tasks import load_task, named_tasks
from ctc.data.task import Task
from ctc.encoder.runtime import choose_device
from ctc.errors import CtcError
from ctc.events import ignore
from ctc.model import recipes
from ctc.model.model import text_length
from ctc.spec import ContinualRun, TaskSource


@dataclass(frozen=True)
class Size:
    """Rows over all tasks. Data on the Hub is not fetched, so for it these are the most that the spec allows."""

    tasks: int
    train_rows: int
    test_rows: int
    exact: bool


@dataclass(frozen=True)
class _Seen:
    # None for a user's data set on the Hub.
    task: Task | None
    size: Size


def check(runs: Mapping[str, ContinualRun], *, here: bool) -> dict[str, Size]:
    """`here` says that the runs are for this machine, so that their devices must exist on it."""
    checkpoint_of, look_at, sizes = cache(open_checkpoint), cache(_look_at), {}
    for name, spec in runs.items():
        try:
            if here:
                choose_device(spec.device)
            checkpoint = checkpoint_of(spec.backbone)
            settled = recipes.with_prompts(spec, checkpoint, ignore)
            seen = [look_at(_data_settings(spec), task, source) for task, source in named_tasks(spec).items()]
            for index, each in enumerate(seen):
                if each.task:
                    text_length(settled, checkpoint, each.task, index)
        except CtcError as error:
            raise CtcError(f"In run {name}: {error}") from None
        parts = [each.size for each in seen]
        sizes[name] = Size(
            len(parts), sum(p.train_rows for p in parts), sum(p.test_rows for p in parts), all(p.exact for p in parts)
        )
    return sizes


def _data_settings(spec: ContinualRun) -> ContinualRun:
    """Equal for runs whose tasks have the same sizes, so that each task is read once."""
    sized = ContinualRun(shots=spec.shots, train_size=spec.train_size, test_size=spec.test_size, order=1)
    return replace(sized, validation_shots=recipes.sizes(spec).validation_shots, data_dir=spec.data_dir)


def _look_at(spec: ContinualRun, name: str, source: TaskSource | None) -> _Seen:
    on_hub = not Path(source.source).exists() if source else name in BENCHMARKS and not spec.data_dir
    if not on_hub:
        splits = load_task(spec, name, source, ignore)
        return _Seen(splits.task, Size(1, len(splits.train), len(splits.test), exact=True))
    task = None if source else BENCHMARKS[name].task
    rows = spec.shots * len(task.labels) if spec.shots and task else spec.train_size or 0
    return _Seen(task, Size(1, rows, spec.test_size, exact=False))
