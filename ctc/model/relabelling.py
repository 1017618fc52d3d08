"""Rename, merge and drop a task's labels."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ctc.data.labels import relabelling
from ctc.data.structure import has_same_levels
from ctc.data.tables.label_cells import label_key
from ctc.errors import BadInput, arg
from ctc.methods.full.classes import classes_of
from ctc.model.options import method_and_options, task_known
from ctc.model.update_task import require_statistics
from ctc.model.versions import Change, Purge
from ctc.model.views import with_statistics
from ctc.spec import Settings
from ctc.state import LearnedTask, State, find_task, place_of, with_task
from ctc.statistics.algebra import regrouped
from ctc.statistics.record import without_levels
from ctc.store.manifest import Version


def relabelled(
    renames: Mapping[str, str], dropped: Collection[str], version: Version, settings: Settings, state: State
) -> tuple[State, Change]:
    """An edit of the version's task, for `edited`."""
    after, index = relabel_task(settings, state, version.task, renames, dropped), place_of(state, version.task)
    old, new = state.tasks[index], after.tasks[index]
    purge = Purge(old.task.name, partial(without_dropped, settings, old, new))
    return after, Change(replace(version, score=new.score), (purge,) if dropped else ())


def relabel_task(
    settings: Settings, state: State, name: str | None, rename: Mapping[str, str], drop: Collection[str]
) -> State:
    """The state with a task's labels renamed, merged or dropped. Renaming alone changes no probability."""
    index = find_task(state, name)
    learned = state.tasks[index]
    task, sources = relabelling(learned.task, rename, drop)
    if sources != [[place] for place in range(len(learned.task.labels))]:
        statistics = require_statistics(settings, learned, "have labels merged or dropped")
        learned = with_statistics(replace(learned, score=None), regrouped(statistics, sources))
    if learned.statistics and not has_same_levels(learned.task, task, sources):
        learned = replace(learned, statistics=without_levels(learned.statistics))
    after = with_task(state, index, replace(learned, task=task))
    known = task_known(settings, method_and_options(settings)[0])
    old, new = (classes_of([each.task for each in own.tasks], known).rows for own in (state, after))
    if not known and old != new:
        raise BadInput(
            f"Under {settings.method}, tasks with the same labels have the same classes, and renaming those of "
            f"'{task.name}' would change which do. Choose other names, or learn it again with {arg('replace', True)}."
        )
    return after


def without_dropped(settings: Settings, before: LearnedTask, after: LearnedTask, past: State) -> State:
    """An earlier version's state, less the labels that a task had `before` and not `after`, by whatever name.

    Raises `BadInput` if it holds most of their rows under other labels, as it does from before a swap of names.
    """
    name, fates = after.task.name, {label_key(old): now for old, now in after.task.former_labels}
    gone = [each for each in past.tasks[find_task(past, name)].task.labels if fates.get(label_key(each), each) is None]
    past = relabel_task(settings, past, name, {}, gone) if gone else past
    tasks = (before, after, past.tasks[find_task(past, name)])
    then, now, held = (require_statistics(settings, each, "be purged").ledger.hashes for each in tasks)
    if 2 * np.isin(deleted := np.setdiff1d(then, now), held).sum() > len(deleted):
        raise BadInput("The dropped rows are under another label there.")
    return past
