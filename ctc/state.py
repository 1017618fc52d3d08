"""What has been learned so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

from ctc.data.task import Task

Tensors = Mapping[str, Tensor]

# Among a task's tensors, if the model keeps some of its examples: one entry for each.
KEPT_LABELS = "memory.labels"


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


def count_bytes(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


def stored_bytes(state: State) -> int:
    return count_bytes(state.shared) + sum(count_bytes(learned.tensors) for learned in state.tasks)


def kept_examples(learned: LearnedTask) -> int:
    return len(learned.tensors.get(KEPT_LABELS, ()))
