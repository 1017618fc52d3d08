"""From texts to logits. `run`, `learn`, `eval`, `predict` and `serve` all come this way."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from ctc.data.shards import runs
from ctc.data.task import Row
from ctc.encoder.corpus import Corpus, build_corpus, subset, with_cache
from ctc.errors import setting
from ctc.events import Listener, ignore
from ctc.model.damage import methods_part
from ctc.model.model import Model
from ctc.model.router import Routed, routed_corpus
from ctc.model.views import answering_prompt, features_under
from ctc.prediction.deciding import decide
from ctc.prediction.predictor import Scored
from ctc.state import LearnedTask, are_equal
from ctc.statistics.arrays import Logits
from ctc.statistics.scorer import score
from ctc.training.context import EvaluationContext
from ctc.training.exhaustion import within_memory

_ADVICE = f"The model is intact. Score fewer texts at a time, or try {setting('device', 'cpu')}."


@within_memory("scoring", _ADVICE)
def scores_by_task(
    model: Model, asked: Mapping[int, Sequence[Row]], notify: Listener = ignore, routed: Routed | None = None
) -> dict[int, Scored]:
    """For each task, its rows' scores: of its own classes, then those of other tasks if they compete.

    A row is tokenised, and runs through the lower layers, once for the router and all the tasks that read it alike.
    """
    network, found = model.network, {}
    alike = defaultdict(list)
    for task in asked:
        alike[reading_of(model.state.tasks[task])].append(task)
    for tasks in alike.values():
        first, rows = model.state.tasks[tasks[0]], [*dict.fromkeys(row for task in tasks for row in asked[task])]
        if routed and (corpus := routed_corpus(routed, first, rows)):
            places = routed.places
        else:
            places = {row: place for place, row in enumerate(rows)}
            bound = network.runtime.cache_bytes if len(tasks) > 1 else 0
            corpus = with_cache(network, build_corpus(network, first.task, rows, first.max_length), bound, ignore)
        for task in tasks:
            chosen, firsts, order = np.unique([places[row] for row in asked[task]], True, True)
            own = corpus_scores(model, task, [asked[task][i] for i in firsts], subset(corpus, chosen), notify)
            cut, fit = corpus.cut[chosen[order]].tolist(), None if own.fit is None else own.fit[order]
            found[task] = replace(own, logits=own.logits[order], cut=cut, fit=fit)
    return found


def all_logits(model: Model, task: int, rows: Sequence[Row], notify: Listener = ignore) -> Logits:
    return scores_by_task(model, {task: rows}, notify)[task].logits


@within_memory("scoring", _ADVICE)
def corpus_scores(model: Model, task: int, rows: Sequence[Row], corpus: Corpus, notify: Listener) -> Scored:
    """The same, for one task's rows that are encoded already."""
    plan, (state, index) = model.plan, methods_part(model.state, task)
    if scorer := model.scorer(task):
        prompt, stage = answering_prompt(model, task), f"scoring {model.state.tasks[task].task.name}"
        logits, fit = score(scorer, features_under(model.network, corpus, prompt, stage, notify), rows)
        return Scored(logits, (), fit)
    context = EvaluationContext(model.network, index, rows, corpus, plan.task_known, plan.loss, notify)
    return Scored(plan.method.score(plan.options, context, state).float().numpy(force=True), ())


def given_labels(model: Model, task: int, logits: Float[ndarray, "rows classes"]) -> list[tuple[int, ...]]:
    """The labels that each row is given: exactly one, unless the task is multi-label."""
    chosen = decide(model.state.tasks[task].task, model.scorer(task), logits).given
    return [tuple(np.flatnonzero(row).tolist()) for row in chosen]


@within_memory("scoring", _ADVICE)
def labels_by(
    models: Sequence[Model], task: int, rows: Sequence[Row], notify: Listener
) -> list[Sequence[tuple[int, ...]]]:
    """The labels that a task gives the rows in each of its versions. Those that encode a row alike do so once."""
    last, shared = models[-1], cache(tuple)
    found = [list[tuple[int, ...]]() for _ in models]
    alike = len(models) > 1 and all(_encode_alike(last, each, task) for each in models[:-1])
    for run in runs(rows, len(last.state.tasks[task].task.labels)):
        if alike:
            learned, prompt = last.state.tasks[task], answering_prompt(last, task)
            corpus = build_corpus(last.network, learned.task, run, learned.max_length)
            features = features_under(last.network, corpus, prompt, f"scoring {learned.task.name}", notify)
        for model, own in zip(models, found, strict=True):
            scorer = model.scorer(task)
            logits = score(scorer, features, run)[0] if alike and scorer else task_logits(model, task, run, notify)
            own += map(shared, given_labels(model, task, logits))
    return [*found]


def _encode_alike(one: Model, other: Model, task: int) -> bool:
    first, second = (each.state.tasks[task] for each in (one, other))
    readable = bool(first.statistics and second.statistics) and reading_of(first) == reading_of(second)
    return readable and are_equal(answering_prompt(one, task), answering_prompt(other, task))


def own_classes(model: Model, task: int, logits: Float[ndarray, "rows competing"]) -> Float[ndarray, "rows classes"]:
    """The logits that count once the task is named."""
    return logits[:, : len(model.state.tasks[task].task.labels)]


def task_logits(model: Model, task: int, rows: Sequence[Row], notify: Listener = ignore) -> Logits:
    """The logits of one task's own classes."""
    return own_classes(model, task, all_logits(model, task, rows, notify))


def answers_alike(before: Model, after: Model, task: int) -> bool:
    """Whether all on which the task's answers depend is unchanged."""
    updated = before.state.tasks[task].statistics is not after.state.tasks[task].statistics
    if updated or (after.plan.method.adapts_encoder and (after.state.shared or not after.plan.task_known)):
        return False
    old, new = ([*m.state.tasks[task].tensors.values(), answering_prompt(m, task)] for m in (before, after))
    return len(old) == len(new) and all(map(are_equal, old, new))


def reading_of(learned: LearnedTask) -> tuple[str, int]:
    """A key that is equal for tasks that turn a row into the same tokens, whatever their columns are called."""
    templates = "\n".join(learned.task.templates)
    for index, field in enumerate(learned.task.fields):
        templates = templates.replace(f"{{{field}}}", f"\0{index}\0")
    return f"{len(learned.task.fields)} {learned.task.pieces} {templates}", learned.max_length
