"""Which rows deserve a person's time: labels that look wrong, or texts that are worth labelling next."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter
from os import PathLike

import numpy as np

from ctc.api.evaluation import labels_in
from ctc.api.load import as_model
from ctc.core.escaping import printable, shorten
from ctc.data.held import MOST_ITEMS, Lazy, Places, mapped, picked, where
from ctc.data.labels import with_labels
from ctc.data.shards import loaded, shard_size, shards
from ctc.data.sources import as_examples, read_for
from ctc.data.tables.choosing import by_order, even_sample
from ctc.data.tables.columns import find_column, profile
from ctc.data.tables.known import holders, known_labels, label_keys
from ctc.data.tables.label_cells import label_key
from ctc.data.tables.opening import Source, open_table, rereadable
from ctc.data.tables.table import AS_FOUND, Reading, filled, held_lines
from ctc.data.tables.written import added_columns
from ctc.data.task import Task, label_sets
from ctc.errors import BadInput, CtcError, arg
from ctc.events import Listener, Notice, ignore, warn
from ctc.model.inference import task_logits
from ctc.model.model import Model
from ctc.model.reviewing import logits_and_features, names_for_review, unseen_logits
from ctc.prediction.deciding import decide
from ctc.prediction.text_columns import read_texts
from ctc.state import find_task
from ctc.statistics.arrays import sigmoid
from ctc.statistics.ranking import second_opinions, worth_labelling
from ctc.statistics.targets import target_of
from ctc.statistics.texts import members_of


@dataclass(frozen=True, repr=False)
class Suggestion:
    """What `review` makes of one row.

    Attributes:
        index: The row's place in the input, from 0, as in `predict`.
        texts: Its text, or the two of a pair.
        given: Its own labels. None if the input has none.
        suggested: The labels that ctc would give it. It keeps to `given` unless others are three times as likely.
        doubt: From 0 to 1: how unlikely the given labels are or, with none, how unsure ctc is.
        others: Its cells in the columns that hold neither text nor labels, such as an id.
    """

    index: int
    texts: tuple[str, ...]
    given: tuple[str, ...] | None
    suggested: tuple[str, ...]
    doubt: float
    others: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        change = "" if self.given is None else f"{', '.join(self.given) or 'no label'} -> "
        text = shorten(" | ".join(self.texts), 60)
        return printable(f"<row {self.index}: {change}{', '.join(self.suggested) or 'no label'} for {text!r}>")


def review(
    model: Model | str | PathLike[str],
    data: Source,
    *,
    task: str | None = None,
    reading: Reading = AS_FOUND,
    on_event: Listener = warn,
) -> Sequence[Suggestion]:
    """Rank rows by how much they deserve a person's time.

    Labelled rows are ranked by how likely their labels are to be wrong. Each is judged by cross-validation, so its own
    label does not vouch for it. Of rows with no labels, those come first that stand for many texts of which the model
    is unsure.

    Args:
        model: A `Model`, a model's folder, or `owner/name` on the Hub.
        data: Rows with labels or without, in any form that `learn` or `predict` takes.
        task: The task's name. It may be left out if the model has only one.
        reading: How to read the rows, where ctc should not work that out.
        on_event: Called with notices and progress. By default, warnings are issued as `CtcWarning`.

    Returns:
        A suggestion for each row that has a text, the most worthwhile first. It is a list or, past 50,000 rows, a
            sequence that reads them from a temporary file.

    Raises:
        BadInput: The model has no such task, or the data cannot be read.
        Damaged: The model's files are incomplete or have changed.

    Examples:
        >>> suggestions = ctc.review("model", "examples/tickets.csv")
        >>> len(suggestions), suggestions[0].doubt >= suggestions[-1].doubt
        (72, True)
    """
    model = as_model(model, on_event)
    index = find_task(model.state, task)
    known = model.state.tasks[index].task
    again = rereadable(data)
    labelled = _has_labels(again(), known, reading) or _is_annotated(again(), reading)
    return (_doubtful if labelled else _worth_labelling)(model, index, again(), reading, on_event)


def _has_labels(data: Source, task: Task, reading: Reading) -> bool:
    """Whether the user names a label column, gives pairs, or gives a table with the task's labels or their column."""
    if reading.label:
        return True
    expected, keys = (*task.fields, task.label_column), label_keys(task)
    with open_table(data, reading, ignore, expected=expected, labels=known_labels(task), labelled=False) as table:
        lines = even_sample(table, held_lines(table))
    taken = {*added_columns(table.columns), *(find_column(table, f) for f in task.fields if not f.isdecimal())}
    columns = [column for column in profile(table, lines) if column.index not in taken]
    if len(table.columns) <= len(task.fields):
        return False
    if by_order(table, reading, task):
        return any(column.index == len(task.fields) for column in columns)
    usual = None if task.label_column.isdecimal() else find_column(table, task.label_column)
    named = (column for column in columns if not column.name.isdecimal())
    return any(c.index == usual or label_key(c.name) in keys for c in named) or bool(holders(columns, lines, keys))


def _is_annotated(data: Source, reading: Reading) -> bool:
    """Whether it is a labelling tool's export with any annotation. Those show only when it is read as labelled."""
    with suppress(CtcError), open_table(data, reading) as table:
        places = [table.columns.index(name) for name in table.label_columns]
        if places:
            return any(filled([line.cells[place] for place in places]) for line in table.lines if line.cells)
    return False


def _doubtful(model: Model, index: int, data: Source, reading: Reading, notify: Listener) -> Sequence[Suggestion]:
    table = read_for(model.state.tasks[index].task, data, reading, notify)
    task = with_labels(model.state.tasks[index].task, table.labels)
    examples, names = as_examples(table, task.labels), names_for_review(model, index, task)
    if not model.state.tasks[index].statistics:
        notify(Notice(f"{task.name} has no class statistics, so these rows are judged only by one another."))
    odds, suggested = np.zeros(len(examples)), np.empty(len(examples), object)
    for places in shards(examples, shard_size(examples.rows, len(task.labels))):
        logits, statistics = unseen_logits(model, index, task, names, own := loaded(examples, places), notify)
        odds[places], chosen = second_opinions(statistics, logits, members_of(own, len(task.labels)) > 0)
        suggested[places] = _as_objects(labels_in(task, chosen))
    given, doubts = label_sets(examples), sigmoid(odds)

    def suggestion(row: int) -> Suggestion:
        others = dict(zip(table.other_columns, table.other_cells[row], strict=True))
        own = tuple(task.labels[label] for label in sorted(given[row]))
        return Suggestion(table.places[row], table.rows[row], own, suggested[row], doubts[row].item(), others)

    # By the log odds, which still tell rows apart where their doubt has rounded to 1.
    return _listed(suggestion, np.argsort(-odds, stable=True))


def _worth_labelling(
    model: Model, index: int, data: Source, reading: Reading, notify: Listener
) -> Sequence[Suggestion]:
    """Of more than a shard, an even sample is ranked in full, and the other rows follow by their doubt."""
    learned, scorer = model.state.tasks[index], model.scorer(index)
    task, every = learned.task, read_texts([each.task for each in model.state.tasks], index, data, reading, notify)
    if not len(places := where(filled(texts) for texts, _ in every)):
        raise BadInput("There is no text to review. Give a table, or a file with one text a line.")
    notify(Notice(f"With no labels, the rows most worth labelling come first. If they have some, pass {arg('label')}."))
    rows, target = mapped(itemgetter(0), picked(every, places)), target_of(task.multi_label)
    step = -(-len(rows) // shard_size(rows, len(task.labels)))
    doubts, suggested = np.zeros(len(rows)), np.empty(len(rows), object)
    for start in range(step):
        if start:
            logits = task_logits(model, index, tuple(rows[start::step]), notify)
        else:
            logits, features = logits_and_features(model, index, tuple(rows[::step]), notify)
            known = learned.statistics.rows if learned.statistics else sys.maxsize
            first = step * worth_labelling(target, logits, features, known)
        chosen = decide(task, scorer, logits).given
        doubts[start::step] = -np.expm1(-target.loss(logits, chosen.astype(float)))
        suggested[start::step] = _as_objects(labels_in(task, chosen))

    def suggestion(row: int) -> Suggestion:
        texts, others = every[place := int(places[row])]
        return Suggestion(place, texts, None, suggested[row], doubts[row].item(), others)

    by_doubt = np.argsort(-doubts, stable=True)
    return _listed(suggestion, np.concatenate([first, by_doubt[by_doubt % step > 0]]))


def _as_objects(labels: Sequence[tuple[str, ...]]) -> np.ndarray:
    return np.fromiter(map(cache(tuple), labels), object)


def _listed(suggestion: Callable[[int], Suggestion], order: Places) -> Sequence[Suggestion]:
    found = Lazy(suggestion, order)
    return found if len(found) > MOST_ITEMS else [*found]
