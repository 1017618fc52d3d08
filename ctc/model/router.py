"""Where texts lie for the router, and the Gaussian by which it knows a new task's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor

from ctc.data.task import Row, Task
from ctc.encoder.corpus import Batch, Corpus, build_corpus, subset, with_cache
from ctc.encoder.features import corpus_features, sentence_vectors
from ctc.encoder.network import Network, Prompt, mean_state
from ctc.encoder.runtime import autocast
from ctc.errors import arg, setting
from ctc.events import Listener, TasksOverlap, ignore
from ctc.state import LearnedTask, State, require_routable
from ctc.statistics.arrays import unit
from ctc.statistics.routing import Gaussian, Points, Router, fit_gaussian, likeliest_tasks
from ctc.store.pins import Sentence
from ctc.training.context import TrainingContext, stream
from ctc.training.exhaustion import within_memory

SAMPLE_ROWS = 256
# Stored Gaussians depend on this length, and on the layer that `points` reads.
LENGTH = 128
# `learn` says so when this share of a task's texts goes to another.
CONFUSED = 0.2
_ADVICE = f"The model is intact. Try {setting('device', 'cpu')}."
_BARE = Task("bare", ("text",), (), templates=("{text}",))
# Under these read-outs, a task's usual template is the bare text.
_NO_MARK = ("mean", "cls")


@dataclass(frozen=True)
class Routed:
    """Some rows' points and, if a task could go on from where the router stopped, their states there."""

    points: Points
    corpus: Corpus | None = None
    # By their fields joined into one.
    places: Mapping[Row, int] = field(default_factory=dict)


@within_memory("routing", _ADVICE)
def read_for_routing(network: Network, rows: Sequence[Row], notify: Listener) -> Routed:
    if network.split != routing_depth(network) or network.readout not in _NO_MARK:
        return Routed(points(network, rows, notify))
    texts, length = [(" ".join(row),) for row in rows], min(LENGTH, network.backbone.checkpoint.window)
    corpus = with_cache(network, build_corpus(network, _BARE, texts, length), network.runtime.cache_bytes, notify)
    return Routed(_points_in(network, corpus), corpus, {text: place for place, text in enumerate(texts)})


def routed_corpus(routed: Routed | None, learned: LearnedTask, rows: Sequence[Row]) -> Corpus | None:
    """The router's corpus, if it has these rows just as the task would read them."""
    if not (routed and routed.corpus and _reads_bare_text(learned.task) and all(row in routed.places for row in rows)):
        return None
    places = [routed.places[row] for row in rows]
    whole = not routed.corpus.cut[places].any() and routed.corpus.lengths[places].max() <= learned.max_length
    return routed.corpus if whole else None


def _reads_bare_text(task: Task) -> bool:
    return task.templates == (f"{{{task.fields[0]}}}",) and len(task.fields) == task.pieces == 1


def _points_in(network: Network, corpus: Corpus) -> Points:
    """From the states that enter the first prompted layer, which must be the one after the router's."""

    def read(network: Network, batch: Batch, prompt: Prompt | None) -> Tensor:
        adapter, encoder = network.backbone.checkpoint.adapter, network.backbone.encoder
        with autocast(network.runtime):
            return mean_state(adapter.normalised(encoder, network.split, batch.states), batch.layout).float()

    return unit(corpus_features(network, corpus, None, read=read).numpy(force=True))


@within_memory("routing", _ADVICE)
def points(network: Network, rows: Sequence[Row], notify: Listener = ignore) -> Points:
    """Each row's mean state in the middle layer, at unit length."""
    # A sentence encoder's own pooling and Dense layers are for its last layer.
    plain = replace(network.backbone, checkpoint=replace(network.backbone.checkpoint, settled=Sentence()))
    vectors = sentence_vectors(
        replace(network, backbone=plain), routing_depth(network), rows, LENGTH, "routing", notify
    )
    return unit(vectors.numpy(force=True))


def routing_depth(network: Network) -> int:
    return (network.depth + 1) // 2


def router_of(state: State) -> Router:
    require_routable(state)
    return Router([learned.routing for learned in state.tasks if learned.routing])


def learn_gaussian(context: TrainingContext, state: State) -> Gaussian:
    """The Gaussian of a sample of the new task's training texts."""
    chosen = stream(context, "routing").permutation(len(context.train.rows))[:SAMPLE_ROWS]
    network, sample = context.network, subset(context.train.corpus, np.sort(chosen))
    cached = sample.cache is not None and network.split == routing_depth(network) and _reads_bare_text(context.task)
    if cached and not sample.cut.any() and sample.lengths.max() <= LENGTH:
        seen = _points_in(network, sample)[chosen.argsort().argsort()]
    else:
        seen = points(network, [context.train.rows[index] for index in chosen], context.notify)
    if state.tasks and len(seen) >= 8:
        _notice_overlap(state, context.task.name, seen, context.notify)
    return fit_gaussian(seen)


def _notice_overlap(state: State, name: str, seen: Points, notify: Listener) -> None:
    """Say so if the new task's texts pass for another's. Half are routed, with the task known from the other half."""
    went = likeliest_tasks(Router([*router_of(state).gaussians, fit_gaussian(seen[::2])]), seen[1::2])
    shares = np.bincount(went, minlength=len(state.tasks) + 1)[:-1] / len(went)
    if shares.max() >= CONFUSED:
        other = state.tasks[shares.argmax()].task.name
        overlap = f"{name}: {shares.max():.0%} of its texts look like those of '{other}'."
        notify(TasksOverlap(f"{overlap} To predict them, pass {arg('task')}."))
