"""`learn` with `update`: more rows, new labels and corrections for a task that is there."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import perf_counter

import numpy as np
from numpy import ndarray

from ctc.api.evaluation import held_out_score
from ctc.api.growing import Opened
from ctc.api.moving import Move, find_label, move_in, verdict_on_move, with_move
from ctc.api.new_task import check_legibility, chooses_pieces
from ctc.api.reports import Changes, LearnReport, Proposal, Rival, Verdict, with_score
from ctc.api.request import Request
from ctc.api.verdict import is_suspect, tested, unheeded, verdict_on, with_emptied, with_fall
from ctc.core.overrides import flatten
from ctc.core.units import rows
from ctc.data.labels import relabel_hint, with_labels
from ctc.data.sources import as_examples, as_typed, companion, file_stem, read_for
from ctc.data.splits import update_rows
from ctc.data.structure import unordered, with_structure
from ctc.data.tables.labelled import LabelledTable
from ctc.data.tables.spelling import MOST_LABELS, misspelt
from ctc.data.task import Examples, Task, select
from ctc.errors import BadInput, arg
from ctc.events import Listener, Notice, TaskStarted
from ctc.model.damage import require_whole
from ctc.model.effort import may_prompt
from ctc.model.inference import given_labels
from ctc.model.lengths import enough_pieces
from ctc.model.model import Model, answerer_in
from ctc.model.plan import resolve
from ctc.model.retraining import FEWEST_NEW_ROWS, Retrained, obstacle, retrain
from ctc.model.sharding import HeldOut, Tally, tally_of, together, with_rest
from ctc.model.update_task import News, news_for, require_statistics, update_task
from ctc.spec import LASTING_SETTINGS, MODEL_SETTINGS, RUNTIME_SETTINGS
from ctc.state import State, find_task, task_names, with_task
from ctc.statistics.arrays import Counts, Members
from ctc.statistics.learning import Learning
from ctc.statistics.vetting.harm import Vetted
from ctc.statistics.vetting.picking import Picking, picking_of

_TRAINING = ("head", "loss", "epochs", "batch_size", "rate", "head_rate", "decay", "warm_up", "dropout")
_WITH_EFFECT = (
    *RUNTIME_SETTINGS,
    *MODEL_SETTINGS,
    *LASTING_SETTINGS,
    *_TRAINING,
    "backbone",
    "effort",
    "seed",
    "shots",
)
# For each new label, at most this many old ones are named, each of which was given this share of its rows.
_RIVALS, _RIVAL_SHARE = 3, 0.15


def update_in(target: Opened, request: Request) -> Proposal:
    index, notify, state = _place(target, request), request.notify, target.state
    require_whole(target.settings, state, "A damaged model cannot learn. ")
    learned, old = state.tasks[index], state.tasks[index].task
    known = require_statistics(target.settings, learned, "be updated")
    _check_options(request)
    source = None if request.moved_from is None else find_label(old, request.moved_from)
    task, table, examples, test = _read(old, target, request)
    _notice_misspelt(old, task, notify)

    plan = resolve(target.settings, target.checkpoints)
    check_legibility(plan, task, examples, notify)
    if examples and not known.rows and old.pieces == 1 and chooses_pieces(target, plan):
        task = replace(task, pieces=enough_pieces(plan, old, examples.rows, learned.max_length))
        state = with_task(state, index, replace(learned, task=replace(old, pieces=task.pieces)))
    before = target.load(plan, state)
    notify(TaskStarted(task.name, 0, 1))
    news = news_for(before, index, task, examples, notify)
    move = None if source is None else move_in(old, source, news, examples)
    verdict, vetted = verdict_on(before, index, task, news, suspect=bool(table and is_suspect(table, old, request)))
    verdict = verdict_on_move(move, news, vetted) if move else verdict
    picking = _picking(before, index, news, vetted, verdict, move)
    after, learning = update_task(before, index, news, notify, picking)
    if retrained := _retrained(after, index, news, learning, request):
        after, learning = retrained.model, retrained.learning
    after, moved = with_move(after, index, move, notify) if move else (after, {})
    tally, held_out = tally_of(news.rows.texts, news.cut), _held_out(news, learning, picking)
    if news.rest:
        after, more, last = with_rest(after, index, news.rest, notify, fair=not picking.picked.any())
        tally, held_out = together(tally, more), max(last, held_out, key=lambda each: len(each.examples))
    statistics = after.state.tasks[index].statistics
    assert statistics

    earlier, later = tested([before, after], index, task, test, notify)
    if picking.picked.any() and verdict.kind == "usual" and not move:
        verdict = replace(verdict, kind="corrections")
    verdict = with_emptied(verdict, news, statistics.counts)
    changes = replace(
        _changes(old, news, len(examples), statistics.counts, tally, vetted),
        test_before=earlier.evaluation if earlier else None,
        picked=0 if move else int(picking.picked.sum()),
        unheeded=() if verdict.harms else unheeded(after, index, news.rows[picking.corrections]),
        moved_from=old.labels[move.source] if move else None,
        moved=moved,
        prompt=retrained.trial if retrained else None,
    )
    given = given_labels(after, index, held_out.logits)
    report = LearnReport(
        task=task.name,
        labels=task.labels,
        train_rows=tally.texts,
        cut=100 * tally.cut / max(tally.texts, 1),
        max_length=learned.max_length,
        held_out=held_out_score(task, held_out.examples, given, notify) if given else None,
        test=later.evaluation if later else None,
        seconds=perf_counter() - request.started,
        answered_by=answerer_in(after, index),
        changes=changes,
        pieces=task.pieces,
        skipped=len(table.skipped) if table else 0,
        verdict=with_fall(verdict, earlier, later, changes.added_labels),
        test_before=changes.test_before,
    )
    # An update that changes nothing saves nothing.
    kept = after if after.state is before.state else with_score(after, report)
    return Proposal(kept, report, tuple(_notices(task.name, changes, len(examples), bool(verdict.harms))))


def _place(target: Opened, request: Request) -> int:
    """The index of the named task, or else of the task that the file is named after, or else of the only one."""
    state: State = target.state
    if not state.tasks:
        raise BadInput(f"{target.name} has no task to update. To add one, leave out {arg('update', True)}.")
    data, names = request.parts.train, task_names(state)
    stem = file_stem(Path(data)) if isinstance(data, str | PathLike) else None
    if request.name is None and stem not in names and len(names) > 1:
        raise BadInput(f"{target.name} has several tasks. Say which to update with {arg('name')}: {', '.join(names)}.")
    return find_task(state, stem if request.name is None and stem in names else request.name)


def _check_options(request: Request) -> None:
    if request.template is not None:
        raise BadInput(f"An update keeps the task's template. To change it, give all rows with {arg('replace', True)}.")
    if request.parts.validation is not None:
        raise BadInput(f"An update is cross-validated on its own rows. Pass {arg('test')}, not {arg('validation')}.")
    if idle := [name for name in flatten(request.settings) if name not in _WITH_EFFECT]:
        request.notify(Notice(f"An update ignores: {', '.join(idle)}.", warning=True))


def _retrained(model: Model, index: int, news: News, learning: Learning, request: Request) -> Retrained | None:
    """None if the update can train no prompt. It says why if the user has asked for one, or might well expect one."""
    reason = obstacle(model, index, news, learning.scored)
    if reason is None:
        return retrain(model, index, news, learning, request.notify)
    asked = request.settings.get("effort") == "best" or any(name in _TRAINING for name in request.settings)
    if asked or (may_prompt(model.plan, news.statistics.classes) and learning.scored.sum() >= FEWEST_NEW_ROWS):
        request.notify(Notice(f"{news.task.name}: this update trains no prompt, as {reason}.", warning=asked))
    return None


def _read(old: Task, target: Opened, request: Request) -> tuple[Task, LabelledTable | None, Examples, Examples]:
    """The task with its new labels, the table, the rows to learn, and those to test on."""
    parts, reading, notify = request.parts, request.reading, request.notify
    task, table, pool = with_labels(old, request.labels), None, Examples()
    if parts.train is not None:
        table = read_for(task, parts.train, reading, notify, force=request.force)
        task = replace(with_labels(task, table.labels), label_column=task.label_column or table.label_column)
        pool = as_examples(table, task.labels)
        if not task.label_type and not old.label_column:
            task = as_typed(task, table)
        # A week's Categorical may list only that week's labels.
        task = replace(task, order=table.categories) if table.categories and unordered(task) else task
    task = with_structure(task, request.order, request.levels)
    test, settings = companion(parts.test, "test", task, reading, notify), target.settings
    return task, table, update_rows(task, pool, test, settings.shots or 0, seed=settings.seed, notify=notify), test


def _notice_misspelt(old: Task, task: Task, notify: Listener) -> None:
    for label in task.labels[len(old.labels) :] if len(task.labels) <= MOST_LABELS else ():
        if known := misspelt(label, old.labels):
            doubt = f"{task.name}: the new label '{label}' may be a misspelling of '{known}'."
            notify(Notice(f"{doubt} If so, merge them: {relabel_hint(task, label, known)}", warning=True))


def _picking(
    model: Model, index: int, news: News, vetted: Vetted | None, verdict: Verdict, move: Move | None
) -> Picking:
    texts, known, scorer = news.rows.texts, model.state.tasks[index].statistics, model.scorer(index)
    if move or not (vetted and known and scorer):
        return Picking(np.ones_like(texts.known), texts.known, news.statistics.surprise)
    return picking_of(known, scorer, texts, vetted.logits, harmful=bool(verdict.harms))


def _held_out(news: News, learning: Learning, picking: Picking) -> HeldOut:
    scored = learning.scored & ~picking.corrections
    logits = learning.held_out[learning.statistics.answering][scored]
    return HeldOut(select(news.examples, news.rows.texts.first[scored]), logits)


def _changes(old: Task, news: News, given: int, counts: Counts, tally: Tally, vetted: Vetted | None) -> Changes:
    texts, labels, gained = news.rows.texts, news.task.labels, counts - news.statistics.counts
    touched = tally.touched | (np.abs(gained[: len(labels)]) >= 0.5)
    changed = [number for number in range(len(labels)) if touched[number] or number >= len(old.labels)]
    return Changes(
        added_labels=labels[len(old.labels) :],
        new_rows={labels[number]: round(float(gained[number])) for number in changed},
        total_rows={labels[number]: round(float(counts[number])) for number in changed},
        repeated=given - tally.texts,
        corrected=tally.corrected,
        # Under several labels a text, a new one takes nothing from the others.
        rivals=_rivals(labels, texts.members, vetted.logits) if vetted and not old.multi_label else (),
        test_before=None,
        unchecked=tally.unchecked,
    )


def _rivals(labels: tuple[str, ...], members: Members, before: ndarray) -> tuple[Rival, ...]:
    given = {number: Counter[int]() for number in range(before.shape[1], len(labels))}
    for label, old in zip(members.argmax(axis=1).tolist(), before.argmax(axis=1).tolist(), strict=True):
        if label in given:
            given[label][old] += 1
    return tuple(
        Rival(labels[number], labels[old], 100 * count / own.total())
        for number, own in given.items()
        for old, count in own.most_common(_RIVALS)
        if count >= _RIVAL_SHARE * own.total()
    )


def _notices(name: str, changes: Changes, given: int, harmful: bool) -> Iterator[Notice]:
    if given and changes.repeated == given:
        yield Notice(f"{name} has already learned these rows, so they are not counted again.", warning=True)
    elif changes.repeated:
        yield Notice(f"{name}: {changes.repeated:,} rows are repeats or already learned, and count only once.")
    if changes.corrected:
        yield Notice(f"{name}: corrected {rows(changes.corrected)} that it had learned under other labels.")
    if changes.picked:
        why = "were learned by force" if harmful else "seem to have been picked for being wrong"
        yield Notice(f"{name}: these rows {why}. So they teach, but neither calibrate nor give a score.")
    for label, count in changes.moved.items():
        yield Notice(f"{name}: about {rows(count)} that it had under '{changes.moved_from}' moved to '{label}'.")
    if changes.unheeded:
        kept = f"{name} still gives another answer for {rows(len(changes.unheeded))} that you corrected"
        advice = "Its other rows outweigh them. Add a few more like each, or correct the rows that disagree."
        yield Notice(f"{kept}, such as: {changes.unheeded[0]}. {advice}", warning=True)
    if changes.unchecked:
        yield Notice(
            f"{name} cannot recognise all its old rows, as it was pushed without its ledger or made by an earlier ctc. "
            f"It took {rows(changes.unchecked)} for new without a check. Any that it already had now count twice, "
            f"until you learn it again with {arg('replace', True)}.",
            warning=True,
        )
