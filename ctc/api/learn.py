"""Grow a model on disk, one labelled table at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any

from ctc.api.evaluate import Evaluation, judge
from ctc.api.forget import without_task
from ctc.backbones.loading import load_backbone, open_checkpoint
from ctc.core.overrides import gather
from ctc.core.validation import parse
from ctc.data.sources import Parts, check_name, user_splits
from ctc.data.tables.opening import Source
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.data.task import Examples, Splits
from ctc.encoder.runtime import choose_device, choose_runtime
from ctc.errors import CtcError
from ctc.events import Listener, Notice, Progress, TaskStarted, ignore
from ctc.model import recipes
from ctc.model.model import Model, answers_alike, assemble_model, count_cut, learn_task, task_names, text_length
from ctc.spec import MODEL_SETTINGS, Settings
from ctc.state import State, kept_examples
from ctc.store.files import sole_writer
from ctc.store.folder import holds_model, read_state, require_same_backbone, save_model

# Several times quicker than BERT-base.
DEFAULT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class LearnReport:
    task: str
    labels: tuple[str, ...]
    train_rows: int
    # The share of training texts that were longer than `max_length`, in percent.
    cut: float
    max_length: int
    # None where there were no such rows.
    held_out: Evaluation | None
    test: Evaluation | None
    seconds: float
    # Training texts that the model now holds. Only the methods that replay keep any.
    kept_examples: int = 0


def learn(
    model: str | PathLike[str],
    data: Source,
    *,
    name: str | None = None,
    reading: Reading = AS_FOUND,
    validation: Source | None = None,
    test: Source | None = None,
    template: str | None = None,
    replace: bool = False,
    settings: Mapping[str, Any] | None = None,
    on_event: Listener = ignore,
) -> LearnReport:
    """Add a task to the model in the folder `model`, which is made if need be.

    `name` defaults to the file's. `settings` takes the keys of docs/settings.md. With `replace`,
    a task of that name gives way to the new one, once that has been learned.
    """
    folder, started = Path(model), perf_counter()
    if name is None and not isinstance(data, str | PathLike):
        raise CtcError("Data that is not a file has no name. Give the task one with name=… or --name.")
    name = check_name(Path(str(data)).stem if name is None else name)
    given = gather(Settings, None, settings or {}, ())
    device = choose_device(parse(Settings, given).device)
    holds_model(folder)  # Refuses a folder of other files, before the lock would add one to it.
    with sole_writer(folder):
        manifest, state = read_state(folder, device) if holds_model(folder) else (None, State())
        chosen = _settings(folder, manifest.settings if manifest else None, given)
        if name in task_names(state):
            if not replace:
                raise CtcError(f"{folder} already has a task '{name}'. Pass --replace, or another --name.")
            state = without_task(chosen, state, name)
        parts, sizes = Parts(data, validation, test), recipes.sizes(chosen)
        splits = user_splits(name, parts, reading, template, sizes, test_size=None, seed=chosen.seed, notify=on_event)
        before = _open(chosen, state, splits, on_event)
        if manifest:
            require_same_backbone(folder, manifest, before.network.backbone)
        on_event(TaskStarted(name, 0, 1))
        after = learn_task(before, splits, on_event)
        save_model(folder, after)
    if not all(answers_alike(before, after, index) for index in range(len(state.tasks))):
        on_event(Notice("Earlier tasks share what this one has trained, so their answers may change.", warning=True))
    return _report(after, splits, started, on_event)


def _settings(folder: Path, stored: Settings | None, given: Mapping[str, Any]) -> Settings:
    if stored is None:
        return recipes.with_method(parse(Settings, {"backbone": DEFAULT_BACKBONE, **given}))
    fixed = {name: getattr(stored, name) for name in MODEL_SETTINGS}
    _require_unchanged(folder, fixed, given)
    options = {**stored.options, **given.get("options", {})}
    chosen = recipes.with_method(parse(Settings, {"backbone": stored.backbone, **given, **fixed, "options": options}))
    _require_unchanged(folder, stored.options, chosen.options)
    return chosen


def _require_unchanged(folder: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    for name, value in stored.items():
        if asked.get(name, value) != value:
            raise CtcError(
                f"All tasks of {folder} use {name}={value}, so this one cannot use {asked[name]}. "
                "Leave the setting out, or learn into a new folder."
            )


def _open(settings: Settings, state: State, splits: Splits, notify: Listener) -> Model:
    checkpoint = open_checkpoint(settings.backbone)
    settings = recipes.with_prompts(replace(settings, backbone=checkpoint.name), checkpoint, notify)
    text_length(settings, checkpoint, splits.task, len(state.tasks))
    runtime = choose_runtime(settings, checkpoint.adapter, notify)
    notify(Progress("loading the backbone", 0, 1))
    return assemble_model(settings, load_backbone(checkpoint, runtime.device), runtime, state)


def _report(model: Model, splits: Splits, started: float, notify: Listener) -> LearnReport:
    index, task = len(model.state.tasks) - 1, splits.task

    def scored(examples: Examples) -> Evaluation | None:
        truth = [task.labels[number] if number >= 0 else "(not in training)" for number in examples.labels]
        return judge(model, index, examples.rows, truth, notify) if examples else None

    return LearnReport(
        task=task.name,
        labels=task.labels,
        train_rows=len(splits.train),
        cut=100 * count_cut(model, index, splits.train.rows) / len(splits.train),
        max_length=model.state.tasks[index].max_length,
        held_out=scored(splits.validation),
        test=scored(splits.test),
        seconds=perf_counter() - started,
        kept_examples=kept_examples(model.state.tasks[index]),
    )
