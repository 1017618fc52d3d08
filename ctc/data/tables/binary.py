"""Parquet files and workbooks."""

import io
import json
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any
from zipfile import ZipFile

from ctc.data.tables.records import Numbered, Pick, numbered, with_class_names
from ctc.data.tables.table import SAMPLE_ROWS, Line, as_text, filled, require_bytes, require_columns
from ctc.errors import CtcError


def parquet_records(name: str, file: io.BufferedIOBase, *, held: bool) -> Numbered:
    """The rows, with classes by name where `datasets` wrote the file. If they are to be `held`, their size counts."""
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups if held else 0))
    require_bytes(name, sum(group.total_byte_size + group.num_rows * group.num_columns for group in groups))
    rows = (row for batch in parquet.iter_batches(batch_size=SAMPLE_ROWS) for row in batch.to_pylist())
    described = json.loads((parquet.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {}).items()
    names = {column: each.get("feature", each).get("names") for column, each in features if isinstance(each, dict)}
    return numbered(with_class_names(rows, {column: each for column, each in names.items() if isinstance(each, list)}))


def sheet_lines(
    name: str, file: io.BufferedIOBase, sheet: str | None, pick: Pick, stack: ExitStack
) -> tuple[str, Iterator[Line]]:
    """The name and the rows of the sheet that is named, or else of the one that `pick` takes among those in use."""
    from openpyxl import load_workbook

    archive = ZipFile(file)
    if "[Content_Types].xml" not in archive.namelist():
        raise CtcError(f"{name} is an archive, and no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    require_bytes(name, sum(part.file_size for part in archive.infolist()))
    with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
        book = stack.enter_context(closing(load_workbook(file, read_only=True, data_only=True)))
    sheets = {each.title: each for each in book.worksheets}
    used = (title for title, each in sheets.items() if each.sheet_state == "visible" and next(_cells(name, each), None))
    chosen = pick(sheets if sheet is not None else [*used] or [*sheets][:1])
    return chosen, _cells(name, sheets[chosen])


def _cells(name: str, sheet: Any) -> Iterator[Line]:
    """All rows up to the last that holds anything, each without its last empty cells."""
    sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
    last = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        if row and filled(cells := [as_text(cell) for cell in row]):
            width = max(place for place, cell in enumerate(cells, start=1) if cell.strip())
            require_columns(name, number, width)
            yield from (Line(empty, [""]) for empty in range(last + 1, number))
            yield Line(number, cells[:width])
            last = number
