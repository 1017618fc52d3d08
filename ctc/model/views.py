"""What class statistics see of a task: its labels' names, and its texts under no prompt and under its own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ctc.data.tables.names import words_of
from ctc.data.task import Row, Task
from ctc.encoder.corpus import Corpus, build_corpus, with_cache
from ctc.encoder.features import corpus_features
from ctc.encoder.network import AnyPrompt, Network, Prompt
from ctc.events import Listener
from ctc.heads.label_words import label_directions
from ctc.heads.linear import Head, head_of, head_tensors
from ctc.model.damage import methods_part
from ctc.model.model import Model
from ctc.prompts.bank import stored_prompt
from ctc.state import LearnedTask
from ctc.statistics.arrays import Features
from ctc.statistics.features import normalised
from ctc.statistics.record import Statistics, ViewName
from ctc.statistics.storing import as_stored
from ctc.statistics.summary import Names
from ctc.statistics.texts import Encoded, Texts, encoded

# Measured: how far a name lies from the mean of all names, for a sentence encoder's states of unit length.
_NAME_LENGTH = 0.75


def own_prompt(model: Model, task: int) -> Prompt | None:
    """The prompt that the method has for the task."""
    return stored_prompt(model.plan.bank, *methods_part(model.state, task))


def answering_prompt(model: Model, task: int) -> Prompt | None:
    """The prompt under which the task answers, which is none if its statistics have set the method's aside."""
    statistics = model.state.tasks[task].statistics
    return None if statistics and not statistics.prompting else own_prompt(model, task)


def as_features(network: Network, corpus: Corpus, raw: torch.Tensor) -> Features:
    return normalised(raw.numpy(force=True), network.backbone.checkpoint.width, corpus.overlap.shape[1])


def features_under(network: Network, corpus: Corpus, prompt: Prompt | None, stage: str, notify: Listener) -> Features:
    return as_features(network, corpus, corpus_features(network, corpus, prompt, stage=stage, notify=notify))


def prompts_of(model: Model, task: int, views: Iterable[ViewName]) -> dict[ViewName, AnyPrompt | None]:
    return {view: own_prompt(model, task) if view == "prompted" else None for view in views}


def read_rows(
    network: Network,
    task: Task,
    max_length: int,
    rows: Sequence[Row],
    prompts: Mapping[ViewName, AnyPrompt | None],
    notify: Listener,
) -> tuple[dict[ViewName, Features], int]:
    """The rows' features under each prompt, and how many of them were cut."""
    corpus = build_corpus(network, task, rows, max_length)
    if len(prompts) > 1:
        corpus = with_cache(network, corpus, network.runtime.cache_bytes, notify)
    features = {view: features_under(network, corpus, own, "describing", notify) for view, own in prompts.items()}
    return features, int(corpus.cut.sum())


def encode(model: Model, task: int, texts: Texts, views: Collection[ViewName], notify: Listener) -> tuple[Encoded, int]:
    """The texts as a learned task sees them, and how many of them were cut."""
    if not texts.rows:
        return encoded(texts, {}), 0
    learned, read = model.state.tasks[task], model.workers or partial(read_rows, model.network)
    features, cut = read(learned.task, learned.max_length, texts.rows, prompts_of(model, task, views), notify)
    return encoded(texts, features), cut


def names_as_rows(task: Task) -> list[Row]:
    words = task.label_words or (" ".join(words_of(label)) or label for label in task.labels)
    return [(text,) * len(task.fields) for text in words]


def names_of(network: Network, task: Task, max_length: int) -> Names:
    """What the labels' names say, with no row to go by."""
    corpus = build_corpus(network, task, names_as_rows(task), max_length)
    raw = corpus_features(network, corpus, None)
    origin = normalised(raw.numpy(force=True), network.backbone.checkpoint.width, corpus.overlap.shape[1]).mean(axis=0)
    directions = label_directions(network, task, raw.mean(dim=0)).numpy(force=True)
    # Names that read alike must not be told apart by their rounding errors.
    lengths = np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-4 * float(raw.norm(dim=1).mean()) + 1e-12)
    return Names(origin, _NAME_LENGTH * directions / lengths)


def with_statistics(learned: LearnedTask, statistics: Statistics) -> LearnedTask:
    """The task with these statistics in place of any that it had."""
    if learned.tensors:
        # Later tasks compare themselves with the method's head. It follows the labels, so a dropped one leaves no row.
        means = statistics.views[statistics.answering].moments.means[: statistics.classes]
        weight = torch.from_numpy(means - means.mean(axis=0)).to(head_of(learned.tensors).weight.device)
        head = Head(weight, weight.new_zeros(len(weight)))
        learned = replace(learned, tensors={**learned.tensors, **head_tensors(head)})
    return replace(learned, statistics=as_stored(statistics))
