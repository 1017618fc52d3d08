"""A continual method is a record of functions. There are two families, each built by a factory of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from jaxtyping import Float
from torch import Tensor

from ctc.backbones.loading import Checkpoint
from ctc.core.validation import field_names
from ctc.prompts.bank import Bank
from ctc.spec import Settings
from ctc.state import State, Tensors
from ctc.training.context import EvaluationContext, Schedule, TrainingContext
from ctc.training.loop import Objective


@dataclass(frozen=True)
class Learned:
    """What learning one task adds to a model."""

    # The task's own tensors, among them `head.weight` and `head.bias`.
    own: Tensors
    # The tensors that all tasks share, as they stand after this one.
    shared: Tensors
    trained_parameters: int
    # If given, for each earlier task, those of its own tensors that have changed.
    revised: Sequence[Tensors] = ()


@dataclass(frozen=True)
class NoOptions:
    pass


# Each of these takes the method's options first.
Learn: TypeAlias = Callable[[Any, TrainingContext, State], Learned]
# The logits of the task's classes, then of any other tasks' that compete with them.
Score: TypeAlias = Callable[[Any, EvaluationContext, State], Float[Tensor, "rows classes"]]
# The family's plain objective, with the method's own terms and hooks added.
Extend: TypeAlias = Callable[[Any, TrainingContext, State, Objective], Objective]
Open: TypeAlias = Callable[[str], Checkpoint]


def unextended(options: object, context: TrainingContext, state: State, objective: Objective) -> Objective:
    return objective


@dataclass(frozen=True, kw_only=True)
class Method:
    # The values that the setting `task_known` may take, the default first, and the settings that are errors.
    task_known: ClassVar[tuple[bool, ...]]
    refuses: ClassVar[tuple[str, ...]]

    # These three are for `ctc list`.
    summary: str
    trains: str
    stores: str
    # A dataclass whose fields are the method's own settings, and where a recipe departs from their defaults.
    options: type
    recipes: Mapping[str, Mapping[str, Any]]
    learn: Learn
    score: Score
    # Whether later tasks need an earlier one's own tensors, which then cannot be removed.
    builds_on_earlier: bool


@dataclass(frozen=True, kw_only=True)
class PromptMethod(Method):
    """A task is a prompt and a head on the frozen backbone. These are task-incremental."""

    task_known = (True,)
    refuses = ()

    bank: Callable[[Any], Bank]
    # Such a method has no use for a schedule or for validation rows.
    gradient_free: bool


@dataclass(frozen=True, kw_only=True)
class FullModelMethod(Method):
    """The encoder's weights change. These are class-incremental unless they are told the task."""

    task_known = (False, True)
    refuses = (
        *("prompts", "prompted_layers", "layout", "readout", "pieces"),
        *("head", "dropout", "validation_curve", "compile"),
    )

    # The authors', in place of the recipe's.
    schedule: Schedule
    # From the options, the backbone and a way to open checkpoints: those that the method needs beside the backbone.
    other_encoders: Callable[[Any, Checkpoint, Open], Sequence[Checkpoint]]
    # Whether, with no task's name, its scores take in the classes of all tasks.
    classes_compete: bool


def keeps_features(method: Method, options: Any) -> bool:
    """Whether a learned task's features never change, as class statistics require."""
    return isinstance(method, PromptMethod) and all(p.scope != "shared" or not p.length for p in method.bank(options))


def is_gradient_free(method: Method) -> bool:
    return isinstance(method, PromptMethod) and method.gradient_free


def ignored_settings(method: Method) -> tuple[str, ...]:
    """Settings that have no effect on the method, and that only warn, since released programs may pass them."""
    schedule = (name for name in field_names(Schedule) if name in field_names(Settings))
    return (*schedule, "loss", "compile") if is_gradient_free(method) else ()
