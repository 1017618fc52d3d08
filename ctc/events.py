"""What the library tells its caller while it works. It prints nothing itself."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

# The stage that every method but `probe` has. Its losses are a task's learning curve.
TRAINING = "training"


@dataclass(frozen=True)
class Notice:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class TrainingUndone(Notice):
    """The current task keeps the prompt that it started with, and the head that was fitted under that."""


@dataclass(frozen=True)
class TaskStarted:
    task: str
    index: int
    count: int


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of one stage of the current task."""

    stage: str
    done: int
    total: int


@dataclass(frozen=True)
class EpochFinished:
    stage: str
    # The mean training loss over each of a few equal parts of the epoch.
    losses: tuple[float, ...]
    # On the validation rows, if epochs are chosen by them and this one was scored on them all.
    score: float | None


@dataclass(frozen=True)
class TaskFinished:
    task: str
    score: float
    seconds: float


Event = Notice | TaskStarted | Progress | EpochFinished | TaskFinished
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener that drops every event."""


class CtcWarning(UserWarning):
    """What the command would show as a warning."""


def warn(event: Event) -> None:
    """The default listener: it issues each warning as a `CtcWarning`, and drops all other events."""
    if isinstance(event, Notice) and event.warning:
        warnings.warn(event.text, CtcWarning, stacklevel=2)
