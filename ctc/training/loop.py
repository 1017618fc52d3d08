"""Minimise an objective. The loop knows nothing of methods or backbones."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ctc.corpus import Rows
from ctc.errors import CtcError
from ctc.events import Progress
from ctc.runtime import Runtime
from ctc.state import Tensors
from ctc.training.compiling import compiled
from ctc.training.lesson import Lesson, stream

WARM_UP_SHARE = 0.1

TermLoss = Callable[[Tensors, Any], Tensor]


@dataclass(frozen=True)
class Term:
    """One summand of the loss. `inputs` runs on the host; `loss` is pure, and may be compiled."""

    # From a step's rows and number. None leaves the term out of that step.
    inputs: Callable[[Rows, int], Any]
    loss: TermLoss


@dataclass(frozen=True)
class Objective:
    start: Tensors
    rates: Mapping[str, float]
    terms: tuple[Term, ...]
    # Higher is better. Without it, the last epoch is kept.
    validate: Callable[[Tensors], float] | None = None


@dataclass(frozen=True)
class Trainer:
    """The tensors in training and their optimiser: the only state in ctc that changes in place."""

    objective: Objective
    tensors: Tensors
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    total_loss: Callable[[Sequence[TermLoss], Tensors, Sequence[Any]], Tensor]


def total_loss(losses: Sequence[TermLoss], tensors: Tensors, inputs: Sequence[Any]) -> Tensor:
    terms = [loss(tensors, given) for loss, given in zip(losses, inputs, strict=True) if given is not None]
    return torch.stack(terms).sum()


def start_training(objective: Objective, runtime: Runtime) -> Trainer:
    tensors = {name: tensor.detach().clone().requires_grad_() for name, tensor in objective.start.items()}
    groups = [{"params": [tensor], "lr": objective.rates[name]} for name, tensor in tensors.items()]
    scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.dtype == torch.float16)
    loss = compiled(total_loss, runtime.device) if runtime.compile else total_loss
    return Trainer(objective, tensors, torch.optim.Adam(groups, fused=True), scaler, loss)


def step(trainer: Trainer, rows: Rows, number: int, rate_factor: float = 1.0) -> Tensor:
    """One update. The loss stays on the device, so the host never waits for it."""
    terms = trainer.objective.terms
    for name, group in zip(trainer.tensors, trainer.optimiser.param_groups, strict=True):
        group["lr"] = trainer.objective.rates[name] * rate_factor
    inputs = [term.inputs(rows, number) for term in terms]
    loss = trainer.total_loss([term.loss for term in terms], trainer.tensors, inputs)
    trainer.scaler.scale(loss).backward()
    trainer.scaler.step(trainer.optimiser)
    trainer.scaler.update()
    trainer.optimiser.zero_grad()
    return loss.detach()


def minimise(lesson: Lesson, objective: Objective) -> Tensors:
    """The tensors of the epoch that validates best. The later one wins a tie."""
    schedule, count = lesson.schedule, len(lesson.train.corpus)
    trainer, order = start_training(objective, lesson.network.runtime), stream(lesson, "order")
    per_epoch = math.ceil(count / schedule.batch_size)
    steps = per_epoch * schedule.epochs
    validate = objective.validate or (lambda tensors: 0.0)
    best, best_score = objective.start, -math.inf
    for epoch in range(schedule.epochs):
        losses = torch.zeros((), device=lesson.network.runtime.device)
        for number, rows in enumerate(_batches(order.permutation(count), schedule.batch_size), epoch * per_epoch):
            factor = _warm_up_and_decay(number, steps) if schedule.decay == "linear" else 1.0
            losses += step(trainer, rows, number, factor)
            lesson.notify(Progress("training", number + 1, steps))
        latest = {name: tensor.detach().clone() for name, tensor in trainer.tensors.items()}
        _require_finite(lesson, epoch, [losses, *latest.values()])
        if (score := validate(latest)) >= best_score:
            best, best_score = latest, score
    return best


def _batches(order: Rows, size: int) -> Iterator[Rows]:
    return (np.sort(order[start : start + size]) for start in range(0, len(order), size))


def _warm_up_and_decay(number: int, steps: int) -> float:
    warm = math.ceil(steps * WARM_UP_SHARE)
    return min((number + 1) / warm, (steps - number) / (steps - warm + 1))


def _require_finite(lesson: Lesson, epoch: int, tensors: Sequence[Tensor]) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise CtcError(
            f"The loss of task '{lesson.task.name}' stopped being finite in epoch {epoch + 1}. Earlier tasks "
            f"are intact. Try --set rate={lesson.schedule.rate / 10:g}, --precision fp32, or the cosine losses."
        )
