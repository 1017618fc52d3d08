"""Many rows in shards, of which one at a time is in memory. The repeats of a text are always in the same shard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ctc.data.held import Places
from ctc.data.task import Examples, Row, identities, select

# Bounds on a shard's rows, its rows times classes, and its characters. They keep learning to about 1 GB.
MOST_ROWS, MOST_SCORES, MOST_CHARACTERS = 50_000, 4_000_000, 20_000_000
# Where a shard cannot have so many rows of every class, it has fewer classes. Rows that come one by one lose axes.
_ROWS_A_CLASS = 20


def shard_size(rows: Sequence[Row], classes: int) -> int:
    """How many such rows make a shard."""
    sample = rows[:: len(rows) // 1000 + 1]
    characters = sum(len(text) for row in sample for text in row) // max(len(sample), 1)
    return max(min(MOST_ROWS, MOST_SCORES // classes, MOST_CHARACTERS // max(characters, 1)), 1)


def runs(rows: Sequence[Row], classes: int) -> Iterator[Sequence[Row]]:
    """The rows in their order, a shard's worth at a time. This is for scoring, where repeats do not matter."""
    size = shard_size(rows, classes)
    return (tuple(rows[start : start + size]) for start in range(0, len(rows), size))


def loaded(examples: Examples, places: Places) -> Examples:
    """These of the examples, with their rows in memory."""
    chosen = select(examples, places)
    return replace(chosen, rows=tuple(chosen.rows))


def shards(examples: Examples, size: int) -> list[Places]:
    """The places of each shard's rows. A shard is a random sample of its classes' rows, whatever their order."""
    texts, labels = _texts(examples)
    order = (labels // max(size // _ROWS_A_CLASS, 1)).argsort(stable=True)
    count = -(-len(examples) // size)
    numbers = _rows_before(texts, order) * count // max(len(examples), 1)
    by_shard = numbers.argsort(stable=True)
    return [own for own in np.split(by_shard, np.flatnonzero(np.diff(numbers[by_shard])) + 1) if len(own)]


def sample_and_rest(examples: Examples, size: int, *, fewest: int = 0) -> tuple[Examples, Examples]:
    """About so many rows, in memory, and the others. Each class has its share, or else the `fewest` texts."""
    texts, labels = _texts(examples)
    by_class, sizes = labels.argsort(stable=True), np.bincount(labels)
    ranks = by_class.argsort() - (sizes.cumsum() - sizes)[labels]
    # The offsets decide among classes that are due less than a row each.
    offsets = np.random.default_rng(0).random(len(sizes))[labels]
    order = np.where(ranks < fewest, 0, (ranks + offsets) / sizes[labels]).argsort(stable=True)
    chosen = _rows_before(texts, order) < size
    return loaded(examples, np.flatnonzero(chosen)), select(examples, np.flatnonzero(~chosen))


def _texts(examples: Examples) -> tuple[Places, Places]:
    """The number of each row's text, and each text's lowest label, from 1. The texts are in no telling order."""
    distinct, texts = np.unique(identities(examples.rows), return_inverse=True)
    labels = np.full(len(distinct), np.iinfo(np.int64).max)
    np.minimum.at(labels, texts, np.array(examples.labels, np.int64) + 1)
    return texts, labels


def _rows_before(texts: Places, order: Places) -> Places:
    """For each row, how many rows have a text that comes before its own in the order."""
    repeats = np.bincount(texts)[order]
    return (repeats.cumsum() - repeats)[order.argsort()][texts]
