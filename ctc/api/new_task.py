"""`learn` with a task that the model does not have yet."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import perf_counter

import numpy as np

from ctc.api.evaluation import held_out_score
from ctc.api.growing import Opened
from ctc.api.reports import LearnReport, Proposal, with_score
from ctc.api.request import Request
from ctc.api.verdict import tested
from ctc.core.units import rows
from ctc.data.labels import labels_hint, with_labels
from ctc.data.legibility import notice_illegible
from ctc.data.sources import check_name, companion, file_stem, new_task, user_splits
from ctc.data.structure import with_structure
from ctc.data.tables.table import text_columns
from ctc.data.task import Examples, Splits, Task, identities
from ctc.errors import BadInput, arg, setting
from ctc.events import Listener, Notice, TaskStarted
from ctc.methods.method import keeps_features
from ctc.model.add_task import Added, add_names, add_task, held_out_labels
from ctc.model.inference import answers_alike
from ctc.model.lengths import enough_pieces
from ctc.model.model import Model, answerer_in
from ctc.model.options import no_statistics, sizes
from ctc.model.plan import Plan, as_read, require_learnable, resolve, text_length
from ctc.spec import Settings
from ctc.state import kept_examples


def task_name(request: Request) -> str:
    if request.name is not None:
        return check_name(request.name)
    if not isinstance(request.parts.train, str | PathLike):
        raise BadInput(f"Data that is not a file has no name. Give the task one with {arg('name')}.")
    path = Path(request.parts.train)
    return check_name(path.resolve().name if path.is_dir() else file_stem(path))


def add_to(target: Opened, request: Request) -> Proposal:
    splits, index = _splits(task_name(request), target.settings, request), len(target.state.tasks)
    splits = replace(splits, task=with_structure(splits.task, request.order, request.levels))
    plan = checked(resolve(target.settings, target.checkpoints), target, splits, index, request)
    if splits.train and chooses_pieces(target, plan):
        task, length = as_read(plan, splits.task), text_length(plan, splits.task, index)
        plan = replace(plan, pieces=enough_pieces(plan, task, splits.train.rows, length))
    return learned(target.load(plan, target.state), splits, request)


def chooses_pieces(target: Opened, plan: Plan) -> bool:
    """Unless the user has set them or asked for shorter texts, or the recipe or the method keeps to a paper's."""
    free = "pieces" not in target.given and target.settings.max_length >= Settings.max_length
    return free and plan.recipe.follows_encoder and _takes_pieces(plan)


def _takes_pieces(plan: Plan) -> bool:
    return "pieces" not in plan.method.refuses and plan.answer == "head"


def names_only(task: Task, request: Request) -> Splits:
    """A task of the request's labels, with no rows."""
    if len(request.labels) < 2 - task.multi_label:
        raise BadInput(f"A task needs two or more labels. Give them as in {labels_hint(['a', 'b', 'c'])}.")
    if request.parts.validation is not None:
        raise BadInput(f"With no rows to learn, {arg('validation')} has no use. To score the task, pass {arg('test')}.")
    return Splits(with_labels(task, request.labels), Examples(), Examples(), Examples())


def checked(plan: Plan, target: Opened, splits: Splits, index: int, request: Request) -> Plan:
    """The plan for learning the splits as task `index`. Raises `BadInput` if they cannot be learned."""
    method = target.settings.method
    if request.labels and not keeps_features(plan.method, plan.options):
        raise BadInput(f"{no_statistics(method, plan.method)} {arg('labels')} needs them, so use the default method.")
    check_legibility(plan, splits.task, splits.train, request.notify)
    for caveat in plan.caveats:
        request.notify(caveat)
    require_learnable(plan, method, splits.task, index)
    return replace(plan, updatable=True) if request.labels else plan


def check_legibility(plan: Plan, task: Task, examples: Examples, notify: Listener) -> None:
    if examples and (tokenizer := getattr(plan.checkpoint.tokenizer, "backend_tokenizer", None)):
        notice_illegible(task.name, examples.rows, plan.checkpoint.name, tokenizer, notify)


def learned(before: Model, splits: Splits, request: Request) -> Proposal:
    """The model with the splits as its newest task."""
    name, notify, notices = splits.task.name, request.notify, []
    notify(TaskStarted(name, 0, 1))
    added = add_task(before, splits, notify) if splits.train else Added(add_names(before, splits.task, notify), 0.0)
    after, index = added.model, len(before.state.tasks)
    # Class statistics count a text once. A method's own head trains on every row.
    repeats = len(splits.train) - len(np.unique(identities(splits.train.rows))) if after.scorer(index) else 0
    if repeats:
        notices.append(Notice(f"{name}: {rows(repeats)} repeat a text. Each text counts once, and its labels vote."))
    if not all(answers_alike(before, after, earlier) for earlier in range(index)):
        notices.append(Notice("Earlier tasks share what this one has trained, so their answers may change.", True))
    if added.cut > 0.5 and _takes_pieces(after.plan) and after.plan.pieces < 4:
        advice = f"To read more of each, learn it again with {arg('replace', True)} and {setting('pieces', 4)}."
        notices.append(Notice(f"{name}: most of its texts are too long, and lose their middle. {advice}"))
    held_out = held_out_labels(added, splits.validation, notify) if splits.validation else None
    (test,) = tested([after], index, splits.task, splits.test, notify)
    report = LearnReport(
        task=name,
        labels=splits.task.labels,
        train_rows=len(splits.train) - repeats,
        cut=100 * added.cut,
        max_length=after.state.tasks[index].max_length,
        held_out=held_out_score(after.state.tasks[index].task, *held_out, notify) if held_out else None,
        test=test.evaluation if test else None,
        seconds=perf_counter() - request.started,
        kept_examples=kept_examples(after.state.tasks[index]),
        answered_by=answerer_in(after, index),
        helped_by=added.lender,
        pieces=after.plan.pieces,
        skipped=splits.skipped,
    )
    return Proposal(with_score(after, report), report, tuple(notices))


def _splits(name: str, settings: Settings, request: Request) -> Splits:
    parts, reading, notify = request.parts, request.reading, request.notify
    if parts.train is not None:
        how, seed = (reading, request.template, sizes(settings)), settings.seed
        return user_splits(
            name, parts, *how, test_size=None, seed=seed, notify=notify, more=request.labels, force=request.force
        )
    fields, several = tuple(text_columns(reading)) or ("text",), bool(reading.multi_label)
    splits = names_only(new_task(name, fields, (), request.template, multi_label=several), request)
    return replace(splits, test=companion(parts.test, "test", splits.task, reading, notify))
