"""A classification task and its rows."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

# One text for each of the task's fields.
Row = tuple[str, ...]

# Asks for every task, so no task may have this name.
ALL_TASKS = "all"


@dataclass(frozen=True)
class Examples:
    rows: tuple[Row, ...] = ()
    labels: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)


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


@dataclass(frozen=True)
class Splits:
    task: Task
    train: Examples
    validation: Examples
    test: Examples


def identity(row: Row) -> Row:
    """What repeats of a text have in common."""
    return tuple(" ".join(text.casefold().split()) for text in row)


def select(examples: Examples, indices: Iterable[int]) -> Examples:
    chosen = list(indices)
    return Examples(tuple(examples.rows[i] for i in chosen), tuple(examples.labels[i] for i in chosen))


def digest(splits: Splits) -> str:
    """Equal for two runs exactly when they saw the same rows in the same splits."""
    hasher = sha256()
    for examples in (splits.train, splits.validation, splits.test):
        hasher.update(json.dumps([examples.rows, examples.labels]).encode())
    return hasher.hexdigest()
