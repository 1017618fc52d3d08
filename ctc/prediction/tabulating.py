"""Predictions as a table with one row for each row of the input."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ctc.data.tables.written import unused
from ctc.data.task import Task
from ctc.prediction.answers import Prediction
from ctc.prediction.columns import Column, columns_of, side_by_side
from ctc.prediction.predictor import Predictor, find_tasks, tasks_asked
from ctc.prediction.streaming import Asking, several_answer


def possible_tasks(predictor: Predictor, asking: Asking) -> list[Task]:
    """A column of tasks may name any."""
    return tasks_asked(predictor, [None] if asking.task_column else find_tasks(predictor, asking.task))


def table_columns(predictor: Predictor, asking: Asking) -> list[Column]:
    """If several tasks answer a row, each has columns of its own."""
    arranged = side_by_side if several_answer(predictor, asking.task) else columns_of
    return [*arranged(possible_tasks(predictor, asking), asking.options, routed=not asking.task)]


def beside(columns: Sequence[Column], taken: Iterable[object]) -> list[Column]:
    """With names that the input does not have."""
    names, renamed = {*map(str, taken)}, []
    for column in columns:
        names.add(name := unused(column.name, names))
        renamed.append(replace(column, name=name))
    return renamed


def by_row(found: Iterable[Prediction]) -> Iterator[list[Prediction]]:
    return ([*own] for _, own in groupby(found, lambda each: each.index))
