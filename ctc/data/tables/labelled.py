"""A table as labelled examples. No row is dropped without being reported."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ctc.data.tables.columns import choose_label, choose_text, find_column, profile, require_column
from ctc.data.tables.names import LABEL_NAMES, fold, words_of
from ctc.data.tables.opening import Source, open_table
from ctc.data.tables.table import SAMPLE_ROWS, Line, Reading, Table, filled, text_columns
from ctc.data.task import Row
from ctc.errors import CtcError
from ctc.events import Listener, Notice

MAX_CLASSES = 2000


@dataclass(frozen=True)
class Skipped:
    line: int
    reason: str


@dataclass(frozen=True)
class LabelledTable:
    name: str
    text_columns: tuple[str, ...]
    label_column: str
    rows: tuple[Row, ...]
    # Each row's label, in the one spelling chosen for it.
    labels: tuple[str, ...]
    skipped: tuple[Skipped, ...]


def label_key(label: str) -> str:
    """What spellings of one label share. `01` stays apart from `1`: such codes are names, not numbers."""
    key = unicodedata.normalize("NFKC", label).replace("\0", "").strip().casefold()
    return re.sub(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2", key)


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Each label once, with numbers by their value, so that the order of rows decides nothing."""

    def natural(label: str) -> list[tuple[int, str]]:
        parts = re.split(r"([0-9]{1,18})", label_key(label))
        return [(int(part) if index % 2 else 0, part) for index, part in enumerate(parts)]

    return tuple(sorted(set(labels), key=natural))


def read_labelled(
    source: Source, reading: Reading, notify: Listener, *, like: tuple[Sequence[str], str] = ((), "")
) -> LabelledTable:
    """`like` holds a task's text and label columns, which are used if the table has them too."""
    fields, usual = like
    with open_table(source, reading, expected=(*fields, usual) if fields else ()) as table:
        lines = [line for line in table.lines if filled(line.cells)]
    if not lines:
        raise CtcError(f"{table.name} has no rows. Give a table with a text and a label in each row.")
    if reading.label is None and usual and not usual.isdecimal() and find_column(table, usual) is not None:
        reading = replace(reading, label=usual)
    texts, label = _choose(table, lines, reading, fields)
    rows, labels, skipped = [], [], []
    for line in lines:
        if reason := _flaw(table, line, texts, label):
            skipped.append(Skipped(line.number, reason))
        else:
            rows.append(tuple(line.cells[index].strip().replace("\r\n", "\n") for index in texts))
            labels.append(line.cells[label].strip())
    names = tuple(table.columns[index] for index in texts)
    found = LabelledTable(table.name, names, table.columns[label], tuple(rows), tuple(labels), tuple(skipped))
    _describe(found, table.notes, notify)
    _require_classes(found)
    return replace(found, labels=_unify(found, notify))


def named_texts(table: Table, reading: Reading, fields: Sequence[str]) -> list[int]:
    """The text columns that the user or the task names. Empty if they must be worked out."""
    if given := text_columns(reading):
        if fields and len(given) != len(fields):
            raise CtcError(f"The task reads {len(fields)} text columns ({', '.join(fields)}). Pass --text for each.")
        return [require_column(table, name, "--text") for name in given]
    found = [find_column(table, name) for name in fields]
    # A number says where a column stood in a file with no header, which tells nothing about this file.
    if None not in found and not (len(fields) == 1 and fields[0].isdecimal()):
        return [index for index in found if index is not None]
    if len(fields) > 1:
        if table.columns == tuple(str(number + 1) for number in range(len(fields))):
            return list(range(len(fields)))
        raise CtcError(f"{table.name} lacks the task's columns ({', '.join(fields)}). Pass --text for each, in order.")
    return []


def _choose(table: Table, lines: Sequence[Line], reading: Reading, fields: Sequence[str]) -> tuple[list[int], int]:
    columns = profile(table, lines[:: len(lines) // (5 * SAMPLE_ROWS) + 1])
    if len(table.columns) < 2:
        raise CtcError(f"{table.name} has one column, and needs a text and a label. If it has both, pass --delimiter.")
    texts = named_texts(table, reading, fields)
    label = None if reading.label is None else require_column(table, reading.label, "--label")
    if label in texts or len({*texts}) < len(texts):
        raise CtcError(f"One column of {table.name} is chosen twice. Give --text and --label different columns.")
    if not texts:
        others = [column for column in columns if column.index != label]
        if label is None and not any(column.prose > 0.5 for column in columns):
            label = choose_label(table, columns)
        texts = [choose_text(table, [column for column in others if column.index != label])]
    if label is None:
        empty = {*range(len(table.columns))} - {column.index for column in columns}
        if not any(fold(column.name) in LABEL_NAMES for column in columns):
            # Better to hear that the label column is empty than to learn some other column.
            label = next((i for i in sorted(empty) if LABEL_NAMES & {*words_of(table.columns[i])}), None)
    if label is None:
        rest = [column for column in columns if column.index not in texts]
        label = rest[0].index if len(rest) == 1 else choose_label(table, rest)
    return texts, label


def _flaw(table: Table, line: Line, texts: Sequence[int], label: int) -> str | None:
    if len(line.cells) > len(table.columns):
        return f"more than {len(table.columns)} cells"
    if not filled([line.cells[index] for index in texts]):
        return "no text"
    if not line.cells[label].strip():
        return "no label"
    repeated = all(line.cells[index].strip() == table.columns[index] for index in (*texts, label))
    return "a repeat of the header" if repeated else None


def _describe(found: LabelledTable, notes: Sequence[str], notify: Listener) -> None:
    texts, how = " and ".join(f"'{name}'" for name in found.text_columns), f" ({', '.join(notes)})" if notes else ""
    notify(Notice(f"{found.name}{how}: {len(found.rows):,} rows, text in {texts}, label in '{found.label_column}'."))
    by_reason = defaultdict(list)
    for skipped in found.skipped:
        by_reason[skipped.reason].append(str(skipped.line))
    for reason, numbers in by_reason.items():
        where = ", ".join(numbers[:20]) + (", … (ctc inspect --json lists all)" if len(numbers) > 20 else "")
        notify(Notice(f"{found.name}: skipped {len(numbers):,} with {reason}, at line {where}.", warning=True))


def _require_classes(found: LabelledTable) -> None:
    where = f"Column '{found.label_column}' of {found.name}"
    if not found.rows:
        raise CtcError(f"No row of {found.name} has both a text and a label. Check --text and --label.")
    classes, rows = len({*map(label_key, found.labels)}), len(found.rows)
    wordy = fmean(len(label.split()) for label in found.labels) > 3
    if (classes > rows / 2 and rows > 4 and wordy) or (classes > 0.9 * rows and rows > 100):
        raise CtcError(
            f"{where} looks like free text or ids, not labels: {classes:,} different values in {rows:,} rows. "
            "Choose the column of classes with --label."
        )
    if classes > MAX_CLASSES:
        raise CtcError(
            f"{where} has {classes:,} classes, over the limit of {MAX_CLASSES:,}. Check --label, or merge some."
        )


def _unify(found: LabelledTable, notify: Listener) -> tuple[str, ...]:
    """Each label in its commonest spelling."""
    spellings: Mapping[str, Counter[str]] = defaultdict(Counter)
    for label in found.labels:
        spellings[label_key(label)][label] += 1
    chosen = {key: min(counts, key=lambda s: (-counts[s], len(s), s)) for key, counts in spellings.items()}
    for key, counts in spellings.items():
        if others := [f"'{spelling}'" for spelling in counts if spelling != chosen[key]]:
            notify(Notice(f"{found.name}: read {' and '.join(others)} as the label '{chosen[key]}'."))
    return tuple(chosen[label_key(label)] for label in found.labels)
