"""Which texts a task has learned, and under which labels, so that a repeat is skipped and a correction made.

An entry is 47 bits of a hash of the text, then 16 for one of its labels, from 1, or 0 if it has none. Two kinds of
entry are only marks. One with a share of 0 says that the text may have moved to that label, with a part of its own.
One for label 0 with a share above 1 says how often the text was learned, by models that were then merged.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from itertools import islice
from typing import TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from scipy.sparse import csr_array

from ctc.data.task import Row, identity
from ctc.statistics.arrays import Members, zeros

Hashes: TypeAlias = Int[ndarray, " rows"]

HASHES = 2**47
_LABEL_BITS = 16
_LABEL_MASK = 2**_LABEL_BITS - 1


@dataclass(frozen=True)
class Ledger:
    # In ascending order, each with its label's share of the text.
    entries: Int[ndarray, " entries"]
    shares: Float[ndarray, " entries"]
    # Whether the backbone reads case and spacing, so that the hashes must too.
    exact: bool
    # A text with a hash from here on may have been learned and not be listed.
    reach: int = HASHES
    # In ascending order, the texts whose weight is not 1, and their weights.
    weighed: Int[ndarray, " weighed"] = field(default_factory=partial(np.zeros, 0, np.int64))
    weights: Float[ndarray, " weighed"] = field(default_factory=partial(zeros, 0))

    @property
    def hashes(self) -> Int[ndarray, " entries"]:
        return self.entries >> _LABEL_BITS


@dataclass(frozen=True)
class Listed:
    """What a ledger has of some texts."""

    # How often each was learned: 0, 1, or after a merge more.
    times: Float[ndarray, " rows"]
    members: Members
    may_be_in: Bool[ndarray, "rows classes"]
    weights: Float[ndarray, " rows"]


def no_entries(*, exact: bool, reach: int = HASHES) -> Ledger:
    return Ledger(np.zeros(0, np.int64), zeros(0), exact, reach)


def recognised(ledger: Ledger, texts: Sequence[Sequence[Row]]) -> tuple[list[Row], Hashes]:
    """For each text, given as its spellings: the one that was learned, or else the first, and that one's hash.

    A correction must take out the very features that went in, and those depend on the spelling.
    """
    found = [spellings[0] for spellings in texts]
    hashes = np.array([_hash(ledger, row) for row in found], np.int64)
    unlisted = np.flatnonzero(~np.isin(hashes, ledger.hashes)).tolist() if len(ledger.entries) else []
    others = [(text, row) for text in unlisted for row in islice(_respellings(ledger, texts[text]), 1, None)]
    tried = np.array([_hash(ledger, row) for _, row in others], np.int64)
    # Backwards, so that the first of a text's spellings to be listed is the one that stays.
    for place in np.flatnonzero(np.isin(tried, ledger.hashes))[::-1].tolist():
        text, row = others[place]
        found[text], hashes[text] = row, tried[place]
    return found, hashes


def _respellings(ledger: Ledger, spellings: Sequence[Row]) -> Iterator[Row]:
    """The spellings, and then what a spreadsheet or a tidy-up may have made them from."""
    yield from spellings
    bare = tuple(text.lstrip("' ") for text in spellings[0])
    if bare != spellings[0]:
        yield bare
    for recase in (str, str.lower, str.capitalize, str.upper, str.title) if ledger.exact else ():
        yield tuple(recase(" ".join(text.split())) for text in bare)


def _hash(ledger: Ledger, row: Row) -> int:
    key = json.dumps(row if ledger.exact else identity(row)).encode()
    return int.from_bytes(blake2b(key, digest_size=6).digest()) >> 1


def look_up(ledger: Ledger, texts: Hashes, classes: int) -> Listed:
    """The texts must be distinct, and in ascending order."""
    own, found = np.isin(ledger.hashes, texts), np.full((len(texts), classes + 1), -1, np.float32)
    found[texts.searchsorted(ledger.hashes[own]), ledger.entries[own] & _LABEL_MASK] = ledger.shares[own]
    weights = np.ones(len(texts), np.float32)
    weights[np.isin(texts, ledger.weighed)] = ledger.weights[np.isin(ledger.weighed, texts)]
    return Listed(found[:, 0].clip(1) * (found > 0).any(axis=1), found[:, 1:].clip(0), found[:, 1:] == 0, weights)


def texts_under(ledger: Ledger, label: int) -> Hashes:
    """Those that have the label, or may have."""
    return ledger.hashes[ledger.entries & _LABEL_MASK == label + 1]


def with_possible_label(ledger: Ledger, texts: Hashes, label: int) -> Ledger:
    """The ledger with a mark that each of the texts may have moved to the label."""
    marks = np.setdiff1d(texts << _LABEL_BITS | label + 1, ledger.entries)
    return _with_more(ledger, marks, zeros(len(marks)))


def merged_ledger(one: Ledger, other: Ledger, classes: int) -> Ledger:
    """A text that is in both counts twice, as it does in the moments, and its labels' shares are averaged."""
    both = np.intersect1d(one.hashes, other.hashes)
    first, second = (look_up(each, both, classes) for each in (one, other))
    times = first.times + second.times
    members = (first.times[:, None] * first.members + second.times[:, None] * second.members) / times[:, None]
    shares, rest = np.column_stack([times, members]), without_entries(other, both)
    rows, labels = (shares + np.pad(first.may_be_in | second.may_be_in, ((0, 0), (1, 0)))).nonzero()
    ledger = _with_more(without_entries(one, both), both[rows] << _LABEL_BITS | labels, shares[rows, labels])
    weights = (first.times * first.weights + second.times * second.weights) / times
    ledger = _with_weights(_with_weights(ledger, both, weights), rest.weighed, rest.weights)
    return replace(_with_more(ledger, rest.entries, rest.shares), reach=min(one.reach, other.reach))


def with_entries(ledger: Ledger, texts: Hashes, members: Members, weights: Float[ndarray, " rows"]) -> Ledger:
    """The ledger with these texts under these labels, and no others."""
    others = _with_weights(without_entries(ledger, texts), texts, weights)
    shares = np.column_stack([~members.any(axis=1), members])
    rows, labels = shares.nonzero()
    return _with_more(others, texts[rows] << _LABEL_BITS | labels, shares[rows, labels])


def _with_more(ledger: Ledger, entries: Int[ndarray, " more"], shares: Float[ndarray, " more"]) -> Ledger:
    every = np.concatenate([ledger.entries, entries])
    order = every.argsort(stable=True)
    return replace(ledger, entries=every[order], shares=np.concatenate([ledger.shares, shares])[order])


def _with_weights(ledger: Ledger, texts: Int[ndarray, " more"], weights: Float[ndarray, " more"]) -> Ledger:
    every = np.concatenate([ledger.weighed, texts[weights != 1]])
    order = every.argsort()
    return replace(ledger, weighed=every[order], weights=np.concatenate([ledger.weights, weights[weights != 1]])[order])


def without_entries(ledger: Ledger, texts: Hashes) -> Ledger:
    kept, weighed = ~np.isin(ledger.hashes, texts), ~np.isin(ledger.weighed, texts)
    ledger = replace(ledger, weighed=ledger.weighed[weighed], weights=ledger.weights[weighed])
    return replace(ledger, entries=ledger.entries[kept], shares=ledger.shares[kept])


def regrouped_ledger(ledger: Ledger, sources: Sequence[Sequence[int]], classes: int, *, multi_label: bool) -> Ledger:
    """The ledger under new labels, each made of the old ones, of `classes`, that it names. The rest leave no entry.

    A text's shares of merged labels add up. In a multi-label task it has the largest.
    """
    numbers = np.array([0, *[-1] * classes])
    for number, old in enumerate(sources, start=1):
        numbers[[label + 1 for label in old]] = number
    labels = numbers[ledger.entries & _LABEL_MASK]
    entries, places = np.unique((ledger.entries & ~_LABEL_MASK | labels)[labels >= 0], return_inverse=True)
    shares = zeros(len(entries))
    (np.maximum if multi_label else np.add).at(shares, places, ledger.shares[labels >= 0])
    after = replace(ledger, entries=entries, shares=shares)
    # A text that has lost its labels must not live on in its marks.
    marks = (shares == 0) | ((shares > 1) & (entries & _LABEL_MASK == 0))
    return without_entries(after, np.setdiff1d(ledger.hashes[labels < 0], after.hashes[~marks]))


def label_matrix(ledger: Ledger, classes: int) -> csr_array:
    """A row for each text within the ledger's reach, with its share of each label."""
    within = ledger.hashes < ledger.reach
    texts, rows = np.unique(ledger.hashes[within], return_inverse=True)
    cells = (ledger.shares[within].astype(np.float64), (rows, ledger.entries[within] & _LABEL_MASK))
    return csr_array(cells, shape=(len(texts), classes + 1))[:, 1:]
