"""Each group's count, mean and main axes. Rows can be added and taken out, and groups merged."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from ctc.heads.fitting import Features
from ctc.heads.targets import Counts, Groups

# All groups together keep about this many axes, so that a task's size hardly depends on its classes.
AXES_A_TASK = 1280
FEWEST_AXES, MOST_AXES = 8, 128


@dataclass(frozen=True)
class Moments:
    counts: Counts
    means: Float[Tensor, "groups width"]
    # A group's scatter matrix is about axesᵀ axes. Its trace is exactly the group's spread.
    axes: Float[Tensor, "groups axes width"]
    spreads: Float[Tensor, " groups"]


@dataclass(frozen=True)
class _Part:
    """Some rows of one group. A negative count, with a negative spread, takes them out."""

    count: float
    mean: Float[Tensor, " width"]
    axes: Float[Tensor, "axes width"]
    spread: float


def no_moments(groups: int, width: int) -> Moments:
    return Moments(torch.zeros(groups), torch.zeros(groups, width), torch.zeros(groups, 0, width), torch.zeros(groups))


def with_rows(moments: Moments, features: Features, signs: Groups) -> Moments:
    """The moments with each row added to the groups where its sign is 1, and taken out of those where it is -1."""

    def parts(group: int) -> list[_Part]:
        changes = ((features[signs[:, group] == sign], sign) for sign in (1, -1))
        return [_stored(moments, group), *(_of_rows(rows, sign) for rows, sign in changes if len(rows))]

    return _joined([parts(group) for group in range(len(moments.counts))], moments.means.shape[1])


def regrouped(moments: Moments, sources: Sequence[Sequence[int]]) -> Moments:
    """A group for each of `sources`, made of the groups that it names. One that names none is empty."""
    return _joined([[_stored(moments, group) for group in each] for each in sources], moments.means.shape[1])


def _stored(moments: Moments, group: int) -> _Part:
    count = float(moments.counts[group])
    return _Part(count, moments.means[group], moments.axes[group, : int(count) // 2], float(moments.spreads[group]))


def _of_rows(rows: Features, sign: int) -> _Part:
    centred = rows - rows.mean(dim=0)
    return _Part(float(sign * len(rows)), rows.mean(dim=0), centred, sign * float(centred.square().sum()))


def _joined(groups: Sequence[Sequence[_Part]], width: int) -> Moments:
    most = min(MOST_AXES, max(FEWEST_AXES, AXES_A_TASK // len(groups)))
    wholes = [_pooled(parts, width, most) for parts in groups]
    kept = max(len(whole.axes) for whole in wholes)
    return Moments(
        torch.tensor([whole.count for whole in wholes]),
        torch.stack([whole.mean for whole in wholes]),
        torch.stack([pad(whole.axes, (0, 0, 0, kept - len(whole.axes))) for whole in wholes]),
        torch.tensor([whole.spread for whole in wholes]),
    )


def _pooled(parts: Sequence[_Part], width: int, most: int) -> _Part:
    count = sum(part.count for part in parts)
    if count <= 0:
        return _Part(0.0, torch.zeros(width), torch.zeros(0, width), 0.0)
    # With an axis for every row, the rows would span a space in which only they lie.
    kept = min(most, int(count) // 2)
    if len(parts) == 1:
        return _Part(count, parts[0].mean, parts[0].axes[:kept], parts[0].spread)
    mean = torch.stack([part.count * part.mean for part in parts]).sum(dim=0) / count
    blocks = [torch.cat([part.axes, abs(part.count) ** 0.5 * (part.mean - mean)[None]]) for part in parts]
    signs = torch.cat([torch.full((len(b),), -1.0 if p.count < 0 else 1.0) for p, b in zip(parts, blocks, strict=True)])
    spread = sum(part.spread + part.count * float((part.mean - mean).square().sum()) for part in parts)
    return _Part(count, mean, main_axes(torch.cat(blocks), signs, kept), max(spread, 0.0))


def main_axes(rows: Features, signs: Float[Tensor, " rows"], kept: int) -> Float[Tensor, "_kept width"]:
    """The leading axes of the sum of the rows' signed outer products. Negative variance is left out."""
    basis = torch.linalg.qr(rows.T).Q if len(rows) < rows.shape[1] else torch.eye(rows.shape[1])
    inside = rows @ basis if len(rows) < rows.shape[1] else rows
    variances, directions = torch.linalg.eigh((inside.T @ (signs[:, None] * inside)).double())
    return (directions * variances.clamp(min=0).sqrt()).float().T.flip(0)[:kept] @ basis.T
