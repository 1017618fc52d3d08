"""`learn` with `update`: more rows, new labels and corrections for a task that is there."""

from collections import Counter
from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import perf_counter

from ctc.api.evaluate import Evaluation, compare, judge_examples, named, score_on
from ctc.api.opening import Opened
from ctc.api.reports import Changes, LearnReport, Rival, with_score
from ctc.api.request import Request
from ctc.core.overrides import flatten
from ctc.data.labels import misspelt, with_labels
from ctc.data.sources import as_examples, companion, file_stem
from ctc.data.splits import update_rows
from ctc.data.tables.labelled import read_labelled
from ctc.data.task import Examples, Task, label_sets, select
from ctc.errors import CtcError
from ctc.events import Listener, Notice, TaskStarted
from ctc.model.damage import require_whole
from ctc.model.inference import given_labels, task_logits
from ctc.model.model import Model
from ctc.model.plan import resolve
from ctc.model.updating import Update, add_labels, require_statistics, update_task
from ctc.spec import MODEL_SETTINGS, RUNTIME_SETTINGS
from ctc.state import State, find_task, task_names

_WITH_EFFECT = (*RUNTIME_SETTINGS, *MODEL_SETTINGS, "backbone", "seed", "shots")
# For each new label, at most this many old ones are named, each of which was given this share of its rows.
_RIVALS, _RIVAL_SHARE = 3, 0.15


def update_in(target: Opened, request: Request) -> tuple[Model, LearnReport]:
    index, notify = _place(target, request), request.notify
    require_whole(target.settings, target.state, "A damaged model cannot learn. ")
    old = target.state.tasks[index].task
    require_statistics(target.settings, target.state.tasks[index], "be updated")
    _check_options(request)
    task, examples, test = _read(old, target, request)
    for label in task.labels[len(old.labels) :]:
        if known := misspelt(label, old.labels):
            merge = f"If so, merge it: ctc relabel MODEL {task.name} --rename '{label}={known}'"
            notify(Notice(f"{task.name}: the new label '{label}' may be a misspelling of '{known}'. {merge}", True))

    before = target.load(resolve(target.settings, target.checkpoints), target.state)
    notify(TaskStarted(task.name, 0, 1))
    update = update_task(before, index, task, examples, notify) if examples else None
    after = update.model if update else add_labels(before, index, task, notify)
    changes = _changes(old, after, index, examples, update, _test_before(before, index, task, test, notify))
    _notice_known(task, changes, len(examples), notify)
    report = LearnReport(
        task=task.name,
        labels=task.labels,
        train_rows=len(examples) - changes.repeated,
        cut=100 * update.cut / len(examples) if update else 0.0,
        max_length=after.state.tasks[index].max_length,
        held_out=_held_out(update, index, examples, notify) if update else None,
        test=score_on(after, index, test, notify),
        seconds=perf_counter() - request.started,
        changes=changes,
        pieces=task.pieces,
    )
    # An update that changes nothing saves nothing.
    return target.commit(after if after.state is before.state else with_score(after, report)), report


def _place(target: Opened, request: Request) -> int:
    """That of the named task, or else of the task that the file is named after, or else of the only one."""
    state: State = target.state
    if not state.tasks:
        raise CtcError(f"{target.name} has no task to update. To add one, leave out --update.")
    data, names = request.parts.train, task_names(state)
    stem = file_stem(Path(data)) if isinstance(data, str | PathLike) else None
    if request.name is None and stem not in names and len(names) > 1:
        raise CtcError(f"{target.name} has several tasks. Pass --name with the one to update: {', '.join(names)}.")
    return find_task(state, stem if request.name is None and stem in names else request.name)


def _check_options(request: Request) -> None:
    if request.template is not None:
        raise CtcError("An update keeps the task's template. Leave out --template, or use --replace with all the rows.")
    if request.parts.validation is not None:
        raise CtcError("An update holds out each of its own rows in turn. Pass --test in place of --validation.")
    if idle := [name for name in flatten(request.settings) if name not in _WITH_EFFECT]:
        request.notify(Notice(f"An update trains no prompt, and ignores: {', '.join(idle)}.", warning=True))


def _read(old: Task, target: Opened, request: Request) -> tuple[Task, Examples, Examples]:
    """The task with its new labels, the rows to learn, and those to test on."""
    parts, reading, notify = request.parts, request.reading, request.notify
    task, pool = with_labels(old, request.labels), Examples()
    if parts.train is not None:
        table = read_labelled(parts.train, reading, notify, like=task)
        task = replace(with_labels(task, table.labels), label_column=task.label_column or table.label_column)
        pool = as_examples(table, task.labels)
    test = companion(parts.test, "test", task, reading, notify)
    settings = target.settings
    return task, update_rows(task, pool, test, settings.shots or 0, seed=settings.seed, notify=notify), test


def _test_before(model: Model, index: int, task: Task, test: Examples, notify: Listener) -> Evaluation | None:
    """The old head's score, with the test rows under the labels that the task has now."""
    if not test:
        return None
    learned = model.state.tasks[index]
    truth, logits = named(task, label_sets(test)), task_logits(model, index, test.rows, notify)
    return compare(learned.task, test.rows, truth, named(task, given_labels(model, index, logits)))


def _held_out(update: Update, index: int, examples: Examples, notify: Listener) -> Evaluation | None:
    scored = update.absorbed.scored
    rows = select(examples, update.texts.first[scored].tolist())
    return judge_examples(update.model, index, rows, update.absorbed.unseen[-1, scored], notify) if rows else None


def _changes(
    old: Task, model: Model, index: int, examples: Examples, update: Update | None, test_before: Evaluation | None
) -> Changes:
    labels, scorer = model.state.tasks[index].task.labels, model.scorer(index)
    assert scorer
    moved = (update.texts.members - update.texts.former)[update.texts.news].T.tolist() if update else [[]] * len(labels)
    changed = [number for number, signs in enumerate(moved) if any(signs) or number >= len(old.labels)]
    return Changes(
        added_labels=labels[len(old.labels) :],
        new_rows={labels[number]: int(sum(moved[number])) for number in changed},
        total_rows={labels[number]: int(scorer.statistics.counts[number]) for number in changed},
        repeated=len(examples) - int(update.texts.news.sum()) if update else 0,
        corrected=int((update.texts.news & update.texts.known).sum()) if update else 0,
        # Under several labels a text, a new one takes nothing from the others.
        rivals=_rivals(labels, len(old.labels), examples, update) if update and not old.multi_label else (),
        test_before=test_before,
    )


def _rivals(labels: tuple[str, ...], known: int, examples: Examples, update: Update) -> tuple[Rival, ...]:
    given = {number: Counter[int]() for number in range(known, len(labels))}
    for label, old in zip(examples.labels, update.before.argmax(dim=1).tolist(), strict=True):
        if label in given:
            given[label][old] += 1
    return tuple(
        Rival(labels[number], labels[old], 100 * count / own.total())
        for number, own in given.items()
        for old, count in own.most_common(_RIVALS)
        if count >= _RIVAL_SHARE * own.total()
    )


def _notice_known(task: Task, changes: Changes, rows: int, notify: Listener) -> None:
    if rows and changes.repeated == rows:
        notify(Notice(f"{task.name} has already learned these rows, so they are not counted again.", warning=True))
    elif changes.repeated:
        notify(Notice(f"{task.name}: {changes.repeated:,} rows are repeats or already learned, and count only once."))
    if changes.corrected:
        notify(Notice(f"{task.name}: {changes.corrected:,} texts were learned under other labels, and are corrected."))
