"""Labels as zeros and ones: a one-hot or multi-hot list in each cell, or a column for each label."""

import re
from collections.abc import Collection, Mapping, Sequence

from ctc.core.escaping import shorten
from ctc.data.held import picked, where
from ctc.data.tables.columns import NO, YES
from ctc.data.tables.label_cells import label_key
from ctc.data.tables.table import Line, Table
from ctc.data.task import Task
from ctc.errors import BadInput, arg, either
from ctc.events import Listener, Notice

_BIT = r"(?:[01](?:\.0*)?|true|false)"
_ITEM = rf"""["']?{_BIT}["']?"""
# As JSON, Python and NumPy write one. With no brackets, two might be a number with a decimal comma.
_VECTOR = re.compile(rf"[\[(]\s*{_ITEM}(?:[,\s]+{_ITEM})+\s*[\])]|{_BIT}(?:[,;|]\s*{_BIT}){{2,}}", re.IGNORECASE)


def bits_of(cell: str) -> tuple[bool, ...] | None:
    """None unless the cell is a list of two or more zeros and ones."""
    if not _VECTOR.fullmatch(cell):
        return None
    return tuple(bit[0] in "1t" for bit in re.findall(_BIT, cell.lower()))


def vector_labels(
    table: Table, column: int, cells: Mapping[str, int], like: Task | None, notify: Listener
) -> dict[str, tuple[str, ...]] | None:
    """Each cell's labels, which are the places of its ones from 0. None if the cells are no such vectors.

    `cells` has the first line of each distinct cell. `[0, 1]` alone is also a list of two labels' numbers: it is a
    vector if every row is as long, and no more is known.
    """
    known = {*map(label_key, like.labels if like else ())}
    vectors = {cell: bits_of(cell) for cell in cells if cell not in ("", "[]")}
    if not any(vectors.values()) or any(bits and label_key(cell) in known for cell, bits in vectors.items()):
        return None
    # A list of labels has none twice.
    sure = next((bits for bits in vectors.values() if bits and len({*bits}) < len(bits)), None)
    named = None in vectors.values() or any({*cell} & {*"\"'"} for cell in vectors)
    if not sure and (named or (like and like.multi_label and len(known) > 2)):
        return None
    width = len(sure or (0, 1))
    if odd := [cell for cell, bits in vectors.items() if len(bits or ()) != width]:
        first = min(odd, key=cells.__getitem__)
        raise BadInput(
            f"{table.name}, line {cells[first]}: '{table.columns[column]}' is {shorten(first, 60)}, where other rows "
            f"have {width} zeros and ones, one for each label. Give every row such a list, or its labels once each."
        )
    notify(Notice(f"{table.name}: each list of {width} zeros and ones is read as the places of its ones, from 0."))
    return {cell: tuple(str(place) for place, bit in enumerate(bits or ()) if bit) for cell, bits in vectors.items()}


def unanswered(table: Table, lines: Sequence[Line], columns: Sequence[int]) -> Collection[int]:
    """The numbers of the lines that leave a label's column open. Raises `BadInput` if they are over a tenth.

    A column of ones and blanks leaves nothing open. Where it has zeros too, a blank is neither yes nor no.
    """
    answered = picked(lines, where(any(line.cells[column].strip() for column in columns) for line in lines))
    cells, open_in = {(column, line.cells[column]) for line in answered for column in columns}, dict[int, list[int]]()
    for column in columns:
        keys = {cell: label_key(cell) for place, cell in cells if place == column}
        answers = YES | NO if NO & {*keys.values()} else YES | {""}
        odd = {cell for cell, key in keys.items() if key not in answers}
        open_in[column] = [line.number for line in answered if line.cells[column] in odd] if odd else []
    numbers = {number for each in open_in.values() for number in each}
    if 10 * len(numbers) > len(answered):
        worst = max(open_in, key=lambda column: len(open_in[column]))
        names = [table.columns[column] for column in columns[:8]]
        hint = either(arg("label", names), " ".join(arg("label", name) for name in names), "label")
        raise BadInput(
            f"Column '{table.columns[worst]}' of {table.name} has zeros and ones, but is blank or neither in "
            f"{len(open_in[worst]):,} of {len(answered):,} rows, from line {open_in[worst][0]}. If a blank means no, "
            f"fill it with 0. If it means unknown, delete those rows, or learn each column as a task of its own, "
            f"which skips its blanks: {hint}{' …' * (len(columns) > 8)}"
        )
    return numbers
