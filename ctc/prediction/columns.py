"""The columns that predictions add to a table. A CSV, a Parquet file and a DataFrame all get these."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from ctc.data.rules import for_task
from ctc.data.structure import depth_of
from ctc.data.tables.written import PREDICTED_LABEL, PREDICTED_TASK, joined_labels
from ctc.data.task import Task
from ctc.prediction.answers import Answer, Options, labels_of, marks

Kind = Literal["text", "label", "labels", "probability", "probabilities", "share", "switch"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    # The tasks whose answers fill it.
    tasks: Sequence[Task]
    # None where the answer has nothing for it.
    value: Callable[[Answer], Any]


def columns_of(tasks: Sequence[Task], options: Options, *, routed: bool) -> list[Column]:
    """For a table with a row for each answer."""
    column = partial(Column, tasks=tasks)
    several = any(task.multi_label for task in tasks)
    found = [
        column(PREDICTED_TASK, "text", value=lambda each: each.task),
        column(PREDICTED_LABEL, "labels" if several else "label", value=_said(labels_of if several else _label)),
        column("probability", "probabilities" if several else "probability", value=_said(partial(_sure, several))),
    ]
    if routed:
        found.append(column("task_confidence", "share", value=lambda each: each.task_confidence))
    if routed or options.flag_below is not None:
        found.append(column("fit", "share", value=lambda each: each.fit))
    if options.flag_below is not None:
        found.append(column("flagged", "switch", value=lambda each: each.flagged))
    if any(for_task(task, options.rule).min_accuracy for task in tasks):
        found.append(column("abstained", "switch", value=lambda each: each.abstained))
    for level in range(max((depth_of(task) for task in tasks if task.levels), default=0)):
        found.append(column(f"level_{level + 1}", "text", value=_said(partial(_at, level))))
    if options.max_loss is not None:
        found.append(column("by_tokens", "switch", value=lambda each: each.by_tokens))
    if options.top:
        found.append(column("top", "labels", value=_said(lambda each: each.top)))
    if options.explain:
        found.append(column("because", "text", value=_said(lambda each: " ".join(e.word for e in each.because or ()))))
    return [*found, column("note", "text", value=lambda each: " ".join(marks(each)))]


def side_by_side(tasks: Sequence[Task], options: Options, *, routed: bool) -> Iterator[Column]:
    """For a table with a row for each text, and columns for each task."""
    for task in tasks:
        _, label, *others = columns_of([task], options, routed=routed)
        yield replace(label, name=f"predicted_{task.name}")
        yield from (replace(each, name=f"{each.name}_{task.name}") for each in others)


def value_in(column: Column, answers: Sequence[Answer]) -> Any:
    """From the answer of the column's task, if a row has one."""
    given = _answer_for(column, answers)
    return None if given is None else column.value(given)


def as_cell(column: Column, answers: Sequence[Answer], digits: int = 4) -> str:
    if (given := _answer_for(column, answers)) is None or (value := column.value(given)) is None:
        return ""
    formats: Mapping[Kind, Callable[[Any], str]] = {
        "labels": partial(_joined, given),
        "probability": lambda share: f"{share:.{digits}f}",
        "probabilities": lambda shares: "|".join(f"{share:.{digits}f}" for share in shares),
        "share": "{:.3f}".format,
        "switch": lambda on: "yes" if on else "no",
    }
    return formats.get(column.kind, str)(value)


def _answer_for(column: Column, answers: Sequence[Answer]) -> Answer | None:
    return next((each for each in answers if any(each.task == task.name for task in column.tasks)), None)


def _joined(given: Answer, labels: Sequence[str]) -> str:
    alone = given.labels is None and len(labels) == 1
    return labels[0] if alone else joined_labels(labels, given.probabilities)


def _said(value: Callable[[Answer], Any]) -> Callable[[Answer], Any]:
    """An empty text's answer means nothing."""
    return lambda given: None if given.empty else value(given)


def _label(given: Answer) -> str:
    return given.label


def _sure(several: bool, given: Answer) -> float | list[float]:
    return [given.probabilities[label] for label in labels_of(given)] if several else given.probabilities[given.label]


def _at(level: int, given: Answer) -> str | None:
    return given.levels[level] if given.levels and level < len(given.levels) else None
