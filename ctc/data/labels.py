"""A task's labels as they change: new ones, and those renamed, merged or dropped."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctc.core.units import rows
from ctc.data import rules
from ctc.data.held import picked, where
from ctc.data.tables.label_cells import in_order, label_key
from ctc.data.tables.labelled import LabelledTable, Skipped
from ctc.data.tables.names import words_of
from ctc.data.tables.plausible import MAX_CLASSES
from ctc.data.task import Task
from ctc.errors import BadInput, arg, call, either, shell_word, unknown
from ctc.events import Listener, Notice


def listed_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """The labels that a user has typed, each once, in its first spelling."""
    spellings = {label_key(label): label.strip() for label in reversed(dict.fromkeys(labels)) if label.strip()}
    return in_order(spellings.values())


def with_labels(task: Task, labels: Iterable[str]) -> Task:
    """The task with those of the labels that it lacks, after its own. A former label among them is one again."""
    known = {*map(label_key, task.labels)}
    added = tuple(label for label in listed_labels(labels) if label_key(label) not in known)
    if len(task.labels + added) > MAX_CLASSES:
        raise BadInput(f"'{task.name}' would have over {MAX_CLASSES:,} classes. Check {arg('label')}, or merge some.")
    words = task.label_words and task.label_words + tuple(" ".join(words_of(label)) for label in added)
    return remembering(replace(task, labels=task.labels + added, label_words=words), task.former_labels)


def relabelling(task: Task, rename: Mapping[str, str], drop: Collection[str]) -> tuple[Task, list[list[int]]]:
    """The task with its new labels, and for each of them the old ones that it is made of.

    All changes apply at once, so two labels can swap. A label that is merged into keeps its place and spelling.
    """
    places = {label_key(label): place for place, label in enumerate(task.labels)}

    def place_of(label: str) -> int:
        if label_key(label) not in places:
            raise unknown(f"label of '{task.name}'", label, task.labels)
        return places[label_key(label)]

    renamed, dropped = {place_of(old): new.strip() for old, new in rename.items()}, {*map(place_of, drop)}
    if not all(renamed.values()):
        raise BadInput(f"A label cannot be renamed to nothing. To remove it, use {arg('drop')}.")
    if len(renamed) < len(rename) or dropped & renamed.keys():
        raise BadInput("A label is changed twice. Rename it once, or drop it.")
    names = {place: renamed.get(place, label) for place, label in enumerate(task.labels) if place not in dropped}
    groups: dict[str, list[int]] = {}
    for place in sorted(names, key=renamed.__contains__):
        groups.setdefault(label_key(names[place]), []).append(place)
    sources = sorted(groups.values())
    if len(sources) < 2 - task.multi_label:
        raise BadInput(f"That would leave '{task.name}' with too few labels. To remove it, use {call('forget')}.")
    words: Sequence[str] = task.label_words and [task.label_words[first] for first, *_ in sources]
    now = {task.labels[place]: names[own[0]] for own in sources for place in own}
    former = [(old, now.get(label) if label else None) for old, label in task.former_labels]
    changed = replace(task, labels=tuple(names[first] for first, *_ in sources), label_words=tuple(words))
    changed = replace(changed, order=_reordered(task, changed, sources), defaults=rules.renamed(task.defaults, now))
    return remembering(changed, [*former, *((label, now.get(label)) for label in task.labels)]), sources


def _reordered(old: Task, new: Task, sources: Sequence[Sequence[int]]) -> tuple[str, ...]:
    """Each label stands where its first source did. Names that are still waiting for rows stay too."""
    heirs = {label_key(old.labels[own[0]]): label for own, label in zip(sources, new.labels, strict=True)}
    taken = {*map(label_key, (*old.labels, *new.labels))}
    return tuple(heirs.get(key, e) for e in old.order if (key := label_key(e)) in heirs or key not in taken)


def remembering(task: Task, former: Iterable[tuple[str, str | None]]) -> Task:
    """The task with these former labels. A name that is in use means what it does now."""
    in_use = {*map(label_key, task.labels)}
    return replace(task, former_labels=tuple(each for each in former if label_key(each[0]) not in in_use))


def with_present_labels(table: LabelledTable, task: Task, notify: Listener) -> LabelledTable:
    """The table with the task's renames, merges and drops applied. A row that had only dropped labels is left out."""
    former, counts = {label_key(old): now for old, now in task.former_labels}, Counter(table.labels)
    changed = {label: former[label_key(label)] for label in counts if label_key(label) in former}
    if not changed:
        return table
    for old, now in changed.items():
        fate = f"is now '{now}', and is read so" if now else "was dropped, and is left out"
        undo = f"To have it as a label again, update with {labels_hint([old])}"
        notify(Notice(f"{table.name}: '{old}' {fate} in {rows(counts[old])}. {undo}", warning=not now))
    present = {own: tuple(dict.fromkeys(filter(None, (changed.get(e, e) for e in own)))) for own in {*table.label_sets}}
    sets = [present[own] for own in table.label_sets]
    kept = [bool(now or not old) for now, old in zip(sets, table.label_sets, strict=True)]
    if not any(kept):
        raise BadInput(f"Every row of {table.name} has a label that '{task.name}' has dropped. {undo}")
    gone = (Skipped(table.lines[row], "a dropped label") for row, stays in enumerate(kept) if not stays)
    columns = {"lines": table.lines, "places": table.places, "rows": table.rows, "label_sets": sets}
    columns |= {"other_cells": table.other_cells, "weights": table.weights}
    left: dict[str, Any] = {name: picked(column, where(kept)) for name, column in columns.items() if column}
    return replace(table, skipped=(*table.skipped, *gone), **left)


def relabel_hint(task: Task, old: str, new: str | None) -> str:
    """A hint with the whole call that renames a label or, with no `new` name, drops it."""
    name, python, command = ("rename", {old: new}, f"{old}={new}") if new else ("drop", [old], old)
    change = either(arg(name, python), arg(name, command))
    return either(f"ctc.relabel(model, {task.name!r}, {change})", f"ctc relabel MODEL {shell_word(task.name)} {change}")


def labels_hint(labels: Sequence[str]) -> str:
    """A hint to pass these labels, which the command takes as one line of CSV."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(labels)
    return either(arg("labels", [*labels]), arg("labels", line.getvalue()))
