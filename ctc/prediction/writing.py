"""Write a table and its predictions to a CSV or Parquet file, as they come."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow
from pyarrow import parquet

from ctc.core.escaping import inert
from ctc.data.tables.arrow import PARQUET
from ctc.data.tables.written import added_columns
from ctc.errors import BadInput, Unavailable
from ctc.prediction.answers import Prediction
from ctc.prediction.arrow_columns import as_array
from ctc.prediction.columns import Column, as_cell
from ctc.prediction.tabulating import beside, by_row
from ctc.store.access import access_of, grant
from ctc.store.files import sync

STAGED = ".partial-"
_ROWS_AT_ONCE = 8192


def require_writable(out: Path, source: Path | None) -> None:
    """Raise `BadInput` unless the file is new, or is a table of predictions and not the input."""
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise BadInput(f"Predictions are written as CSV or Parquet. End the name {out} in .csv or .parquet.")
    if out.exists() and source and source.exists() and out.samefile(source):
        raise BadInput(f"{out} is the input too. Write to another file.")
    if out.exists() and not (out.is_file() and (not out.stat().st_size or _is_ours(_header(out)))):
        raise BadInput(f"{out} exists, and does not hold ctc's predictions. Delete it, or choose another name.")


def write_table(out: Path, columns: Sequence[Column], found: Iterable[Prediction], stored: Iterable[Any] | None) -> int:
    """Returns how many rows there were. The file appears only once it is whole.

    In Parquet, the input's own columns keep their types if its `stored_tables` are given. Otherwise they are text.
    """
    rows = by_row(found)
    first = next(rows, None)
    own, rows = [*first[0].row] if first else [], chain([first] if first else [], rows)
    try:
        with TemporaryDirectory(dir=out.parent, prefix=STAGED) as folder:
            staged = Path(folder, out.name)
            if out.suffix.lower() == ".csv":
                count = _write_csv(staged, own, beside(columns, own), rows)
            else:
                count = _write_parquet(staged, own, columns, rows, stored)
            if access := access_of([out]):
                grant(staged, access)
            sync(staged)
            staged.replace(out)
    except OSError as error:
        raise Unavailable(f"Cannot write {out} ({error.strerror or error}). Choose another place.") from None
    return count


def _write_csv(path: Path, own: Sequence[str], columns: Sequence[Column], rows: Iterable[list[Prediction]]) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, [*own, *(column.name for column in columns)]))
        for answers in rows:
            writer.writerow(map(inert, [*answers[0].row.values(), *(as_cell(column, answers) for column in columns)]))
            count += 1
    return count


def _write_parquet(
    path: Path,
    own: Sequence[str],
    columns: Sequence[Column],
    rows: Iterator[list[Prediction]],
    stored: Iterable[Any] | None,
) -> int:
    count, writer = 0, None
    with ExitStack() as stack:
        parts = ((each, [*islice(rows, len(each))]) for each in stored) if stored else _as_text(own, rows)
        for table, answers in parts:
            for column in beside(columns, table.column_names):
                table = table.append_column(column.name, as_array(column, answers))
            writer = writer or stack.enter_context(parquet.ParquetWriter(path, table.schema))
            writer.write_table(table)
            count += len(table)
    return count


def stored_tables(path: Path | None, rows: int = _ROWS_AT_ONCE) -> Iterator[Any] | None:
    """A Parquet file's rows as Arrow tables, of which the last is empty. None for any other source."""

    def tables() -> Iterator[Any]:
        with parquet.ParquetFile(path) as file:
            yield from (pyarrow.Table.from_batches([batch]) for batch in file.iter_batches(rows))
            yield file.schema_arrow.empty_table()

    return tables() if path and _is_parquet(path) else None


def _as_text(own: Sequence[str], rows: Iterator[list[Prediction]]) -> Iterator[tuple[Any, list[list[Prediction]]]]:
    """The last part is empty, so that there is one even with no rows."""
    while True:
        part = [*islice(rows, _ROWS_AT_ONCE)]
        yield pyarrow.table({name: pyarrow.array([e[0].row[name] for e in part], "string") for name in own}), part
        if not part:
            return


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(PARQUET)) == PARQUET


def _is_ours(header: Sequence[str]) -> bool:
    """Another program's table may well have `predicted_x` and `probability_x`, but will not end as ctc's do."""
    return added_columns(header).get(len(header) - 1, "").partition("_")[0] == "note"


def _header(path: Path) -> list[str]:
    with suppress(ValueError, OSError, csv.Error):
        if _is_parquet(path):
            return parquet.read_schema(path).names
        with path.open(encoding="utf-8-sig", newline="") as file:
            return next(csv.reader(file), [])
    return []
