"""`ctc predict`. Each format writes a row as soon as it has it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctc.core.escaping import shorten
from ctc.core.units import rows
from ctc.errors import BadInput
from ctc_cli import flags
from ctc_cli.flags import option, switch
from ctc_cli.progress import interruptible, show_progress
from ctc_cli.terminal import plain, stream_utf8, write_csv_row

if TYPE_CHECKING:
    from ctc import Prediction
    from ctc.prediction.columns import Column

_FILE = "A table, or one text a line; - for stdin. With --ray, also a folder or a pattern."


def predict(
    model: flags.Answering,
    file: Annotated[str, typer.Argument(metavar="[FILE]", help=_FILE)] = "-",
    task: Annotated[list[str] | None, option("Repeatable, or 'all'. Default: ctc picks for each text.", "TASK")] = None,
    task_column: Annotated[str | None, option("The column that names each row's task. Default: task.", "COL")] = None,
    flag_below: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="SHARE", help="Flag texts with a fit below, say, 0.05.")
    ] = None,
    as_json: Annotated[bool, switch("--json", "JSON Lines, with every label's probability.")] = False,
    as_csv: Annotated[bool, switch("--csv", "CSV: the input's columns, then the prediction.")] = False,
    out: Annotated[Path | None, option("Write to a .csv or .parquet file or, with --ray, a folder.", "PATH")] = None,
    top: Annotated[int | None, option("Also list the K best labels.", "K")] = None,
    explain: Annotated[bool, switch("--explain", "List the words that moved each answer most. Slow.")] = False,
    ray: flags.Ray = None,
    workers: Annotated[int | None, flags.machine("With --ray: how many. Default: as many as fit.", "N")] = None,
    cpus: Annotated[int | None, flags.machine("With --ray: threads for each worker. Default: 1.", "N")] = None,
    *,
    cascade: flags.Cascade,
    deciding: flags.Deciding,
    file_flags: flags.UnlabelledTable,
    loading: flags.Loading,
) -> None:
    """Label each row of a file, in order."""
    from ctc.api.predictors import as_predictor
    from ctc.data.tables.opening import require_file
    from ctc.prediction import streaming, tabulating
    from ctc.prediction.answers import options_of
    from ctc.prediction.columns import columns_of

    if as_json + as_csv + bool(out) > 1:
        raise BadInput("--json, --csv and --out are three formats. Give only one.")
    asked = {"flag_below": flag_below, "top": top, "explain": explain, **vars(cascade), **deciding.keywords}
    if ray:
        how = {"task": task, "task_column": task_column, "reading": file_flags.reading, "loading": loading.keywords}
        _on_ray(model, file, out, ray=ray, workers=workers, cpus=cpus, **how, **asked)
        return
    if workers is not None or cpus is not None:
        raise BadInput("--workers and --cpus are for Ray. Add --ray local, or leave them out.")
    if (path := None if file == "-" else Path(file)) is not None:
        require_file(file, "To label a text itself, pipe it in: echo TEXT | ctc predict MODEL")
    if out:
        # Only this needs pyarrow.
        from ctc.prediction import writing

        writing.require_writable(out, path)
    source, options = flags.source(file), options_of(**asked)
    asking = streaming.Asking(task, task_column, options, file_flags.reading)
    with show_progress(bars_wanted=False) as notify:
        predictor = as_predictor(loading.answering(model, notify), notify)
        found = streaming.predictions(predictor, source, asking, notify)
        stream_utf8()
        if out:
            count = writing.write_table(
                out, tabulating.table_columns(predictor, asking), found, writing.stored_tables(path)
            )
            typer.echo(plain(f"Wrote {rows(count)} to {out}.").plain)
        elif as_json:
            for line in streaming.json_lines(predictor, found, task):
                typer.echo(line)
        else:
            tasks = tabulating.possible_tasks(predictor, asking)
            (_write_csv if as_csv else _write_table)(found, columns_of(tasks, options, routed=not task))


def _on_ray(model: str, files: str, out: Path | None, **keywords: Any) -> None:
    import ctc

    if files == "-" or not out:
        raise BadInput("--ray labels files into a folder. Give the files, and the folder with --out.")
    with interruptible("Repeat the command to resume."), show_progress() as notify:
        report = ctc.predict_files(model, files, out, on_event=notify, **keywords)
    earlier = f" {report.resumed:,} of them were there already." if report.resumed else ""
    typer.echo(plain(f"Wrote {rows(report.rows)} to {out}.{earlier}").plain)


def _write_csv(predictions: Iterable["Prediction"], columns: Sequence["Column"]) -> None:
    from ctc.prediction.columns import as_cell
    from ctc.prediction.tabulating import beside

    for number, each in enumerate(predictions):
        if not number:
            write_csv_row([*each.row, *(column.name for column in beside(columns, each.row))])
        write_csv_row([*each.row.values(), *(as_cell(column, [each]) for column in columns)])


def _write_table(predictions: Iterable["Prediction"], columns: Sequence["Column"]) -> None:
    """Widths come from the model, not from the rows, which are never all in memory."""
    from ctc.prediction.columns import as_cell

    tasks, shown = columns[0].tasks, {column.name.removeprefix("predicted_"): column for column in columns[:-1]}
    label = min(32, max(len(label) for task in tasks for label in task.labels))
    widths = {name: label for name in shown if name.startswith(("label", "level"))}
    widths |= {"task": max(len(task.name) for task in tasks), "top": 3 * label, "because": 36}
    for number, each in enumerate(predictions):
        cells = {name: as_cell(column, [each], 3) for name, column in shown.items()}
        cells["text"] = "".join(f"({mark}) " for mark in as_cell(columns[-1], [each]).split()) + shorten(
            " | ".join(each.texts), 60
        )
        cells |= {"label": "(empty)"} if each.empty else {}
        heading = [name.replace("_", " ").capitalize() for name in cells]
        for line in ([] if number else [heading]) + [[*cells.values()]]:
            padded = (cell.ljust(max(widths.get(name, 5), len(name))) for name, cell in zip(cells, line, strict=True))
            typer.echo(plain("  ".join(padded).rstrip()).plain)
