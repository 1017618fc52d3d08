"""Tables whose cells have types: JSON, Parquet, workbooks and Python objects."""

import io
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ctc.data.tables.table import SAMPLE_ROWS, Line, Table, as_text, filled
from ctc.errors import CtcError, unknown

Numbered = Iterable[tuple[int, Any]]


def from_records(name: str, records: Numbered) -> Table:
    """Each record is a mapping, a sequence of cells, or one text."""
    mappings = ((number, _as_mapping(record)) for number, record in records)
    sample = list(islice(mappings, SAMPLE_ROWS))
    columns = tuple(dict.fromkeys(key for _, record in sample for key in record))
    rows = chain(sample, mappings)
    return Table(name, columns, (Line(n, [as_text(record.get(key)) for key in columns]) for n, record in rows))


def _as_mapping(record: Any) -> dict[str, Any]:
    record = record.tolist() if hasattr(record, "tolist") else record
    if isinstance(record, list | tuple):
        return {str(number): cell for number, cell in enumerate(record, start=1)}
    if not isinstance(record, Mapping):
        return {"1": record}
    flat: dict[str, Any] = {}
    for key, value in record.items():
        nested = _as_mapping(value) if isinstance(value, Mapping) else None
        flat |= {str(key): value} if nested is None else {f"{key}.{inner}": cell for inner, cell in nested.items()}
    return flat


def from_object(data: Any) -> Table:
    if hasattr(data, "features") and hasattr(data, "column_names"):
        names = {column: feature.names for column, feature in data.features.items() if hasattr(feature, "int2str")}
        return _with_class_names(from_records("the data set", enumerate(data.with_format(None), start=1)), names)
    if hasattr(data, "itertuples"):
        rows = data.astype(object).where(data.notna(), None).itertuples(index=False, name=None)
        records = (dict(zip(data.columns, row, strict=True)) for row in rows)
        return from_records("the data frame", enumerate(records, start=1))
    if isinstance(data, Mapping):
        return from_records("the data", enumerate(_rows_of("the data", data), start=1))
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        return from_records("the data", enumerate(data, start=1))
    raise CtcError(f"Cannot read a {type(data).__name__}. Give a path, a list, a DataFrame or a datasets.Dataset.")


def _rows_of(name: str, document: Mapping[str, Any]) -> Iterable[Any]:
    """The rows of an object that wraps a list of them, holds a list for each column, or is one itself."""
    values = list(document.values())
    lists = [value for value in values if isinstance(value, list | tuple)]
    wrapped = [each for each in lists if each and isinstance(each[0], Mapping | list)]
    if len(wrapped) == 1:
        names = document.get("columns")
        return (dict(zip(names, row, strict=False)) for row in wrapped[0]) if names else wrapped[0]
    if wrapped or any(hasattr(value, "column_names") for value in values):
        raise CtcError(f"{name} holds several tables ({', '.join(document)}). Give one of them.")
    if values and all(isinstance(value, Mapping) for value in values):
        # Keyed by row and then by column, or the other way round, as pandas writes by default.
        if not all(str(key).isdigit() for key in values[0]):
            return values
        return ({column: cells.get(row) for column, cells in document.items()} for row in values[0])
    if not lists or len(lists) < len(values):
        return [document]
    if len({*map(len, lists)}) > 1:
        raise CtcError(f"The columns of {name} differ in length. Give each row a value in every column.")
    return (dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True))


def json_records(name: str, lines: Iterator[str]) -> Numbered:
    """JSON Lines, if the first line is a whole value and more follow. Else one document."""
    numbered = ((number, line) for number, line in enumerate(lines, start=1) if line.strip())
    head = list(islice(numbered, 2))
    if len(head) == 2 and _is_json(head[0][1]):
        return ((number, _parse_json(name, line, number)) for number, line in chain(head, numbered))
    document = _parse_json(name, "".join(line for _, line in chain(head, numbered)) or "[]", 1)
    rows = document if isinstance(document, list) else _rows_of(name, _only_object(document))
    return enumerate(rows, start=1)


def _only_object(document: Any) -> Mapping[str, Any]:
    return document if isinstance(document, dict) else {"1": document}


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _parse_json(name: str, text: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise CtcError(f"{name}, line {first_line + error.lineno - 1}: not JSON ({error.msg}). Correct it.") from None


def json_array_records(file: io.BufferedIOBase) -> Numbered:
    """The items of a UTF-8 array, without holding it all."""
    import ijson

    return enumerate(ijson.items(file, "item", use_float=True), start=1)


def from_parquet(name: str, file: io.BufferedIOBase) -> Table:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    rows = (row for batch in parquet.iter_batches(batch_size=SAMPLE_ROWS) for row in batch.to_pylist())
    described = json.loads((parquet.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    names = {column: each["names"] for column, each in features.items() if isinstance(each, dict) and "names" in each}
    return _with_class_names(from_records(name, enumerate(rows, start=1)), names)


def _with_class_names(table: Table, names: Mapping[str, Sequence[str]]) -> Table:
    """`datasets` stores a class as its number, and a missing one as -1."""
    spelled = [{"-1": "", **{str(i): n for i, n in enumerate(names[c])}} if c in names else {} for c in table.columns]
    lines = (Line(n, [s.get(cell, cell) for s, cell in zip(spelled, cells, strict=True)]) for n, cells in table.lines)
    return replace(table, lines=lines)


def sheet_lines(name: str, file: io.BufferedIOBase, sheet: str | None, stack: ExitStack) -> tuple[str, Iterator[Line]]:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
        book = stack.enter_context(closing(load_workbook(file, read_only=True, data_only=True)))
    sheets = {each.title: each for each in book.worksheets}
    if sheet is None:
        used = [t for t, each in sheets.items() if each.sheet_state == "visible" and next(_cells(each), None)]
        if len(used) > 1:
            raise CtcError(f"{name} has several sheets: {', '.join(used)}. Choose one with --sheet.")
        sheet = (used or list(sheets))[0]
    if sheet not in sheets:
        raise unknown("sheet", sheet, sheets)
    return sheet, _cells(sheets[sheet])


def _cells(sheet: Any) -> Iterator[Line]:
    """All rows up to the last that holds anything, each as wide as the widest so far."""
    sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
    last = width = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        if filled(cells := [as_text(cell) for cell in row]):
            width = max(width, len(cells))
            yield from (Line(empty, [""] * width) for empty in range(last + 1, number))
            yield Line(number, cells + [""] * (width - len(cells)))
            last = number
