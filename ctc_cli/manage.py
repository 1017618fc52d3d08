"""`ctc info` and `ctc forget`."""

from typing import Annotated

import typer

from ctc.core.escaping import shorten
from ctc.core.units import size
from ctc_cli import flags
from ctc_cli.progress import show_progress
from ctc_cli.terminal import plain, print_json, stdout, table


def info(model: flags.ModelFolder, json: flags.Json = False) -> None:
    """Check a model's files, and show its method, backbone and tasks."""
    import ctc

    found = ctc.info(model)
    if json:
        print_json(found)
        return
    tasks = table("Task", "Text columns", "Labels", "Classes", "Size", numbers=2)
    for task in found.tasks:
        texts = (task.name, ", ".join(task.text_columns), shorten(", ".join(task.labels), 60))
        tasks.add_row(*map(plain, texts), str(len(task.labels)), size(task.bytes))
    console = stdout()
    console.print(plain(f"{found.method}, {found.recipe} recipe, {found.backbone}"), style="bold", soft_wrap=True)
    console.print("", tasks if found.tasks else "No tasks.")
    if found.shared_bytes:
        console.print(f"\nThe tasks share {size(found.shared_bytes)} more.")
    if kept := [f"{task.kept_examples:,} of {task.name}" for task in found.tasks if task.kept_examples]:
        console.print(plain(f"This model keeps training texts: {', '.join(kept)}."), style="yellow", soft_wrap=True)


def forget(
    model: flags.ModelFolder, task: Annotated[str, typer.Argument(metavar="TASK", help="The task's name.")]
) -> None:
    """Remove a task from a model, with any examples that are kept of it."""
    import ctc

    with show_progress(bars_wanted=False) as listener:
        ctc.forget(model, task, on_event=listener)
    stdout().print(plain(f"Forgot '{task}'."))
