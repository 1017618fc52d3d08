"""A model: one backbone, one method, and the tasks learned so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from ctc.backbones.loading import Backbone, Checkpoint, load_backbone, open_checkpoint
from ctc.data.task import ALL_TASKS, Examples, Row, Splits, Task
from ctc.data.templates import check_template, for_readout, run_together
from ctc.encoder.corpus import build_corpus, cache_bytes, with_cache
from ctc.encoder.features import corpus_features
from ctc.encoder.network import Network, Prompt
from ctc.encoder.runtime import Runtime
from ctc.errors import CtcError, unknown
from ctc.events import Listener, Notice, ignore
from ctc.heads.gaussian import gaussian_tensors
from ctc.heads.linear import head_of, logits
from ctc.methods import METHODS
from ctc.model import recipes
from ctc.model.router import learn_gaussian
from ctc.spec import Readout, Settings
from ctc.state import LearnedTask, State, kept_examples
from ctc.training.context import EvaluationContext, Labelled, TrainingContext

# Input prompts that leave a text fewer tokens than this are refused.
_LEAST_ROOM = 16


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A loaded model, to pass to `ctc.predict` and `ctc.evaluate`. Its fields are not public."""

    settings: Settings
    network: Network
    state: State


def assemble_model(settings: Settings, backbone: Backbone, runtime: Runtime, state: State) -> Model:
    """`settings` must have been through `recipes.with_method` and `recipes.with_prompts`."""
    settings = recipes.with_readout(settings, backbone)
    depth = backbone.checkpoint.adapter.depth(backbone.checkpoint.config)
    split = depth - (settings.prompted_layers or depth)
    named = METHODS[settings.method].second_encoder
    second = load_backbone(open_checkpoint(named(recipes.method_options(settings))), runtime.device) if named else None
    network = Network(backbone, runtime, settings.prompts or "input", settings.readout or "cls", split, depth, second)
    return Model(settings, network, state)


def _as_read(settings: Settings, task: Task, readout: Readout) -> Task:
    return for_readout(task, readout) if settings.task_known else run_together(task)


def text_length(settings: Settings, checkpoint: Checkpoint, task: Task, index: int) -> int:
    """The tokens that task `index` may use: input prompts and text must share the backbone's window."""
    window = checkpoint.adapter.window(checkpoint.config)
    rows = METHODS[settings.method].prompt_length(recipes.method_options(settings), index)
    room = window - rows if settings.prompts == "input" else window
    if room < min(_LEAST_ROOM, window):
        raise CtcError(
            f"Task '{task.name}' would have {rows} prompt tokens, which leave no room for text in the "
            f"backbone's {window}. Use shorter prompts, or layer prompts, which add no tokens."
        )
    length = min(settings.max_length, room)
    readout = settings.readout or ("mask" if settings.prompts and settings.recipe == "fast" else "cls")
    for template in _as_read(settings, task, readout).templates:
        check_template(template, task.fields, checkpoint.tokenizer, length)
    return length


def training_context(model: Model, splits: Splits, max_length: int, notify: Listener) -> TrainingContext:
    network, settings = model.network, model.settings
    task = _as_read(settings, splits.task, network.readout)

    def labelled(examples: Examples, bound: int) -> Labelled:
        corpus = with_cache(network, build_corpus(network, task, examples.rows, max_length), bound, notify)
        return Labelled(corpus, torch.tensor(examples.labels, device=network.runtime.device), examples.rows)

    train = labelled(splits.train, network.runtime.cache_bytes)
    left = network.runtime.cache_bytes - cache_bytes(train.corpus)
    wanted = splits.validation and METHODS[settings.method].validates
    validation = labelled(splits.validation, left) if wanted else None
    schedule = recipes.schedule(settings, len(splits.train), int(train.corpus.lengths.sum()))
    return TrainingContext(
        network, task, train, validation, schedule, settings.seed, bool(settings.task_known), max_length, notify
    )


def learn_task(model: Model, splits: Splits, notify: Listener = ignore) -> Model:
    """The model with one more task. The one given is left as it was."""
    settings, state, task = model.settings, model.state, splits.task
    length = text_length(settings, model.network.backbone.checkpoint, task, len(state.tasks))
    if length < settings.max_length:
        notify(Notice(f"{task.name}: texts are cut at {length} tokens, to fit the backbone's window."))
    context = training_context(model, splits, length, notify)
    learned = METHODS[settings.method].learn(recipes.method_options(settings), context, state)
    gaussian = learn_gaussian(model.network, state, splits, settings.seed, notify)
    added = LearnedTask(context.task, length, {**learned.own, **gaussian_tensors(gaussian)}, learned.trained_parameters)
    if kept := kept_examples(added):
        notify(Notice(f"{task.name}: {settings.method} keeps {kept:,} training texts in the model.", warning=True))
    changes = zip(state.tasks, learned.revised or [{}] * len(state.tasks), strict=True)
    earlier = (replace(old, tensors={**old.tensors, **new}) for old, new in changes)
    return replace(model, state=State(learned.shared, (*earlier, added)))


def task_names(state: State) -> list[str]:
    return [learned.task.name for learned in state.tasks]


def _required_names(state: State) -> list[str]:
    if not state.tasks:
        raise CtcError("The model has no tasks. Add one with ctc learn.")
    return task_names(state)


def find_task(state: State, name: str | None) -> int:
    """With no name, the only task."""
    names = _required_names(state)
    if name is None and len(names) > 1:
        raise CtcError(f"The model has several tasks. Pass --task with one of: {', '.join(names)}.")
    if name is not None and name not in names:
        raise unknown("task", name, names)
    return 0 if name is None else names.index(name)


def find_tasks(state: State, asked: str | Sequence[str] | None) -> list[int | None]:
    """The tasks that each text is asked about. None stands for whichever it looks like."""
    known, names = _required_names(state), [asked] if isinstance(asked, str) else list(asked or ())
    return [find_task(state, name) for name in dict.fromkeys(known if ALL_TASKS in names else names)] or [None]


def count_cut(model: Model, index: int, rows: Sequence[Row]) -> int:
    learned = model.state.tasks[index]
    return build_corpus(model.network, learned.task, rows, learned.max_length).cut


def is_prompted(model: Model) -> bool:
    """Whether a task is just a prompt and a head on the frozen backbone."""
    return METHODS[model.settings.method].score is None


def task_prompt(model: Model, index: int) -> Prompt | None:
    return METHODS[model.settings.method].prompt(recipes.method_options(model.settings), model.state, index)


def task_logits(
    model: Model, index: int, rows: Sequence[Row], notify: Listener = ignore
) -> Float[Tensor, "rows classes"]:
    """For a caller who names the task: the logits of its classes alone."""
    return all_logits(model, index, rows, notify)[:, : len(model.state.tasks[index].task.labels)]


def all_logits(
    model: Model, index: int, rows: Sequence[Row], notify: Listener = ignore
) -> Float[Tensor, "rows classes"]:
    """The logits of the task's classes, then those of other tasks' if the method has one head for all."""
    learned, settings = model.state.tasks[index], model.settings
    corpus = build_corpus(model.network, learned.task, rows, learned.max_length)
    if score := METHODS[settings.method].score:
        context = EvaluationContext(
            model.network, index, rows, corpus, bool(settings.task_known), settings.loss, notify
        )
        return score(recipes.method_options(settings), context, model.state)
    stage = f"scoring {learned.task.name}"
    features = corpus_features(model.network, corpus, task_prompt(model, index), stage=stage, notify=notify)
    return logits(head_of(learned.tensors), features)


def answers_alike(before: Model, after: Model, index: int) -> bool:
    """Whether every tensor on which task `index` depends is unchanged, so that its score is too."""
    if not is_prompted(after):
        return False
    old, new = (_dependencies(model, index) for model in (before, after))
    return len(old) == len(new) and all(map(torch.equal, old, new))


def _dependencies(model: Model, index: int) -> list[Tensor]:
    prompt, head = task_prompt(model, index), head_of(model.state.tasks[index].tensors)
    return [head.weight, head.bias] if prompt is None else [head.weight, head.bias, prompt]
