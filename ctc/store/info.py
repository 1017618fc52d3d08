"""What a model folder holds, without loading its backbone."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch

from ctc.store.folder import read_state


@dataclass(frozen=True)
class TaskInfo:
    name: str
    text_columns: tuple[str, ...]
    labels: tuple[str, ...]
    templates: tuple[str, ...]
    max_length: int
    bytes: int


@dataclass(frozen=True)
class ModelInfo:
    method: str
    recipe: str
    backbone: str
    fingerprint: str
    options: Mapping[str, bool | int | float | str]
    tasks: tuple[TaskInfo, ...]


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
            bytes=sum(tensor.nbytes for tensor in each.tensors.values()),
        )
        for each in state.tasks
    )
    settings = manifest.settings
    return ModelInfo(
        settings.method, settings.recipe, settings.backbone, manifest.fingerprint, dict(settings.options), tasks
    )
