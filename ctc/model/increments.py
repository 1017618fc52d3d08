"""Class-incremental learning from class statistics: one task, which takes in a group of classes at each step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctc.data.task import Examples, Splits, joined
from ctc.events import Listener
from ctc.model.add_task import add_task
from ctc.model.inference import task_logits
from ctc.model.model import Model
from ctc.model.sharding import with_rest
from ctc.model.update_task import news_for, update_task
from ctc.statistics.arrays import Logits


def learn_increment(model: Model, name: str, step: Splits, notify: Listener) -> Model:
    """The model whose only task, which is called `name`, has the step's classes after those that it had."""
    if not model.state.tasks:
        return add_task(model, replace(step, task=replace(step.task, name=name)), notify).model
    old = model.state.tasks[0].task
    task = replace(old, labels=old.labels + step.task.labels, label_words=old.label_words + step.task.label_words)
    own = joined(step.train, step.validation) if step.validation_is_spare else step.train
    rows = Examples(own.rows, tuple(len(old.labels) + label for label in own.labels))
    news = news_for(model, 0, task, rows, notify)
    model = update_task(model, 0, news, notify)[0]
    return with_rest(model, 0, news.rest, notify)[0] if news.rest else model


def increment_logits(model: Model, steps: Sequence[Splits], notify: Listener) -> list[Logits]:
    """For each step so far, its test rows' logits: of its own classes, and then of all others."""
    logits = task_logits(model, 0, [row for step in steps for row in step.test.rows], notify)
    starts = np.cumsum([0, *(len(step.task.labels) for step in steps)]).tolist()
    parts = np.split(logits, np.cumsum([len(step.test) for step in steps])[:-1])
    return [np.roll(part, -start, axis=1) for part, start in zip(parts, starts, strict=False)]
