"""Workbooks of Excel and LibreOffice, read by calamine."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from ctc.data.tables.records import Pick
from ctc.data.tables.table import (
    MAX_WHOLE_BYTES,
    MAX_WHOLE_CELLS,
    Line,
    as_text,
    filled,
    require_bytes,
    require_cells,
    require_columns,
)
from ctc.errors import BadInput

_INDEX = "xl/workbook.xml"
_ADDRESS = re.compile(r"([A-Z]+)(\d+)")


@dataclass(frozen=True)
class Sheet:
    title: str
    lines: Iterator[Line]
    # For each column with a formula whose value was never saved, the address of the first.
    uncalculated: Mapping[int, str]


class _Cell(NamedTuple):
    address: str
    # From 1.
    row: int
    column: int
    uncalculated: bool


def read_sheet(name: str, file: io.BufferedIOBase, title: str | None, pick: Pick) -> Sheet:
    """The sheet with this title, or else the one that `pick` takes among those that are visible and in use."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    archive = ZipFile(file) if is_zipfile(file) else None
    require_bytes(name, sum(part.file_size for part in archive.infolist()) if archive else 0, MAX_WHOLE_BYTES)
    parts = _sheet_parts(name, archive) if archive else {}
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
    except CalamineError as error:
        raise BadInput(
            f"Cannot read {name} as a workbook ({error}). It may be damaged, have a password, or be another kind of "
            "document. Save it as xlsx with no password, or as CSV."
        ) from None

    def cells(sheet: str) -> Iterator[_Cell]:
        return _cells_in_use(archive, parts[sheet]) if archive and parts else iter(())

    # calamine cannot read the merged cells of OpenDocument.
    merges = bool(parts) or not archive
    load = partial(book.get_sheet_by_name, load_merged_cells=merges)
    sheets = {each.name: each.visible for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet}
    visible = (sheet for sheet, shown in sheets.items() if shown == SheetVisibleEnum.Visible)
    used = (sheet for sheet in visible if (any(cells(sheet)) if parts else load(sheet).height))
    chosen = pick(sheets if title is not None else [*used] or [*sheets][:1])
    formulas, width = dict[int, str](), 0
    # calamine lays a sheet out as a full grid, so one stray cell far away must be refused before it does.
    for cell in cells(chosen):
        require_columns(name, cell.row, width := max(width, cell.column))
        require_cells(f"{name}, up to its cell {cell.address},", cell.row * width, MAX_WHOLE_CELLS)
        if cell.uncalculated:
            formulas.setdefault(cell.column - 1, cell.address)
    return Sheet(chosen, _lines(name, load(chosen), merges), formulas)


def uncalculated(name: str, cells: Mapping[int, str]) -> str:
    return (
        f"{name} has formulas with no saved values, from {' and '.join([*cells.values()][:3])} down, so those cells "
        "are empty. To recalculate them, open the file in Excel or LibreOffice, and save it."
    )


def _lines(name: str, sheet: Any, merges: bool) -> Iterator[Line]:
    """All rows up to the last that holds anything, each without its last empty cells."""
    rows, last = sheet.to_python(skip_empty_area=False), 0
    # Cells that are merged downwards stand for each of their rows. Merged across, they are a title or one wide cell.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in (row for row in rows[top + 1 : bottom + 1] if left < len(row) and any(c != "" for c in row)):
            row[left] = rows[top][left]
    for number, row in enumerate(rows, start=1):
        if filled(cells := [as_text(cell) for cell in row]):
            width = max(place for place, cell in enumerate(cells, start=1) if cell.strip())
            require_columns(name, number, width)
            yield from (Line(empty, [""]) for empty in range(last + 1, number))
            yield Line(number, cells[:width])
            last = number


def _sheet_parts(name: str, archive: ZipFile) -> dict[str, str]:
    """Where in an xlsx file each sheet is. Empty for OpenDocument."""
    names = archive.namelist()
    if "mimetype" in names:
        return {}
    if _INDEX not in names:
        raise BadInput(f"{name} is an archive, and no xlsx or ods workbook. Unpack it, or save it as xlsx or CSV.")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        sheet.attrib["name"]: targets[link][1:] if targets[link].startswith("/") else f"xl/{targets[link]}"
        for sheet in ElementTree.fromstring(archive.read(_INDEX)).iterfind("{*}sheets/{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _cells_in_use(archive: ZipFile, part: str) -> Iterator[_Cell]:
    """The cells of an xlsx sheet that have a value or a formula."""
    row = column = 0
    with archive.open(part) as xml:
        for element in (each for _, each in ElementTree.iterparse(xml) if each.tag.endswith("}row")):
            # A row or a cell with no address follows the one before.
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                address = _ADDRESS.fullmatch(cell.get("r", ""))
                column = reduce(lambda n, letter: 26 * n + ord(letter) - 64, address[1], 0) if address else column + 1
                if inside := {each.tag.rpartition("}")[2]: each.text for each in cell}:
                    # A formula that gives an empty text has the type `str`.
                    unsaved = "f" in inside and not inside.get("v") and cell.get("t") != "str"
                    yield _Cell(cell.get("r", f"R{row}C{column}"), row, column, unsaved)
            element.clear()
