"""Find the header in rows of cells, below any title, or find that there is none."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

from ctc.data.tables.names import LABEL_NAMES, TEXT_NAMES, fold
from ctc.data.tables.table import SAMPLE_ROWS, Line, Table, filled

_TITLE_ROWS = 10


def with_header(
    name: str, lines: Iterator[Line], header: bool | None, expected: Collection[str], *, grid: bool = False
) -> Table:
    """`expected` holds names that would show a row to be the header.

    In a `grid`, cells cannot slip into the wrong column, so those beyond the table are only notes in its margin.
    """
    sample = list(islice(lines, SAMPLE_ROWS))
    rows = [line for line in sample if filled(line.cells)]
    widths = Counter(len(line.cells) for line in reversed(rows)) or Counter([1])
    width = max(widths) if grid else widths.most_common(1)[0][0]
    found = None if header is False else _find(rows, {*map(fold, expected)}, forced=bool(header))
    if found is None:
        return Table(name, _names([""] * width), _padded(chain(sample, lines), width, grid), ("no header",))
    columns = _names([*found.cells, *[""] * (width - len(found.cells) if grid else 0)])
    below = (line for line in chain(sample, lines) if line.number > found.number)
    notes = (f"header on line {found.number}",) if found is not rows[0] else ()
    return Table(name, columns, _padded(below, len(columns), grid), notes)


def _find(rows: Sequence[Line], expected: Collection[str], *, forced: bool) -> Line | None:
    used = Counter(filled(line.cells) for line in reversed(rows)).most_common(1)[0][0] if rows else 0
    full = [i for i, line in enumerate(rows[:_TITLE_ROWS]) if filled(line.cells) >= min(used, 2)]
    full = full if used > 1 else full[:1]

    def known(index: int) -> int:
        names = {fold(cell) for cell in rows[index].cells} & {*expected, *TEXT_NAMES, *LABEL_NAMES}
        return len(names) if not _is_data(rows[index], rows[index + 1 :]) else 0

    if not full:
        return None
    likeliest = max(full, key=known)
    # Further down, one known word is more likely a rare label than a header.
    if known(likeliest) > (likeliest != full[0]):
        return rows[likeliest]
    # A title with a delimiter in it is followed by an empty line, or has fewer cells than the header.
    first = next((i for i in full[:3] if not _is_title(rows, i)), full[0])
    return rows[first] if forced or _is_header(rows[first], rows[first + 1 :]) else None


def _is_title(rows: Sequence[Line], index: int) -> bool:
    if index + 2 >= len(rows):
        return False
    here, after = rows[index], rows[index + 1]
    apart = after.number > here.number + 1 or filled(here.cells) < filled(after.cells)
    return apart and not _is_data(here, rows[index + 1 :]) and _is_header(after, rows[index + 2 :])


def _columns(line: Line, below: Sequence[Line]) -> Iterator[tuple[str, list[str]]]:
    """Each filled cell, with the filled cells under it. A repeat of the whole line is no evidence."""
    others = [other.cells for other in below if other.cells != line.cells]
    for index, cell in enumerate(line.cells):
        if cell.strip():
            yield cell.strip(), [row[index].strip() for row in others if index < len(row) and row[index].strip()]


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+([.,]\d+)?", cell))


def _is_data(line: Line, below: Sequence[Line]) -> bool:
    return any(
        (_is_number(cell) and column and all(map(_is_number, column))) or column.count(cell) > len(column) / 1000
        for cell, column in _columns(line, below)
    )


def _is_header(line: Line, below: Sequence[Line]) -> bool:
    if _is_data(line, below) or (filled(line.cells) < 2):
        return False
    columns = list(_columns(line, below))
    over_numbers = any(column and all(map(_is_number, column)) for _, column in columns)
    short = all(len(cell.split()) <= 3 for cell, _ in columns)
    # A value that a column of few, well-repeated values never takes again is that column's name.
    over_labels = any(len(column) >= 6 and min(Counter(column).values()) >= 3 for _, column in columns)
    return over_numbers or short or over_labels


def _names(cells: Sequence[str]) -> tuple[str, ...]:
    """A column with no name goes by its number, and one with a name already taken by both."""
    names: list[str] = []
    for number, cell in enumerate(cells, start=1):
        name = " ".join(cell.split()) or str(number)
        names.append(f"{name} ({number})" if name in names else name)
    return tuple(names)


def _padded(lines: Iterator[Line], width: int, grid: bool) -> Iterator[Line]:
    for number, cells in lines:
        if (not cells and width > 1) or (filled(cells[width:]) and not grid):
            yield Line(number, cells)
        else:
            yield Line(number, [*cells, *[""] * width][:width])
