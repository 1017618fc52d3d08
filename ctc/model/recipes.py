"""The two recipes: what each fills in where a spec says `None`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from ctc.backbones.loading import Backbone, Checkpoint
from ctc.core.validation import field_names, parse, to_plain
from ctc.data.catalogue import LONG_ORDERS
from ctc.data.splits import Sizes
from ctc.errors import CtcError, look_up, unknown
from ctc.events import Listener, Notice
from ctc.losses import find_loss
from ctc.methods import METHODS
from ctc.spec import ContinualRun, Settings
from ctc.training.context import Schedule
from ctc.training.loop import WARM_UP_SHARE

Spec = TypeVar("Spec", bound=Settings)

PAPER_TRAIN_SIZE = 115_000
PAPER_VALIDATION_SHOTS = 500
# The middle one of the long benchmark's three sizes.
LONG_SHOTS = 200
FAST_VALIDATION_SHOTS = 50
# Epochs are dropped, down to one, so that a task trains on about this many tokens.
FAST_TOKENS = 230_000
# Authors' schedules are for 115,000 rows. Under `fast` a small task gets more epochs, until it has this many steps.
FAST_LEAST_STEPS = 100
FAST_MOST_EPOCHS = 20
LONG_EPOCHS = ((20, 300), (200, 150), (1000, 40))


def _fill(spec: Spec, defaults: Mapping[str, Any]) -> Spec:
    return replace(spec, **{name: value for name, value in defaults.items() if getattr(spec, name) is None})


def method_options(settings: Settings) -> Any:
    method = look_up("method", settings.method, METHODS)
    own = field_names(method.options)
    for name in settings.options:
        owners = [other for other, entry in METHODS.items() if name in field_names(entry.options)]
        if name not in own and owners:
            raise CtcError(f"Setting '{name}' belongs to {', '.join(owners)}, not {settings.method}. Remove it.")
        if name not in own:
            raise unknown("setting", name, [*own, *field_names(settings)])
    return parse(method.options, {**method.recipes.get(settings.recipe, {}), **settings.options})


def with_method(settings: Spec) -> Spec:
    """Check what needs neither data nor a backbone, and spell out the method's options."""
    find_loss("loss", settings.loss)
    options, method = method_options(settings), METHODS[settings.method]
    for name in _given(settings, method.refuses):
        raise CtcError(f"Setting '{name}' does not apply to {settings.method}. Remove it.")
    if settings.task_known not in (None, *method.task_known):
        raise CtcError(
            f"{settings.method} needs each row's task, so 'task_known' cannot be false. "
            "To let ctc guess the task from the text, pass --without-names."
        )
    return _fill(replace(settings, options=to_plain(options)), {"task_known": method.task_known[0]})


def _given(settings: Settings, names: tuple[str, ...]) -> list[str]:
    """Those of `names` that ask for something. --no-compile does not."""
    return [name for name in names if getattr(settings, name) not in (None, False, getattr(Settings, name))]


def with_benchmark_sizes(spec: ContinualRun) -> ContinualRun:
    if spec.shots or spec.train_size:
        return spec
    return _fill(spec, {"shots": LONG_SHOTS} if spec.order in LONG_ORDERS else {"train_size": PAPER_TRAIN_SIZE})


def sizes(settings: Settings) -> Sizes:
    few = settings.recipe == "fast" and settings.shots
    default = min(few, FAST_VALIDATION_SHOTS) if few else PAPER_VALIDATION_SHOTS
    validation = default if settings.validation_shots is None else settings.validation_shots
    return Sizes(settings.shots, settings.train_size, validation)


def with_prompts(settings: Spec, checkpoint: Checkpoint, notify: Listener) -> Spec:
    adapter, family, method = checkpoint.adapter, checkpoint.config.model_type, METHODS[settings.method]
    for name in _given(settings, method.ignores):
        notify(Notice(f"Setting '{name}' does not apply to {settings.method}, and has no effect.", warning=True))
    method.check(method_options(settings), checkpoint)
    if "prompts" in method.refuses:
        return replace(settings, compile=False)
    if not adapter.takes_layer_prompts:
        if settings.prompts == "layer":
            raise CtcError(f"{family} has no adapter for layer prompts. Use --set prompts=input, or a BERT.")
        notify(Notice(f"{family} runs through the generic adapter: input prompts, padded batches, no cache."))
    layered = settings.recipe == "fast" and adapter.takes_layer_prompts
    settings = _fill(settings, {"prompts": "layer" if layered else "input"})
    depth = adapter.depth(checkpoint.config)
    if settings.prompts == "input" and settings.prompted_layers:
        raise CtcError("'prompted_layers' applies to layer prompts. Remove it, or add --set prompts=layer.")
    if (settings.prompted_layers or 0) > depth:
        raise CtcError(f"'prompted_layers' is {settings.prompted_layers}, but the backbone has {depth}. Lower it.")
    if settings.readout == "mask" and checkpoint.tokenizer.mask_token_id is None:
        raise CtcError(f"Backbone '{checkpoint.name}' has no mask token. Use --set readout=mean.")
    return _fill(settings, {"prompted_layers": (depth + 1) // 2} if settings.prompts == "layer" else {})


def with_readout(settings: Spec, backbone: Backbone) -> Spec:
    """Without a trained masked-word head the mask slot means little, as in sentence encoders."""
    if "readout" in METHODS[settings.method].refuses:
        return settings
    fast = "mean" if backbone.word_model is None else "mask"
    return _fill(settings, {"readout": "cls" if settings.recipe == "paper" else fast})


def schedule(settings: Settings, rows: int, tokens: int) -> Schedule:
    """It depends on the amount of data, and never on which task it is."""
    given = {name: value for name in field_names(Schedule) if (value := getattr(settings, name, None)) is not None}
    if authors := METHODS[settings.method].schedule:
        return _authors_schedule(settings, replace(authors, **given), rows)
    default = _paper_schedule(settings) if settings.recipe == "paper" else _fast_schedule(settings, rows, tokens)
    return replace(default, **given)


def _paper_epochs(settings: Settings, otherwise: int) -> int:
    return next((epochs for shots, epochs in LONG_EPOCHS if settings.shots and settings.shots <= shots), otherwise)


def _authors_schedule(settings: Settings, authors: Schedule, rows: int) -> Schedule:
    if settings.recipe == "paper":
        return replace(authors, epochs=settings.epochs or _paper_epochs(settings, authors.epochs))
    batches = math.ceil(rows / authors.batch_size)
    epochs = settings.epochs or max(authors.epochs, min(FAST_MOST_EPOCHS, math.ceil(FAST_LEAST_STEPS / batches)))
    return replace(authors, epochs=epochs, warm_up=min(authors.warm_up, math.ceil(WARM_UP_SHARE * batches * epochs)))


def _paper_schedule(settings: Settings) -> Schedule:
    epochs = _paper_epochs(settings, 40)
    return Schedule("random", settings.loss, epochs, batch_size=8, rate=1e-4, head_rate=1e-4, decay="none", keep="best")


def _fast_schedule(settings: Settings, rows: int, tokens: int) -> Schedule:
    epochs = min(6 if rows < 80 else 4 if rows < 300 else 3, max(1, round(FAST_TOKENS / tokens)))
    batch_size = 8 if rows < 2000 else 16
    rate = 1.5e-2 if settings.prompts == "layer" else 3e-3
    return Schedule("fitted", settings.loss, epochs, batch_size, rate, head_rate=1e-4, decay="linear", keep="last")
