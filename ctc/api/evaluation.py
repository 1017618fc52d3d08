"""How well one task's predictions match a labelled table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from os import PathLike
from pathlib import Path
from statistics import fmean

from numpy import ndarray

from ctc.api.decision_scores import Coverage
from ctc.core.extras import require_extra
from ctc.core.metrics import accuracy_interval, micro_f1
from ctc.data.tables.label_cells import in_order
from ctc.data.task import Examples, Row, Task, label_sets
from ctc.errors import BadInput, call
from ctc.events import Listener, Notice

# For each row, its labels.
Labelling = Sequence[Sequence[str]]


@dataclass(frozen=True)
class ClassScore:
    """One label's scores, in percent.

    Attributes:
        label: The label.
        rows: How many rows have it.
        precision: Of the rows that were given it, the share that have it.
        recall: Of the rows that have it, the share that were given it.
        f1: The harmonic mean of the two.
    """

    label: str
    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Confusion:
    """Rows that have one label and were given another in its place.

    Attributes:
        label: The label that they have.
        predicted: The label that they were given.
        rows: How many there are.
        example: The first one's text. A pair is joined by a bar.
    """

    label: str
    predicted: str
    rows: int
    example: str = ""


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How well a task's predictions match labelled rows. Scores are in percent.

    Attributes:
        accuracy: The share of rows that got their label. For a multi-label task, all of a row's labels must be right.
        macro_f1: The mean F1 of the labels that occur or are predicted. For held-out rows, of those that occur.
        rows: How many rows were scored.
        majority: The accuracy of always giving these rows' commonest label.
        classes: Each label's scores.
        confusions: The mistakes, commonest first.
        unseen_labels: Labels that the task does not have. Their rows count as wrong.
        accuracy_interval: Wilson's 95% interval for the accuracy.
        micro_f1: F1 over all pairs of a row and a label. None unless the task is multi-label.
        skipped: How many rows were not scored: they are malformed, or have no text, no label or a dropped one.
        coverage: Accuracy against coverage, from all answers down to the surest hundredth. Each point has the share
            `answered`, its `accuracy`, and the lowest `probability` in it. Only `evaluate` gives this and the rest.
        vouched: Under a `min_accuracy`, the share `answered` and its `accuracy`. The other scores cover all rows.
        top_accuracy: With `top`, the share of rows whose labels are all among those listed.
        mean_absolute_error: For ordered labels, in steps of their order.
        weighted_kappa: For ordered labels, Cohen's kappa with quadratic weights.
        levels: For labels with levels: at each, from the top, the share `answered` and its `accuracy`.
        by_tokens: Under `cascade`, the share `answered` without the encoder, and its `accuracy`.
    """

    accuracy: float
    macro_f1: float
    rows: int
    majority: float
    classes: tuple[ClassScore, ...]
    confusions: tuple[Confusion, ...]
    unseen_labels: tuple[str, ...]
    accuracy_interval: tuple[float, float] | None = None
    micro_f1: float | None = None
    skipped: int = 0
    coverage: tuple[Coverage, ...] = ()
    vouched: Coverage | None = None
    top_accuracy: float | None = None
    mean_absolute_error: float | None = None
    weighted_kappa: float | None = None
    levels: tuple[Coverage, ...] = ()
    by_tokens: Coverage | None = None

    def __repr__(self) -> str:
        skipped = f"; {self.skipped:,} skipped" if self.skipped else ""
        if self.micro_f1 is not None:
            return f"Micro-F1 {self.micro_f1:.1f} and macro-F1 {self.macro_f1:.1f} on {self.rows:,} rows{skipped}"
        scores = f"Accuracy {self.accuracy:.1f} and macro-F1 {self.macro_f1:.1f}"
        return f"{scores} on {self.rows:,} rows (majority baseline {self.majority:.1f}){skipped}"

    def save_plot(self, file: str | PathLike[str]) -> None:
        """Draw the confusion matrix.

        Args:
            file: A path that ends in .png, .svg or .pdf.

        Raises:
            BadInput: The suffix is another, or the file exists and ctc did not draw it.
            Unavailable: The `plots` extra is not installed, or the file cannot be written.
        """
        require_extra("A confusion matrix", "plots", "matplotlib")
        from ctc.core.evaluation_plots import save_matrix

        counts = {(each.label, each.label): round(each.recall * each.rows / 100) for each in self.classes}
        counts |= {(each.label, each.predicted): each.rows for each in self.confusions}
        save_matrix(Path(file), {each.label: each.rows for each in self.classes}, counts, str(self))

    def save_coverage_plot(self, file: str | PathLike[str]) -> None:
        """Draw accuracy against coverage.

        Args:
            file: A path that ends in .png, .svg or .pdf.

        Raises:
            BadInput: As `save_plot` does, or if these scores are not from `evaluate`.
            Unavailable: As `save_plot` does.
        """
        if not self.coverage:
            raise BadInput(f"These scores have no curve. Get them from {call('evaluate')}.")
        require_extra("A plot", "plots", "matplotlib")
        from ctc.core.evaluation_plots import save_curve

        own, curve = self.vouched, [(each.answered, each.accuracy or 0.0) for each in self.coverage]
        save_curve(Path(file), curve, (own.answered, own.accuracy) if own and own.accuracy else None, str(self))


def compare(task: Task, rows: Sequence[Row], truth: Labelling, predicted: Labelling) -> Evaluation:
    given, guessed, hits = Counter[str](), Counter[str](), Counter[str]()
    pairs, examples, firsts = Counter[tuple[str, str]](), dict[tuple[str, str], str](), dict[object, int]()
    for place, outcome in enumerate(zip(map(tuple, truth), map(tuple, predicted), strict=True)):
        firsts.setdefault(outcome, place)
    wanted, right = Counter[frozenset[str]](), 0
    for outcome, count in Counter(zip(map(tuple, truth), map(tuple, predicted), strict=True)).items():
        true, guess = map(frozenset, outcome)
        for counter, labels in ((given, true), (guessed, guess), (hits, true & guess)):
            counter.update(dict.fromkeys(labels, count))
        wanted[true] += count
        right += count * (true == guess)
        for pair in product(sorted(true - guess), sorted(guess - true)):
            pairs[pair] += count
            examples.setdefault(pair, " | ".join(rows[firsts[outcome]]))

    def score(label: str) -> ClassScore:
        right, own, guesses = 100 * hits[label], given[label], guessed[label]
        return ClassScore(label, own, right / max(guesses, 1), right / max(own, 1), 2 * right / (own + guesses))

    classes, exact = tuple(map(score, in_order([*given, *guessed]))), 100 * (right / len(truth))
    return Evaluation(
        accuracy=exact,
        macro_f1=fmean([each.f1 for each in classes] or [100.0]),
        rows=len(truth),
        majority=100 * max(wanted.values()) / len(truth),
        classes=classes,
        confusions=tuple(Confusion(*pair, count, examples[pair]) for pair, count in pairs.most_common()),
        unseen_labels=in_order(given.keys() - set(task.labels)),
        accuracy_interval=accuracy_interval(exact, len(truth)),
        micro_f1=micro_f1(truth, predicted) if task.multi_label else None,
    )


def named(task: Task, sets: Sequence[tuple[int, ...]]) -> Labelling:
    names = {own: tuple(task.labels[each] if each >= 0 else "(not in training)" for each in own) for own in {*sets}}
    return [names[own] for own in sets]


def labels_in(task: Task, members: ndarray) -> list[tuple[str, ...]]:
    return [tuple(task.labels[place] for place in own.nonzero()[0].tolist()) for own in members]


def held_out_score(
    task: Task, examples: Examples, predicted: Sequence[tuple[int, ...]], notify: Listener
) -> Evaluation:
    """With macro-F1 over only the labels that have rows. Held-out rows may have few, and any other scores 0."""
    truth, given = named(task, label_sets(examples)), named(task, predicted)
    notice_one_label(task, truth, given, notify)
    evaluation = compare(task, examples.rows, truth, given)
    own = [each.f1 for each in evaluation.classes if each.rows]
    return replace(evaluation, macro_f1=fmean(own)) if own else evaluation


def notice_one_label(task: Task, truth: Labelling, predicted: Labelling, notify: Listener) -> None:
    given, wanted = ({*map(frozenset, labelling)} for labelling in (predicted, truth))
    if len(given) == 1 < len(wanted):
        always = " and ".join(f"'{label}'" for label in predicted[0]) or "no label"
        notify(Notice(f"{task.name}: the model predicts {always} for every row.", warning=True))
