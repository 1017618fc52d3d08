"""Scores for what a task says beside its label: how sure it is, its next best, an order, and levels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from ctc.core.metrics import weighted_kappa
from ctc.data.structure import at_level, depth_of, ranks
from ctc.data.tables.label_cells import label_key
from ctc.data.task import Task
from ctc.prediction.answers import Answer, Options, labels_of

# In place of the number of levels that stand, where the whole label does.
_WHOLE = 2**15 - 1


@dataclass(frozen=True)
class Coverage:
    """Some of the answers, in percent.

    Attributes:
        answered: Their share of all rows.
        accuracy: The share of them that is right, or None if there are none.
        probability: The lowest among their probabilities, from 0 to 1. None if that is not what picks them.
    """

    answered: float
    accuracy: float | None
    probability: float | None = None


def judged(truth: Iterable[Sequence[str]], answers: Iterable[Answer]) -> np.ndarray:
    """A small record for each answer, so that they need not all be in memory with every label's probability."""
    shared = cache(tuple)

    def record(true: Sequence[str], given: Answer) -> tuple[Any, ...]:
        labels, listed = labels_of(given), {*true} <= {*(given.top or ())}
        vouched = -1 if given.abstained is None else len(given.levels or ()) if given.abstained else _WHOLE
        return shared(labels), {*true} == {*labels}, _probability(given), listed, vouched, given.by_tokens

    kinds = {"labels": object, "right": bool, "sure": float, "listed": bool, "vouched": np.int16, "by_tokens": bool}
    return np.fromiter(starmap(record, zip(truth, answers, strict=True)), [*kinds.items()])


def decision_scores(task: Task, truth: Sequence[Sequence[str]], found: np.ndarray, options: Options) -> dict[str, Any]:
    """As fields of an `Evaluation`, from the records of `judged`."""
    right, scores = found["right"], dict[str, Any](coverage=_curve(found["right"], found["sure"]))
    if found["vouched"][0] >= 0:
        scores["vouched"] = _among(right, found["vouched"] == _WHOLE)
    if options.top:
        scores["top_accuracy"] = 100 * float(found["listed"].mean())
    if options.max_loss is not None:
        scores["by_tokens"] = _among(right, found["by_tokens"])
    if task.order:
        wanted, given = (ranks(task, [own[0] for own in labelling]) for labelling in (truth, found["labels"]))
        if (known := wanted >= 0).any():
            scores["mean_absolute_error"] = float(np.abs(wanted - given)[known].mean())
            scores["weighted_kappa"] = weighted_kappa(wanted[known].tolist(), given[known].tolist())
    if task.levels:
        scores["levels"] = tuple(_at(task, level, truth, found) for level in range(depth_of(task)))
    return scores


def _curve(right: Bool[np.ndarray, " rows"], sure: Float[np.ndarray, " rows"]) -> tuple[Coverage, ...]:
    """For the surest 100%, 99% and so on. Answers that are equally sure stay together."""
    floors = np.unique(np.sort(sure)[np.arange(100) * len(sure) // 100]).tolist()
    return tuple(Coverage(100 * float((s := sure >= e).mean()), 100 * float(right[s].mean()), e) for e in floors)


def _probability(answer: Answer) -> float:
    """That the whole answer is right."""
    if answer.labels is None:
        return answer.probabilities[answer.label]
    return float(np.prod([own if label in answer.labels else 1 - own for label, own in answer.probabilities.items()]))


def _among(right: Bool[np.ndarray, " rows"], answered: Bool[np.ndarray, " rows"]) -> Coverage:
    return Coverage(100 * float(answered.mean()), 100 * float(right[answered].mean()) if answered.any() else None)


def _at(task: Task, level: int, truth: Sequence[Sequence[str]], found: np.ndarray) -> Coverage:
    key = cache(lambda label: label_key(at_level(task, label, level)))
    right = [key(true[0]) == key(given[0]) for true, given in zip(truth, found["labels"], strict=True)]
    return _among(np.array(right), (found["vouched"] < 0) | (found["vouched"] > level))
