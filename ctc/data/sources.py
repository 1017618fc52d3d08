"""A user's table, folder of tables or Hub data set, as a task with its splits."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctc.core.seeds import numpy_stream
from ctc.data.hub_data import from_hub
from ctc.data.labels import with_labels, with_present_labels
from ctc.data.splits import Sizes, split, stratified
from ctc.data.tables.data_sets import by_role, load_folder
from ctc.data.tables.folders import files_of, kind_of
from ctc.data.tables.known import known_labels
from ctc.data.tables.label_cells import in_order, label_key
from ctc.data.tables.labelled import Labelled, LabelledTable, read_labelled
from ctc.data.tables.names import SPLIT_NAMES, split_of
from ctc.data.tables.opening import Source
from ctc.data.tables.plausible import all_alike, given_away
from ctc.data.tables.table import Reading
from ctc.data.task import ALL_TASKS, Examples, Splits, Task, identities, joined, select
from ctc.errors import BadInput, arg, call
from ctc.events import Listener, Notice
from ctc.spec import TaskSource

# Of a run's task that brings no test rows.
TEST_SHARE = 0.2
MAX_NAME = 200


@dataclass(frozen=True)
class Parts:
    # None only for a task that is learned from its labels' names.
    train: Labelled | None
    validation: Source | None = None
    test: Source | None = None


def check_name(name: str) -> str:
    if name == ALL_TASKS:
        raise BadInput(f"'{ALL_TASKS}' means every task, so it cannot name one. Give another with {arg('name')}.")
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable():
        raise BadInput(f"A task's name needs 1 to {MAX_NAME} printable characters. Give another with {arg('name')}.")
    return name


def file_stem(path: Path) -> str:
    """The name without its suffix, and without `.gz` after that."""
    return Path(path.name.removesuffix(".gz")).stem


def default_name(source: str) -> str:
    """A file's name without its suffix. `banking/train.csv` is named after its folder."""
    path = Path(source)
    if not path.exists():
        return source
    stem = path.resolve().name if path.is_dir() else file_stem(path)
    return path.resolve().parent.name if stem.lower() == "train" else stem


def find_parts(source: TaskSource, notify: Listener) -> Parts:
    path = Path(source.source)
    found: dict[str, Any]
    if path.is_dir():
        found = _in_folder(path, source.label, notify)
    elif path.exists():
        found = {"train": path}
    else:
        hub_id, _, config = source.source.partition(":")
        found = by_role(source.source, from_hub(hub_id, config or None, notify=notify), source.label, notify)
    if "train" not in found:
        raise BadInput(f"{source.source} has no part called 'train'. Name the training file itself.")
    return Parts(found["train"], source.validation or found.get("validation"), source.test or found.get("test"))


def _in_folder(folder: Path, label: str | None, notify: Listener) -> dict[str, Any]:
    named = {part: path for path in sorted(folder.iterdir()) if (part := split_of(file_stem(path)))}
    kind = kind_of(folder, files_of(folder))
    if kind == "saved data set" or (kind == "data set repository" and "train" not in named):
        return by_role(str(folder), load_folder(folder, saved=kind == "saved data set"), label, notify)
    return named if "train" in named or (named and not any(map(Path.is_dir, folder.iterdir()))) else {"train": folder}


def user_splits(
    name: str,
    parts: Parts,
    reading: Reading,
    template: str | None,
    sizes: Sizes,
    *,
    test_size: int | None,
    seed: int,
    notify: Listener,
    more: Sequence[str] = (),
    force: bool = False,
) -> Splits:
    """The task that the training rows and `more` labels define, and its splits.

    With `test_size`, test rows are held out if need be. Texts that hold their own labels are refused, unless `force`.
    """
    assert parts.train is not None
    table = read_labelled(parts.train, reading, notify)
    require_hidden_labels(table, notify, force=force)
    task = task_of(name, table, template, more)
    validation = companion(parts.validation, "validation", task, reading, notify)
    test = companion(parts.test, "test", task, reading, notify)
    return drawn(task, table, validation, test, sizes, test_size=test_size, seed=seed, notify=notify)


def require_hidden_labels(table: LabelledTable, notify: Listener, *, force: bool) -> None:
    """Raise `BadInput` if the texts give their labels away, or with `force` warn of it."""
    if problem := given_away(table.name, table.rows, table.label_sets):
        if not force:
            raise BadInput(f"{problem} If new texts will hold them too, {call('learn')} takes {arg('force', True)}.")
        notify(Notice(problem, warning=True))


def task_of(name: str, table: LabelledTable, template: str | None, more: Sequence[str]) -> Task:
    """The task that the table's rows and `more` labels define."""
    if problem := all_alike(table.name, table.label_sets):
        raise BadInput(problem)
    task = new_task(name, table.text_columns, in_order(table.labels), template, multi_label=table.multi_label)
    return with_labels(as_typed(replace(task, label_column=table.label_column), table), more)


def as_typed(task: Task, table: LabelledTable) -> Task:
    """The task with the type of the table's labels, and any order that they have."""
    order = table.categories if table.categories and not task.multi_label else task.order
    return replace(task, label_type=table.label_type, categorical=table.categories is not None, order=order)


def drawn(
    task: Task,
    table: LabelledTable,
    validation: Examples,
    test: Examples,
    sizes: Sizes,
    *,
    test_size: int | None = None,
    seed: int,
    notify: Listener,
) -> Splits:
    """The table's rows divided, beside any validation and test rows that came apart from it."""
    pool, stream = as_examples(table, task.labels), numpy_stream(seed, task.name, "test")
    if test_size and test:
        test = select(test, stratified(test.labels, test_size, stream=stream))
    elif test_size:
        held = stratified(pool.labels, min(test_size, max(1, round(len(pool) * TEST_SHARE))), stream=stream)
        test, pool = select(pool, held), select(pool, sorted({*range(len(pool))} - {*held}))
        notify(Notice(f"{task.name}: no test file, so {len(test):,} rows are held out to test on."))
    if not validation:
        return replace(split(task, pool, test, sizes, seed=seed, notify=notify), skipped=len(table.skipped))
    untested = ~np.isin(identities(validation.rows), identities(test.rows))
    validation = select(validation, np.flatnonzero(untested & (np.array(validation.labels) >= 0)))
    rest = split(task, pool, joined(test, validation), replace(sizes, validation_shots=0), seed=seed, notify=notify)
    return replace(rest, validation=validation, test=test, validation_is_spare=False, skipped=len(table.skipped))


def new_task(
    name: str, fields: tuple[str, ...], labels: tuple[str, ...], template: str | None, *, multi_label: bool
) -> Task:
    templates, metric = () if template is None else (template,), "micro_f1" if multi_label else "accuracy"
    return Task(check_name(name), fields, labels, templates, metric=metric, multi_label=multi_label)


def as_examples(table: LabelledTable, labels: Sequence[str]) -> Examples:
    """The table with each label as its place in `labels`, or as -1 if it is not among them."""
    numbers = {label_key(label): number for number, label in enumerate(labels)}
    numbered = {own: tuple(numbers.get(label_key(label), -1) for label in own) for own in {*table.label_sets}}
    sets = tuple(numbered[own] for own in table.label_sets)
    counts = Counter(number for own in sets for number in own)
    rarest = {own: min(own, key=lambda number: (number < 0, counts[number], number), default=0) for own in {*sets}}
    return Examples(table.rows, tuple(rarest[own] for own in sets), sets if table.multi_label else (), table.weights)


def read_for(
    task: Task,
    source: Labelled,
    reading: Reading,
    notify: Listener,
    sheets: Collection[str] = (),
    *,
    force: bool = True,
) -> LabelledTable:
    """Labelled rows for a task that is there, with its renames, merges and drops applied.

    Texts that hold their own labels get a warning. Rows to be learned are refused for that, unless `force`.
    """
    table = read_labelled(source, reading, notify, like=replace(task, labels=known_labels(task)), sheets=sheets)
    require_hidden_labels(table, notify, force=force)
    return with_present_labels(table, task, notify)


def companion(source: Source | None, role: str, task: Task, reading: Reading, notify: Listener) -> Examples:
    """The task's validation or test rows, with a warning of labels that it lacks. Their rows will count as wrong."""
    if source is None:
        return Examples()
    sheets = [each for each, part in SPLIT_NAMES.items() if part == role]
    table = read_for(task, source, replace(reading, sheet=None, weight=None), notify, sheets)
    known = {*map(label_key, task.labels)}
    unseen = in_order(label for label in {*table.labels} if label_key(label) not in known)
    if len(unseen) == len(set(table.labels)):
        raise BadInput(f"{table.name} shares no label with the training rows. Check the file and {arg('label')}.")
    if unseen:
        notify(Notice(f"{table.name} has labels that training lacks: {', '.join(unseen[:10])}.", warning=True))
    return as_examples(table, task.labels)
