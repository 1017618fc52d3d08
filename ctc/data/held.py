"""Columns of any length. A short one is a tuple, and a long one waits in a temporary file."""

import marshal
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, count
from tempfile import TemporaryFile, gettempdir
from typing import Any, TypeAlias, TypeVar

import numpy as np
from jaxtyping import Int

from ctc.errors import Unavailable

Item = TypeVar("Item")
Places: TypeAlias = Int[np.ndarray, " _places"]

# Past this many items or bytes, a column leaves memory.
MOST_ITEMS, MOST_BYTES = 50_000, 30 * 10**6


class Lazy(Sequence[Item]):
    """A sequence whose items are made from their places each time that they are read."""

    def __init__(self, make: Callable[[int], Item], places: Places) -> None:
        self.make, self.places = make, places

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> Any:
        return Lazy(self.make, self.places[index]) if isinstance(index, slice) else self.make(int(self.places[index]))

    def __iter__(self) -> Iterator[Item]:
        return map(self.make, map(int, self.places))


def held(items: Iterable[Any]) -> Sequence[Any]:
    """The items, which must be made of Python's plain types, so that they can be read again and in any order."""
    rest, head, size = map(marshal.dumps, items), list[bytes](), 0
    for packed in rest:
        head.append(packed)
        if len(head) > MOST_ITEMS or (size := size + len(packed)) > MOST_BYTES:
            return _on_disk(chain(head, rest))
    return tuple(map(marshal.loads, head))


def _on_disk(items: Iterable[bytes]) -> Lazy[Any]:
    """The file has no name, and goes with the sequence or with the process."""
    ends = array("q", [0])
    try:
        file = TemporaryFile()  # noqa: SIM115
        for packed in items:
            ends.append(ends[-1] + file.write(packed))
        file.flush()
    except OSError as error:
        problem = f"Cannot hold the rows in {gettempdir()} ({error.strerror})."
        raise Unavailable(f"{problem} Make room there, or set TMPDIR to another folder.") from None

    def read(place: int) -> Any:
        file.seek(ends[place])
        return marshal.loads(file.read(ends[place + 1] - ends[place]))

    weakref.finalize(read, file.close)
    return Lazy(read, np.arange(len(ends) - 1))


def mapped(change: Callable[[Any], Item], column: Sequence[Any]) -> Sequence[Item]:
    if isinstance(column, Lazy):
        return Lazy(lambda place: change(column.make(place)), column.places)
    return tuple(map(change, column))


def picked(column: Sequence[Item], places: Places) -> Sequence[Item]:
    """The items at these places. A long column is not read for that."""
    if isinstance(column, Lazy):
        return Lazy(column.make, column.places[places])
    return tuple(map(column.__getitem__, places))


def where(flags: Iterable[object]) -> Places:
    """The places of those that are true."""
    return np.fromiter(compress(count(), flags), np.int64)


def chained(first: Sequence[Item], second: Sequence[Item]) -> Sequence[Item]:
    if not (isinstance(first, Lazy) or isinstance(second, Lazy)):
        return (*first, *second)
    size = len(first)
    return Lazy(lambda place: first[place] if place < size else second[place - size], np.arange(size + len(second)))
