"""Write a model as a folder that answers without torch."""

import os
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import torch

from ctc.backbones.loading import load_backbone
from ctc.core.extras import require_extra
from ctc.core.registry import require_installed
from ctc.errors import BadInput, Damaged, call, either, first_line
from ctc.events import Listener, Progress, ignore, warn
from ctc.methods import METHODS
from ctc.model.checkpoints import as_pinned, opener
from ctc.model.damage import require_whole
from ctc.model.model import Model, open_model
from ctc.model.plan import Plan, resolve
from ctc.model.shedding import shed
from ctc.model.stored import CPU, contents_of
from ctc.state import State, Tensors, task_names
from ctc.store.exports import ENCODER, LARGE_WEIGHTS, require_room, staging
from ctc.store.hub import model_folder
from ctc.store.manifest import Manifest

_SERVE = either("ctc.predict", "ctc serve")


@dataclass(frozen=True)
class ExportReport:
    """What `ctc.export` wrote, and how it did in its check.

    Attributes:
        tasks: The names of the exported tasks.
        bytes: The size of the export's files together.
        checked_texts: How many made-up texts the export and the model both answered.
        largest_difference: The most that a probability of the export differed from the model's on those texts.
    """

    tasks: tuple[str, ...]
    bytes: int
    checked_texts: int
    largest_difference: float


def export(
    model: Model | str | PathLike[str],
    folder: str | PathLike[str],
    *,
    int8: bool = False,
    replace: bool = False,
    on_event: Listener = warn,
) -> ExportReport:
    """Write a model as a folder whose `predict.py` answers with only onnxruntime, tokenizers and numpy.

    The export is kept only if, on made-up texts, each of its probabilities is within 1e-4 of the model's in fp32.
    It cannot learn, so export the model again after an update.

    Args:
        model: A model in memory, its folder, or its `owner/name` on the Hub.
        folder: Where to write. It must be new or empty, unless `replace` is set and it holds an export.
        int8: Round the encoder's weights to 8 bits. It is then smaller and quicker, and its answers differ a little.
            It is refused if a task's probabilities move by over 0.1 on average.
        replace: Replace an export in `folder`. Your own files there stay.
        on_event: Called with each notice and each step of progress.

    Returns:
        The tasks, the size and the result of the check.

    Raises:
        BadInput: The folder is in use, the model has no tasks, its method, backbone or tokenizer cannot be exported,
            or the export fails its check.
        Busy: Another process is exporting to the folder.
        Damaged: A task is damaged, or the backbone's weights have changed.
        Unavailable: The `export` extra is not installed, the folder cannot be written, or ONNX Runtime cannot run
            the export.

    Examples:
        >>> model = ctc.load("model")
        >>> ctc.export(model, "shipped", int8=True).tasks  # doctest: +SKIP
        ('tickets',)
    """
    require_extra(call("export"), "export", "onnx", "onnxscript", "onnxruntime")
    # ONNX Runtime reports its use to Microsoft unless this is set when it starts. See Privacy.md in its package.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    out = Path(folder)
    require_room(out, replace=replace)
    model = model if isinstance(model, Model) else model_folder(model, on_event)
    manifest, state = contents_of(model)
    _require_exportable(str(model), manifest, state)
    plan = model.plan if isinstance(model, Model) else resolve(manifest.settings, opener(model, manifest))
    if not plan.checkpoint.tokenizer.is_fast:
        raise BadInput(
            f"The tokenizer of '{manifest.settings.backbone}' cannot be exported, as the tokenizers library cannot run "
            f"it. Use {_SERVE}, or another backbone."
        )
    with staging(out) as staged:
        loaded = _in_fp32(manifest, plan, state, on_event, in_use=isinstance(model, Model))
        return _write(as_pinned(model, manifest, loaded) if isinstance(model, Path) else loaded, staged, int8, on_event)


def _require_exportable(name: str, manifest: Manifest, state: State) -> None:
    require_installed(manifest.plugins, name)
    if not METHODS[(settings := manifest.settings).method].exportable:
        able = ", ".join(name for name, method in METHODS.built_in.items() if method.exportable)
        raise BadInput(
            f"The method {settings.method} cannot be exported, as it changes the encoder's weights. "
            f"Use {_SERVE}, or one of: {able}."
        )
    if settings.answer != "head":
        raise BadInput(f"An export answers by a head, and this model by its labels' names. Use {_SERVE}.")
    if not state.tasks:
        raise BadInput(f"The model has no tasks to export. Add one with {call('learn')}.")
    require_whole(settings, state, "A damaged model cannot be exported. ")


def _in_fp32(manifest: Manifest, plan: Plan, state: State, notify: Listener, *, in_use: bool) -> Model:
    """The model on the CPU. Weights that are `in_use` are read afresh: they may be rounded, or laid out for MKL."""
    backbone = load_backbone(replace(plan.checkpoint, weights=None) if in_use else plan.checkpoint, CPU)
    if in_use and backbone.fingerprint != manifest.pins[0].weights:
        raise Damaged(f"The weights of '{manifest.settings.backbone}' have changed. Put the original ones back.")

    def on_cpu(tensors: Tensors) -> Tensors:
        return {name: tensor.cpu() for name, tensor in tensors.items()}

    tasks = tuple(replace(each, tensors=on_cpu(each.tensors)) for each in shed(state, notify).tasks)
    settings = replace(manifest.settings, device="cpu", precision="fp32")
    return open_model(settings, plan, State(on_cpu(state.shared), tasks), ignore, [backbone])


def _write(model: Model, folder: Path, int8: bool, notify: Listener) -> ExportReport:
    from ctc.exporting import checking, copying, graph, quantising, tasks

    encoder = folder / ENCODER
    prompt, words = tasks.write_tasks(model, folder)
    tasks.write_tokenizer(model.plan.checkpoint.tokenizer, folder)
    copying.write_code(folder)
    notify(Progress("tracing the encoder", 0, 1))
    try:
        graph.write_encoder(model.network, prompt, encoder, words=words)
    except torch.onnx.OnnxExporterError as error:
        raise BadInput(
            f"torch cannot export the backbone '{model.settings.backbone}' ({first_line(error.__cause__ or error)}). "
            f"Use {_SERVE}, or another backbone."
        ) from error
    notify(Progress("checking the export", 0, 1))
    trials = checking.trials_of(model)
    difference = checking.check(folder, trials, int8=False)
    if int8:
        notify(Progress("quantising", 0, 1))
        quantising.quantise(encoder, partial(checking.run_trials, folder, trials))
        (folder / LARGE_WEIGHTS).unlink(missing_ok=True)
        difference = checking.check(folder, trials, int8=True)
    size = sum(path.stat().st_size for path in folder.iterdir())
    return ExportReport(tuple(task_names(model.state)), size, sum(len(t.rows) for t in trials if t.task), difference)
