"""Flags that several commands share. Those that go together are the fields of a record."""

import os
import stat
import sys
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ctc.errors import BadInput
from ctc_cli.records import Without

if TYPE_CHECKING:
    import ctc
    from ctc.events import Listener


def option(meaning: str, metavar: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, help=meaning, metavar=metavar, show_default=False, rich_help_panel=panel)


def switch(name: str, meaning: str) -> Any:
    return typer.Option(name, help=meaning)


def argument(metavar: str, meaning: str) -> Any:
    return typer.Argument(metavar=metavar, help=meaning, show_default=False)


_training = partial(option, panel="Training")
machine = partial(option, panel="Machine")
_deciding = partial(option, panel="From probabilities to answers")
_reading = partial(option, panel="Reading the file (worked out if left out)")

Json = Annotated[bool, switch("--json", "Print JSON instead of tables.")]

Ray = Annotated[str | None, machine("Encode on Ray: local, or a cluster's HOST:PORT.", "ADDRESS")]

Log = Annotated[str | None, option("Also log to tensorboard, mlflow or wandb.", "NAME")]

ModelFolder = Annotated[Path, argument("MODEL", "The model's folder.")]
ModelName = Annotated[str, argument("MODEL", "The model's folder, or owner/name on the Hub.")]
Answering = Annotated[str, argument("MODEL", "A model's or an export's folder, or owner/name on the Hub.")]
LABELLED_FILE = "A table, a labelling tool's export, or a folder of classes or parts; - for stdin."
LabelledFile = Annotated[str, argument("FILE", LABELLED_FILE)]
TaskName = Annotated[str, argument("TASK", "The task's name.")]
Task = Annotated[str | None, option("The task. Not needed if the model has only one.", "TASK")]
MovedBackbone = Annotated[str | None, machine("Where the model's backbone is, if it has moved.", "NAME_OR_DIR")]
Device = Annotated[str | None, machine("auto (default), cpu, cuda, cuda:N or mps.", "NAME")]
Precision = Annotated[str | None, machine("fp32, bf16 or fp16. Default: the model's own, or the quickest.", "NAME")]


@dataclass(frozen=True)
class Loading:
    """Where a stored model's parts are, and what it runs on."""

    backbone: MovedBackbone = None
    query_encoder: Annotated[str | None, machine("Where slm's query encoder is, if moved.", "NAME_OR_DIR")] = None
    device: Device = None
    precision: Precision = None

    def load(self, model: str | Path, listener: "Listener") -> "ctc.Model":
        import ctc

        return ctc.load(model, **self.keywords, on_event=listener)

    @property
    def keywords(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    def is_export(self, model: str) -> bool:
        """Raises `BadInput` if it is one, and these flags would change how it runs."""
        from ctc.api.predictors import require_as_it_is
        from ctc.store.exports import is_export

        if found := is_export(Path(model)):
            require_as_it_is(model, self.keywords)
        return found

    def to_answer(self, model: str | Path, listener: "Listener") -> "ctc.Model":
        from ctc.api.load import load_to_answer

        return load_to_answer(model, listener, **self.keywords)

    def answering(self, model: str, listener: "Listener") -> "ctc.Model | str":
        return model if self.is_export(model) else self.to_answer(model, listener)


@dataclass(frozen=True)
class Cascade:
    cascade: Annotated[bool, switch("--cascade", "Skip the encoder where a text's words are enough.")] = False
    max_loss: Annotated[float | None, option("The accuracy that the cascade may lose. Default: 0.3.", "POINTS")] = None


@dataclass(frozen=True)
class Training:
    """Settings: each of the common ones by its own flag, and any through a file or a pair."""

    method: Annotated[str | None, _training("infocomp (default), or another from 'ctc list'.", "NAME")] = None
    backbone: Annotated[
        str | None,
        _training("A Hub name or a folder. Default: BERT-base; for learn and increments, MiniLM.", "NAME_OR_DIR"),
    ] = None
    recipe: Annotated[str | None, _training("fast (default), or a published one: paper, authors.", "NAME")] = None
    shots: Annotated[int | None, _training("Training examples per class.", "N")] = None
    epochs: Annotated[int | None, _training("Default: by method, recipe and amount of data.", "N")] = None
    max_length: Annotated[int | None, _training("Cut texts at this many tokens. Default: 256.", "N")] = None
    pieces: Annotated[int | None, _training("Read a longer text in up to N pieces. Default: as needed.", "N")] = None
    seed: Annotated[int | None, _training("Decides every random draw. Default: 0.", "N")] = None
    config: Annotated[Path | None, _training("Settings in TOML. Flags override them.", "FILE")] = None
    pairs: Annotated[list[str] | None, _training("Any setting in 'ctc list'. Repeatable.", "KEY=VALUE", "--set")] = None
    device: Device = None
    precision: Precision = None
    compile: Annotated[bool | None, machine("Compile the training step. Default: graphs on CUDA.", "")] = None

    def settings(self, kind: type, **more: Any) -> dict[str, Any]:
        """Values for the spec class `kind`, from these flags and `more`."""
        from ctc.core.overrides import gather

        given = asdict(self) | more
        config, pairs = given.pop("config"), given.pop("pairs")
        return gather(kind, config, given, pairs or [])


@dataclass(frozen=True)
class Benchmark:
    """The tasks of a run, and their rows."""

    tasks: Annotated[str | None, option("In order: names from 'ctc list', files, folders or Hub ids.", "A,B,…")] = None
    increments: Annotated[int | None, option("Class-incremental: one task's classes, in N groups.", "N")] = None
    data_dir: Annotated[str | None, option("Read DIR/TASK/{train,test}.parquet, not the Hub.", "DIR")] = None
    test_size: Annotated[int | None, option("The most test rows per task. Default: 7600.", "N")] = None


@dataclass(frozen=True)
class Table:
    """How to read a file."""

    text: Annotated[list[str] | None, _reading("The text column, by name or number. Twice for a pair.", "COL")] = None
    label: Annotated[list[str] | None, _reading("The label column. Several make a task each.", "COL")] = None
    header: Annotated[bool | None, _reading("Whether a row names the columns.", "")] = None
    delimiter: Annotated[str | None, _reading("One character, 'tab' or 'none'.", "CHAR")] = None
    quote: Annotated[str | None, _reading("One character, or 'none'. Default: \".", "CHAR")] = None
    encoding: Annotated[str | None, _reading("Such as cp1252. Any but Unicode is otherwise guessed.", "NAME")] = None
    sheet: Annotated[str | None, _reading("Which sheet, JSON table or data set split to read.", "NAME")] = None
    multi_label: Annotated[bool | None, _reading("Whether a cell such as a,b holds several labels.", "")] = None

    @property
    def reading(self) -> "ctc.Reading":
        import ctc

        return ctc.Reading(**{name: value for name, value in asdict(self).items() if value is not None})


@dataclass(frozen=True)
class Deciding:
    """From probabilities to answers."""

    min_accuracy: Annotated[float | None, _deciding("Abstain unless this accurate, say 0.95.", "SHARE")] = None
    rates: Annotated[list[str] | None, _deciding("The labels' shares in use, or auto.", "LABEL=SHARE,…")] = None
    cost: Annotated[list[str] | None, _deciding("What it costs to miss a label. Others cost 1.", "LABEL=N,…")] = None
    threshold: Annotated[list[str] | None, _deciding("Give a tag from this probability.", "LABEL=SHARE,…")] = None

    @property
    def keywords(self) -> dict[str, Any]:
        from ctc.data.rules import typed_numbers

        numbers = {name: typed_numbers(name, getattr(self, name)) for name in ("rates", "cost", "threshold")}
        return {"min_accuracy": self.min_accuracy, **numbers}


UnlabelledTable = Annotated[Table, Without(("label", "multi_label"))]
# A grid says these itself.
GridTraining = Annotated[Training, Without(("method", "pieces", "seed", "config"))]


def source(file: str) -> Any:
    """The path, or stdin for `-`. Raises `BadInput` if stdout leads into that same file."""
    if _is_stdout(file):
        name = "the input" if file == "-" else file
        raise BadInput(f"The output goes into {name}, so ctc would read what it writes. Send it to another file.")
    return sys.stdin.buffer if file == "-" else file


def _is_stdout(file: str) -> bool:
    try:
        read = os.fstat(sys.stdin.fileno()) if file == "-" else Path(file).stat()
        written = os.fstat(sys.stdout.fileno())
    except (OSError, ValueError):
        return False
    # A terminal is both stdin and stdout.
    return stat.S_ISREG(written.st_mode) and os.path.samestat(read, written)
