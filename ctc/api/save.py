"""Write a model in memory to a folder."""

from os import PathLike
from pathlib import Path

from ctc.errors import CtcError
from ctc.model.model import Model
from ctc.store.folder import holds_model, save_model, writing
from ctc.store.journal import named_in
from ctc.store.manifest import MANIFEST, is_manifest


def save(model: Model, folder: str | PathLike[str], *, replace: bool = False) -> None:
    """Save the model, whole or not at all. The folder must be new or empty, or with `replace` may hold a model."""
    if not isinstance(model, Model):
        raise CtcError("ctc.save takes a model in memory, and then the folder. A model in a folder is saved already.")
    path = Path(folder)
    if (path / MANIFEST).exists() and not (named_in(path) or is_manifest(path / MANIFEST)):
        raise CtcError(f"{path / MANIFEST} is not a ctc model's. Delete it, or choose another folder.")
    with writing(path):
        if holds_model(path) and not replace:
            raise CtcError(f"{path} holds a model already. Pass replace=True, or choose another folder.")
        save_model(path, model)
