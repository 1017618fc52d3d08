"""Everything a method is given to learn one task, and to answer for one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ctc.core.metrics import METRICS
from ctc.core.seeds import derive_seed, numpy_stream
from ctc.data.task import Row, Task
from ctc.encoder.corpus import Corpus
from ctc.encoder.features import corpus_features
from ctc.encoder.network import Network, Prompt
from ctc.events import Listener
from ctc.heads.estimators import AnyLabels, Prior
from ctc.losses import Loss
from ctc.spec import Decay, HeadKind, Keep, Placement
from ctc.state import LearnedTask, are_equal


@dataclass(frozen=True)
class Schedule:
    """How to train. Each field but `weight_decay` is also a [setting](settings.md), by which users override it.

    Attributes:
        head: How the head starts. Only prompt methods look at it.
        epochs: Passes over the training rows.
        batch_size: Rows in each forward pass.
        rate: The learning rate of the method's tensors.
        head_rate: That of the head.
        decay: `linear`, or `none`.
        keep: Which epoch is kept: the `best` on the validation rows, or the `last`.
        warm_up: Steps over which the rate rises, where it does not decay.
        weight_decay: AdamW's.
        layout: Where fresh input prompts stand.
        dropout: Whether the backbone, and any low-rank updates, drop out in training.
        validate_every: Epochs between validations.
        validation_curve: Whether to score all validation rows even once an epoch cannot be the best.
        accumulate: How many batches' gradients make one step.

    Examples:
        >>> from ctc.plugin import Schedule
        >>> Schedule("random", 1, batch_size=8, rate=1e-3, head_rate=1e-3, decay="none", keep="last").accumulate
        1
    """

    head: HeadKind
    epochs: int
    batch_size: int
    rate: float
    head_rate: float
    decay: Decay
    keep: Keep
    warm_up: int = 0
    weight_decay: float = 0.0
    layout: Placement = "front"
    dropout: bool = False
    validate_every: int = 1
    validation_curve: bool = True
    accumulate: int = 1


@dataclass(frozen=True)
class Labelled:
    corpus: Corpus
    labels: AnyLabels
    rows: Sequence[Row]

    @cached_property
    def seen(self) -> list[tuple[Tensor | None, Tensor]]:
        """The prompts that `all_features` has been asked for, each with its answer."""
        return []


@dataclass(frozen=True)
class TrainingContext:
    """What a method's `learn` and `extend` are given: one task's rows, encoded, and how to train on them.

    Attributes:
        network: The frozen encoder, for `batch_features`.
        task: The task, with its `name` and `labels`.
        train: The training texts as `rows`, and their classes' numbers as `labels`.
        validation: The same for the validation rows. None if there are none, or if they are not needed.
        schedule: The epochs, batch size and rates.
        loss: From logits and labels to a loss for each row.
        seed: The run's seed.
        task_known: Whether each test row will come with its task's name.
        max_length: The most tokens that a text may have.
        notify: Takes progress events and notices.
        lender: The earlier task whose whole prompt this task starts from, if any. In an update, the task itself.
        known_head: In an update, the direction in which the task's earlier rows put each class.
    """

    network: Network
    task: Task
    train: Labelled
    validation: Labelled | None
    schedule: Schedule
    loss: Loss
    seed: int
    task_known: bool
    max_length: int
    notify: Listener
    lender: LearnedTask | None = None
    known_head: Prior | None = None


@dataclass(frozen=True)
class EvaluationContext:
    """What a method's `score` is given: the rows to score for one task.

    Attributes:
        network: The frozen encoder.
        index: The task's position in `state.tasks`.
        rows: The texts, each as a tuple of its fields.
        corpus: The same rows, tokenised.
        task_known: Whether only this task's classes compete.
        loss: The training loss, for a method that adapts as it answers.
        notify: Takes progress events and notices.
    """

    network: Network
    index: int
    rows: Sequence[Row]
    corpus: Corpus
    task_known: bool
    loss: Loss
    notify: Listener


def all_features(
    context: TrainingContext, labelled: Labelled, prompt: Prompt | None, stage: str
) -> Float[Tensor, "rows width"]:
    """The rows' features under the frozen backbone. They are encoded only once for each prompt."""
    # A layer prompt starts with values of zero, and so changes nothing.
    key = None if prompt is None or (context.network.prompts == "layer" and not prompt[:, 1].any()) else prompt
    for earlier, features in labelled.seen:
        if are_equal(earlier, key):
            return features
    features = corpus_features(context.network, labelled.corpus, prompt, stage=stage, notify=context.notify)
    labelled.seen.append((key if key is None else key.detach().clone(), features))
    return features


def keeps_best_epoch(context: TrainingContext) -> bool:
    return context.validation is not None and context.schedule.keep == "best"


def validation_score(context: TrainingContext, scores: Float[Tensor, "rows classes"]) -> float:
    assert context.validation
    return METRICS[context.task.metric](context.validation.labels.tolist(), scores.argmax(dim=1).tolist())


def generator(context: TrainingContext, purpose: str) -> torch.Generator:
    """Make torch's random stream for this seed, task and purpose.

    Args:
        context: The task that is being learned.
        purpose: Any name. Streams with different names are independent.

    Returns:
        A generator on the CPU, so that every device gets the same draws.

    Examples:
        >>> import torch
        >>> from ctc.plugin import generator
        >>> def keys(context):
        ...     return torch.randn(10, 64, generator=generator(context, "keys")).to(context.network.runtime.device)
    """
    return torch.Generator().manual_seed(derive_seed(context.seed, context.task.name, purpose))


def stream(context: TrainingContext, purpose: str) -> np.random.Generator:
    """NumPy's random stream for this seed, task and purpose."""
    return numpy_stream(context.seed, context.task.name, purpose)
