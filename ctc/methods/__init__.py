"""The method registry."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from ctc.methods.infocomp import INFOCOMP
from ctc.methods.method import Method
from ctc.methods.per_task import PER_TASK
from ctc.methods.probe import PROBE
from ctc.methods.progprompt import PROGPROMPT

METHODS: Mapping[str, Method[Any]] = MappingProxyType(
    {"infocomp": INFOCOMP, "progprompt": PROGPROMPT, "per-task": PER_TASK, "probe": PROBE}
)
