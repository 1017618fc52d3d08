"""The head that training starts from."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ctc.encoder.features import corpus_features
from ctc.encoder.network import Prompt, readout_width
from ctc.encoder.speaking import name_vectors
from ctc.heads.estimators import AnyLabels, Features, Prior, fit_heads, multi_label_guide
from ctc.heads.hidden import random_hidden_layer
from ctc.heads.label_words import label_directions
from ctc.heads.linear import Head, Standardiser, fit_standardiser, logits, random_head, scaled, softening, standardise
from ctc.state import Tensors
from ctc.training.context import TrainingContext, all_features, generator, stream

# A head that is sure of its training rows leaves the prompts no gradient. So it is softened
# until its mean top probability is this far along the way from chance to certainty.
CONFIDENCE = 0.35
# Adam moves each weight by about the rate. Giving every fitted head weights of this size makes
# one rate suit two classes and a hundred.
WEIGHT_SIZE = 0.002
# More rows hardly change a fitted head, and their features would all be in memory at once.
FIT_ROWS = 20_000


@dataclass(frozen=True)
class HeadStart:
    """The head to train from, and the fitted head that training must beat. Both take standardised features."""

    standardiser: Standardiser
    head: Head
    # The best head without any training, calibrated. None if the start is random.
    fitted: Head | None = None
    # Its cross-validated accuracy, from 0 to 1, and the mean deviation of a training row's logits.
    accuracy: float = 0.0
    spread: float = 0.0
    # The layer below a two-layer head. Its standardiser changes nothing.
    hidden: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """Training rows, standardised, and the head that the label words or earlier rows suggest for them."""

    features: Features
    labels: AnyLabels
    prior: Prior
    standardiser: Standardiser


def starting_head(context: TrainingContext, prompt: Prompt) -> HeadStart:
    speaks = context.network.answer != "head"
    if context.schedule.head == "fitted" and not speaks:
        return fitted_start(context, prompt)
    device = context.network.runtime.device
    width = readout_width(context.network) + context.train.corpus.overlap.shape[1]
    unchanged = Standardiser(torch.zeros(width, device=device), torch.ones(width, device=device))
    if speaks:
        # It is never trained and gives no logits, but p-info and later tasks compare themselves with it.
        weight = name_vectors(context.network, context.task)
        return HeadStart(unchanged, Head(weight - weight.mean(dim=0), weight.new_zeros(len(weight))))
    head = random_head(len(context.task.labels), width, device, generator=generator(context, "head"))
    if context.schedule.head == "random":
        return HeadStart(unchanged, head)
    return HeadStart(unchanged, head, hidden=random_hidden_layer(width, device, generator=generator(context, "hidden")))


def fitting_sample(context: TrainingContext, prompt: Prompt | None, size: int, stage: str) -> Sample:
    network, corpus = context.network, context.train.corpus
    rows = np.sort(stream(context, "fit").permutation(len(corpus))[:size])
    if len(rows) == len(corpus):
        raw = all_features(context, context.train, prompt, stage)
    else:
        raw = corpus_features(network, corpus, prompt, rows=rows, stage=stage, notify=context.notify)
    standardiser = fit_standardiser(raw, network.backbone.checkpoint.width, corpus.overlap.shape[1])
    prior = context.known_head
    if prior is None:
        prior = label_directions(network, context.task, standardiser.centre)
    return Sample(standardise(standardiser, raw), context.train.labels[rows], prior, standardiser)


def fitted_start(context: TrainingContext, prompt: Prompt | None) -> HeadStart:
    sample, chance = fitting_sample(context, prompt, FIT_ROWS, "fitting"), 1 / len(context.task.labels)
    features, standardiser = sample.features, sample.standardiser
    if context.task.multi_label:
        return _resized(standardiser, multi_label_guide(features, sample.labels, sample.prior))[0]
    best, guide, accuracy = fit_heads(features, sample.labels, sample.prior)
    soft = scaled(guide, softening(logits(guide, features), chance + CONFIDENCE * (1 - chance)))
    start, unit = _resized(standardiser, Head(soft.weight, soft.bias - soft.bias.mean()))
    spread = float(logits(best, features).std(dim=1).mean())
    return replace(start, fitted=Head(best.weight / unit, best.bias), accuracy=accuracy, spread=spread)


def _resized(standardiser: Standardiser, head: Head) -> tuple[HeadStart, float]:
    """A start with the same logits and weights of the usual size, and what they were divided by."""
    unit = float(head.weight.square().mean().sqrt()) / WEIGHT_SIZE or 1.0
    resized = Standardiser(standardiser.centre, standardiser.gain * unit)
    return HeadStart(resized, Head(head.weight / unit, head.bias)), unit
