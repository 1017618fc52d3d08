"""A table of text cells that is read once, row by row."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ctc.errors import CtcError

MAX_CELL = 1_000_000
# The rows from which a table's header and columns are worked out.
SAMPLE_ROWS = 1000


class Line(NamedTuple):
    # Where the user's editor or spreadsheet shows the row to start.
    number: int
    cells: Sequence[str]


@dataclass(frozen=True)
class Table:
    name: str
    # Without a header, "1", "2" and so on.
    columns: tuple[str, ...]
    # Each is as long as `columns`, but for an empty line, and a row with cells to spare.
    lines: Iterator[Line]
    # How the file was understood, for the user to check.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table. Whatever is left out is worked out from the table."""

    # Columns, by name or by number from 1. Two text columns make a pair task.
    text: str | Sequence[str] = ()
    label: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None


AS_FOUND = Reading()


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
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def oversized(name: str, number: int) -> CtcError:
    return CtcError(
        f"{name}, line {number}: a cell is over the limit of {MAX_CELL:,} characters. Shorten or remove it."
    )


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
