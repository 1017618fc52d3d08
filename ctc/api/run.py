"""A run is a fold of `add_task` over its tasks. A resumed run is the same fold from a saved state."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import TypeAlias

from jaxtyping import Float
from numpy import ndarray

from ctc.api.evaluation import named, notice_one_label
from ctc.api.loggers import logged, require_logger
from ctc.api.run_answers import Answered, answers_of, macro_f1, predicted_columns, require_writable, write_answers
from ctc.api.run_notices import fewer_notices
from ctc.core.metrics import METRICS, micro_f1
from ctc.data.run_tasks import load_steps, named_tasks, with_benchmark_sizes
from ctc.data.task import Splits, digest, label_sets
from ctc.encoder.runtime import choose_device, describe, described_precision
from ctc.errors import Damaged
from ctc.events import TRAINING, EpochFinished, Event, Listener, Notice, Progress, TaskFinished, TaskStarted, warn
from ctc.model.add_task import add_task
from ctc.model.checkpoints import as_pinned, opener
from ctc.model.increments import increment_logits, learn_increment
from ctc.model.inference import all_logits, answers_alike, own_classes
from ctc.model.model import Model, answerer_in, open_model
from ctc.model.options import task_sizes, with_options
from ctc.model.parts import stored_bytes
from ctc.model.plan import Plan, recorded, require_learnable, resolve
from ctc.model.router import points
from ctc.model.stored import manifest_of, read_state, snapshot
from ctc.spec import ContinualRun
from ctc.state import State, damage_report, damaged
from ctc.statistics.routing import likeliest_tasks
from ctc.store.code import sources_of, versions_of
from ctc.store.migrations import adopted_run
from ctc.store.results import RunResult, TaskReport, WithoutNames
from ctc.store.resuming import START_AGAIN, begun_run, require_same_code, require_same_data, require_same_spec
from ctc.store.transaction import writing

_Logits: TypeAlias = Float[ndarray, "_rows _classes"]
# By task, the logits of its test rows under the model as it stands. A resumed run starts with none.
_Tested = Mapping[int, _Logits]


def run(
    spec: ContinualRun,
    *,
    out: str | PathLike[str] | None = None,
    save_predictions: str | PathLike[str] | None = None,
    log: str | None = None,
    on_event: Listener = warn,
) -> RunResult:
    """Learn a sequence of tasks in order, and after each one score all the tasks so far.

    Args:
        spec: The tasks, the method and the settings.
        out: A folder to save the model in after each task. If the run is interrupted, the same call resumes it.
        save_predictions: A `.csv` or `.jsonl` file for the final model's answer to each test row.
        log: Also send the losses and scores to `tensorboard`, `mlflow` or `wandb`. Each needs the extra of its name.
        on_event: Is called with progress and notices. By default, warnings go to Python's `warnings`.

    Returns:
        The scores and costs, with the settings and versions that would repeat them.

    Raises:
        BadInput: The settings or the data cannot be used, or `out` holds something other than this run. Where it can,
            ctc finds that out before it loads any weights.
        Busy: Another process is writing to `out`.
        Damaged: The run in `out` has a damaged file.
        Unavailable: The device, the data or the backbone cannot be had, or memory or the disk runs out.

    Examples:
        >>> result = ctc.run(ctc.ContinualRun(method="probe", tasks=("reviews", "tickets"), shots=4, test_size=8))
        >>> result.tasks
        ('reviews', 'tickets')
        >>> [len(row) for row in result.scores]
        [1, 2]
    """
    folder, spec = None if out is None else Path(out), with_benchmark_sizes(spec)
    named_tasks(spec)  # For its checks.
    require_logger(log)
    if save_predictions is not None:
        require_writable(Path(save_predictions))
    begun = begun_run(folder) if folder else None
    choose_device(spec.device)
    checkpoints = opener(folder or Path(), begun)
    plan = resolve(with_options(spec), checkpoints)
    for caveat in plan.caveats:
        on_event(caveat)
    versions, sources = versions_of(plan.plugins.values()), sources_of(plan.plugins.values())
    if folder and begun and begun.run:
        require_same_spec(folder, begun.run.spec, recorded(spec, plan))
        require_same_code(folder, adopted_run(begun.run, sources), versions, sources)
    tasks = load_steps(spec, partial(task_sizes, spec), on_event)
    for index, splits in enumerate(tasks):
        require_learnable(plan, spec.method, splits.task, 0 if _grows_one_task(spec, plan) else index)

    with (
        writing(folder) if folder else nullcontext() as commit,
        logged(log, recorded(spec, plan), on_event) as logging,
        fewer_notices(spec, logging) as quieter,
    ):
        on_event(Progress("loading the backbone", 0, 1))
        own = described_precision(begun.run.hardware) if begun and begun.run and spec.precision == "auto" else None
        model = open_model(replace(spec, precision=own or spec.precision), plan, State(), on_event)
        hardware = describe(model.network.runtime)
        result = RunResult(recorded(spec, model.plan), (), (), versions, hardware, sources=sources)
        if folder and begun_run(folder):
            model, result = _resumed(folder, model, result, tasks, on_event)
        tested: _Tested = {}
        while len(result.reports) < len(tasks):
            model, result, tested = _advance(model, result, tested, tasks, quieter)
            if len(result.reports) == len(tasks):
                tested = _all_tested(spec, model, tested, tasks, on_event)
                answers = _answers(spec, model, tested, tasks)
                result = replace(result, macro_f1=macro_f1(answers, increments=bool(spec.increments)))
            if commit:
                commit(snapshot(manifest_of(model, result), model.state, on_event))
            scores = dict(zip(result.tasks, result.scores[-1], strict=True))
            logging(TaskFinished(result.tasks[-1], result.scores[-1][-1], result.reports[-1].seconds, scores))
        if save_predictions is not None:
            tested = _all_tested(spec, model, tested, tasks, on_event)
            write_answers(Path(save_predictions), _answers(spec, model, tested, tasks))
        if spec.without_names and not result.without_names:
            unnamed = _without_names(model, tested, tasks, on_event)
            result = replace(result, spec=replace(result.spec, without_names=True), without_names=unnamed)
            if commit:
                commit(snapshot(manifest_of(model, result), model.state, on_event))
    return result


def _grows_one_task(spec: ContinualRun, plan: Plan) -> bool:
    """A method that trains the encoder takes increments for tasks, whose classes compete."""
    return bool(spec.increments) and plan.updatable


def _all_tested(
    spec: ContinualRun, model: Model, tested: _Tested, tasks: Sequence[Splits], notify: Listener
) -> _Tested:
    """With the logits that a resumed run lacks."""
    lacking = [index for index in range(len(tasks)) if index not in tested]
    if lacking and _grows_one_task(spec, model.plan):
        return dict(enumerate(increment_logits(model, tasks, notify)))
    return {**tested, **{index: all_logits(model, index, tasks[index].test.rows, notify) for index in lacking}}


def _answers(spec: ContinualRun, model: Model, tested: _Tested, tasks: Sequence[Splits]) -> list[Answered]:
    return answers_of(model, tasks, [tested[index] for index in range(len(tasks))], increments=bool(spec.increments))


def _resumed(
    folder: Path, model: Model, fresh: RunResult, tasks: Sequence[Splits], notify: Listener
) -> tuple[Model, RunResult]:
    """The model and the result as the folder has them. Raises `CtcError` if they are another run's."""
    manifest, state = read_state(folder, model.network.runtime.device)
    assert manifest.run
    saved = adopted_run(manifest.run, fresh.sources)
    require_same_spec(folder, saved.spec, fresh.spec)
    require_same_code(folder, saved, fresh.versions, fresh.sources)
    model = as_pinned(folder, manifest, model)
    require_same_data(folder, saved, tasks)
    if damaged(state):
        raise Damaged(f"The run in {folder} cannot resume. {damage_report(state)} {START_AGAIN}")
    notify(Notice(f"Resuming {folder}: {len(saved.reports)} of {len(tasks)} tasks are done."))
    if (saved.versions, saved.hardware) != (fresh.versions, fresh.hardware):
        notify(Notice("The run began with other libraries or hardware. Its result names the first ones.", warning=True))
    if saved.inherited_tasks:
        notify(Notice("An earlier ctc began this run, so reports keep it apart from new ones.", warning=True))
    # With no task left to learn, none of the result is the work of this code.
    result = saved if len(saved.reports) < len(tasks) else manifest.run
    return replace(model, state=state, precision=described_precision(result.hardware)), result


def _advance(
    before: Model, result: RunResult, tested: _Tested, tasks: Sequence[Splits], notify: Listener
) -> tuple[Model, RunResult, _Tested]:
    """Learn the next task, and score it and every earlier one whose answers may have changed."""
    index, started = len(result.reports), perf_counter()
    splits = tasks[index]
    notify(TaskStarted(splits.task.name, index, len(tasks)))
    epochs: list[EpochFinished] = []

    def record(event: Event) -> None:
        if isinstance(event, EpochFinished) and event.stage == TRAINING:
            epochs.append(event)
        notify(event)

    name = next(iter(named_tasks(result.spec))) if result.spec.increments else splits.task.name
    before = replace(before, plan=replace(before.plan, sizes=task_sizes(result.spec, name)))
    if _grows_one_task(result.spec, before.plan):
        model = learn_increment(before, name, splits, record)
        fresh = dict(enumerate(increment_logits(model, tasks[: index + 1], notify)))
    else:
        lending = result.reports if result.spec.options.get("borrow") else ()
        model = add_task(before, splits, record, sizes=[each.train_rows for each in lending]).model
        changed = [old for old in range(index) if not answers_alike(before, model, old)]
        fresh = {task: all_logits(model, task, tasks[task].test.rows, notify) for task in (*changed, index)}
    scores = tuple(
        _score(model, task, tasks[task], fresh[task], notify) if task in fresh else result.scores[-1][task]
        for task in range(index + 1)
    )
    report = TaskReport(
        name=splits.task.name,
        metric=splits.task.metric,
        train_rows=len(splits.train),
        validation_rows=len(splits.validation),
        test_rows=len(splits.test),
        data_digest=digest(splits),
        trained_parameters=model.state.tasks[-1].trained_parameters,
        seconds=perf_counter() - started,
        stored_bytes=stored_bytes(model.state),
        losses=tuple(round(loss, 4) for epoch in epochs for loss in epoch.losses),
        validation_scores=tuple(round(epoch.score, 2) for epoch in epochs if epoch.score is not None),
        labels=splits.task.labels,
        answered_by=answerer_in(model, -1),
    )
    result = replace(result, scores=(*result.scores, scores), reports=(*result.reports, report))
    return model, result, {**tested, **fresh}


def _score(model: Model, task: int, splits: Splits, logits: _Logits, notify: Listener) -> float:
    predicted = predicted_columns(model, task, splits, logits)
    home = [all(guess < len(splits.task.labels) for guess in row) for row in predicted]
    if all(home):
        notice_one_label(
            splits.task, named(splits.task, label_sets(splits.test)), named(splits.task, predicted), notify
        )
    return _metric(splits, predicted, home)


def _metric(splits: Splits, predicted: Sequence[tuple[int, ...]], home: Sequence[bool]) -> float:
    """The task's score. A row that went to another task is given a wrong class, so that F1 counts it too."""
    if splits.task.multi_label:
        given = [row if right else (-2,) for row, right in zip(predicted, home, strict=True)]
        return micro_f1(splits.test.label_sets, given)
    truth = splits.test.labels
    own = [row[0] if right else int(true == 0) for row, right, true in zip(predicted, home, truth, strict=True)]
    return METRICS[splits.task.metric](truth, own)


def _without_names(model: Model, tested: _Tested, tasks: Sequence[Splits], notify: Listener) -> WithoutNames:
    routed, scores = [], []
    for index, splits in enumerate(tasks):
        chosen = likeliest_tasks(model.router, points(model.network, splits.test.rows, notify))
        home = [each == index for each in chosen]
        logits = tested[index] if index in tested else all_logits(model, index, splits.test.rows, notify)
        given = predicted_columns(model, index, splits, own_classes(model, index, logits))
        routed.append(100 * fmean(home))
        scores.append(_metric(splits, given, home))
    return WithoutNames(tuple(routed), tuple(scores), fmean(routed), fmean(scores))
