"""When kept examples come back. Each function turns a batch of new rows into the updates to make."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

import numpy as np

from ctc.encoder.corpus import Rows
from ctc.methods.full.encoder import Example
from ctc.training.context import Lesson, stream


@dataclass(frozen=True)
class Update:
    examples: Sequence[Example]
    replaying: bool = False


Updates: TypeAlias = Callable[[Rows, int], Sequence[Update]]


def sample(examples: Sequence[Example], size: int, chance: np.random.Generator) -> list[Example]:
    return [examples[row] for row in chance.choice(len(examples), min(size, len(examples)), replace=False)]


def no_replay(new: Sequence[Example]) -> Updates:
    return lambda rows, number: [Update([new[row] for row in rows])]


def dense_replay(lesson: Lesson, new: Sequence[Example], kept: Sequence[Example], every: int) -> Updates:
    """Every so many steps, the batch is shuffled together with a batch from each earlier task."""
    size, chance = lesson.schedule.batch_size, stream(lesson, "replay")
    by_task = [[*examples] for _, examples in groupby(kept, key=lambda example: example.task)]

    def updates(rows: Rows, number: int) -> Sequence[Update]:
        batch = [new[row] for row in rows]
        if not kept or (number + 1) % every:
            return [Update(batch)]
        pool = [*batch, *(example for examples in by_task for example in sample(examples, size, chance))]
        pool = sample(pool, len(pool), chance)
        return [Update(pool[start : start + size], replaying=True) for start in range(0, len(pool), size)]

    return updates


def sparse_replay(lesson: Lesson, new: Sequence[Example], kept: Sequence[Example], interval: int, size: int) -> Updates:
    """One more update, on `size` kept examples, after every `interval` new ones, and at least once an epoch."""
    chance, every = stream(lesson, "replay"), math.ceil(min(interval, len(new)) / lesson.schedule.batch_size)

    def updates(rows: Rows, number: int) -> Sequence[Update]:
        batch = Update([new[row] for row in rows])
        return [batch] if not kept or (number + 1) % every else [batch, Update(sample(kept, size, chance), True)]

    return updates
