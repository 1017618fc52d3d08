"""Delimited text. Each dialect of the `csv` module is tried on the first lines, and the neatest table wins.

`csv.Sniffer` counts characters instead, and is misled by the commas and quotes of prose.
"""

import csv
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

from ctc.data.tables.table import MAX_CELL, SAMPLE_ROWS, Line, filled, oversized

# The first wins a tie, being the least likely to occur in a text by chance.
DELIMITERS = {"\t": "tabs", "|": "bars", ";": "semicolons", ",": "commas"}
# The unit separator, which no text holds: splitting at it leaves one column.
NO_DELIMITER = "\x1f"
_SAMPLE_CHARACTERS = 200_000
_END = (0, "")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    # Whether a space follows each delimiter.
    spaced: bool = False
    width: int = 1


def read_delimited(
    name: str, lines: Iterator[str], delimiters: Sequence[str], *, quotes: bool = True
) -> tuple[Dialect, Iterator[Line]]:
    """With one column among the choices, include `NO_DELIMITER`."""
    head = []
    for line in lines:
        head.append(line)
        if _is_cut(head):
            break
    dialect = _sniff(name, head, delimiters)
    if dialect.delimiter == NO_DELIMITER and not quotes:
        dialect = Dialect(NO_DELIMITER, None)
    return dialect, (line for line, _ in _records(name, chain(head, lines), dialect))


def _is_cut(head: Sequence[str]) -> bool:
    return len(head) >= SAMPLE_ROWS or sum(map(len, head)) > _SAMPLE_CHARACTERS


def _sniff(name: str, head: Sequence[str], delimiters: Sequence[str]) -> Dialect:
    text = "".join(head)
    present = [d for d in delimiters if d in text or d == NO_DELIMITER] or [NO_DELIMITER]
    quotings: list[tuple[str | None, str | None]] = [('"', None), (None, None), ("'", None)]
    quotings += [(quote, "\\") for quote in "\"'" if f"\\{quote}" in text]
    candidates = (
        Dialect(delimiter, quote, escape, spaced=f"{delimiter} {quote}" in text and f"{delimiter}{quote}" not in text)
        for delimiter, (quote, escape) in product(present, quotings)
    )
    return max((_judge(name, head, dialect) for dialect in candidates), key=lambda pair: pair[1])[0]


def _judge(name: str, head: Sequence[str], dialect: Dialect) -> tuple[Dialect, tuple[float, float, bool, int]]:
    """The dialect with its width, and how well it fits: first by regular rows, then by quotes accounted for."""
    records = [
        (line.cells, clean) for line, clean in _records(name, head, dialect, cut=_is_cut(head)) if filled(line.cells)
    ]
    widths = Counter(len(cells) for cells, _ in records if len(cells) > 1)
    width = max(widths, key=widths.__getitem__, default=1)
    # A title may stand above the table, and a short row may only lack its last cells.
    start = next((i for i, (cells, _) in enumerate(records[:5]) if len(cells) == width), 0)
    body = records[start:] if len(records) > 2 * start else records
    regular = sum((len(cells) == width) * (1 if clean else 0.9) for cells, clean in body) / max(len(body), 1)
    if width == 1:
        regular *= 0.6 if dialect.delimiter == NO_DELIMITER else 0
    marks = sum(cell.startswith(('"', "'")) and cell.endswith(cell[0]) for cells, _ in records for cell in cells)
    doubled = sum(cell.count('""') + cell.count("''") for cells, _ in records for cell in cells)
    # One text in single quotes is a quotation. Many are a dialect.
    unusual = max(1.5, len(records) / 20) if dialect.quote == "'" else 0
    return replace(dialect, width=width), (regular, -float(marks + doubled + unusual), dialect.quote == '"', -start)


def _records(name: str, lines: Iterable[str], dialect: Dialect, *, cut: bool = False) -> Iterator[tuple[Line, bool]]:
    """Each record, and whether its quotes were in order. If not, its first line is taken as it stands.

    Lines that were `cut` from a longer file may end inside a record, which is then left out.
    """
    numbered, returned = enumerate(lines, start=1), deque[tuple[int, str]]()
    taken: list[tuple[int, str]] = []
    seen: set[str] = set()

    def feed() -> Iterator[str]:
        while entry := returned.popleft() if returned else next(numbered, None):
            taken.append(entry)
            yield entry[1]
        if cut and taken:
            taken.append(_END)

    while True:
        taken.clear()
        cells = _parse(feed(), dialect)
        if not taken or (cut and cells is None and taken[-1] is _END):
            return
        number, first = taken[0]
        clean = cells is not None and not _swallowed_rows([text for _, text in taken], cells, dialect, seen)
        if cells is None or not clean:
            cells = first.removesuffix("\n").split(dialect.delimiter)
            if sum(len(text) for _, text in taken) > MAX_CELL and len(cells) < dialect.width:
                raise oversized(name, number)
            returned.extendleft(reversed(taken[1:]))
        if number <= SAMPLE_ROWS:
            seen.update(cell for cell in cells if len(cell) < 100)
        yield Line(number, cells), clean


def _parse(lines: Iterator[str], dialect: Dialect) -> list[str] | None:
    reader = csv.reader(
        lines,
        delimiter=dialect.delimiter,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=dialect.spaced,
        strict=True,
    )
    # The module's limit is global, so it is put back at once.
    limit = csv.field_size_limit(MAX_CELL)
    try:
        return next(reader, None)
    except csv.Error:
        return None
    finally:
        csv.field_size_limit(limit)


def _swallowed_rows(lines: Sequence[str], cells: Sequence[str], dialect: Dialect, seen: Collection[str]) -> bool:
    """Two stray quotes can pair up. Then each line between them is a whole row, with a number or a known label."""
    if len(lines) < 2 or len(cells) < 2:
        return False
    rows = [line.removesuffix("\n").split(dialect.delimiter) for line in lines]
    whole = all(len(row) == len(cells) for row in rows)
    return whole and all(
        any(cell and (cell.isdecimal() or cell in seen or cell in cells) for cell in row) for row in rows
    )
