"""Remove a task from a model."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import overload

import torch

from ctc.core.registry import require_installed
from ctc.events import Listener, Notice, ignore
from ctc.model.learning import without_task
from ctc.model.model import Model
from ctc.state import State, count_parameters
from ctc.store.folder import read_state, save_state, writing
from ctc.store.manifest import read_manifest


@overload
def forget(model: Model, task: str, *, on_event: Listener = ...) -> Model: ...
@overload
def forget(model: str | PathLike[str], task: str, *, on_event: Listener = ...) -> None: ...
def forget(model: Model | str | PathLike[str], task: str, *, on_event: Listener = ignore) -> Model | None:
    """Delete a task's own tensors, labels and kept examples. A prompt method's other answers do not change.

    A folder is changed in place. Given a `Model`, this returns another, without the task.
    """
    state = (
        without_task(model.settings, model.state, task) if isinstance(model, Model) else _in_folder(Path(model), task)
    )
    if count_parameters(state.shared):
        on_event(
            Notice(
                f"What '{task}' taught the shared prompt or weights stays there, and in what later tasks learned. "
                "It is trained vectors and no text. To be rid of that too, learn the other tasks into a new model."
            )
        )
    return replace(model, state=state) if isinstance(model, Model) else None


def _in_folder(folder: Path, task: str) -> State:
    # Before the lock, which would make the folder.
    require_installed(read_manifest(folder).plugins, str(folder))
    with writing(folder):
        manifest, state = read_state(folder, torch.device("cpu"))
        state = without_task(manifest.settings, state, task)
        save_state(
            folder,
            manifest.settings,
            manifest.fingerprint,
            state,
            None,
            manifest.plugins,
            manifest.pins,
            manifest.precision,
        )
    return state
