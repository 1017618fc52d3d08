"""Put an export in a folder, so that a kill never leaves one that answers from two exports' files."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from ctc.errors import BadInput, Unavailable, arg
from ctc.store.access import access_of, grant
from ctc.store.files import patiently, remedy_for, sole_writer, sync
from ctc.store.manifest import MANIFEST

ENCODER = "encoder.onnx"
# Only an encoder of over 2 GB has its weights there.
LARGE_WEIGHTS = "encoder.onnx.data"
# Nothing answers without it, so it is the first to go and the last to come.
_KEYSTONE = "tasks.json"
_FILE_STARTS = ("ctc-runtime.zip", "encoder", "predict.py", "tasks.", "tokenizer.json", "__pycache__")
_STAGED = ".staged"
# It holds the lock, and an export that has passed its checks and is on its way into place.
_WORK = ".ctc-export"
_READY = f"{_WORK}/ready"


def is_export(folder: Path) -> bool:
    return os.path.exists(folder / ENCODER) and not (folder / MANIFEST).exists()  # noqa: PTH110, for names of any length


def stamp_of(folder: Path) -> tuple[int, int, int] | None:
    """A value that changes with every save or export, since each ends by renaming a new file into place."""
    try:
        status = (folder / (_KEYSTONE if is_export(folder) else MANIFEST)).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def require_room(out: Path, *, replace: bool) -> None:
    """Raise `BadInput` unless the folder is new or empty, or holds an export that may be replaced."""
    if out.exists() and not out.is_dir():
        raise BadInput(f"{out} is a file, and an export is a folder. Choose another path.")
    if (out / _READY / _KEYSTONE).exists() and not (out / _KEYSTONE).exists():
        return  # What a kill has left there answers nobody.
    if (out / _READY).exists() or ((out / ENCODER).exists() and (out / "tasks.npz").exists()):
        if not replace:
            raise BadInput(f"{out} holds an export already. Pass {arg('replace', True)}, or choose another folder.")
    elif others := [path.name for path in out.glob("[!.]*")]:
        raise BadInput(f"{out} holds other files ({max(others)}). Choose a new or empty folder.")


@contextmanager
def staging(out: Path) -> Iterator[Path]:
    """A folder whose files take the place of the export in `out` if all goes well. Other files there stay."""
    made = not out.exists()
    try:
        with sole_writer(out / _WORK, temporary=True):
            try:
                _settle(out)
                staged = Path(mkdtemp(prefix=_STAGED, dir=out))
                yield staged
                _commit(staged, out)
            finally:
                _settle(out)
    except OSError as error:
        problem = f"Cannot write to {out} ({error.strerror})."
        raise Unavailable(f"{problem} {remedy_for(error)}, and export again. Or choose another folder.") from None
    finally:
        with suppress(OSError):
            if made:
                out.rmdir()  # Only if it is still empty.


def _commit(staged: Path, out: Path) -> None:
    files = sorted(staged.iterdir())
    usual = access_of(out / path.name for path in files)
    for path in files:
        sync(path)
        if access := access_of([out / path.name]) or usual:
            grant(path, access)
    patiently(partial(staged.replace, out / _READY))
    sync(out / _WORK)


def _settle(out: Path) -> None:
    """Move a committed export into place, from wherever it has got to, and remove those that never committed."""
    ready = out / _READY
    if (ready / ENCODER).exists():
        for name in (_KEYSTONE, LARGE_WEIGHTS):
            patiently(partial((out / name).unlink, missing_ok=True))
    for path in sorted(ready.glob("*"), key=lambda each: (each.name != ENCODER, each.name == _KEYSTONE)):
        # Each step reaches the disk before the next, so that a power cut keeps their order.
        sync(out)
        patiently(partial(path.replace, out / path.name))
    shutil.rmtree(ready, ignore_errors=True)
    for folder in out.glob(f"{_STAGED}*"):
        if folder.is_dir() and all(path.name.startswith(_FILE_STARTS) for path in folder.iterdir()):
            shutil.rmtree(folder, ignore_errors=True)
