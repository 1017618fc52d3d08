"""An export against its model, on made-up texts. A model keeps none of its own."""

import random
import runpy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctc.data.task import Row
from ctc.errors import BadInput, Unavailable, arg, either, first_line
from ctc.exporting.runtime.loading import load_tasks
from ctc.exporting.runtime.texts import answer_texts
from ctc.model.answering import predictor_of
from ctc.model.model import Model
from ctc.model.views import names_as_rows
from ctc.prediction.answers import Answer, Options, Question
from ctc.prediction.asking import answer
from ctc.state import LearnedTask

# In fp32, for any probability. The fit is read off a steep curve, which magnifies rounding.
TOLERANCE, FIT_TOLERANCE = 1e-4, 1e-2
# In int8, for the mean over a task's texts of the probability that moves most.
INT8_TOLERANCE = 0.1
_ODD = ("", "  Is [MASK] <mask> </s> {text} only text? ", "Naïve CAFÉ, №５: 世界 🙂\n\tPay $1,234.50!")  # noqa: RUF001
_NAMES, _MIXTURES = 12, 8
_SERVE = either("ctc.predict", "ctc serve")


@dataclass(frozen=True)
class Trial:
    """Some rows, the task that is asked if any, and the model's answers."""

    task: str | None
    rows: Sequence[Row]
    answers: Sequence[Answer]


def trials_of(model: Model) -> list[Trial]:
    """One for each task, and one that leaves the choice of task open."""
    asked: dict[int | None, list[Row]] = {place: [*_made_up(each)] for place, each in enumerate(model.state.tasks)}
    asked[None] = [row for rows in asked.values() for row in rows[-3:]]
    return [
        Trial(
            None if task is None else model.state.tasks[task].task.name,
            rows,
            answer(predictor_of(model), [Question(task, row, Options(0.05)) for row in rows]),
        )
        for task, rows in asked.items()
    ]


def _made_up(learned: LearnedTask) -> Iterator[Row]:
    """Odd characters, a text that must be cut, labels' names, and mixtures of those in many lengths."""
    task, draws = learned.task, random.Random(0)
    names = names_as_rows(task)
    words = " ".join(name[0] for name in names).split() or ["text"]
    yield from ((text,) * len(task.fields) for text in _ODD)
    yield from draws.sample(names, min(len(names), _NAMES))
    for size in (task.pieces * learned.max_length + 9, *range(3 * _MIXTURES, 0, -3)):
        yield tuple(" ".join(draws.choices(words, k=size // (place + 1))) for place in range(len(task.fields)))


def run_trials(folder: Path, trials: Sequence[Trial], encoder: Any) -> None:
    """Put the trials' texts through the export, with `encoder` in place of its own session."""
    predictor = load_tasks(folder, encoder, unpadded=False)
    for each in trials:
        answer_texts(predictor, each.rows, each.task)


def check(folder: Path, trials: Sequence[Trial], *, int8: bool) -> float:
    """The largest difference in any probability. Raises `BadInput` if the export is not true to the model."""
    chosen, largest = [each for each in trials if each.task or not int8], 0.0
    front = runpy.run_path(str(folder / "predict.py"))
    try:
        model = front["load"]()
        found = [front["predict"](model, each.rows, each.task, 0.05, min_accuracy=0) for each in chosen]
    except Exception as error:  # ONNX Runtime's errors share no base class.
        problem = f"ONNX Runtime cannot run the export ({first_line(error)}), so it was not kept."
        raise Unavailable(f"{problem} Upgrade onnxruntime, or use {_SERVE} for this model.") from error
    for trial, answers in zip(chosen, found, strict=True):
        pairs = [*zip(trial.answers, answers, strict=True)]
        gaps = [_gap(*pair) for pair in pairs]
        fits = [abs((own.fit or 0) - given["fit"]) for own, given in pairs if own.task == given["task"]]
        name = f"task '{trial.task}'" if trial.task else "the choice of a task"
        # Written so that a NaN fails.
        if int8 and not sum(gaps) / len(gaps) <= INT8_TOLERANCE:
            problem = f"In int8 the probabilities of {name} move by {sum(gaps) / len(gaps):.2f} on average"
            raise BadInput(f"{problem}, so nothing was exported. Export without {arg('int8', True)}.")
        if not int8 and not (all(gap <= TOLERANCE for gap in gaps) and all(gap <= FIT_TOLERANCE for gap in fits)):
            raise BadInput(
                f"The export differs from the model in {name}, by {max(gaps + fits):.2g}, so it was not kept. "
                f"The backbone's or the method's code does not carry over to ONNX. Use {_SERVE} for this model."
            )
        largest = max(largest, *gaps)
    return largest


def _gap(own: Answer, given: Mapping[str, Any]) -> float:
    """Where two tasks are equally likely, rounding may pick either, and only the confidence can be compared."""
    confidence = abs((own.task_confidence or 0) - given.get("task_confidence", 0))
    if own.task != given["task"]:
        return max(confidence, given["task_confidence"] - 0.5)
    return max(*(abs(value - given["probabilities"][label]) for label, value in own.probabilities.items()), confidence)
