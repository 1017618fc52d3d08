"""The logits and features by which `review` ranks rows."""

from collections.abc import Sequence
from dataclasses import replace

from ctc.data.task import Examples, Row, Task
from ctc.data.templates import for_readout
from ctc.encoder.corpus import build_corpus, with_cache
from ctc.encoder.network import Network
from ctc.events import Listener
from ctc.model.inference import corpus_scores, own_classes
from ctc.model.model import Model
from ctc.model.views import features_under, names_of
from ctc.statistics.algebra import of_names, with_labels, without_rows
from ctc.statistics.arrays import Features, Logits
from ctc.statistics.copies import families
from ctc.statistics.learning import learn_rows
from ctc.statistics.record import Statistics, without_prompt
from ctc.statistics.summary import Names
from ctc.statistics.targets import target_of
from ctc.statistics.texts import Encoded, distinct_texts, encoded, members_of


def names_for_review(model: Model, index: int, task: Task) -> Names:
    return names_of(_plain(model), _as_read(model, task), model.state.tasks[index].max_length)


def _as_read(model: Model, task: Task) -> Task:
    return for_readout(replace(task, templates=()), "mean") if model.plan.method.own_readout else task


def unseen_logits(
    model: Model, index: int, task: Task, names: Names, examples: Examples, notify: Listener
) -> tuple[Logits, Statistics]:
    """Each row's logits from statistics that hold neither itself nor its near copies, and those that hold all rows.

    `task` is the model's task `index`, with any further labels of the rows after its own.
    """
    learned, network = model.state.tasks[index], _plain(model)
    corpus = build_corpus(network, _as_read(model, task), examples.rows, learned.max_length)
    # No prompt has a say, as one that was trained on a row would vouch for it.
    features = features_under(network, corpus, None, "describing", notify)
    others = blank = of_names(target_of(task.multi_label), names)

    def given_to(statistics: Statistics) -> Encoded:
        texts = distinct_texts(statistics, examples.rows, members_of(examples, len(task.labels)))
        return encoded(texts, {"plain": features[texts.first]})

    if learned.statistics:
        own = with_labels(without_prompt(learned.statistics), blank.names)
        others = _without(own, blank, given_to(own))
    rows = given_to(others)
    learning = learn_rows(others, rows, notify, families=families(rows))
    return learning.held_out["plain"][rows.texts.places], learning.statistics


def _plain(model: Model) -> Network:
    """The frozen backbone. The first token means nothing there to a method that trains the encoder."""
    return replace(model.network, readout="mean") if model.plan.method.own_readout else model.network


def _without(own: Statistics, blank: Statistics, rows: Encoded) -> Statistics:
    """The task's statistics less whatever they have of these rows, or `blank` if they cannot tell what that is."""
    if rows.texts.unchecked.any():
        return blank
    rest = without_rows(replace(own, tokens=None) if rows.texts.known.any() else own, rows)
    if not (own.tokens and rows.texts.known.any()):
        return rest
    # Token weights unlearn a row only in part. They are fitted afresh if these are most of the task's rows.
    return replace(rest, tokens=blank.tokens if rest.counts.sum() < own.counts.sum() / 2 else None)


def logits_and_features(model: Model, index: int, rows: Sequence[Row], notify: Listener) -> tuple[Logits, Features]:
    learned, network = model.state.tasks[index], model.network
    corpus = build_corpus(network, learned.task, rows, learned.max_length)
    corpus = with_cache(network, corpus, network.runtime.cache_bytes, notify)
    logits = own_classes(model, index, corpus_scores(model, index, rows, corpus, notify).logits)
    return logits, features_under(_plain(model), corpus, None, "describing", notify)
