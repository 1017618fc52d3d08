"""Train a prompt and a head to classify: the objective that every prompt method starts from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import linear

from ctc.backbones.layout import send
from ctc.encoder.corpus import Batch, Rows, draw_batch
from ctc.encoder.features import batch_features, corpus_features
from ctc.encoder.network import Network, Prompt, input_rows
from ctc.encoder.runtime import step_shapes
from ctc.heads.linear import Head, Standardiser, absorb, calibration, head_of, head_tensors, logits, scaled, standardise
from ctc.losses import Loss, find_loss
from ctc.state import Tensors
from ctc.training.context import Labelled, Lesson, keeps_best_epoch, validation_score
from ctc.training.head_start import HeadStart, starting_head
from ctc.training.loop import Objective, Term, minimise

# From the trained tensors to the whole prompt.
Assemble = Callable[[Tensors], Prompt]


@dataclass(frozen=True)
class Classification:
    objective: Objective
    assemble: Assemble
    start: HeadStart


@dataclass(frozen=True)
class Drawn:
    """A training batch. Rows that only fill it up for the compiler weigh nothing."""

    batch: Batch
    rows: Int[Tensor, " rows"]
    weights: Float[Tensor, " rows"]


def draw(lesson: Lesson, rows: Rows, prompt_rows: int) -> Drawn:
    network, shapes = lesson.network, step_shapes(lesson.network.runtime)
    filler = (0, 0 if shapes == "free" else lesson.schedule.batch_size - len(rows))
    weights = np.pad(np.full(len(rows), 1 / len(rows), dtype=np.float32), filler)
    filled = np.pad(rows, filler, mode="edge")
    batch = draw_batch(network, lesson.train.corpus, filled, prompt_rows, shapes=shapes)
    return Drawn(batch, send(filled, network.runtime.device), send(weights, network.runtime.device))


def classification(lesson: Lesson, prompts: Tensors, assemble: Assemble) -> Classification:
    network, schedule = lesson.network, lesson.schedule
    start, added = starting_head(lesson, assemble(prompts)), input_rows(network, assemble(prompts))
    head = head_tensors(start.head)
    loss = partial(_loss, network, assemble, find_loss("loss", schedule.loss), start.standardiser, lesson.train.labels)
    objective = Objective(
        start={**prompts, **head},
        rates=dict.fromkeys(prompts, schedule.rate) | dict.fromkeys(head, schedule.head_rate),
        terms=(Term(lambda rows, number: draw(lesson, rows, added), loss),),
        validate=partial(_score, lesson, assemble, start.standardiser) if keeps_best_epoch(lesson) else None,
    )
    return Classification(objective, assemble, start)


def solve(lesson: Lesson, problem: Classification) -> tuple[Tensors, Head]:
    """The trained tensors, and their head for raw features, calibrated on the validation rows.

    If the fitted head does better there than what training made of it, training is undone.
    """
    standardiser, fitted = problem.start.standardiser, problem.start.fitted
    trained = minimise(lesson, problem.objective)
    if lesson.validation is None:
        return trained, absorb(head_of(trained), standardiser)
    candidates = [trained] if fitted is None else [trained, {**problem.objective.start, **head_tensors(fitted)}]
    scores = (_logits(lesson.network, lesson.validation, problem.assemble, standardiser, each) for each in candidates)
    verdicts = [calibration(each, lesson.validation.labels) for each in scores]
    best, (factor, _) = min(zip(candidates, verdicts, strict=True), key=lambda pair: pair[1][1])
    return best, scaled(absorb(head_of(best), standardiser), factor)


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
    return loss(linear(features, tensors["head.weight"], tensors["head.bias"]), labels[drawn.rows]) @ drawn.weights


def _logits(
    network: Network, examples: Labelled, assemble: Assemble, standardiser: Standardiser, tensors: Tensors
) -> Float[Tensor, "rows classes"]:
    features = corpus_features(network, examples.corpus, assemble(tensors))
    return logits(head_of(tensors), standardise(standardiser, features))


def _score(lesson: Lesson, assemble: Assemble, standardiser: Standardiser, tensors: Tensors) -> float:
    assert lesson.validation
    return validation_score(lesson, _logits(lesson.network, lesson.validation, assemble, standardiser, tensors))
