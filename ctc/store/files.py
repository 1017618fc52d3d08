"""Writes that happen whole or not at all, and the lock that admits one writer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ctc.errors import CtcError

LOCK = ".lock"
PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    try:
        stage(path, content)
        commit(path)
    finally:
        _staged(path).unlink(missing_ok=True)


def stage(path: Path, content: bytes) -> None:
    """Write the content to the disk beside `path`, for `commit` to put in its place."""
    with _staged(path).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def commit(path: Path) -> None:
    _staged(path).replace(path)
    _sync_folder(path.parent)


def _staged(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, on the systems that can open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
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
