"""Seeded, stratified samples in which no text is on two sides."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ctc.core.seeds import numpy_stream
from ctc.data.task import Examples, Splits, Task, identity, select
from ctc.errors import CtcError
from ctc.events import Listener, Notice

HELD_OUT_SHARE = 0.1
# A smaller class trains on all its rows.
FEWEST_TO_HOLD_OUT = 4


@dataclass(frozen=True)
class Sizes:
    """How many rows to draw. With `shots`, training is served first. Without, a tenth of each class is held out."""

    # Training rows a class, or a task. 0 sets no limit.
    shots: int
    train_size: int
    validation_shots: int


def stratified(labels: Sequence[int], size: int, *, stream: np.random.Generator) -> list[int]:
    """The indices of `size` rows, with the classes in their natural proportions."""
    shuffled = stream.permutation(len(labels))
    by_class = shuffled[np.argsort(np.asarray(labels)[shuffled], kind="stable")]
    size = min(size, len(labels))
    evenly = ((np.arange(size) + 0.5) * len(labels) / max(size, 1)).astype(int)
    return sorted(by_class[evenly].tolist())


def shuffled_classes(labels: Sequence[int], classes: int, *, stream: np.random.Generator) -> list[list[int]]:
    """For each class, the indices of its rows in random order."""
    shuffled = stream.permutation(len(labels))
    shuffled_labels = np.asarray(labels)[shuffled]
    return [shuffled[shuffled_labels == label].tolist() for label in range(classes)]


def split(task: Task, pool: Examples, test: Examples, sizes: Sizes, *, seed: int, notify: Listener) -> Splits:
    """Draw training and validation rows from `pool`, leaving out every text that `test` holds."""
    tested = {identity(row) for row in test.rows}
    fresh = select(pool, (i for i, row in enumerate(pool.rows) if identity(row) not in tested))
    if len(fresh) < len(pool):
        notify(Notice(f"{task.name}: left out {len(pool) - len(fresh)} rows that repeat a test or validation text."))
    train, validation = _draw(fresh, len(task.labels), sizes, numpy_stream(seed, task.name, "split"))
    counts = Counter(train.labels)
    if len(counts) < 2:
        raise CtcError(f"Task '{task.name}' has training rows for fewer than two classes. Add more rows.")
    short = [f"{name} ({counts[i]})" for i, name in enumerate(task.labels) if counts[i] < (sizes.shots or 1)]
    if short:
        notify(Notice(f"{task.name}: fewer training rows than asked for in {', '.join(short)}; using what there is."))
    return Splits(task, train, validation, test)


def _draw(pool: Examples, classes: int, sizes: Sizes, stream: np.random.Generator) -> tuple[Examples, Examples]:
    members = shuffled_classes(pool.labels, classes, stream=stream)
    if not sizes.shots:
        members = [_repeats_together(pool, indices) for indices in members]
    quotas = _training_quotas([len(indices) for indices in members], sizes)
    train = [i for indices, quota in zip(members, quotas, strict=True) for i in indices[:quota]]
    trained = {identity(pool.rows[i]) for i in train}
    validation: list[int] = []
    for indices, quota in zip(members, quotas, strict=True):
        repeats = [i for i in indices[quota:] if identity(pool.rows[i]) in trained]
        unseen = [i for i in indices[quota:] if identity(pool.rows[i]) not in trained]
        validation += unseen[: sizes.validation_shots]
        if not (sizes.shots or sizes.train_size):
            train += repeats
    return select(pool, train), select(pool, validation)


def _repeats_together(pool: Examples, indices: Sequence[int]) -> list[int]:
    """The indices with equal texts side by side, so that a text is held out with all its repeats or not at all."""
    groups = defaultdict(list)
    for index in indices:
        groups[identity(pool.rows[index])].append(index)
    return [index for group in groups.values() for index in group]


def _held_out(count: int) -> int:
    return max(round(count * HELD_OUT_SHARE), int(count >= FEWEST_TO_HOLD_OUT))


def _training_quotas(counts: Sequence[int], sizes: Sizes) -> list[int]:
    if sizes.shots:
        return [sizes.shots] * len(counts)
    spare = [count - min(sizes.validation_shots, _held_out(count)) for count in counts]
    if not sizes.train_size or sum(spare) <= sizes.train_size:
        return spare
    # Rounding the running total, not each class, makes the quotas add up exactly.
    ends = np.round(np.cumsum([0, *counts]) * sizes.train_size / sum(counts))
    return np.minimum(np.diff(ends).astype(int), spare).tolist()
