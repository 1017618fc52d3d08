"""What has been learned so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

from ctc.data.task import Task

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class LearnedTask:
    task: Task
    # Texts are cut here in prediction, as they were in training.
    max_length: int
    tensors: Tensors
    trained_parameters: int


@dataclass(frozen=True)
class State:
    shared: Tensors = field(default_factory=dict)
    tasks: tuple[LearnedTask, ...] = ()


def count_parameters(tensors: Tensors) -> int:
    return sum(tensor.numel() for tensor in tensors.values())
