"""Workbooks as people keep them."""

import warnings
from zipfile import ZipFile

import openpyxl
import pytest

from ctc import CtcError
from tests.data.tables.files import HEADER, ROWS, read

SORTED = sorted(ROWS, key=lambda row: row[1])


def workbook(path, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def edited(path, replacements):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            for old, new in replacements.items():
                xml = xml.replace(old, new)
            archive.writestr(name, xml)
    return path


def test_a_label_merged_downwards_is_each_rows_and_a_title_merged_across_is_no_header(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [("Menu",), HEADER, *SORTED], "A1:B1", "B3:B6", "B7:B10", "B11:B20")
    rows, table, _ = read(path)
    assert (rows, table.skipped) == (SORTED, ())


def test_the_header_is_found_below_a_title_when_most_rows_await_a_label(tmp_path):
    waiting = [(text,) for text, _ in ROWS[3:]]
    assert read(workbook(tmp_path / "a.xlsx", [("Menu",), (), HEADER, *ROWS[:3], *waiting]))[0] == ROWS[:3]


def test_excels_escapes_are_undone_once(tmp_path):
    rows = [("Cold_x000D_\nand late", "tea"), ("It says _x005F_x000D_ here", "cake")]
    assert read(workbook(tmp_path / "a.xlsx", [HEADER, *rows]))[0] == [
        ("Cold\nand late", "tea"),
        ("It says _x000D_ here", "cake"),
    ]


@pytest.mark.parametrize("heading", ["label", "verdict"])
def test_formulas_with_no_values_are_refused_and_no_other_column_stands_in(tmp_path, heading):
    path = workbook(tmp_path / "a.xlsx", [("text", "shelf", heading), *((*row, "=UPPER(B2)") for row in ROWS)])
    with pytest.raises(CtcError, match=r"no saved values, from C2.*recalculate"):
        read(path)
    assert read(path, label="shelf")[0] == ROWS


def test_a_formula_that_was_calculated_gives_its_value_even_an_empty_one(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [HEADER, *ROWS, ("Too sweet", "=A"), ("Not sure", "=B")])
    saved = {"><f>A</f><v />": ' t="str"><f>A</f><v>cake</v>', "><f>B</f><v />": ' t="str"><f>B</f><v></v>'}
    rows, _, told = read(edited(path, saved))
    assert (rows, "no saved values" in told) == ([*ROWS, ("Too sweet", "cake")], False)


STRICT = {
    "http://schemas.openxmlformats.org/spreadsheetml/2006/main": "http://purl.oclc.org/ooxml/spreadsheetml/main",
    "schemas.openxmlformats.org/officeDocument/2006/relationships": "purl.oclc.org/ooxml/officeDocument/relationships",
}
DROPDOWN = {"</worksheet>": '<extLst><ext uri="{CCE6A557-97BC-4b89-ADB6-D9C93CAAB3DF}"/></extLst></worksheet>'}


@pytest.mark.parametrize("changes", [STRICT, DROPDOWN], ids=["strict", "dropdown"])
def test_strict_open_xml_and_a_dropdown_are_read_in_silence(tmp_path, changes):
    path = edited(workbook(tmp_path / "a.xlsx", [HEADER, *ROWS]), changes)
    with warnings.catch_warnings(action="error"):
        assert read(path)[::2] == (ROWS, "")


def test_opendocument(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in [HEADER, *ROWS])
    with ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<office:body><table:table table:name="Menu">{rows}</table:table></office:body>'
        )
    assert read(tmp_path / "a.ods")[0] == ROWS


def test_a_stray_cell_far_away_is_refused_before_the_grid_is_made(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["CAA1000000"] = "text", "stray"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(CtcError, match="up to its cell CAA1000000, has over 20,000,000 cells"):
        read(tmp_path / "a.xlsx")
