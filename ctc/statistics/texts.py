"""Rows on their way into the statistics: their distinct texts, with their labels now and as a task has learned them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray

from ctc.data.task import Examples, Row, identity, label_sets
from ctc.statistics.arrays import Features, Mask, Members, winners, zeros
from ctc.statistics.experts.expert import Inputs
from ctc.statistics.ledger import Hashes, look_up, recognised
from ctc.statistics.record import Statistics, ViewName
from ctc.statistics.terms import Terms, terms_of


@dataclass(frozen=True)
class Texts:
    """They are in the order of their hashes, so that the rows' order decides nothing."""

    # Each spelt as the task has learned it, or is to.
    rows: Sequence[Row]
    hashes: Hashes
    # For each text its first row, and for each row its text, or -1 if that has been left out.
    first: Int[ndarray, " rows"]
    places: Int[ndarray, " given"]
    members: Members
    # How often the task has learned the text, under which labels, and to which it may have moved since.
    times: Float[ndarray, " rows"]
    former: Members
    may_be_in: Bool[ndarray, "rows classes"]
    # Whether it passes for new, though the ledger cannot tell.
    unchecked: Mask
    # What each is to count for, and what it was learned with.
    weights: Float[ndarray, " rows"]
    former_weights: Float[ndarray, " rows"]

    @property
    def known(self) -> Mask:
        return self.times > 0

    @property
    def corrected(self) -> Mask:
        return self.known & (np.abs(self.members - self.former) > 1e-5).any(axis=1)

    @property
    def changed(self) -> Mask:
        """Whether each is new, or has other labels or another weight now."""
        return ~self.known | self.corrected | ~np.isclose(self.weights, self.former_weights, atol=0)

    def __getitem__(self, chosen: Mask) -> "Texts":
        places = np.append(np.where(chosen, chosen.cumsum() - 1, -1), -1)[self.places]
        tables = {name: table[chosen] for name, table in vars(self).items() if name not in ("rows", "places")}
        return Texts(rows=[*compress(self.rows, chosen)], places=places, **tables)


@dataclass(frozen=True)
class Encoded:
    """Texts with all that the statistics need of them, so that nothing is encoded twice."""

    texts: Texts
    features: Mapping[ViewName, Features]
    terms: Terms

    def inputs(self, view: ViewName) -> Inputs:
        return Inputs(self.features[view], self.terms)

    def __getitem__(self, chosen: Mask) -> "Encoded":
        features = {view: own[chosen] for view, own in self.features.items()}
        return Encoded(self.texts[chosen], features, [*compress(self.terms, chosen)])


def encoded(texts: Texts, features: Mapping[ViewName, Features]) -> Encoded:
    return Encoded(texts, features, terms_of(texts.rows))


def members_of(examples: Examples, classes: int) -> Members:
    """The rows' labels as a matrix. Those that the task lacks are left out."""
    pairs = [(row, label) for row, labels in enumerate(label_sets(examples)) for label in labels if label >= 0]
    members = zeros(len(examples), classes)
    members[*np.array(pairs, np.int64).reshape(-1, 2).T] = 1
    return members


def texts_of(statistics: Statistics, examples: Examples) -> Texts:
    return distinct_texts(statistics, examples.rows, members_of(examples, statistics.classes), examples.weights)


def distinct_texts(
    statistics: Statistics, rows: Sequence[Row], members: Float[ndarray, "given classes"], weights: Sequence[float] = ()
) -> Texts:
    """A text that comes again counts once, with its rows' mean weight, and each label by its share of their votes.

    With no `weights`, a text keeps the one that it was learned with.
    """
    alike = defaultdict(list)
    for place, row in enumerate(rows):
        alike[identity(row)].append(place)
    spellings, found = recognised(statistics.ledger, [[rows[place] for place in own] for own in alike.values()])
    hashes, spelt, numbers = np.unique(found, return_index=True, return_inverse=True)
    places = np.zeros(len(rows), np.int64)
    places[[*chain.from_iterable(alike.values())]] = numbers.repeat([*map(len, alike.values())])
    listed, votes = look_up(statistics.ledger, hashes, statistics.classes), zeros(len(hashes), members.shape[1] + 1)
    by_row = np.array(weights) if weights else listed.weights[places]
    means = (np.bincount(places, by_row) / np.bincount(places)).astype(np.float32)
    np.add.at(votes, places, np.column_stack([members, ~members.any(axis=1)]) * (by_row / means[places])[:, None])
    first, shares = np.unique(places, return_index=True)[1], statistics.target.shares(votes)[:, :-1]
    unchecked, texts = (listed.times == 0) & (hashes >= statistics.ledger.reach), [spellings[each] for each in spelt]
    before = listed.times, listed.members, listed.may_be_in
    return Texts(texts, hashes, first, places, shares, *before, unchecked, means, listed.weights)


def located(statistics: Statistics, rows: Encoded) -> Encoded:
    """The rows, of which each that may have moved is taken to be under the nearest of the labels that it may have.

    In a multi-label task that would be a guess too many, so its rows stay where the ledger has them.
    """
    texts, means = rows.texts, statistics.views["plain"].moments.means
    if statistics.target.multi_label or not texts.may_be_in.any():
        return rows
    nearness = rows.features["plain"] @ means.T - np.square(means).sum(axis=1) / 2
    nearest = winners(np.where(texts.may_be_in | (texts.former > 0), nearness, -np.inf))
    former = np.where(texts.may_be_in.any(axis=1, keepdims=True), nearest, texts.former)
    return replace(rows, texts=replace(texts, former=former))
