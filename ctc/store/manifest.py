"""The manifest: the one file that says what a model folder holds."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from ctc.core.answered_by import Answerer
from ctc.core.registry import Plugins
from ctc.core.validation import to_plain
from ctc.data.task import Task
from ctc.errors import BadInput, Damaged, Unavailable, first_line
from ctc.spec import Exact, Settings
from ctc.store.arrays import PartFiles
from ctc.store.files import SHORT_WAIT_SECONDS, patiently
from ctc.store.migrations import upgraded_manifest
from ctc.store.pins import Pin
from ctc.store.results import RunResult

FORMAT = 4
MANIFEST = "manifest.json"

# Whether a repository's earlier commits hold anything that the model lacks, and if so for whom the user has kept them.
HubHistory = Literal["clean", "kept", "kept in public"]


@dataclass(frozen=True)
class Score:
    """What `learn` last measured of a task, in percent."""

    # Test rows, rows held out of the first file, or an update's rows with each held out in turn.
    source: Literal["test", "held-out", "update"]
    rows: int
    accuracy: float
    macro_f1: float
    micro_f1: float | None = None


@dataclass(frozen=True)
class Version:
    """One save of a model.

    Attributes:
        number: It counts a model's saves from 1, and is never used again.
        time: When it was made, in ISO 8601 and UTC. None if that was not recorded.
        change: What changed, in a few words.
        task: The task that changed, if one did.
        score: That task's score then: its `source`, `rows`, `accuracy`, `macro_f1` and `micro_f1`. None if it had none.
        final: Whether it deleted something for good, from the earlier versions too.
    """

    number: int = 1
    time: str | None = None
    change: str = "saved"
    task: str | None = None
    score: Score | None = None
    final: bool = False


@dataclass(frozen=True)
class TaskEntry:
    task: Task
    max_length: int
    trained_parameters: int
    parts: PartFiles
    score: Score | None = None
    # Whether its training did worse than its start, and was undone.
    undone: bool = False
    # So that a model can be described without its method's code. Formats 1 to 3 lack it.
    answered_by: Answerer | None = None


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    # The backbone's, then those of the method's other encoders.
    pins: Annotated[tuple[Pin, ...], Field(min_length=1)]
    # That in which the first task was learned, and in which the model answers. None if it is unknown.
    precision: Exact | None = None
    # What the model needs of other packages. These are names to check, and never code to import.
    plugins: Plugins = field(default_factory=dict)
    shared: PartFiles = field(default_factory=dict)
    tasks: tuple[TaskEntry, ...] = ()
    # The run that made the model, as far as it has come.
    run: RunResult | None = None
    # Only a push records it.
    hub_history: HubHistory | None = None
    version: Version = field(default_factory=Version)
    # The oldest first. They have no earlier ones of their own.
    earlier: tuple["Manifest", ...] = ()


def digests(manifest: Manifest) -> frozenset[str]:
    """Those of all the files that the manifest names, in any version."""
    own = frozenset(manifest.shared.values()).union(*(entry.parts.values() for entry in manifest.tasks))
    return own.union(*map(digests, manifest.earlier))


def encode_manifest(manifest: Manifest) -> bytes:
    body = {"format": FORMAT, **to_plain(manifest)}
    return json.dumps({**body, "checksum": _checksum(body)}, indent=2).encode() + b"\n"


def is_manifest(path: Path) -> bool:
    """Whether ctc wrote the file, even if it cannot read it now. Many other programs use the name."""
    return path.is_file() and bool(re.match(rb'\s*{\s*"format":\s*\d+,\s*"settings"', path.read_bytes()))


def read_manifest(folder: Path) -> Manifest:
    """The folder's manifest, in today's format whichever it was saved in."""
    path = folder / MANIFEST
    if not path.is_file():
        raise BadInput(f"{folder} is not a model: it has no {MANIFEST}. Check the path.")
    try:
        body = json.loads(patiently(path.read_bytes, SHORT_WAIT_SECONDS))
        if body["format"] > FORMAT:
            raise Unavailable(f"{path} has format {body['format']}, and this ctc reads up to {FORMAT}. Upgrade ctc.")
        if body.pop("checksum") != _checksum(body):
            raise ValueError("its checksum does not match")
        return TypeAdapter(Manifest).validate_python(upgraded_manifest(body, body["format"], folder))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Damaged(f"{path} is damaged ({first_line(error)}). Restore it from a copy.") from None
    except OSError as error:
        raise Unavailable(f"Cannot read {path} ({error.strerror}). Check its permissions.") from None


def _checksum(body: Mapping[str, Any]) -> str:
    return sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
