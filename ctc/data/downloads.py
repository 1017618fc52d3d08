"""Tell a listener of a data set's download. `datasets` has no hook for that, so the Hub's cache is watched."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any

from ctc.events import Listener, Notice, Progress

LARGE_MEGABYTES = 100
_MEGABYTE = 10**6
_POLL_SECONDS = 0.5


@contextmanager
def reported_download(hub_id: str, builder: Any, instead: str, notify: Listener) -> Iterator[None]:
    """Report on what the block downloads for `builder`, if anything. `Progress` comes from a second thread."""
    if Path(builder.cache_dir, "dataset_info.json").exists():
        yield
        return
    total = _megabytes(builder)
    if not total or total >= LARGE_MEGABYTES:
        size = f"{total:,} MB" if total else "size unknown"
        notify(Notice(f"Downloading all of {hub_id} ({size}), once, however few rows are used. Or {instead}."))
    if not total:
        yield
        return
    stage, before, finished = f"downloading {hub_id} (MB)", _cached_bytes(hub_id), Event()

    def watch() -> None:
        told = 0
        while not finished.wait(_POLL_SECONDS):
            if told < (done := (_cached_bytes(hub_id) - before) // _MEGABYTE) < total:
                notify(Progress(stage, told := done, total))

    notify(Progress(stage, 0, total))
    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        try:
            yield
        finally:
            finished.set()
    watching.result()
    notify(Progress(stage, total, total))


def _megabytes(builder: Any) -> int:
    """Of every split, since all are fetched whichever is asked for. 0 if the Hub does not say."""
    from fsspec.core import url_to_fs  # type: ignore[import-untyped]

    try:
        files = (url_to_fs(file) for part in builder.config.data_files.values() for file in part)
        return math.ceil((builder.info.download_size or sum(disk.size(path) for disk, path in files)) / _MEGABYTE)
    except Exception:  # Whatever keeps the size from us need not keep the data.
        return 0


def _cached_bytes(hub_id: str) -> int:
    from huggingface_hub import constants

    size = 0
    for file in Path(constants.HF_HUB_CACHE, f"datasets--{hub_id.replace('/', '--')}", "blobs").glob("*"):
        # A file is renamed when it is complete.
        with suppress(OSError):
            size += file.stat().st_size
    return size
