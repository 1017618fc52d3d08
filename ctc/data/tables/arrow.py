"""Parquet and Arrow: one file, or a folder of parts."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from ctc.data.tables.records import Numbered, numbered, with_class_names
from ctc.data.tables.table import SAMPLE_ROWS, again_and_again, require_bytes, require_rows

PARQUET, FEATHER, STREAM = b"PAR1", b"ARROW1\0\0", b"\xff\xff\xff\xff"
SUFFIXES = (".parquet", ".pq", ".feather", ".arrow")


def file_records(name: str, file: io.BufferedIOBase, magic: bytes, *, held: bool) -> Numbered:
    """The rows of a file that starts with `magic`. If they are to be `held`, their size counts."""
    from pyarrow import ipc, parquet

    if magic.startswith(PARQUET):
        reader = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        if held:
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            require_bytes(name, sum(group.total_byte_size + group.num_rows * group.num_columns for group in groups))
            require_rows(name, reader.metadata.num_rows)
        return numbered(_rows(reader.schema_arrow, reader.iter_batches(batch_size=SAMPLE_ROWS)))
    if magic.startswith(STREAM):
        reader = ipc.open_stream(file)
        return numbered(_rows(reader.schema, reader))
    reader = ipc.open_file(file)
    return numbered(_rows(reader.schema, map(reader.get_batch, range(reader.num_record_batches))))


def part_records(folder: Path, parts: Sequence[Path]) -> Numbered:
    """The rows of all the parts in turn. A folder called `key=value` gives those below it a column, as in Hive."""
    import pyarrow
    from pyarrow import dataset

    # Left to itself, pyarrow would take the label `01` for the number 1.
    keys = dict.fromkeys(name.partition("=")[0] for part in parts for name in part.parts[:-1] if "=" in name)
    fragments = [
        *dataset.dataset(
            [(folder / part).as_posix() for part in parts],
            format="parquet" if parts[0].suffix.lower() in SUFFIXES[:2] else "ipc",
            partitioning=dataset.partitioning(pyarrow.schema((key, pyarrow.string()) for key in keys), flavor="hive"),
            partition_base_dir=folder.as_posix(),
        ).get_fragments()
    ]

    def rows() -> Iterator[dict[str, Any]]:
        for each in fragments:
            partition = dataset.get_partition_keys(each.partition_expression)
            yield from (row | partition for row in _rows(each.physical_schema, each.to_batches(batch_size=SAMPLE_ROWS)))

    return again_and_again(lambda: enumerate(rows(), start=1))


def _rows(schema: Any, batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """With what only the metadata holds: the classes' names from `datasets`, and a named range index from pandas."""
    pieces = (batch.slice(start, SAMPLE_ROWS) for batch in batches for start in range(0, len(batch), SAMPLE_ROWS))
    rows: Iterator[dict[str, Any]] = (row for piece in pieces for row in piece.to_pylist())
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and (name := index["name"]) is not None:
            rows = ({name: key} | row for key, row in zip(count(index["start"], index["step"]), rows, strict=False))
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    kinds = {column: features.get(column) for column in schema.names}
    names = {column: each.get("feature", each).get("names") for column, each in kinds.items() if isinstance(each, dict)}
    return with_class_names(rows, {column: each for column, each in names.items() if isinstance(each, list)})
