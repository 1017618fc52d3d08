"""From features and texts to logits. ctc and its exports both answer with this file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jaxtyping import Float
from numpy import ndarray

from ctc.statistics.arrays import Arrays, Features, Logits, nested
from ctc.statistics.cascade import Margins
from ctc.statistics.density import log_density, percentile
from ctc.statistics.experts import scores_of
from ctc.statistics.experts.expert import Inputs
from ctc.statistics.outcomes import Outcomes
from ctc.statistics.targets import target_of
from ctc.statistics.terms import terms_of


@dataclass(frozen=True)
class Scorer:
    """All that a task needs to answer. `deriving.scorer_of` makes it from the task's statistics."""

    multi_label: bool
    # By name, each expert's fit and its weight: one for the task or, if that is multi-label, one for each label.
    fits: Mapping[str, Arrays]
    weights: Mapping[str, Float[ndarray, " stacks"]]
    bias: Float[ndarray, " classes"]
    # Empty unless the task is multi-label.
    thresholds: Float[ndarray, " labels"]
    quantiles: Float[ndarray, " quantiles"]
    tail: float
    # As in `Priors`: the logits less the lean are calibrated, and are then the prior if a text says nothing.
    lean: Float[ndarray, " classes"]
    prior: Float[ndarray, " classes"]
    outcomes: Outcomes
    # For the cascade: the `word_model`, or nothing if the task can have none, and how it did on held-out rows.
    margins: Margins
    words: Arrays = field(default_factory=dict)


def score(scorer: Scorer, features: Features, rows: Sequence[Sequence[str]]) -> tuple[Logits, Float[ndarray, " rows"]]:
    """The rows' logits and their `fit`. The features are `normalised`, and read under any prompt of the task's."""
    return score_inputs(scorer, Inputs(features, terms_of(rows)))


def score_inputs(scorer: Scorer, inputs: Inputs) -> tuple[Logits, Float[ndarray, " rows"]]:
    scores, contrast = scores_of(scorer.fits, inputs), target_of(scorer.multi_label).contrast
    logits = sum((weight * contrast(scores[name]) for name, weight in scorer.weights.items()), scorer.bias)
    return logits, percentile(scorer.quantiles, scorer.tail, log_density(scores))


def scorer_from(arrays: Arrays) -> Scorer:
    """The inverse of `flattened`."""
    return Scorer(**nested(arrays))
