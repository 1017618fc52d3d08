"""Texts to answers: from a named task, from several, or from the task that each text looks like."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctc.data.task import Row, Task
from ctc.events import Listener, ignore
from ctc.prediction.answers import Answer, Options, Question
from ctc.prediction.cascading import scores_for
from ctc.prediction.deciding import as_fields, decide, unvouched
from ctc.prediction.explaining import reasons
from ctc.prediction.predictor import Predictor, Scored
from ctc.statistics.arrays import Logits
from ctc.statistics.routing import Points, routes, typicality


def answer(predictor: Predictor, questions: Sequence[Question]) -> list[Answer]:
    """The answers of `answers_to`, end to end. A question that names its task has exactly one."""
    return [each for own in answers_to(predictor, questions) for each in own]


def answers_to(predictor: Predictor, questions: Sequence[Question], notify: Listener = ignore) -> list[list[Answer]]:
    """For each question, the answers that it would get alone, unless it asks for rates to be estimated.

    One is from the task that it names, or else from the task that its text looks like. If other tasks cannot be told
    from that one, each of them answers too, in the model's order.
    """
    points, located = _located(predictor, questions)
    ways = [_tasks_for(predictor, question, points) for question in questions]
    # The questions that are decided together. An empty text says nothing of the rates.
    alike, said = defaultdict(list), [any(map(str.strip, question.texts)) for question in questions]
    for number, (question, own) in enumerate(zip(questions, ways, strict=True)):
        for task in own:
            alike[task, question.options, said[number]].append(number)
    asked = [
        (task, options, [_in_fields(questions[number].texts, predictor.tasks[task]) for number in numbers])
        for (task, options, _), numbers in alike.items()
    ]
    found = dict[tuple[int, int], dict[str, Any]]()
    for (key, numbers), each, scored in zip(alike.items(), asked, scores_for(located, asked, notify), strict=True):
        fields = _fields(predictor, *each, scored, notify if key[2] else None)
        found.update(zip(((number, key[0]) for number in numbers), fields, strict=True))
    encoded = sorted({number for (number, _), fields in found.items() if not fields["by_tokens"]})
    lost = dict(zip(encoded, predictor.unreadable([questions[number].texts for number in encoded]), strict=True))

    def complete(number: int, task: int, confidence: float | None) -> Answer:
        question, fields = questions[number], found[number, task]
        if not _wants_fit(question):
            fields["fit"] = None
        elif own := predictor.gaussians.get(task):
            fields["fit"] = typicality(own, points[question.texts]).item()
        flagged = None if (bound := question.options.flag_below) is None else fields["fit"] < bound
        unreadable = not fields["by_tokens"] and lost[number]
        return Answer(
            **fields, task_confidence=confidence, flagged=flagged, unreadable=unreadable, empty=not said[number]
        )

    return [[complete(number, *way) for way in own.items()] for number, own in enumerate(ways)]


def _wants_fit(question: Question) -> bool:
    return question.task is None or question.options.flag_below is not None


def _located(predictor: Predictor, questions: Sequence[Question]) -> tuple[dict[Row, Points], Predictor]:
    """The point of each row that must be routed, or whose fit only a Gaussian can give, and what is to score them."""

    def needs_one(question: Question) -> bool:
        if question.task is None and len(predictor.tasks) > 1:
            return True
        return _wants_fit(question) and (question.task or 0) in predictor.gaussians

    if not (rows := [*dict.fromkeys(question.texts for question in questions if needs_one(question))]):
        return {}, predictor
    points, score = predictor.locate(rows)
    return dict(zip(rows, points[:, None], strict=True)), replace(predictor, score=score)


def _tasks_for(predictor: Predictor, question: Question, points: Mapping[Row, Points]) -> Mapping[int, float | None]:
    """The tasks that answer the question, each with its confidence if the choice was left open."""
    if question.task is not None:
        return {question.task: None}
    return routes(predictor.router(), points[question.texts])[0] if len(predictor.tasks) > 1 else {0: 1.0}


def _in_fields(texts: Row, task: Task) -> Row:
    """The texts as a row of the task. If a routed row has other fields, all its text goes into the first."""
    return texts if len(texts) == len(task.fields) else (" ".join(texts), *[""] * (len(task.fields) - 1))


def _fields(
    predictor: Predictor, place: int, options: Options, rows: Sequence[Row], scored: Scored, notify: Listener | None
) -> Iterator[dict[str, Any]]:
    """All that one task says of each row, as fields of an `Answer`. Empty texts come with no one to `notify`."""
    task = predictor.tasks[place]
    decided = decide(task, predictor.scorer(place), scored.logits, options.rule, notify or ignore)
    fits = [None] * len(rows) if scored.fit is None else scored.fit.tolist()

    def logits_of(rows: Sequence[Row]) -> Logits:
        return predictor.score({place: rows})[place].logits

    for row, fields in enumerate(as_fields(task, decided if notify else unvouched(decided), options.top)):
        fields.update(fit=fits[row], cut=scored.cut[row], by_tokens=scored.by_tokens[row])
        if options.explain:
            fields["because"] = reasons(logits_of, rows[row], task.labels.index(fields["label"]), task.multi_label)
        yield fields
