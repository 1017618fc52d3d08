"""The entry point: the commands, and errors as short messages."""

import io
import sys

import typer
from rich.text import Text

from ctc.errors import CtcError
from ctc_cli import evaluate, inspect, learn, listing, manage, predict, report, run, serve, sweep
from ctc_cli.terminal import plain, stderr


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Teach one frozen text encoder classification tasks, one after another.")(lambda: None)
    app.command("run")(run.run)
    app.command("learn")(learn.learn)
    app.command("predict")(predict.predict)
    app.command("eval")(evaluate.evaluate)
    app.command("inspect")(inspect.inspect)
    app.command("info")(manage.info)
    app.command("forget")(manage.forget)
    app.command("serve")(serve.serve)
    app.command("sweep")(sweep.sweep)
    app.command("report")(report.report)
    app.command("list")(listing.list_all)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal cannot show must not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()(prog_name="ctc")
    except CtcError as error:
        stderr().print(Text.assemble(("Error: ", "bold red"), plain(str(error))), soft_wrap=True)
        sys.exit(1)
