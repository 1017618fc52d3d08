"""A classifier on words alone, and how far it can stand in for the whole task.

It is naive Bayes on the terms' occurrences, plus the token weights. So it learns nothing of its own, and follows every
update and erasure. Held-out rows are counted by their margin: the lead of the best label over the next, times the share
of the text's terms that this label has had. That share keeps most foreign texts from passing on a word or two.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from jaxtyping import Float, Int
from numpy import ndarray

from ctc.statistics.arrays import Arrays, Logits, Members, log_softmax, unit, zeros
from ctc.statistics.terms import TokenWeights, buckets, listed_words

# By margin: the rows, those that only the whole task got right, those that only the words did, and then their log loss
# with the scores times each of `_SHARPNESS`.
Margins: TypeAlias = Float[ndarray, "margins counts"]
Bins: TypeAlias = Int[ndarray, " rows"]

_BINS, _BINS_A_NAT = 160, 16
_SHARPNESS = tuple(2 ** (step / 4) for step in range(-5, 7))
# Chosen on the training rows of banking77 and CLINC150: the count that every term starts with, in a class of the mean
# size, and the token weights' factor.
_SMOOTHING, _RIDGE = 0.02, 10.0
# However well the words do, this share of the task's own texts goes to the encoder, and with it most foreign ones.
_LEAST_ENCODED = 0.1


@dataclass(frozen=True)
class Gate:
    """From which bin of the margin the words answer, for about what share of the texts, and how sharply."""

    lowest: int
    share: float
    sharpness: float


def no_margins() -> Margins:
    return zeros(_BINS, 3 + len(_SHARPNESS))


def word_model(tokens: TokenWeights, bias: Float[ndarray, " classes"]) -> Arrays:
    """For a task with one label a text. `bias` is its logits for a text that says nothing."""
    totals, terms = tokens.occurrences.sum(axis=0), max(len(tokens.terms), 1)
    floor = _SMOOTHING / (float(totals.mean()) + _SMOOTHING * terms)
    likelihoods = np.log((1 - floor * terms) * tokens.occurrences / totals.clip(1) + floor)
    weight = likelihoods + _RIDGE * tokens.weight
    return {"terms": tokens.terms, "weight": weight, "bias": bias, "had": tokens.occurrences > 1e-3}


def by_words(model: Arrays, rows: Sequence[Sequence[str]]) -> tuple[Logits, Bins]:
    """Each row's scores, and the bin of its margin.

    A word counts by the root of its number of terms, as its pieces say much the same. Unknown words dilute a text.
    """
    places, weight = {term: place for place, term in enumerate(model["terms"].tolist())}, model["weight"]

    @cache
    def of_word(field: int, word: str) -> tuple[ndarray, float]:
        terms = buckets(field, word)
        known, size = [places[term] for term in terms if term in places], len(terms) ** 0.5
        both = np.concatenate(
            [each.take(known, axis=0).sum(axis=0, dtype=np.float32) for each in (weight, model["had"])]
        )
        return both / size, size

    sums, sizes = zeros(len(rows), 2 * weight.shape[1]), np.ones((len(rows), 1), np.float32)
    for place, row in enumerate(rows):
        if words := [of_word(*word) for word in listed_words(row)]:
            vectors, own = zip(*words, strict=True)
            sums[place], sizes[place] = np.add.reduce(vectors), sum(own)
    weights, had = np.hsplit(sums, 2)
    scores = weights / sizes**0.5 + model["bias"]
    best, familiar = np.partition(scores, -2, axis=1), (had / sizes)[np.arange(len(rows)), scores.argmax(axis=1)]
    return scores, ((best[:, -1] - best[:, -2]) * familiar * _BINS_A_NAT).astype(np.int64).clip(max=_BINS - 1)


def margins_of(
    scores: Logits,
    bins: Bins,
    whole: Logits,
    lean: Float[ndarray, " classes"],
    members: Members,
    weights: Float[ndarray, " rows"],
) -> Margins:
    """From what `by_words` made of held-out rows, and their logits from the `whole` task. Both have the lean."""
    truth, weights = unit(members, 1.0), weights * weights.sum() / max(float(np.square(weights).sum()), 1e-30)
    lost = truth[np.arange(len(truth)), whole.argmax(axis=1)] - truth[np.arange(len(truth)), scores.argmax(axis=1)]
    losses = (-(log_softmax(sharpness * scores - lean) * truth).sum(axis=1) for sharpness in _SHARPNESS)
    columns = (np.ones_like(lost), lost.clip(0), (-lost).clip(0), *losses)
    return np.stack([np.bincount(bins, weights * each, _BINS) for each in columns], axis=1, dtype=np.float32)


def gate_for(margins: Margins, loss: float) -> Gate:
    """The widest gate at which the held-out rows' loss of accuracy, plus its standard error, is within `loss`."""
    above, total = margins[::-1].cumsum(axis=0, dtype=float)[::-1], float(margins[:, 0].sum())
    rows, lost, gained = above[:, :3].T
    passes = (lost - gained + np.sqrt(lost + gained + 1) <= loss / 100 * total) & (rows <= (1 - _LEAST_ENCODED) * total)
    lowest = int(np.flatnonzero(~passes).max(initial=0)) + 1
    if lowest == _BINS or not rows[lowest]:
        return Gate(_BINS, 0.0, 1.0)
    return Gate(lowest, float(rows[lowest] / total), _SHARPNESS[int(above[lowest, 3:].argmin())])


def margin_percentiles(margins: Margins, bins: Bins) -> Float[ndarray, " rows"]:
    """About what share of the task's own texts have a lower margin. Where the words answer, this is the `fit`."""
    rows = margins[:, 0].astype(float)
    return ((rows.cumsum() - rows / 2) / rows.sum())[bins]
