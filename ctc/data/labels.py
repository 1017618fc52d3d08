"""A task's labels as they change: new ones, misspelt ones, and those renamed, merged or dropped."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from ctc.data.tables.labelled import MAX_CLASSES
from ctc.data.tables.labels import in_order, label_key
from ctc.data.tables.names import words_of
from ctc.data.task import Task
from ctc.errors import CtcError, unknown


def listed_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """The labels that a user has typed, each once, in its first spelling."""
    spellings = {label_key(label): label.strip() for label in reversed([*labels]) if label.strip()}
    return in_order(spellings.values())


def with_labels(task: Task, labels: Iterable[str]) -> Task:
    """The task with those of the labels that it lacks, after its own."""
    known = {*map(label_key, task.labels)}
    added = tuple(label for label in listed_labels(labels) if label_key(label) not in known)
    if len(task.labels + added) > MAX_CLASSES:
        raise CtcError(f"'{task.name}' would have over {MAX_CLASSES:,} classes. Check --label, or merge some.")
    words = task.label_words and task.label_words + tuple(" ".join(words_of(label)) for label in added)
    return replace(task, labels=task.labels + added, label_words=words)


def misspelt(label: str, known: Iterable[str]) -> str | None:
    """The known label that this one most likely stands for, if they differ by little, and not in their numbers."""

    def letters(name: str) -> str:
        return "".join(filter(str.isalnum, label_key(name)))

    def slips(other: str) -> int:
        if sorted(own) == sorted(letters(other)):
            return sum(map(str.__ne__, own, letters(other))) // 2
        edits = SequenceMatcher(None, own, letters(other)).get_opcodes()
        return sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")

    own, digits = letters(label), [*filter(str.isdigit, label)]
    alike = (
        each for each in known if [*filter(str.isdigit, each)] == digits and abs(len(letters(each)) - len(own)) < 3
    )
    nearest = min(alike, key=slips, default=None)
    return nearest if nearest and own and slips(nearest) <= min(2, len(own) // 3) else None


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
        raise CtcError("A label cannot be renamed to nothing. To remove it, use --drop.")
    if len(renamed) < len(rename) or dropped & renamed.keys():
        raise CtcError("A label is changed twice. Rename it once, or drop it.")
    names = {place: renamed.get(place, label) for place, label in enumerate(task.labels) if place not in dropped}
    groups: dict[str, list[int]] = {}
    for place in sorted(names, key=renamed.__contains__):
        groups.setdefault(label_key(names[place]), []).append(place)
    sources = sorted(groups.values())
    if len(sources) < 2 - task.multi_label:
        raise CtcError(f"That would leave '{task.name}' with nothing to choose from. To remove it, use ctc forget.")
    words: Sequence[str] = task.label_words and [task.label_words[first] for first, *_ in sources]
    return replace(task, labels=tuple(names[first] for first, *_ in sources), label_words=tuple(words)), sources
