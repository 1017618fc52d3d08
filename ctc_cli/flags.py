"""Flags that several commands share."""

import os
import stat
import sys
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctc.errors import CtcError

if TYPE_CHECKING:
    from ctc import Model
    from ctc.events import Listener


def option(meaning: str, metavar: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, help=meaning, metavar=metavar, show_default=False, rich_help_panel=panel)


def _training(meaning: str, metavar: str, *names: str) -> Any:
    return option(meaning, metavar, *names, panel="Training")


Method = Annotated[str | None, _training("infocomp (default), or another from 'ctc list'.", "NAME")]
Backbone = Annotated[
    str | None,
    _training("A Hub name or a folder. Default: BERT-base; for learn and increments, MiniLM.", "NAME_OR_DIR"),
]
Recipe = Annotated[
    str | None, _training("fast (default), paper, or authors: the paper's protocol in ProgPrompt's form.", "NAME")
]
Shots = Annotated[int | None, _training("Training examples a class.", "N")]
Epochs = Annotated[int | None, _training("Default: by method, recipe and amount of data.", "N")]
MaxLength = Annotated[int | None, _training("Cut texts at this many tokens. Default: 256.", "N")]
Pieces = Annotated[int | None, _training("Read a longer text in up to N such pieces. Default: as needed.", "N")]
Seed = Annotated[int | None, _training("Decides every random draw. Default: 0.", "N")]
Config = Annotated[Path | None, _training("Settings in TOML. Flags override them.", "FILE")]
Pairs = Annotated[list[str] | None, _training("Any setting from 'ctc list'. Repeatable.", "KEY=VALUE", "--set")]

Tasks = Annotated[str | None, option("In order: names from 'ctc list', files, folders or Hub ids.", "A,B,…")]
DataDir = Annotated[str | None, option("Read DIR/TASK/{train,test}.parquet, not the Hub.", "DIR")]
Increments = Annotated[int | None, option("Class-incremental: one task's classes, in N groups.", "N")]
TestSize = Annotated[int | None, option("Test rows a task, at most. Default: 7600.", "N")]

Device = Annotated[str | None, option("auto (default), cpu, cuda, cuda:N or mps.", "NAME", panel="Machine")]
Precision = Annotated[
    str | None, option("fp32, bf16 or fp16. Default: the model's own, or the quickest.", "NAME", panel="Machine")
]
Compile = Annotated[
    bool | None,
    typer.Option(
        "--compile/--no-compile",
        help="Compile the training step, or run it eagerly. Default: on CUDA, recorded graphs.",
        show_default=False,
        rich_help_panel="Machine",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="The model's folder.", show_default=False)]
ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="The model's folder, or owner/name on the Hub.", show_default=False)
]
LABELLED_FILE = "A table, a labelling tool's export, or a folder of classes or parts; - for stdin."
LabelledFile = Annotated[str, typer.Argument(metavar="FILE", help=LABELLED_FILE, show_default=False)]
TaskName = Annotated[str, typer.Argument(metavar="TASK", help="The task's name.", show_default=False)]
Task = Annotated[str | None, option("The task. Not needed if the model has only one.", "TASK")]
MovedBackbone = Annotated[
    str | None, option("Where the model's backbone is, if it has moved.", "NAME_OR_DIR", panel="Machine")
]
MovedQueryEncoder = Annotated[
    str | None, option("Where slm's query encoder is, if it has moved.", "NAME_OR_DIR", panel="Machine")
]

_READING = "Reading the file (worked out if left out)"
Texts = Annotated[
    list[str] | None, option("The text column, by name or number. Twice for a pair.", "COL", panel=_READING)
]
Label = Annotated[
    list[str] | None,
    option("The label column, by name or number. Of several, learn makes a task each.", "COL", panel=_READING),
]
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header", help="Whether a row names the columns.", show_default=False, rich_help_panel=_READING
    ),
]
Delimiter = Annotated[str | None, option("One character, 'tab' or 'none'.", "CHAR", panel=_READING)]
Quote = Annotated[str | None, option("One character, or 'none'. Default: \".", "CHAR", panel=_READING)]
Encoding = Annotated[
    str | None, option("Such as cp1252. Any but Unicode is otherwise guessed.", "NAME", panel=_READING)
]
Sheet = Annotated[
    str | None, option("A workbook's sheet, a JSON file's table or a data set's split.", "NAME", panel=_READING)
]
MultiLabel = Annotated[
    bool | None,
    typer.Option(
        "--multi-label/--no-multi-label",
        help="Whether a cell such as a,b holds several labels.",
        show_default=False,
        rich_help_panel=_READING,
    ),
]


def pick(kind: type, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given and are named after fields of the dataclass `kind`."""
    return {each.name: arguments[each.name] for each in fields(kind) if arguments.get(each.name) is not None}


def source(file: str) -> Any:
    """The path, or stdin for `-`. Raises `CtcError` if stdout leads into that same file."""
    if _is_stdout(file):
        name = "the input" if file == "-" else file
        raise CtcError(f"The output goes into {name}, so ctc would read what it writes. Send it to another file.")
    return sys.stdin.buffer if file == "-" else file


def _is_stdout(file: str) -> bool:
    try:
        read, written = (
            os.fstat(sys.stdin.fileno()) if file == "-" else Path(file).stat(),
            os.fstat(sys.stdout.fileno()),
        )
    except (OSError, ValueError):
        return False
    # A terminal is both stdin and stdout.
    return stat.S_ISREG(written.st_mode) and os.path.samestat(read, written)


def load(arguments: Mapping[str, Any], listener: "Listener") -> "Model":
    """The model that a command's arguments name, on the machine that they ask for."""
    import ctc

    moved = {name: arguments[name] for name in ("backbone", "query_encoder")}
    machine = {name: arguments[name] or "auto" for name in ("device", "precision")}
    return ctc.load(arguments["model"], **moved, **machine, on_event=listener)
