"""Users' texts, made harmless to the programs that will show them."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# An underscore within a word is no emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def printable(text: str) -> str:
    """With control characters spelled out, so that it can neither steer a terminal nor break a line."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda match: f"\\{match[0]}", printable(text))


def inert(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    risky = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not _NUMBER.fullmatch(cell) else cell


def shorten(text: str, width: int) -> str:
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"
