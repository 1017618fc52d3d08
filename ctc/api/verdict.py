"""Judge a change to a task before it is saved: by the model as it was, by the classes left, and by the test rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
from scipy.stats import binom

from ctc.api.evaluation import Evaluation, Labelling, compare, labels_in, named, notice_one_label
from ctc.api.reports import Verdict, VerdictKind, Witness
from ctc.api.request import Request
from ctc.core.escaping import shorten
from ctc.data.labels import relabel_hint
from ctc.data.tables.labelled import LabelledTable
from ctc.data.task import Examples, Row, Task, label_sets
from ctc.errors import Message, arg, call
from ctc.events import Listener
from ctc.model.inference import given_labels, labels_by, task_logits
from ctc.model.model import Model
from ctc.model.update_task import News
from ctc.statistics.arrays import Counts, Members
from ctc.statistics.scorer import score_inputs
from ctc.statistics.targets import target_of
from ctc.statistics.texts import Encoded, members_of
from ctc.statistics.vetting.harm import MOSTLY, Vetted, majorities, vet, vet_labels

_SHOWN = 5
# A fall in the test score is a harm if its p-value is at most this, and it is of this many points.
_CHANCE, _POINTS = 0.02, 2.0
# It takes more where the test rows lack the new labels, as they then show what those cost and not what they gain.
_POINTS_BESIDE_NEW_LABELS = 5.0

_HARMS = {
    "noise": f"Its labels do not fit its texts. Check {arg('label')}, and that no column was sorted or shifted.",
    "swapped": f"Its labels seem to be swapped. Check how they were coded. To swap two, use {call('relabel')}.",
    "renamed": (
        f"It gives new labels to texts like the task's own, so they would compete with the old. Check {arg('label')}. "
        f"If the labels were renamed, use {call('relabel')} first. If they answer another question, learn a new task."
    ),
    "erased": "It would replace all of its texts' labels with new ones. Give each text its old labels too.",
    "foreign": f"Its texts are unlike the task's. Check the file and {arg('name')}, or learn it as a new task.",
}


@dataclass(frozen=True)
class Tested:
    """A model's answers for the test rows."""

    rows: Sequence[Row]
    truth: Labelling
    predicted: Labelling
    evaluation: Evaluation


def tested(models: Sequence[Model], index: int, task: Task, test: Examples, notify: Listener) -> list[Tested | None]:
    """For each version of the model. None if there are no rows, whose labels are those of `task`. It may have more."""
    if not test:
        return [None for _ in models]
    truth, tasks = named(task, label_sets(test)), [each.state.tasks[index].task for each in models]
    given = [*map(named, tasks, labels_by(models, index, test.rows, notify))]
    notice_one_label(tasks[-1], truth, given[-1], notify)
    answers = zip(tasks, given, strict=True)
    return [Tested(test.rows, truth, own, compare(each, test.rows, truth, own)) for each, own in answers]


def is_suspect(table: LabelledTable, task: Task, request: Request) -> bool:
    """Whether a file has none of the task's columns, and the user has not said that it is for this task."""
    own = {*task.fields, task.label_column}.intersection((*table.text_columns, table.label_column))
    return isinstance(request.parts.train, str | PathLike) and request.name is None and not own


def verdict_on(model: Model, index: int, task: Task, news: News, *, suspect: bool) -> tuple[Verdict, Vetted | None]:
    """What task `index` makes of texts under the labels of `task`. With no texts, there is nothing to vet."""
    texts, known, scorer = news.rows.texts, model.state.tasks[index].statistics, model.scorer(index)
    if not (texts.rows and known and scorer):
        return Verdict("usual"), None
    vetted = vet(known, scorer, news.rows, given=news.given, suspect=suspect)
    if news.resent and (again := verdict_on(model, index, task, news.resent, suspect=suspect)[0]).harms:
        return again, vetted
    corrects = vetted.mistakes or 2 * int(texts.corrected.sum()) > len(texts.rows)
    kind: VerdictKind = "corrections" if corrects else "usual"
    return _verdict(model, index, task, texts.rows, texts.members, vetted, kind), vetted


def verdict_by_answers(model: Model, index: int, task: Task, examples: Examples, notify: Listener) -> Verdict:
    """The same for a task without class statistics, which can judge only its own labels."""
    members, logits = members_of(examples, len(task.labels)), task_logits(model, index, examples.rows, notify)
    vetted = vet_labels(target_of(task.multi_label), logits, members[:, : logits.shape[1]])
    return _verdict(model, index, task, examples.rows, members, vetted, "usual")


def _verdict(
    model: Model, index: int, task: Task, rows: Sequence[Row], members: Members, vetted: Vetted, otherwise: VerdictKind
) -> Verdict:
    if not vetted.harm:
        return Verdict(otherwise)
    shown = vetted.shown[:_SHOWN]
    answers = named(task, given_labels(model, index, vetted.logits[shown]))
    witnesses = _witnesses([rows[row] for row in shown.tolist()], labels_in(task, members[shown]), answers)
    return Verdict("foreign" if vetted.harm == "foreign" else "misfit", (Message(_HARMS[vetted.harm]),), witnesses)


def with_harm(verdict: Verdict, harm: str, rows: tuple[Witness, ...] = ()) -> Verdict:
    """The verdict with one more harm. It shows the rows of the first that has any."""
    return replace(verdict, harms=(*verdict.harms, Message(harm)), rows=verdict.rows or rows)


def with_emptied(verdict: Verdict, news: News, left: Counts) -> Verdict:
    """The verdict, with a harm if the news take a label's last rows. `left` has the rows that each would keep."""
    task, texts = news.task, news.rows.texts
    emptied = np.flatnonzero(((left < 1e-3) & (news.statistics.counts > 0))[: len(task.labels)]).tolist()
    if not emptied:
        return verdict
    leaving = np.flatnonzero(texts.former[:, emptied].any(axis=1))[:_SHOWN]
    now, then = (labels_in(task, each[leaving]) for each in (texts.members, texts.former))
    first, moved = task.labels[emptied[0]], texts.members[texts.former[:, emptied[0]] > 0].sum(axis=0)
    whole = moved.max() > MOSTLY * texts.former[:, emptied[0]].sum()
    hint = relabel_hint(task, first, task.labels[int(moved.argmax())] if whole else None)
    harm = f"It would leave no row of {quoted(task.labels[label] for label in emptied)}. If that is meant, use: {hint}"
    return with_harm(verdict, harm, _witnesses([texts.rows[row] for row in leaving.tolist()], now, then))


def with_fall(verdict: Verdict, before: Tested | None, after: Tested | None, added: Iterable[str]) -> Verdict:
    """The verdict, with a harm if the test rows fare clearly worse, by a sign test. `added` are the new labels."""
    if not (before and after):
        return verdict
    changes = _credit(after) - _credit(before)
    worse, better = int((changes < 0).sum()), int((changes > 0).sum())
    untested = {*added}.difference(*after.truth)
    large = -100 * float(changes.mean()) >= (_POINTS_BESIDE_NEW_LABELS if untested else _POINTS)
    if not large or binom.cdf(better, worse + better, 0.5) > _CHANCE:
        return verdict
    old, new = (
        each.accuracy if each.micro_f1 is None else each.micro_f1 for each in (before.evaluation, after.evaluation)
    )
    harm = f"It lowers the test score from {old:.1f} to {new:.1f}: {worse:,} rows get worse, and {better:,} better."
    shown = changes.argsort(stable=True)[: min(worse, _SHOWN)].tolist()
    columns = ([column[row] for row in shown] for column in (after.truth, after.predicted))
    return with_harm(verdict, harm, _witnesses([after.rows[row] for row in shown], *columns))


def unheeded(model: Model, index: int, rows: Encoded) -> tuple[Witness, ...]:
    """Those of the texts that the task does not give their labels, though it has learned them."""
    learned, scorer, texts = model.state.tasks[index], model.scorer(index), rows.texts
    if not (texts.rows and scorer and learned.statistics):
        return ()
    logits = score_inputs(scorer, rows.inputs(learned.statistics.answering))[0]
    wanted = labels_in(learned.task, majorities(learned.statistics.target, texts.members))
    every = _witnesses(texts.rows, wanted, named(learned.task, given_labels(model, index, logits)))
    return tuple(each for each in every if each.labels != each.predicted)


def quoted(labels: Iterable[str]) -> str:
    return shorten(", ".join(f"'{label}'" for label in labels), 300)


def _credit(answers: Tested) -> np.ndarray:
    """Each row's F1, which is 0 or 1 where it has one label."""
    pairs = zip(map(set, answers.truth), map(set, answers.predicted), strict=True)
    return np.array(
        [2 * len(true & given) / (len(true) + len(given)) if true or given else 1.0 for true, given in pairs]
    )


def _witnesses(rows: Sequence[Row], labels: Labelling, predicted: Labelling) -> tuple[Witness, ...]:
    columns = zip(rows, labels, predicted, strict=True)
    return tuple(Witness(shorten(" | ".join(row), 200), tuple(own), tuple(given)) for row, own, given in columns)
