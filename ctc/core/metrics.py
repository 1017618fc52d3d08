"""Scores of one task, and of a sequence of tasks. All are in percent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from statistics import fmean, pvariance
from types import MappingProxyType

# Row i holds the scores of tasks 0…i after task i was learned.
ScoreTable = Sequence[Sequence[float]]
Metric = Callable[[Sequence[int], Sequence[int]], float]


def accuracy(truth: Sequence[object], predicted: Sequence[object]) -> float:
    return 100 * fmean(true == guess for true, guess in zip(truth, predicted, strict=True))


def accuracy_interval(score: float, rows: int) -> tuple[float, float]:
    """Wilson's 95% interval for an accuracy that was measured on this many rows."""
    share, doubt = score / 100, 1.96**2 / rows
    reach = (doubt * share * (1 - share) + doubt**2 / 4) ** 0.5
    return 100 * (share + doubt / 2 - reach) / (1 + doubt), 100 * (share + doubt / 2 + reach) / (1 + doubt)


def f1(truth: Sequence[int], predicted: Sequence[int], positive: int = 1) -> float:
    hits = sum(true == guess == positive for true, guess in zip(truth, predicted, strict=True))
    return 200 * hits / (truth.count(positive) + predicted.count(positive)) if hits else 0.0


def micro_f1(truth: Sequence[Collection[object]], predicted: Sequence[Collection[object]]) -> float:
    """F1 over all pairs of a row and a label."""
    sizes = sum(len({*labels}) for labels in (*truth, *predicted))
    hits = sum(len({*true} & {*guess}) for true, guess in zip(truth, predicted, strict=True))
    return 200 * hits / sizes if sizes else 100.0


def weighted_kappa(truth: Sequence[int], predicted: Sequence[int]) -> float:
    """Cohen's kappa with quadratic weights, for ranks: 100 if they all agree, and 0 for chance."""
    by_chance = pvariance(truth) + pvariance(predicted) + (fmean(truth) - fmean(predicted)) ** 2
    found = fmean((true - guess) ** 2 for true, guess in zip(truth, predicted, strict=True))
    return 100 * (1 - found / by_chance) if by_chance else 100.0


METRICS: Mapping[str, Metric] = MappingProxyType({"accuracy": accuracy, "f1": f1})


def average(scores: ScoreTable) -> float:
    """The mean over all tasks, after the last."""
    return fmean(scores[-1])


def running_scores(scores: ScoreTable, rows: Sequence[int]) -> tuple[float, ...]:
    """After each task, the score over the test rows of all tasks so far."""
    return tuple(fmean(row, weights=rows[: len(row)]) for row in scores)


def forgetting(scores: ScoreTable) -> float:
    """The mean, over all tasks but the last, of the best earlier score less the final one."""
    *earlier, final = scores
    drops = [max(row[task] for row in earlier[task:]) - final[task] for task in range(len(earlier))]
    return fmean(drops or [0.0])


def backward_transfer(scores: ScoreTable) -> float:
    """The mean, over all tasks but the last, of the final score less the score just after learning."""
    *earlier, final = scores
    return fmean([final[task] - row[task] for task, row in enumerate(earlier)] or [0.0])


def forward_transfer(scores: ScoreTable, alone: ScoreTable) -> float:
    """The mean gain, just after learning, over a run that learned each task alone."""
    return fmean(row[-1] - other[-1] for row, other in zip(scores, alone, strict=True))
