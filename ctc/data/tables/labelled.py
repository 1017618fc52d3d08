"""A table as labelled examples. Every row is either used or reported."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import TypeAlias

import numpy as np

from ctc.core import units
from ctc.core.escaping import shorten
from ctc.data.held import held, mapped, picked, where
from ctc.data.tables.choosing import by_order, choose_columns, other_columns
from ctc.data.tables.columns import require_column
from ctc.data.tables.indicators import unanswered
from ctc.data.tables.known import predicted_column
from ctc.data.tables.label_cells import ERRORS, commonest_spellings, label_key
from ctc.data.tables.names import LABEL_NAMES, fold
from ctc.data.tables.opening import Source, open_table
from ctc.data.tables.plausible import not_classes, swapped
from ctc.data.tables.rows import is_multi_label, of_task, row_labels, says_none, without_labels
from ctc.data.tables.spelling import rare_spellings
from ctc.data.tables.table import Line, Reading, Table, filled, held_lines
from ctc.data.tables.workbooks import uncalculated
from ctc.data.task import Row, Task, identities
from ctc.errors import BadInput, CtcError, arg, call, either
from ctc.events import Listener, Notice

# Malformed rows that are skipped, if they are one or at most a tenth of the table.
_FEW = 3
WEIGHTS = "Give every row a weight from 1e-12 to 1e12, or 0."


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
    lines: Sequence[int]
    # Each row's place from 0 among all of the table's, as `predict` counts them.
    places: Sequence[int]
    rows: Sequence[Row]
    # Each row's labels, each in the one spelling chosen for it.
    label_sets: tuple[tuple[str, ...], ...]
    skipped: tuple[Skipped, ...]
    # Whether a row has several labels, or the user or the task says that it may.
    multi_label: bool
    # The user's columns that hold neither, such as an id, and each row's cells in them.
    other_columns: tuple[str, ...] = ()
    other_cells: Sequence[tuple[str, ...]] = ()
    # How the file was understood.
    notes: tuple[str, ...] = ()
    # Only if the user names a column of them.
    weights: tuple[float, ...] = ()
    # As in `Table`, for the label column.
    label_type: str = ""
    categories: tuple[str, ...] | None = None

    @property
    def label_column(self) -> str:
        return ", ".join(self.label_columns)

    @property
    def labels(self) -> tuple[str, ...]:
        """All rows' labels, end to end: one for each row, unless `multi_label`."""
        return tuple(label for labels in self.label_sets for label in labels)


# Labelled rows, either to be read or read already.
Labelled: TypeAlias = Source | LabelledTable


def in_memory(
    fields: Sequence[str],
    rows: Sequence[Row],
    labels: Sequence[Sequence[str]],
    several: bool,
    weights: Sequence[float] = (),
) -> LabelledTable:
    """Rows whose texts and labels are known, so that nothing is parsed or guessed.

    Those with no text are skipped, and those of weight 0 are left out.
    """
    places = [place for place, row in enumerate(rows) if filled(row) and (not weights or weights[place])]
    return LabelledTable(
        "the data",
        tuple(fields),
        ("label",),
        tuple(place + 1 for place in places),
        tuple(places),
        tuple(trimmed(rows[place]) for place in places),
        tuple(tuple(labels[place]) for place in places),
        tuple(Skipped(number, "no text") for number, row in enumerate(rows, start=1) if not filled(row)),
        several,
        weights=tuple(weights[place] for place in places if weights),
    )


def read_labelled(
    source: Labelled, reading: Reading, notify: Listener, *, like: Task | None = None, sheets: Collection[str] = ()
) -> LabelledTable:
    """The rows that have a text and a label. The columns and labels of the task `like` show where they are.

    `sheets` are likely names, where the source has several tables. Rows that are blank or not labelled yet are skipped.
    More than a few that are malformed raise `BadInput`.
    """
    found = survey_labelled(source, reading, notify, like=like, sheets=sheets)
    if problem := malformed(found):
        raise BadInput(problem)
    return found


def malformed(table: LabelledTable) -> str | None:
    """The cause and the fix, if too many of the table's rows are malformed for the rest to stand for it."""
    numbers = [each.line for each in table.skipped if each.reason.endswith(" cells")]
    total = len(numbers) + len(table.rows)
    if len(numbers) <= _FEW and (len(numbers) < 2 or 10 * len(numbers) <= total):
        return None
    return _uneven(table.name, numbers, total)


def _uneven(name: str, numbers: Sequence[int], total: int) -> str:
    return (
        f"{name}: {len(numbers):,} of {total:,} rows have another number of cells than the table, at line "
        f"{_lines(numbers)}. Most often a text has the delimiter in it. Put every such text in double quotes, or "
        "export the file again with quoting."
    )


def survey_labelled(
    source: Labelled, reading: Reading, notify: Listener, *, like: Task | None = None, sheets: Collection[str] = ()
) -> LabelledTable:
    """As `read_labelled`, however many rows are malformed."""
    if isinstance(source, LabelledTable):
        return _vetted(source, like, notify, believed=True)
    expected, known = ((*like.fields, like.label_column), like.labels) if like else ((), ())
    with open_table(source, reading, notify, expected=expected, labels=known, likely_sheets=sheets) as table:
        found = _usable_rows(table, held_lines(table), reading, like, notify)
    if like and table.guessed_encoding:
        _require_sure_letters(found, known, table.guessed_encoding)
    own_column = like and like.label_column == found.label_column and not like.label_column.isdecimal()
    predicted = [*found.label_columns] == [table.columns[index] for index in predicted_column(table)]
    believed = reading.label or own_column or predicted or by_order(table, reading, like)
    return _vetted(found, like, notify, believed=bool(believed))


def _usable_rows(
    table: Table, every: Sequence[Line], reading: Reading, like: Task | None, notify: Listener
) -> LabelledTable:
    places = where(line.excuse or filled(line.cells) for line in every)
    lines = picked(every, places)
    if not lines:
        raise BadInput(f"{table.name} has no rows. Give a table with a text and a label in each row.")
    if len(table.columns) > 1 and all(len(line.cells) > len(table.columns) for line in lines):
        raise BadInput(_uneven(table.name, [line.number for line in lines], len(lines)))
    scale = None if reading.weight is None else require_column(table, reading.weight, arg("weight"))
    texts, columns = _chosen(table, lines, reading, like)
    predicted = columns == predicted_column(table)
    if predicted and like:
        lines = of_task(lines, columns[0], like.name)
    several = (like.multi_label or reading.multi_label) if like else reading.multi_label
    if len(columns) > 1:
        lines = without_labels(lines, unanswered(table, lines, columns), columns, "a label's column left open")
    sets = row_labels(table, lines, columns, several, like, notify)
    none = [not labels and says_none(lines[row], columns, predicted) for row, labels in enumerate(sets)]
    several = is_multi_label({*sets}, several, some_have_none=any(none) and not like)
    flaws = [
        _flaw(table, line, texts, columns, bool(labels) or (several and empty))
        for line, labels, empty in zip(lines, sets, none, strict=True)
    ]
    weights = [1.0 if flaw or scale is None else _weight(table, lines[row], scale) for row, flaw in enumerate(flaws)]
    flaws = [flaw if weight else "a weight of 0" for flaw, weight in zip(flaws, weights, strict=True)]
    kept, label = [not flaw for flaw in flaws], table.columns[columns[0]] if len(columns) == 1 else ""
    usable, others = picked(lines, where(kept)), other_columns(table, [*texts, *columns])
    if any(none) and not (several or like):
        left_out = f"{table.name}: {units.rows(sum(none))} with an empty list or only zeros are left out."
        notify(Notice(f"{left_out} To learn them as texts with no label, pass {arg('multi_label', True)}."))
    return LabelledTable(
        table.name,
        tuple(table.columns[index] for index in texts),
        tuple(table.columns[index] for index in columns),
        mapped(lambda line: line.number, usable),
        held(map(int, places[kept])),
        held(trimmed([line.cells[index] for index in texts]) for line in usable),
        tuple(compress(sets, kept)),
        tuple(Skipped(lines[row].number, flaw) for row, flaw in enumerate(flaws) if flaw),
        several,
        tuple(table.columns[index] for index in others),
        mapped(lambda line: tuple(line.cells[index] for index in others), usable),
        table.notes,
        () if scale is None else tuple(compress(weights, kept)),
        table.types.get(label, ""),
        table.categories.get(label),
    )


def _weight(table: Table, line: Line, column: int) -> float:
    with suppress(ValueError):
        if is_weight(weight := float(line.cells[column])):
            return weight
    found = f"{table.name}, line {line.number}: the weight is {shorten(line.cells[column], 30)!r}."
    raise BadInput(f"{found} {WEIGHTS} Write any decimals after a point.")


def is_weight(number: float) -> bool:
    return number == 0 or 1e-12 <= number <= 1e12


def trimmed(texts: Sequence[str]) -> Row:
    return tuple(text.strip().replace("\r\n", "\n") for text in texts)


def _vetted(found: LabelledTable, like: Task | None, notify: Listener, *, believed: bool) -> LabelledTable:
    """The table with each label in one spelling, and a notice of each doubt. Raises `BadInput` if it has no classes.

    The label column is `believed` unless it was guessed.
    """
    spelled = commonest_spellings(found.labels)
    respelled = {labels: tuple(dict.fromkeys(spelled[label] for label in labels)) for labels in {*found.label_sets}}
    found = replace(found, label_sets=tuple(respelled[labels] for labels in found.label_sets))
    _describe(found, notify)
    _require_classes(found, like, believed=believed)
    for spelling, chosen in spelled.items():
        if spelling != chosen:
            notify(Notice(f"{found.name}: read '{spelling}' as the label '{chosen}'."))
    if not like:
        _notice_slips(found, notify)
    _notice_conflicts(found, notify)
    if like and found.multi_label and not like.multi_label:
        raise _several_for_one(found, like)
    return found


def _chosen(table: Table, lines: Sequence[Line], reading: Reading, like: Task | None) -> tuple[list[int], list[int]]:
    """The text columns and the label columns, unless a column of formulas with no values may be one of them."""
    if not table.uncalculated:
        return choose_columns(table, lines, reading, like)
    with suppress(CtcError):
        texts, columns = choose_columns(table, lines, reading, like)
        usual = {*LABEL_NAMES, fold(like.label_column)} if like else LABEL_NAMES
        sure = reading.label or fold(table.columns[columns[0]]) in usual
        if sure and table.uncalculated.keys().isdisjoint([*texts, *columns]):
            return texts, columns
    advice = f"If they do not matter, pass {arg('text')} and {arg('label')}."
    raise BadInput(f"{uncalculated(table.name, table.uncalculated)} {advice}")


def _require_sure_letters(table: LabelledTable, known: Collection[str], encoding: str) -> None:
    """Refuse new labels that rest on a guessed encoding, unless one of the task's own bears the guess out."""
    at_stake = {label_key(label): label for label in table.labels if not label.isascii()}
    if at_stake and at_stake.keys().isdisjoint(map(label_key, known)):
        raise BadInput(
            f"{table.name} is not UTF-8. Read as {encoding}, which is a guess, it has the new label "
            f"'{shorten(min(at_stake.values()), 60)}'. If the letters are right, pass {arg('encoding', encoding)}. "
            f"Otherwise pass the right one, such as {arg('encoding', 'cp1251')}, or save the file as UTF-8."
        )


def _several_for_one(table: LabelledTable, task: Task) -> BadInput:
    line = next((line for line, labels in zip(table.lines, table.label_sets, strict=True) if len(labels) > 1), None)
    return BadInput(
        f"{table.name} {f'has several labels at line {line}' if line else 'is read as multi-label'}, and '{task.name}' "
        f"gives each text one. Keep one label a row, pass {arg('multi_label', False)} to make each combination a "
        f"class, or learn the task again with {arg('replace', True)} and {arg('multi_label', True)}."
    )


def _flaw(table: Table, line: Line, texts: Sequence[int], columns: Sequence[int], labelled: bool) -> str | None:
    if len(line.cells) > len(table.columns):
        return f"more than {len(table.columns)} cells"
    if line.ragged and not (labelled and filled([line.cells[index] for index in texts])):
        return f"fewer than {len(table.columns)} cells"
    if not filled([line.cells[index] for index in texts if line.cells[index] not in ERRORS]):
        return line.excuse or "no text"
    if all(line.cells[index].strip() == table.columns[index] for index in (*texts, *columns)):
        return "a repeat of the header"
    return None if labelled else line.excuse or "no label"


def _lines(numbers: Sequence[object]) -> str:
    return ", ".join(map(str, numbers[:20])) + (", …" if len(numbers) > 20 else "")


def _describe(found: LabelledTable, notify: Listener) -> None:
    texts = " and ".join(f"'{name}'" for name in found.text_columns)
    how = f" ({', '.join(found.notes)})" if found.notes else ""
    labels = f"{'labels' if found.multi_label else 'label'} in '{shorten(found.label_column, 100)}'"
    notify(Notice(f"{found.name}{how}: {units.rows(len(found.rows))}, text in {texts}, {labels}."))
    by_reason = defaultdict(list)
    for skipped in found.skipped:
        by_reason[skipped.reason].append(skipped.line)
    for reason, numbers in by_reason.items():
        rest = f" {either('ctc.inspect', 'ctc inspect --json')} lists all." if len(numbers) > 20 else ""
        text = f"{found.name}: skipped {len(numbers):,} with {reason}, at line {_lines(numbers)}.{rest}"
        notify(Notice(text, warning=True))


def _require_classes(found: LabelledTable, like: Task | None, *, believed: bool) -> None:
    if not (found.labels or (found.rows and like)):
        advice = f"Check {arg('text')} and {arg('label')}."
        raise BadInput(malformed(found) or f"No row of {found.name} has both a text and a label. {advice}")
    known = {*map(label_key, like.labels if like else ())}
    unknown = {label for label in {*found.labels} if label_key(label) not in known}
    labels = [label for label in found.labels if label in unknown]
    problem = not_classes(found.name, found.label_column, labels, len(found.rows), believed=believed)
    if problem := problem or swapped(found.name, found.rows, labels):
        raise BadInput(problem)


def _notice_slips(found: LabelledTable, notify: Listener) -> None:
    counts = Counter(found.labels)
    for label, meant in islice(rare_spellings(counts), 10):
        numbers = [found.lines[row] for row, labels in enumerate(found.label_sets) if label in labels]
        doubt = f"the label '{label}', at line {_lines(numbers)}, may be a misspelling of '{meant}'"
        advice = f"It is a class of its own. If that is wrong, correct the file, or merge them with {call('relabel')}."
        notify(Notice(f"{found.name}: {doubt}, which has {units.rows(counts[meant])}. {advice}", warning=True))


def _notice_conflicts(found: LabelledTable, notify: Listener) -> None:
    texts, kinds = identities(found.rows), {labels: hash(frozenset(labels)) for labels in {*found.label_sets}}
    order, labels = texts.argsort(stable=True), np.fromiter(map(kinds.__getitem__, found.label_sets), np.int64)
    ordered = texts[order]
    torn = np.unique(ordered[1:][(np.diff(ordered) == 0) & (np.diff(labels[order]) != 0)])
    if len(torn):
        first = np.sort(order[ordered.searchsorted(torn)])[:21]
        repeats = (np.flatnonzero(texts == texts[place])[:5].tolist() for place in first)
        lines = _lines([" and ".join(str(found.lines[place]) for place in own) for own in repeats])
        count = f"{len(torn):,} texts have" if len(torn) > 1 else "1 text has"
        notify(Notice(f"{found.name}: {count} conflicting labels, at lines {lines}. Every row is kept.", warning=True))
