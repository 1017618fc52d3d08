"""A task's class statistics, as a record and as stored tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

from ctc.heads.linear import Head
from ctc.heads.statistics.blend import Blend, regrouped_blend, usual_blend
from ctc.heads.statistics.discriminant import Names
from ctc.heads.statistics.drawn import fit_drawn
from ctc.heads.statistics.ledger import Ledger, renumbered
from ctc.heads.statistics.moments import Moments, no_moments, regrouped
from ctc.heads.statistics.tokens import Tokens, no_tokens, regrouped_tokens
from ctc.heads.statistics.usual import Usual, before_any_row
from ctc.heads.targets import Counts, Target

PREFIX = "statistics."
_VIEWS = ("neutral", "prompted")
# The large tensors, which are stored in half precision.
_HALVED = ("axes", "directions", "weight", "occurrences")


@dataclass(frozen=True)
class View:
    """The statistics of the features under one prompt."""

    moments: Moments
    # It follows from the moments and the names, but takes a second to fit.
    drawn: Head
    blend: Blend
    usual: Usual


@dataclass(frozen=True)
class Statistics:
    target: Target
    names: Names
    # Under no prompt, and then under the task's own if that helps. The last one answers.
    views: tuple[View, ...]
    tokens: Tokens | None
    ledger: Ledger
    # How many classes the task had when its prompt was trained.
    prompted_classes: int = 0

    @property
    def counts(self) -> Counts:
        return self.views[0].moments.counts

    @property
    def classes(self) -> int:
        return len(self.names.directions)


def of_names(target: Target, names: Names, *, views: int, tokens: bool) -> Statistics:
    """The statistics of no rows."""
    classes, width = names.directions.shape
    groups = target.groups(torch.zeros(0, classes)).shape[1]
    moments = no_moments(groups, width)
    view = View(moments, fit_drawn(moments, names), usual_blend(target, classes), before_any_row())
    words, ledger = no_tokens(classes, groups) if tokens else None, torch.zeros(0, dtype=torch.int64)
    return Statistics(target, names, (view,) * views, words, ledger, classes)


def with_moments(view: View, moments: Moments, names: Names) -> View:
    return replace(view, moments=moments, drawn=fit_drawn(moments, names))


def relabelled(statistics: Statistics, sources: Sequence[Sequence[int]], names: Names | None = None) -> Statistics:
    """A label for each of `sources`, made of the old labels that it names. What none names is dropped.

    Without new `names`, a label keeps that of its first source.
    """
    target, old = statistics.target, statistics.classes
    groups = [*sources, *([group] for group in range(old, len(statistics.counts)))]
    if names is None:
        names = Names(statistics.names.origin, statistics.names.directions[[each[0] for each in sources]])
    blends = (replace(view, blend=regrouped_blend(view.blend, target, sources)) for view in statistics.views)
    views = tuple(with_moments(view, regrouped(view.moments, groups), names) for view in blends)
    return replace(
        statistics,
        names=names,
        views=views,
        tokens=statistics.tokens and regrouped_tokens(statistics.tokens, groups, len(sources)),
        ledger=renumbered(statistics.ledger, sources, old, keep_unlabelled=len(groups) > len(sources)),
    )


def has_statistics(tensors: Mapping[str, Tensor]) -> bool:
    return f"{PREFIX}ledger" in tensors


def has_prompted_view(tensors: Mapping[str, Tensor]) -> bool:
    return f"{PREFIX}prompted.usual.rows" in tensors


def statistics_tensors(statistics: Statistics, device: torch.device) -> dict[str, Tensor]:
    records: dict[str, Any] = {"names": statistics.names, "tokens": statistics.tokens}
    for name, view in zip(_VIEWS, statistics.views, strict=False):
        records |= {f"{name}.{part}": record for part, record in vars(view).items()}
    tensors = {
        f"{name}.{part}": tensor.clamp(-6e4, 6e4).half() if part in _HALVED else tensor
        for name, record in records.items()
        for part, tensor in (vars(record) if record else {}).items()
    }
    tensors |= {"ledger": statistics.ledger, "prompted_classes": torch.tensor(statistics.prompted_classes)}
    return {PREFIX + name: tensor.to(device, copy=True) for name, tensor in tensors.items()}


def statistics_of(tensors: Mapping[str, Tensor], target: Target) -> Statistics:
    """The record, on the host."""
    own = {name.removeprefix(PREFIX): tensor.cpu() for name, tensor in tensors.items() if name.startswith(PREFIX)}

    def record(kind: type, name: str) -> Any:
        stored = {each.name: own[f"{name}.{each.name}"] for each in fields(kind)}
        return kind(**{part: tensor.float() if part in _HALVED else tensor for part, tensor in stored.items()})

    parts = {"moments": Moments, "drawn": Head, "blend": Blend, "usual": Usual}
    views = tuple(
        View(*(record(kind, f"{name}.{part}") for part, kind in parts.items()))
        for name in _VIEWS
        if f"{name}.usual.rows" in own
    )
    tokens = record(Tokens, "tokens") if "tokens.terms" in own else None
    return Statistics(target, record(Names, "names"), views, tokens, own["ledger"], int(own["prompted_classes"]))
