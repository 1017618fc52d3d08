"""The model being served, and how a newer save takes its place."""

from dataclasses import dataclass, replace
from pathlib import Path

from ctc.errors import CtcError
from ctc.model.model import Model
from ctc.model.router import Router, router_of
from ctc.spec import MODEL_SETTINGS
from ctc.store.folder import read_state, require_same_backbone
from ctc.store.manifest import MANIFEST

Stamp = tuple[int, int, int] | None


@dataclass(frozen=True, eq=False)
class Served:
    model: Model
    router: Router | None


def serve_model(model: Model) -> Served:
    return Served(model, router_of(model.state) if model.state.tasks else None)


def stamp(folder: Path) -> Stamp:
    """Changes with every save, since a save renames a new manifest into place."""
    try:
        status = (folder / MANIFEST).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def reloaded(folder: Path, served: Served) -> Served:
    """The folder's present tasks, on the backbone that is already in memory."""
    model = served.model
    manifest, state = read_state(folder, model.network.runtime.device)
    require_same_backbone(folder, manifest, model.network.backbone)
    if any(getattr(manifest.settings, name) != getattr(model.settings, name) for name in (*MODEL_SETTINGS, "options")):
        raise CtcError(f"{folder} now holds a model with other settings. Restart the server to serve it.")
    return serve_model(replace(model, state=state))
