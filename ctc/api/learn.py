"""Grow a model, in a folder or in memory, one labelled table at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any, TypedDict, Unpack, overload

from ctc.api.evaluate import Evaluation, judge_examples, score_on
from ctc.api.opening import Opened, opened, task_settings
from ctc.api.reports import LearnReport, with_score
from ctc.api.request import Request
from ctc.api.update import update_in
from ctc.core.overrides import merge
from ctc.data.labels import listed_labels, with_labels
from ctc.data.legibility import notice_illegible
from ctc.data.sources import Parts, check_name, companion, file_stem, new_task, user_splits
from ctc.data.tables.labels import label_key
from ctc.data.tables.opening import Source
from ctc.data.tables.table import AS_FOUND, Reading, text_columns
from ctc.data.task import Examples, Splits
from ctc.errors import CtcError
from ctc.events import Listener, Notice, TaskStarted, warn
from ctc.methods.method import keeps_features
from ctc.model.adding import Added, add_names, add_task, held_out_logits
from ctc.model.inference import answers_alike
from ctc.model.learning import without_task
from ctc.model.model import Model, open_model
from ctc.model.options import no_statistics, sizes
from ctc.model.plan import Plan, require_learnable, resolve
from ctc.spec import Settings
from ctc.state import State, kept_examples, task_names


class _Keywords(TypedDict, total=False):
    name: str | None
    reading: Reading
    validation: Source | None
    test: Source | None
    template: str | None
    replace: bool
    update: bool
    labels: Sequence[str]
    settings: Mapping[str, Any] | None
    on_event: Listener


def new_model(settings: Mapping[str, Any] | None = None, *, on_event: Listener = warn) -> Model:
    """A model in memory, with no task yet. `settings` takes the keys of docs/settings.md, and holds for every task."""
    given = merge(Settings, [settings or {}])
    chosen = task_settings("the model", None, given)
    return replace(open_model(chosen, resolve(chosen), State(), on_event), defaults=given)


@overload
def learn(model: Model, data: Source | None = ..., **keywords: Unpack[_Keywords]) -> tuple[Model, LearnReport]: ...
@overload
def learn(model: str | PathLike[str], data: Source | None = ..., **keywords: Unpack[_Keywords]) -> LearnReport: ...
def learn(
    model: Model | str | PathLike[str],
    data: Source | None = None,
    *,
    name: str | None = None,
    reading: Reading = AS_FOUND,
    validation: Source | None = None,
    test: Source | None = None,
    template: str | None = None,
    replace: bool = False,
    update: bool = False,
    labels: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    on_event: Listener = warn,
) -> LearnReport | tuple[Model, LearnReport]:
    """Add a task to a model, or with `update` add rows and labels to one, and report how well it was learned.

    A folder is changed in place, and made if need be. Given a `Model`, this returns another, and then the report.
    `name` defaults to the file's, or for an update to that of the only task. `labels` are learned from their names,
    with or without data. `settings` takes the keys of docs/settings.md. With `replace`, a task of that name gives way
    to the new one, once that has been learned.
    """
    listed = listed_labels(labels.split(",") if isinstance(labels, str) else map(str, labels))
    if data is None and not listed:
        raise CtcError(
            "There is nothing to learn from. Give a labelled file, or the labels' names with --labels a,b,c."
        )
    if update and replace:
        raise CtcError("--update adds to a task and --replace starts it afresh. Give only one.")
    parts = Parts(data, validation, test)
    request = Request(name, parts, listed, reading, template, replace, settings or {}, on_event, perf_counter())
    if not update:
        _name(request)
    with opened(model if isinstance(model, Model) else Path(model), request.settings, on_event) as target:
        changed, report = (update_in if update else _add_to)(target, request)
    return (changed, report) if isinstance(model, Model) else report


def _name(request: Request) -> str:
    if request.name is not None:
        return check_name(request.name)
    if not isinstance(request.parts.train, str | PathLike):
        raise CtcError("Data that is not a file has no name. Give the task one with name=… or --name.")
    path = Path(request.parts.train)
    return check_name(path.resolve().name if path.is_dir() else file_stem(path))


def _add_to(target: Opened, request: Request) -> tuple[Model, LearnReport]:
    name, state, notify = _name(request), target.state, request.notify
    replaced = [label for each in state.tasks if each.task.name == name for label in each.task.labels]
    if name in task_names(state):
        if not request.replaces:
            raise CtcError(
                f"{target.name} already has a task '{name}'. Pass --update to add to it, --replace, or another --name."
            )
        state = without_task(target.settings, state, name)
    splits = _splits(name, target.settings, request)
    kept = {*map(label_key, splits.task.labels)}
    if lost := [label for label in replaced if label_key(label) not in kept]:
        notify(Notice(f"{name}: the new rows lack these labels, so the task loses them: {', '.join(lost)}.", True))
    before = target.load(_plan(target, splits, len(state.tasks), request), state)
    notify(TaskStarted(name, 0, 1))
    added = add_task(before, splits, notify) if splits.train else Added(add_names(before, splits.task, notify), 0)
    report = _report(added, splits, request)
    after = target.commit(with_score(added.model, report))
    if not all(answers_alike(before, after, earlier) for earlier in range(len(state.tasks))):
        notify(Notice("Earlier tasks share what this one has trained, so their answers may change.", warning=True))
    if 2 * added.cut > len(splits.train) and "pieces" not in after.plan.method.refuses and after.plan.pieces < 4:
        advice = "To read more of each, at some cost in time, learn it again with --replace --pieces 4."
        notify(Notice(f"{name}: most of its texts are too long, and lose their middle. {advice}"))
    return after, report


def _splits(name: str, settings: Settings, request: Request) -> Splits:
    parts, reading, notify = request.parts, request.reading, request.notify
    if parts.train is not None:
        how = (reading, request.template, sizes(settings))
        return user_splits(name, parts, *how, test_size=None, seed=settings.seed, notify=notify, more=request.labels)
    several = bool(reading.multi_label)
    if len(request.labels) < 2 - several:
        raise CtcError("A task needs two or more labels. Give them with commas between: --labels a,b,c.")
    if parts.validation is not None:
        raise CtcError("With no rows to learn from, --validation has no use. To score the task, pass --test.")
    task = new_task(name, tuple(text_columns(reading)) or ("text",), (), request.template, multi_label=several)
    task = with_labels(task, request.labels)
    return Splits(task, Examples(), Examples(), companion(parts.test, "test", task, reading, notify))


def _plan(target: Opened, splits: Splits, index: int, request: Request) -> Plan:
    plan, method = resolve(target.settings, target.checkpoints), target.settings.method
    if request.labels and not keeps_features(plan.method, plan.options):
        raise CtcError(f"{no_statistics(method, plan.method)} --labels needs them, so use the default method.")
    if splits.train and (tokenizer := getattr(plan.checkpoint.tokenizer, "backend_tokenizer", None)):
        notice_illegible(splits.task.name, splits.train.rows, plan.checkpoint.name, tokenizer, request.notify)
    for caveat in plan.caveats:
        request.notify(caveat)
    require_learnable(plan, method, splits.task, index)
    return replace(plan, updatable=True) if request.labels else plan


def _report(added: Added, splits: Splits, request: Request) -> LearnReport:
    model, index, notify = added.model, len(added.model.state.tasks) - 1, request.notify
    held_out: Evaluation | None = None
    if splits.validation:
        logits = held_out_logits(added, splits.validation, notify)
        held_out = judge_examples(model, index, splits.validation, logits, notify)
    return LearnReport(
        task=splits.task.name,
        labels=splits.task.labels,
        train_rows=len(splits.train),
        cut=100 * added.cut / max(len(splits.train), 1),
        max_length=model.state.tasks[index].max_length,
        held_out=held_out,
        test=score_on(model, index, splits.test, notify),
        seconds=perf_counter() - request.started,
        kept_examples=kept_examples(model.state.tasks[index]),
        helped_by=added.lender,
        pieces=model.plan.pieces,
    )
