"""Add a task to a model, or take one away. The model that is given stays as it was."""

from dataclasses import replace

import numpy as np
import torch

from ctc.core.seeds import numpy_stream
from ctc.data.task import Examples, Splits
from ctc.encoder.corpus import build_corpus, cache_bytes, subset, with_cache
from ctc.errors import BadInput, setting
from ctc.events import Event, Listener, Notice, TrainingUndone, ignore
from ctc.losses.cross_entropy import binary_cross_entropy
from ctc.methods import METHODS
from ctc.methods.method import Learned
from ctc.model.damage import methods_part, require_whole, with_refusals
from ctc.model.model import Model
from ctc.model.plan import as_read, schedule, text_length
from ctc.model.router import learn_gaussian
from ctc.spec import Settings
from ctc.state import LearnedTask, State, kept_examples, place_of, task_names
from ctc.statistics.texts import members_of
from ctc.training.context import Labelled, TrainingContext
from ctc.training.exhaustion import CACHE_ADVICE, within_memory


def training_context(
    model: Model, splits: Splits, notify: Listener = ignore, *, caches: bool = True
) -> TrainingContext:
    """The splits encoded as the model's next task, with the schedule that their size calls for."""
    require_whole(model.settings, model.state, "A damaged model cannot learn. ")
    task, length = as_read(model.plan, splits.task), text_length(model.plan, splits.task, len(model.state.tasks))
    if length < model.plan.max_length:
        notify(Notice(f"{task.name}: texts are cut at {length} tokens, to fit the backbone's window."))
    if not caches:
        model = replace(model, network=replace(model.network, runtime=replace(model.network.runtime, cache_bytes=0)))
    return context_as_read(model, replace(splits, task=task), length, notify)


def context_as_read(
    model: Model, splits: Splits, length: int, notify: Listener, *, earlier_rows: int = 0
) -> TrainingContext:
    """The same for a task whose templates are settled, and whose texts are cut at `length`."""
    network, plan, task = model.network, model.plan, splits.task

    def labelled(examples: Examples, bound: int) -> Labelled:
        corpus = with_cache(network, build_corpus(network, task, examples.rows, length), bound, notify)
        labels = members_of(examples, len(task.labels)) if task.multi_label else examples.labels
        return Labelled(corpus, torch.tensor(labels, dtype=torch.int64, device=network.runtime.device), examples.rows)

    with within_memory(f"reading task '{task.name}'", f"Earlier tasks are intact. {CACHE_ADVICE}"):
        train = labelled(splits.train, network.runtime.cache_bytes)
        left = network.runtime.cache_bytes - cache_bytes(train.corpus)
        wanted = splits.validation and (plan.updatable or task.multi_label or not plan.method.gradient_free)
        validation = labelled(splits.validation, left) if wanted else None
    tokens, first = int(train.corpus.lengths.sum()), not model.state.tasks
    steps = schedule(plan, len(splits.train), tokens, first_task=first, earlier_rows=earlier_rows)
    loss = binary_cross_entropy if task.multi_label else plan.loss
    return TrainingContext(network, task, train, validation, steps, loss, plan.seed, plan.task_known, length, notify)


def thinned(context: TrainingContext, train: Examples) -> TrainingContext:
    """A prompt counts all its rows alike. So one that is lighter than its class's mean is kept only that often."""
    if not train.weights:
        return context
    weights, labels = np.array(train.weights), np.array(train.labels)
    means = np.bincount(labels, weights)[labels] / np.bincount(labels)[labels]
    kept = np.flatnonzero(
        numpy_stream(context.seed, context.task.name, "weights").random(len(labels)) * means < weights
    )
    own = context.train
    return replace(
        context, train=Labelled(subset(own.corpus, kept), own.labels[kept], [own.rows[row] for row in kept.tolist()])
    )


def learn_from(model: Model, context: TrainingContext, *, train: bool = True) -> Model:
    """The model with the context's task added. Unless it is to `train`, the task has only what routes texts to it."""
    state, task, undoings = model.state, context.task, list[Event]()

    def notify(event: Event) -> None:
        if isinstance(event, TrainingUndone):
            undoings.append(event)
        context.notify(event)

    with within_memory(f"learning task '{task.name}'", f"Earlier tasks are intact. {_advice(model, context)}"):
        seen, _ = methods_part(state, len(state.tasks))
        plan, watched = model.plan, replace(context, notify=notify)
        learned = plan.method.learn(plan.options, watched, seen) if train else Learned({}, state.shared, 0)
        routing = learn_gaussian(context, state)
    added = LearnedTask(
        task, context.max_length, learned.own, learned.trained_parameters, routing, undone=bool(undoings)
    )
    if kept := kept_examples(added):
        warning = f"{task.name}: {model.settings.method} keeps {kept:,} training texts in the model."
        context.notify(Notice(warning, warning=True))
    changes = {old.task.name: new for old, new in zip(seen.tasks, learned.revised, strict=bool(learned.revised))}
    earlier = (replace(old, tensors={**old.tensors, **changes.get(old.task.name, {})}) for old in state.tasks)
    return replace(model, state=State(learned.shared, (*earlier, added)))


def _advice(model: Model, context: TrainingContext) -> str:
    size = context.schedule.batch_size
    if size == 1 or model.plan.method.gradient_free:
        return CACHE_ADVICE
    return f"Try {setting('batch_size', size // 2)}, {setting('cache_mb', 0)}, or {setting('device', 'cpu')}."


def without_task(settings: Settings, state: State, name: str) -> State:
    """The state less one task. Raises `BadInput` if later tasks are built on it."""
    index = place_of(state, name)
    later = task_names(state)[index + 1 :]
    if later and METHODS[settings.method].builds_on_earlier:
        raise BadInput(
            f"Under {settings.method}, later tasks ({', '.join(later)}) are scored with what '{name}' learned, "
            "so it cannot be removed. Forget those first, the newest first."
        )
    tasks = state.tasks[:index] + state.tasks[index + 1 :]
    return with_refusals(settings, State(state.shared, tasks)) if tasks else State()
