"""Rename, merge and drop a task's labels."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypedDict, Unpack, overload

from ctc.core.escaping import shorten
from ctc.core.registry import require_installed
from ctc.data.labels import relabelling
from ctc.data.structure import has_same_levels
from ctc.data.task import place_among
from ctc.errors import BadInput, arg
from ctc.events import Listener, warn
from ctc.store.arrays import Damage, Parts
from ctc.store.folder import read_model
from ctc.store.history import V, Versioned, bounded, file_sizes, succeeding
from ctc.store.manifest import TaskEntry, Version, read_manifest
from ctc.store.transaction import Snapshot, writing


class _Keywords(TypedDict, total=False):
    rename: Mapping[str, str] | None
    drop: Collection[str]
    on_event: Listener


@overload
def relabel(model: str | PathLike[str], task: str, **keywords: Unpack[_Keywords]) -> None: ...
@overload
def relabel(model: V, task: str, **keywords: Unpack[_Keywords]) -> V: ...
def relabel(
    model: Versioned | str | PathLike[str],
    task: str,
    *,
    rename: Mapping[str, str] | None = None,
    drop: Collection[str] = (),
    on_event: Listener = warn,
) -> Versioned | None:
    """Rename, merge or drop a task's labels, with no data and no backbone.

    All changes apply at once, so two labels can swap names. Later files may still use the old names.

    Args:
        model: A model's folder, which is changed in place, or a `Model`, which is left as it is.
        task: The task's name.
        rename: From old names to new ones. Renaming a label to one that the task has merges the two.
        drop: Labels to remove, along with what was learned of them. They go from the model's history too.
        on_event: Is called with each notice.

    Returns:
        The changed `Model` if one was given, and otherwise None.

    Raises:
        BadInput: The task or a label is unknown, too few labels would be left, or the task has no class statistics.
        Busy: Another process is changing the folder.

    Examples:
        >>> ctc.relabel("model", "tickets", rename={"billing": "payments"}, drop=["returns"])
        >>> ctc.info("model").tasks[0].labels
        ('account', 'payments', 'delivery')
    """
    if not (rename or drop):
        raise BadInput(f"There is nothing to change. Pass {arg('rename')} or {arg('drop')}.")
    renames = {str(old): str(new) for old, new in (rename or {}).items()}
    dropped = [drop] if isinstance(drop, str) else [*map(str, drop)]
    steps = [*(f"renamed '{old}' to '{new}'" for old, new in renames.items()), *(f"dropped '{e}'" for e in dropped)]
    version = Version(change=shorten(", ".join(steps), 200), task=task)
    if isinstance(model, str | PathLike) and not dropped and _renamed_in_manifest(Path(model), renames, version):
        return None
    # Here, as they import torch.
    from ctc.model.relabelling import relabelled
    from ctc.model.versions import edited

    return edited(model, partial(relabelled, renames, dropped, version), on_event)  # type: ignore[arg-type]


def _renamed_in_manifest(folder: Path, renames: Mapping[str, str], version: Version) -> bool:
    """False, with nothing done, if any array would have to change too."""
    # Before the lock, which would make the folder.
    require_installed(read_manifest(folder).plugins, str(folder))
    with writing(folder) as commit:
        stored = read_model(folder)
        old, entries = stored.manifest, [*stored.manifest.tasks]
        if not (old.settings.task_known and all(map(_is_up_to_date, entries, stored.tasks))):
            return False
        entry = entries[index := place_among([each.task.name for each in entries], version.task)]
        task, sources = relabelling(entry.task, renames, ())
        if len(sources) < len(entry.task.labels) or not has_same_levels(entry.task, task, sources):
            return False
        entries[index] = replace(entry, task=task)
        new = replace(old, tasks=tuple(entries), run=None, hub_history=None)
        new = succeeding(old, new, replace(version, score=entry.score))
        commit(Snapshot(bounded(new, partial(file_sizes, folder, {})), {}))
    return True


def _is_up_to_date(entry: TaskEntry, parts: Parts | Damage) -> bool:
    """Whether it is whole, and in today's format. An older task is rewritten at its first save."""
    return not isinstance(parts, Damage) and entry.parts.keys() == parts.keys() and entry.answered_by is not None
