"""Any supported source as a `Table`."""

import gzip
import io
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeAlias

from ctc.core.escaping import shorten
from ctc.data.tables import arff, arrow, data_sets, delimited, folders, labelling_tools, records
from ctc.data.tables.decoding import detect_encoding, is_unicode, text_lines
from ctc.data.tables.delimited import DELIMITERS, NO_DELIMITER, Dialect
from ctc.data.tables.header import Signs, with_header
from ctc.data.tables.label_cells import label_key
from ctc.data.tables.names import LABEL_NAMES, TEXT_NAMES, fold
from ctc.data.tables.table import (
    MAX_BYTES,
    MAX_CELL,
    MAX_WHOLE_BYTES,
    Items,
    Line,
    Reading,
    Table,
    again_and_again,
    label_columns,
    only_once,
    oversized,
    require_bytes,
    text_columns,
    too_deep,
)
from ctc.data.tables.unread import require_readable
from ctc.data.tables.workbooks import read_sheet, uncalculated
from ctc.data.tables.written import starts_as_written, unescaped
from ctc.errors import BadInput, CtcError, arg, either, first_line
from ctc.events import Listener, Notice, ignore

# A path, a binary stream, a list of rows, a mapping of columns, a DataFrame or a `datasets.Dataset`.
Source: TypeAlias = str | PathLike[str] | Iterable[Any]

MAX_YAML_BYTES = 20 * 10**6
_HEAD_BYTES = 1 << 17
_JSON, _YAML = (".json", ".jsonl", ".ndjson"), (".yml", ".yaml")
_GZIP = b"\x1f\x8b"
_ARROW, _WORKBOOK = (arrow.PARQUET, arrow.FEATHER, arrow.STREAM), (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class _Opening:
    name: str
    reading: Reading
    signs: Signs
    # Folded names of the columns that the caller will look for.
    needed: frozenset[str]
    labelled: bool
    pick: records.Pick
    # As `pick`, among the splits of a data set in a folder.
    pick_split: records.Pick
    notify: Listener
    stack: ExitStack


@contextmanager
def open_table(
    source: Source,
    reading: Reading,
    notify: Listener = ignore,
    *,
    expected: Collection[str] = (),
    labels: Collection[str] = (),
    labelled: bool = True,
    likely_sheets: Collection[str] = (),
) -> Iterator[Table]:
    """The source as a table, whose lines must be read before the context ends.

    `expected` are likely column names, and `labels` likely labels. A `labelled` table will be held whole, so its size
    is limited. Any other is streamed, and text that is not plainly a table is then one text a line, commas and quotes
    included.
    """
    is_file = isinstance(source, str | PathLike | io.BufferedIOBase)
    name = str(source) if isinstance(source, str | PathLike) else "the input" if is_file else "the data"
    names = (*expected, *text_columns(reading), *label_columns(reading), reading.weight)
    needed = frozenset(fold(each) for each in names if each and not each.isdecimal())
    with ExitStack() as stack:
        known = needed.union(map(fold, (*TEXT_NAMES, *LABEL_NAMES)))
        seldom = labelled and bool(expected) and all(map(str.isdecimal, expected))
        signs = Signs(known, frozenset(map(label_key, labels)), seldom)
        pick = records.picker(name, reading.sheet, likely_sheets)
        pick_split = records.picker(name, reading.sheet, ("train",)) if labelled and not labels else pick
        how = _Opening(name, reading, signs, needed, labelled, pick, pick_split, notify, stack)
        with _read_errors(name):
            if isinstance(source, io.BufferedIOBase):
                table = _from_file(how, source, "")
            elif not isinstance(source, str | PathLike):
                table = _from_object(how, source)
            elif (path := Path(source)).is_dir():
                table = _from_folder(how, path)
            else:
                suffix = Path(path.name.lower().removesuffix(".gz")).suffix
                table = _from_file(how, stack.enter_context(path.open("rb")), suffix)
        yield replace(table, lines=_checked(table))


def rereadable(source: Any) -> Callable[[], Source]:
    """A way to have the source as often as it is needed, even if it is a stream."""
    if isinstance(source, io.BufferedIOBase):
        content = source.read(MAX_WHOLE_BYTES + 1)
        require_bytes("the input", len(content), MAX_WHOLE_BYTES)
        return partial(io.BytesIO, content)
    whole = [*source] if isinstance(source, Iterator) else source
    return lambda: whole


def require_file(path: str, if_a_text: str) -> None:
    """Raise `BadInput` unless the path exists, with advice for one who may have given a text in its place."""
    if not os.path.exists(path):  # noqa: PTH110, since `Path.exists` raises on a name as long as a text
        advice = f" {if_a_text}" if not Path(path).suffix or " " in path else ""
        raise BadInput(f"Cannot read {shorten(path, 200)} (No such file or directory). Check the path.{advice}")


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except CtcError:
        raise
    except RecursionError:
        raise too_deep(name) from None
    except UnicodeError as error:
        problem = f"Cannot decode {name} ({first_line(error)})."
        raise BadInput(f"{problem} Save it as UTF-8, or pass {arg('encoding')}.") from None
    except Exception as error:  # Each format's library has errors of its own.
        if isinstance(error, OSError) and error.strerror:
            raise BadInput(f"Cannot read {name} ({error.strerror}). Check the path.") from None
        raise BadInput(f"Cannot read {name} ({first_line(error)}). If it is damaged, save it again.") from error


def _checked(table: Table) -> Iterator[Line]:
    with _read_errors(table.name):
        for line in table.lines:
            if max(map(len, line.cells), default=0) > MAX_CELL:
                raise oversized(table.name, line.number)
            yield line


class _Rejoined(io.RawIOBase):
    """A stream whose first bytes were read to look at it, whole again."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self.head, self.rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.head.readinto(buffer) or self.rest.readinto1(buffer)


def _on_disk(how: _Opening, stream: io.BufferedIOBase) -> io.BufferedIOBase:
    """A copy of the stream that can be read more than once."""
    copy = how.stack.enter_context(TemporaryFile())  # noqa: SIM115
    while block := stream.read(1 << 20):
        require_bytes(how.name, copy.tell() + copy.write(block))
    copy.seek(0)
    return copy


def _from_object(how: _Opening, data: Any) -> Table:
    if isinstance(data, Mapping) and data and all(map(records.is_data_set, data.values())):
        return _from_object(how, data[how.pick(data)])
    # Held, an iterator's rows can be searched for keys that come late.
    name, rows = records.object_records([*data] if how.labelled and isinstance(data, Iterator) else data, how.pick)
    table = _from_records(replace(how, name=name), rows)
    table = replace(table, tuples=records.are_tuples(rows), categories=records.categories_of(data))
    named = records.is_data_set(data) and {"label", data_sets.LABEL_TEXT} <= {*table.columns}
    return replace(table, label_columns=(data_sets.LABEL_TEXT,)) if named else table


def _from_folder(how: _Opening, folder: Path) -> Table:
    files = folders.files_of(folder)
    kind = folders.kind_of(folder, files)
    if kind == "texts":
        return folders.from_texts(folder, files, how.reading.encoding, how.notify)
    if kind == "parts":
        return _noted(_from_records(how, arrow.part_records(folder, folders.arrow_parts(files))), "a table in parts")
    require_bytes(how.name, sum((folder / path).stat().st_size for path in files), MAX_WHOLE_BYTES)
    if kind == "Dialogflow":
        return folders.from_dialogflow(folder, files)
    splits = data_sets.load_folder(folder, saved=kind == "saved data set")
    split = how.pick_split(splits)
    if others := [each for each in splits if each != split]:
        how.notify(Notice(f"{how.name}: these splits are not read: {', '.join(others)}. {arg('sheet')} chooses one."))
    return replace(_noted(_from_object(how, splits[split]), f"split {split}"), name=how.name)


def _from_file(how: _Opening, file: io.BufferedIOBase, suffix: str) -> Table:
    head = file.read(_HEAD_BYTES)
    if not (how.reading.delimiter or head.startswith(_GZIP)):
        require_readable(how.name, head, suffix)
    if not file.seekable():
        head += b"" if b"\0" in head else file.readline(MAX_CELL)
        file = io.BufferedReader(_Rejoined(head, file))
        if how.labelled or head.startswith((*_ARROW, *_WORKBOOK, _GZIP)):
            file = _on_disk(how, file)
    if file.seekable():
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        require_bytes(
            how.name, size * (how.labelled or suffix in _YAML), MAX_YAML_BYTES if suffix in _YAML else MAX_BYTES
        )
    if head.startswith(_GZIP):
        return _from_file(how, _on_disk(how, gzip.GzipFile(fileobj=file, mode="rb")), suffix)
    if head.startswith(_ARROW):
        return _from_records(how, arrow.file_records(how.name, file, head, held=how.labelled))
    if head.startswith(_WORKBOOK):
        return _from_workbook(how, file)
    encoding = how.reading.encoding or detect_encoding(
        how.name, file if file.seekable() else io.BytesIO(head), how.notify
    )
    table = _from_text(how, file, head, suffix, encoding)
    return table if how.reading.encoding or is_unicode(encoding) else replace(table, guessed_encoding=encoding)


def _from_workbook(how: _Opening, file: io.BufferedIOBase) -> Table:
    sheet = read_sheet(how.name, file, how.reading.sheet, how.pick)
    if sheet.uncalculated:
        how.notify(Notice(uncalculated(how.name, sheet.uncalculated), warning=True))
    table = with_header(how.name, unescaped(sheet.lines), how.reading.header, how.signs, how.notify, grid=True)
    return replace(_noted(table, f"sheet {sheet.title}"), uncalculated=sheet.uncalculated)


def _from_text(how: _Opening, file: io.BufferedIOBase, head: bytes, suffix: str, encoding: str) -> Table:
    start = "".join(head[:200].decode(errors="ignore").replace("\0", "").removeprefix("\ufeff").split())
    is_json = suffix in _JSON or (suffix in ("", ".txt") and start.startswith(('{"', '[{"', '["', '[["')))

    def read() -> Iterator[str]:
        if file.seekable():
            file.seek(0)
        return text_lines(how.name, file, encoding, records.MAX_DOCUMENT_BYTES if is_json else 4 * MAX_CELL)

    lines = again_and_again(read) if file.seekable() else only_once(read())
    if is_json:
        return _from_records(how, records.json_records(how.name, lines, how.pick))
    if suffix in _YAML:
        examples = labelling_tools.rasa_records(how.name, "".join(lines.read()))
        return _noted(_from_records(how, again_and_again(lambda: examples)), "Rasa")
    if suffix == ".arff" or arff.START.match(head):
        return _noted(_from_records(how, _parsed(lines, partial(arff.arff_records, how.name))), "ARFF")
    if not (how.reading.delimiter or how.reading.quote) and starts_as_written(lines.look()):
        rows = unescaped(delimited.read_rows(how.name, lines.read(), Dialect(",")))
        return _noted(with_header(how.name, rows, how.reading.header, how.signs, how.notify), "from ctc")
    if not how.reading.delimiter and labelling_tools.is_fasttext(islice(lines.look(), 20)):
        return _noted(_from_records(how, _parsed(lines, labelling_tools.fasttext_records)), "fastText")
    return _from_delimited(how, lines, suffix)


def _parsed(lines: Items[str], parse: Callable[[Iterable[str]], Iterable[tuple[int, Any]]]) -> records.Numbered:
    return Items(lambda: parse(lines.look()), lambda: parse(lines.read()))


def _from_records(how: _Opening, rows: records.Numbered) -> Table:
    adapt = labelling_tools.from_tool if how.labelled else lambda each: each
    return records.from_records(how.name, rows, how.needed, how.notify, adapt)


def _from_delimited(how: _Opening, lines: Items[str], suffix: str) -> Table:
    name, reading, names, head = how.name, how.reading, how.signs.names, list(islice(lines.look(), 10))
    # A header of one known name rules out every delimiter, however many commas the texts hold.
    one_column = not how.labelled and bool(head) and fold(head[0].strip("\"'\r\n ")) in names
    cells = (
        cell.strip("\"'\r\n ") for line in head for mark in DELIMITERS if mark in line for cell in line.split(mark)
    )
    plainly = how.labelled or reading.text or one_column or names & {*map(fold, cells)}
    tabular = plainly or suffix in (".csv", ".tsv")
    choices = [*dict.fromkeys([*"," * (suffix == ".csv"), *DELIMITERS])] if tabular else ["\t"]
    delimiter = _character("delimiter", reading.delimiter or "none") or NO_DELIMITER
    if not (reading.delimiter or one_column):
        delimiter = delimited.choose_delimiter(name, lines, choices, names)
        if not (plainly or reading.header) and delimited.is_punctuation(delimiter, head):
            delimiter, tabular = NO_DELIMITER, False
    if reading.quote or (delimiter == NO_DELIMITER and not tabular):
        dialect = Dialect(delimiter, _character("quote", reading.quote or "none"))
    else:
        dialect = delimited.choose_quoting(name, lines, delimiter, how.notify)
    # Where lines end in a bare carriage return, so do those within a cell.
    old_mac = all(line.endswith("\r") for line in head[:-1]) and len(head) > 1 and not head[-1].endswith("\n")
    rows = delimited.read_rows(
        name, (line.replace("\r", "\n") for line in lines.read()) if old_mac else lines.read(), dialect
    )
    if not reading.quote and delimiter != NO_DELIMITER:
        rows = delimited.with_doubts(name, rows, delimiter, how.notify, refusing=how.labelled)
    table = replace(with_header(name, unescaped(rows), reading.header, how.signs, how.notify), delimiter=delimiter)
    in_single_quotes = len(head) > 1 and all(line.lstrip(f"0123456789{delimiter}").startswith("'") for line in head[1:])
    if in_single_quotes and dialect.quote == '"' and not reading.quote:
        hint = either("""Reading(quote="'")""", '--quote "\'"')
        how.notify(Notice(f"{name}: single quotes are kept as text. To remove them, pass {hint}.", warning=True))
    return _noted(table, DELIMITERS[delimiter]) if delimiter in DELIMITERS else table


def _character(role: str, given: str) -> str | None:
    character = {"tab": "\t", "\\t": "\t", "none": None}.get(given, given)
    if character is not None and (len(character) != 1 or character in ("\\\r\n" + "\"'" * (role == "delimiter"))):
        raise BadInput(f"'{given}' cannot be a {role}. Give one character, 'tab' or 'none'.")
    return character


def _noted(table: Table, note: str) -> Table:
    return replace(table, notes=(note, *table.notes))
