"""Grow a model, in a folder or in memory, one labelled table at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any, TypedDict, Unpack, overload

from ctc.api.adding import add_to, task_name
from ctc.api.opening import Opened, opened, task_settings
from ctc.api.replacing import replace_in
from ctc.api.reports import LearnReport, Proposal, Refused, unapplied
from ctc.api.request import Request
from ctc.api.update import update_in
from ctc.core.overrides import merge
from ctc.data.labels import listed_labels
from ctc.data.sources import Parts
from ctc.data.tables.opening import Source
from ctc.data.tables.table import AS_FOUND, Reading
from ctc.errors import CtcError
from ctc.events import Listener, Notice, warn
from ctc.model.model import Model, open_model
from ctc.model.plan import resolve
from ctc.spec import Settings
from ctc.state import State, task_names


class _Keywords(TypedDict, total=False):
    name: str | None
    reading: Reading
    validation: Source | None
    test: Source | None
    template: str | None
    replace: bool
    update: bool
    force: bool
    dry_run: bool
    labels: Sequence[str]
    settings: Mapping[str, Any] | None
    on_event: Listener


def new_model(settings: Mapping[str, Any] | None = None, *, on_event: Listener = warn) -> Model:
    """A model in memory, with no task yet. `settings` takes the keys of docs/settings.md, and holds for every task."""
    given = merge(Settings, [settings or {}])
    chosen = task_settings("the model", None, given)
    return replace(open_model(chosen, resolve(chosen), State(), on_event), defaults=given)


@overload
def learn(model: Model, data: Source | None = ..., **keywords: Unpack[_Keywords]) -> tuple[Model, LearnReport]: ...
@overload
def learn(model: str | PathLike[str], data: Source | None = ..., **keywords: Unpack[_Keywords]) -> LearnReport: ...
def learn(
    model: Model | str | PathLike[str],
    data: Source | None = None,
    *,
    name: str | None = None,
    reading: Reading = AS_FOUND,
    validation: Source | None = None,
    test: Source | None = None,
    template: str | None = None,
    replace: bool = False,
    update: bool = False,
    force: bool = False,
    dry_run: bool = False,
    labels: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    on_event: Listener = warn,
) -> LearnReport | tuple[Model, LearnReport]:
    """Add a task to a model, or with `update` add rows and labels to one, and report how well it was learned.

    A folder is changed in place, and made if need be. Given a `Model`, this returns another, and then the report.
    `name` defaults to the file's, or for an update to that of the only task. `labels` are learned from their names,
    with or without data. `settings` takes the keys of docs/settings.md. With `replace`, a task of that name gives way
    to the new one, which keeps its settings.

    An update or a replacement that would harm the task raises `Refused`, unless `force`. With `dry_run` nothing is
    changed or refused, and the report says what would be.
    """
    listed = listed_labels(labels.split(",") if isinstance(labels, str) else map(str, labels))
    if data is None and not listed:
        raise CtcError(
            "There is nothing to learn from. Give a labelled file, or the labels' names with --labels a,b,c."
        )
    if update and replace:
        raise CtcError("--update adds to a task and --replace starts it afresh. Give only one.")
    parts = Parts(data, validation, test)
    request = Request(name, parts, listed, reading, template, settings or {}, on_event, perf_counter(), force)
    name = None if update else task_name(request)
    where = model if isinstance(model, Model) else Path(model)
    with opened(where, request.settings, on_event, writes=not dry_run) as target:
        taken = name in task_names(target.state)
        if taken and not replace:
            raise CtcError(
                f"{target.name} already has a task '{name}'. Pass --update to add to it, --replace, or another --name."
            )
        proposal = (update_in if update else replace_in if taken else add_to)(target, request)
        if dry_run:
            return (model, unapplied(proposal.report)) if isinstance(model, Model) else unapplied(proposal.report)
        changed = _applied(proposal, target, on_event, force=force)
    return (changed, proposal.report) if isinstance(model, Model) else proposal.report


def _applied(proposal: Proposal, target: Opened, notify: Listener, *, force: bool) -> Model:
    report = proposal.report
    harms = report.verdict.harms if report.verdict else ()
    if harms and not force:
        raise Refused(unapplied(report))
    changed = target.commit(proposal.model)
    for notice in (*(Notice(f"{report.task}: learned by force. {harm}", True) for harm in harms), *proposal.notices):
        notify(notice)
    return changed
