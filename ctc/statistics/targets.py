"""The two kinds of target: one label a text, or any number. All that differs between them is in two records."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from ctc.statistics.arrays import (
    ByGroup,
    Counts,
    Evidence,
    Logits,
    Members,
    log_softmax,
    logit,
    sigmoid,
    softmax,
    unit,
    winners,
)

# Round bounds, not tuned. Balancing may weigh a row this many times more than the mean,
HEAVIEST_ROW = 10.0
# and in calibration a class counts for at most this many rows, so that one large class does not decide for all.
CALIBRATION_ROWS = 50


@dataclass(frozen=True)
class Target:
    multi_label: bool
    # From the votes of a text's repeats for each label, and last for no label, to its share in each.
    shares: Callable[[ndarray], ndarray]
    groups: Callable[[Members], ByGroup]
    # The weight of a row of each group, in fitting token weights. Groups that have a weight do not overlap.
    balance: Callable[[Counts], Counts]
    # From an expert's score for each group to its score for each class.
    contrast: Callable[[ByGroup], Logits]
    # From the groups' counts and `Tuning.prior_power`.
    log_prior: Callable[[Counts, float], Float[ndarray, " classes"]]
    # What is added to that for rows that calibrate, so that a class which they cannot speak for has no effect.
    exclusion: Callable[[Counts], Float[ndarray, " classes"]]

    probabilities: Callable[[Logits], Logits]
    # The probabilities that the rows' labels ask for. A text with two, where it should have one, asks half for each.
    wanted: Callable[[Members], Members]
    loss: Callable[[Logits, Members], Float[ndarray, " rows"]]
    # The loss's Hessian in the experts' weights, from the evidence, the probabilities and the rows' weights.
    hessian: Callable[[Evidence, Logits, ndarray], Float[ndarray, "stacks experts experts"]]
    calibration_weights: Callable[[Members], Float[ndarray, " rows"]]

    # The probabilities from which a label's threshold is chosen, and the labels that are given under such thresholds.
    thresholds: tuple[float, ...]
    decide: Callable[[Logits, ndarray], Bool[ndarray, "rows classes"]]


def target_of(multi_label: bool) -> Target:
    return MULTI_LABEL if multi_label else SINGLE_LABEL


def _balanced(counts: Counts) -> Counts:
    mean = float(counts.sum() / max(np.count_nonzero(counts), 1))
    return np.minimum(max(mean, 1) / np.maximum(counts, 1), HEAVIEST_ROW)


def _softmax_hessian(
    evidence: Evidence, probabilities: Logits, weights: Float[ndarray, " rows"]
) -> Float[ndarray, "1 experts experts"]:
    centred = evidence - np.einsum("erc,rc->er", evidence, probabilities)[..., None]
    # In place, as this is the largest array in learning.
    centred *= np.sqrt(probabilities * weights[:, None])
    scaled = centred.reshape(len(evidence), -1)
    return (scaled @ scaled.T)[None]


SINGLE_LABEL = Target(
    multi_label=False,
    shares=partial(unit, order=1.0),
    groups=lambda members: members,
    balance=_balanced,
    contrast=lambda scores: scores,
    log_prior=lambda counts, power: power * np.log1p(counts),
    # Absent classes do not compete, or an expert would be trusted for favouring the newest.
    exclusion=lambda counts: np.float32(-1e4) * (counts == 0),
    probabilities=softmax,
    wanted=partial(unit, order=1.0),
    loss=lambda logits, members: -(log_softmax(logits) * unit(members, 1.0)).sum(axis=1),
    hessian=_softmax_hessian,
    calibration_weights=lambda members: (
        unit(members, 1.0) @ (CALIBRATION_ROWS / np.maximum(members.sum(axis=0), CALIBRATION_ROWS))
    ),
    thresholds=(),
    decide=lambda probabilities, thresholds: winners(probabilities),
)


def label_rates(counts: Counts) -> Float[ndarray, " classes"]:
    """In a multi-label task, the smoothed share of the rows that have each label."""
    return (counts[:-1] + 0.5) / (np.maximum(counts[-1], counts[:-1]) + 1)


def _sigmoid_hessian(
    evidence: Evidence, probabilities: Logits, weights: Float[ndarray, " rows"]
) -> Float[ndarray, "classes experts experts"]:
    return np.einsum("erc,frc->cef", evidence * (probabilities * (1 - probabilities) * weights[:, None]), evidence)


MULTI_LABEL = Target(
    multi_label=True,
    # Of the most votes and not of all, since a file may give a text a row for each of its labels.
    shares=partial(unit, order=np.inf),
    groups=lambda members: np.pad(members, ((0, 0), (0, 1)), constant_values=1),
    balance=lambda counts: np.pad(np.zeros_like(counts[1:]), (0, 1), constant_values=1),
    contrast=lambda scores: scores[:, :-1] - scores[:, -1:],
    log_prior=lambda counts, power: logit(label_rates(counts)),
    # A label that all or none of the rows have can teach nothing.
    exclusion=lambda counts: 50 * ((counts[:-1] == counts[-1]).astype(np.float32) - (counts[:-1] == 0)),
    probabilities=sigmoid,
    wanted=lambda members: members,
    loss=lambda logits, members: (np.logaddexp(0, logits) - members * logits).sum(axis=1),
    hessian=_sigmoid_hessian,
    calibration_weights=lambda members: np.ones(len(members), np.float32),
    thresholds=tuple(step / 40 for step in range(2, 25)),
    decide=lambda probabilities, thresholds: probabilities >= thresholds,
)
