"""Whatever answers for some tasks, and how to find a task in it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from jaxtyping import Float

from ctc.data.rules import require_no_statistics_needed, require_usable
from ctc.data.task import ALL_TASKS, Row, Rule, Task, place_among
from ctc.errors import BadInput, call
from ctc.statistics.arrays import Logits
from ctc.statistics.routing import Gaussian, Points, Router
from ctc.statistics.scorer import Scorer


@dataclass(frozen=True)
class Scored:
    """What one task makes of some rows."""

    logits: Logits
    # Whether each row lost tokens to the length limit.
    cut: Sequence[bool]
    # Only class statistics give it.
    fit: Float[np.ndarray, " rows"] | None = None
    # Under the cascade, whether each row was scored without the encoder.
    by_tokens: Sequence[bool] = ()


# From each of some tasks' rows to their scores.
Score: TypeAlias = Callable[[Mapping[int, Sequence[Row]]], Mapping[int, Scored]]


@dataclass(frozen=True, eq=False)
class Predictor:
    """Whatever answers for some tasks: a model in memory, or an export. A task goes by its place in `tasks`."""

    tasks: Sequence[Task]
    score: Score
    # A task's class statistics, ready to answer. A multi-label task always has them.
    scorer: Callable[[int], Scorer | None]
    # Where rows lie for the router, and a `score` for some of those rows that does not encode them again.
    locate: Callable[[Sequence[Row]], tuple[Points, Score]]
    router: Callable[[], Router]
    # For the tasks that have no class statistics. A text's fit to one of those comes from its point.
    gaussians: Mapping[int, Gaussian]
    unreadable: Callable[[Sequence[Row]], Sequence[bool]]
    # Raises `CtcError` if damage keeps the task from answering. None stands for the router.
    require_whole: Callable[[int | None], object] = lambda task: None
    # The number of the model's version, if it has one.
    version: int | None = None

    @property
    def names(self) -> list[str]:
        return [task.name for task in self.tasks]


def find_task(predictor: Predictor, name: str | None) -> int:
    """The place of the named task, or of the only one. Raises `CtcError` if there is none, or if it cannot answer."""
    predictor.require_whole(place := place_among(predictor.names, name))
    return place


def find_tasks(predictor: Predictor, asked: str | Sequence[str] | None) -> list[int | None]:
    """The tasks that each text is asked about. None stands for whichever it looks like."""
    if not predictor.tasks:
        raise BadInput(f"The model has no tasks. Add one with {call('learn')}.")
    if not (names := [asked] if isinstance(asked, str) else list(asked or ())):
        predictor.require_whole(None)
        return [None]
    return [find_task(predictor, name) for name in dict.fromkeys(predictor.names if ALL_TASKS in names else names)]


def has_twins(predictor: Predictor) -> bool:
    """Whether a question that names no task can have several answers."""
    return any(len(predictor.router().twins(task)) > 1 for task in range(len(predictor.tasks)))


def tasks_asked(predictor: Predictor, asked: Collection[int | None]) -> list[Task]:
    """Those that may answer."""
    return [*predictor.tasks] if None in asked else [predictor.tasks[place] for place in asked if place is not None]


def require_rule(predictor: Predictor, rule: Rule, asked: Collection[int | None]) -> None:
    """Raise `BadInput` unless the tasks that are asked can follow the rule."""
    require_usable(rule, tasks := tasks_asked(predictor, asked))
    for task in (predictor.tasks[place] for place in predictor.gaussians):
        if task in tasks:
            require_no_statistics_needed(task, rule)
