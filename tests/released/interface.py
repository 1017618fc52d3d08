"""The public interface as lines of text, each a fact that some program may rely on.

`python -m tests.released.interface > tests/released/interface-COMMIT.txt` records a release.
"""

import csv
import dataclasses
import inspect
import io
import json
import re
import sys
import tempfile
import typing
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import httpx
import typer

import ctc
import ctc.errors
import ctc.events
import ctc.plugin
from ctc_cli.app import build_app, main
from tests.command import spawn
from tests.tiny import toy_rows, write_csv

BACKBONE = Path(__file__).parent.parent / "saved" / "backbone"


def call_facts(name, function):
    parameters = inspect.signature(function).parameters.values()
    # One line for all, so that a new required argument is a break too.
    yield f"{name} requires: {' '.join(each.name for each in parameters if each.default is each.empty)}".strip()
    for place, each in enumerate(parameters):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} in place {place}"
        yield f"{name} takes {each.name}"
        if isinstance(each.default, bool | int | float | str | tuple | None):
            yield f"{name} defaults {each.name} to {each.default!r}"


def records_in(annotation):
    if dataclasses.is_dataclass(annotation):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from records_in(argument)


def record_facts(name, kind, *, built_by_users):
    if built_by_users:
        yield from call_facts(name, kind)
    yield from (f"{name} has {member}" for member in dir(kind) if not member.startswith("_"))
    for field in dataclasses.fields(kind):
        yield f"{name} has {field.name}"
        for inner in records_in(field.type):
            yield from record_facts(f"{name}.{field.name}", inner, built_by_users=False)


def defined_in(module):
    text = inspect.getsource(module)
    return re.findall(r"^(?:def |class )?([A-Za-z]\w*)(?:\(|:| = )", text, re.MULTILINE)


def python_facts():
    modules = {ctc: ctc.__all__, ctc.events: defined_in(ctc.events), ctc.errors: defined_in(ctc.errors)}
    modules[ctc.plugin] = ctc.plugin.__all__
    for module, names in modules.items():
        for name, thing in ((f"{module.__name__}.{each}", getattr(module, each)) for each in names):
            yield f"{name} exists"
            if inspect.isfunction(thing):
                yield from call_facts(name, thing)
            # A model's fields were never public.
            elif inspect.isclass(thing) and dataclasses.is_dataclass(thing) and thing is not ctc.Model:
                yield from record_facts(name, thing, built_by_users=True)
    yield from (f"ctc.events.Event may be {kind.__name__}" for kind in typing.get_args(ctc.events.Event))
    yield from (f"ctc.CtcError is a {kind.__name__}" for kind in ctc.CtcError.__mro__)


def command_facts():
    for name, command in typer.main.get_command(build_app()).commands.items():
        yield f"ctc {name} requires: {' '.join(each.opts[0] for each in command.params if each.required)}".strip()
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield from (f"ctc {name} takes {each.name} in place {place}" for place, each in enumerate(arguments))
        for each in (each for each in command.params if each not in arguments):
            kind = "switch" if each.is_flag else "repeatable flag" if each.multiple else "flag"
            yield from (f"ctc {name} has the {kind} {flag}" for flag in (*each.opts, *each.secondary_opts))


def key_facts(name, value):
    """Every key at any depth, with the JSON type of what it holds."""
    if isinstance(value, list):
        yield from (fact for each in value for fact in key_facts(f"{name}[]", each))
    elif isinstance(value, dict):
        yield from (fact for key, each in value.items() for fact in key_facts(f"{name}.{key}", each))
    else:
        yield f"{name} is {type(value).__name__}"


def printed(*arguments):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with redirect_stdout(stream), mock.patch.object(sys, "argv", ["ctc", *map(str, arguments)]), suppress(SystemExit):
        main()
    stream.seek(0)
    return stream.read()


def output_facts(folder):
    model, swept, small = folder / "model", folder / "swept", ("--backbone", BACKBONE, "--epochs", 1)
    file = write_csv(folder / "things.csv", toy_rows())
    # A skipped row, an unseen label and a certain confusion, so that no list in the output is empty.
    odd = write_csv(folder / "odd.csv", [*toy_rows(rows=3, seed=1), ("", "fruit"), ("my cat", "pets")])
    commands = {
        "learn": ("learn", model, file, "--test", odd, *small),
        "info": ("info", model),
        "inspect": ("inspect", odd),
        "eval": ("eval", model, odd),
        "predict": ("predict", model, file, "--flag-below", 0.1),
        "predict --task": ("predict", model, file, "--task", "things"),
        "predict --task all": ("predict", model, file, "--task", "all"),
        "run": ("run", "--tasks", file, "--without-names", "--set", "keep=best", *small),
    }
    for name, arguments in commands.items():
        document = json.loads(printed(*arguments, "--json").splitlines()[0])
        # Whether a tiny model confuses its held-out rows is luck.
        yield from (fact for fact in key_facts(f"ctc {name} --json: ", document) if ".held_out.confusions" not in fact)
    (folder / "grid.toml").write_text("tasks = ['reviews']\nshots = 2\ntest_size = 4")
    printed("sweep", folder / "grid.toml", "--out", swept, *small)
    yield from key_facts("ctc sweep results: ", json.loads(next((swept / "results").iterdir()).read_text()))
    tables = {
        "predict --csv": ("predict", model, file, "--csv", "--flag-below", 0.1),
        "report --format csv": ("report", swept, "--format", "csv"),
    }
    for name, arguments in tables.items():
        header = next(csv.reader(io.StringIO(printed(*arguments))))
        yield from (f"ctc {name} has the column {column}" for column in header)
    yield from route_facts(model)


@contextmanager
def serving(model):
    with spawn("serve", model, "--port", 0) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", next(line for line in process.stderr if "Serving" in line))[0]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.kill()


def route_facts(model):
    bodies = (
        {"text": "apple"},
        {"text": "apple", "task": "things"},
        {"text": ["apple"], "task": ["things"]},
        {"texts": ["apple", ["saw"], {"text": "pear", "task": "all"}], "flag_below": 0.1},
        {"txt": "apple"},
    )
    with serving(model) as client:
        for path in ("/health", "/tasks", "/docs", "/openapi.json"):
            yield f"GET {path} gives {client.get(path).status_code}"
        for path in ("/health", "/tasks"):
            yield from key_facts(f"GET {path}: ", client.get(path).json())
        for body in bodies:
            response = client.post("/predict", json=body)
            yield from key_facts(f"POST /predict {json.dumps(body)} gives {response.status_code}: ", response.json())


def facts(folder):
    return {*python_facts(), *command_facts(), *output_facts(folder)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.stdout.write("".join(f"{fact}\n" for fact in sorted(facts(Path(scratch)))))
