"""Results go to stdout and progress to stderr. No text of the user's is ever read as markup."""

import json
import re
import sys
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def stdout() -> Console:
    # A pipe has no width, and a table folded to 80 columns is no use there.
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)


def stderr() -> Console:
    return Console(markup=False, highlight=False, emoji=False, stderr=True)


def plain(text: str) -> Text:
    """The text with its control characters spelled out, so that it cannot steer the terminal."""
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], text))


def table(*columns: str, numbers: int = 0) -> Table:
    """A table whose last `numbers` columns align right."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for index, name in enumerate(columns):
        numeric = index >= len(columns) - numbers
        result.add_column(plain(name), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    return result


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def print_json(record: Any) -> None:
    sys.stdout.write(json.dumps(asdict(record)) + "\n")


def shorten(text: str, width: int) -> str:
    line = " ".join(text[: 4 * width].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"
