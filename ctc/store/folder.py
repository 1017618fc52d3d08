"""Save and load a model. Tensor files are written first and never change; the manifest's rename commits."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp

import safetensors.torch
import torch

from ctc.backbones import ADAPTERS
from ctc.backbones.loading import Backbone, Checkpoint, open_checkpoint
from ctc.core.registry import Plugins, require_installed
from ctc.core.validation import field_names
from ctc.encoder.runtime import choose_device, in_stored_precision
from ctc.errors import CtcError
from ctc.events import Listener, Notice, warn
from ctc.methods.full.slm import trained_fingerprint
from ctc.methods.method import Open
from ctc.model.damage import remedy, require_whole, with_refusals
from ctc.model.model import Model, open_model
from ctc.model.plan import resolve
from ctc.model.shedding import shed
from ctc.spec import RUNTIME_SETTINGS, Exact, Settings, located
from ctc.state import Damage, LearnedTask, State, Tensors, damage_report, damaged
from ctc.store.files import LOCK, PARTIAL, remedy_for, sole_writer
from ctc.store.hub import model_folder
from ctc.store.journal import STAGED, TENSOR_FILE, named_in, tidy, transact, uncommitted
from ctc.store.manifest import MANIFEST, Manifest, Pin, TaskEntry, digests, read_manifest, tensor_path
from ctc.store.pins import open_pinned, pin_of, require_pinned
from ctc.store.results import RunResult

# The option of slm that says where its second checkpoint is.
QUERY_ENCODER = "query_encoder"


def holds_model(folder: Path) -> bool:
    """True for a model, and false where a new one may be written. Anything else raises `CtcError`."""
    if (folder / MANIFEST).exists():
        return True
    if folder.exists() and not folder.is_dir():
        raise CtcError(f"{folder} is a file, and a model is a folder. Choose another path.")
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    foreign = [n for n in names if n != STAGED and not n.startswith(".") and not TENSOR_FILE.fullmatch(n)]
    tensors = {n for n in names if TENSOR_FILE.fullmatch(n) and not n.endswith(PARTIAL)}
    stray = tensors - {tensor_path(folder, digest).name for digest in uncommitted(folder)}
    if (folder / MANIFEST).exists():  # Another writer has just made it.
        return True
    if foreign:
        raise CtcError(f"{folder} holds other files ({max(foreign)}) and no model. Choose a new or empty folder.")
    if stray:
        raise CtcError(
            f"{folder} holds tensor files ({max(stray)}) but no {MANIFEST}. "
            f"Put its {MANIFEST} back, or choose a new or empty folder."
        )
    return False


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Be the only writer of a model's folder, once what a killed writer left there has been cleared away."""
    holds_model(folder)  # Refuses a folder of other files, before the lock would add one to it.
    with sole_writer(folder):
        tidy(folder)
        yield


def save_model(folder: Path, model: Model, run: RunResult | None = None, notify: Listener = warn) -> State:
    """Replace the folder's model with this one, and give the state as it was saved. The caller is `writing`."""
    kept = [name for name in field_names(Settings) if name not in RUNTIME_SETTINGS]
    settings = Settings(**{name: getattr(model.settings, name) for name in kept})
    pins = tuple(map(pin_of, (model.network.backbone, *model.network.others)))
    return save_state(
        folder, settings, pins[0].weights, model.state, run, model.plan.plugins, pins, model.precision, notify
    )


def save_state(
    folder: Path,
    settings: Settings,
    fingerprint: str,
    state: State,
    run: RunResult | None,
    plugins: Plugins,
    pins: tuple[Pin, ...] = (),
    precision: Exact | None = None,
    notify: Listener = warn,
) -> State:
    """The same without a backbone. A damaged task keeps its entry and its file, so only its own folder can take it."""
    if any(each.damage and each.damage.digest not in named_in(folder) for each in state.tasks):
        require_whole(settings, state, "A damaged model cannot be saved. ")
    state, contents = shed(state, notify), dict[str, bytes]()

    def digest_of(tensors: Tensors) -> str:
        content = safetensors.torch.save({name: t.detach().cpu().contiguous() for name, t in tensors.items()})
        contents[digest := sha256(content).hexdigest()] = content
        return digest

    def entry(learned: LearnedTask) -> TaskEntry:
        digest = learned.damage.digest if learned.damage else digest_of(learned.tensors)
        return TaskEntry(learned.task, learned.max_length, learned.trained_parameters, digest, learned.score)

    entries = tuple(map(entry, state.tasks))
    manifest = Manifest(settings, fingerprint, digest_of(state.shared), entries, run, plugins, pins, precision)
    try:
        transact(folder, manifest, contents)
    except OSError as error:
        problem = f"Cannot save to {folder} ({error.strerror}). What it held is unchanged."
        if isinstance(error, PermissionError) and (spare := _saved_beside(folder, manifest, contents)):
            raise CtcError(
                f"{problem} The new model is saved in {spare} instead. Use that folder, or put it in the place of "
                f"{folder} once no program has it open."
            ) from None
        raise CtcError(f"{problem} {remedy_for(error)}, and try again.") from None
    return state


def _saved_beside(folder: Path, manifest: Manifest, contents: Mapping[str, bytes]) -> Path | None:
    """A new folder with the model, which only this user may read. None if that cannot be written either."""
    with suppress(OSError):
        spare = Path(mkdtemp(prefix=f"{folder.resolve().name}-new-", dir=folder.resolve().parent))
        try:
            transact(spare, manifest, contents)
        except OSError:
            spare.rmdir()
        else:
            return spare
    return None


def remove_run(folder: Path) -> None:
    """Delete the model that a run has saved there, and the folder if that leaves it empty. Any other model stays."""
    with suppress(OSError, CtcError):
        if (manifest := read_manifest(folder)).run:
            for path in (folder / MANIFEST, *(tensor_path(folder, each) for each in digests(manifest)), folder / LOCK):
                path.unlink(missing_ok=True)
            folder.rmdir()


def edited(
    model: Model | str | PathLike[str], change: Callable[[Settings, State], State], notify: Listener = warn
) -> State:
    """The model's state after a change that needs no backbone. A folder is changed in place."""
    if isinstance(model, Model):
        return change(model.settings, model.state)
    folder = Path(model)
    # Before the lock, which would make the folder.
    require_installed(read_manifest(folder).plugins, str(folder))
    with writing(folder):
        saved, state = read_state(folder, torch.device("cpu"))
        state = change(saved.settings, state)
        return save_state(
            folder, saved.settings, saved.fingerprint, state, None, saved.plugins, saved.pins, saved.precision, notify
        )


def read_state(folder: Path, device: torch.device) -> tuple[Manifest, State]:
    """The manifest and its tensors, checked. If a writer removes a file meanwhile, its newer model is read.

    A task whose file is damaged is marked so. Damage to the manifest or the shared file raises `CtcError`.
    """
    while True:
        manifest = read_manifest(folder)
        shared = _read_tensors(folder, manifest.shared, device)
        tasks = tuple(read_task(folder, entry, device) for entry in manifest.tasks)
        if not isinstance(shared, Damage) and not any(each.damage for each in tasks):
            return manifest, State(shared, tasks)
        if read_manifest(folder) != manifest:
            continue
        if isinstance(shared, Damage):
            raise CtcError(f"What all tasks share is damaged: {shared.problem}. Restore the file from a copy.")
        require_installed(manifest.plugins, str(folder))  # Only the method knows which tasks need the damaged one.
        return manifest, with_refusals(manifest.settings, State(shared, tasks))


def load(
    model: str | PathLike[str],
    *,
    backbone: str | None = None,
    query_encoder: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    on_event: Listener = warn,
) -> Model:
    """Open a model and its backbone. `model` is a folder, or the Hub's `owner/name` with an optional `@revision`.

    `backbone`, and `query_encoder` for slm, say where those have moved to.
    It answers in the precision that it was learned in, unless `precision` names another or the device only emulates it.
    A damaged task gives a warning, and leaves the tasks that do not need it usable by name.
    """
    folder = model_folder(model, on_event)
    manifest, state = read_state(folder, choose_device(device))
    stored, moved = manifest.settings, {QUERY_ENCODER: query_encoder} if query_encoder else {}
    if moved and QUERY_ENCODER not in stored.options:
        raise CtcError(f"{folder} uses {stored.method}, which has no query encoder. Leave out --query-encoder.")
    settings = replace(stored, backbone=backbone or stored.backbone, options={**stored.options, **moved}, device=device)
    settings = in_stored_precision(replace(settings, precision=precision), manifest.precision, on_event)  # type: ignore[arg-type]
    loaded = open_model(settings, resolve(settings, opener(folder, manifest, settings)), state, on_event)
    require_same_backbone(folder, manifest, loaded.network.backbone)
    if damaged(state):
        on_event(Notice(f"{damage_report(state)} {remedy(settings, state)}", warning=True))
    return replace(loaded, precision=manifest.precision or loaded.precision, defaults={"device": device})


def as_model(model: Model | str | PathLike[str], notify: Listener) -> Model:
    return model if isinstance(model, Model) else load(model, on_event=notify)


def opener(folder: Path, manifest: Manifest | None, settings: Settings) -> Open:
    """How to open the checkpoints of the model in `folder`, from where `settings` say that they are now.

    Raises `CtcError` if the model needs a plug-in that is gone. An adapter that was installed after the model was made
    is not used for it, as it could change the answers.
    """
    if manifest is None:
        return open_checkpoint
    require_installed(manifest.plugins, str(folder))
    adapters, others = ADAPTERS.limited_to(manifest.plugins), _other_pins(folder, manifest)
    pins = {located(str(settings.options.get(QUERY_ENCODER, pin.name))): pin for pin in others}

    def open_one(name: str) -> Checkpoint:
        if name == settings.backbone:
            return open_pinned(folder, "backbone", _backbone_pin(manifest), name, adapters)
        if pin := pins.get(located(name)):
            return open_pinned(folder, "query encoder", pin, name, adapters)
        return open_checkpoint(name, adapters)

    return open_one


def require_same_backbone(folder: Path, manifest: Manifest, backbone: Backbone) -> None:
    require_pinned(folder, "backbone", _backbone_pin(manifest), backbone.checkpoint, backbone.fingerprint)


def _backbone_pin(manifest: Manifest) -> Pin:
    return manifest.pins[0] if manifest.pins else Pin(manifest.settings.backbone, manifest.fingerprint)


def _other_pins(folder: Path, manifest: Manifest) -> tuple[Pin, ...]:
    if manifest.pins or manifest.settings.method != "slm":
        return manifest.pins[1:]
    # With no pins, the query encoder is known by the fingerprint in any task's file.
    for entry in manifest.tasks:
        if tensors := read_task(folder, entry, torch.device("cpu")).tensors:
            return (Pin(str(manifest.settings.options[QUERY_ENCODER]), trained_fingerprint(tensors)),)
    return ()


def read_task(folder: Path, entry: TaskEntry, device: torch.device) -> LearnedTask:
    found = _read_tensors(folder, entry.tensors, device)
    if isinstance(found, Damage):
        return LearnedTask(entry.task, entry.max_length, {}, entry.trained_parameters, found, score=entry.score)
    return LearnedTask(entry.task, entry.max_length, found, entry.trained_parameters, score=entry.score)


def _read_tensors(folder: Path, digest: str, device: torch.device) -> Tensors | Damage:
    path = tensor_path(folder, digest)
    try:
        content = path.read_bytes()
    except OSError as error:
        return Damage(digest, f"{path} cannot be read ({error.strerror})")
    if sha256(content).hexdigest() != digest:
        return Damage(digest, f"the checksum of {path} differs")
    return {name: tensor.to(device, copy=True) for name, tensor in safetensors.torch.load(content).items()}
