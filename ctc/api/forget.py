"""Remove a task from a model."""

from os import PathLike
from pathlib import Path

import torch

from ctc.errors import CtcError
from ctc.events import Listener, Notice, ignore
from ctc.methods import METHODS
from ctc.model.model import find_task, task_names
from ctc.spec import Settings
from ctc.state import State, count_parameters
from ctc.store.files import sole_writer
from ctc.store.folder import read_state, save_state
from ctc.store.manifest import read_manifest


def forget(model: str | PathLike[str], task: str, *, on_event: Listener = ignore) -> None:
    """Delete the task's own tensors, labels and kept examples. A prompt method's other answers do not change."""
    folder = Path(model)
    read_manifest(folder)  # Before the lock, which would make the folder.
    with sole_writer(folder):
        manifest, state = read_state(folder, torch.device("cpu"))
        state = without_task(manifest.settings, state, task)
        save_state(folder, manifest.settings, manifest.fingerprint, state, None)
    if count_parameters(state.shared):
        on_event(
            Notice(
                f"What '{task}' taught the shared prompt or weights stays there, and in what later tasks learned. "
                "It is trained vectors and no text. To be rid of that too, learn the other tasks into a new model."
            )
        )


def without_task(settings: Settings, state: State, name: str) -> State:
    index = find_task(state, name)
    later = task_names(state)[index + 1 :]
    if later and METHODS[settings.method].builds_on_earlier:
        raise CtcError(
            f"Under {settings.method}, later tasks ({', '.join(later)}) are scored with what '{name}' learned, "
            "so it cannot be removed. Forget those first, the newest first."
        )
    tasks = state.tasks[:index] + state.tasks[index + 1 :]
    return State(state.shared, tasks) if tasks else State()
