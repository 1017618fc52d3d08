"""Token weights: a ridge regression from a row's terms to its labels, which goes on learning without the old rows.

New rows move the weights as in recursive least squares. The old rows' Gram matrix is not kept, but estimated from
how often each group had each term.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import repeat

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from scipy.sparse import csr_array

from ctc.statistics.arrays import ByGroup, Counts, Members, Regrouping, zeros
from ctc.statistics.screening import FEWEST_ROWS
from ctc.statistics.terms import BUCKETS, Terms, TokenWeights

# Budgets, not tuned: terms times groups, and terms. Those that are commonest within their groups are kept.
MOST_WEIGHTS, MOST_TERMS = 200_000, 32_768
# With fewer terms the cascade saves little on CLINC150. So many classes get this many, in up to five times the weights.
_ENOUGH_TERMS = 2560
# A new task with more classes has no token weights. They would be for a few hundred terms, and take most of its time.
MOST_CLASSES = 2000
# The usual default of ridge regression, for rows of unit length.
PENALTY = 1.0
# A word comes with its pieces, so old rows hold its weight more stiffly than each term's own variance shows.
# Set on validation rows. benchmarks/experts.py varies both.
STIFFNESS = 3.0
_ITERATIONS = 20
# A text's shares of its labels may add up to a hair under 1.
_ENOUGH_ROWS = FEWEST_ROWS - 1e-3


@dataclass(frozen=True)
class Change:
    """Rows that join groups with the labels `members`, and leave others where they had the labels `former`."""

    vectors: csr_array
    joining: ByGroup
    leaving: ByGroup
    members: Members
    former: Members
    # Relative to the other rows of their groups after the change: their weights now and before, and the old rows'.
    weights: Float[ndarray, " rows"]
    former_weights: Float[ndarray, " rows"]
    scales: Counts


@dataclass(frozen=True)
class _Gram:
    """The Gram matrix of rows that are gone: that of their groups' means, plus a diagonal. The bias is its last row."""

    means: Float[ndarray, "size groups"]
    mass: Counts
    rest: Float[ndarray, " size"]

    @property
    def diagonal(self) -> Float[ndarray, " size"]:
        return self.rest + np.square(self.means) @ self.mass

    @cached_property
    def of_means(self) -> Float[ndarray, "size size"]:
        """With more groups than terms, this is the smaller product."""
        return self.means * self.mass @ self.means.T

    def times(self, step: Float[ndarray, "size classes"]) -> Float[ndarray, "size classes"]:
        own = self.rest[:, None] * step
        if len(self.mass) > len(self.means):
            return own + self.of_means @ step
        return own + self.means @ (self.mass[:, None] * (self.means.T @ step)) if self.mass.any() else own


def no_tokens(classes: int, groups: int) -> TokenWeights:
    return TokenWeights(np.zeros(0, np.int32), zeros(0, classes), zeros(classes), zeros(0, groups), zeros(2))


def term_vectors(terms: Terms, learnable: Terms) -> csr_array:
    """A column for each bucket. A row of all its `terms` would have unit length, but only the `learnable` are in it."""

    def matrix(rows: Terms) -> csr_array:
        sizes = np.array([*map(len, rows)])
        values = (sizes.clip(1) ** -0.5).astype(np.float32).repeat(sizes)
        return csr_array((values, np.concatenate(rows), np.pad(sizes.cumsum(), (1, 0))), shape=(len(rows), BUCKETS))

    return csr_array(matrix(terms).multiply(matrix(learnable).sign()))


def with_terms(tokens: TokenWeights, change: Change, counts: Counts, balance: Counts) -> TokenWeights:
    """The weights once they have learned the change. `counts` are from before it, and `balance` from after."""
    old, occurrences = _revised_vocabulary(tokens, change, counts)
    rows = _columns(change.vectors, old.terms)
    gained, lost = change.joining @ balance * change.weights, change.leaving @ balance * change.former_weights
    now = rows @ old.weight + old.bias
    errors = gained[:, None] * (change.members - now) - lost[:, None] * (change.former - now)
    total = float((counts + (change.joining - change.leaving).sum(axis=0))[balance > 0].sum())

    gram = _estimated_gram(old, counts, balance * change.scales, _penalties(occurrences, balance, total))
    columns = rows.T.tocsr()

    def back(values: ndarray) -> ndarray:
        return np.vstack([columns @ values, values.sum(axis=0)])

    def gram_times(step: ndarray) -> ndarray:
        return back(gained[:, None] * (rows @ step[:-1] + step[-1])) + gram.times(step)

    squares = np.append(columns.power(2) @ gained, gained.sum())
    step = _conjugate_gradients(gram_times, back(errors), (gram.diagonal + squares)[:, None])
    added = change.vectors[gained > 0]
    entries = old.entries + np.array([added.sum(), added.nnz], np.float32)
    return TokenWeights(old.terms, old.weight + step[:-1], old.bias + step[-1], occurrences, entries)


def terms_of_groups(tokens: TokenWeights, terms: Terms, groups: ByGroup) -> Terms:
    """Each row's terms that its groups have had, and so all that can have been learned from it."""
    had = tokens.occurrences > 0
    return [
        np.intersect1d(own, tokens.terms[had[:, of > 0].any(axis=1)]) for own, of in zip(terms, groups, strict=True)
    ]


def merged_tokens(parts: Sequence[tuple[TokenWeights, Counts]], balance: Counts) -> TokenWeights:
    """The regression on the rows of several, each with its groups' counts. Their normal equations add up."""
    terms, counts = reduce(np.union1d, [each.terms for each, _ in parts]), np.sum([own for _, own in parts], axis=0)
    occurrences = np.sum([_for_terms(each, terms).occurrences for each, _ in parts], axis=0)
    kept = _commonest(occurrences @ counts.clip(1) ** -0.5, len(counts))
    terms, occurrences, aligned = terms[kept], occurrences[kept], [_for_terms(each, terms[kept]) for each, _ in parts]
    # Each part has a share of the penalty, so that it is counted once.
    penalties = _penalties(occurrences, balance, float(counts[balance > 0].sum())) / len(parts)
    grams = [_estimated_gram(each, own, balance, penalties) for each, (_, own) in zip(aligned, parts, strict=True)]

    def summed(steps: Iterable[ndarray]) -> ndarray:
        return np.sum([gram.times(step) for gram, step in zip(grams, steps, strict=False)], axis=0)

    right = summed(np.vstack([each.weight, each.bias]) for each in aligned)
    diagonal = np.sum([gram.diagonal for gram in grams], axis=0)
    found = _conjugate_gradients(lambda step: summed(repeat(step)), right, diagonal[:, None])
    return TokenWeights(terms, found[:-1], found[-1], occurrences, np.sum([each.entries for each in aligned], axis=0))


def regrouped_tokens(tokens: TokenWeights, regrouping: Regrouping, classes: int) -> TokenWeights:
    """The weights of new groups, of which the first `classes` are labels. Terms that only dropped ones had go too."""
    old = len(tokens.bias)
    occurrences, labels = (tokens.occurrences @ regrouping).clip(0), regrouping[:old, :classes]
    # Every row is in the group of all rows, so that group's score is the constant 1.
    bias = tokens.bias @ labels + regrouping[old:, :classes].sum(axis=0)
    dropped = ~regrouping[:old].any(axis=1)
    orphaned = tokens.occurrences[:, :old][:, dropped].any(axis=1) & ~occurrences[:, :classes].any(axis=1)
    return without_terms(replace(tokens, weight=tokens.weight @ labels, bias=bias, occurrences=occurrences), orphaned)


def with_part_moved(tokens: TokenWeights, source: int, destination: int, counts: Counts, share: float) -> TokenWeights:
    """The weights once this share of a label's rows has moved to another, whose own rows show which terms go along."""
    had, rates = tokens.occurrences[:, source], tokens.occurrences[:, destination] / max(counts[destination], 1)
    moving = np.minimum(had, share * counts[source] * rates)
    weight, bias, occurrences = tokens.weight.copy(), tokens.bias.copy(), tokens.occurrences.copy()
    going = np.where(had > 0, moving / had.clip(1e-6), share)
    for table, moved in ((occurrences.T, moving), (weight.T, going * weight[:, source]), (bias, share * bias[source])):
        table[destination] += moved
        table[source] -= moved
    return replace(tokens, weight=weight, bias=bias, occurrences=occurrences)


def without_terms(tokens: TokenWeights, unwanted: Bool[ndarray, " terms"]) -> TokenWeights:
    """The weights less those of the unwanted terms, and of any that are in too few rows."""
    kept = ~unwanted & (rows_with_terms(tokens) > _ENOUGH_ROWS)
    return replace(tokens, terms=tokens.terms[kept], weight=tokens.weight[kept], occurrences=tokens.occurrences[kept])


def rows_with_terms(tokens: TokenWeights) -> Float[ndarray, " terms"]:
    return tokens.occurrences[:, _disjoint_groups(tokens)].sum(axis=1)


def _disjoint_groups(tokens: TokenWeights) -> slice:
    """Groups that hold each row once: that of all rows if there is one, and else the labels."""
    return slice(-1, None) if tokens.occurrences.shape[1] > len(tokens.bias) else slice(None)


def _revised_vocabulary(
    tokens: TokenWeights, change: Change, counts: Counts
) -> tuple[TokenWeights, Float[ndarray, "terms groups"]]:
    """The weights as they stand, for the terms that will be kept, and those terms' occurrences after the change."""
    terms, signs = np.union1d(tokens.terms, change.vectors.indices).astype(np.int32), change.joining - change.leaving
    places, present = terms.searchsorted(tokens.terms), _columns(change.vectors, terms).sign()
    rarity = (counts + signs.sum(axis=0)).clip(1) ** -0.5
    rows, standing = present.T @ signs[:, _disjoint_groups(tokens)].sum(axis=1), present.T @ (signs @ rarity)
    rows[places] += rows_with_terms(tokens)
    standing[places] += tokens.occurrences @ rarity
    standing *= rows > _ENOUGH_ROWS
    old = _for_terms(tokens, terms[kept := _commonest(standing, len(counts))])
    return old, (old.occurrences + present[:, kept].T @ signs).clip(0)


def _commonest(standing: Float[ndarray, " terms"], groups: int) -> Int[ndarray, " kept"]:
    budget = max(MOST_WEIGHTS // groups, min(_ENOUGH_TERMS, 5 * MOST_WEIGHTS // groups))
    most = min(MOST_TERMS, budget, int((standing > 1e-4).sum()))
    return np.sort(np.argsort(-standing, stable=True)[:most])


def _for_terms(tokens: TokenWeights, terms: Int[ndarray, " terms"]) -> TokenWeights:
    """With just these terms, and zeros for those that it lacks."""
    places = np.where(np.isin(terms, tokens.terms), tokens.terms.searchsorted(terms), -1)
    weight, occurrences = (np.pad(table, ((0, 1), (0, 0)))[places] for table in (tokens.weight, tokens.occurrences))
    return replace(tokens, terms=terms, weight=weight, occurrences=occurrences)


def _estimated_gram(
    tokens: TokenWeights, counts: Counts, balance: Counts, penalties: Float[ndarray, " terms"]
) -> _Gram:
    rates, mass = (tokens.occurrences / counts.clip(1)).clip(max=1), counts * balance
    variances = STIFFNESS * tokens.mean_entry**2 * (rates * (1 - rates)) @ mass
    means = np.vstack([tokens.mean_entry * rates, np.ones_like(counts)])
    return _Gram(means, mass, np.append(variances + penalties, np.float32(1e-3)))


def _penalties(by_group: Float[ndarray, "terms groups"], balance: Counts, rows: float) -> Float[ndarray, " terms"]:
    """Lighter for rarer terms, which comes to the same as TF-IDF's scaling."""
    occurrences = by_group[:, balance > 0].sum(axis=1)
    squared = np.square(np.log((rows + 1) / (occurrences + 1)).clip(0) + 1)
    return PENALTY * ((squared * occurrences).sum() / occurrences.sum().clip(1)).clip(1) / squared


def _conjugate_gradients(
    product: Callable[[ndarray], ndarray], right: Float[ndarray, "size classes"], diagonal: Float[ndarray, "size 1"]
) -> Float[ndarray, "size classes"]:
    """With a Jacobi preconditioner, for all columns at once. SciPy's takes one column at a time."""
    solution, residual, direction = np.zeros_like(right), right, right / diagonal
    size = (residual * direction).sum(axis=0)
    for _ in range(_ITERATIONS):
        pushed = product(direction)
        length = size / (direction * pushed).sum(axis=0).clip(1e-20)
        solution, residual = solution + length * direction, residual - length * pushed
        size, earlier = (np.square(residual) / diagonal).sum(axis=0), size
        direction = residual / diagonal + size / earlier.clip(1e-20) * direction
    return solution


def _columns(matrix: csr_array, terms: Int[ndarray, " terms"]) -> csr_array:
    """The columns of these terms, at a cost that does not depend on the number of buckets."""
    places = terms.searchsorted(matrix.indices)
    found = np.append(terms, -1)[places] == matrix.indices
    starts = np.pad(found.cumsum(), (1, 0))[matrix.indptr]
    return csr_array((matrix.data[found], places[found], starts), shape=(matrix.shape[0], len(terms)))
