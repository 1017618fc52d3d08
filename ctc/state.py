"""What has been learned so far, and how to find a task in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from torch import Tensor

from ctc.data.task import Task, place_among
from ctc.errors import Damaged, arg
from ctc.statistics.record import Statistics
from ctc.statistics.routing import Gaussian
from ctc.store.arrays import KEPT_LABELS, Damage
from ctc.store.manifest import Score

Tensors = Mapping[str, Tensor]

# Among a task's tensors, if it answers with its labels' names: their tokens.
NAMES = "head.names"


@dataclass(frozen=True)
class LearnedTask:
    task: Task
    # Texts are cut here in prediction, as they were in training.
    max_length: int
    # The method's own, such as a prompt and a head. Empty if the task answers from statistics and has no prompt.
    tensors: Tensors
    trained_parameters: int
    # By this the router knows the task's texts.
    routing: Gaussian | None = None
    # If it has these, it answers from them and not from the method's head, and it can be updated.
    statistics: Statistics | None = None
    # Whether its training did worse than its start, and was undone.
    undone: bool = False
    # A damaged task has no arrays at all. It, and any task that needs it, has a refusal to give in place of answers.
    damage: Damage | None = None
    refusal: str | None = None
    score: Score | None = None


@dataclass(frozen=True)
class State:
    shared: Tensors = field(default_factory=dict)
    tasks: tuple[LearnedTask, ...] = ()


def are_equal(one: Tensor | None, other: Tensor | None) -> bool:
    return one is other or (one is not None and other is not None and one.equal(other))


def count_parameters(tensors: Tensors) -> int:
    return sum(tensor.numel() for tensor in tensors.values())


def count_bytes(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


def with_task(state: State, index: int, learned: LearnedTask) -> State:
    """The state with this task in that place, or after the others."""
    return replace(state, tasks=(*state.tasks[:index], learned, *state.tasks[index + 1 :]))


def kept_examples(learned: LearnedTask) -> int:
    return len(learned.tensors.get(KEPT_LABELS, ()))


def task_names(state: State) -> list[str]:
    return [learned.task.name for learned in state.tasks]


def damaged(state: State) -> list[LearnedTask]:
    return [learned for learned in state.tasks if learned.damage]


def damage_report(state: State) -> str:
    return " ".join(
        f"Task '{each.task.name}' is damaged: {each.damage.problem}." for each in state.tasks if each.damage
    )


def require_routable(state: State) -> None:
    """Raise `Damaged` if a task is damaged, since its texts would pass for another's."""
    for learned in damaged(state):
        raise Damaged(f"{learned.refusal} Until then ctc cannot pick a text's task, so pass {arg('task')}.")


def find_task(state: State, name: str | None) -> int:
    """The place of a task that is to answer. Raises `Damaged` if damage keeps it from that."""
    index = place_of(state, name)
    if refusal := state.tasks[index].refusal:
        raise Damaged(refusal)
    return index


def place_of(state: State, name: str | None) -> int:
    return place_among(task_names(state), name)
