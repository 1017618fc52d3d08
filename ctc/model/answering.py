"""Texts to labels: for a named task, for several, or for the task that each text looks like."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from torch import Tensor

from ctc.data.task import Row, Task
from ctc.encoder.corpus import build_corpus, with_cache
from ctc.encoder.features import corpus_features
from ctc.events import ignore
from ctc.heads.gaussian import points
from ctc.heads.linear import head_of, logits
from ctc.model.model import Model, is_prompted, task_logits, task_prompt
from ctc.model.router import Route, Router, route
from ctc.state import LearnedTask

# A task, some rows, and their logits.
_Scored = tuple[int, Sequence[Row], Float[Tensor, "rows classes"]]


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


def answer(model: Model, router: Callable[[], Router], questions: Sequence[Question]) -> list[Answer]:
    """Each answer is the one that its question would get alone. `router` is called only if it is needed."""
    open_texts = [each.texts for each in questions if each.task is None]
    found = iter(route(router(), points(model.network, open_texts)) if open_texts else ())
    routes: list[Route | int] = [next(found) if each.task is None else each.task for each in questions]
    tasks = [each.task if isinstance(each, Route) else each for each in routes]
    asked = [
        (task, _fitted(each.texts, model.state.tasks[task].task)) for task, each in zip(tasks, questions, strict=True)
    ]
    probabilities = _probabilities(model, asked)
    return [
        _answer(model.state.tasks[pair[0]].task, probabilities[pair], how if isinstance(how, Route) else None)
        for pair, how in zip(asked, routes, strict=True)
    ]


def as_json(given: Answer, flag_below: float | None = None) -> dict[str, object]:
    named = {"task": given.task, "label": given.label, "probabilities": given.probabilities}
    if given.fit is None:
        return dict(named)
    flag = {} if flag_below is None else {"flagged": given.fit < flag_below}
    return {**named, "task_confidence": given.task_confidence, "fit": given.fit, **flag}


def _fitted(texts: Row, task: Task) -> Row:
    """A routed row may have other fields than its task. Then all its text goes into the first."""
    return texts if len(texts) == len(task.fields) else (" ".join(texts), *[""] * (len(task.fields) - 1))


def _answer(task: Task, probabilities: Sequence[float], how: Route | None) -> Answer:
    probabilities = dict(zip(task.labels, probabilities, strict=True))
    label = max(probabilities, key=probabilities.__getitem__)
    return Answer(task.name, label, probabilities, *((how.confidence, how.fit) if how else (None, None)))


def _reading(learned: LearnedTask) -> tuple[str, int]:
    """Equal for tasks that turn a row into the same tokens, whatever their columns are called."""
    templates = "\n".join(learned.task.templates)
    for index, field in enumerate(learned.task.fields):
        templates = templates.replace(f"{{{field}}}", f"\0{index}\0")
    return f"{len(learned.task.fields)} {templates}", learned.max_length


def _probabilities(model: Model, asked: Sequence[tuple[int, Row]]) -> dict[tuple[int, Row], list[float]]:
    """Tasks that read alike share one pass through the lower layers."""
    groups = defaultdict[tuple[str, int], dict[int, list[Row]]](dict)
    readings = [_reading(learned) for learned in model.state.tasks]
    for task, row in asked:
        groups[readings[task]].setdefault(task, []).append(row)
    return {
        (task, row): probabilities
        for by_task in groups.values()
        for task, rows, scores in (_prompted if is_prompted(model) else _one_by_one)(model, by_task)
        for row, probabilities in zip(rows, scores.cpu().double().softmax(dim=1).tolist(), strict=True)
    }


def _prompted(model: Model, by_task: Mapping[int, Sequence[Row]]) -> Iterator[_Scored]:
    network, first = model.network, model.state.tasks[next(iter(by_task))]
    rows = [*dict.fromkeys(row for each in by_task.values() for row in each)]
    places = {row: place for place, row in enumerate(rows)}
    corpus = build_corpus(network, first.task, rows, first.max_length)
    if len(by_task) > 1:
        corpus = with_cache(network, corpus, network.runtime.cache_bytes, ignore)
    for task, wanted in by_task.items():
        chosen = np.unique([places[row] for row in wanted])
        features = corpus_features(network, corpus, task_prompt(model, task), rows=chosen)
        yield task, [rows[place] for place in chosen], logits(head_of(model.state.tasks[task].tensors), features)


def _one_by_one(model: Model, by_task: Mapping[int, Sequence[Row]]) -> Iterator[_Scored]:
    return ((task, rows, task_logits(model, task, rows)) for task, rows in by_task.items())
