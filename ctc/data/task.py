"""A classification task and its rows."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b, sha256
from typing import Literal

import numpy as np
from jaxtyping import Int

from ctc.data.held import Places, chained, picked
from ctc.errors import BadInput, arg, call, unknown

# One text for each of the task's fields.
Row = tuple[str, ...]
# A number for each of some labels.
ByLabel = tuple[tuple[str, float], ...]

# Asks for every task, so no task may have this name.
ALL_TASKS = "all"


@dataclass(frozen=True)
class Examples:
    # Of a large table they stay on the disk, until a shard of them is wanted.
    rows: Sequence[Row] = ()
    # -1 stands for a label that the task lacks.
    labels: tuple[int, ...] = ()
    # Only for a multi-label task: all of each row's labels. `labels` then has its rarest, by which rows are drawn.
    label_sets: tuple[tuple[int, ...], ...] = ()
    # Only if the user gave any.
    weights: tuple[float, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Rule:
    """How a task goes from probabilities to answers. `ctc.predict` describes the fields."""

    rates: ByLabel | Literal["auto"] = ()
    cost: ByLabel = ()
    threshold: ByLabel = ()
    min_accuracy: float | None = None


@dataclass(frozen=True)
class Task:
    """What a model must remember of a task. It holds none of its texts."""

    name: str
    fields: tuple[str, ...]
    labels: tuple[str, ...]
    # Empty: the read-out's neutral template. Two: a choice, read as the first less the second.
    templates: tuple[str, ...] = ()
    # For each label, a few words that say what it means. Empty: the labels speak for themselves.
    label_words: tuple[str, ...] = ()
    metric: str = "accuracy"
    # Where a user's file had its labels, so that the next file's can be found.
    label_column: str = ""
    # Whether a text has any number of the labels, and not exactly one.
    multi_label: bool = False
    # A text that is too long is read in up to this many pieces, whose features are averaged.
    pieces: int = 1
    # Labels that it once had, each with the label that it has become, or None if it was dropped.
    former_labels: tuple[tuple[str, str | None], ...] = ()
    # If its labels have an order: all of them from the lowest, and perhaps some that it does not have yet.
    order: tuple[str, ...] = ()
    # If they have levels, what stands between those.
    levels: str = ""
    # The labels' type in Python, if they came with one, and whether they were a pandas Categorical.
    label_type: str = ""
    categorical: bool = False
    defaults: Rule = Rule()


@dataclass(frozen=True)
class Splits:
    task: Task
    train: Examples
    validation: Examples
    test: Examples
    # Whether the validation rows are only the held-out part of rows that were all given to be learned.
    validation_is_spare: bool = False
    # Rows of the training file that could not be used.
    skipped: int = 0


def place_among(names: Sequence[str], name: str | None) -> int:
    """The named task's place among a model's. With no name, that of the only task."""
    if not names:
        raise BadInput(f"The model has no tasks. Add one with {call('learn')}.")
    if name is None and len(names) > 1:
        raise BadInput(f"The model has several tasks. Pass {arg('task')} with one of: {', '.join(names)}.")
    if name is not None and name not in names:
        raise unknown("task", name, names)
    return 0 if name is None else names.index(name)


def identity(row: Row) -> Row:
    """What repeats of a text have in common."""
    return tuple(" ".join(text.casefold().split()) for text in row)


def identities(rows: Iterable[Row]) -> Int[np.ndarray, " _rows"]:
    """A number for each row that only its repeats share, and that says nothing of its label or its place."""
    texts = ("\n".join(identity(row)).encode(errors="surrogatepass") for row in rows)
    return np.fromiter((int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True) for text in texts), np.int64)


def select(examples: Examples, indices: Iterable[int] | Places) -> Examples:
    chosen = np.fromiter(indices, np.int64)
    columns = (examples.rows, examples.labels, examples.label_sets, examples.weights)
    return Examples(*(picked(column, chosen) if column else () for column in columns))  # type: ignore[arg-type]


def joined(first: Examples, second: Examples) -> Examples:
    """It has weights only if every row has one."""
    weights, rows = first.weights + second.weights, chained(first.rows, second.rows)
    sets = first.label_sets + second.label_sets
    return Examples(rows, first.labels + second.labels, sets, weights if len(weights) == len(rows) else ())


def label_sets(examples: Examples) -> tuple[tuple[int, ...], ...]:
    """Each row's labels, for either kind of task."""
    alone = {label: (label,) for label in {*examples.labels}}
    return examples.label_sets or tuple(map(alone.__getitem__, examples.labels))


def digest(splits: Splits) -> str:
    """Equal for two runs exactly when they saw the same rows in the same splits."""
    hasher = sha256()
    for examples in (splits.train, splits.validation, splits.test):
        hasher.update(json.dumps([[*examples.rows], examples.label_sets or examples.labels]).encode())
    return hasher.hexdigest()
