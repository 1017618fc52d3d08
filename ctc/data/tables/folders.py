"""A folder for each class, with a file for each text."""

import io
from collections.abc import Iterator
from pathlib import Path

from ctc.core.escaping import shell_word
from ctc.data.tables.decoding import detect_encoding, text_lines
from ctc.data.tables.table import MAX_CELL, Line, Table, oversized, require_bytes
from ctc.errors import CtcError
from ctc.events import Event, Listener

_TEXT_SUFFIXES = ("", ".txt", ".text", ".md", ".eml")
_MOST_WARNINGS = 3


def from_folder(folder: Path, encoding: str | None, notify: Listener) -> Table:
    """A row for each file that is not hidden, labelled with the top folder that it is in."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    if not any(path.is_dir() for path in entries) or any(
        path.name.lower().partition(".")[0] == "train" for path in entries
    ):
        example = next((path for path in entries if path.name.lower().startswith("train")), None)
        advice = f"Name one table, such as {shell_word(str(example or entries[0]))}" if entries else "Give a table"
        raise CtcError(f"{folder} does not hold a folder for each class. {advice}.")
    inside = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    files = [path for path in inside if not any(part.startswith(".") for part in path.parts)]
    require_bytes(str(folder), sum((folder / path).stat().st_size for path in files))
    warnings: list[Event] = []

    def lines() -> Iterator[Line]:
        for number, path in enumerate(files, start=1):
            label, name = path.parts[0] if len(path.parts) > 1 else "", str(folder / path)
            # Newsgroup and mail corpora number their files.
            if not label or not (path.suffix.lower() in _TEXT_SUFFIXES or path.suffix[1:].isdecimal()):
                why = f"the suffix {path.suffix}" if label else "no class's folder"
                yield Line(number, ["", label, path.as_posix()], why)
                continue
            if (folder / path).stat().st_size > 4 * MAX_CELL:
                raise oversized(name, 1)
            content = (folder / path).read_bytes()
            found = encoding or detect_encoding(name, io.BytesIO(content), warnings.append)
            yield Line(number, ["".join(text_lines(name, io.BytesIO(content), found)), label, path.as_posix()])
        for warning in warnings[:_MOST_WARNINGS]:
            notify(warning)

    return Table(str(folder), ("text", "label", "file"), lines(), ("a folder for each class",), ("label",))
