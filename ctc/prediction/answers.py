"""What a predictor is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from typing import Any, NamedTuple

from ctc.core.escaping import printable, shorten
from ctc.data.rules import rule_of
from ctc.data.task import Row, Rule
from ctc.errors import BadInput, arg, unknown


class Reason(NamedTuple):
    word: str
    weight: float


@dataclass(frozen=True, eq=False)
class Options:
    """What one call asks beside the label. Rates are estimated from the questions that share the very same record."""

    # Asks for the text's fit even if the task is named, and flags the text if that is lower.
    flag_below: float | None = None
    rule: Rule = field(default_factory=Rule)
    top: int | None = None
    explain: bool = False
    # Asks for the cascade, at a loss of at most so many points of accuracy.
    max_loss: float | None = None


NO_OPTIONS = Options()
USUAL_LOSS = 0.3


def options_of(
    flag_below: Any = None,
    top: Any = None,
    explain: Any = False,
    *,
    cascade: Any = False,
    max_loss: Any = None,
    **rule: Any,
) -> Options:
    """From the keywords of `ctc.predict`. Raises `BadInput` for a value that no task could use."""
    for name in rule.keys() - vars(Rule()).keys():
        raise unknown("option", name, [*vars(Rule()), "flag_below", "top", "explain", "cascade", "max_loss"])
    if flag_below is not None and not 0 <= flag_below <= 1:
        raise BadInput(f"{arg('flag_below', flag_below)} is not a share from 0 to 1. Try 0.05.")
    if top is not None and not (isinstance(top, Integral) and int(top) > 0):
        raise BadInput(f"{arg('top', top)} is not a number of labels. Try 3.")
    if max_loss is not None and not (isinstance(max_loss, Real) and 0 < float(max_loss) <= 100):
        raise BadInput(f"{arg('max_loss', max_loss)} is not a number of points of accuracy. Try {USUAL_LOSS}.")
    if max_loss is not None and not cascade:
        raise BadInput(f"{arg('max_loss')} bounds what the cascade may lose. Pass {arg('cascade', True)} too.")
    loss = float(max_loss or USUAL_LOSS) if cascade else None
    share = None if flag_below is None else float(flag_below)
    return Options(share, rule_of(**rule), None if top is None else int(top), bool(explain), loss)


@dataclass(frozen=True)
class Question:
    # None leaves the choice to the router.
    task: int | None
    texts: Row
    options: Options = NO_OPTIONS


@dataclass(frozen=True)
class Answer:
    """One task's answer to one question. `Prediction` describes its fields."""

    task: str
    label: str
    probabilities: Mapping[str, float]
    task_confidence: float | None
    fit: float | None
    _: KW_ONLY
    labels: tuple[str, ...] | None = None
    flagged: bool | None = None
    abstained: bool | None = None
    levels: tuple[str, ...] | None = None
    top: tuple[str, ...] | None = None
    because: tuple[Reason, ...] | None = None
    cut: bool = False
    unreadable: bool = False
    empty: bool = False
    by_tokens: bool = False


@dataclass(frozen=True, repr=False)
class Prediction(Answer):
    """One task's answer for one row, from `ctc.predict`.

    Attributes:
        task: The name of the task that answered.
        label: The answer. It need not be the likeliest label: it leans to rare ones, follows any costs, and is the
            median of ordered ones. A multi-label task names its likeliest, even if it gives the text none.
        labels: From a multi-label task, all the labels that it gives, the likeliest first. Otherwise None.
        probabilities: Each label's probability, calibrated on the task's held-out rows.
        task_confidence: If ctc chose the task, its probability among the model's tasks. Otherwise None.
        fit: A percentile: 0.03 means that the text is more unusual than 97% of the task's own texts. It is None
            unless ctc chose the task or `flag_below` was given.
        flagged: Whether `fit` is under `flag_below`, or None if that was not given.
        abstained: Whether the task cannot vouch for `label` at `min_accuracy`, or None if there is no such bound.
        levels: If the labels have levels: the label at each, from the top, as far down as can be vouched for.
        top: If asked for: `label`, and after it the likeliest of the others.
        because: If asked for: up to five pairs of a `word` and its `weight`, the strongest first. The weight is by how
            much the log odds of `label` fall without the word.
        cut: Whether the text was too long, and lost its middle.
        unreadable: Whether the backbone's tokenizer cannot read the text, so that the label means little.
        empty: Whether the row had no text, so that the label means nothing.
        by_tokens: Whether the cascade answered without the encoder. `fit` then goes by how sure the words are.
        index: The row's place in the input, from 0.
        texts: The texts that were read from the row: one, or several for a pair task.
        row: All the row's cells, by column.
    """

    index: int
    texts: tuple[str, ...]
    row: Mapping[str, str]

    def __repr__(self) -> str:
        text = shorten(" | ".join(self.texts), 60)
        given = ", ".join(f"{label} ({self.probabilities[label]:.0%})" for label in labels_of(self)) or "no label"
        raised = [name for name in ("abstained", "flagged") if getattr(self, name)]
        notes = "".join(f", {note}" for note in raised + marks(self))
        return printable(f"<{self.task}: {given}{notes}{',' * bool(notes)} for {text!r}>")


def as_json(given: Answer) -> dict[str, object]:
    """The answer without the fields that are not set, and the marks that are not true."""
    names = (
        "task",
        "label",
        "labels",
        "probabilities",
        "task_confidence",
        "fit",
        "flagged",
        "abstained",
        "levels",
        "top",
    )
    fields = {name: value for name in names if (value := getattr(given, name)) is not None}
    if given.because is not None:
        fields["because"] = [each._asdict() for each in given.because]
    return fields | dict.fromkeys(marks(given) + ["empty"] * given.empty + ["by_tokens"] * given.by_tokens, True)


def labels_of(given: Answer) -> tuple[str, ...]:
    """Exactly one, unless the task is multi-label."""
    return (given.label,) if given.labels is None else given.labels


def marks(given: Answer) -> list[str]:
    """The reasons to trust the answer less."""
    return [name for name in ("cut", "unreadable") if getattr(given, name)]
