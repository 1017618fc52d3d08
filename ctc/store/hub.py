"""Models on the Hugging Face Hub. A repository holds a model's folder as it is, and a card."""

import re
from os import PathLike
from pathlib import Path

from ctc.core.quiet import quiet_transformers
from ctc.errors import CtcError, first_line
from ctc.events import Listener, Notice, warn
from ctc.store.manifest import MANIFEST

_NAME = re.compile(r"(?P<repository>(?P<owner>\w[\w.-]*)/[\w.-]+)(@(?P<revision>\S+))?", re.ASCII)
# By a tensor file's name, so that the weights of another kind of model are not fetched in vain.
_WANTED = (MANIFEST, "?" * 64 + ".safetensors")
# The Hub has answered, and the model is gone or is no longer this user's to have.
_REFUSALS = (401, 403, 404, 410)
_PATIENCE_SECONDS = 10


def model_folder(model: str | PathLike[str], notify: Listener = warn) -> Path:
    """The path as it is, or the downloaded folder of a string `owner/name[@revision]`.

    If a folder `owner` exists here, the string is a path. A refusal by the Hub raises `CtcError`. If the Hub gives no
    answer, the last download is used, and a warning names its commit.
    """
    name = _NAME.fullmatch(model) if isinstance(model, str) else None
    if not name or Path(name["owner"]).exists():
        return Path(model)
    from huggingface_hub import HfApi, snapshot_download

    repository, revision, latest, trouble = name["repository"], name["revision"], None, None
    try:
        # Left to itself, a download would take the cache's copy after any error, without a word.
        latest = HfApi().model_info(repository, revision=revision, timeout=_PATIENCE_SECONDS).sha
    except Exception as error:  # The Hub's clients share no base class.
        if _status(error) in _REFUSALS:
            raise _unfetched(name[0], error) from error
        trouble = error
    try:
        with quiet_transformers():
            folder = Path(
                snapshot_download(
                    repository, revision=revision, allow_patterns=[*_WANTED], local_files_only=trouble is not None
                )
            )
    except Exception as error:
        raise _unfetched(name[0], trouble or error) from error
    if not (folder / MANIFEST).exists():
        raise CtcError(f"{model} on the Hub is not a ctc model: it has no {MANIFEST}. To learn on it, use --backbone.")
    if folder.name not in (latest, revision):
        cause = reason(trouble) if trouble else f"it has {latest}"
        text = f"The Hub did not give the latest {model} ({cause}), so this is commit {folder.name}, from the cache."
        notify(Notice(text, warning=True))
    return folder


def require_name(name: str) -> None:
    if not (found := _NAME.fullmatch(name)) or found["revision"]:
        raise CtcError(f"'{name}' is not a name on the Hub. Give it as owner/name.")


def reason(error: Exception) -> str:
    """What the Hub said, or else what went wrong on the way to it."""
    status, said = _status(error), getattr(error, "server_message", None)
    return first_line(error) if status is None else f"status {status}{f': {said}' if said else ''}"


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _unfetched(model: str, error: Exception) -> CtcError:
    fix = "Check the name. For a private model, log in again with: hf auth login"
    return CtcError(
        f"{model} is not a model's folder, and cannot be fetched from the Hub ({reason(error)}). "
        + (fix if _status(error) in _REFUSALS else "Check the name and the connection, or try again later.")
    )
