"""Seeded, stratified samples in which no text is on two sides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ctc.core.seeds import numpy_stream
from ctc.data.held import Places
from ctc.data.task import Examples, Splits, Task, identities, label_sets, select
from ctc.errors import BadInput, arg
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


def shuffled_classes(labels: Sequence[int], classes: int, *, stream: np.random.Generator) -> list[Places]:
    """For each class, the indices of its rows in random order."""
    shuffled = stream.permutation(len(labels))
    own = np.array(labels, np.int64)[shuffled]
    order = own.argsort(stable=True)
    return np.split(shuffled[order], own[order].searchsorted(np.arange(classes + 1)))[1:-1]


def split(task: Task, pool: Examples, test: Examples, sizes: Sizes, *, seed: int, notify: Listener) -> Splits:
    """Draw training and validation rows from `pool`, leaving out every text that `test` holds."""
    fresh = _untested(task, pool, test, notify)
    train, validation = _draw(fresh, len(task.labels), sizes, numpy_stream(seed, task.name, "split"))
    counts = Counter(label for labels in label_sets(train) for label in labels)
    if len(counts) < 2 and not task.multi_label:
        raise BadInput(f"Task '{task.name}' has training rows for fewer than two classes. Add more rows.")
    short = [f"{name} ({counts[i]})" for i, name in enumerate(task.labels) if counts[i] < (sizes.shots or 1)]
    if short:
        notify(Notice(f"{task.name}: fewer training rows than asked for in {', '.join(short)}; using what there is."))
    whole = not sizes.shots and len(fresh) <= (sizes.train_size or len(fresh))
    return Splits(task, train, validation, test, validation_is_spare=whole)


def update_rows(task: Task, pool: Examples, test: Examples, shots: int, *, seed: int, notify: Listener) -> Examples:
    """The rows that an update learns: all but the test texts, or `shots` a class."""
    fresh = _untested(task, pool, test, notify)
    if pool and not fresh:
        raise BadInput(
            f"Every row of the update is also a test row, so none is left to learn. Leave out {arg('test')}."
        )
    stream = numpy_stream(seed, task.name, "split")
    return _draw(fresh, len(task.labels), Sizes(shots, 0, 0), stream)[0] if shots and fresh else fresh


def _untested(task: Task, pool: Examples, test: Examples, notify: Listener) -> Examples:
    fresh = select(pool, np.flatnonzero(~np.isin(identities(pool.rows), identities(test.rows)))) if test else pool
    if len(fresh) < len(pool):
        notify(Notice(f"{task.name}: left out {len(pool) - len(fresh)} rows that repeat a test or validation text."))
    return fresh


def _draw(pool: Examples, classes: int, sizes: Sizes, stream: np.random.Generator) -> tuple[Examples, Examples]:
    members, texts = shuffled_classes(pool.labels, classes, stream=stream), identities(pool.rows)
    if not sizes.shots:
        members = [_repeats_together(texts, indices) for indices in members]
    quotas = _training_quotas([len(indices) for indices in members], sizes)
    train, left = zip(*(np.split(own, [quota]) for own, quota in zip(members, quotas, strict=True)), strict=True)
    trained = np.isin(texts, texts[np.concatenate(train)])
    validation = [indices[~trained[indices]][: sizes.validation_shots] for indices in left]
    repeats = () if sizes.shots or sizes.train_size else (indices[trained[indices]] for indices in left)
    return select(pool, np.concatenate([*train, *repeats])), select(pool, np.concatenate(validation))


def _repeats_together(texts: Places, indices: Places) -> Places:
    """The indices with equal texts side by side, so that a text is held out with all its repeats or not at all."""
    _, first, groups = np.unique(texts[indices], return_index=True, return_inverse=True)
    return indices[first[groups].argsort(stable=True)]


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


def require_divisible(task: Task, steps: int) -> None:
    if task.multi_label:
        raise BadInput(f"A row of '{task.name}' may have labels in several groups. Leave out {arg('increments')}.")
    if steps >= len(task.labels):
        most = arg("increments", len(task.labels) - 1)
        raise BadInput(f"'{task.name}' has {len(task.labels)} classes, and the first step needs two. Use {most}.")


def with_classes(splits: Splits, classes: Sequence[int]) -> Splits:
    """The task with only these of its classes, and their rows."""
    task, places = splits.task, {label: place for place, label in enumerate(classes)}

    def own(examples: Examples) -> Examples:
        chosen = select(examples, (row for row, label in enumerate(examples.labels) if label in places))
        return Examples(chosen.rows, tuple(places[label] for label in chosen.labels))

    labels, words = (tuple(each[c] for c in classes) if each else () for each in (task.labels, task.label_words))
    part = replace(task, labels=labels, label_words=words)
    return Splits(part, own(splits.train), own(splits.validation), own(splits.test), splits.validation_is_spare)


def increments(splits: Splits, steps: int, *, seed: int) -> list[Splits]:
    """The task as `steps` smaller ones, each with a random group of its classes and their rows."""
    task = splits.task
    require_divisible(task, steps)

    def step(number: int, classes: list[int]) -> Splits:
        part = replace(task, name=f"{task.name} {number}/{steps}", metric="accuracy")
        found = with_classes(replace(splits, task=part), classes)
        if not (found.train and found.test):
            raise BadInput(f"'{part.name}' would have no training or no test rows. Lower {arg('increments')}.")
        return found

    groups = np.array_split(numpy_stream(seed, task.name, "increments").permutation(len(task.labels)), steps)
    return [step(number, sorted(group.tolist())) for number, group in enumerate(groups, start=1)]
