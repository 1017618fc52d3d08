"""From a task's logits to its answers, under a rule. The command, Python, the server and an export all come here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray

from ctc.data.rules import for_task, places
from ctc.data.structure import path_of, ranks
from ctc.data.task import Rule, Task
from ctc.events import Listener, ignore
from ctc.prediction.rates import at_rates
from ctc.prediction.vouching import vouched_levels
from ctc.statistics.arrays import Logits, winners
from ctc.statistics.scorer import Scorer
from ctc.statistics.targets import target_of

AS_STORED = Rule()


@dataclass(frozen=True)
class Decided:
    probabilities: Logits
    given: Bool[ndarray, "rows classes"]
    # Under a least accuracy: for how many levels from the top each row's label can be vouched for.
    vouched: Int[ndarray, " rows"] | None = None


def decide(
    task: Task, scorer: Scorer | None, logits: Logits, rule: Rule = AS_STORED, notify: Listener = ignore
) -> Decided:
    """A task without class statistics has no scorer, and its rule must then have no rates and no least accuracy."""
    rule, target, logits = for_task(task, rule), target_of(task.multi_label), logits.astype(float)
    shifted = bool(rule.rates and scorer)
    calibrated = at_rates(task, scorer, logits - scorer.lean, rule.rates, notify) if scorer else logits
    probabilities, costs = target.probabilities(calibrated), _costs(task, rule)
    if task.multi_label:
        assert scorer
        given = probabilities >= _thresholds(task, rule, scorer)
    elif task.order:
        given = _medians(task, probabilities if costs is None else probabilities * costs)
    elif costs is not None:
        given = winners(probabilities * costs)
    else:
        given = winners(calibrated if shifted else logits)
    if not (rule.min_accuracy and scorer):
        return Decided(probabilities, given)
    vouched = vouched_levels(task, scorer.outcomes, probabilities, given, rule.min_accuracy, shifted, notify)
    return Decided(probabilities, given, vouched)


def unvouched(decided: Decided) -> Decided:
    return decided if decided.vouched is None else replace(decided, vouched=np.zeros_like(decided.vouched))


def as_fields(task: Task, decided: Decided, top: int | None) -> Iterator[dict[str, Any]]:
    """Each row's labels and probabilities, as fields of an `Answer`."""
    best = (decided.probabilities if task.multi_label else decided.given).argmax(axis=1).tolist()
    for row, (probabilities, given) in enumerate(zip(decided.probabilities, decided.given, strict=True)):
        label, vouched = task.labels[best[row]], None if decided.vouched is None else int(decided.vouched[row])
        ranked = np.lexsort((-probabilities, ~given | task.multi_label)) if top or task.multi_label else given
        yield {
            "task": task.name,
            "label": label,
            "probabilities": dict(zip(task.labels, probabilities.tolist(), strict=True)),
            "labels": tuple(task.labels[place] for place in ranked[given[ranked]]) if task.multi_label else None,
            "abstained": None if vouched is None else vouched < len(path_of(task, label)),
            "levels": path_of(task, label)[:vouched] if task.levels else None,
            "top": tuple(task.labels[place] for place in ranked[:top]) if top else None,
        }


def _costs(task: Task, rule: Rule) -> Float[ndarray, " classes"] | None:
    """What it costs to miss each label. Between two labels, a threshold says the same."""
    thresholds = places(task, rule.threshold)
    given = places(task, rule.cost) | {place: (1 - least) / max(least, 1e-300) for place, least in thresholds.items()}
    return np.array([given.get(place, 1.0) for place in range(len(task.labels))]) if given else None


def _thresholds(task: Task, rule: Rule, scorer: Scorer) -> Float[ndarray, " classes"]:
    given = {place: 1 / (1 + cost) for place, cost in places(task, rule.cost).items()} | places(task, rule.threshold)
    return np.array([given.get(place, own) for place, own in enumerate(scorer.thresholds.tolist())])


def _medians(task: Task, weights: Logits) -> Bool[ndarray, "rows classes"]:
    """The median is the answer with the least expected distance from the truth."""
    order = ranks(task, task.labels).argsort()
    below = weights[:, order].cumsum(axis=1)
    return order[(below >= below[:, -1:] / 2).argmax(axis=1)][:, None] == np.arange(len(order))
