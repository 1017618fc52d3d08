"""What a label cell means: one label in some spelling, several, none, or spans of the text."""

import ast
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ctc.data.tables.table import as_text

# What a spreadsheet shows where a formula has failed.
ERRORS = frozenset(("#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"))
SEPARATORS = "#|;,"
LIST_STARTS = ("[", '{"choices"')
_SPANS = re.compile(r"""[\[(]\s*[\[(]\d+,\s*\d+,\s*["']|\[.*["']start(_offset|Offset)?["']\s*:\s*\d""", re.DOTALL)
_LONGEST_LIST = 10_000


def label_key(label: str) -> str:
    """What spellings of one label share. `01` stays apart from `1`, and `1.10` from `1.1`: such codes are names."""
    key = unicodedata.normalize("NFKC", label).replace("\0", "").strip().casefold()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key)


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Each label once, with numbers by their value, so that the order of rows decides nothing."""

    def natural(label: str) -> list[tuple[int, str]]:
        parts = re.split(r"([0-9]{1,18})", label_key(label))
        return [(int(part) if index % 2 else 0, part) for index, part in enumerate(parts)]

    return tuple(sorted(set(labels), key=natural))


def is_spans(cell: str) -> bool:
    return bool(_SPANS.match(cell[:2000]))


def listed(cell: str) -> tuple[str, ...] | None:
    """The labels in a cell that is a list, as JSON, Python or Label Studio writes one. None for any other cell."""
    if not cell.startswith(LIST_STARTS) or len(cell) > _LONGEST_LIST:
        return None
    value: Any = None
    for parse in (ast.literal_eval, json.loads):
        try:
            value = parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    value = value.get("choices") if isinstance(value, dict) else value
    return tuple(filter(None, (as_text(each).strip() for each in value))) if isinstance(value, list) else None


def separator_of(cells: Collection[str], *, sure: bool) -> str | None:
    """The character that joins labels in these distinct cells, if any does. Unless `sure`, they must prove it.

    They do if most joined cells consist of labels that also stand alone, or that come both first and later.
    So `Food, drink` is one label, and so is each of `food#price` and `drink#price`.
    """
    alone = {label_key(cell) for cell in cells}
    for separator in SEPARATORS:
        joined = [[label_key(p) for p in cell.split(separator) if p.strip()] for cell in cells if separator in cell]
        joined = [parts for parts in joined if len(parts) > 1]
        proven = alone | ({parts[0] for parts in joined} & {part for parts in joined for part in parts[1:]})
        halves = separator == "," and all(parts[0].isdecimal() and parts[1:] == ["5"] for parts in joined)
        if joined and (sure or (not halves and 2 * sum(map(proven.issuperset, joined)) > len(joined))):
            return separator
    return None


def label_sets(cells: Sequence[str], several: bool | None) -> list[tuple[str, ...]]:
    """The labels in each cell. `several` settles whether a cell such as `a,b` holds two."""
    distinct = {cell: listed(cell) for cell in dict.fromkeys(cells) if cell and cell not in ERRORS}
    plain = [cell for cell, labels in distinct.items() if labels is None]
    separator = (
        None if several is False else separator_of(plain, sure=False) or (several and separator_of(plain, sure=True))
    )
    for cell in plain:
        distinct[cell] = tuple(filter(None, map(str.strip, cell.split(separator)))) if separator else (cell,)
    return [distinct.get(cell) or () for cell in cells]


def commonest_spellings(labels: Iterable[str]) -> dict[str, str]:
    """From each spelling to the commonest one of the same label."""
    counts, alike = Counter(labels), defaultdict(list)
    for spelling in counts:
        alike[label_key(spelling)].append(spelling)
    return {each: min(group, key=lambda s: (-counts[s], len(s), s)) for group in alike.values() for each in group}
