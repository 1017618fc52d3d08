"""A continual method is a record of functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from jaxtyping import Float
from torch import Tensor

from ctc.backbones.loading import Checkpoint
from ctc.encoder.network import Prompt
from ctc.spec import Recipe
from ctc.state import State, Tensors
from ctc.training.context import EvaluationContext, Schedule, TrainingContext

Options = TypeVar("Options")

# These settings belong to the prompts and their fitted head, and to the step that is compiled for them.
PROMPT_SETTINGS = ("prompts", "prompted_layers", "readout", "head", "compile")


@dataclass(frozen=True)
class Learned:
    # The task's own tensors, among them `head.weight` and `head.bias`.
    own: Tensors
    # The tensors that all tasks share, as they stand after this one.
    shared: Tensors
    trained_parameters: int
    # If given, for each earlier task, those of its own tensors that have changed.
    revised: Sequence[Tensors] = ()


@dataclass(frozen=True)
class Method(Generic[Options]):
    summary: str
    # For `ctc list`.
    trains: str
    stores: str
    # A checked dataclass, whose fields are the method's own settings.
    options: type[Options]
    learn: Callable[[Options, TrainingContext, State], Learned]

    # The prompt under which task i is scored now.
    prompt: Callable[[Options, State, int], Prompt | None] = lambda options, state, index: None
    # The most rows that this prompt can have, known before anything is trained.
    prompt_length: Callable[[Options, int], int] = lambda options, index: 0
    # For a method that is no prompt and head: the logits of the task's classes, then of any that compete with them.
    score: Callable[[Options, EvaluationContext, State], Float[Tensor, "rows classes"]] | None = None

    # The values that the setting `task_known` may take. The first is the default.
    task_known: tuple[bool, ...] = (True,)
    # The authors' schedule, in place of the recipe's.
    schedule: Schedule | None = None
    # Where a recipe departs from the options' defaults.
    recipes: Mapping[Recipe, Mapping[str, Any]] = field(default_factory=dict)
    # Settings that do not apply. The first kind is refused; the second was once accepted, and only warns.
    refuses: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    # The name of a frozen encoder that the method needs beside the backbone.
    second_encoder: Callable[[Options], str] | None = None
    # Raises `CtcError` if the method cannot run on this backbone. No weights have loaded yet.
    check: Callable[[Options, Checkpoint], None] = lambda options, checkpoint: None
    # Whether later tasks need an earlier one's own tensors, which then cannot be removed.
    builds_on_earlier: bool = False
    # Whether `learn` reads the validation rows. If not, they are not encoded for it.
    validates: bool = True
