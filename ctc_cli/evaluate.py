"""`ctc eval`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Table

from ctc.core.escaping import shorten
from ctc.errors import BadInput
from ctc_cli import flags
from ctc_cli.flags import option
from ctc_cli.progress import show_progress
from ctc_cli.terminal import gate, plain, print_json, stdout, table

if TYPE_CHECKING:
    from ctc.api.decision_scores import Coverage
    from ctc.api.evaluation import ClassScore, Evaluation

_CONFUSIONS = 15
_SHARES = (100, 95, 90, 80, 70, 50, 25)


def evaluate(
    model: flags.Answering,
    file: flags.LabelledFile,
    task: flags.Task = None,
    require: Annotated[
        list[str] | None, option("Exit with 3 if under, say, accuracy=90 or recall:LABEL=80. Repeatable.", "SCORE=N")
    ] = None,
    plot: Annotated[Path | None, option("Draw the confusion matrix, as .png, .svg or .pdf.", "FILE")] = None,
    coverage_plot: Annotated[Path | None, option("Draw accuracy against coverage, likewise.", "FILE")] = None,
    top: Annotated[int | None, option("Also score the K best labels.", "K")] = None,
    json: flags.Json = False,
    *,
    cascade: flags.Cascade,
    deciding: flags.Deciding,
    file_flags: flags.Table,
    loading: flags.Loading,
) -> None:
    """Score one task on a labelled file, class by class."""
    import ctc

    def show(evaluation: "Evaluation") -> None:
        (print_json if json else show_evaluation)(evaluation)
        if plot:
            evaluation.save_plot(plot)
        if coverage_plot:
            evaluation.save_coverage_plot(coverage_plot)

    source, reading, least = flags.source(file), file_flags.reading, _requirements(require or ())
    options = {"task": task, "require": least, "top": top, **vars(cascade), **deciding.keywords}
    with gate(show), show_progress() as listener:
        loaded = loading.answering(model, listener)
        found = ctc.evaluate(loaded, source, reading=reading, on_event=listener, **options)
    show(found)


def _requirements(pairs: Sequence[str]) -> dict[str, float]:
    """If a score is named twice, the higher bound holds."""
    least: dict[str, float] = {}
    for name, _, number in (pair.rpartition("=") for pair in pairs):
        try:
            least[name] = max(float(number.removesuffix("%")), least.get(name, 0.0))
        except ValueError:
            raise BadInput(f"--require takes a score and a number, as in accuracy=90, not '{number}'.") from None
    return least


def class_table(title: str, classes: Sequence["ClassScore"]) -> Table:
    result = table(title, "Rows", "Precision", "Recall", "F1", numbers=4)
    for each in classes:
        result.add_row(
            plain(each.label), f"{each.rows:,}", *(f"{v:.1f}" for v in (each.precision, each.recall, each.f1))
        )
    return result


def _coverage_table(evaluation: "Evaluation") -> Table:
    result = table("Surest answers, %", "Accuracy", "From a probability of", numbers=3)
    for each in dict.fromkeys(min(evaluation.coverage, key=lambda e: abs(e.answered - share)) for share in _SHARES):
        result.add_row(f"{each.answered:.0f}", f"{each.accuracy:.1f}", f"{each.probability:.3f}")
    return result


def _further_scores(evaluation: "Evaluation") -> Iterator[str]:
    def told(part: "Coverage") -> str:
        right = "" if part.accuracy is None else f", and {part.accuracy:.1f}% of those are right"
        return f"{part.answered:.1f}% of the rows are answered{right}."

    if evaluation.vouched:
        yield f"With abstentions, {told(evaluation.vouched)}"
    yield from (f"At level {level}, {told(each)}" for level, each in enumerate(evaluation.levels, start=1))
    if evaluation.by_tokens:
        yield f"Without the encoder, {told(evaluation.by_tokens)}"
    if evaluation.top_accuracy is not None:
        yield f"The top labels hold the right answer for {evaluation.top_accuracy:.1f}% of the rows."
    if (error := evaluation.mean_absolute_error) is not None:
        yield f"The mean absolute error is {error:.2f} steps, and the weighted kappa {evaluation.weighted_kappa:.1f}."


def show_evaluation(evaluation: "Evaluation") -> None:
    console = stdout()
    console.print(class_table("Class", evaluation.classes))
    if evaluation.confusions:
        confusions = table("Commonest confusions", "Predicted as", "Example", "Rows", numbers=1)
        for each in evaluation.confusions[:_CONFUSIONS]:
            confusions.add_row(
                plain(each.label), plain(each.predicted), plain(shorten(each.example, 70)), f"{each.rows:,}"
            )
        console.print("", confusions)
    console.print("", _coverage_table(evaluation))
    if lines := [*_further_scores(evaluation)]:
        console.print("", *lines, sep="\n")
    if evaluation.unseen_labels:
        unseen = ", ".join(evaluation.unseen_labels)
        console.print("", plain(f"The model has never seen these labels, so their rows count as wrong: {unseen}"))
    if absent := [each.label for each in evaluation.classes if not each.rows]:
        console.print("", plain(f"Predicted with no rows, and so counted as 0 in macro-F1: {', '.join(absent)}"))
    if evaluation.accuracy_interval:
        low, high = evaluation.accuracy_interval
        what = (
            "accuracy" if evaluation.micro_f1 is None else f"{evaluation.accuracy:.1f}% of rows with all labels right"
        )
        console.print(f"\nThe 95% interval for the {what} is {low:.1f} to {high:.1f}.")
    console.print(str(evaluation), style="bold")
