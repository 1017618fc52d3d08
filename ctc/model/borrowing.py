"""A task with too few rows to train a prompt of its own may answer under an earlier task's."""

from dataclasses import replace

import torch
from torch.nn.functional import one_hot

from ctc.encoder.network import Prompt
from ctc.heads.fitting import RIDGE_PENALTY, ridge
from ctc.heads.statistics.record import has_prompted_view, has_statistics
from ctc.model.damage import is_trained
from ctc.model.model import Model
from ctc.model.views import own_prompt, with_task
from ctc.prompts.nearest import TRIAL_ROWS
from ctc.state import LearnedTask
from ctc.training.context import TrainingContext
from ctc.training.head_start import fitting_sample


def best_lender(model: Model, context: TrainingContext) -> LearnedTask | None:
    """The task under whose prompt a quick head errs least on the new rows. None if it errs least under no prompt."""
    lenders = _lenders(model)
    if not lenders:
        return None
    errors = [_unseen_error(context, prompt) for prompt in (None, *lenders.values())]
    return (None, *(model.state.tasks[place] for place in lenders))[errors.index(min(errors))]


def with_loan(model: Model, lender: LearnedTask) -> Model:
    """The model whose newest task has a copy of the lender's prompt, and so outlives it."""
    index = len(model.state.tasks) - 1
    # A head marks a task as one that has a prompt. Its statistics will replace this one.
    names = ("head.weight", "head.bias", *(part.name for part in model.plan.bank))
    borrower, loan = model.state.tasks[index], {name: lender.tensors[name] for name in names if name in lender.tensors}
    return replace(model, state=with_task(model.state, index, replace(borrower, tensors={**borrower.tensors, **loan})))


def _lenders(model: Model) -> dict[int, Prompt]:
    """By place, each distinct prompt that a task answers under. Only a method whose parts have donors lends any."""
    bank, found = model.plan.bank, dict[int, Prompt]()
    if not any(part.donor and part.length for part in bank) or model.plan.method.builds_on_earlier:
        return found
    for place, learned in enumerate(model.state.tasks):
        in_use = has_prompted_view(learned.tensors) or not has_statistics(learned.tensors)
        prompt = own_prompt(model, place) if in_use and is_trained(learned) else None
        if prompt is not None and not any(torch.equal(prompt, other) for other in found.values()):
            found[place] = prompt
    return found


def _unseen_error(context: TrainingContext, prompt: Prompt | None) -> float:
    """A ridge regression's squared error, with each row left out in turn."""
    sample = fitting_sample(context, prompt, TRIAL_ROWS, "comparing")
    (fit,) = ridge(sample.features, sample.labels, sample.prior, (RIDGE_PENALTY,))
    truth = sample.labels if sample.labels.ndim == 2 else one_hot(sample.labels, len(sample.prior))
    return float((fit.unseen - truth).square().sum())
