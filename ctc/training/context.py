"""Everything a method is given to learn one task, and to answer for one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctc.core.metrics import METRICS
from ctc.core.seeds import numpy_stream, torch_stream
from ctc.data.task import Row, Task
from ctc.encoder.corpus import Corpus
from ctc.encoder.network import Network
from ctc.events import Listener
from ctc.spec import Decay, HeadKind, Keep


@dataclass(frozen=True)
class Schedule:
    head: HeadKind
    loss: str
    epochs: int
    batch_size: int
    rate: float
    head_rate: float
    decay: Decay
    keep: Keep
    # Steps over which the rate rises, where it does not decay.
    warm_up: int = 0
    weight_decay: float = 0.0


@dataclass(frozen=True)
class Labelled:
    corpus: Corpus
    labels: Int[Tensor, " rows"]
    rows: Sequence[Row]


@dataclass(frozen=True)
class Lesson:
    network: Network
    task: Task
    train: Labelled
    validation: Labelled | None
    schedule: Schedule
    seed: int
    task_known: bool
    max_length: int
    notify: Listener


@dataclass(frozen=True)
class Exam:
    """Rows to be scored for the model's task number `index`."""

    network: Network
    index: int
    rows: Sequence[Row]
    corpus: Corpus
    task_known: bool
    # For a method that trains as it answers.
    loss: str
    notify: Listener


def keeps_best_epoch(lesson: Lesson) -> bool:
    return lesson.validation is not None and lesson.schedule.keep == "best"


def validation_score(lesson: Lesson, scores: Float[Tensor, "rows classes"]) -> float:
    assert lesson.validation
    return METRICS[lesson.task.metric](lesson.validation.labels.tolist(), scores.argmax(dim=1).tolist())


def generator(lesson: Lesson, purpose: str) -> torch.Generator:
    return torch_stream(lesson.seed, lesson.task.name, purpose)


def stream(lesson: Lesson, purpose: str) -> np.random.Generator:
    return numpy_stream(lesson.seed, lesson.task.name, purpose)
