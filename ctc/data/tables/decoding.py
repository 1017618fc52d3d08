"""Bytes to lines of text."""

import io
from collections.abc import Iterator
from functools import partial

from charset_normalizer import from_bytes

from ctc.data.tables.table import MAX_CELL, oversized
from ctc.errors import CtcError

HEAD_BYTES = 1 << 17
# Single-byte encodings cannot be told apart reliably, so any but the commonest must be named.
_DETECTED = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def detect_encoding(name: str, file: io.BufferedIOBase) -> str:
    """From the file's start and its first lines beyond ASCII, however late they come."""
    sample = block = _whole_lines(file)
    while block and block.isascii() and b"\0" not in block:
        block = _whole_lines(file)
        sample += b"" if block.isascii() else block
    file.seek(0)
    match = from_bytes(sample, cp_isolation=_DETECTED, threshold=0.5, preemptive_behaviour=False)
    found = [encoding for each in match for encoding in each.could_be_from_charset]
    if not found:
        raise CtcError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8, or pass --encoding.")
    return "utf_8" if "utf_8" in found and b"\0" not in sample else found[0]


def _whole_lines(file: io.BufferedIOBase) -> bytes:
    """A block that does not end inside a character."""
    block = file.read(HEAD_BYTES)
    return block if b"\0" in block or block[:2] in (b"\xff\xfe", b"\xfe\xff") else block + file.readline(4 * MAX_CELL)


def text_lines(name: str, file: io.BufferedIOBase, encoding: str, longest: int = 4 * MAX_CELL) -> Iterator[str]:
    """Lines that end in a plain newline, whatever the file used. U+0085 and its kin end no line."""
    number = 0
    try:
        text = io.TextIOWrapper(file, encoding=encoding)  # type: ignore[type-var]
        for number, line in enumerate(iter(partial(text.readline, longest), ""), start=1):
            if len(line) == longest:
                raise oversized(name, number)
            yield line.removeprefix("\ufeff")
    except LookupError:
        raise CtcError(f"Unknown encoding '{encoding}'. Give a name such as utf-8, cp1251 or shift_jis.") from None
    except UnicodeError:
        raise CtcError(
            f"{name} is not {encoding} text after line {number}. Save it as UTF-8, or pass --encoding."
        ) from None
