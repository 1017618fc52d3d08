"""Labels for a stream of rows, in order and in constant memory."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice

from ctc.core.escaping import shorten
from ctc.data.tables.columns import find_column, require_column
from ctc.data.tables.known import known_labels
from ctc.data.tables.opening import Source, open_table
from ctc.data.tables.table import SAMPLE_ROWS, Line, Reading, Table, held_lines
from ctc.data.task import ALL_TASKS, Task
from ctc.errors import CtcError, arg
from ctc.events import Listener, Notice
from ctc.prediction.answers import Options, Prediction, Question, as_json
from ctc.prediction.asking import answers_to
from ctc.prediction.predictor import Predictor, find_task, find_tasks, has_twins, require_rule, tasks_asked
from ctc.prediction.text_columns import find_text_columns, texts_in

# Rows held at once: enough to sort into batches of like length, and as many again once the cascade has had its share.
_CHUNK_ROWS, CASCADE_ROWS = 512, 2048
_CHUNK_CHARACTERS, _CHUNK_SCORES = 4_000_000, 2_000_000
_MARKED = {"empty": "have no text", "cut": "lose their middle", "unreadable": "cannot be read by the backbone"}


@dataclass(frozen=True)
class Asking:
    """What is asked of a table's rows, and how to read them. `ctc.predict` describes the fields."""

    task: str | Sequence[str] | None
    task_column: str | None
    options: Options
    reading: Reading


def predictions(predictor: Predictor, data: Source, asking: Asking, on_event: Listener) -> Iterator[Prediction]:
    """The predictions that `ctc.predict` describes. Nothing is read until the first is asked for."""
    with opened_for(tasks_to_read_for(predictor, asking), data, asking, on_event) as (table, sample):
        counts = Counter[str]()
        yield from labelled(predictor, table, sample, asking, counts, on_event)
    notice_marks(table.name, counts, on_event)


def tasks_to_read_for(predictor: Predictor, asking: Asking) -> list[Task]:
    """Those whose columns and labels a table may have. Raises `CtcError` if they cannot do what is asked."""
    usual = find_tasks(predictor, asking.task)
    require_rule(predictor, asking.options.rule, [None] if asking.task_column else usual)
    return tasks_asked(predictor, usual)


@contextmanager
def opened_for(
    tasks: Sequence[Task], data: Source, asking: Asking, notify: Listener
) -> Iterator[tuple[Table, list[Line]]]:
    """The table without its empty lines, and a copy of its first ones, which show what its columns hold."""
    expected = [asking.task_column or "task", *(field for each in tasks for field in each.fields)]
    labels = [label for each in tasks for label in known_labels(each)]
    with open_table(data, asking.reading, notify, expected=expected, labels=labels, labelled=False) as table:
        lines = (line for line in table.lines if line.cells)
        sample = next(chunks(lines, SAMPLE_ROWS), [])
        yield replace(table, lines=chain(sample, lines)), sample


def labelled(
    predictor: Predictor, table: Table, sample: Sequence[Line], asking: Asking, counts: Counter[str], notify: Listener
) -> Iterator[Prediction]:
    """The predictions for the table's lines. `counts` gains the number of `rows`, and of those with each mark."""
    # Each chunk would repeat the same notices.
    tell, options, usual = cache(notify), asking.options, find_tasks(predictor, asking.task)
    rows_may_choose = sample and (asking.task_column or not asking.task)
    column = _task_column(predictor, table, sample, asking.task_column, notify) if rows_may_choose else None
    texts_of = cache(partial(find_text_columns, predictor.tasks, table, sample, asking.reading, column, notify))
    size = _CHUNK_ROWS if options.max_loss is None else CASCADE_ROWS
    size = min(size, _CHUNK_SCORES // max(len(each.labels) for each in predictor.tasks))
    # Rates are estimated from all the rows together.
    for chunk in [held_lines(table)] if options.rule.rates == "auto" else chunks(table.lines, size):
        asked = [
            (index, each, *texts_in(table, line, texts_of(each), notify))
            for index, line in enumerate(chunk, start=counts["rows"])
            for each in _tasks_of(predictor, table, line, column) or usual
        ]
        answers = answers_to(predictor, [Question(task, texts, options) for _, task, texts, _ in asked], tell)
        noted = set[tuple[int, str]]()
        for (index, _, texts, row), own in zip(asked, answers, strict=True):
            if len(own) > 1:
                tell(Notice(_twins_notice([each.task for each in own]), warning=True))
            for given in own:
                noted.update((index, mark) for mark in _MARKED if getattr(given, mark))
                yield Prediction(**vars(given), index=index, texts=texts, row=row)
        counts.update(mark for _, mark in noted)
        counts["rows"] += len(chunk)


def notice_marks(name: str, counts: Counter[str], notify: Listener) -> None:
    for mark in sorted(counts.keys() & _MARKED.keys()):
        text = f"{name}: {counts[mark]:,} of {counts['rows']:,} rows {_MARKED[mark]}, and are marked as {mark}."
        notify(Notice(text, warning=mark != "cut"))


def json_lines(predictor: Predictor, found: Iterable[Prediction], asked: Sequence[str] | None) -> Iterator[str]:
    """Each prediction as a line of JSON. It has its row's `index` if a row can get answers from several tasks."""
    numbered = several_answer(predictor, asked)
    return (json.dumps(({"index": each.index} if numbered else {}) | as_json(each)) for each in found)


def several_answer(predictor: Predictor, asked: str | Sequence[str] | None) -> bool:
    names = [asked] if isinstance(asked, str) else asked
    return len(names) > 1 or ALL_TASKS in names if names else has_twins(predictor)


def _twins_notice(names: Sequence[str]) -> str:
    tasks = " and ".join(f"'{name}'" for name in names)
    advice = f"For one answer a row, pass {arg('task')}."
    return f"ctc cannot tell the texts of {tasks} apart, so each of them answers. {advice}"


def chunks(lines: Iterator[Line], rows: int, characters: int = _CHUNK_CHARACTERS) -> Iterator[list[Line]]:
    while True:
        chunk, size = [], 0
        for line in islice(lines, rows):
            chunk.append(line)
            if (size := size + sum(map(len, line.cells))) > characters:
                break
        if not chunk:
            return
        yield chunk


def _task_column(
    predictor: Predictor, table: Table, sample: Sequence[Line], given: str | None, notify: Listener
) -> int | None:
    if given:
        return require_column(table, given, arg("task_column"))
    column, names = find_column(table, "task"), predictor.names
    found = set() if column is None else {line.cells[column].strip() for line in sample} - {""}
    if found and found.isdisjoint(names):
        problem = f"its column 'task' is ignored, as {shorten(min(found), 60)!r} is none of the model's tasks"
        notify(Notice(f"{table.name}: {problem}: {', '.join(names)}.", warning=True))
        return None
    return column


def _tasks_of(predictor: Predictor, table: Table, line: Line, column: int | None) -> list[int | None]:
    if column is None or not line.cells[column].strip():
        return []
    try:
        return [find_task(predictor, line.cells[column].strip())]
    except CtcError as error:
        raise error.at(f"{table.name}, line {line.number}") from None
