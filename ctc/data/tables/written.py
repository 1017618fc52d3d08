"""The CSV that `predict` and `review` write, which is known by its header and read back as it was."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from ctc.core.escaping import as_it_was
from ctc.data.tables.label_cells import LIST_STARTS
from ctc.data.tables.table import Line

PREDICTED_TASK, PREDICTED_LABEL = "predicted_task", "predicted_label"
# What each command puts after the user's columns. A name that is taken gets underscores.
PREDICTED = (
    PREDICTED_TASK,
    PREDICTED_LABEL,
    "probability",
    "task_confidence",
    "fit",
    "flagged",
    "abstained",
    "by_tokens",
    "top",
    "because",
    "note",
)
REVIEWED = ("suggested", "doubt", "index")
_LEVEL = re.compile(r"level_\d+(_|$)")
_TITLE_ROWS = 10


def added_columns(header: Sequence[str]) -> dict[int, str]:
    """The columns that ctc added, by place, under their plain names. Empty for a table that it did not write."""
    names = [name.rstrip("_") for name in header]
    first = next((place for place, pair in enumerate(pairwise(names)) if _starts_added(*pair)), len(names))
    # Side by side, each task's columns end in its name.
    ends = [name.removeprefix("probability") for name in names[first:] if name.startswith("probability_")]
    known = {*PREDICTED, *REVIEWED, *(stem + end for stem in ("predicted", *PREDICTED) for end in ends)}
    return {place: name for place, name in enumerate(names) if place >= first and (name in known or _LEVEL.match(name))}


def _starts_added(one: str, other: str) -> bool:
    side_by_side = one.startswith("predicted_") and other == one.replace("predicted", "probability", 1)
    return side_by_side or (one, other) in (PREDICTED[:2], REVIEWED[:2])


def unused(name: str, taken: Collection[str]) -> str:
    """The column's name, lengthened until no other has it."""
    return unused(f"{name}_", taken) if name in taken else name


def starts_as_written(lines: Iterable[str]) -> bool:
    """Whether the first record is a header that ctc wrote, so that nothing about the dialect need be guessed."""
    try:
        return bool(added_columns(next(csv.reader(lines, strict=True), [])))
    except csv.Error:
        return False


def unescaped(rows: Iterator[Line]) -> Iterator[Line]:
    """The rows, without the apostrophes that ctc put before formulas if it wrote them. Others keep every one."""
    head = list(islice(rows, _TITLE_ROWS))
    if not any(added_columns(row.cells) for row in head):
        return chain(head, rows)
    return (row._replace(cells=[*map(as_it_was, row.cells)]) for row in chain(head, rows))


def joined_labels(labels: Sequence[str], possible: Collection[str]) -> str:
    """Several labels as one cell: joined by bars, or as JSON if bars would be unclear among the `possible` ones."""
    unclear = any("|" in label or label.startswith(LIST_STARTS) for label in possible)
    return json.dumps(labels, ensure_ascii=False) if unclear else "|".join(labels)
