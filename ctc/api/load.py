"""Open a saved model."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike

from ctc.backbones.bert import BERT
from ctc.backbones.loading import with_lean_weights
from ctc.encoder.runtime import choose_device, in_stored_precision
from ctc.errors import BadInput, arg
from ctc.events import Listener, Notice, warn
from ctc.model.checkpoints import as_pinned, opener
from ctc.model.damage import remedy
from ctc.model.model import Model, open_model
from ctc.model.plan import Plan, resolve
from ctc.model.stored import read_state
from ctc.state import damage_report, damaged
from ctc.store.hub import model_folder
from ctc.store.manifest import Manifest


def load(
    model: str | PathLike[str],
    *,
    backbone: str | None = None,
    query_encoder: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    on_event: Listener = warn,
) -> Model:
    """Open a saved model and its backbone, and keep them in memory.

    If a task is damaged, this warns, and the tasks that do not need that one still answer when they are named.

    Args:
        model: A folder, or a repository on the Hub as `owner/name` or `owner/name@revision`.
        backbone: Where the backbone is, if it has moved.
        query_encoder: Where the query encoder of `slm` is, if it has moved.
        device: `auto`, or a device such as `cpu` or `cuda`.
        precision: `fp32`, `bf16` or `fp16`. `auto` is the one that the model was learned in, unless this device can
            only emulate it.
        on_event: Is called with each notice. By default, warnings go to Python's `warnings`.

    Returns:
        The model, which other functions take in place of a folder. It does not follow later changes to the folder.

    Raises:
        BadInput: There is no such model, or `backbone` is not the one that it was trained on.
        Damaged: The manifest or what tasks share is damaged, or the backbone has changed or is gone.
        Unavailable: The device, the Hub or a plug-in is not available, or a newer ctc saved the model.

    Examples:
        >>> model = ctc.load("model")
        >>> next(ctc.predict(model, ["I was charged twice"])).task
        'tickets'
    """
    return _loaded(model, on_event, lambda plan, manifest: plan, backbone, query_encoder, device, precision)


def load_to_answer(model: str | PathLike[str], notify: Listener, **keywords: str) -> Model:
    """As `load`, and sooner. The model must not go on to learn, as its backbone may lack a masked-word head."""
    return _loaded(model, notify, lean_plan, **keywords)


def lean_plan(plan: Plan, manifest: Manifest) -> Plan:
    """With lean weights, where only ctc's own code will run on them and they change nothing."""
    own_code = plan.checkpoint.adapter is BERT and plan.method.exportable and not plan.plugins
    if not own_code or plan.readout != plan.readout_without_word_head:
        return plan
    return replace(plan, checkpoint=with_lean_weights(plan.checkpoint, manifest.pins[0].weights))


def _loaded(
    model: str | PathLike[str],
    notify: Listener,
    prepare: Callable[[Plan, Manifest], Plan],
    backbone: str | None = None,
    query_encoder: str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Model:
    folder = model_folder(model, notify)
    manifest, state = read_state(folder, choose_device(device))
    stored, moved = manifest.settings, {"query_encoder": query_encoder} if query_encoder else {}
    if moved.keys() - stored.options.keys():
        raise BadInput(f"{folder} uses {stored.method}, which has no query encoder. Leave out {arg('query_encoder')}.")
    settings = replace(stored, backbone=backbone or stored.backbone, options={**stored.options, **moved}, device=device)
    settings = in_stored_precision(replace(settings, precision=precision), manifest.precision, notify)  # type: ignore[arg-type]
    plan = prepare(resolve(settings, opener(folder, manifest)), manifest)
    loaded = as_pinned(folder, manifest, open_model(settings, plan, state, notify))
    if damaged(state):
        notify(Notice(f"{damage_report(state)} {remedy(settings, state)}", warning=True))
    return replace(loaded, defaults={"device": device}, version=manifest.version)


def as_model(model: Model | str | PathLike[str], notify: Listener) -> Model:
    return model if isinstance(model, Model) else load(model, on_event=notify)
