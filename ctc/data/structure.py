"""Labels that have an order, as low, mid and high do, or levels, as billing:refund does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Int

from ctc.core.escaping import shorten
from ctc.data.tables.label_cells import label_key
from ctc.data.task import Task
from ctc.errors import BadInput, arg, call


def with_structure(task: Task, order: Sequence[str] = (), levels: str | None = None) -> Task:
    """The task with this order and this mark between levels, or else its own. Raises `BadInput` if they do not fit."""
    task = replace(task, order=tuple(order) or task.order, levels=task.levels if levels is None else levels)
    if task.multi_label and (task.order or task.levels):
        given = arg("ordered" if task.order else "levels")
        raise BadInput(f"{given} is for a task with one label a text, and '{task.name}' has several. Leave it out.")
    if task.order and task.levels:
        raise BadInput(f"'{task.name}' cannot have both {arg('ordered')} and {arg('levels')}. Give one.")
    if len({*map(label_key, task.order)}) < len(task.order):
        raise BadInput(f"{arg('ordered')} names a label twice. Give each once, from the lowest to the highest.")
    if missing := unordered(task):
        order_so_far = shorten(", ".join(task.order), 200)
        raise BadInput(
            f"The order of '{task.name}' ({order_so_far}) has no place for the label '{missing[0]}'. Correct that "
            f"label, or give {call('learn')} all of them, from the lowest to the highest, in {arg('ordered')}."
        )
    if levels and not len(ancestors(task)):
        raise BadInput(f"No label of '{task.name}' has {levels!r} between two levels. Check {arg('levels')}.")
    return task


def unordered(task: Task) -> list[str]:
    """The labels that the task's order leaves out, if it has one."""
    keys = {*map(label_key, task.order)}
    return [label for label in task.labels if keys and label_key(label) not in keys]


def ranks(task: Task, labels: Sequence[str]) -> Int[np.ndarray, " labels"]:
    """Each label's place in the task's order, or -1 if it has none."""
    places = {label_key(label): place for place, label in enumerate(task.order)}
    return np.array([places.get(label_key(label), -1) for label in labels], np.int64)


def path_of(task: Task, label: str) -> tuple[str, ...]:
    """The label's ancestors from the top, and then itself: `billing`, `billing:refund`."""
    parts = label.split(task.levels) if task.levels else [label]
    ends = (end for end in range(1, len(parts)) if parts[end - 1].strip() and "".join(parts[end:]).strip())
    return (*(task.levels.join(parts[:end]).strip() for end in ends), label)


def at_level(task: Task, label: str, level: int) -> str:
    """From 0 at the top. A label with fewer levels stands for itself below them."""
    return path_of(task, label)[: level + 1][-1]


def depth_of(task: Task) -> int:
    return max(len(path_of(task, label)) for label in task.labels)


def ancestors(task: Task) -> Int[np.ndarray, "upper classes"]:
    """At each level above the deepest, a number for each label's ancestor."""
    keys = ([label_key(at_level(task, label, level)) for label in task.labels] for level in range(depth_of(task) - 1))
    numbered = ([*map({key: place for place, key in [*enumerate(own)][::-1]}.get, own)] for own in keys)
    return np.array([*numbered], np.int64).reshape(-1, len(task.labels))


def has_same_levels(old: Task, new: Task, sources: Sequence[Sequence[int]]) -> bool:
    """Whether the labels that are left share an ancestor just where they did."""
    then = ancestors(old)[:, [place for own in sources for place in own]]
    now = ancestors(new).repeat([*map(len, sources)], axis=1)
    if then.shape != now.shape:
        return False
    return all(len({*zip(a, b, strict=True)}) == len({*a}) == len({*b}) for a, b in zip(then, now, strict=True))
