"""Which columns of an unlabelled table hold the texts."""

from collections.abc import Sequence

from ctc.core.escaping import shorten
from ctc.data.held import held
from ctc.data.tables.choosing import even_sample, named_texts, other_columns
from ctc.data.tables.columns import choose_text, find_column, profile, repeats
from ctc.data.tables.known import holders, known_labels
from ctc.data.tables.label_cells import label_key
from ctc.data.tables.opening import Source, open_table
from ctc.data.tables.table import SAMPLE_ROWS, Line, Reading, Table, held_lines
from ctc.data.task import Row, Task
from ctc.errors import arg
from ctc.events import Listener, Notice


def read_texts(
    tasks: Sequence[Task], task: int, data: Source, reading: Reading, notify: Listener
) -> Sequence[tuple[Row, dict[str, str]]]:
    """Each row's texts for the task, as `predict` finds them, and its cells in the user's other columns."""
    known = tasks[task]
    labels = known_labels(known)
    with open_table(data, reading, notify, expected=known.fields, labels=labels, labelled=False) as table:
        lines = held_lines(table)
    columns = find_text_columns(tasks, table, lines[:SAMPLE_ROWS], reading, None, notify, task) if lines else []
    others = [table.columns[index] for index in other_columns(table, columns)]
    rows = (texts_in(table, line, columns, notify) for line in lines)
    return held((texts, {str.__str__(name): row[name] for name in others}) for texts, row in rows)


def find_text_columns(
    tasks: Sequence[Task],
    table: Table,
    sample: Sequence[Line],
    reading: Reading,
    skip: int | None,
    notify: Listener,
    task: int | None,
) -> list[int]:
    """The columns that hold the task's texts. With no task, those of the widest one that the table has them for."""
    present = [
        each.fields
        for each in tasks
        if not reading.text
        and all(find_column(table, field) is not None and not field.isdecimal() for field in each.fields)
    ]
    fields = max(present, key=len, default=()) if task is None else tasks[task].fields
    found = named_texts(table, reading, fields)
    if not found:
        asked = tasks if task is None else [tasks[task]]
        found = [_only_text(table, sample, skip, [label for each in asked for label in known_labels(each)])]
    if len(table.columns) == 1 and "no header" in table.notes and not table.name.endswith((".txt", "the input")):
        advice = f"If it names the column, pass {arg('header', True)}."
        notify(Notice(f"{table.name}: the first row is read as a text. {advice}"))
    marks = {"commas", "semicolons", "bars"} & {*table.notes}
    if marks and not (reading.text or reading.delimiter) and _may_be_prose(table, sample):
        first = shorten(" ".join(sample[0].cells[index].strip() for index in found), 60)
        split = f"{table.name} is split at its {min(marks)}, so its first text is {first!r}."
        notify(Notice(f"{split} If each line is one text, pass {arg('delimiter', 'none')}.", warning=True))
    if len(table.columns) > 1:
        who = table.name if task is None else tasks[task].name
        notify(Notice(f"{who}: text in {' and '.join(repr(table.columns[index]) for index in found)}."))
    return found


def _only_text(table: Table, sample: Sequence[Line], skip: int | None, labels: Sequence[str]) -> int:
    """The text column, which is neither `skip`, nor one that ctc added, nor one of labels, however long those are."""
    others = other_columns(table, [] if skip is None else [skip])
    if len(others) == 1:
        return others[0]
    columns = [column for column in profile(table, sample) if column.index in others]
    if table.tuples and len(others) == 2 and any(c.index == 0 and c.prose > 0.5 and not repeats(c) for c in columns):
        return 0
    shares = holders(columns, even_sample(table, sample), {*map(label_key, labels)})
    return choose_text(table, [column for column in columns if shares.get(column, 0) < 1] or columns)


def _may_be_prose(table: Table, sample: Sequence[Line]) -> bool:
    return "no header" in table.notes or all(line.cells[1].startswith(" ") for line in sample)


def texts_in(table: Table, line: Line, columns: Sequence[int], notify: Listener) -> tuple[Row, dict[str, str]]:
    """The line's texts, and all its cells by column."""
    cells = list(line.cells)
    if spare := len(cells) - len(table.columns):
        # Most often a delimiter in a text that should have been quoted.
        warning = f"{table.name}, line {line.number}: too many cells, so read as part of the text. Quote that text."
        notify(Notice(warning, warning=True))
        last = max(columns)
        cells[last : last + spare + 1] = [table.delimiter.join(cells[last : last + spare + 1])]
    return tuple(cells[index] for index in columns), dict(zip(table.columns, cells, strict=True))
