"""After any history, a task's statistics are those of a plain reference that keeps the rows."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from ctc.data.labels import relabelling
from ctc.data.task import Task
from ctc.statistics.algebra import regrouped
from ctc.statistics.ledger import label_matrix
from ctc.statistics.record import Statistics
from ctc.statistics.storing import as_stored
from ctc.statistics.targets import MULTI_LABEL, SINGLE_LABEL
from ctc.statistics.terms import terms_of
from ctc.statistics.token_ridge import rows_with_terms
from tests.statistics import synthetic
from tests.statistics.synthetic import TOPICS, answers, features_of, floats, new_text, topics_of
from tests.tiny import slow

pytestmark = pytest.mark.unchecked

STEPS, MOST_TERMS = 24, 60


@pytest.fixture(autouse=True)
def _small_bounds(monkeypatch):
    bounds = {
        "token_ridge.MOST_TERMS": MOST_TERMS,
        "moments.AXES_A_TASK": 16,
        "moments.FEWEST_AXES": 2,
        "experts.logistic.FEWEST_PAIRS": 100,
    }
    for name, value in bounds.items():
        monkeypatch.setattr(f"ctc.statistics.{name}", value)


@dataclass(frozen=True)
class History:
    statistics: Statistics
    # The label that each topic has now, and all labels in their order.
    label_of: dict
    labels: tuple
    # The reference: for each text, its share of each of its labels.
    kept: dict = field(default_factory=dict)
    # Texts that lost all their labels to drops. Under several labels a text, they stay as examples of no label.
    dropped: tuple = ()
    # Merged labels that shared texts, whose means are estimates.
    estimated: frozenset = frozenset()

    @property
    def several(self):
        return self.statistics.target.multi_label


def true_labels(history, text):
    return sorted({history.label_of[topic] for topic in topics_of(text) if topic in history.label_of})


def new_texts(history, rng, count, topics=None):
    topics = topics or sorted(history.label_of)
    sizes = rng.choices((0, 1, 1, 1, 2, 2), k=count) if history.several else [1] * count
    return [new_text(rng.sample(topics, min(size, len(topics))), rng) for size in sizes]


def old_texts(history, rng, count):
    return rng.sample(sorted(history.kept), min(count, len(history.kept)))


def sent(history, rows):
    """A text's rows vote, and the outcome replaces what it had."""
    kept = dict(history.kept)
    for text in {text for text, _ in rows}:
        votes = Counter(label for other, own in rows if other == text for label in own or [None])
        whole = max(votes.values()) if history.several else votes.total()
        kept[text] = {label: count / whole for label, count in votes.items() if label}
    statistics = synthetic.taught(history.statistics, history.labels, rows) if rows else history.statistics
    return replace(history, statistics=statistics, kept=kept)


def truly(history, texts):
    rows = [(text, true_labels(history, text)) for text in texts]
    return sent(history, [row for row in rows if row[1] or history.several])


def changed(history, rename, drop=()):
    task = Task("task", ("text",), history.labels, multi_label=history.several)
    task, sources = relabelling(task, rename, drop)
    now = {label: rename.get(label, label) for label in history.labels if label not in drop}
    join, kept = max if history.several else sum, {}
    for text, own in history.kept.items():
        left = {now[label] for label in own if label in now}
        if left or not own:
            kept[text] = {label: join(own[old] for old in own if now.get(old) == label) for label in left}
    shared = Counter((text, now[label]) for text, own in history.kept.items() for label in own if label in now)
    estimated = {label for (_, label), count in shared.items() if count > 1 and history.several}
    estimated |= {now[label] for label in history.estimated if label in now}
    return History(
        regrouped(history.statistics, sources),
        {topic: now[label] for topic, label in history.label_of.items() if label in now},
        task.labels,
        kept,
        (*history.dropped, *sorted(history.kept.keys() - kept.keys())),
        frozenset(estimated),
    )


def update(history, rng):
    return truly(history, new_texts(history, rng, rng.choice((1, 5, 20, 40))))


def one_topic(history, rng):
    return truly(history, new_texts(history, rng, rng.choice((3, 30)), [rng.choice(sorted(history.label_of))]))


def repeat(history, rng):
    """Old rows, some twice, with their true labels, and a few new ones."""
    return truly(history, [*old_texts(history, rng, 60), *old_texts(history, rng, 5), *new_texts(history, rng, 2)])


def vote(history, rng):
    texts = old_texts(history, rng, 3) + new_texts(history, rng, 3)
    rows = [(text, true_labels(history, text)) for text in texts for _ in range(rng.randint(1, 9))]
    rows += [(text, [rng.choice(history.labels)]) for text in texts]
    return sent(history, [row for row in rng.sample(rows, len(rows)) if row[1] or history.several])


def correction(history, rng):
    """To any labels, so that `repeat` later has something to put right."""
    sizes = (0, 1, 2) if history.several else (1,)
    return sent(history, [(text, rng.sample(history.labels, rng.choice(sizes))) for text in old_texts(history, rng, 4)])


def new_label(history, rng):
    """With no rows. It may be one that was dropped."""
    topic = rng.choice([topic for topic in TOPICS if topic not in history.label_of] or [None])
    if not topic:
        return history
    labels = (*history.labels, f"{topic} {rng.random()}")
    sources = [*([place] for place in range(len(history.labels))), []]
    statistics = regrouped(history.statistics, sources, synthetic.names_of(labels))
    return replace(history, statistics=statistics, labels=labels, label_of=history.label_of | {topic: labels[-1]})


def rename(history, rng):
    label = rng.choice(history.labels)
    return changed(history, {label: f"{label} again"})


def merge(history, rng):
    return changed(history, dict([rng.sample(history.labels, 2)])) if len(history.labels) > 2 else history


def drop(history, rng):
    return changed(history, {}, [rng.choice(history.labels)]) if len(history.labels) > 2 else history


def dropped_again(history, rng):
    """Under the labels that they have now, if any."""
    texts, other = rng.sample(history.dropped, min(10, len(history.dropped))), history.labels[: not history.several]
    return sent(history, [(text, true_labels(history, text) or other) for text in texts])


def round_trip(history, rng):
    return replace(history, statistics=as_stored(history.statistics))


TRUE_ROWS = (update, one_topic, repeat)
ANY_STEP = (*TRUE_ROWS, update, vote, correction, new_label, new_label, rename, merge, drop, dropped_again)


def assert_counts_and_means_agree(history):
    moments, texts = history.statistics.views["plain"].moments, [*history.kept]
    shares = floats([[history.kept[text].get(label, 0.0) for label in history.labels] for text in texts])
    assert label_matrix(history.statistics.ledger, len(history.labels)).shape[0] == len(texts)
    groups = shares.reshape(-1, len(history.labels))
    if history.several:
        texts += history.dropped
        groups = MULTI_LABEL.groups(np.pad(groups, ((0, len(history.dropped)), (0, 0))))
    assert moments.counts.tolist() == pytest.approx(groups.sum(axis=0).tolist(), abs=1e-3)
    errors = np.linalg.norm(moments.counts[:, None] * moments.means - groups.T @ features_of(texts), axis=1)
    for label, error, count in zip((*history.labels, None), errors, moments.counts, strict=False):
        # An estimate's sum is off by no more than the noise of as many rows.
        assert error < (max(count, 1) ** 0.5 if label in history.estimated else 1e-3), label


def assert_no_term_is_rare(history):
    tokens, texts = history.statistics.tokens, [*history.kept, *history.dropped * history.several]
    assert len(tokens.terms) <= MOST_TERMS
    present = sum(np.isin(tokens.terms, own) for own in terms_of([(text,) for text in texts]))
    assert (present >= 3).all()
    assert (rows_with_terms(tokens) > 2.99).all()


def trial(history):
    """For new texts and each label: whether it is given, and whether it should be."""
    texts = new_texts(history, random.Random(0), 300)
    truth = np.array([[label in true_labels(history, text) for label in history.labels] for text in texts])
    return answers(history.statistics, texts), truth


def f1(given, truth):
    """Over all labels together. With one label a text, that is the accuracy."""
    return float(2 * (given & truth).sum() / (given.sum() + truth.sum()))


@pytest.mark.parametrize("seed", [0, *slow(*range(1, 8))])
@pytest.mark.parametrize("target", [SINGLE_LABEL, MULTI_LABEL], ids=["single-label", "multi-label"])
def test_any_history_leaves_the_statistics_of_its_rows(target, seed):
    rng, labels = random.Random(seed), TOPICS[:5]
    history = History(synthetic.blank(target, labels), {label: label for label in labels}, labels)
    history = truly(history, new_texts(history, rng, 60))
    for step in rng.sample(ANY_STEP * 2, STEPS):
        before, history = history, step(history, rng)
        history = round_trip(history, rng) if rng.random() < 0.5 else history
        assert_counts_and_means_agree(history)
        assert_no_term_is_rare(history)
        given, truth = trial(history)
        if step in TRUE_ROWS:
            assert f1(given, truth) > f1(*trial(before)) - 0.1, step.__name__
        rowless = history.statistics.counts[: len(history.labels)] == 0
        false_alarms = (given & ~truth).mean(axis=0)
        assert (false_alarms[rowless] < (0.15 if history.several else 0.3)).all(), step.__name__
