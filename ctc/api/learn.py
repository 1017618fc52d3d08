"""Grow a model, in a folder or in memory, one labelled table at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any, TypedDict, Unpack, overload

from ctc.api.growing import Opened, opened, task_settings
from ctc.api.moving import FROM
from ctc.api.new_task import add_to, task_name
from ctc.api.replacing import replace_in
from ctc.api.reports import LearnReport, Proposal, Refused, unapplied, version_of
from ctc.api.request import Request, for_each_column
from ctc.api.update import update_in
from ctc.api.workers import on_cluster
from ctc.core.overrides import merge
from ctc.data.labels import listed_labels
from ctc.data.sources import Parts
from ctc.data.tables.labelled import Labelled
from ctc.data.tables.opening import Source
from ctc.data.tables.table import AS_FOUND, Reading, as_text
from ctc.errors import BadInput, Message, arg
from ctc.events import Listener, Notice, warn
from ctc.model.model import Model, open_model
from ctc.model.plan import resolve
from ctc.model.versions import Change
from ctc.spec import Settings
from ctc.state import State, task_names

_Change = Callable[[Opened, Request], Proposal]


class _Keywords(TypedDict, total=False):
    name: str | None
    reading: Reading
    validation: Source | None
    test: Source | None
    template: str | None
    replace: bool
    update: bool
    moved_from: str | None
    force: bool
    dry_run: bool
    labels: Sequence[str]
    ordered: Iterable[Any]
    levels: str | None
    settings: Mapping[str, Any] | None
    ray: str | None
    on_event: Listener


def new_model(settings: Mapping[str, Any] | None = None, *, on_event: Listener = warn) -> Model:
    """Make a model in memory, with no task yet.

    Args:
        settings: Settings for all of its tasks, such as `backbone` or `method`, and the method's own options.
        on_event: Called with each notice. By default, warnings are issued as `CtcWarning`.

    Returns:
        A model to give to `learn`.

    Raises:
        BadInput: A setting is unknown, or has a value that it cannot take.

    Examples:
        >>> model = ctc.new_model({"max_length": 64})
        >>> ctc.info(model).tasks
        ()
    """
    given = merge(Settings, [settings or {}])
    chosen = task_settings("the model", None, given)
    return replace(open_model(chosen, resolve(chosen), State(), on_event), defaults=given)


@overload
def learn(model: Model, data: Labelled | None = ..., **keywords: Unpack[_Keywords]) -> tuple[Model, LearnReport]: ...
@overload
def learn(model: str | PathLike[str], data: Labelled | None = ..., **keywords: Unpack[_Keywords]) -> LearnReport: ...
def learn(
    model: Model | str | PathLike[str],
    data: Labelled | None = None,
    *,
    name: str | None = None,
    reading: Reading = AS_FOUND,
    validation: Source | None = None,
    test: Source | None = None,
    template: str | None = None,
    replace: bool = False,
    update: bool = False,
    moved_from: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    labels: Sequence[str] = (),
    ordered: Iterable[Any] = (),
    levels: str | None = None,
    settings: Mapping[str, Any] | None = None,
    ray: str | None = None,
    on_event: Listener = warn,
) -> LearnReport | tuple[Model, LearnReport]:
    """Add a task to a model, or add rows and labels to a task, and report how well it was learned.

    Either the whole change is kept, or none of it.

    Args:
        model: A folder, which is changed in place and made if need be, or a `Model`, which is left as it is.
        data: Labelled rows: a file or folder, a binary stream, a list of `(text, label)` pairs or of dicts, a mapping
            of columns, a DataFrame or a `datasets.Dataset`.
        name: The task's name. By default the file's name or, for an update, that of the model's only task.
        reading: How to read the rows, where ctc should not work that out. Several label columns make a task each,
            called COLUMN or NAME-COLUMN.
        validation: Rows to choose the epoch by, in place of a held-out tenth of `data`.
        test: Rows to score on at the end. They are never learned.
        template: Words around each text, such as `"{text} It was [MASK]."`, with columns in braces.
        replace: Learn an existing task again from these rows alone. It keeps its settings.
        update: Add these rows, with any new labels and corrections, to an existing task.
        moved_from: In an update, a label of which these rows stand for a part. The whole part moves to their labels.
        force: Learn even a change that seems harmful, or texts that contain their own labels.
        dry_run: Report what would happen. Nothing is changed, and `Refused` is not raised.
        labels: Labels to learn from their names, with or without `data`.
        ordered: All the labels, from the lowest to the highest. The task then answers with the median. An ordered
            pandas Categorical says the same.
        levels: What stands between a label's levels, such as `":"` in `billing:refund`.
        settings: Settings such as `backbone` or `epochs`, and the method's own options.
        ray: Encode the rows on Ray: `local`, `ray://HOST:PORT`, or on a node of the cluster `HOST:PORT`.
        on_event: Called with notices and progress. By default, warnings are issued as `CtcWarning`.

    Returns:
        The report. Given a `Model`, the new model and then the report. With several label columns, the report is the
            first task's, and has the rest as `others`.

    Raises:
        BadInput: The data, a setting or the task's name cannot be used.
        Refused: An update or a replacement would harm the task.
        Busy: Another process is changing the folder.
        Damaged: The model's files are incomplete or have changed.

    Examples:
        >>> report = ctc.learn("desk", "examples/tickets.csv")
        >>> report.task, report.labels
        ('tickets', ('account', 'billing', 'delivery', 'returns'))
        >>> report = ctc.learn("desk", "examples/desk/week2.csv", update=True)
        >>> report.changes.added_labels
        ('subscription',)

        In memory, and from the labels' names alone:

        >>> model, report = ctc.learn(ctc.new_model(), name="mood", labels=["happy", "angry"])
        >>> report.labels
        ('angry', 'happy')
    """
    for key, given in (("labels", labels), ("ordered", ordered)):
        if isinstance(given, str):
            raise BadInput(f"{key} is one string. Give a list, such as {given.split(',')}.")
    listed, order = listed_labels(map(str, labels)), tuple(filter(None, (as_text(each).strip() for each in ordered)))
    if data is None and not (listed or (update and (order or levels))):
        raise BadInput(f"There is nothing to learn. Give labelled rows, or the labels' names with {arg('labels')}.")
    if update and replace:
        raise BadInput(f"{arg('update', True)} adds to a task, and {arg('replace', True)} starts it afresh. Give one.")
    if moved_from is not None and not (update and data is not None):
        raise BadInput(f"{FROM} moves a part of a label. Give rows of that part, and {arg('update', True)}.")
    parts = Parts(data, validation, test)
    source = None if moved_from is None else str(moved_from)
    how = reading, template, settings or {}, on_event, perf_counter(), force, source
    whole = Request(name, parts, listed, *how, order, levels)
    requests = for_each_column(whole)
    names = [None if update else task_name(request) for request in requests]
    where = model if isinstance(model, Model) else Path(model)
    with opened(where, whole.settings, on_event, writes=not dry_run) as target:
        taken = task_names(target.state)
        if not replace and (clash := next((each for each in names if each in taken), None)):
            advice = f"Pass {arg('update', True)} to add to it, {arg('replace', True)}, or another {arg('name')}."
            raise BadInput(f"{target.name} already has a task '{clash}'. {advice}")
        changes = [update_in if update else replace_in if each in taken else add_to for each in names]
        with on_cluster(target, ray, on_event) if ray else nullcontext(target) as working:
            proposal = _in_turn(working, requests, changes)
        if dry_run:
            return (model, unapplied(proposal.report)) if isinstance(model, Model) else unapplied(proposal.report)
        changed = _applied(proposal, target, on_event, force=force)
    return (changed, proposal.report) if isinstance(model, Model) else proposal.report


def _in_turn(target: Opened, requests: Sequence[Request], changes: Sequence[_Change]) -> Proposal:
    """The changes as one, each made on the model that the one before proposes, so that all are kept or none."""
    proposals = [changes[0](target, requests[0])]
    for change, request in zip(changes[1:], requests[1:], strict=True):
        later = replace(target, state=proposals[-1].model.state)
        proposals.append(change(later, replace(request, started=perf_counter())))
    first, *others = (each.report for each in proposals)
    notices = tuple(notice for each in proposals for notice in each.notices)
    return Proposal(replace(proposals[-1].model, workers=None), replace(first, others=tuple(others)), notices)


def _applied(proposal: Proposal, target: Opened, notify: Listener, *, force: bool) -> Model:
    harmful = proposal.report.harmful
    if harmful and not force:
        raise Refused(unapplied(proposal.report))
    changed = target.commit(proposal.model, Change(version_of(proposal)))
    harms = ((task, Message(harm).marked) for task, verdict in harmful.items() for harm in verdict.harms)
    forced = (Notice(f"{task}: learned by force. {harm}", warning=True) for task, harm in harms)
    for notice in (*forced, *proposal.notices):
        notify(notice)
    return changed
