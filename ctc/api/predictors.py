"""Whatever can answer, as a `Predictor`. Only a model needs torch, so only a model imports it."""

import os
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from ctc.core.extras import require_extra
from ctc.errors import BadInput, arg
from ctc.events import Listener, ignore
from ctc.prediction.predictor import Predictor
from ctc.store.exports import is_export
from ctc.store.history import Versioned

# A `Model`, a model's or an export's folder, or a name on the Hub.
Answering: TypeAlias = Versioned | str | PathLike[str]


def as_predictor(model: Answering, notify: Listener, *, progress: bool = False) -> Predictor:
    if isinstance(model, str | PathLike) and is_export(Path(model)):
        return export_in(Path(model))
    from ctc.api.load import load_to_answer
    from ctc.model.answering import predictor_of

    loaded = load_to_answer(model, notify) if isinstance(model, str | PathLike) else model
    return predictor_of(loaded, notify if progress else ignore)  # type: ignore[arg-type]


def require_as_it_is(export: str, loading: Mapping[str, str]) -> None:
    """Raise `BadInput` if any of these keywords of `load` would change how an export runs."""
    if idle := loading.items() - {("device", "cpu")}:
        raise BadInput(f"{export} is an export, which runs as it is, on the CPU. Leave out {arg(min(idle)[0])}.")


def export_in(folder: Path, threads: int = 0) -> Predictor:
    """It runs on the installed code, and never on the copy in the folder. With 0 threads, it takes all."""
    require_extra("An export", "export", "onnxruntime")
    # ONNX Runtime reports its use to Microsoft unless this is set when it starts.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from ctc.exporting.runtime.loading import load_export

    return load_export(folder, threads)
