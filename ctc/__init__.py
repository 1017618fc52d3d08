"""Continual text classification on one frozen encoder.

The names in `__all__` are the public interface. Submodules are not, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctc.errors import CtcError

if TYPE_CHECKING:
    from ctc.api.evaluate import Evaluation, evaluate
    from ctc.api.forget import forget
    from ctc.api.info import ModelInfo, info
    from ctc.api.inspect import Inspection, inspect
    from ctc.api.learn import LearnReport, learn
    from ctc.api.predict import Prediction, predict
    from ctc.api.run import run
    from ctc.data.tables.table import Reading
    from ctc.model.model import Model
    from ctc.spec import ContinualRun, TaskSource
    from ctc.store.folder import load
    from ctc.store.results import RunResult

__all__ = [
    "ContinualRun",
    "CtcError",
    "Evaluation",
    "Inspection",
    "LearnReport",
    "Model",
    "ModelInfo",
    "Prediction",
    "Reading",
    "RunResult",
    "TaskSource",
    "evaluate",
    "forget",
    "info",
    "inspect",
    "learn",
    "load",
    "predict",
    "run",
]

# Imported on first use, so that `ctc --help` does not wait for torch.
_HOMES = {
    "api.evaluate": ("Evaluation", "evaluate"),
    "api.forget": ("forget",),
    "api.inspect": ("Inspection", "inspect"),
    "api.learn": ("LearnReport", "learn"),
    "model.model": ("Model",),
    "api.predict": ("Prediction", "predict"),
    "store.results": ("RunResult",),
    "api.run": ("run",),
    "spec": ("ContinualRun", "TaskSource"),
    "store.folder": ("load",),
    "api.info": ("ModelInfo", "info"),
    "data.tables.table": ("Reading",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"ctc.{home}"), name)
    raise AttributeError(f"module 'ctc' has no attribute '{name}'")


def __dir__() -> list[str]:
    return list(__all__)
