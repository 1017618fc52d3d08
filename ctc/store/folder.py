"""Save and load a model. Tensor files are written first and never change; the manifest's rename commits."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from os import PathLike
from pathlib import Path

import safetensors.torch
import torch

from ctc.backbones import ADAPTERS
from ctc.backbones.loading import Backbone, open_checkpoint
from ctc.core.registry import Plugins, require_installed
from ctc.core.validation import field_names
from ctc.encoder.runtime import choose_device
from ctc.errors import CtcError
from ctc.events import Listener, ignore
from ctc.methods.method import Open
from ctc.model.model import Model, open_model
from ctc.model.plan import resolve
from ctc.spec import RUNTIME_SETTINGS, Settings
from ctc.state import LearnedTask, State, Tensors
from ctc.store.files import LOCK, PARTIAL, write_atomically
from ctc.store.manifest import MANIFEST, Manifest, TaskEntry, encode_manifest, read_manifest
from ctc.store.results import RunResult

_TENSOR_FILE = re.compile(rf"([0-9a-f]{{64}})\.safetensors({re.escape(PARTIAL)})?")


def holds_model(folder: Path) -> bool:
    """True for a model, and false where a new one may be written. Anything else raises `CtcError`."""
    if (folder / MANIFEST).exists():
        return True
    if folder.exists() and not folder.is_dir():
        raise CtcError(f"{folder} is a file, and a model is a folder. Choose another path.")
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    foreign = [n for n in names if n not in (LOCK, MANIFEST + PARTIAL) and not _TENSOR_FILE.fullmatch(n)]
    if any(not name.startswith(".") for name in foreign):
        raise CtcError(f"{folder} holds other files ({max(foreign)}) and no model. Choose a new or empty folder.")
    return False


def save_model(folder: Path, model: Model, run: RunResult | None = None) -> None:
    """Replace what the folder holds with the model. The caller holds `sole_writer`."""
    kept = [name for name in field_names(Settings) if name not in RUNTIME_SETTINGS]
    settings = Settings(**{name: getattr(model.settings, name) for name in kept})
    save_state(folder, settings, model.network.backbone.fingerprint, model.state, run, model.plan.plugins)


def save_state(
    folder: Path, settings: Settings, fingerprint: str, state: State, run: RunResult | None, plugins: Plugins
) -> None:
    try:
        entries = tuple(
            TaskEntry(each.task, each.max_length, each.trained_parameters, _write_tensors(folder, each.tensors))
            for each in state.tasks
        )
        manifest = Manifest(settings, fingerprint, _write_tensors(folder, state.shared), entries, run, plugins)
        write_atomically(folder / MANIFEST, encode_manifest(manifest))
    except OSError as error:
        raise CtcError(
            f"Cannot save to {folder} ({error.strerror}). What it held is unchanged. Make room, and try again."
        ) from None
    _remove_unused(folder, manifest)


def read_state(folder: Path, device: torch.device) -> tuple[Manifest, State]:
    """The manifest and its tensors, checked. If a writer removes a file meanwhile, its newer model is read."""
    while True:
        manifest = read_manifest(folder)
        try:
            tasks = tuple(
                LearnedTask(e.task, e.max_length, _read_tensors(folder, e.tensors, device), e.trained_parameters)
                for e in manifest.tasks
            )
            return manifest, State(_read_tensors(folder, manifest.shared, device), tasks)
        except OSError as error:
            if read_manifest(folder) == manifest:
                raise CtcError(f"Cannot read {error.filename} ({error.strerror}). Restore it from a copy.") from None


def load(
    model: str | PathLike[str], *, backbone: str | None = None, device: str = "auto", on_event: Listener = ignore
) -> Model:
    """Open a model folder and its backbone. `backbone` says where that now is, if it has moved."""
    folder = Path(model)
    manifest, state = read_state(folder, choose_device(device))
    settings = replace(manifest.settings, backbone=backbone or manifest.settings.backbone, device=device)
    loaded = open_model(settings, resolve(settings, opener(folder, manifest)), state, on_event)
    require_same_backbone(folder, manifest, loaded.network.backbone)
    return replace(loaded, defaults={"device": device})


def as_model(model: Model | str | PathLike[str], notify: Listener) -> Model:
    return model if isinstance(model, Model) else load(model, on_event=notify)


def opener(folder: Path, manifest: Manifest | None) -> Open:
    """How to open the checkpoints of the model in `folder`. Raises `CtcError` if it needs a plug-in that is gone.

    An adapter that was installed after the model was made is not used for it, as it could change the answers.
    """
    if manifest is None:
        return open_checkpoint
    require_installed(manifest.plugins, str(folder))
    return partial(open_checkpoint, adapters=ADAPTERS.limited_to(manifest.plugins))


def require_same_backbone(folder: Path, manifest: Manifest, backbone: Backbone) -> None:
    if backbone.fingerprint != manifest.fingerprint:
        raise CtcError(
            f"The weights of backbone '{backbone.checkpoint.name}' are not those that {folder} was trained on "
            f"(fingerprint {backbone.fingerprint[:12]}, not {manifest.fingerprint[:12]}). "
            "Point --backbone to a copy of the original."
        )


def tensor_path(folder: Path, digest: str) -> Path:
    return folder / f"{digest}.safetensors"


def _write_tensors(folder: Path, tensors: Tensors) -> str:
    content = safetensors.torch.save({name: t.detach().cpu().contiguous() for name, t in tensors.items()})
    digest = sha256(content).hexdigest()
    if not (path := tensor_path(folder, digest)).exists() or path.read_bytes() != content:
        write_atomically(path, content)
    return digest


def _read_tensors(folder: Path, digest: str, device: torch.device) -> Tensors:
    content = tensor_path(folder, digest).read_bytes()
    if sha256(content).hexdigest() != digest:
        raise CtcError(f"{tensor_path(folder, digest)} is damaged: its checksum differs. Restore it from a copy.")
    return {name: tensor.to(device, copy=True) for name, tensor in safetensors.torch.load(content).items()}


def _remove_unused(folder: Path, manifest: Manifest) -> None:
    used = {tensor_path(folder, digest) for digest in (manifest.shared, *(e.tensors for e in manifest.tasks))}
    # The save has committed. A file that cannot be removed now goes with the next.
    with suppress(OSError):
        for path in list(folder.iterdir()):
            if _TENSOR_FILE.fullmatch(path.name) and path not in used:
                path.unlink()
