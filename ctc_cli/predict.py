"""`ctc predict`. Each format writes a row as soon as it has it."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from ctc.core.escaping import inert, printable, shorten
from ctc.errors import CtcError
from ctc_cli import flags
from ctc_cli.flags import option
from ctc_cli.progress import show_progress
from ctc_cli.terminal import plain

if TYPE_CHECKING:
    from ctc import Prediction
    from ctc.data.task import Task


def predict(
    model: flags.ModelFolder,
    file: Annotated[str, typer.Argument(metavar="[FILE]", help="A table, or one text a line; - for stdin.")] = "-",
    task: Annotated[
        list[str] | None, option("Repeatable, or 'all'. Default: the task that each text looks like.", "TASK")
    ] = None,
    task_column: Annotated[str | None, option("The column that names each row's task. Default: task.", "COL")] = None,
    flag_below: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, metavar="FIT", help="With no task given, flag texts whose fit is below this, such as 0.01."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="JSON Lines, with every label's probability.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="CSV: the input's columns, then the prediction.")] = False,
    text: flags.Texts = None,
    header: flags.Header = None,
    delimiter: flags.Delimiter = None,
    quote: flags.Quote = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    backbone: flags.MovedBackbone = None,
    query_encoder: flags.MovedQueryEncoder = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
) -> None:
    """Label each row of a file, in order."""
    arguments = dict(locals())
    import ctc
    from ctc.data.tables.opening import require_file

    if as_json and as_csv:
        raise CtcError("--json and --csv are two formats. Give only one.")
    if task and flag_below is not None:
        raise CtcError("--flag-below is for texts whose task ctc picks. Leave out --task.")
    if file != "-":
        require_file(file, "To label a text itself, pipe it in: echo TEXT | ctc predict MODEL")
    reading = ctc.Reading(**flags.pick(ctc.Reading, arguments))
    with show_progress(bars_wanted=False) as listener:
        loaded = ctc.load(
            model,
            backbone=backbone,
            query_encoder=query_encoder,
            device=device or "auto",
            precision=precision or "auto",
            on_event=listener,
        )
        rows = ctc.predict(
            loaded, flags.source(file), task=task, task_column=task_column, reading=reading, on_event=listener
        )
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="", line_buffering=True)
        if as_json:
            _write_json(rows, flag_below, numbered=len(task or ()) > 1 or task == ["all"])
        elif as_csv:
            _write_csv(rows, flag_below, routed=not task)
        else:
            _write_table(rows, flag_below, [each.task for each in loaded.state.tasks], routed=not task)


def _write_json(predictions: Iterable["Prediction"], flag_below: float | None, *, numbered: bool) -> None:
    from ctc.model.answering import as_json

    for each in predictions:
        place, mark = {"index": each.index} if numbered else {}, {"empty": True} if each.empty else {}
        typer.echo(json.dumps({**place, **as_json(each, flag_below), **mark}))


def _routing(each: "Prediction", flag_below: float | None) -> dict[str, str]:
    """Empty cells where the row named its task."""
    cells = {
        name: "" if v is None else f"{v:.3f}"
        for name, v in (("task_confidence", each.task_confidence), ("fit", each.fit))
    }
    if flag_below is None:
        return cells
    return {**cells, "flagged": "yes" if each.fit is not None and each.fit < flag_below else "no"}


def _write_csv(predictions: Iterable["Prediction"], flag_below: float | None, *, routed: bool) -> None:
    writer, terminal = csv.writer(sys.stdout), sys.stdout.isatty()

    def safe(cell: str) -> str:
        return printable(inert(cell)) if terminal else inert(cell)

    for number, each in enumerate(predictions):
        added = {
            "predicted_task": each.task,
            "predicted_label": "" if each.empty else each.label,
            "probability": "" if each.empty else f"{each.probabilities[each.label]:.4f}",
        }
        added |= _routing(each, flag_below) if routed else {}
        if not number:
            writer.writerow(map(safe, (*each.row, *(_unused(name, each.row) for name in added))))
        writer.writerow(map(safe, (*each.row.values(), *added.values())))


def _unused(name: str, taken: Iterable[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _write_table(
    predictions: Iterable["Prediction"], flag_below: float | None, tasks: Sequence["Task"], *, routed: bool
) -> None:
    """Widths come from the model, not from the rows, which are never all in memory."""
    widths = (
        {
            "task": max(len(task.name) for task in tasks),
            "label": min(32, max(len(x) for task in tasks for x in task.labels)),
        }
        if tasks
        else {}
    )
    for number, each in enumerate(predictions):
        cells = {"task": each.task, "label": each.label, "probability": f"{each.probabilities[each.label]:.3f}"}
        cells |= (_routing(each, flag_below) if routed else {}) | {"text": shorten(" | ".join(each.texts), 60)}
        cells |= {"label": "(empty)", "probability": ""} if each.empty else {}
        heading = [name.replace("_", " ").capitalize() for name in cells]
        for line in ([] if number else [heading]) + [[*cells.values()]]:
            padded = (cell.ljust(max(widths.get(name, 5), len(name))) for name, cell in zip(cells, line, strict=True))
            typer.echo(plain("  ".join(padded).rstrip()).plain)
