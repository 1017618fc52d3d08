"""A task's class statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from ctc.statistics.arrays import Arrays, Counts
from ctc.statistics.cascade import Margins, no_margins
from ctc.statistics.density import Quantiles
from ctc.statistics.ledger import Ledger
from ctc.statistics.moments import Moments
from ctc.statistics.outcomes import Outcomes, no_outcomes
from ctc.statistics.size_bias import SizeBias
from ctc.statistics.stacking import Stack
from ctc.statistics.summary import Names, Summary
from ctc.statistics.targets import Target
from ctc.statistics.terms import TokenWeights
from ctc.statistics.tuning import Tuning

# The encoder reads a text with no prompt, or under the task's.
ViewName: TypeAlias = Literal["plain", "prompted"]


@dataclass(frozen=True)
class View:
    """The statistics of the features that the encoder gives under one prompt, or under none."""

    moments: Moments
    # By name, the fits of those experts that are `stored`.
    fits: Mapping[str, Arrays]
    stack: Stack
    density: Quantiles
    outcomes: Outcomes = field(default_factory=no_outcomes)
    size_bias: SizeBias = field(default_factory=SizeBias)
    margins: Margins = field(default_factory=no_margins)


@dataclass(frozen=True)
class Prompting:
    """Where the prompted view's prompt came from. Its tensors are the method's, which later tasks may start from."""

    borrowed: bool
    # How many classes the task had when the prompt was chosen.
    classes: int


@dataclass(frozen=True)
class Start:
    """How a task began."""

    # Whether with names alone, which the user thereby vouched for.
    named: bool
    # That of its first rows, which is taken to be the texts' own. Any more is put down to what was labelled since.
    skew: float


@dataclass(frozen=True)
class Statistics:
    target: Target
    tuning: Tuning
    names: Names
    # Always the plain view, and the prompted one if there is `prompting`.
    views: Mapping[ViewName, View]
    prompting: Prompting | None
    tokens: TokenWeights | None
    ledger: Ledger
    # Of each group's rows.
    mean_weights: Counts
    # None until it has begun, and in a task from format 3, which answers as it did until its next update.
    start: Start | None = None
    # False if it may hold rare terms and numbers, as a task from format 3 does until it is next written.
    screened: bool = True
    # If its latest updates were all mistakes: minus the log of the chance of that, had they not been picked.
    surprise: float = 0.0
    # How often rows were erased from it. By this a push knows that earlier commits hold some.
    erasures: int = 0
    # Whether its probabilities follow its classes' shares. Those of a task from format 3 do from its next update.
    by_shares: bool = False

    @property
    def answering(self) -> ViewName:
        """The view from which the task answers."""
        return "prompted" if self.prompting else "plain"

    @property
    def counts(self) -> Counts:
        return self.views["plain"].moments.counts

    @property
    def classes(self) -> int:
        return len(self.names.directions)

    @property
    def rows(self) -> int:
        return round(float(self.counts[-1] if self.target.multi_label else self.counts.sum()))

    def summary(self, view: ViewName) -> Summary:
        return Summary(self.target, self.tuning, self.names, self.views[view].moments, self.tokens)


def without_prompt(statistics: Statistics) -> Statistics:
    return replace(statistics, views={"plain": statistics.views["plain"]}, prompting=None)


def without_levels(statistics: Statistics) -> Statistics:
    """Less the outcomes above the labels, which hold no longer once the labels have other ancestors."""
    views = {name: replace(view, outcomes=view.outcomes[:1]) for name, view in statistics.views.items()}
    return replace(statistics, views=views)


def skew(counts: Counts) -> float:
    """How far the classes that have rows are from equal shares, in total variation."""
    own = counts[counts > 0]
    return float(np.abs(own / own.sum() - 1 / max(len(own), 1)).sum() / 2)
