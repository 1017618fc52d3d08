"""Which columns hold the text and the label. A choice that is not clear is left to the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ctc.data.tables.names import LABEL_GROUPS, TEXT_GROUPS, fold, words_of
from ctc.data.tables.table import Line, Table
from ctc.errors import CtcError


@dataclass(frozen=True)
class Profile:
    index: int
    name: str
    cells: int
    distinct: int
    length: float
    # The share of cells that read like language: letters, with spaces or in a script that needs none.
    prose: float
    has_letters: bool


def find_column(table: Table, name: str) -> int | None:
    """By name, in any letter case, or else by number from 1."""
    folded = [fold(column) for column in table.columns]
    if name in table.columns:
        return table.columns.index(name)
    if fold(name) in folded:
        return folded.index(fold(name))
    return int(name) - 1 if name.isdecimal() and 0 < int(name) <= len(folded) else None


def require_column(table: Table, name: str, flag: str) -> int:
    index = find_column(table, name)
    if index is None:
        raise CtcError(f"{table.name} has no column '{name}'. For {flag}, choose from: {_listed(table.columns)}.")
    return index


def profile(table: Table, lines: Sequence[Line]) -> list[Profile]:
    """The columns that hold anything."""
    rows = [line.cells for line in lines if len(line.cells) == len(table.columns)]
    columns = ([text for row in rows if (text := row[index].strip())] for index in range(len(table.columns)))
    return [
        Profile(
            index,
            name,
            len(cells),
            len({*map(fold, cells)}),
            fmean(map(len, cells)),
            fmean(map(_is_prose, cells)),
            any(map(str.isalpha, "".join(cells[:100]))),
        )
        for index, (name, cells) in enumerate(zip(table.columns, columns, strict=True))
        if cells
    ]


def _is_prose(cell: str) -> bool:
    start = cell[:200]
    letters = sum(map(str.isalpha, start))
    return letters > len(start) / 3 and (" " in start or (len(start) > 3 and max(start) > "\u0e00"))


def _repeats(column: Profile) -> bool:
    return column.distinct <= column.cells / 2


def choose_text(table: Table, columns: Sequence[Profile]) -> int:
    prose = [column for column in columns if column.prose > 0.5]
    longest = max((column.length for column in prose), default=0)
    # Beside a real text, names and categories of a few words are no rivals.
    rivals = [c for c in prose if c.length == longest or not (_repeats(c) or c.length < min(20, longest / 2))]
    named = _named(columns, TEXT_GROUPS[:1], exact=True) or rivals or _named(columns, TEXT_GROUPS)
    return _only(table, named or [c for c in columns if len(columns) == 1 and c.has_letters], columns, "text")


def choose_label(table: Table, columns: Sequence[Profile]) -> int:
    short = [column for column in columns if column.length <= 80]
    varied = [column for column in short if column.distinct > 1]
    repeating = [column for column in varied if _repeats(column)]
    named = _named(short, LABEL_GROUPS, exact=True) or _named(repeating, LABEL_GROUPS)
    few = [column for column in varied if column.distinct < column.cells]
    return _only(table, named or repeating or few, short, "label")


def _named(columns: Sequence[Profile], groups: Sequence[frozenset[str]], *, exact: bool = False) -> list[Profile]:
    """Those called after the surest group of names that any is called after."""
    for group in groups:
        if found := [c for c in columns if group & ({fold(c.name)} if exact else {*words_of(c.name)})]:
            return found
    return []


def _only(table: Table, found: Sequence[Profile], possible: Sequence[Profile], role: str) -> int:
    if len(found) == 1:
        return found[0].index
    candidates = _listed([column.name for column in found or possible] or table.columns)
    pair = " (twice for a pair)" if role == "text" else ""
    raise CtcError(f"It is not clear which column of {table.name} is the {role}. Pass --{role}{pair}: {candidates}.")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name[:60]}'" for name in names[:30]) + (", …" if len(names) > 30 else "")
