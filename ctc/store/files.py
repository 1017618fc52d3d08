"""Writes that happen whole or not at all, and the lock that admits one writer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from ctc.errors import CtcError
from ctc.store.access import Access, access_of, grant

LOCK = ".lock"
PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes, usual: Access | None = None) -> None:
    try:
        stage(path, content, usual)
        commit(path)
    finally:
        _staged(path).unlink(missing_ok=True)


def stage(path: Path, content: bytes, usual: Access | None = None) -> None:
    """Write the content to the disk beside `path`, for `commit` to put in its place.

    It has the access of the file that it will replace. A new file has the `usual` one, or else the umask's.
    """
    staged, access = _staged(path), access_of([path]) or usual
    staged.unlink(missing_ok=True)
    # Closed to others from the start, since whoever has opened a file can go on reading it.
    with open(staged, "xb", opener=partial(os.open, mode=0o600 if access else 0o666)) as file:
        if access:
            grant(staged, access)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def commit(path: Path) -> None:
    _staged(path).replace(path)
    sync(path.parent)


def _staged(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


def sync(path: Path) -> None:
    """Make a file, or the renames in a folder, outlast a power cut, on the systems that can."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, or raise `CtcError` if another process does. The folder is made if need be.

    The system drops the lock when its process ends, so a killed writer blocks nobody. A folder that was made here,
    and that nothing was saved to, is removed again.
    """
    lock, made = FileLock(folder / LOCK, timeout=0), not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise CtcError(f"Another process is writing to {folder}. Try again when it has finished.") from None
    except OSError as error:
        raise CtcError(f"Cannot write to {folder} ({error.strerror}). Choose another folder.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            if made and [path.name for path in folder.iterdir()] == [LOCK]:
                (folder / LOCK).unlink()
                folder.rmdir()
        lock.release()
