"""What `learn` says of a task that it has added or updated."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from ctc.api.evaluation import Evaluation
from ctc.core.answered_by import Answerer, in_words
from ctc.core.escaping import printable, shorten
from ctc.core.units import duration, rows
from ctc.errors import CtcError, Message, arg
from ctc.events import Notice
from ctc.model.model import Model
from ctc.model.retraining import PromptTrial
from ctc.state import place_of, with_task
from ctc.store.manifest import Score, Version

VerdictKind = Literal["usual", "corrections", "misfit", "foreign"]

_IN_WORDS = {"misfit": "labels that do not fit these texts", "foreign": "a file of another subject"}


@dataclass(frozen=True)
class Witness:
    """A row that shows a harm.

    Attributes:
        text: Its text, shortened. A pair is joined by a bar.
        labels: Its own labels.
        predicted: The model's labels for it: before the change for a new row, and after it for a test row.
    """

    text: str
    labels: tuple[str, ...]
    predicted: tuple[str, ...]

    def __str__(self) -> str:
        own, predicted = (", ".join(each) or "none" for each in (self.labels, self.predicted))
        return f"{self.text} (its label: {own}; the model's: {predicted})"


@dataclass(frozen=True)
class Verdict:
    """How an update or a replacement looks to the task as it was.

    Attributes:
        kind: `"usual"`, `"corrections"`, `"misfit"` (labels do not fit the texts) or `"foreign"` (another subject).
        harms: Each reason to refuse it, with its fix.
        rows: A few rows that show the harm.
    """

    kind: VerdictKind
    harms: tuple[Message, ...] = ()
    rows: tuple[Witness, ...] = ()

    def __str__(self) -> str:
        unsafe = ", but harmful" if self.harms and self.kind not in _IN_WORDS else ""
        return f"Verdict: {_IN_WORDS.get(self.kind, self.kind)}{unsafe}."


@dataclass(frozen=True)
class Rival:
    """An old label that a new one is likely to take texts from.

    Attributes:
        label: The new label.
        old_label: The old one.
        share: The percentage of the new label's rows that got the old one before the update.
    """

    label: str
    old_label: str
    share: float


@dataclass(frozen=True)
class Changes:
    """What an update did.

    Attributes:
        added_labels: The new labels.
        new_rows: The rows gained by each label that is new or has changed.
        total_rows: The rows that each of those now has.
        repeated: Rows that came twice, or that the task had learned already.
        corrected: Texts that the task had learned under other labels.
        rivals: Old labels that the new ones are likely to take texts from.
        test_before: The score on the test rows before the update, if there are any.
        unchecked: Rows that were learned as new, though the task cannot tell whether it had them.
        picked: New rows that seem picked for being wrong, or were forced. They teach, but do not calibrate.
        unheeded: Corrections whose texts still get another answer. There `predicted` is from after the update.
        moved_from: The label of which a part has moved, if any.
        moved: For each label that got such a part, about how many of the old rows it got.
        prompt: How the training of its prompt went. None if it trained none.
    """

    added_labels: tuple[str, ...]
    new_rows: Mapping[str, int]
    total_rows: Mapping[str, int]
    repeated: int
    corrected: int
    rivals: tuple[Rival, ...]
    test_before: Evaluation | None
    unchecked: int = 0
    picked: int = 0
    unheeded: tuple[Witness, ...] = ()
    moved_from: str | None = None
    moved: Mapping[str, int] = field(default_factory=dict)
    prompt: PromptTrial | None = None


@dataclass(frozen=True, repr=False)
class LearnReport:
    """What `learn` did to a task, and how well the task now does.

    Attributes:
        task: The task's name.
        labels: All its labels.
        train_rows: The rows that were learned, without repeats and without those held out.
        cut: The percentage of training texts that were longer than `pieces` times `max_length` tokens.
        max_length: The tokens at which a text, or each piece of one, is cut.
        held_out: The score on held-out rows, or for an update by cross-validation. None if there were too few.
        test: The score on the test rows, if any were given.
        seconds: How long it took.
        answered_by: What gives the task's answers, such as class statistics alone or under a trained prompt.
        kept_examples: Training texts that the model now holds. Only the methods that replay keep any.
        changes: What an update did. None for a new or replaced task.
        helped_by: The earlier task whose prompt this one has borrowed, because it did better with it.
        pieces: A long text is read in up to this many pieces.
        skipped: Rows of the file that could not be used.
        verdict: How an update or a replacement looked to the task as it was.
        test_before: The score on the test rows before an update or a replacement.
        applied: False after a dry run or a refusal.
        others: Where several label columns made several tasks, the reports of the second and later ones.
    """

    task: str
    labels: tuple[str, ...]
    train_rows: int
    cut: float
    max_length: int
    held_out: Evaluation | None
    test: Evaluation | None
    seconds: float
    answered_by: Answerer
    kept_examples: int = 0
    changes: Changes | None = None
    helped_by: str | None = None
    pieces: int = 1
    skipped: int = 0
    verdict: Verdict | None = None
    test_before: Evaluation | None = None
    applied: bool = True
    others: tuple["LearnReport", ...] = ()

    @property
    def harmful(self) -> Mapping[str, Verdict]:
        """The verdicts that are reasons to refuse, by task."""
        return {each.task: each.verdict for each in (self, *self.others) if each.verdict and each.verdict.harms}

    @property
    def summary(self) -> str:
        """What was done, in a sentence or two."""
        taken, classes = rows(self.train_rows), f"{len(self.labels)} classes"
        if self.changes is None:
            verb = "Learned" if self.applied else "Would learn"
            done = f"{verb} '{self.task}': {classes} from {taken if self.train_rows else 'their names'}"
        else:
            verb, added = "Updated" if self.applied else "Would update", len(self.changes.added_labels)
            done = f"{verb} '{self.task}' with {taken}: {classes}, {added or 'none'} of them new"
        helped = f" '{self.helped_by}' lent the prompt." if self.helped_by else ""
        return f"{done}, in {duration(self.seconds)}. It answers from {in_words(self.answered_by)}.{helped}"

    def __repr__(self) -> str:
        named = (("Held out", self.held_out), ("Test before", self.test_before), ("Test", self.test))
        scores = (f"{name}: {each}" for name, each in named if each)
        prompt = [str(self.changes.prompt)] if self.changes and self.changes.prompt else []
        lines = [*_opening(self.verdict), self.summary, *prompt, *scores]
        return "\n".join([*map(printable, lines), *map(repr, self.others)])


class Refused(CtcError):
    """An update or a replacement would harm its task, and nothing was changed.

    Attributes:
        report: What it would have done. Its `verdict` has the reasons.

    Examples:
        >>> rows = [("Where is my parcel?", "delivery"), ("I was charged twice.", "billing")]
        >>> try:
        ...     ctc.learn("model", rows, name="tickets", replace=True)
        ... except ctc.Refused as refusal:
        ...     print(refusal.report.verdict.harms[-1])
        The task has 72 rows, and would keep only these 2. To add to the task, use update=True.
    """

    def __init__(self, report: LearnReport) -> None:
        reasons = (Message(line).marked for verdict in report.harmful.values() for line in _opening(verdict))
        unchanged = " ".join(f"'{each.task}' is unchanged." for each in (report, *report.others))
        advice = f"{unchanged} To learn this all the same, pass {arg('force', True)}."
        super().__init__("\n".join(map(printable, [*reasons, advice])))
        self.report = report

    def __reduce__(self) -> tuple[type, tuple[LearnReport]]:
        return Refused, (self.report,)


@dataclass(frozen=True)
class Proposal:
    """A change that has been worked out, and is yet to be kept."""

    model: Model
    report: LearnReport
    # What to say if it is kept.
    notices: tuple[Notice, ...]


def version_of(proposal: Proposal) -> Version:
    """What the history is to say of the change."""
    report, state = proposal.report, proposal.model.state
    if changes := report.changes:
        steps = [
            f"updated with {rows(report.train_rows)}",
            f"{changes.corrected:,} corrected" if changes.corrected else "",
            *(f"new label '{label}'" for label in changes.added_labels),
            "trained its prompt" if changes.prompt and changes.prompt.kept else "",
            f"moved a part of '{changes.moved_from}'" if changes.moved else "",
        ]
    else:
        steps = [f"{'replaced' if report.verdict else 'learned'} from {rows(report.train_rows)}"]
    steps += [f"likewise {len(report.others)} more" if report.others else ""]
    change = "forced: " * bool(report.harmful) + shorten(", ".join(filter(None, steps)), 200)
    return Version(change=change, task=report.task, score=state.tasks[place_of(state, report.task)].score)


def unapplied(report: LearnReport) -> LearnReport:
    return replace(report, applied=False, others=tuple(map(unapplied, report.others)))


def _opening(verdict: Verdict | None) -> list[str]:
    return [str(verdict), *verdict.harms, *(f"  {each}" for each in verdict.rows)] if verdict else []


def with_score(model: Model, report: LearnReport) -> Model:
    """The model in which the report's task keeps its test score, or else its held-out one, in place of any other."""
    index, found, score = place_of(model.state, report.task), report.test or report.held_out, None
    if found:
        figures = (found.rows, found.accuracy, found.macro_f1, found.micro_f1)
        score = Score("test" if report.test else "update" if report.changes else "held-out", *figures)
    return replace(model, state=with_task(model.state, index, replace(model.state.tasks[index], score=score)))
