"""What has been learned so far, and how to find a task in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from ctc.data.task import ALL_TASKS, Task
from ctc.errors import CtcError, unknown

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


def task_names(state: State) -> list[str]:
    return [learned.task.name for learned in state.tasks]


def _required_names(state: State) -> list[str]:
    if not state.tasks:
        raise CtcError("The model has no tasks. Add one with ctc learn.")
    return task_names(state)


def find_task(state: State, name: str | None) -> int:
    """The named task's place in the model. With no name, that of the only task."""
    names = _required_names(state)
    if name is None and len(names) > 1:
        raise CtcError(f"The model has several tasks. Pass --task with one of: {', '.join(names)}.")
    if name is not None and name not in names:
        raise unknown("task", name, names)
    return 0 if name is None else names.index(name)


def find_tasks(state: State, asked: str | Sequence[str] | None) -> list[int | None]:
    """The tasks that each text is asked about. None stands for whichever it looks like."""
    known, names = _required_names(state), [asked] if isinstance(asked, str) else list(asked or ())
    return [find_task(state, name) for name in dict.fromkeys(known if ALL_TASKS in names else names)] or [None]
