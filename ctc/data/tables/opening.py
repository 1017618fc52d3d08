"""Any supported source as a `Table`."""

import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any, TypeAlias

from ctc.data.tables import records
from ctc.data.tables.decoding import HEAD_BYTES, detect_encoding, text_lines
from ctc.data.tables.delimited import DELIMITERS, NO_DELIMITER, read_delimited
from ctc.data.tables.header import with_header
from ctc.data.tables.names import TEXT_NAMES, fold
from ctc.data.tables.table import MAX_CELL, Line, Reading, Table, oversized, text_columns
from ctc.errors import CtcError, first_line

# A path, a binary stream, a list of rows, a mapping of columns, a DataFrame or a `datasets.Dataset`.
Source: TypeAlias = str | PathLike[str] | Iterable[Any]

_JSON = (".json", ".jsonl", ".ndjson")
_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"
_UNSUPPORTED = {b"\xd0\xcf\x11\xe0": "an old or encrypted Office file", b"\x1f\x8b": "compressed", b"%PDF": "a PDF"}


@contextmanager
def open_table(
    source: Source, reading: Reading, *, expected: Collection[str] = (), plain_lines: bool = False
) -> Iterator[Table]:
    """With `plain_lines`, text that is not plainly a table is one text a line, commas and quotes included."""
    expected = (*expected, *text_columns(reading), *([reading.label] if reading.label else []))
    with ExitStack() as stack:
        if isinstance(source, str | PathLike | io.BufferedIOBase):
            name = "the input" if isinstance(source, io.BufferedIOBase) else str(source)
            with _read_errors(name):
                file = source if isinstance(source, io.BufferedIOBase) else stack.enter_context(Path(source).open("rb"))
                table = _from_file(name, file, reading, expected, plain_lines, stack)
        else:
            table = records.from_object(source)
        yield replace(table, lines=_checked(table))


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except CtcError:
        raise
    except OSError as error:
        raise CtcError(f"Cannot read {name} ({error.strerror or first_line(error)}). Check the path.") from None
    except Exception as error:  # Each format's library has errors of its own.
        raise CtcError(f"Cannot read {name} ({first_line(error)}). If it is damaged, save it again.") from error


def _checked(table: Table) -> Iterator[Line]:
    with _read_errors(table.name):
        for line in table.lines:
            if any(len(cell) > MAX_CELL for cell in line.cells):
                raise oversized(table.name, line.number)
            yield line


class _Rejoined(io.RawIOBase):
    """A stream whose first bytes were read to look at it, whole again."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self.head, self.rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.head.readinto(buffer) or self.rest.readinto1(buffer)


def _from_file(
    name: str, file: io.BufferedIOBase, reading: Reading, expected: Collection[str], plain_lines: bool, stack: ExitStack
) -> Table:
    head = file.read(HEAD_BYTES)
    for magic, kind in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise CtcError(f"{name} is {kind}. Save it as CSV, JSON Lines, Parquet or xlsx.")
    binary = head.startswith((_PARQUET, _ZIP))
    if file.seekable():
        file.seek(0)
    elif binary:
        piped, file = io.BufferedReader(_Rejoined(head, file)), stack.enter_context(TemporaryFile())  # noqa: SIM115
        copyfileobj(piped, file)
    else:
        head += b"" if b"\0" in head else file.readline(MAX_CELL)
        reading = replace(reading, encoding=reading.encoding or detect_encoding(name, io.BytesIO(head)))
        file = io.BufferedReader(_Rejoined(head, file))
    if head.startswith(_PARQUET):
        return records.from_parquet(name, file)
    if binary:
        sheet, lines = records.sheet_lines(name, file, reading.sheet, stack)
        return _noted(with_header(name, lines, reading.header, expected, grid=True), f"sheet {sheet}")
    encoding = reading.encoding or detect_encoding(name, file)
    suffix = Path(name).suffix.lower()
    if suffix == ".json" and head.lstrip().startswith(b"[") and encoding == "utf_8":
        return records.from_records(name, records.json_array_records(file))
    if suffix in _JSON or (not suffix and head.lstrip().startswith((b'{"', b"[{", b"[\n", b'["'))):
        return records.from_records(name, records.json_records(name, text_lines(name, file, encoding, 1 << 30)))
    table = _from_delimited(name, text_lines(name, file, encoding), reading, expected, plain_lines)
    return table if encoding == "utf_8" else _noted(table, encoding)


def _from_delimited(
    name: str, lines: Iterator[str], reading: Reading, expected: Collection[str], plain_lines: bool
) -> Table:
    head = list(islice(lines, 10))
    # A header of one known name rules out every delimiter, however many commas the texts hold.
    known = {*TEXT_NAMES, *map(fold, expected)}
    names = [[fold(cell.strip("\"'\n ")) for cell in line.split(mark)] for line in head for mark in DELIMITERS]
    one_column = plain_lines and bool(head) and fold(head[0].strip("\"'\n ")) in known
    tabular = not plain_lines or Path(name).suffix.lower() in (".csv", ".tsv") or bool(reading.text)
    tabular = tabular or one_column or any(len(row) > 1 and known & {*row} for row in names)
    choices = [*DELIMITERS, NO_DELIMITER] if tabular else ["\t", NO_DELIMITER]
    if reading.delimiter or one_column:
        choices = [_delimiter(reading.delimiter or NO_DELIMITER)]
    dialect, rows = read_delimited(name, chain(head, lines), choices, quotes=tabular)
    table = with_header(name, rows, reading.header, expected)
    return _noted(table, DELIMITERS[dialect.delimiter]) if dialect.delimiter in DELIMITERS else table


def _delimiter(given: str) -> str:
    delimiter = "\t" if given in ("tab", "\\t") else given
    if len(delimiter) != 1 or delimiter in "\"'\\\r\n":
        raise CtcError(f"'{given}' cannot be a delimiter. Give one character, or 'tab'.")
    return delimiter


def _noted(table: Table, note: str) -> Table:
    return replace(table, notes=(note, *table.notes))
