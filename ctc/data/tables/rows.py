"""Each row's labels, from its label column or from a column for each label."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache

from ctc.core.escaping import shorten
from ctc.data.held import mapped
from ctc.data.tables.columns import YES
from ctc.data.tables.indicators import bits_of, vector_labels
from ctc.data.tables.known import known_in
from ctc.data.tables.label_cells import (
    SEPARATORS,
    in_order,
    is_spans,
    label_key,
    label_sets,
    listed,
    lists_other_things,
)
from ctc.data.tables.table import Line, Table
from ctc.data.task import Task
from ctc.errors import BadInput, arg
from ctc.events import Listener


def row_labels(
    table: Table,
    lines: Sequence[Line],
    columns: Sequence[int],
    several: bool | None,
    like: Task | None,
    notify: Listener,
) -> list[tuple[str, ...]]:
    """Rows with the same labels share one tuple of them."""
    if len(columns) > 1:
        key = cache(label_key)
        sets = (tuple(table.columns[i] for i in columns if key(line.cells[i]) in YES) for line in lines)
    else:
        cells = {line.cells[columns[0]].strip(): line.number for line in lines[::-1]}
        vectors = vector_labels(table, columns[0], cells, like, notify)
        meant = vectors or _cell_labels(table, columns[0], cells, several, like)
        sets = (meant.get(line.cells[columns[0]].strip(), ()) for line in lines)
    return [*map(cache(lambda own: (", ".join(in_order(own)),) if len(own) > 1 and several is False else own), sets)]


def says_none(line: Line, columns: Sequence[int], predicted: bool) -> bool:
    """Whether a row with no label says so, by zeros or an empty list. Unless `predicted`, a blank is still waiting."""
    cells = [line.cells[index].strip() for index in columns]
    return not line.excuse and (predicted or (any(cells) if len(cells) > 1 else _is_empty_list(cells[0])))


def is_multi_label(sets: Collection[tuple[str, ...]], told: bool | None, *, some_have_none: bool) -> bool:
    """Whether the user says so, a row has several labels, or there is only one, which some rows say that they lack."""
    keys = [{*map(label_key, labels)} for labels in sets]
    lone = some_have_none and told is None and len(set().union(*keys)) == 1
    return bool(told) or lone or any(len(each) > 1 for each in keys)


def of_task(lines: Sequence[Line], column: int, name: str) -> Sequence[Line]:
    """Predictions, without other tasks' labels if some are this task's. The task's column comes just before."""
    if not any(line.cells[column - 1] == name for line in lines):
        return lines
    others = {line.number for line in lines if line.cells[column - 1] != name}
    return without_labels(lines, others, [column], "another task's prediction")


def without_labels(lines: Sequence[Line], numbers: Collection[int], columns: Sequence[int], why: str) -> Sequence[Line]:
    """The lines, in which those of these numbers have blanks for labels."""

    def blanked(line: Line) -> Line:
        return Line(line.number, ["" if place in columns else cell for place, cell in enumerate(line.cells)], why)

    return mapped(lambda line: blanked(line) if line.number in numbers else line, lines)


def _cell_labels(
    table: Table, column: int, cells: Mapping[str, int], several: bool | None, like: Task | None
) -> dict[str, tuple[str, ...]]:
    """The labels in each cell. `cells` has the first line of each distinct one."""
    known = like.labels if like else ()
    keys = {*map(label_key, known)}
    own = {cell: known_in(cell, keys, several=bool(several)) if keys else None for cell in cells}
    for cell in sorted((cell for cell in cells if own[cell] is None), key=cells.__getitem__):
        where = f"{table.name}, line {cells[cell]}: '{table.columns[column]}'"
        if is_spans(cell):
            raise BadInput(
                f"{where} labels spans within the text, as for named entities, and ctc labels whole texts. "
                "Export a text classification project instead."
            )
        if lists_other_things(cell):
            raise BadInput(
                f"{where} holds objects, lists or scores where labels should be: {shorten(cell, 80)}. "
                f"""Give each row a plain list of its labels, such as ["a", "b"], or check {arg("label")}."""
            )
    # A label that the task has is that label, whatever it looks like.
    others = [cell for cell in cells if own[cell] != (cell,)]
    # The task's labels prove a separator by standing alone. One that has a separator in it joins nothing.
    alone = [label for label in known if not (several and {*label} & {*SEPARATORS})]
    guessed = dict(zip(others, label_sets(others + alone, several), strict=False))
    return {cell: guessed[cell] if labels is None else labels for cell, labels in own.items()}


def _is_empty_list(cell: str) -> bool:
    return listed(cell) == () or bits_of(cell) is not None
