"""Continual text classification on one frozen encoder.

The names in `__all__` are the public interface. Submodules are not, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctc.errors import CtcError

if TYPE_CHECKING:
    from ctc.results import RunResult
    from ctc.running import run
    from ctc.spec import ContinualRun

__all__ = ["ContinualRun", "CtcError", "RunResult", "run"]

# Imported on first use, so that `ctc --help` does not wait for torch.
_HOMES = {"ContinualRun": "spec", "RunResult": "results", "run": "running"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctc' has no attribute '{name}'")
    return getattr(import_module(f"ctc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
