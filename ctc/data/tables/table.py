"""A table of text cells that is read once, row by row, and the limits on its size."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, TypeVar

from ctc.errors import CtcError

Item = TypeVar("Item")

# docs/files.md states these. Bytes are counted unpacked, and only where a whole file must be held.
MAX_CELL = 1_000_000
MAX_COLUMNS = 2500
MAX_DEPTH = 100
MAX_BYTES = 10**9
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
    # Whether its rows are Python's tuples or lists, whose order says what each cell is.
    tuples: bool = False
    # What stood between a row's cells, for one that has too many.
    delimiter: str = ","
    # The encoding, if it is neither Unicode nor the user's choice.
    guessed_encoding: str = ""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table. Whatever is left out is worked out from the table."""

    # Columns, by name or by number from 1. Two text columns make a pair task.
    text: str | Sequence[str] = ()
    label: str | None = None
    header: bool | None = None
    # One character, "tab" or "none".
    delimiter: str | None = None
    # One character, or "none".
    quote: str | None = None
    encoding: str | None = None
    # A workbook's sheet, or one of a JSON file's tables.
    sheet: str | None = None
    # Whether a cell such as `a,b` holds several labels.
    multi_label: bool | None = None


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


def as_text(value: Any) -> str:
    """A typed cell as its owner would have typed it. Spreadsheets and data frames turn 1 into 1.0."""
    match value:
        case str():
            return value.encode(errors="replace").decode()
        case None:
            return ""
        case float():
            return "" if math.isnan(value) else str(int(value)) if value.is_integer() else str(value)
        case bytes():
            return value.decode(errors="replace")
        case list() | dict() | tuple():
            return as_text(json.dumps(value, ensure_ascii=False, default=str))
        case set() | frozenset():
            return as_text(sorted(map(str, value)))
    return as_text(value.tolist()) if getattr(value, "ndim", 0) else str(value)


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells) if any(cells) else 0


def oversized(name: str, number: int, otherwise: str = "") -> CtcError:
    return CtcError(
        f"{name}, line {number}: a cell is over the limit of {MAX_CELL:,} characters. Shorten or remove it.{otherwise}"
    )


def require_columns(name: str, number: int, count: int) -> None:
    if count > MAX_COLUMNS:
        raise CtcError(
            f"{name}, line {number}: {count:,} columns are over the limit of {MAX_COLUMNS:,}. "
            "Delete those that hold neither text nor labels."
        )


def require_bytes(name: str, count: int, limit: int = MAX_BYTES) -> None:
    if count > limit:
        raise CtcError(f"{name} holds over {limit // 10**6:,} MB, which is the limit. Give a part of it.")


def too_deep(name: str) -> CtcError:
    return CtcError(f"{name} has a value nested over the limit of {MAX_DEPTH} levels deep. Remove that value.")
