"""Grow a model, in a folder or in memory, one labelled table at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any, TypedDict, Unpack, overload

from ctc.api.evaluate import Evaluation, judge
from ctc.backbones.loading import Backbone
from ctc.core.escaping import printable
from ctc.core.overrides import merge
from ctc.core.registry import require_installed
from ctc.core.units import duration
from ctc.core.validation import parse
from ctc.data.legibility import notice_illegible
from ctc.data.sources import Parts, check_name, file_stem, user_splits
from ctc.data.tables.labels import label_key
from ctc.data.tables.opening import Source
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.data.task import Examples, Splits
from ctc.encoder.runtime import choose_device, precision_of
from ctc.errors import CtcError
from ctc.events import Listener, Notice, Progress, TaskStarted, ignore
from ctc.methods.method import Open
from ctc.model.inference import answers_alike, corpus_logits, own_classes, task_logits
from ctc.model.learning import learn_from, training_context, without_task
from ctc.model.model import Model, open_model
from ctc.model.options import sizes, with_options
from ctc.model.plan import resolve, text_length
from ctc.spec import DEFAULT_BACKBONE, MODEL_SETTINGS, Settings, located
from ctc.state import State, kept_examples, task_names
from ctc.store.folder import (
    QUERY_ENCODER,
    holds_model,
    in_own_precision,
    opener,
    read_state,
    require_same_backbone,
    save_model,
    writing,
)
from ctc.training.context import Labelled, TrainingContext


@dataclass(frozen=True, repr=False)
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

    def __repr__(self) -> str:
        learned = f"{len(self.labels)} classes from {self.train_rows:,} rows, in {duration(self.seconds)}"
        scores = (f"{name}: {each}" for name, each in (("Held out", self.held_out), ("Test", self.test)) if each)
        return "\n".join([printable(f"Learned '{self.task}': {learned}."), *scores])


@dataclass(frozen=True)
class _Request:
    name: str
    parts: Parts
    reading: Reading
    template: str | None
    replaces: bool
    notify: Listener
    started: float


class _Keywords(TypedDict, total=False):
    name: str | None
    reading: Reading
    validation: Source | None
    test: Source | None
    template: str | None
    replace: bool
    settings: Mapping[str, Any] | None
    on_event: Listener


def new_model(settings: Mapping[str, Any] | None = None, *, on_event: Listener = ignore) -> Model:
    """A model in memory, with no task yet. `settings` takes the keys of docs/settings.md, and holds for every task."""
    given = merge(Settings, [settings or {}])
    chosen = _settings("the model", None, given)
    return replace(open_model(chosen, resolve(chosen), State(), on_event), defaults=given)


@overload
def learn(model: Model, data: Source, **keywords: Unpack[_Keywords]) -> tuple[Model, LearnReport]: ...
@overload
def learn(model: str | PathLike[str], data: Source, **keywords: Unpack[_Keywords]) -> LearnReport: ...
def learn(
    model: Model | str | PathLike[str],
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
) -> LearnReport | tuple[Model, LearnReport]:
    """Add a task to a model, and report how well it was learned.

    A folder is changed in place, and made if need be. Given a `Model`, this returns another, and then the report.
    `name` defaults to the file's. `settings` takes the keys of docs/settings.md. With `replace`, a task of that name
    gives way to the new one, once that has been learned.
    """
    if name is None and not isinstance(data, str | PathLike):
        raise CtcError("Data that is not a file has no name. Give the task one with name=… or --name.")
    name = check_name(_name_of(Path(str(data))) if name is None else name)
    request = _Request(name, Parts(data, validation, test), reading, template, replace, on_event, perf_counter())
    if isinstance(model, Model):
        return _in_memory(model, request, merge(Settings, [model.defaults, settings or {}]))
    return _in_folder(Path(model), request, merge(Settings, [settings or {}]))


def _name_of(path: Path) -> str:
    return path.resolve().name if path.is_dir() else file_stem(path)


def _in_folder(folder: Path, request: _Request, given: Mapping[str, Any]) -> LearnReport:
    device = choose_device(parse(Settings, given).device)
    with writing(folder):
        manifest, state = read_state(folder, device) if holds_model(folder) else (None, State())
        require_installed(manifest.plugins if manifest else {}, str(folder))
        chosen = _settings(folder, manifest.settings if manifest else None, given, movable=[QUERY_ENCODER])
        before, splits = _prepare(
            folder, in_own_precision(chosen, manifest), state, request, opener(folder, manifest, chosen)
        )
        if manifest:
            require_same_backbone(folder, manifest, before.network.backbone)
            before = replace(before, precision=manifest.precision or before.precision)
        context = _begin(before, splits, request)
        after = learn_from(before, context)
        save_model(folder, after)
    return _report(before, after, context, splits, request)


def _in_memory(model: Model, request: _Request, given: Mapping[str, Any]) -> tuple[Model, LearnReport]:
    network, precision = model.network, precision_of(model.network.runtime)
    chosen = _settings("the model", model.settings, given)
    chosen = (
        replace(chosen, precision=precision)
        if chosen.precision in ("auto", model.defaults.get("precision"))
        else chosen
    )
    _require_unchanged(
        "the model",
        {"backbone": model.settings.backbone, "device": network.runtime.device, "precision": precision},
        {"backbone": located(chosen.backbone), "device": choose_device(chosen.device), "precision": chosen.precision},
    )
    loaded = (network.backbone, *network.others)
    checkpoints = {each.checkpoint.name: each.checkpoint for each in loaded}
    before, splits = _prepare(
        "The model", chosen, model.state, request, lambda name: checkpoints[located(name)], loaded
    )
    context = _begin(before, splits, request)
    after = replace(learn_from(before, context), precision=model.precision, defaults=model.defaults)
    return after, _report(before, after, context, splits, request)


def _settings(
    where: Path | str, stored: Settings | None, given: Mapping[str, Any], movable: Sequence[str] = ()
) -> Settings:
    """The settings for one more task. Raises `CtcError` if they contradict what all tasks have in common."""
    if stored is None:
        return with_options(parse(Settings, {"backbone": DEFAULT_BACKBONE, **given}))
    fixed = {name: getattr(stored, name) for name in MODEL_SETTINGS}
    _require_unchanged(where, fixed, given)
    options = {**stored.options, **given.get("options", {})}
    chosen = with_options(parse(Settings, {"backbone": stored.backbone, **given, **fixed, "options": options}))
    _require_unchanged(where, {k: v for k, v in stored.options.items() if k not in movable}, chosen.options)
    return chosen


def _require_unchanged(where: Path | str, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    for name, value in stored.items():
        if asked.get(name, value) != value:
            raise CtcError(
                f"All tasks of {where} use {name}={value}, so this one cannot use {asked[name]}. "
                "Leave the setting out, or start a new model."
            )


def _prepare(
    where: Path | str,
    settings: Settings,
    state: State,
    request: _Request,
    checkpoints: Open,
    loaded: Sequence[Backbone] = (),
) -> tuple[Model, Splits]:
    """The model that is to learn, and the task's rows. Whatever can be refused is, before any weights load."""
    name, notify = request.name, request.notify
    replaced = [label for each in state.tasks if each.task.name == name for label in each.task.labels]
    if name in task_names(state):
        if not request.replaces:
            raise CtcError(f"{where} already has a task '{name}'. Pass --replace, or another --name.")
        state = without_task(settings, state, name)
    how = (request.reading, request.template, sizes(settings))
    splits = user_splits(name, request.parts, *how, test_size=None, seed=settings.seed, notify=notify)
    kept = {*map(label_key, splits.task.labels)}
    if lost := [label for label in replaced if label_key(label) not in kept]:
        notify(Notice(f"{name}: the new rows lack these labels, so the task loses them: {', '.join(lost)}.", True))
    plan = resolve(settings, checkpoints)
    if tokenizer := getattr(plan.checkpoint.tokenizer, "backend_tokenizer", None):
        notice_illegible(name, splits.train.rows, plan.checkpoint.name, tokenizer, notify)
    for caveat in plan.caveats:
        notify(caveat)
    text_length(plan, splits.task, len(state.tasks))
    notify(Progress("loading the backbone", 0, 1))
    return open_model(settings, plan, state, notify, loaded), splits


def _begin(model: Model, splits: Splits, request: _Request) -> TrainingContext:
    request.notify(TaskStarted(request.name, 0, 1))
    return training_context(model, splits, request.notify)


def _report(before: Model, after: Model, context: TrainingContext, splits: Splits, request: _Request) -> LearnReport:
    index, task, notify = len(before.state.tasks), context.task, request.notify
    if not all(answers_alike(before, after, earlier) for earlier in range(index)):
        notify(Notice("Earlier tasks share what this one has trained, so their answers may change.", warning=True))

    def scored(examples: Examples, encoded: Labelled | None = None) -> Evaluation:
        truth = [task.labels[number] if number >= 0 else "(not in training)" for number in examples.labels]
        if encoded is None:
            return judge(task, task_logits(after, index, examples.rows, notify), truth, notify)
        logits = corpus_logits(after, index, examples.rows, encoded.corpus, notify)
        return judge(task, own_classes(after, index, logits), truth, notify)

    return LearnReport(
        task=task.name,
        labels=task.labels,
        train_rows=len(splits.train),
        cut=100 * int(context.train.corpus.cut.sum()) / len(splits.train),
        max_length=context.max_length,
        held_out=scored(splits.validation, context.validation) if splits.validation else None,
        test=scored(splits.test) if splits.test else None,
        seconds=perf_counter() - request.started,
        kept_examples=kept_examples(after.state.tasks[index]),
    )
