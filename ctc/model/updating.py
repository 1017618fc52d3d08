"""Change a task that has been learned: more rows, new labels, corrections, and labels renamed, merged or dropped."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ctc.data.labels import relabelling
from ctc.data.task import Examples, Row, Task
from ctc.encoder.corpus import build_corpus, with_cache
from ctc.errors import CtcError
from ctc.events import Listener, Notice, ignore
from ctc.heads.gaussian import gaussian_of, gaussian_tensors, with_points
from ctc.heads.statistics.absorbing import Absorbed, Texts, absorb, distinct_texts
from ctc.heads.statistics.record import Statistics, has_statistics, relabelled, statistics_of
from ctc.heads.statistics.scoring import score
from ctc.heads.targets import Logits, members_of, target_of
from ctc.methods.full.classes import classes_of
from ctc.methods.method import keeps_features
from ctc.model.model import Model
from ctc.model.options import method_and_options, no_statistics, task_known
from ctc.model.router import SAMPLE_ROWS, points
from ctc.model.views import names_of, view_features, view_prompts, with_statistics, with_task
from ctc.spec import Settings
from ctc.state import LearnedTask, State, find_task
from ctc.training.exhaustion import CACHE_ADVICE, within_memory

# A prompt is set aside once the classes outnumber those that it was trained on by more than this factor.
PROMPT_REACH = 1.5


@dataclass(frozen=True)
class Update:
    model: Model
    texts: Texts
    absorbed: Absorbed
    # How many rows were cut, and their logits as the task was before.
    cut: int
    before: Logits


def require_statistics(settings: Settings, learned: LearnedTask, wish: str) -> Statistics:
    """The task's class statistics. Raises `CtcError`, which says what it is that cannot be done, if it has none."""
    if has_statistics(learned.tensors):
        return statistics_of(learned.tensors, target_of(learned.task))
    (method, options), lead = method_and_options(settings), f"Task '{learned.task.name}' cannot {wish}"
    if not keeps_features(method, options):
        raise CtcError(
            f"{lead}: {no_statistics(settings.method, method)} Learn it again from all its rows with --replace, "
            "or into a new model under the default method, whose tasks are updatable."
        )
    flags = "--replace" if settings.recipe == "fast" else "--replace --set updatable=true"
    raise CtcError(
        f"{lead}, as it was stored without class statistics. Learn it once more from all its rows with {flags}, "
        "which makes it updatable."
    )


@within_memory("updating", f"The model is intact. {CACHE_ADVICE}")
def update_task(model: Model, index: int, task: Task, examples: Examples, notify: Listener = ignore) -> Update:
    """The model in which task `index` has learned the rows. `task` is that task, with any new labels after its own."""
    network, learned = model.network, model.state.tasks[index]
    old = require_statistics(model.settings, learned, "be updated")
    statistics = _with_new_labels(model, learned, old, task, notify)
    texts = distinct_texts(statistics, examples.rows, members_of(examples, len(task.labels)))
    corpus = build_corpus(network, task, examples.rows, learned.max_length)
    if len(old.views) > 1:
        corpus = with_cache(network, corpus, network.runtime.cache_bytes, notify)
    features = view_features(network, corpus, view_prompts(model, index, len(old.views)), "describing", notify)
    absorbed = absorb(statistics, texts, examples.rows, features[: len(statistics.views)], notify)
    scorer = model.scorer(index)
    assert scorer
    before, cut = score(scorer, features[-1], examples.rows)[0], int(corpus.cut.sum())
    if task == learned.task and not texts.news.any():
        return Update(model, texts, absorbed, cut, before)
    fresh = [examples.rows[row] for row in texts.first[texts.news & ~texts.known].tolist()]
    learned = _with_routing(model, learned, fresh, _rows(old), notify)
    learned = with_statistics(replace(learned, task=task), absorbed.statistics)
    return Update(replace(model, state=with_task(model.state, index, learned)), texts, absorbed, cut, before)


def add_labels(model: Model, index: int, task: Task, notify: Listener = ignore) -> Model:
    """The same with no rows: the new labels are known by their names alone."""
    learned = model.state.tasks[index]
    old = require_statistics(model.settings, learned, "be updated")
    learned = with_statistics(replace(learned, task=task), _with_new_labels(model, learned, old, task, notify))
    return replace(model, state=with_task(model.state, index, learned))


def relabel_task(
    settings: Settings, state: State, name: str | None, rename: Mapping[str, str], drop: Collection[str]
) -> State:
    """The state with a task's labels renamed, merged or dropped. Renaming alone changes no probability."""
    index = find_task(state, name)
    learned = state.tasks[index]
    task, sources = relabelling(learned.task, rename, drop)
    if sources != [[place] for place in range(len(learned.task.labels))]:
        statistics = require_statistics(settings, learned, "have labels merged or dropped")
        learned = with_statistics(replace(learned, score=None), relabelled(statistics, sources))
    after = with_task(state, index, replace(learned, task=task))
    known = task_known(settings, method_and_options(settings)[0])
    old, new = (classes_of([each.task for each in own.tasks], known).rows for own in (state, after))
    if not known and old != new:
        raise CtcError(
            f"Under {settings.method}, tasks with the same labels have the same classes, and renaming those of "
            f"'{task.name}' would change which do. Choose other names, or learn it again with --replace."
        )
    return after


def _with_new_labels(model: Model, learned: LearnedTask, old: Statistics, task: Task, notify: Listener) -> Statistics:
    if task.labels == learned.task.labels:
        return old
    sources: list[list[int]] = [[label] if label < old.classes else [] for label in range(len(task.labels))]
    grown = relabelled(old, sources, names_of(model.network, task, learned.max_length))
    if len(old.views) == 1 or len(task.labels) <= PROMPT_REACH * old.prompted_classes:
        return grown
    notify(
        Notice(
            f"{task.name}: its prompt was chosen for {old.prompted_classes} classes of what are now "
            f"{len(task.labels)}, so it answers without one. With all the rows, --replace trains a new one."
        )
    )
    return replace(grown, views=grown.views[:1])


def _rows(statistics: Statistics) -> int:
    counts = statistics.counts
    return int(counts[statistics.target.balance(counts) > 0].sum())


def _with_routing(
    model: Model, learned: LearnedTask, rows: Sequence[Row], earlier: int, notify: Listener
) -> LearnedTask:
    """The task with the Gaussian of its old and new texts. The rows must be in no telling order."""
    if not rows:
        return learned
    # A task that began with no rows is routed by its labels' names.
    total = max(earlier, 2) + len(rows)
    seen = points(model.network, rows[:SAMPLE_ROWS], notify)
    gaussian = with_points(gaussian_of(learned.tensors), seen, len(rows) / total, total)
    return replace(learned, tensors={**learned.tensors, **gaussian_tensors(gaussian)})
