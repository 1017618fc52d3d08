"""Learn more rows than memory holds: first a sample, which is vetted and trains any prompt, and then the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from jaxtyping import Bool

from ctc.data.held import Places
from ctc.data.shards import loaded, sample_and_rest, shard_size, shards
from ctc.data.structure import ancestors
from ctc.data.task import Examples, Splits, joined, select
from ctc.events import Event, Listener, Progress
from ctc.model.model import Model
from ctc.model.views import encode, with_statistics
from ctc.state import with_task
from ctc.statistics.arrays import Logits
from ctc.statistics.learning import learn_rows
from ctc.statistics.record import Statistics
from ctc.statistics.texts import Texts, texts_of
from ctc.training.exhaustion import CACHE_ADVICE, within_memory

# A class loses to a prompt that trains without it. So the sample has this many of its texts, if there is room.
_FEWEST_IN_THE_SAMPLE = 50


@dataclass(frozen=True)
class Tally:
    """How many texts were learned, and of those how many were corrected, could not be checked, and were cut."""

    texts: int
    corrected: int
    unchecked: int
    cut: int
    # The labels that some of them have gained or lost.
    touched: Bool[np.ndarray, " classes"]


@dataclass(frozen=True)
class HeldOut:
    """Rows, with their logits from statistics or a head that had not learned them."""

    examples: Examples
    logits: Logits


def tally_of(texts: Texts, cut: int) -> Tally:
    touched = (texts.members != texts.former).any(axis=0)
    return Tally(len(texts.rows), int(texts.corrected.sum()), int(texts.unchecked.sum()), cut, touched)


def together(one: Tally, other: Tally) -> Tally:
    return Tally(**{name: own + getattr(other, name) for name, own in vars(one).items()})


def first_and_rest(examples: Examples, size: int, classes: int) -> tuple[Examples, Examples]:
    return sample_and_rest(examples, size, fewest=min(_FEWEST_IN_THE_SAMPLE, size // (2 * classes)))


def divided(splits: Splits) -> tuple[Splits, Examples]:
    """The splits cut down to one shard, and the rows to learn that this leaves out."""
    classes = len(splits.task.labels)
    if len(splits.train) + len(splits.validation) <= (size := shard_size(splits.train.rows, classes)):
        return splits, Examples()
    validation, spare = sample_and_rest(splits.validation, max(size // 10, size - len(splits.train)))
    train, rest = first_and_rest(splits.train, max(size - len(validation), 2), classes)
    return replace(splits, train=train, validation=validation), joined(
        rest, spare
    ) if splits.validation_is_spare else rest


def changed_rows(statistics: Statistics, examples: Examples, parts: Iterable[Places]) -> tuple[Examples, int]:
    """Those that the task does not have as they are, and how many distinct texts there are in all. None is encoded."""
    found, distinct = [], 0
    for places in parts:
        texts = texts_of(statistics, loaded(examples, places))
        found.append(places[texts.changed[texts.places]])
        distinct += len(texts.rows)
    return select(examples, np.sort(np.concatenate(found))), distinct


@within_memory("learning", f"The model is intact. {CACHE_ADVICE}")
def with_rest(
    model: Model, index: int, rest: Examples, notify: Listener, *, fair: bool = True
) -> tuple[Model, Tally, HeldOut]:
    """The model whose task has learned the rows too, shard by shard, under the prompt that it has.

    Only the last shard is cross-validated, as the statistics are by then nearly those that will answer. It calibrates
    them if the rows are a `fair` sample of what the task will see.
    """
    learned = model.state.tasks[index]
    statistics = learned.statistics
    assert statistics
    size = shard_size(rest.rows, statistics.classes)
    last, others = sample_and_rest(rest, size)
    parts = shards(others, size)
    in_turn, count = chain((loaded(others, places) for places in parts), [last]), len(parts) + 1
    tally = Tally(0, 0, 0, 0, np.zeros(statistics.classes, bool))
    for number, part in enumerate(in_turn, start=1):
        tell, given = partial(_in_shard, f"{number}/{count}", notify), texts_of(statistics, part)
        rows, cut = encode(model, index, given[given.changed], statistics.views, tell)
        unscored = np.full(len(rows.terms), not (fair and number == count))
        learning = learn_rows(statistics, rows, tell, picked=unscored, ancestors=ancestors(learned.task))
        statistics, tally = learning.statistics, together(tally, tally_of(rows.texts, cut))
    held_out = HeldOut(
        select(last, rows.texts.first[learning.scored]), learning.held_out[statistics.answering][learning.scored]
    )
    return replace(model, state=with_task(model.state, index, with_statistics(learned, statistics))), tally, held_out


def _in_shard(which: str, notify: Listener, event: Event) -> None:
    notify(replace(event, stage=f"shard {which}: {event.stage}") if isinstance(event, Progress) else event)
