"""Continual text classification on one frozen encoder.

The names in `__all__` are the public interface. Submodules are not, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ctc.errors import CtcError

if TYPE_CHECKING:
    from ctc.evaluation import Evaluation, evaluate
    from ctc.forgetting import forget
    from ctc.inspection import Inspection, inspect
    from ctc.learning import LearnReport, learn
    from ctc.model import Model
    from ctc.prediction import Prediction, predict
    from ctc.results import RunResult
    from ctc.running import run
    from ctc.spec import ContinualRun, TaskSource
    from ctc.store.folder import load
    from ctc.store.info import ModelInfo, info
    from ctc.tables.table import Reading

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
    "evaluation": ("Evaluation", "evaluate"),
    "forgetting": ("forget",),
    "inspection": ("Inspection", "inspect"),
    "learning": ("LearnReport", "learn"),
    "model": ("Model",),
    "prediction": ("Prediction", "predict"),
    "results": ("RunResult",),
    "running": ("run",),
    "spec": ("ContinualRun", "TaskSource"),
    "store.folder": ("load",),
    "store.info": ("ModelInfo", "info"),
    "tables.table": ("Reading",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"ctc.{home}"), name)
    raise AttributeError(f"module 'ctc' has no attribute '{name}'")


def __dir__() -> list[str]:
    return list(__all__)
