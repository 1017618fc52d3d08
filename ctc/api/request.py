"""One call of `learn`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ctc.data.sources import Parts
from ctc.data.tables.table import Reading
from ctc.events import Listener


@dataclass(frozen=True)
class Request:
    name: str | None
    parts: Parts
    labels: tuple[str, ...]
    reading: Reading
    template: str | None
    settings: Mapping[str, Any]
    notify: Listener
    started: float
    force: bool
