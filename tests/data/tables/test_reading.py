"""A table as people really save it gives the same examples as a clean one."""

import csv
import io
import json
from collections import Counter

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import ctc
from ctc import CtcError, Reading
from ctc.data.tables.labelled import read_labelled
from ctc.data.tables.opening import open_table
from ctc.data.tables.plausible import MAX_CLASSES
from ctc.data.tables.table import MAX_CELL
from ctc.events import ignore
from tests.data.tables.files import as_csv

ROWS = [
    ("My parcel is late, again; where is it?", "delivery"),
    ('The 12" pan arrived "as new" but bent', "returns"),
    ("Charged twice at the café: €30\nand then €30", "billing"),
    ("NA", "None"),
    ("It's not here, and it's been a week", "delivery"),
    ("Please take the blue one back", "returns"),
    ("null", "None"),
    ("Why is there a fee on this invoice", "billing"),
]
HEADER = ("text", "label")


def read(source, **reading):
    table = read_labelled(source, Reading(**reading), ignore)
    return [(*row, label) for row, label in zip(table.rows, table.labels, strict=True)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


CLEAN = as_csv([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FRAME = pd.DataFrame(RECORDS)
SAVED = {
    "clean.csv": CLEAN,
    "tabs.tsv": as_csv([HEADER, *ROWS], delimiter="\t"),
    "semicolons.csv": as_csv([HEADER, *ROWS], delimiter=";"),
    "bars.txt": as_csv([HEADER, *ROWS], delimiter="|"),
    "single-quotes.csv": as_csv([HEADER, *ROWS], quotechar="'"),
    "backslashes.csv": as_csv([HEADER, *ROWS], escapechar="\\", doublequote=False, quoting=csv.QUOTE_ALL),
    "spaced.csv": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf-16.csv": CLEAN.encode("utf-16"),
    "utf-16-be.csv": CLEAN.encode("utf-16-be"),
    "windows.csv": CLEAN.encode("cp1252"),
    "no-header.csv": as_csv(ROWS),
    "label-first.csv": as_csv(row[::-1] for row in ROWS),
    "title.csv": "Support export\n\n" + CLEAN,
    "title-with-comma.csv": "Support export, March\n" + CLEAN,
    "title-and-own-names.csv": "Support export, March\n\n" + as_csv([("Frage", "Art"), *ROWS]),
    "excel-hint.csv": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "empty-rows.csv": as_csv([(), HEADER, *ROWS[:3], (), ("", ""), *ROWS[3:], ()]),
    "empty-columns.csv": as_csv(("", *row, "", "") for row in [HEADER, *ROWS]),
    "upper-case.csv": as_csv([(" TEXT ", "Label"), *ROWS]),
    "index.csv": FRAME.to_csv(),
    "records.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": FRAME.to_json(),
    "split.json": FRAME.to_json(orient="split"),
    "utf-16.json": json.dumps(RECORDS).encode("utf-16"),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "data.parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_same_rows(saved, name):
    assert read(saved(SAVED[name], name)) == ROWS


@pytest.mark.parametrize("name", ["clean.csv", "utf-16.csv", "lines.jsonl", "records.json", "data.parquet"])
def test_a_pipe_gives_the_same_rows(name):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    content = SAVED[name]
    assert read(Pipe(content if isinstance(content, bytes) else content.encode())) == ROWS


def class_numbers():
    return datasets.Dataset.from_list(RECORDS).class_encode_column("label")


@pytest.mark.parametrize(
    "make", [lambda: ROWS, lambda: RECORDS, lambda: FRAME, lambda: FRAME.to_dict("list"), class_numbers]
)
def test_python_objects_give_the_same_rows(make):
    assert read(make()) == ROWS


def test_parquet_written_by_datasets_gives_class_names(tmp_path):
    class_numbers().to_parquet(tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet") == ROWS


def test_a_workbook_with_a_title_a_margin_and_numbers(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "reviews.xlsx"
    for row in [("Reviews",), (), (None, "Comment", "Rating"), *((None, f"text {i}", 1.0 + i % 2) for i in range(6))]:
        book.active.append(row)
    book.active["F6"] = "check"
    book.save(path)
    assert read(path) == [(f"text {i}", str(1 + i % 2)) for i in range(6)]
    book.create_sheet("Notes").append(("read me",))
    book.save(path)
    with pytest.raises(CtcError, match=r"Sheet, Notes.*sheet="):
        read(path)
    assert len(read(path, sheet="Sheet")) == 6


def test_an_accent_far_down_a_windows_file(saved):
    content = as_csv([HEADER, *[ROWS[0], ROWS[5]] * 5000, ROWS[2]]).encode("cp1252")
    assert read(saved(content))[-1] == ROWS[2]


def test_another_encoding_can_be_named(saved):
    rows = [("Где моя посылка", "доставка"), ("Верните деньги", "оплата")] * 2
    assert read(saved(as_csv([HEADER, *rows]).encode("cp1251")), encoding="cp1251") == rows


WORDS = st.lists(st.sampled_from([*"ab,;|'\"\t\n", " ", "é", "NA", "{x}", "=1", "\\"]), max_size=10).map("".join)


@pytest.mark.slow
@pytest.mark.unchecked
@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    rows=st.lists(st.tuples(WORDS.map("some words {} end".format), st.sampled_from(["a", "B", "no go"])), min_size=3),
    delimiter=st.sampled_from(",;|\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "An export\n\n"]),
    order=st.sampled_from([1, -1]),
)
def test_any_table_in_any_dialect_reads_back(rows, delimiter, quoting, ending, encoding, title, order):
    written = as_csv((r[::order] for r in [HEADER, *rows]), delimiter=delimiter, quoting=quoting)
    assert read(io.BytesIO((title + written).replace("\n", ending).encode(encoding))) == rows


def test_spellings_of_a_label_merge_with_a_notice():
    events, labels = [], ["Spam", "Spam", " spam ", "1", "1.0", "01", "10", "2"]
    found = ctc.inspect([(f"some text {i}", label) for i, label in enumerate(labels)], on_event=events.append)
    assert [*found.labels.items()] == [("01", 1), ("1", 2), ("2", 1), ("10", 1), ("Spam", 3)]
    assert any("'spam' as the label 'Spam'" in event.text for event in events)


def test_unusable_rows_are_reported_by_line(saved):
    events = []
    path = saved('text,label\n"two\nlines",a\n,b\nno label,\ngood one,b\ntoo,many,cells\ntext,label\nlast one,a\n')
    found = ctc.inspect(path, on_event=events.append)
    reasons = {4: "no text", 5: "no label", 7: "more than 2 cells", 8: "a repeat of the header"}
    assert (found.rows, {each.line: each.reason for each in found.skipped_rows}) == (3, reasons)
    assert sum("skipped 1 with" in event.text for event in events) == 4


def test_unclear_columns_are_listed_with_the_flag():
    rows = [{"premise": f"a first text {i}", "claim": f"a second text {i}", "x": i % 2, "y": i % 3} for i in range(12)]
    with pytest.raises(CtcError, match=r"text=.*'premise', 'claim'"):
        read(rows)
    with pytest.raises(CtcError, match=r"label=.*'x', 'y'"):
        read(rows, text=["Premise", "2"])
    assert read(rows, text=["Premise", "2"], label="y")[5] == ("a first text 5", "a second text 5", "2")


@pytest.mark.parametrize(
    ("content", "reading", "message"),
    [
        ("", {}, "has no rows"),
        ("text,label\n", {}, "has no rows"),
        ("just one\ncolumn of\nplain text\n", {}, "has one column"),
        ("id,label\n1,a\n2,b\n3,a\n4,b\n", {}, "which column .* is the text"),
        ("text,shop,label\none text,1,\nand another,1,\n", {}, "both a text and a label"),
        (CLEAN, {"text": "body"}, "no column 'body'.*'text', 'label'"),
        (CLEAN, {"text": "label", "label": "text"}, "looks like free text"),
        (CLEAN, {"text": "text", "label": "text"}, "chosen twice"),
        (CLEAN, {"encoding": "klingon"}, "Unknown encoding"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "is not utf-8"),
        (b"\xd0\xcf\x11\xe0 an old workbook", {}, "Save it as"),
        (b"PK\x03\x04 half a workbook", {}, "Cannot read"),
        (b"PAR1 half a file", {}, "Cannot read"),
    ],
    ids=range(13),
)
def test_bad_files_get_a_cause_and_a_fix(saved, content, reading, message):
    with pytest.raises(CtcError, match=message):
        read(saved(content), **reading)


def test_broken_json_is_named_by_line(saved):
    with pytest.raises(CtcError, match="line 3: not JSON"):
        read(saved('{"text": "a b", "label": 1}\n\n{"text": oops}\n', "data.jsonl"))


@pytest.mark.parametrize(
    "cell", ["x" * (MAX_CELL + 1), f"{'x' * 199}\n" * (MAX_CELL // 190)], ids=["one line", "many lines"]
)
def test_a_cell_has_a_limit(saved, cell):
    assert len(read(saved(as_csv([HEADER, *ROWS, (cell[:MAX_CELL], "billing")])))) == len(ROWS) + 1
    with pytest.raises(CtcError, match="line 11: a cell is over the limit"):
        read(saved(as_csv([HEADER, *ROWS, (cell, "billing")])))


@pytest.mark.unchecked
def test_classes_have_a_limit():
    with pytest.raises(CtcError, match="the limit is 10,000"):
        read([("some text", f"c{i // 2}") for i in range(2 * MAX_CLASSES + 2)])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", 'well, hello\n\n"so, so"\nno, thanks\n', ["well, hello", "", '"so, so"', "no, thanks"]),
        ("a.txt", "one\ntwo\n", ["one", "two"]),
        ("a.csv", 'text\n"well, hello"\n\nno, thanks\n', ["well, hello", "", "no, thanks"]),
        ("a.txt", "text,id\nhello,1\n", ["hello"]),
    ],
)
def test_texts_to_predict_may_come_one_a_line(saved, name, content, expected):
    with open_table(saved(content, name), Reading(), labelled=False) as table:
        assert [line.cells[0] for line in table.lines] == expected


@pytest.mark.real
@pytest.mark.parametrize(
    ("pattern", "rows", "classes"),
    [
        ("banking77/*", [3080, 10003], 77),
        ("review_sentences/*", [1000, 1000, 1000], 2),
        ("promise_nfr/*", [625], 12),
        ("requirements_es/*", [389], 2),
        ("nusax_id/*", [400, 500, 100], 3),
    ],
)
def test_real_files_read_whole(data_dir, pattern, rows, classes):
    found = [read(path) for path in sorted((data_dir / "user").glob(pattern))]
    assert [len(each) for each in found] == rows
    assert all(len(Counter(label for _, label in each)) == classes for each in found)
    assert all(sum(len(text.split()) for text, _ in each) > 8 * len(each) for each in found)


CELLS = st.lists(st.sampled_from([*"ab1,;|'\"\t\n\r ", "\r\n", "é", "NA", "\\", "\x85"]), max_size=8).map("".join)


@pytest.mark.slow
@pytest.mark.unchecked
@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(
    rows=st.integers(1, 6).flatmap(lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n).filter(any), min_size=1)),
    header=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_csv_writer_writes_reads_back_whole(tmp_path_factory, rows, header, quoting):
    names, path = ["text", "label", *"cdef"][: len(rows[0])], tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(as_csv([names] * header + rows, lineterminator="\r\n", quoting=quoting).encode())
    # With no header, random cells cannot show that there is none, nor that a lone column's tabs are text.
    reading = Reading() if header else Reading(header=False, delimiter="none" if len(names) == 1 else None)
    # With no header, lines whose commas all precede a space are whole texts.
    assume(header or not any(cell.startswith(" ") for row in rows for cell in row[1:]))
    with open_table(path, reading, labelled=False) as table:
        assert [list(line.cells) for line in table.lines] == rows
