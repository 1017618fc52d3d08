"""The manifest: the one file that says what a model folder holds."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from ctc.backbones.sentence import Sentence
from ctc.core.registry import Plugins
from ctc.core.validation import to_plain
from ctc.data.task import Task
from ctc.errors import CtcError, first_line
from ctc.spec import Exact, Settings
from ctc.state import Score
from ctc.store.files import SHORT_WAIT_SECONDS, patiently
from ctc.store.results import RunResult

FORMAT = 4
MANIFEST = "manifest.json"

# A tensor file is named by its SHA-256, so a manifest can never point outside its folder.
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Revision = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]
# Whether a repository's earlier commits hold anything that the model lacks, and if so for whom the user has kept them.
History = Literal["clean", "kept", "kept in public"]


@dataclass(frozen=True)
class Pin:
    """A checkpoint that the model was trained on: where it was, and how to know it again."""

    name: str
    weights: Digest
    tokenizer: Digest | None = None
    # The Hub's commit. A folder has none.
    revision: Revision | None = None
    # The name of the adapter that ran it. Formats 1 and 2 do not say.
    adapter: str | None = None
    # What the model follows of a sentence encoder's own configuration, whatever its files say by now.
    sentence: Sentence = field(default_factory=Sentence)
    # What of its config decides the answers. Formats 1 to 3 do not say.
    config: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class TaskEntry:
    task: Task
    max_length: int
    trained_parameters: int
    tensors: Digest
    score: Score | None = None


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    fingerprint: Digest
    shared: Digest
    tasks: tuple[TaskEntry, ...]
    # The run that made the model, as far as it has come.
    run: RunResult | None = None
    # What the model needs of other packages. These are names to check, and never code to import.
    plugins: Plugins = field(default_factory=dict)
    # The backbone's, then those of the method's other encoders. Formats 1 and 2 have none.
    pins: tuple[Pin, ...] = ()
    # That in which the first task was learned, and in which the model answers. Formats 1 and 2 have none.
    precision: Exact | None = None
    # Only a push records it.
    history: History | None = None


def digests(manifest: Manifest) -> frozenset[str]:
    return frozenset({manifest.shared, *(entry.tensors for entry in manifest.tasks)})


def tensor_path(folder: Path, digest: str) -> Path:
    return folder / f"{digest}.safetensors"


def encode_manifest(manifest: Manifest) -> bytes:
    body = {"format": FORMAT, **to_plain(manifest)}
    if not manifest.plugins:
        del body["plugins"]
    return json.dumps({**body, "checksum": _checksum(body)}, indent=2).encode() + b"\n"


def is_manifest(path: Path) -> bool:
    """Whether ctc wrote the file, even if it cannot read it now. Many other programs use the name."""
    return path.is_file() and bool(re.match(rb'\s*{\s*"format":\s*\d+,\s*"settings"', path.read_bytes()))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise CtcError(f"{folder} is not a model: it has no {MANIFEST}. Check the path.")
    try:
        body = json.loads(patiently(path.read_bytes, SHORT_WAIT_SECONDS))
        if body["format"] > FORMAT:
            raise CtcError(f"{path} has format {body['format']}, and this ctc reads up to {FORMAT}. Upgrade ctc.")
        if body.pop("checksum") != _checksum(body):
            raise ValueError("its checksum does not match")
        if body.pop("format") == 1:
            body = _from_format_1(body)
        return TypeAdapter(Manifest).validate_python(body)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise CtcError(f"{path} is damaged ({first_line(error)}). Restore it from a copy.") from None
    except OSError as error:
        raise CtcError(f"Cannot read {path} ({error.strerror}). Check its permissions.") from None


def _from_format_1(body: Mapping[str, Any]) -> dict[str, Any]:
    """The body as later formats have it. Every method of format 1 was told the task."""
    run = body["run"] and {**body["run"], "spec": {**body["run"]["spec"], "task_known": True}}
    return {**body, "settings": {**body["settings"], "task_known": True}, "run": run}


def _checksum(body: Mapping[str, Any]) -> str:
    return sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
