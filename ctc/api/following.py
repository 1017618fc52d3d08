"""A model folder for the server, which follows each save."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctc.errors import BadInput
from ctc.model.answering import predictor_of
from ctc.model.checkpoints import as_pinned
from ctc.model.model import Model
from ctc.model.options import spelled_out
from ctc.model.stored import read_state
from ctc.prediction.predictor import Predictor
from ctc.serving.routes import Served
from ctc.spec import MODEL_SETTINGS
from ctc.store.exports import stamp_of


def follow(folder: Path, load: Callable[[Path], Model]) -> Served:
    loaded_at, model = stamp_of(folder), load(folder)
    return Served(predictor_of(model), loaded_at, partial(stamp_of, folder), partial(_reloaded, folder, model))


def _reloaded(folder: Path, model: Model) -> Predictor:
    """The folder's present tasks, on the backbone that is already in memory."""
    manifest, state = read_state(folder, model.network.runtime.device)
    model = as_pinned(folder, manifest, model)
    # Where a checkpoint lies may differ. Its fingerprint is what counts.
    moved = {pin.setting: model.settings.options.get(pin.setting, pin.name) for pin in manifest.pins[1:]}
    options = {**manifest.settings.options, **moved} if manifest.settings.method == model.settings.method else {}
    settings = spelled_out(replace(manifest.settings, options=options))
    read_alike = manifest.pins[0].sentence == model.plan.checkpoint.sentence
    if not read_alike or any(getattr(settings, n) != getattr(model.settings, n) for n in (*MODEL_SETTINGS, "options")):
        raise BadInput(f"{folder} now holds a model with other settings. Restart the server to serve it.")
    return predictor_of(replace(model, state=state, version=manifest.version))
