"""Add a task that can be updated: class statistics, under no prompt and, if that proves better, under one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ctc.data.structure import ancestors
from ctc.data.task import Examples, Splits, Task, joined
from ctc.data.templates import tokenize
from ctc.encoder.network import AnyPrompt
from ctc.errors import BadInput, arg, setting
from ctc.events import Listener, Notice, ignore
from ctc.model.borrowing import best_lender, larger_lender, with_loan
from ctc.model.damage import require_whole
from ctc.model.effort import may_prompt, with_effort
from ctc.model.inference import corpus_scores, given_labels, labels_by, own_classes
from ctc.model.model import Model
from ctc.model.plan import as_read, text_length
from ctc.model.router import SAMPLE_ROWS, points
from ctc.model.sharding import HeldOut, divided, with_rest
from ctc.model.train_task import learn_from, thinned, training_context
from ctc.model.views import as_features, names_as_rows, names_of, prompts_of, with_statistics
from ctc.state import LearnedTask, with_task
from ctc.statistics.algebra import of_names
from ctc.statistics.arrays import Features, Logits, Members
from ctc.statistics.deriving import scorer_of
from ctc.statistics.learning import learn_rows
from ctc.statistics.record import Prompting, Start, Statistics, ViewName, skew, without_prompt
from ctc.statistics.routing import fit_gaussian
from ctc.statistics.scorer import score
from ctc.statistics.targets import Target, target_of
from ctc.statistics.texts import encoded, members_of, texts_of
from ctc.training.adequacy import validation_shortfall
from ctc.training.context import TrainingContext, all_features
from ctc.training.estimating import notice_duration
from ctc.training.exhaustion import CACHE_ADVICE, within_memory


@dataclass(frozen=True)
class Added:
    model: Model
    # The share of the training texts that were cut.
    cut: float
    # None unless class statistics gave it.
    held_out: HeldOut | None = None
    # Without statistics: the rows as they were encoded, so that they need not be again.
    context: TrainingContext | None = None
    # The earlier task whose prompt it answers under.
    lender: str | None = None


def add_task(model: Model, splits: Splits, notify: Listener = ignore, *, sizes: Sequence[int] = ()) -> Added:
    """The model with one more task, which has class statistics if the plan or its several labels call for them.

    `sizes` has earlier tasks' training rows, in order. A task without statistics borrows a prompt only from those.
    """
    if not (model.plan.updatable or splits.task.multi_label):
        return _with_head(model, splits, notify, sizes)
    first, rest = divided(splits)
    added, index = _with_statistics(model, first, notify), len(model.state.tasks)
    if not rest:
        return added
    learned = added.model.state.tasks[index]
    assert learned.statistics
    if learned.trained_parameters:
        notify(Notice(f"{splits.task.name}: its prompt trained on a sample of {len(first.train):,} rows."))
    # The sample favours rare classes, so it does not show how uneven the task's are.
    counts = np.bincount(splits.train.labels + splits.validation.labels).astype(np.float32)
    learned = replace(learned, statistics=replace(learned.statistics, start=Start(named=False, skew=skew(counts))))
    grown = replace(added.model, state=with_task(added.model.state, index, learned))
    grown, _, last = with_rest(grown, index, rest, notify)
    held_out = last if len(last.examples) > len(first.validation) else added.held_out
    return replace(added, model=grown, held_out=held_out if splits.validation_is_spare else None)


def _with_head(model: Model, splits: Splits, notify: Listener, sizes: Sequence[int]) -> Added:
    if splits.train.weights:
        raise BadInput(
            f"{arg('weight')} needs class statistics. Use the default method, with {setting('updatable', True)}."
        )
    context = training_context(with_effort(model), splits, notify)
    with within_memory(f"learning task '{context.task.name}'", f"Earlier tasks are intact. {CACHE_ADVICE}"):
        context = replace(context, lender=larger_lender(model, context, sizes))
    return Added(learn_from(model, context), float(context.train.corpus.cut.mean()), None, context)


def _with_statistics(model: Model, splits: Splits, notify: Listener) -> Added:
    """The splits must fit in one shard."""
    prompted = may_prompt(model.plan, len(splits.task.labels))
    # Without a prompt only the router's sample gains by the cache, which is not worth much memory.
    caches = prompted or (len(splits.train) <= 10 * SAMPLE_ROWS and not model.workers)
    context = training_context(with_effort(model), splits, notify, caches=caches)
    trains = _trains_a_prompt(model, context)
    if trains:
        notice_duration(context, always=model.plan.effort == "best")
    # The statistics judge the prompt, so the method needs validation rows only to choose an epoch.
    chooses = context.schedule.keep == "best" and not context.task.multi_label
    sample = thinned(context, splits.train)
    grown = learn_from(model, sample if chooses else replace(sample, validation=None), train=trains)
    with within_memory(f"learning task '{context.task.name}'", f"Earlier tasks are intact. {CACHE_ADVICE}"):
        borrows = prompted and not trains
        lender = best_lender(model, context) if borrows else None
        grown = with_loan(grown, lender) if lender else grown
        prompting = Prompting(bool(lender), len(context.task.labels)) if trains or lender else None
        statistics, logits = _statistics(grown, context, splits, prompting)
    index = len(model.state.tasks)
    state = with_task(grown.state, index, with_statistics(grown.state.tasks[index], statistics))
    cut, held_out = (
        float(context.train.corpus.cut.mean()),
        None if logits is None else HeldOut(splits.validation, logits),
    )
    return Added(replace(grown, state=state), cut, held_out, lender=lender.task.name if lender else None)


def held_out_labels(added: Added, validation: Examples, notify: Listener) -> tuple[Examples, Sequence[tuple[int, ...]]]:
    """The rows by which to judge the newest task, and the labels that it gave them without having learned them."""
    model, index = added.model, len(added.model.state.tasks) - 1
    if added.held_out:
        return added.held_out.examples, given_labels(model, index, added.held_out.logits)
    if not (added.context and added.context.validation):
        return validation, labels_by([model], index, validation.rows, notify)[0]
    scores = corpus_scores(model, index, validation.rows, added.context.validation.corpus, notify)
    return validation, given_labels(model, index, own_classes(model, index, scores.logits))


def add_names(model: Model, task: Task, notify: Listener = ignore) -> Model:
    """The model with one more task, which knows only its labels' names."""
    require_whole(model.settings, model.state, "A damaged model cannot learn. ")
    task, length = as_read(model.plan, task), text_length(model.plan, task, len(model.state.tasks))
    routing = fit_gaussian(points(model.network, names_as_rows(task) * 2, notify))
    # A number says nothing of its class.
    start = Start(named=all(any(map(str.isalpha, label)) for label in task.labels), skew=0.0)
    statistics = replace(_before_any_row(model, task, length, None), start=start)
    added = with_statistics(LearnedTask(task, length, {}, 0, routing), statistics)
    return replace(model, state=with_task(model.state, len(model.state.tasks), added))


def _before_any_row(model: Model, task: Task, max_length: int, prompting: Prompting | None) -> Statistics:
    untidy, tidy = tokenize(["The  A\nOf", "the a of"], model.plan.checkpoint.tokenizer)
    target, names = target_of(task.multi_label), names_of(model.network, task, max_length)
    return of_names(target, names, prompting=prompting, tokens=model.plan.token_weights, exact=untidy != tidy)


def _trains_a_prompt(model: Model, context: TrainingContext) -> bool:
    """Where a prompt may help, if held-out rows could show that or the user has set how to train."""
    judged = context.validation is not None and not validation_shortfall(context)
    return may_prompt(model.plan, len(context.task.labels)) and (judged or bool(model.plan.overrides))


def _statistics(
    model: Model, context: TrainingContext, splits: Splits, prompting: Prompting | None
) -> tuple[Statistics, Logits | None]:
    """The newest task's statistics, and its validation rows' logits from statistics that lack them.

    If it has trained its prompt, only the validation rows can judge that.
    """
    task, notify, trained, index = context.task, context.notify, len(splits.train), len(model.state.tasks) - 1
    blank, trains = _before_any_row(model, task, context.max_length, prompting), prompting and not prompting.borrowed
    features = _features(model, context, prompts_of(model, index, blank.views))
    taken = joined(splits.train, splits.validation) if splits.validation_is_spare else splits.train
    texts = texts_of(blank, taken)
    rows = encoded(texts, {view: own[texts.first] for view, own in features.items()})
    learning = learn_rows(blank, rows, notify, texts.first >= trained if trains else None, ancestors=ancestors(task))
    if not splits.validation:
        return learning.statistics, None

    def held_out(choice: Statistics) -> Logits:
        if splits.validation_is_spare:
            return learning.held_out[choice.answering][texts.places[trained:]]
        return score(scorer_of(choice), features[choice.answering][trained:], splits.validation.rows)[0]

    statistics, logits = learning.statistics, held_out(learning.statistics)
    if trains and not validation_shortfall(context):
        plain, truth = held_out(without_prompt(statistics)), members_of(splits.validation, len(task.labels))
        if not _is_better(statistics.target, logits, plain, truth, splits.validation.weights):
            notify(Notice(f"{task.name}: its prompt did no better on the held-out rows, so it answers without one."))
            return without_prompt(statistics), plain
    return statistics, logits


def _features(
    model: Model, context: TrainingContext, prompts: Mapping[ViewName, AnyPrompt | None]
) -> Mapping[ViewName, Features]:
    """Of the training rows, and then the validation rows."""
    parts = [part for part in (context.train, context.validation) if part]
    if model.workers and context.train.corpus.cache is None:
        rows = [row for part in parts for row in part.rows]
        return model.workers(context.task, context.max_length, rows, prompts, context.notify)[0]

    def under(prompt: AnyPrompt | None) -> Features:
        raw = torch.cat([all_features(context, part, prompt, "describing") for part in parts])
        return as_features(context.network, context.train.corpus, raw)

    return {view: under(prompt) for view, prompt in prompts.items()}


def _is_better(target: Target, one: Logits, other: Logits, truth: Members, weights: Sequence[float]) -> bool:
    """In log loss, by any amount. A few dozen rows seldom prove a gain, and prompts help far more often than harm."""
    return bool(np.average(target.loss(one, truth) - target.loss(other, truth), weights=weights or None) < 0)
