"""Models on the Hugging Face Hub. A repository holds a model's folder as it is, and a card."""

import re
from os import PathLike
from pathlib import Path

from ctc.core.quiet import quiet_transformers
from ctc.errors import CtcError, first_line
from ctc.store.journal import TENSOR_FILE
from ctc.store.manifest import MANIFEST

_NAME = re.compile(r"(?P<repository>(?P<owner>\w[\w.-]*)/[\w.-]+)(@(?P<revision>\S+))?", re.ASCII)


def model_folder(model: str | PathLike[str]) -> Path:
    """The path as it is, or the downloaded folder of a string `owner/name[@revision]`.

    If a folder `owner` exists here, the string is a path. With no connection, the last download is used.
    """
    name = _NAME.fullmatch(model) if isinstance(model, str) else None
    if not name or Path(name["owner"]).exists():
        return Path(model)
    from huggingface_hub import snapshot_download

    try:
        with quiet_transformers():
            # By a tensor file's name, so that the weights of another kind of model are not fetched in vain.
            wanted = [MANIFEST, "?" * 64 + ".safetensors"]
            folder = Path(snapshot_download(name["repository"], revision=name["revision"], allow_patterns=wanted))
    except Exception as error:  # The Hub's clients share no base class.
        raise CtcError(
            f"{model} is not a model's folder, and cannot be fetched from the Hub ({first_line(error)}). "
            "Check the name and the connection. For a private model, log in with: hf auth login"
        ) from error
    if not (folder / MANIFEST).exists():
        raise CtcError(f"{model} on the Hub is not a ctc model: it has no {MANIFEST}. To learn on it, use --backbone.")
    return folder


def require_name(name: str) -> None:
    if not (found := _NAME.fullmatch(name)) or found["revision"]:
        raise CtcError(f"'{name}' is not a name on the Hub. Give it as owner/name.")


def upload(folder: Path, name: str, *, public: bool) -> tuple[str, bool]:
    """Make the folder's files the repository's model, in one commit. Returns its address and whether it is private."""
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

    api, own = HfApi(), {path.name: path for path in folder.glob("[!.]*")}
    try:
        with quiet_transformers():
            address = api.create_repo(name, private=not public, exist_ok=True)
            found = api.model_info(name)
            files = {each.rfilename for each in found.siblings or ()}
            if not (found.private or public):
                raise CtcError(f"{name} is public. To publish the model there, pass --public.")
            if MANIFEST not in files and (others := files - {".gitattributes", "README.md"}):
                raise CtcError(f"{name} holds other files ({max(others)}) and no ctc model. Choose another name.")
            stale = [CommitOperationDelete(file) for file in files - own.keys() if TENSOR_FILE.fullmatch(file)]
            added = [CommitOperationAdd(file, path) for file, path in own.items()]
            api.create_commit(name, [*added, *stale], commit_message="Push a ctc model", parent_commit=found.sha)
    except CtcError:
        raise
    except Exception as error:
        raise CtcError(
            f"Cannot push to {name} ({first_line(error)}). "
            "Check the name and the connection, and log in with a token that may write: hf auth login"
        ) from error
    return str(address), bool(found.private)
