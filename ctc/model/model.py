"""A model: one backbone, one plan, and the tasks learned so far."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

from ctc.backbones.loading import Backbone, load_backbone
from ctc.core.answered_by import Answerer
from ctc.core.escaping import printable
from ctc.encoder.network import Network
from ctc.encoder.products import convert_frozen_weights, fuse_activations, use_native_gelu
from ctc.encoder.runtime import choose_runtime, precision_of
from ctc.errors import BadInput, setting
from ctc.events import Listener
from ctc.model.answerers import answerer_of
from ctc.model.plan import Plan, recorded
from ctc.model.router import router_of
from ctc.spec import Exact, Settings
from ctc.state import State, task_names
from ctc.statistics.arrays import Features
from ctc.statistics.deriving import scorer_of
from ctc.statistics.record import ViewName
from ctc.statistics.routing import Router
from ctc.statistics.scorer import Scorer
from ctc.store.manifest import Version


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A model in memory, from `ctc.new_model` or `ctc.load`. It never changes, and its fields are not public."""

    # As a save would record them.
    settings: Settings
    plan: Plan
    network: Network
    state: State
    # That of its first task. A saved model answers in it.
    precision: Exact
    # The settings that it was made or loaded with, which hold for each task that it goes on to learn.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    version: Version = field(default_factory=partial(Version, 0))
    earlier: tuple["Model", ...] = ()
    # While it learns on a cluster: what takes the place of `views.read_rows` on its own network.
    workers: Callable[..., tuple[Mapping[ViewName, Features], int]] | None = None

    @cached_property
    def router(self) -> Router:
        return router_of(self.state)

    @cached_property
    def scorer(self) -> Callable[[int], Scorer | None]:
        """For a task's place, what answers from its class statistics, if it has any."""
        return cache(partial(_scorer, self.state))

    def __repr__(self) -> str:
        tasks = ", ".join(task_names(self.state)) or "no tasks"
        return printable(f"<ctc.Model: {self.settings.method} on {self.settings.backbone}, with {tasks}>")


def answerer_in(model: Model, task: int) -> Answerer:
    learned = model.state.tasks[task]
    answerer = answerer_of(model.settings, learned.statistics, undone=learned.undone)
    assert answerer, "A model in memory has its method."
    return answerer


def _scorer(state: State, task: int) -> Scorer | None:
    return scorer_of(statistics) if (statistics := state.tasks[task].statistics) else None


def open_model(
    settings: Settings, plan: Plan, state: State, notify: Listener, loaded: Sequence[Backbone] = ()
) -> Model:
    """The model that has learned `state` under `plan`. Its backbones' weights are read unless they are `loaded`."""
    runtime = choose_runtime(settings, plan.checkpoint.adapter, notify)
    half = runtime.dtype if plan.method.freezes_weights else None
    backbone, *others = loaded or [
        load_backbone(plan.checkpoint, runtime.device, half),
        *(load_backbone(each, runtime.device) for each in plan.other_checkpoints),
    ]
    if settings.answer != "head" and backbone.encoder.get_output_embeddings() is None:
        raise BadInput(
            f"Backbone '{settings.backbone}' was saved without the layers that say words. "
            f"Use {setting('answer', 'head')}, or the whole language model."
        )
    if not loaded and plan.checkpoint.adapter.speaker:
        fuse_activations(backbone.encoder)
    if not loaded and runtime.device.type == "cpu":
        use_native_gelu(backbone.encoder)
    if not loaded and plan.method.freezes_weights:
        convert_frozen_weights(backbone.encoder, runtime)
    readout = plan.readout_without_word_head if backbone.word_model is None else plan.readout
    plan, depth = replace(plan, readout=readout, readout_without_word_head=readout), plan.checkpoint.depth
    split = depth - plan.prompted_layers
    network = Network(backbone, runtime, plan.prompts, readout, split, depth, tuple(others), plan.answer)
    return Model(recorded(settings, plan), plan, network, state, precision_of(runtime))
