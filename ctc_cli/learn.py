"""`ctc learn`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ctc.core.metrics import accuracy_interval
from ctc_cli import flags
from ctc_cli.evaluate import class_table
from ctc_cli.flags import option
from ctc_cli.progress import interruptible, show_progress
from ctc_cli.terminal import plain, print_json, stdout, table

if TYPE_CHECKING:
    from ctc import LearnReport

_WEAKEST = 5
_FEW_ROWS = 100


def learn(
    model: flags.ModelFolder,
    file: flags.LabelledFile,
    name: Annotated[str | None, option("The task's name. Default: the file's.", "TASK")] = None,
    test: Annotated[str | None, option("Rows to score on at the end.", "FILE")] = None,
    validation: Annotated[str | None, option("Use these rows in place of a held-out tenth.", "FILE")] = None,
    template: Annotated[
        str | None, option("Such as '{text} It was \\[MASK].', with columns in braces.", "TEXT")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a task of the same name.")] = False,
    json: flags.Json = False,
    text: flags.Texts = None,
    label: flags.Label = None,
    header: flags.Header = None,
    delimiter: flags.Delimiter = None,
    quote: flags.Quote = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    multi_label: flags.MultiLabel = None,
    method: flags.Method = None,
    backbone: flags.Backbone = None,
    recipe: flags.Recipe = None,
    shots: flags.Shots = None,
    epochs: flags.Epochs = None,
    max_length: flags.MaxLength = None,
    seed: flags.Seed = None,
    config: flags.Config = None,
    pairs: flags.Pairs = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    compile: flags.Compile = None,
) -> None:
    """Add a labelled file to a model as a new task. The folder is made if need be."""
    arguments = dict(locals())
    import ctc
    from ctc.core.overrides import gather
    from ctc.spec import Settings

    settings = gather(Settings, config, flags.pick(Settings, arguments), pairs or [])
    with interruptible("The model is whole; 'ctc info' shows its tasks."), show_progress() as listener:
        report = ctc.learn(
            model,
            flags.source(file),
            name=name,
            reading=ctc.Reading(**flags.pick(ctc.Reading, arguments)),
            validation=validation,
            test=test,
            template=template,
            replace=replace,
            settings=settings,
            on_event=listener,
        )
    if json:
        print_json(report)
    else:
        show_report(report)


def show_report(report: "LearnReport") -> None:
    console = stdout()
    console.print(plain(str(report).partition("\n")[0]), style="bold", soft_wrap=True)
    console.print(f"{report.cut:.1f}% of the texts were cut to {report.max_length} tokens.")
    scored = {name: each for name, each in (("Held out", report.held_out), ("Test", report.test)) if each}
    if not scored:
        console.print("No rows could be held out, so there is no score. Pass --test, or add more rows.")
        return
    scores = table("", "Rows", "Accuracy", "Macro-F1", "Majority baseline", numbers=4)
    for name, each in scored.items():
        scores.add_row(name, f"{each.rows:,}", f"{each.accuracy:.1f}", f"{each.macro_f1:.1f}", f"{each.majority:.1f}")
    name, last = [*scored.items()][-1]
    console.print("", scores)
    if last.rows < _FEW_ROWS:
        low, high = accuracy_interval(last.accuracy, last.rows)
        doubt = (
            f"With only {last.rows} rows to score on, the accuracy may well lie anywhere from {low:.0f} to {high:.0f}."
        )
        console.print(f"\n{doubt} For a surer one, pass --test with more rows.", soft_wrap=True)
    if weakest := sorted((each for each in last.classes if each.f1 < 100), key=lambda each: each.f1)[:_WEAKEST]:
        console.print("", class_table(f"Weakest classes ({name.lower()})", weakest))
