"""A continual method is a record of functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ctc.network import Prompt
from ctc.spec import Recipe
from ctc.state import State, Tensors
from ctc.training.lesson import Lesson

Options = TypeVar("Options")


@dataclass(frozen=True)
class Learned:
    # The task's own tensors, among them `head.weight` and `head.bias`.
    own: Tensors
    # The tensors that all tasks share, as they stand after this one.
    shared: Tensors
    trained_parameters: int


@dataclass(frozen=True)
class Method(Generic[Options]):
    summary: str
    # A checked dataclass, whose fields are the method's own settings.
    options: type[Options]
    learn: Callable[[Options, Lesson, State], Learned]
    # The prompt under which task i is scored now.
    prompt: Callable[[Options, State, int], Prompt | None]
    # How many rows that prompt has, known before anything is trained.
    prompt_rows: Callable[[Options, int], int]
    # Whether later tasks need an earlier one's own tensors, which then cannot be removed.
    builds_on_earlier: bool = False
    # Whether `learn` reads the validation rows. If not, they are not encoded for it.
    validates: bool = True
    # Where a recipe departs from the options' defaults.
    recipes: Mapping[Recipe, Mapping[str, Any]] = field(default_factory=dict)
