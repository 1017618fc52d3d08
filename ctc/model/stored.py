"""A folder to a `Model`, and back."""

from dataclasses import replace
from pathlib import Path

import torch

from ctc.core.registry import require_installed
from ctc.core.validation import field_names
from ctc.events import Listener, warn
from ctc.model.answerers import answerer_of
from ctc.model.checkpoints import pins_of
from ctc.model.damage import require_whole, with_refusals
from ctc.model.model import Model
from ctc.model.parts import arrays_of, parts_of, task_of, tensors_of
from ctc.model.shedding import shed
from ctc.spec import RUNTIME_SETTINGS, Settings
from ctc.state import LearnedTask, State, damaged
from ctc.store.arrays import PartFiles, Parts, encode_arrays
from ctc.store.folder import StoredModel, read_model
from ctc.store.manifest import Manifest, TaskEntry, Version
from ctc.store.results import RunResult
from ctc.store.transaction import Snapshot

CPU = torch.device("cpu")
# The name of the one part that tasks share.
_SHARED = "method"


def read_state(folder: Path, device: torch.device = CPU) -> tuple[Manifest, State]:
    """The folder's manifest, and what the model has learned. A task with a damaged file is marked so."""
    stored = read_model(folder)
    manifest, state = stored.manifest, state_of(stored, device)
    if not damaged(state):
        return manifest, state
    require_installed(manifest.plugins, str(folder))  # Only the method knows which tasks need the damaged one.
    return manifest, with_refusals(manifest.settings, state)


def contents_of(model: Model | Path) -> tuple[Manifest, State]:
    """What the model is and what it has learned. A folder's backbone is not loaded."""
    return (manifest_of(model), model.state) if isinstance(model, Model) else read_state(model)


def state_of(stored: StoredModel, device: torch.device = CPU) -> State:
    tasks = (task_of(entry, parts, device) for entry, parts in zip(stored.manifest.tasks, stored.tasks, strict=True))
    return State(tensors_of(stored.shared.get(_SHARED, {}), device), tuple(tasks))


def manifest_of(model: Model, run: RunResult | None = None) -> Manifest:
    """All that a manifest says of the model, but for its tasks, its files and its history."""
    kept = {name: getattr(model.settings, name) for name in field_names(Settings) if name not in RUNTIME_SETTINGS}
    # A run keeps no history, and no time, so that it repeats to the bit.
    version = Version(len(run.reports), change="learned by a run") if run else Version(model.version.number or 1)
    return Manifest(Settings(**kept), pins_of(model), model.precision, model.plan.plugins, run=run, version=version)


def snapshot(manifest: Manifest, state: State, notify: Listener = warn) -> Snapshot:
    """The state as files, under a manifest that names them. A damaged task keeps the files that it had."""
    contents: dict[str, bytes] = {}

    def files(parts: Parts) -> PartFiles:
        encoded = {part: encode_arrays(arrays) for part, arrays in sorted(parts.items()) if arrays}
        contents.update(encoded.values())
        return {part: digest for part, (digest, _) in encoded.items()}

    def entry(learned: LearnedTask) -> TaskEntry:
        parts = learned.damage.files if learned.damage else files(parts_of(learned))
        answerer = answerer_of(manifest.settings, learned.statistics, undone=learned.undone)
        if learned.damage:
            answerer = next((each.answered_by for each in manifest.tasks if each.parts == parts), None)
        return TaskEntry(
            learned.task, learned.max_length, learned.trained_parameters, parts, learned.score, learned.undone, answerer
        )

    tasks = tuple(map(entry, shed(state, notify).tasks))
    return Snapshot(replace(manifest, shared=files({_SHARED: arrays_of(state.shared)}), tasks=tasks), contents)


def as_stored_model(model: Model) -> StoredModel:
    """As `read_model` would find it after a save, but for the files' names. Raises `Damaged` if a task is."""
    require_whole(model.settings, state := model.state)
    entries = (TaskEntry(e.task, e.max_length, e.trained_parameters, {}, e.score, e.undone) for e in state.tasks)
    manifest = replace(manifest_of(model), tasks=tuple(entries))
    return StoredModel(manifest, {_SHARED: arrays_of(state.shared)}, tuple(map(parts_of, state.tasks)))


def model_files(model: Model) -> dict[str, bytes]:
    """By name, the files of a folder that holds the model."""
    require_whole(model.settings, model.state, "A damaged model cannot be saved. ")
    return snapshot(manifest_of(model), model.state).files
