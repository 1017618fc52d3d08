"""`learn` with `replace`: a task learned afresh, as it was set up, and judged by the one that it replaces."""

import re
from dataclasses import replace
from time import perf_counter

import numpy as np

from ctc.api.growing import Opened
from ctc.api.new_task import checked, learned, names_only, task_name
from ctc.api.reports import Proposal, Verdict, with_score
from ctc.api.request import Request
from ctc.api.verdict import is_suspect, quoted, tested, verdict_by_answers, verdict_on, with_fall, with_harm
from ctc.core.seeds import numpy_stream
from ctc.core.units import rows
from ctc.data import rules
from ctc.data.labels import remembering, with_labels
from ctc.data.shards import shard_size
from ctc.data.sources import as_examples, companion, drawn, read_for, task_of
from ctc.data.splits import stratified
from ctc.data.structure import with_structure
from ctc.data.tables.label_cells import label_key
from ctc.data.tables.labelled import LabelledTable
from ctc.data.tables.table import text_columns
from ctc.data.task import Examples, Splits, Task, identities, joined, select
from ctc.errors import arg, call
from ctc.events import ignore
from ctc.model.model import Model
from ctc.model.options import sizes
from ctc.model.plan import Plan, resolve
from ctc.model.train_task import without_task
from ctc.model.update_task import news_for
from ctc.state import LearnedTask, damaged, place_of
from ctc.statistics.record import Statistics
from ctc.statistics.token_ridge import MOST_CLASSES
from ctc.statistics.vetting.harm import MOST_ROWS


def replace_in(target: Opened, request: Request) -> Proposal:
    name, notify = task_name(request), request.notify
    index, others = place_of(target.state, name), without_task(target.settings, target.state, name)
    old = target.state.tasks[index]
    plan = _as_before(resolve(target.settings, target.checkpoints), old, request)
    splits, table, test = _read(old.task, plan, target, request)
    before = target.load(checked(plan, target, splits, len(others.tasks), request), others)
    proposal = learned(before, splits, request)

    both, verdict, earlier = with_labels(old.task, splits.task.labels), Verdict("usual"), None
    if not damaged(target.state) and len(old.task.fields) == len(splits.task.fields):
        former = replace(before, state=target.state)
        if table and splits.task.multi_label == old.task.multi_label:
            verdict = _verdict(former, index, both, table, request)
        (earlier,) = tested([former], index, both, test, ignore)
    (later,) = tested([proposal.model], len(others.tasks), _spelt_as(both, splits.task), test, notify)
    verdict = with_fall(
        _with_losses(verdict, old.task, old.statistics, splits), earlier, later, both.labels[len(old.task.labels) :]
    )
    report = replace(
        proposal.report,
        test=later.evaluation if later else None,
        test_before=earlier.evaluation if earlier else None,
        seconds=perf_counter() - request.started,
        verdict=verdict,
    )
    return replace(proposal, model=with_score(proposal.model, report), report=report)


def _as_before(plan: Plan, old: LearnedTask, request: Request) -> Plan:
    """The plan with the old task's settings, but for those that this request gives."""
    kept = {"max_length": old.max_length, "pieces": old.task.pieces}
    if old.statistics:
        had_tokens = old.statistics.tokens is not None or old.statistics.classes > MOST_CLASSES
        kept |= {"updatable": True, "token_weights": had_tokens}
    return replace(plan, **{name: value for name, value in kept.items() if name not in request.settings})  # type: ignore[arg-type]


def _read(old: Task, plan: Plan, target: Opened, request: Request) -> tuple[Splits, LabelledTable | None, Examples]:
    """The new task's splits, the table that they are from, and the test rows under the labels of both tasks."""
    parts, reading, notify, table = request.parts, request.reading, request.notify, None
    fields, several = tuple(text_columns(reading)) or old.fields, old.multi_label
    like = replace(with_labels(old, request.labels), fields=fields, templates=(), label_words=())
    like = replace(like, multi_label=several if reading.multi_label is None else reading.multi_label)
    if parts.train is None:
        task = names_only(replace(like, labels=()), request).task
    else:
        table = read_for(like, parts.train, reading, notify, force=request.force)
        task = remembering(task_of(old.name, table, None, request.labels), like.former_labels)
    task = _as_set_up(task, old, request)
    own = _templates_for(old, task.fields) if plan.task_known else ()
    task = replace(task, templates=own if request.template is None else (request.template,))
    both = replace(task, labels=with_labels(old, task.labels).labels)
    test = companion(parts.test, "test", both, reading, notify)
    if not table:
        return Splits(task, Examples(), Examples(), Examples()), table, test
    validation = companion(parts.validation, "validation", task, reading, notify)
    splits = drawn(task, table, validation, test, sizes(target.settings), seed=target.settings.seed, notify=notify)
    return replace(splits, test=Examples()), table, test


def _as_set_up(new: Task, old: Task, request: Request) -> Task:
    """With the old task's order, levels and defaults, as far as they bear on the new one."""
    if new.multi_label == old.multi_label:
        defaults = rules.renamed(old.defaults, {label: label for label in new.labels})
        new = replace(new, order=new.order or old.order, levels=old.levels, defaults=defaults)
    return with_structure(new, request.order, request.levels)


def _templates_for(old: Task, fields: tuple[str, ...]) -> tuple[str, ...]:
    """The old task's templates, for columns that may have other names. A benchmark's are for its labels alone."""
    if old.label_words or len(fields) != len(old.fields):
        return ()
    renamed = fields if {*fields} != {*old.fields} else old.fields
    names = {f"{{{then}}}": f"{{{now}}}" for then, now in zip(old.fields, renamed, strict=True)}
    slots = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    return tuple(slots.sub(lambda slot: names[slot[0]], template) for template in old.templates)


def _spelt_as(both: Task, new: Task) -> Task:
    spelling = {label_key(label): label for label in new.labels}
    return replace(both, labels=tuple(spelling.get(label_key(label), label) for label in both.labels))


def _verdict(former: Model, index: int, both: Task, table: LabelledTable, request: Request) -> Verdict:
    examples = as_examples(table, both.labels)
    size = min(MOST_ROWS, shard_size(examples.rows, len(both.labels)))
    sample = select(examples, stratified(examples.labels, size, stream=numpy_stream(0, both.name, "verdict")))
    if not former.state.tasks[index].statistics:
        return verdict_by_answers(former, index, both, sample, request.notify)
    news = news_for(former, index, both, sample, request.notify)
    return verdict_on(former, index, both, news, suspect=is_suspect(table, both, request))[0]


def _with_losses(verdict: Verdict, old: Task, known: Statistics | None, splits: Splits) -> Verdict:
    kept = {*map(label_key, splits.task.labels)}
    advice = f"To add to the task, use {arg('update', True)}."
    if lost := [label for label in old.labels if label_key(label) not in kept]:
        verdict = with_harm(verdict, f"The task would lose {quoted(lost)}. {advice} {call('relabel')} drops labels.")
    taken = len(np.unique(identities(joined(splits.train, splits.validation).rows)))
    if known and 2 * taken < known.rows:
        verdict = with_harm(verdict, f"The task has {rows(known.rows)}, and would keep only these {taken:,}. {advice}")
    return verdict
