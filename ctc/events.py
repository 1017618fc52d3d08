"""What the library tells its caller while it works. It prints nothing itself."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    text: str
    warning: bool = False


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
class TaskFinished:
    task: str
    score: float
    seconds: float


Event = Notice | TaskStarted | Progress | TaskFinished
Listener = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener that drops every event."""
