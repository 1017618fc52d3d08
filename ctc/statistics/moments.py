"""Each group's count, mean and low-rank scatter matrix, pooled by the pairwise formula of Chan, Golub and LeVeque."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from ctc.statistics.arrays import ByGroup, Counts, Features, Regrouping, zeros

# A budget, not tuned: all groups together keep about this many axes, so a task is near 1 MB whatever its classes.
AXES_A_TASK = 1280
FEWEST_AXES, MOST_AXES = 8, 128


@dataclass(frozen=True)
class Group:
    """The moments of some rows. With a negative count and spread, it takes them out of what it is pooled with."""

    count: float
    mean: Float[ndarray, " width"]
    # The scatter matrix is about axesᵀ axes. The spread is its exact trace.
    axes: Float[ndarray, "axes width"]
    spread: float


@dataclass(frozen=True)
class Moments:
    """The fields of `Group`, stacked."""

    counts: Counts
    means: Float[ndarray, "groups width"]
    axes: Float[ndarray, "groups axes width"]
    spreads: Float[ndarray, " groups"]


def no_moments(groups: int, width: int) -> Moments:
    return Moments(zeros(groups), zeros(groups, width), zeros(groups, 0, width), zeros(groups))


def with_rows(moments: Moments, features: Features, weights: ByGroup, scales: Counts | None = None) -> Moments:
    """The moments with each row added to each group by its weight there. A negative weight removes it.

    The weights of each group's old rows are multiplied by its scale.
    """

    def parts(place: int, changes: bool) -> list[Group]:
        own = weights[:, place]
        sides = (side for side in (own > 0, own < 0) if side.any()) if changes else ()
        return [_scaled(moments, place, scales), *(group_of(features[side], own[side]) for side in sides)]

    return _stacked(starmap(parts, enumerate(map(bool, np.count_nonzero(weights, axis=0)))), *moments.means.shape)


def without_rows(moments: Moments, features: Features, weights: ByGroup, scales: Counts | None = None) -> Moments:
    """As `with_rows` with the weights negated, but with less trace of the rows in the axes."""
    parts = {}
    for place in np.flatnonzero(weights.any(axis=0)).tolist():
        own = weights[:, place] > 0
        leaving = group_of(features[own], -weights[own, place])
        parts[place] = [completed(_scaled(moments, place, scales), leaving), leaving]
    return with_groups(moments, parts)


def completed(whole: Group, leaving: Group) -> Group:
    """The group with the least that its lost axes must have held, given that it holds these rows.

    What is left of a scatter matrix has no negative variance. Without this it would, and cutting that off would leave
    axes that lean towards the rows.
    """
    if (left := whole.count + leaving.count) < 1e-3 or not whole.axes.any():
        return whole
    rows = np.vstack([leaving.axes, (-leaving.count * whole.count / left) ** 0.5 * (leaving.mean - whole.mean)])
    inside = rows @ np.linalg.pinv(whole.axes, 1e-3)
    outside, (turn, singular, _) = rows - inside @ whole.axes, np.linalg.svd(inside, full_matrices=False)
    lost = outside + turn * ((1 - singular**2).clip(1e-2) ** -0.5 - 1) @ (turn.T @ outside)
    # After a split or a migration the rows fit the axes only roughly, and could ask for more spread than there is.
    room = max(whole.spread - float(np.square(whole.axes).sum()), float(np.square(outside).sum()))
    lost *= min(1.0, room / max(float(np.square(lost).sum()), 1e-12)) ** 0.5
    return replace(whole, axes=np.vstack([whole.axes, lost]))


def merged(sets: Sequence[tuple[Moments, Counts | None]]) -> Moments:
    """The moments of all sets of rows, group by group. Each comes with scales for its groups' weights."""
    groups, width = sets[0][0].means.shape
    parts = ([_scaled(each, place, scales) for each, scales in sets] for place in range(groups))
    return _stacked(parts, groups, width)


def with_groups(moments: Moments, groups: Mapping[int, Sequence[Group]]) -> Moments:
    """The moments in which the groups at these places are pooled from these parts instead."""
    # Pooling a lone part with an empty one makes its axes orthogonal, and puts the longest first.
    size, width = moments.means.shape
    empty = Group(0.0, zeros(width), zeros(0, width), 0.0)
    parts = ([*groups[place], empty] if place in groups else [group_at(moments, place)] for place in range(size))
    return _stacked(parts, *moments.means.shape)


def regrouped(moments: Moments, regrouping: Regrouping) -> Moments:
    parts = ([group_at(moments, old, float(own[old])) for old in np.flatnonzero(own).tolist()] for own in regrouping.T)
    return _stacked(parts, regrouping.shape[1], moments.means.shape[1])


def mapped(moments: Moments, matrix: Float[ndarray, "width new"]) -> Moments:
    """The moments of `rows @ matrix`. The spread that the axes leave out is taken to be equal in all directions."""
    axes = moments.axes @ matrix
    rest = residual_spreads(moments) * np.square(matrix).sum() / len(matrix)
    return Moments(moments.counts, moments.means @ matrix, axes, np.square(axes).sum(axis=(1, 2)) + rest)


def residual_spreads(moments: Moments) -> Float[ndarray, " groups"]:
    """The part of each group's spread that its axes leave out."""
    return moments.spreads - np.square(moments.axes).sum(axis=(1, 2))


def group_of(rows: Features, weights: Float[ndarray, " rows"]) -> Group:
    """Exact, with an axis for each row. The weights must all have the same sign."""
    count = float(weights.sum(dtype=np.float64))
    mean = (weights[:, None] * rows).sum(axis=0, dtype=np.float64).astype(np.float32) / count
    axes = (rows - mean) * np.sqrt(np.abs(weights))[:, None]
    return Group(count, mean, axes, math.copysign(np.square(axes).sum(), count))


def pooled(parts: Sequence[Group], most_axes: int) -> Group:
    """The moments of all the parts' rows together, cut to their principal axes."""
    count = sum(part.count for part in parts)
    mean = np.sum([part.count * part.mean for part in parts], axis=0) / count
    blocks = [np.vstack([part.axes, abs(part.count) ** 0.5 * (part.mean - mean)]) for part in parts]
    signs = np.repeat([math.copysign(1, part.count) for part in parts], [*map(len, blocks)]).astype(np.float32)
    spread = sum(part.spread + part.count * float(np.square(part.mean - mean).sum()) for part in parts)
    return Group(count, mean, _principal_axes(np.vstack(blocks), signs, most_axes), max(spread, 0.0))


def _principal_axes(rows: Features, signs: Float[ndarray, " rows"], most: int) -> Float[ndarray, "_kept width"]:
    """Those of the sum of the rows' signed outer products, each as long as the root of its eigenvalue."""
    few = len(rows) < rows.shape[1]
    if few and signs.min() > 0:
        # The Gram matrix has the same eigenvalues, and is smaller.
        return np.linalg.eigh(rows @ rows.T)[1].T[::-1][:most].copy() @ rows
    basis, inside = np.linalg.qr(rows.T) if few else (np.eye(rows.shape[1], dtype=np.float32), rows.T)
    variances, directions = np.linalg.eigh(inside * signs @ inside.T)
    return (directions * np.sqrt(variances.clip(0))).T[::-1][:most].copy() @ basis.T


def group_at(moments: Moments, place: int, weight: float = 1.0) -> Group:
    count, spread = float(moments.counts[place]), float(moments.spreads[place])
    axes = moments.axes[place, : _most_axes(count)] * abs(weight) ** 0.5
    return Group(weight * count, moments.means[place], axes, weight * spread)


def _scaled(moments: Moments, place: int, scales: Counts | None) -> Group:
    return group_at(moments, place, 1.0 if scales is None else float(scales[place]))


def _most_axes(count: float) -> int:
    """With an axis for every row, the rows would span a space in which only they lie, and so give them away."""
    return int(count + 1e-3) // 2


def _stacked(parts_by_group: Iterable[Sequence[Group]], groups: int, width: int) -> Moments:
    most = min(MOST_AXES, max(FEWEST_AXES, AXES_A_TASK // groups))
    moments, kept = Moments(zeros(groups), zeros(groups, width), zeros(groups, most, width), zeros(groups)), 0
    for place, parts in enumerate(parts_by_group):
        count = sum(part.count for part in parts)
        # Votes make counts fractional, so rounding may leave a little of a group whose rows have all gone.
        if count > 1e-4 + 1e-6 * sum(abs(part.count) for part in parts):
            whole = pooled(parts, most) if len(parts) > 1 else parts[0]
            axes = whole.axes[: min(most, _most_axes(count))]
            moments.counts[place], moments.means[place], moments.spreads[place] = count, whole.mean, whole.spread
            moments.axes[place, : len(axes)], kept = axes, max(kept, len(axes))
    return Moments(moments.counts, moments.means, moments.axes[:, :kept].copy(), moments.spreads)
