"""A run is a fold of `learn_task` over its tasks. A resumed run is the same fold from a saved state."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from time import perf_counter

from ctc.api.evaluate import notice_one_label
from ctc.backbones.loading import load_backbone, open_checkpoint
from ctc.core.metrics import METRICS
from ctc.data.run_tasks import load_task, named_tasks
from ctc.data.task import Splits, digest
from ctc.encoder.runtime import choose_device, choose_runtime, describe
from ctc.events import TRAINING, EpochFinished, Event, Listener, Notice, Progress, TaskFinished, TaskStarted, ignore
from ctc.heads.gaussian import points
from ctc.model import recipes
from ctc.model.model import Model, all_logits, answers_alike, assemble_model, learn_task, task_logits, text_length
from ctc.model.router import route, router_of
from ctc.spec import ContinualRun
from ctc.state import State, stored_bytes
from ctc.store.files import sole_writer
from ctc.store.folder import read_state, require_same_backbone, save_model
from ctc.store.results import RunResult, TaskReport, WithoutNames, library_versions
from ctc.store.resuming import require_same_data, require_same_spec, saved_run


def run(spec: ContinualRun, *, out: str | PathLike[str] | None = None, on_event: Listener = ignore) -> RunResult:
    """Learn the spec's tasks in order, and score every task so far after each.

    With `out`, the model is saved there after each task, and the same call resumes from it.
    Raises `CtcError` for whatever the caller can fix, before any weights load if it can be known by then.
    """
    folder = None if out is None else Path(out)
    spec = recipes.with_benchmark_sizes(recipes.with_method(spec))
    sources = named_tasks(spec)
    choose_device(spec.device)
    checkpoint = open_checkpoint(spec.backbone)
    spec = recipes.with_prompts(replace(spec, backbone=checkpoint.name), checkpoint, on_event)
    runtime = choose_runtime(spec, checkpoint.adapter, on_event)
    if folder and (saved := saved_run(folder)):
        require_same_spec(folder, saved.spec, spec)
    tasks = [load_task(spec, name, source, on_event) for name, source in sources.items()]
    for index, splits in enumerate(tasks):
        text_length(spec, checkpoint, splits.task, index)

    with sole_writer(folder) if folder else nullcontext():
        on_event(Progress("loading the backbone", 0, 1))
        backbone = load_backbone(checkpoint, runtime.device)
        spec = recipes.with_readout(spec, backbone)
        state, result = State(), RunResult(spec, (), (), library_versions(), describe(runtime))
        if folder and (saved := saved_run(folder)):
            manifest, state = read_state(folder, runtime.device)
            require_same_spec(folder, saved.spec, spec)
            require_same_backbone(folder, manifest, backbone)
            require_same_data(folder, saved, tasks)
            on_event(Notice(f"Resuming {folder}: {len(state.tasks)} of {len(tasks)} tasks are done."))
            result = _taken_over(saved, result, on_event)
        model = assemble_model(spec, backbone, runtime, state)
        while len(model.state.tasks) < len(tasks):
            model, result = _advance(model, result, tasks, on_event)
            if folder:
                save_model(folder, model, result)
            on_event(TaskFinished(result.tasks[-1], result.scores[-1][-1], result.reports[-1].seconds))
        if spec.without_names and not result.without_names:
            result = replace(
                result,
                spec=replace(result.spec, without_names=True),
                without_names=_without_names(model, tasks, on_event),
            )
            if folder:
                save_model(folder, model, result)
    return result


def _taken_over(saved: RunResult, fresh: RunResult, notify: Listener) -> RunResult:
    if (saved.versions, saved.hardware) != (fresh.versions, fresh.hardware):
        notify(Notice("The run began with other libraries or hardware, which its result names.", warning=True))
    return saved


def _advance(before: Model, result: RunResult, tasks: Sequence[Splits], notify: Listener) -> tuple[Model, RunResult]:
    index, started = len(before.state.tasks), perf_counter()
    splits = tasks[index]
    notify(TaskStarted(splits.task.name, index, len(tasks)))
    epochs: list[EpochFinished] = []

    def record(event: Event) -> None:
        if isinstance(event, EpochFinished) and event.stage == TRAINING:
            epochs.append(event)
        notify(event)

    model = learn_task(before, splits, record)
    scores = tuple(
        result.scores[-1][old]
        if old < index and answers_alike(before, model, old)
        else _score(model, old, tasks[old], notify)
        for old in range(index + 1)
    )
    report = TaskReport(
        name=splits.task.name,
        metric=splits.task.metric,
        train_rows=len(splits.train),
        validation_rows=len(splits.validation),
        test_rows=len(splits.test),
        data_digest=digest(splits),
        trained_parameters=model.state.tasks[index].trained_parameters,
        seconds=perf_counter() - started,
        stored_bytes=stored_bytes(model.state),
        losses=tuple(round(loss, 4) for epoch in epochs for loss in epoch.losses),
        validation_scores=tuple(round(epoch.score, 2) for epoch in epochs if epoch.score is not None),
    )
    return model, replace(result, scores=(*result.scores, scores), reports=(*result.reports, report))


def _score(model: Model, index: int, splits: Splits, notify: Listener) -> float:
    predicted = all_logits(model, index, splits.test.rows, notify).argmax(dim=1).tolist()
    home = [guess < len(splits.task.labels) for guess in predicted]
    if all(home):
        notice_one_label(splits.task, splits.test.labels, predicted, notify)
    return _metric(splits, predicted, home)


def _metric(splits: Splits, predicted: Sequence[int], home: Sequence[bool]) -> float:
    """A row that went to another task is given a wrong class of its own, so that F1 counts it as an error too."""
    truth = splits.test.labels
    own = [guess if right else int(true == 0) for guess, right, true in zip(predicted, home, truth, strict=True)]
    return METRICS[splits.task.metric](truth, own)


def _without_names(model: Model, tasks: Sequence[Splits], notify: Listener) -> WithoutNames:
    router, routed, scores = router_of(model.state), [], []
    for index, splits in enumerate(tasks):
        home = [each.task == index for each in route(router, points(model.network, splits.test.rows, notify))]
        named = task_logits(model, index, splits.test.rows, notify).argmax(dim=1).tolist()
        routed.append(100 * fmean(home))
        scores.append(_metric(splits, named, home))
    return WithoutNames(tuple(routed), tuple(scores), fmean(routed), fmean(scores))
