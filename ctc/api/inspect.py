"""What ctc makes of a table, before anything is learned from it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ctc.data.tables.labelled import Skipped, in_order, read_labelled
from ctc.data.tables.opening import Source
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.events import Listener, ignore


@dataclass(frozen=True, repr=False)
class Inspection:
    # Those that have both a text and a label.
    rows: int
    text_columns: tuple[str, ...]
    label_column: str
    labels: Mapping[str, int]
    skipped: int
    skipped_rows: tuple[Skipped, ...]
    first_rows: tuple[tuple[str, ...], ...]

    def __repr__(self) -> str:
        columns = f"Text in {' and '.join(map(repr, self.text_columns))}, label in {self.label_column!r}"
        return f"{columns}: {self.rows:,} usable rows in {len(self.labels):,} classes; {self.skipped:,} skipped"


def inspect(data: Source, *, reading: Reading = AS_FOUND, on_event: Listener = ignore) -> Inspection:
    """The columns, labels and skipped rows that `learn` would find in `data`. This does not import torch."""
    table = read_labelled(data, reading, on_event)
    counts = Counter(table.labels)
    return Inspection(
        rows=len(table.rows),
        text_columns=table.text_columns,
        label_column=table.label_column,
        labels={label: counts[label] for label in in_order(counts)},
        skipped=len(table.skipped),
        skipped_rows=table.skipped,
        first_rows=tuple((*row, label) for row, label in zip(table.rows[:3], table.labels, strict=False)),
    )
