"""What a model holds, without loading its backbone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from ctc.core.answered_by import Answerer
from ctc.core.escaping import printable, shorten
from ctc.core.registry import require_installed
from ctc.core.units import size
from ctc.data.rules import keywords_of
from ctc.model.answerers import answerer_of
from ctc.spec import Settings
from ctc.statistics.storing import statistics_from
from ctc.statistics.targets import target_of
from ctc.store.arrays import KEPT_LABELS, Damage, Parts
from ctc.store.folder import StoredModel, read_model
from ctc.store.history import Versioned
from ctc.store.hub import model_folder
from ctc.store.manifest import TaskEntry


@dataclass(frozen=True)
class TaskInfo:
    """One task of a model.

    Attributes:
        name: Its name.
        text_columns: The column that its texts were in, or the two of a pair.
        labels: Its labels.
        templates: The words around each text. Empty if it uses the default.
        max_length: The tokens at which a text, or each piece of one, is cut.
        bytes: Its size on disk.
        answered_by: What gives its answers, such as class statistics alone or under a trained or a borrowed prompt.
            None if only a plug-in that is not installed could tell.
        kept_examples: How many training texts the model holds for it, as tokens from which they can be read.
        multi_label: Whether a text may have several labels.
        updatable: Whether it has class statistics, which an update needs.
        pieces: A long text is read in up to this many pieces.
        former_labels: Labels that it once had, each with the one that it became, or None if it was dropped.
        order: Its labels from the lowest to the highest, if they have an order.
        levels: What stands between its labels' levels, if they have any.
        defaults: The `rates`, `cost`, `threshold` and `min_accuracy` that it stores.
        held_out_rows: About how many rows vouch for its accuracy.
    """

    name: str
    text_columns: tuple[str, ...]
    labels: tuple[str, ...]
    templates: tuple[str, ...]
    max_length: int
    bytes: int
    answered_by: Answerer | None
    kept_examples: int = 0
    multi_label: bool = False
    updatable: bool = False
    pieces: int = 1
    former_labels: Mapping[str, str | None] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    levels: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    held_out_rows: int = 0


@dataclass(frozen=True, repr=False)
class ModelInfo:
    """What a model holds.

    Attributes:
        method: The method by which it learns new tasks. Each task says what answers for it.
        recipe: The recipe that gives the method its defaults.
        backbone: The encoder's Hub name or folder.
        fingerprint: A hash of the encoder's weights.
        options: The method's options.
        tasks: Its tasks, oldest first.
        task_known: Whether the method is told each text's task. If not, the classes of all tasks compete.
        shared_bytes: The size of what its tasks share.
        version: The number of its present version.
    """

    method: str
    recipe: str
    backbone: str
    fingerprint: str
    options: Mapping[str, bool | int | float | str]
    tasks: tuple[TaskInfo, ...]
    task_known: bool = True
    shared_bytes: int = 0
    version: int = 1

    @property
    def summary(self) -> str:
        """The backbone, and how the model learns, in a sentence."""
        return f"Built on {self.backbone}. It learns new tasks by {self.method}, with the {self.recipe} recipe."

    def __repr__(self) -> str:
        tasks = (
            f"  {each.name} ({size(each.bytes)}, {each.answered_by or '?'}): {shorten(', '.join(each.labels), 60)}"
            for each in self.tasks
        )
        return "\n".join(map(printable, [self.summary, *tasks]))


def info(model: Versioned | str | PathLike[str]) -> ModelInfo:
    """Describe a model, and check every one of its files. The backbone is not loaded.

    Args:
        model: A `Model`, a model's folder, or `owner/name` on the Hub.

    Returns:
        Its method, backbone and tasks.

    Raises:
        BadInput: There is no model there.
        Damaged: The model's files are incomplete or have changed.

    Examples:
        >>> (task,) = ctc.info("model").tasks
        >>> task.name, task.labels, task.updatable
        ('tickets', ('account', 'billing', 'delivery', 'returns'), True)
    """
    stored = _stored(model)
    manifest, settings = stored.manifest, stored.manifest.settings
    whole = ((e, own) for e, own in zip(manifest.tasks, stored.tasks, strict=True) if not isinstance(own, Damage))
    return ModelInfo(
        method=settings.method,
        recipe=settings.recipe,
        backbone=settings.backbone,
        fingerprint=manifest.pins[0].weights,
        options=dict(settings.options),
        tasks=tuple(_described(settings, *each) for each in whole),
        task_known=bool(settings.task_known),
        shared_bytes=_size(stored.shared),
        version=manifest.version.number,
    )


def _stored(model: Versioned | str | PathLike[str]) -> StoredModel:
    """Raises `Damaged` if a task is. Only that, or a model in memory, needs torch."""
    if not isinstance(model, str | PathLike):
        from ctc.model.stored import as_stored_model

        return as_stored_model(model)  # type: ignore[arg-type]
    stored = read_model(folder := model_folder(model))
    if any(isinstance(each, Damage) for each in stored.tasks):
        from ctc.model.damage import require_whole
        from ctc.model.stored import state_of

        require_installed(stored.manifest.plugins, str(folder))
        require_whole(stored.manifest.settings, state_of(stored))
    return stored


def _described(settings: Settings, entry: TaskEntry, parts: Parts) -> TaskInfo:
    task, own = entry.task, statistics_from(parts, target_of(entry.task.multi_label)) if "statistics" in parts else None
    return TaskInfo(
        name=task.name,
        text_columns=task.fields,
        labels=task.labels,
        templates=task.templates,
        max_length=entry.max_length,
        bytes=_size(parts),
        answered_by=entry.answered_by or answerer_of(settings, own, undone=entry.undone),
        kept_examples=len(parts.get("method", {}).get(KEPT_LABELS, ())),
        multi_label=task.multi_label,
        updatable=own is not None,
        pieces=task.pieces,
        former_labels=dict(task.former_labels),
        order=task.order,
        levels=task.levels,
        defaults=keywords_of(task.defaults),
        held_out_rows=round(float(own.views[own.answering].outcomes[0].sum())) if own else 0,
    )


def _size(parts: Parts) -> int:
    return sum(array.nbytes for part in parts.values() for array in part.values())
