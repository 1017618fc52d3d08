"""Files of named arrays. Each holds one part of a task, is named by its SHA-256, and never changes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Annotated, TypeAlias

import numpy as np
import safetensors.numpy
from pydantic import Field

# The pattern keeps a manifest from pointing outside its folder.
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Arrays: TypeAlias = Mapping[str, np.ndarray]
# Both are by the part's name, to which the store gives no meaning.
Parts: TypeAlias = Mapping[str, Arrays]
PartFiles: TypeAlias = Mapping[str, Digest]

# Among a task's tensors, if the model keeps some of its examples: one entry for each.
KEPT_LABELS = "memory.labels"
PART_FILE = re.compile(r"[0-9a-f]{64}\.safetensors")
# By their names in a file. A plug-in may store any of torch's types, and safetensors' own reader lacks the last three.
_DTYPES: Mapping[str, str] = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "BOOL": "bool",
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}


@dataclass(frozen=True)
class Damage:
    """Stands in for parts of which one could not be read."""

    # All their files, the intact ones too. A save keeps these, so that restoring a file still mends the task.
    files: PartFiles
    # Names the file, and what is wrong with it.
    problem: str


def dtype_named(name: str) -> np.dtype:
    """ml_dtypes has the types that numpy lacks. It takes most of a second to import, and few models need it."""
    return np.dtype(getattr(np if hasattr(np, name) else import_module("ml_dtypes"), name))


def part_path(folder: Path, digest: str) -> Path:
    return folder / f"{digest}.safetensors"


def encode_arrays(arrays: Arrays) -> tuple[str, bytes]:
    """The digest and the content of the arrays' file. Equal arrays give equal files."""
    content = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
    return sha256(content).hexdigest(), content


def read_files(folder: Path, files: PartFiles) -> Parts | Damage:
    """The arrays in each file, once it has been checked against its digest."""
    parts = {}
    for part, digest in files.items():
        path = part_path(folder, digest)
        try:
            content = path.read_bytes()
        except OSError as error:
            return Damage(files, f"{path} cannot be read ({error.strerror})")
        if sha256(content).hexdigest() != digest:
            return Damage(files, f"the checksum of {path} differs")
        parts[part] = {
            name: np.frombuffer(view["data"], dtype_named(_DTYPES[view["dtype"]])).reshape(view["shape"])
            for name, view in safetensors.deserialize(content)
        }
    return parts
