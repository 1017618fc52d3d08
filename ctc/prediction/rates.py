"""Probabilities for labels that are more or less common in use than among the rows that were learned."""

from typing import Literal

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from ctc.core.escaping import shorten
from ctc.data.rules import places
from ctc.data.task import ByLabel, Task
from ctc.errors import arg
from ctc.events import Listener, Notice
from ctc.statistics.arrays import Logits, logit
from ctc.statistics.scorer import Scorer
from ctc.statistics.targets import target_of

# Bounds, not tuned. An estimate from fewer texts gets a warning, and one from more is made on an even sample.
FEWEST_TEXTS, _MOST_TEXTS = 100, 20_000
_STEPS, _SETTLED = 1000, 1e-5


def at_rates(task: Task, scorer: Scorer, logits: Logits, rates: ByLabel | Literal["auto"], notify: Listener) -> Logits:
    """The calibrated logits, by Bayes' rule, if the labels have these rates."""
    if not (rates and len(logits)):
        return logits
    shares = estimated_rates(task, scorer, logits, notify) if rates == "auto" else _completed(task, rates, _own(scorer))
    return logits - scorer.prior + _as_logits(task, shares)


def _own(scorer: Scorer) -> Float[ndarray, " classes"]:
    return target_of(scorer.multi_label).probabilities(scorer.prior.astype(float))


def _completed(task: Task, rates: ByLabel, own: Float[ndarray, " classes"]) -> Float[ndarray, " classes"]:
    """Labels that compete share what is left in their own proportions. If nothing is, they are new, and keep theirs."""
    given = places(task, rates)
    shares, left = own.copy(), 1 - sum(given.values())
    if not task.multi_label and len(given) < len(own) and left > 1e-9:
        shares *= left / np.delete(own, [*given]).sum()
    shares[[*given]] = [*given.values()]
    return shares


def estimated_rates(task: Task, scorer: Scorer, logits: Logits, notify: Listener) -> Float[ndarray, " classes"]:
    """The rates that make the texts likeliest, by EM (Saerens et al. 2002). The task's own count as one more text."""
    ratios, own = logits - scorer.prior, _own(scorer)
    target, sample, shares = target_of(task.multi_label), ratios[:: len(ratios) // _MOST_TEXTS + 1], own
    for _ in range(_STEPS):
        expected = target.probabilities(sample + _as_logits(task, shares)).sum(axis=0)
        before, shares = shares, (expected + own) / (len(sample) + 1)
        if np.abs(shares - before).max() < _SETTLED:
            break
    listed = shorten(", ".join(f"{task.labels[place]} {shares[place]:.3f}" for place in np.argsort(-shares)), 300)
    few = len(ratios) < FEWEST_TEXTS
    doubt = f" That is a rough guess from under {FEWEST_TEXTS} texts. If you know them, give them in {arg('rates')}."
    notify(Notice(f"{task.name}: the rates in {len(ratios):,} texts are about: {listed}.{doubt * few}", warning=few))
    return shares


def _as_logits(task: Task, shares: Float[ndarray, " classes"]) -> Float[ndarray, " classes"]:
    return logit(shares.clip(1e-300, 1 - 1e-15)) if task.multi_label else np.log(shares.clip(1e-300))
