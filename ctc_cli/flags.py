"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(meaning: str, metavar: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, help=meaning, metavar=metavar, show_default=False, rich_help_panel=panel)


def _training(meaning: str, metavar: str, *names: str) -> Any:
    return option(meaning, metavar, *names, panel="Training")


Method = Annotated[str | None, _training("infocomp (default), or another from 'ctc list'.", "NAME")]
Backbone = Annotated[str | None, _training("A Hub name or a folder. Default: bert-base-uncased.", "NAME_OR_DIR")]
Recipe = Annotated[str | None, _training("fast (default), or paper for the paper's own protocol.", "NAME")]
Shots = Annotated[int | None, _training("Training examples a class.", "N")]
Epochs = Annotated[int | None, _training("Default: set by the recipe and the amount of data.", "N")]
MaxLength = Annotated[int | None, _training("Cut texts at this many tokens. Default: 256.", "N")]
Seed = Annotated[int | None, _training("Decides the samples and the prompts' start. Default: 0.", "N")]
Config = Annotated[Path | None, _training("Settings in TOML. Flags override them.", "FILE")]
Pairs = Annotated[list[str] | None, _training("Any setting from 'ctc list'. Repeatable.", "KEY=VALUE", "--set")]

Device = Annotated[str | None, option("auto (default), cpu, cuda, cuda:N or mps.", "NAME", panel="Machine")]
Precision = Annotated[str | None, option("auto (default), fp32, bf16 or fp16.", "NAME", panel="Machine")]
Compile = Annotated[
    bool | None,
    typer.Option(
        "--compile/--no-compile",
        help="Compile the training step. Default: only on CUDA.",
        show_default=False,
        rich_help_panel="Machine",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
