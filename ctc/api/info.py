"""What a model folder holds, without loading its backbone."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch

from ctc.state import count_bytes, kept_examples
from ctc.store.folder import read_state


@dataclass(frozen=True)
class TaskInfo:
    name: str
    text_columns: tuple[str, ...]
    labels: tuple[str, ...]
    templates: tuple[str, ...]
    max_length: int
    bytes: int
    # Training texts that the model holds, as tokens from which they can be read.
    kept_examples: int = 0


@dataclass(frozen=True)
class ModelInfo:
    method: str
    recipe: str
    backbone: str
    fingerprint: str
    options: Mapping[str, bool | int | float | str]
    tasks: tuple[TaskInfo, ...]
    task_known: bool = True
    shared_bytes: int = 0


def info(model: str | PathLike[str]) -> ModelInfo:
    """Every file is checked on the way, so this also shows that the model is whole."""
    manifest, state = read_state(Path(model), torch.device("cpu"))
    tasks = tuple(
        TaskInfo(
            name=each.task.name,
            text_columns=each.task.fields,
            labels=each.task.labels,
            templates=each.task.templates,
            max_length=each.max_length,
            bytes=count_bytes(each.tensors),
            kept_examples=kept_examples(each),
        )
        for each in state.tasks
    )
    settings = manifest.settings
    return ModelInfo(
        method=settings.method,
        recipe=settings.recipe,
        backbone=settings.backbone,
        fingerprint=manifest.fingerprint,
        options=dict(settings.options),
        tasks=tasks,
        task_known=bool(settings.task_known),
        shared_bytes=count_bytes(state.shared),
    )
