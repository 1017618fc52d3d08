"""Texts to labels: for a named task, for several, or for the task that each text looks like."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ctc.data.task import Row, Task
from ctc.model.inference import logits_by_task, own_classes
from ctc.model.model import Model
from ctc.model.router import Route, points, route


@dataclass(frozen=True)
class Question:
    # None leaves the choice to the router.
    task: int | None
    texts: Row


@dataclass(frozen=True)
class Answer:
    task: str
    label: str
    # For each of the task's labels, calibrated on its held-out rows.
    probabilities: Mapping[str, float]
    # Set where ctc chose the task: how likely that is among the model's tasks, and about
    # what share of the task's own texts are less like the rest than this one is.
    task_confidence: float | None
    fit: float | None


def answer(model: Model, questions: Sequence[Question]) -> list[Answer]:
    """An answer to each question, in order: the one that it would get alone."""
    unnamed = [each.texts for each in questions if each.task is None]
    found = iter(route(model.router, points(model.network, unnamed)) if unnamed else ())
    routes = [next(found) if each.task is None else each.task for each in questions]
    tasks = [each.task if isinstance(each, Route) else each for each in routes]
    asked = defaultdict(list)
    for task, question in zip(tasks, questions, strict=True):
        asked[task].append(_in_fields(question.texts, model.state.tasks[task].task))
    probabilities = {
        task: iter(own_classes(model, task, logits).cpu().double().softmax(dim=1).tolist())
        for task, logits in logits_by_task(model, asked).items()
    }
    return [
        _answer(model.state.tasks[task].task, next(probabilities[task]), how if isinstance(how, Route) else None)
        for task, how in zip(tasks, routes, strict=True)
    ]


def as_json(given: Answer, flag_below: float | None = None) -> dict[str, object]:
    named = {"task": given.task, "label": given.label, "probabilities": given.probabilities}
    if given.fit is None:
        return dict(named)
    flag = {} if flag_below is None else {"flagged": given.fit < flag_below}
    return {**named, "task_confidence": given.task_confidence, "fit": given.fit, **flag}


def _in_fields(texts: Row, task: Task) -> Row:
    """The texts as a row of the task. If a routed row has other fields, all its text goes into the first."""
    return texts if len(texts) == len(task.fields) else (" ".join(texts), *[""] * (len(task.fields) - 1))


def _answer(task: Task, probabilities: Sequence[float], how: Route | None) -> Answer:
    by_label = dict(zip(task.labels, probabilities, strict=True))
    label = max(by_label, key=by_label.__getitem__)
    return Answer(task.name, label, by_label, *((how.confidence, how.typicality) if how else (None, None)))
