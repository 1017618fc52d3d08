"""What `learn` says of a task that it has added or updated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ctc.api.evaluate import Evaluation
from ctc.core.escaping import printable
from ctc.core.units import duration, rows
from ctc.model.model import Model
from ctc.model.views import with_task
from ctc.state import Score, place_of


@dataclass(frozen=True)
class Rival:
    """An old label that a new one is likely to take texts from."""

    label: str
    old_label: str
    # The share of the new label's rows that were given the old one before the update, in percent.
    share: float


@dataclass(frozen=True)
class Changes:
    """What an update did."""

    added_labels: tuple[str, ...]
    # For each label that is new or has changed: the rows that it gained, and all that it has.
    new_rows: Mapping[str, int]
    total_rows: Mapping[str, int]
    # Rows that the task had learned already or that came twice, and texts that it had learned under other labels.
    repeated: int
    corrected: int
    rivals: tuple[Rival, ...]
    # On the test rows, if there are any.
    test_before: Evaluation | None


@dataclass(frozen=True, repr=False)
class LearnReport:
    task: str
    labels: tuple[str, ...]
    train_rows: int
    # The share of training texts that were longer than `pieces` of `max_length`, in percent.
    cut: float
    max_length: int
    # None where there were no such rows.
    held_out: Evaluation | None
    test: Evaluation | None
    seconds: float
    # Training texts that the model now holds. Only the methods that replay keep any.
    kept_examples: int = 0
    # Only after an update.
    changes: Changes | None = None
    # The earlier task whose prompt this one has borrowed, as it did better under that than under none.
    helped_by: str | None = None
    pieces: int = 1

    def __repr__(self) -> str:
        taken = rows(self.train_rows)
        if self.changes is None:
            done = (
                f"Learned '{self.task}': {len(self.labels)} classes from {taken if self.train_rows else 'their names'}"
            )
        else:
            added = len(self.changes.added_labels)
            done = f"Updated '{self.task}' with {taken}: {len(self.labels)} classes, {added or 'none'} of them new"
        before = self.changes and self.changes.test_before
        named = (("Held out", self.held_out), ("Test before", before), ("Test", self.test))
        scores = (f"{name}: {each}" for name, each in named if each)
        helped = f" '{self.helped_by}' helped, by lending its prompt." if self.helped_by else ""
        return "\n".join([printable(f"{done}, in {duration(self.seconds)}.{helped}"), *scores])


def with_score(model: Model, report: LearnReport) -> Model:
    """The model in which the report's task keeps its test score, or else its held-out one, in place of any other."""
    index, found, score = place_of(model.state, report.task), report.test or report.held_out, None
    if found:
        figures = (found.rows, found.accuracy, found.macro_f1, found.micro_f1)
        score = Score("test" if report.test else "update" if report.changes else "held-out", *figures)
    return replace(model, state=with_task(model.state, index, replace(model.state.tasks[index], score=score)))
