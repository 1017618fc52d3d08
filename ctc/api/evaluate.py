"""How well one task's predictions match a labelled table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from statistics import fmean

from jaxtyping import Float
from torch import Tensor

from ctc.core.metrics import accuracy
from ctc.data.sources import as_examples
from ctc.data.tables.labelled import read_labelled
from ctc.data.tables.labels import in_order
from ctc.data.tables.opening import Source
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.data.task import Task
from ctc.events import Listener, Notice, ignore
from ctc.model.inference import task_logits
from ctc.model.model import Model
from ctc.state import find_task
from ctc.store.folder import as_model


@dataclass(frozen=True)
class ClassScore:
    label: str
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    rows: int


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Scores are in percent. Macro-F1 is over the labels that occur or are predicted."""

    accuracy: float
    macro_f1: float
    rows: int
    # The accuracy of always giving these rows' commonest label.
    majority: float
    classes: tuple[ClassScore, ...]
    # The commonest first.
    confusions: tuple[Confusion, ...]
    # Labels that the model has never seen. Their rows count as wrong.
    unseen_labels: tuple[str, ...]

    def __repr__(self) -> str:
        scores = f"Accuracy {self.accuracy:.1f} and macro-F1 {self.macro_f1:.1f}"
        return f"{scores} on {self.rows:,} rows (majority baseline {self.majority:.1f})"


def compare(truth: Sequence[str], predicted: Sequence[str], known: Sequence[str]) -> Evaluation:
    pairs, given, guessed = Counter(zip(truth, predicted, strict=True)), Counter(truth), Counter(predicted)

    def score(label: str) -> ClassScore:
        hits, rows, guesses = 100 * pairs[label, label], given[label], guessed[label]
        return ClassScore(label, rows, hits / max(guesses, 1), hits / max(rows, 1), 2 * hits / (rows + guesses))

    classes = tuple(map(score, in_order([*given, *guessed])))
    return Evaluation(
        accuracy=accuracy(truth, predicted),
        macro_f1=fmean(each.f1 for each in classes),
        rows=len(truth),
        majority=100 * max(given.values()) / len(truth),
        classes=classes,
        confusions=tuple(Confusion(*pair, rows) for pair, rows in pairs.most_common() if pair[0] != pair[1]),
        unseen_labels=in_order(given.keys() - set(known)),
    )


def judge(task: Task, logits: Float[Tensor, "rows classes"], truth: Sequence[str], notify: Listener) -> Evaluation:
    predicted = logits.argmax(dim=1).tolist()
    notice_one_label(task, truth, predicted, notify)
    return compare(truth, [task.labels[number] for number in predicted], task.labels)


def notice_one_label(task: Task, truth: Sequence[object], predicted: Sequence[int], notify: Listener) -> None:
    if len({*predicted}) == 1 < len({*truth}):
        notify(Notice(f"{task.name}: the model predicts '{task.labels[predicted[0]]}' for every row.", warning=True))


def evaluate(
    model: Model | str | PathLike[str],
    data: Source,
    *,
    task: str | None = None,
    reading: Reading = AS_FOUND,
    on_event: Listener = ignore,
) -> Evaluation:
    """Score one task on labelled rows. `task` may be left out if the model has only one."""
    model = as_model(model, on_event)
    index = find_task(model.state, task)
    known = model.state.tasks[index].task
    table = read_labelled(data, reading, on_event, like=known)
    numbers = as_examples(table, known.labels).labels
    truth = [known.labels[n] if n >= 0 else label for n, label in zip(numbers, table.labels, strict=True)]
    return judge(known, task_logits(model, index, table.rows, on_event), truth, on_event)
