"""A table as labelled examples. Every row is either used or reported."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ctc.core import units
from ctc.core.escaping import shorten
from ctc.data.tables.columns import YES, choose_labels, choose_text, find_column, profile, require_column
from ctc.data.tables.labels import ERRORS, commonest_spellings, in_order, is_spans, label_key, label_sets, listed
from ctc.data.tables.names import LABEL_NAMES, fold, words_of
from ctc.data.tables.opening import Source, open_table
from ctc.data.tables.table import SAMPLE_ROWS, Line, Reading, Table, filled, text_columns
from ctc.data.task import Row, Task, identity
from ctc.errors import CtcError
from ctc.events import Listener, Notice

MAX_CLASSES = 2000
_RARE_DELIMITERS = "~^¦§\x01"


@dataclass(frozen=True)
class Skipped:
    line: int
    reason: str


@dataclass(frozen=True)
class LabelledTable:
    name: str
    text_columns: tuple[str, ...]
    # One, or one of 0 and 1 for each label.
    label_columns: tuple[str, ...]
    lines: tuple[int, ...]
    # Each row's place from 0 among all of the table's, as `predict` counts them.
    places: tuple[int, ...]
    rows: tuple[Row, ...]
    # Each row's labels, each in the one spelling chosen for it.
    label_sets: tuple[tuple[str, ...], ...]
    skipped: tuple[Skipped, ...]
    # Whether a row has several labels, or the user or the task says that it may.
    multi_label: bool

    @property
    def label_column(self) -> str:
        return ", ".join(self.label_columns)

    @property
    def labels(self) -> tuple[str, ...]:
        """All rows' labels, end to end: one for each row, unless `multi_label`."""
        return tuple(label for labels in self.label_sets for label in labels)


def read_labelled(
    source: Source, reading: Reading, notify: Listener, *, like: Task | None = None, likely_sheets: Collection[str] = ()
) -> LabelledTable:
    """The rows that have a text and a label. The columns of the task `like` are used if the table has them too."""
    fields, usual = (like.fields, like.label_column) if like else ((), "")
    with open_table(source, reading, notify, expected=(*fields, usual), likely_sheets=likely_sheets) as table:
        every = [line for line in table.lines if line.cells or line.excuse]
    places = [place for place, line in enumerate(every) if line.excuse or filled(line.cells)]
    lines = [every[place] for place in places]
    if not lines:
        raise CtcError(f"{table.name} has no rows. Give a table with a text and a label in each row.")
    if reading.label is None and usual and not usual.isdecimal() and find_column(table, usual) is not None:
        reading = replace(reading, label=usual)
    texts, columns = _choose(table, lines, reading, fields)
    several = (like.multi_label or reading.multi_label) if like else reading.multi_label
    sets = _label_sets(table, lines, columns, several, like.labels if like else ())
    several = bool(several) or any(len({*map(label_key, labels)}) > 1 for labels in sets)
    flaws = [
        _flaw(table, line, texts, columns, bool(labels) or (several and _says_none(line, columns)))
        for line, labels in zip(lines, sets, strict=True)
    ]
    usable = [(line, labels) for line, labels, flaw in zip(lines, sets, flaws, strict=True) if not flaw]
    spelled = commonest_spellings(label for _, labels in usable for label in labels)
    found = LabelledTable(
        table.name,
        tuple(table.columns[index] for index in texts),
        tuple(table.columns[index] for index in columns),
        tuple(line.number for line, _ in usable),
        tuple(place for place, flaw in zip(places, flaws, strict=True) if not flaw),
        tuple(tuple(line.cells[index].strip().replace("\r\n", "\n") for index in texts) for line, _ in usable),
        tuple(tuple(dict.fromkeys(spelled[label] for label in labels)) for _, labels in usable),
        tuple(Skipped(line.number, flaw) for line, flaw in zip(lines, flaws, strict=True) if flaw),
        several,
    )
    _describe(found, table.notes, notify)
    _require_classes(found, like)
    for spelling, chosen in spelled.items():
        if spelling != chosen:
            notify(Notice(f"{found.name}: read '{spelling}' as the label '{chosen}'."))
    _notice_conflicts(found, notify)
    if like and found.multi_label and not like.multi_label:
        raise _several_for_one(found, like)
    return found


def _several_for_one(table: LabelledTable, task: Task) -> CtcError:
    line = next((line for line, labels in zip(table.lines, table.label_sets, strict=True) if len(labels) > 1), None)
    return CtcError(
        f"{table.name} {f'has several labels at line {line}' if line else 'is read as multi-label'}, and '{task.name}' "
        "gives each text one. Keep one label a row, pass --no-multi-label to make each combination a class, or learn "
        "the task again with --replace --multi-label."
    )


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


def _choose(
    table: Table, lines: Sequence[Line], reading: Reading, fields: Sequence[str]
) -> tuple[list[int], list[int]]:
    """The text columns and the label columns."""
    if len(table.columns) < 2:
        raise _one_column(table, lines)
    columns = profile(table, lines[:: len(lines) // (5 * SAMPLE_ROWS) + 1])
    texts = named_texts(table, reading, fields)
    labels = [] if reading.label is None else [require_column(table, reading.label, "--label")]
    if len({*texts, *labels}) < len(texts + labels):
        raise CtcError(f"One column of {table.name} is chosen twice. Give --text and --label different columns.")
    if not texts:
        if not labels and not any(column.prose > 0.5 for column in columns):
            labels = choose_labels(table, columns)
        others = [c for c in columns if c.index not in labels and c.name not in table.label_columns]
        texts = [choose_text(table, others)]
    if not labels and not any(fold(c.name) in LABEL_NAMES or c.name in table.label_columns for c in columns):
        # Better to hear that the label column is empty than to learn some other column.
        empty = sorted({*range(len(table.columns))} - {column.index for column in columns})
        labels = [
            i for i in empty if LABEL_NAMES & {*words_of(table.columns[i])} or table.columns[i] in table.label_columns
        ][:1]
    return texts, labels or choose_labels(table, [column for column in columns if column.index not in texts])


def _one_column(table: Table, lines: Sequence[Line]) -> CtcError:
    mark = next((each for each in _RARE_DELIMITERS if all(each in line.cells[0] for line in lines[:100])), None)
    convert = "If lines start with a label, add a tab with: perl -pe 's/ /\\t/' FILE > new.tsv"
    advice = f"Pass --delimiter {mark!r}." if mark else f"Add a column of labels. {convert}"
    return CtcError(f"{table.name} has one column, and needs a text and a label. {advice}")


def _label_sets(
    table: Table, lines: Sequence[Line], columns: Sequence[int], several: bool | None, known: Collection[str]
) -> list[tuple[str, ...]]:
    if len(columns) > 1:
        sets = [tuple(table.columns[i] for i in columns if label_key(line.cells[i]) in YES) for line in lines]
    else:
        cells = [line.cells[columns[0]].strip() for line in lines]
        if spans := next((line for line, cell in zip(lines, cells, strict=True) if is_spans(cell)), None):
            raise CtcError(
                f"{table.name}, line {spans.number}: '{table.columns[columns[0]]}' labels spans within the text, as "
                "for named entities, and ctc labels whole texts. Export a text classification project instead."
            )
        # A label that the task has is that label, whatever it looks like.
        whole = {*map(label_key, known)}
        parts = iter(
            label_sets([cell for cell in cells if not whole or label_key(cell) not in whole] + [*known], several)
        )
        sets = [(cell,) if whole and label_key(cell) in whole else next(parts) for cell in cells]
    return [(", ".join(in_order(each)),) if len(each) > 1 and several is False else each for each in sets]


def _flaw(table: Table, line: Line, texts: Sequence[int], columns: Sequence[int], labelled: bool) -> str | None:
    if len(line.cells) > len(table.columns):
        return f"more than {len(table.columns)} cells"
    if not filled([line.cells[index] for index in texts if line.cells[index] not in ERRORS]):
        return line.excuse or "no text"
    if all(line.cells[index].strip() == table.columns[index] for index in (*texts, *columns)):
        return "a repeat of the header"
    return None if labelled else line.excuse or "no label"


def _says_none(line: Line, columns: Sequence[int]) -> bool:
    """Whether a row with no label says so, by zeros or an empty list. A blank may only be waiting for its labels."""
    cells = [line.cells[index].strip() for index in columns]
    return not line.excuse and (any(cells) if len(cells) > 1 else listed(cells[0]) == ())


def _lines(numbers: Sequence[object]) -> str:
    return ", ".join(map(str, numbers[:20])) + (", …" if len(numbers) > 20 else "")


def _describe(found: LabelledTable, notes: Sequence[str], notify: Listener) -> None:
    texts, how = " and ".join(f"'{name}'" for name in found.text_columns), f" ({', '.join(notes)})" if notes else ""
    labels = f"{'labels' if found.multi_label else 'label'} in '{shorten(found.label_column, 100)}'"
    notify(Notice(f"{found.name}{how}: {units.rows(len(found.rows))}, text in {texts}, {labels}."))
    by_reason = defaultdict(list)
    for skipped in found.skipped:
        by_reason[skipped.reason].append(skipped.line)
    for reason, numbers in by_reason.items():
        rest = " ctc inspect --json lists all." if len(numbers) > 20 else ""
        notify(
            Notice(
                f"{found.name}: skipped {len(numbers):,} with {reason}, at line {_lines(numbers)}.{rest}", warning=True
            )
        )


def _require_classes(found: LabelledTable, like: Task | None) -> None:
    where, known = f"Column '{found.label_column}' of {found.name}", {*map(label_key, like.labels if like else ())}
    labels = [label for label in found.labels if label_key(label) not in known]
    if not (found.labels or (found.rows and like)):
        raise CtcError(f"No row of {found.name} has both a text and a label. Check --text and --label.")
    classes, rows = len({*labels}), len(found.rows)
    wordy = sum(len(label.split()) for label in labels) > 3 * len(labels)
    if (classes > rows / 2 and rows > 4 and wordy) or (classes > 0.9 * rows and rows > 100):
        raise CtcError(
            f"{where} looks like free text or ids, not labels: {classes:,} different values in {rows:,} rows. "
            "Choose the column of classes with --label."
        )
    if classes > MAX_CLASSES:
        raise CtcError(
            f"{where} has {classes:,} classes, over the limit of {MAX_CLASSES:,}. Check --label, or merge some."
        )


def _notice_conflicts(found: LabelledTable, notify: Listener) -> None:
    places = defaultdict(list)
    for place, row in enumerate(found.rows):
        places[identity(row)].append(place)
    torn = [own for own in places.values() if len(own) > 1 and len({frozenset(found.label_sets[p]) for p in own}) > 1]
    if torn:
        where = _lines([" and ".join(str(found.lines[place]) for place in own[:5]) for own in torn])
        count = f"{len(torn):,} texts have" if len(torn) > 1 else "1 text has"
        notify(Notice(f"{found.name}: {count} conflicting labels, at lines {where}. Every row is kept.", warning=True))
