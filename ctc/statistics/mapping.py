"""Carry statistics to other features, by a linear map that is fitted on texts which were encoded in both ways."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from ctc.statistics import moments
from ctc.statistics.arrays import ByGroup, Features, Logits, unit, zeros
from ctc.statistics.cascade import no_margins
from ctc.statistics.density import log_density
from ctc.statistics.deriving import fits_of, refitted
from ctc.statistics.empty_labels import held_back
from ctc.statistics.experts import evidence_of, scores_of
from ctc.statistics.experts.expert import Inputs
from ctc.statistics.moments import Group, Moments, group_at, with_groups
from ctc.statistics.outcomes import no_outcomes
from ctc.statistics.record import Prompting, Statistics, View, ViewName, without_prompt
from ctc.statistics.stacking import Stack, calibrated, discounted, stacked
from ctc.statistics.summary import Names

# As multiples of the mean eigenvalue. The texts choose among them by their leave-one-out error.
_PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
# A round value, not tuned: calibration under one prompt counts for this share under the next.
_STILL_TRUE = 0.5


@dataclass(frozen=True)
class LinearMap:
    matrix: Float[ndarray, "old new"]
    offset: Float[ndarray, " new"]
    # Its mean squared error on a text that it was not fitted on.
    error: float


def fit_map(old: Float[ndarray, "rows old"], new: Float[ndarray, "rows new"]) -> LinearMap:
    """A ridge regression."""
    left, singular, right = np.linalg.svd(old - old.mean(axis=0), full_matrices=False)
    centred = new - new.mean(axis=0)
    projected = left.T @ centred

    def fitted(penalty: float) -> LinearMap:
        gain = singular / (singular**2 + penalty * np.square(singular).mean() + 1e-12)
        leverage, matrix = np.square(left) @ (gain * singular) + 1 / len(old), right.T * gain @ projected
        unseen = (centred - left * (gain * singular) @ projected) / (1 - leverage).clip(1e-3)[:, None]
        return LinearMap(matrix, new.mean(axis=0) - old.mean(axis=0) @ matrix, float(np.square(unseen).sum(1).mean()))

    return min(map(fitted, _PENALTIES), key=lambda each: each.error)


def mapped(statistics: Statistics, by: LinearMap, names: Names) -> Statistics:
    """The plain view in the new features, where the labels have these `names`. It is yet to be calibrated."""
    new = _through(statistics.views["plain"].moments, by, zeros(0, len(by.offset)))
    views = _plain(statistics, moments=new, outcomes=no_outcomes(), margins=no_margins())
    return refitted(replace(without_prompt(statistics), names=names, views=views))


def carried(statistics: Statistics, old: Features, new: Features, groups: ByGroup, stack: Stack) -> Statistics:
    """With the view that answers carried to a newly trained prompt, under which rows that were `old` are `new`.

    The map is fitted to the change, so it leaves alone whatever these rows say nothing of. The new view's
    calibration starts from `stack`.
    """
    view, change = statistics.views[statistics.answering], fit_map(old, new - old)
    by = replace(change, matrix=change.matrix + np.eye(len(change.matrix), dtype=np.float32))
    missed = new - old @ by.matrix - by.offset
    # A prompt moves texts along a few directions, so what the map misses within the groups lies along those too.
    _, singular, right = np.linalg.svd(missed - groups @ np.linalg.lstsq(groups, missed)[0], full_matrices=False)
    moved = _through(view.moments, by, right * unit(singular[None]).T * by.error**0.5)
    views: dict[ViewName, View] = {
        "plain": statistics.views["plain"],
        "prompted": replace(view, moments=moved, stack=discounted(stack, _STILL_TRUE)),
    }
    return refitted(replace(statistics, views=views, prompting=Prompting(borrowed=False, classes=statistics.classes)))


def imitating(statistics: Statistics, inputs: Inputs, logits: Logits) -> Statistics:
    """With the experts weighed so as to give these texts about these logits, and to be as sure of them."""
    target, view, summary = statistics.target, statistics.views["plain"], statistics.summary("plain")
    evidence = evidence_of(scores_of(fits_of(view, summary), inputs), view.stack.experts, target)
    weights = calibrated(discounted(view.stack, 0.0), summary, evidence, target.probabilities(logits)).weights

    def entropy(own: Logits) -> float:
        return float(target.loss(own, target.probabilities(own)).mean())

    def misfit(factor: float) -> float:
        return abs(entropy(stacked(factor * weights, evidence, summary.log_prior)) - entropy(logits))

    # Wherever two models differ, the one that imitates hedges. That would make it less sure than it is right.
    stack = replace(view.stack, weights=min((step / 20 for step in range(20, 41)), key=misfit) * weights)
    return held_back(replace(statistics, views=_plain(statistics, stack=stack)))


def with_densities_like(statistics: Statistics, inputs: Inputs, old: Statistics, old_inputs: Inputs) -> Statistics:
    """With the quantiles shifted and stretched, so that these texts have about the `fit` that they had."""
    now, then = (
        log_density(scores_of(fits_of(each.views["plain"], each.summary("plain")), own))
        for each, own in ((statistics, inputs), (old, old_inputs))
    )
    density = old.views["plain"].density
    values = (density.values - then.mean()) * (now.std() / max(float(then.std()), 1e-6)) + now.mean()
    return replace(statistics, views=_plain(statistics, density=replace(density, values=values)))


def _through(old: Moments, by: LinearMap, missed: Float[ndarray, "axes new"]) -> Moments:
    """What the map misses of a row varies along the `missed` axes, and for the rest equally in all directions."""
    new = moments.mapped(old, by.matrix)

    def widened(group: Group) -> Group:
        freedom = max(group.count - 1, 0.0)
        axes = np.vstack([group.axes, missed * freedom**0.5])
        return Group(group.count, group.mean + by.offset, axes, group.spread + freedom * by.error)

    return with_groups(new, {place: [widened(group_at(new, place))] for place in range(len(new.counts))})


def _plain(statistics: Statistics, **changes: Any) -> dict[ViewName, View]:
    return {"plain": replace(statistics.views["plain"], **changes)}
