"""The folder of a job's results: a Parquet file for each shard of each input, and a record by which the job resumes.

A shard's file appears only once it is whole, and always under the same name. So no row can be written twice.
"""

import glob
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from ctc.errors import BadInput, Damaged, arg
from ctc.prediction.writing import STAGED
from ctc.store.files import LOCK, PARTIAL, write_atomically

# Readers of Parquet pass over names that start with an underscore or a dot.
RECORD, DONE = "_ctc-job.json", "_SUCCESS"
_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson", ".txt")


@dataclass(frozen=True)
class Inputs:
    root: Path
    # From the root, with forward slashes.
    names: tuple[str, ...]
    # Files in a folder that are of no kind that is read.
    passed_over: tuple[str, ...] = ()


def inputs_in(source: str) -> Inputs:
    """A file, the tables in a folder and below it, or what a pattern matches. Raises `BadInput` if there are none."""
    path = Path(source)
    if path.is_file():
        return Inputs(path.parent.resolve(), (path.name,))
    root = path if path.is_dir() else Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
    found = root.glob("**/*" if path.is_dir() else str(path.relative_to(root))) if root.is_dir() else ()
    files = (each.relative_to(root) for each in found if each.is_file())
    # Spark's and Hive's own files, and hidden ones.
    names = sorted(each.as_posix() for each in files if not any(part[0] in "._" for part in each.parts))
    tables = [name for name in names if not path.is_dir() or name.lower().removesuffix(".gz").endswith(_SUFFIXES)]
    if not tables:
        raise BadInput(f"{source} has no Parquet, CSV or JSON Lines file. Give a folder, or a pattern in quotes.")
    return Inputs(root.resolve(), tuple(tables), tuple(sorted({*names} - {*tables})))


def shard_path(out: Path, name: str, number: int) -> Path:
    return out / f"{name}-{number:06}.parquet"


def require_room(out: Path, inputs: Inputs) -> None:
    """Raise `BadInput` unless the folder is new or empty, or holds a job's results."""
    if out.exists() and not out.is_dir():
        raise BadInput(f"{out} is a file, and the results are a folder. Choose another {arg('out')}.")
    if any((inputs.root / name).is_relative_to(out.resolve()) for name in inputs.names):
        raise BadInput(f"Files in {out} are among the inputs. Keep {arg('out')} apart from them.")
    others = [path.name for path in out.glob("*") if path.name not in (LOCK, RECORD + PARTIAL)]
    if others and RECORD not in others:
        raise BadInput(f"{out} holds other files ({max(others)}). Choose a new or empty folder.")


def begin(out: Path, inputs: Inputs, about: Mapping[str, str]) -> list[str]:
    """Record the job, and return the inputs that have changed since it last ran. Their results are deleted.

    Raises `BadInput` if the results there came from anything else that is `about` the job.
    """
    about, stamps = {**about, "input folder": str(inputs.root)}, {n: _stamp(inputs.root / n) for n in inputs.names}
    try:
        old = json.loads((out / RECORD).read_bytes()) if (out / RECORD).exists() else {"about": about, "inputs": {}}
        differing, earlier = [key for key in about if old["about"][key] != about[key]], dict(old["inputs"])
    except (ValueError, KeyError, TypeError):
        raise Damaged(f"{out / RECORD} is damaged, so the job cannot resume. Choose a new folder.") from None
    if differing and any(out.rglob("*.parquet")):
        raise BadInput(
            f"The results in {out} came from another {differing[0]}, and must not be mixed with these. "
            f"Repeat the command that began them, or choose another {arg('out')}."
        )
    (out / DONE).unlink(missing_ok=True)
    changed = [name for name, stamp in stamps.items() if earlier.get(name, stamp) != stamp]
    for name in changed:
        for path in out.glob(f"{glob.escape(name)}-{'[0-9]' * 6}.parquet"):
            path.unlink()
    write_atomically(out / RECORD, json.dumps({"about": about, "inputs": earlier | stamps}, indent=1).encode())
    return changed


def finish(out: Path) -> None:
    """Clear away what killed workers have left, and mark the results as whole."""
    for folder in [*out.rglob(f"{STAGED}*")]:
        shutil.rmtree(folder, ignore_errors=True)
    write_atomically(out / DONE, b"")


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
