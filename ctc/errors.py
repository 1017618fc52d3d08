"""The one error that ctc raises on purpose, and helpers that word it."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import TypeVar

Entry = TypeVar("Entry")


class CtcError(Exception):
    """A problem that the caller can fix. The message names the cause and the fix."""


def unknown(kind: str, name: str, known: Collection[str]) -> CtcError:
    close = get_close_matches(name, list(known), n=1)
    guess = f" Did you mean '{close[0]}'?" if close else ""
    return CtcError(f"Unknown {kind} '{name}'.{guess} Choose from: {', '.join(known)}.")


def look_up(kind: str, name: str, registry: Mapping[str, Entry]) -> Entry:
    if name not in registry:
        raise unknown(kind, name, registry)
    return registry[name]


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
