"""The ways in which statistics change: they start from names, gain and lose rows, merge, and have labels regrouped.

Each applies the like operation to every part. None calibrates, which is `learning`'s job. `splitting` and `mapping`
have the two that rest on an estimate.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ctc.statistics import moments
from ctc.statistics.arrays import ByGroup, Counts
from ctc.statistics.density import merged_quantiles, prior_quantiles
from ctc.statistics.deriving import refitted
from ctc.statistics.empty_labels import held_back, released
from ctc.statistics.experts import EXPERTS
from ctc.statistics.experts.expert import Expert
from ctc.statistics.ledger import merged_ledger, no_entries, regrouped_ledger, with_entries, without_entries
from ctc.statistics.moments import Moments
from ctc.statistics.outcomes import both
from ctc.statistics.record import Prompting, Start, Statistics, View, ViewName
from ctc.statistics.regrouping import sums_of, unions_of
from ctc.statistics.size_bias import merged_bias
from ctc.statistics.stacking import merged_stack, prior_stack, regrouped_stack
from ctc.statistics.summary import Names
from ctc.statistics.targets import Target
from ctc.statistics.texts import Encoded, Texts, located
from ctc.statistics.token_ridge import (
    MOST_CLASSES,
    Change,
    merged_tokens,
    no_tokens,
    regrouped_tokens,
    term_vectors,
    terms_of_groups,
    with_terms,
)
from ctc.statistics.tuning import Tuning
from ctc.statistics.weighing import mean_weights, relative


def of_names(
    target: Target,
    names: Names,
    *,
    prompting: Prompting | None = None,
    tokens: bool = True,
    exact: bool = False,
    experts: Sequence[Expert] = EXPERTS,
) -> Statistics:
    """The statistics of no rows. They must be `exact` about a text's case and spacing if the backbone is."""
    classes, width = names.directions.shape
    groups, stack = classes + target.multi_label, prior_stack(experts, target, classes)
    view = View(moments.no_moments(groups, width), {}, stack, prior_quantiles())
    views: dict[ViewName, View] = {"plain": view, "prompted": view} if prompting else {"plain": view}
    weights = no_tokens(classes, groups) if tokens and classes <= MOST_CLASSES else None
    ledger, even = no_entries(exact=exact), np.ones(groups, np.float32)
    return refitted(Statistics(target, Tuning(), names, views, prompting, weights, ledger, even))


def with_rows(statistics: Statistics, rows: Encoded, vectors: csr_array) -> Statistics:
    """With the texts under the labels that they have now, and no longer under any that they had.

    `vectors` has their terms that may be learned, from `token_ridge.term_vectors`.
    """
    texts, target = located(statistics, rows).texts, statistics.target
    if not texts.rows:
        return statistics
    change, after, masses = _change(statistics, texts, vectors, target.groups(texts.members))
    after = _in_each_view(moments.with_rows, after, rows, masses, change.scales)
    tokens = after.tokens and with_terms(after.tokens, change, statistics.counts, target.balance(after.counts))
    ledger = with_entries(after.ledger, texts.hashes, texts.members, texts.weights)
    return refitted(replace(after, tokens=tokens, ledger=ledger))


def without_rows(statistics: Statistics, rows: Encoded) -> Statistics:
    """Less whatever the moments, the token weights and the ledger have of the texts. Any prompt keeps their trace."""
    texts, target = located(statistics, rows).texts, statistics.target
    leaving, tokens = _learned_in(target, texts), statistics.tokens
    change, after, masses = _change(statistics, texts, csr_array((0, 0)), np.zeros_like(leaving))
    after = _in_each_view(moments.without_rows, after, rows, -masses, change.scales)
    if tokens and texts.known.any():
        change = replace(change, vectors=term_vectors(rows.terms, terms_of_groups(tokens, rows.terms, leaving)))
        tokens = with_terms(tokens, change, statistics.counts, target.balance(statistics.counts))
    return refitted(replace(after, tokens=tokens, ledger=without_entries(after.ledger, texts.hashes)))


def erased(statistics: Statistics, rows: Encoded) -> Statistics:
    """Without the rows, and ready to answer, even if they were a label's last."""
    after = without_rows(statistics, rows)
    left = after.rows / max(statistics.rows, 1)
    views = {n: replace(v, outcomes=left * v.outcomes, margins=left * v.margins) for n, v in after.views.items()}
    return held_back(replace(after, views=views, erasures=statistics.erasures + 1))


def merged(one: Statistics, other: Statistics) -> Statistics:
    """The statistics of the rows of both, which must have the same labels, views, experts and constants."""
    means = mean_weights(one.counts * one.mean_weights + other.counts * other.mean_weights, one.counts + other.counts)
    views = {
        name: View(
            moments.merged([(each.views[name].moments, each.mean_weights / means) for each in (one, other)]),
            {},
            merged_stack(view.stack, other.views[name].stack),
            merged_quantiles(view.density, other.views[name].density),
            # As in the stack, the earlier rows count for half.
            both(view.outcomes, other.views[name].outcomes) / 2,
            merged_bias(view.size_bias, other.views[name].size_bias),
            (view.margins + other.views[name].margins) / 2,
        )
        for name, view in one.views.items()
    }
    starts = [each.start for each in (one, other) if each.start]
    start = Start(all(each.named for each in starts), max(each.skew for each in starts)) if starts else None
    after = replace(one, views=views, ledger=merged_ledger(one.ledger, other.ledger, one.classes), start=start)
    after = replace(after, erasures=one.erasures + other.erasures, mean_weights=means)
    after = replace(after, by_shares=one.by_shares or other.by_shares)
    if one.tokens and other.tokens:
        parts = ((one.tokens, one.counts), (other.tokens, other.counts))
        after = replace(after, tokens=merged_tokens(parts, one.target.balance(after.counts)))
    return held_back(refitted(after))


def regrouped(statistics: Statistics, sources: Sequence[Sequence[int]], names: Names | None = None) -> Statistics:
    """With a label for each of `sources`, made of the old labels that it names. What none names is dropped.

    Without new `names`, a label keeps that of its first source.
    """
    target, counts, ledger = statistics.target, statistics.counts, statistics.ledger
    matrix = unions_of(sources, ledger, counts) if target.multi_label else sums_of(sources, len(counts))
    means = mean_weights(counts * statistics.mean_weights @ matrix, counts @ matrix)
    views = {
        name: replace(
            view,
            moments=moments.regrouped(view.moments, matrix * (statistics.mean_weights[:, None] / means)),
            stack=regrouped_stack(view.stack, target, sources, counts),
        )
        for name, view in released(statistics).views.items()
    }
    after = replace(
        statistics,
        names=names or Names(statistics.names.origin, statistics.names.directions[[each[0] for each in sources]]),
        views=views,
        mean_weights=means,
        tokens=statistics.tokens and regrouped_tokens(statistics.tokens, matrix, len(sources)),
        ledger=regrouped_ledger(ledger, sources, statistics.classes, multi_label=target.multi_label),
    )
    return held_back(refitted(after))


def with_labels(statistics: Statistics, names: Names) -> Statistics:
    """With a label of no rows for each of the names beyond those that it has."""
    sources = [[label] if label < statistics.classes else [] for label in range(len(names.directions))]
    return regrouped(statistics, sources, names)


def _learned_in(target: Target, texts: Texts) -> ByGroup:
    return target.groups(texts.former) * texts.times[:, None]


def _change(
    statistics: Statistics, texts: Texts, vectors: csr_array, joining: ByGroup
) -> tuple[Change, Statistics, ByGroup]:
    """With the statistics under their new mean weights, and what each group gains of each row in those units."""
    leaving, counts = _learned_in(statistics.target, texts), statistics.counts
    masses = joining * texts.weights[:, None] - leaving * texts.former_weights[:, None]
    means = mean_weights(
        counts * statistics.mean_weights + masses.sum(axis=0), counts + (joining - leaving).sum(axis=0)
    )
    after = replace(statistics, mean_weights=means)
    weights = relative(after, texts.members, texts.weights), relative(after, texts.former, texts.former_weights)
    change = Change(vectors, joining, leaving, texts.members, texts.former, *weights, statistics.mean_weights / means)
    return change, after, masses / means


def _in_each_view(
    change: Callable[..., Moments], statistics: Statistics, rows: Encoded, weights: ByGroup, scales: Counts
) -> Statistics:
    views = {
        name: replace(view, moments=change(view.moments, rows.features[name], weights, scales))
        for name, view in statistics.views.items()
    }
    return replace(statistics, views=views)
