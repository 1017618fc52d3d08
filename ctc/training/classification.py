"""Train a prompt and a head to classify: the objective that every prompt method starts from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ctc.backbones.layout import send
from ctc.corpus import Batch, Rows, draw_batch
from ctc.features import batch_features, corpus_features
from ctc.heads.fitting import fit_head
from ctc.heads.label_words import label_directions
from ctc.heads.linear import (
    Head,
    Standardiser,
    absorb,
    calibration,
    fit_standardiser,
    logits,
    random_head,
    scaled,
    softening,
    standardise,
)
from ctc.losses import Loss, find_loss
from ctc.metrics import METRICS
from ctc.network import Network, Prompt, input_rows, readout_width
from ctc.state import Tensors
from ctc.training.lesson import Labelled, Lesson, generator, stream
from ctc.training.loop import Objective, Term

# A head that already fits its training rows leaves the prompts no gradient, so it is
# softened until its mean top probability is (number of classes) ** -SOFTNESS.
SOFTNESS = 0.6
# More rows hardly change a fitted head, and their features would all be in memory at once.
FIT_ROWS = 20_000

Assemble = Callable[[Tensors], Prompt]


@dataclass(frozen=True)
class Classification:
    objective: Objective
    # From the trained tensors to the head that is stored.
    final_head: Callable[[Tensors], Head]


@dataclass(frozen=True)
class Drawn:
    """A training batch. Rows that only fill it up to a static shape weigh nothing."""

    batch: Batch
    rows: Int[Tensor, " rows"]
    weights: Float[Tensor, " rows"]


def draw(lesson: Lesson, rows: Rows, prompt_rows: int) -> Drawn:
    network, static = lesson.network, lesson.network.runtime.compile
    filler = (0, lesson.schedule.batch_size - len(rows) if static else 0)
    weights = np.pad(np.full(len(rows), 1 / len(rows), dtype=np.float32), filler)
    filled = np.pad(rows, filler, mode="edge")
    batch = draw_batch(network, lesson.train.corpus, filled, prompt_rows, static=static)
    return Drawn(batch, send(filled, network.runtime.device), send(weights, network.runtime.device))


def fitted_head(
    lesson: Lesson, prompt: Prompt | None
) -> tuple[Head, Standardiser, Float[Tensor, "rows classes"]]:
    """A calibrated head on standardised features, and its logits on the training rows."""
    network, corpus = lesson.network, lesson.train.corpus
    rows = np.sort(stream(lesson, "fit").permutation(len(corpus))[:FIT_ROWS])
    raw = corpus_features(network, corpus, prompt, rows=rows, stage="fitting", notify=lesson.notify)
    standardiser = fit_standardiser(raw, network.backbone.encoder.config.hidden_size, corpus.overlap.shape[1])
    features = standardise(standardiser, raw)
    prior = label_directions(network, lesson.task, standardiser.centre)
    head = fit_head(features, lesson.train.labels[rows], prior)
    return head, standardiser, logits(head, features)


def classification(lesson: Lesson, prompts: Tensors, assemble: Assemble) -> Classification:
    """`assemble` makes the whole prompt from the trained tensors, of which `prompts` is the start."""
    network, schedule = lesson.network, lesson.schedule
    head, standardiser = _starting_head(lesson, assemble(prompts))
    added = input_rows(network, assemble(prompts))
    loss = partial(
        _loss, network, assemble, find_loss("loss", schedule.loss), standardiser, lesson.train.labels
    )
    held_out = lesson.validation and partial(
        _held_out_logits, network, lesson.validation, assemble, standardiser
    )

    def validate(tensors: Tensors) -> float:
        assert lesson.validation
        scores = held_out(tensors)
        return METRICS[lesson.task.metric](lesson.validation.labels.tolist(), scores.argmax(dim=1).tolist())

    def final_head(tensors: Tensors) -> Head:
        trained = absorb(head_of(tensors), standardiser)
        if not lesson.validation:
            return trained
        return scaled(trained, calibration(held_out(tensors), lesson.validation.labels)[0])

    objective = Objective(
        start={**prompts, **head_tensors(head)},
        rates=dict.fromkeys(prompts, schedule.rate) | dict.fromkeys(head_tensors(head), schedule.head_rate),
        terms=(Term(lambda rows, number: draw(lesson, rows, added), loss),),
        validate=validate if lesson.validation else None,
    )
    return Classification(objective, final_head)


def head_tensors(head: Head) -> Tensors:
    return {"head.weight": head.weight, "head.bias": head.bias}


def head_of(tensors: Tensors) -> Head:
    return Head(tensors["head.weight"], tensors["head.bias"])


def _starting_head(lesson: Lesson, prompt: Prompt) -> tuple[Head, Standardiser]:
    classes, device = len(lesson.task.labels), lesson.network.runtime.device
    if lesson.schedule.head == "fitted":
        head, standardiser, scores = fitted_head(lesson, prompt)
        return scaled(head, softening(scores, classes**-SOFTNESS)), standardiser
    width = readout_width(lesson.network) + lesson.train.corpus.overlap.shape[1]
    unchanged = Standardiser(torch.zeros(width, device=device), torch.ones(width, device=device))
    return random_head(classes, width, device, generator=generator(lesson, "head")), unchanged


def _loss(
    network: Network,
    assemble: Assemble,
    loss: Loss,
    standardiser: Standardiser,
    labels: Int[Tensor, " count"],
    tensors: Tensors,
    drawn: Drawn,
) -> Float[Tensor, ""]:
    features = standardise(standardiser, batch_features(network, drawn.batch, assemble(tensors)))
    return loss(logits(head_of(tensors), features), labels[drawn.rows]) @ drawn.weights


def _held_out_logits(
    network: Network, validation: Labelled, assemble: Assemble, standardiser: Standardiser, tensors: Tensors
) -> Float[Tensor, "rows classes"]:
    features = corpus_features(network, validation.corpus, assemble(tensors))
    return logits(head_of(tensors), standardise(standardiser, features))
