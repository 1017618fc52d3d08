"""A table of text cells that is read once, row by row, and the limits on its size."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, TypeVar

from ctc.data.held import held, mapped
from ctc.errors import BadInput, arg

Item = TypeVar("Item")

# docs/reference/files.md states these. Bytes are counted unpacked, and only where a whole file must be held.
MAX_CELL = 1_000_000
MAX_COLUMNS = 2500
MAX_DEPTH = 100
MAX_BYTES = 2000 * 10**6
# A row takes some memory and a cell some time, however short they are.
MAX_ROWS = 5 * 10**6
MAX_CELLS = 50 * 10**6
# For what a library must have in memory whole, such as a workbook.
MAX_WHOLE_BYTES, MAX_WHOLE_CELLS = 500 * 10**6, 20 * 10**6
# The rows from which a table's header and columns are worked out.
SAMPLE_ROWS = 1000


class Line(NamedTuple):
    # Where the user's editor or spreadsheet shows the row to start.
    number: int
    cells: Sequence[str]
    # Why the row has no text or no label, if its format says.
    excuse: str = ""
    # Whether its cells may lie under the wrong columns.
    ragged: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    # Without a header, "1", "2" and so on.
    columns: tuple[str, ...]
    # Each is as long as `columns`, but for an empty line, and a row with cells to spare.
    lines: Iterator[Line]
    # How the file was understood, for the user to check.
    notes: tuple[str, ...] = ()
    # The columns in which the format itself keeps labels.
    label_columns: tuple[str, ...] = ()
    # The column in which the format itself keeps texts.
    text_column: str | None = None
    # Whether its rows are Python's tuples or lists, whose order says what each cell is.
    tuples: bool = False
    # What stood between a row's cells, for one that has too many.
    delimiter: str = ","
    # The encoding, if it is neither Unicode nor the user's choice.
    guessed_encoding: str = ""
    # For each column of a sheet that has a formula whose value was never saved, the address of the first.
    uncalculated: Mapping[int, str] = field(default_factory=dict)
    # By column, where the source has types: `str`, `int`, `float` or `bool`, if all its cells have the same.
    types: Mapping[str, str] = field(default_factory=dict)
    # For each column that is a pandas Categorical, its categories if they are ordered, and otherwise none.
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table. Whatever is left out is worked out from the table.

    Attributes:
        text: The text column, by name or by number from 1. Two columns make a task on pairs of texts.
        label: The label column. Given several, `learn` makes a task of each.
        header: Whether the table starts with a row of column names.
        delimiter: One character, `"tab"`, or `"none"` if each line is one text.
        quote: One character, or `"none"` if quotes are part of the text.
        encoding: Such as `"cp1252"`. Any but Unicode is otherwise guessed, with a warning.
        sheet: A workbook's sheet, one of a JSON file's tables, or a data set's split.
        multi_label: Whether a cell such as `a,b` holds several labels.
        weight: The column that says how much each row counts for in `learn`. A row of weight 0 is left out.

    Examples:
        >>> reading = ctc.Reading(text="Comment", label="Rating")
        >>> ctc.inspect("examples/reviews.xlsx", reading=reading).text_columns
        ('Comment',)
    """

    text: str | Sequence[str] = ()
    label: str | Sequence[str] | None = None
    header: bool | None = None
    delimiter: str | None = None
    quote: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    multi_label: bool | None = None
    weight: str | None = None


AS_FOUND = Reading()


@dataclass(frozen=True)
class Items(Generic[Item]):
    """A source that can be looked at before it is read: all of a file, but only the start of a stream."""

    look: Callable[[], Iterable[Item]]
    read: Callable[[], Iterable[Item]]
    whole: bool = True


def again_and_again(read: Callable[[], Iterable[Item]]) -> Items[Item]:
    return Items(read, read)


def only_once(stream: Iterator[Item]) -> Items[Item]:
    head = list(islice(stream, SAMPLE_ROWS))
    return Items(lambda: head, lambda: chain(head, stream), whole=len(head) < SAMPLE_ROWS)


def text_columns(reading: Reading) -> tuple[str, ...]:
    return (reading.text,) if isinstance(reading.text, str) else tuple(reading.text)


def label_columns(reading: Reading) -> tuple[str, ...]:
    return (reading.label,) if isinstance(reading.label, str) else tuple(dict.fromkeys(reading.label or ()))


def as_text(value: Any) -> str:
    """A typed cell as its owner would have typed it, and nothing for a missing value of any kind."""
    match value:
        case str():
            return value if value.isascii() else value.encode(errors="replace").decode()
        case None:
            return ""
        case float() if value.is_integer():  # Spreadsheets and data frames turn 1 into 1.0.
            return str(int(value))
        case bytes():
            return value.decode(errors="replace")
        case list() | dict() | tuple():
            return as_text(json.dumps(value, ensure_ascii=False, default=as_text))
        case set() | frozenset():
            return as_text(sorted(map(str, value)))
    if getattr(value, "ndim", 0):
        return as_text(value.tolist())
    # NaN and NaT differ from themselves, and pandas' NA will not say whether it does.
    return str(value) if str(value != value) == "False" else ""


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells) if any(cells) else 0


def oversized(name: str, number: int, otherwise: str = "") -> BadInput:
    return BadInput(
        f"{name}, line {number}: a cell is over the limit of {MAX_CELL:,} characters. Shorten or remove it.{otherwise}"
    )


def require_columns(name: str, number: int, count: int) -> None:
    if count > MAX_COLUMNS:
        raise BadInput(
            f"{name}, line {number}: {count:,} columns are over the limit of {MAX_COLUMNS:,}. "
            "Delete those that hold neither text nor labels."
        )


def require_bytes(name: str, count: int, limit: int = MAX_BYTES) -> None:
    if count > limit:
        raise BadInput(f"{name} holds over {limit // 10**6:,} MB, which is the limit. Give a part of it.")


def require_rows(name: str, count: int) -> None:
    if count > MAX_ROWS:
        raise BadInput(f"{name} is over the limit of {MAX_ROWS:,} rows. Give it in parts, with {arg('update', True)}.")


def require_cells(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise BadInput(
            f"{name} has over {limit:,} cells, which is the limit. "
            "Delete those that hold neither text nor labels, or give a part of it."
        )


def held_lines(table: Table) -> Sequence[Line]:
    """All lines but the empty ones. Raises `BadInput` as soon as they pass a limit."""

    def within_limits() -> Iterator[tuple[Any, ...]]:
        cells = size = 0
        for rows, line in enumerate((line for line in table.lines if line.cells or line.excuse), start=1):
            require_rows(table.name, rows)
            require_cells(table.name, cells := cells + len(line.cells), MAX_CELLS)
            require_bytes(table.name, size := size + sum(map(len, line.cells)))
            # A subclass of str, as NumPy has, would be held as its bytes.
            yield line.number, [*map(str.__str__, line.cells)], str.__str__(line.excuse), line.ragged

    return mapped(Line._make, held(within_limits()))


def too_deep(name: str) -> BadInput:
    return BadInput(f"{name} has a value nested over the limit of {MAX_DEPTH} levels deep. Remove that value.")
