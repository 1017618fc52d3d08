"""An export as a command, which reads a file as `ctc predict` does, and prints the lines of its `--json`."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator

from ctc.core.escaping import printable
from ctc.data.rules import typed_numbers
from ctc.data.tables.table import Reading
from ctc.errors import READING, BadInput, CtcError, Message, arg
from ctc.events import Event, Notice
from ctc.prediction.answers import Prediction, options_of
from ctc.prediction.predictor import Predictor
from ctc.prediction.streaming import Asking, json_lines, predictions

_OPTIONS = ("flag_below", "top", "explain", "min_accuracy", "cascade", "max_loss")


def main(load: Callable[[], Predictor]) -> None:
    options = _parser().parse_args()
    reading = Reading(**{name: value for name, value in vars(options).items() if name in READING})
    source = sys.stdin.buffer if options.file == "-" else options.file
    try:
        numbers = {name: typed_numbers(name, getattr(options, name)) for name in ("rates", "cost", "threshold")}
        asked = options_of(**{name: getattr(options, name) for name in _OPTIONS}, **numbers)
        predictor = load()
        found = predictions(predictor, source, Asking(options.task, options.task_column, asked, reading), _tell)
        for line in json_lines(predictor, _decoded(found), options.task):
            sys.stdout.write(f"{line}\n")
            sys.stdout.flush()
    except (CtcError, OSError) as error:
        sys.exit(f"Error: {printable(_explained(error))}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Label each row of a file, in order, as lines of JSON.")
    parser.add_argument("file", nargs="?", default="-", help="A table, or one text a line. Default: stdin.")
    parser.add_argument("--task", action="append", help="Repeatable, or 'all'. Default: the likeliest.")
    parser.add_argument("--task-column", metavar="COL", help="The column that names each row's task. Default: task.")
    parser.add_argument("--flag-below", type=float, metavar="SHARE", help="Flag texts that are out of scope.")
    parser.add_argument("--min-accuracy", type=float, metavar="SHARE", help="Abstain unless this accurate.")
    parser.add_argument("--rates", action="append", metavar="LABEL=SHARE,…", help="The labels' shares in use, or auto.")
    parser.add_argument("--cost", action="append", metavar="LABEL=N", help="What it costs to miss the label.")
    parser.add_argument("--threshold", action="append", metavar="LABEL=SHARE", help="Give a tag from this probability.")
    parser.add_argument("--top", type=int, metavar="K", help="List the K best labels.")
    parser.add_argument("--explain", action="store_true", help="List the words that moved each answer most.")
    parser.add_argument("--cascade", action="store_true", help="Skip the encoder where a text's words are enough.")
    parser.add_argument("--max-loss", type=float, metavar="POINTS", help="What the cascade may lose. Default: 0.3.")
    parser.add_argument("--text", action="append", default=[], help="The text column. Twice for a pair.")
    parser.add_argument("--header", action=argparse.BooleanOptionalAction, help="Whether a row names the columns.")
    parser.add_argument("--delimiter", metavar="CHAR", help="One character, 'tab' or 'none'.")
    parser.add_argument("--quote", metavar="CHAR", help="One character, or 'none'.")
    parser.add_argument("--encoding", default="utf-8", help="The file's, if it is not UTF-8.")
    parser.add_argument("--sheet", help="A workbook's sheet, or one of a JSON file's tables.")
    return parser


def _tell(event: Event) -> None:
    if isinstance(event, Notice):
        sys.stderr.write(f"{'Warning' if event.warning else 'Note'}: {printable(Message(event.text).for_command)}\n")


def _decoded(found: Iterable[Prediction]) -> Iterator[Prediction]:
    """An export guesses no encoding, and UTF-16 with no byte order mark passes for UTF-8 that is full of NULs."""
    for each in found:
        if any("\0" in text for text in each.texts):
            advice = f"If the file is in UTF-16, pass {arg('encoding', 'utf-16-le')} or {arg('encoding', 'utf-16-be')}."
            raise BadInput(f"Row {each.index + 1} has NUL characters. {advice} Otherwise remove them.")
        yield each


def _explained(error: CtcError | OSError) -> str:
    if isinstance(missing := error.__cause__, ModuleNotFoundError):
        return f"This kind of file needs the Python module {missing.name}. Install it, or save the file as CSV."
    return error.message.for_command if isinstance(error, CtcError) else str(error)
