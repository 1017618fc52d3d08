"""Change a task that has been learned: more rows, new labels and corrections."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ctc.data.shards import loaded, shard_size, shards
from ctc.data.structure import ancestors
from ctc.data.task import Examples, Row, Task
from ctc.errors import BadInput, arg, setting
from ctc.events import Listener, Notice, ignore
from ctc.methods.method import keeps_features
from ctc.model.model import Model
from ctc.model.options import method_and_options, no_statistics
from ctc.model.router import SAMPLE_ROWS, points
from ctc.model.sharding import changed_rows, first_and_rest
from ctc.model.views import encode, names_of, with_statistics
from ctc.spec import Settings
from ctc.state import LearnedTask, with_task
from ctc.statistics.algebra import with_labels
from ctc.statistics.learning import Learning, learn_rows
from ctc.statistics.record import Statistics, without_levels, without_prompt
from ctc.statistics.routing import with_points
from ctc.statistics.sharpness import as_sharp_as
from ctc.statistics.texts import Encoded, Texts, texts_of
from ctc.statistics.vetting.harm import resent_sample
from ctc.statistics.vetting.picking import Picking
from ctc.training.exhaustion import CACHE_ADVICE, within_memory

# A prompt is set aside once the classes outnumber those that it was trained on by more than this factor.
PROMPT_REACH = 1.5
_ADVICE = f"The model is intact. {CACHE_ADVICE}"


@dataclass(frozen=True)
class News:
    """The texts that are new to a task or have other labels now, as it sees them before it learns them."""

    # The task with any new labels after its own, and its statistics with those labels and none of their rows.
    task: Task
    statistics: Statistics
    rows: Encoded
    cut: int
    # The distinct texts that they are among.
    given: int
    # The rows that the texts are from. If the news do not fit in a shard, these are a sample, and the rest must follow.
    examples: Examples
    rest: Examples = field(default_factory=Examples)
    # If many texts are corrected: some that it had learned, corrected or not.
    resent: "News | None" = None


def require_statistics(settings: Settings, learned: LearnedTask, wish: str) -> Statistics:
    """The task's class statistics. Raises `BadInput`, which says what it is that cannot be done, if it has none."""
    if learned.statistics:
        return learned.statistics
    (method, options), lead = method_and_options(settings), f"Task '{learned.task.name}' cannot {wish}"
    if not keeps_features(method, options):
        raise BadInput(
            f"{lead}: {no_statistics(settings.method, method)} Learn it again from all its rows with "
            f"{arg('replace', True)}, or into a new model under the default method, whose tasks are updatable."
        )
    flags = arg("replace", True) + ("" if settings.recipe == "fast" else f" and {setting('updatable', True)}")
    raise BadInput(
        f"{lead}, as it was stored without class statistics. Learn it once more from all its rows with {flags}, "
        "which makes it updatable."
    )


@within_memory("updating", _ADVICE)
def news_for(model: Model, index: int, task: Task, examples: Examples, notify: Listener) -> News:
    """What task `index` would learn from the rows. `task` is that task, with any new labels after its own."""
    learned = model.state.tasks[index]
    old = require_statistics(model.settings, learned, "be updated")
    statistics = _with_new_labels(
        model, learned, old if task.levels == learned.task.levels else without_levels(old), task
    )

    def read(texts: Texts, given: int, own: Examples) -> News:
        # The task as it was judges the rows, even under a prompt that it is about to set aside.
        return News(task, statistics, *encode(model, index, texts, old.views, notify), given, own)

    if len(examples) <= (size := shard_size(examples.rows, statistics.classes)):
        given = texts_of(statistics, examples)
        news = read(given[given.changed], len(given.rows), examples)
    else:
        parts = shards(examples, size)
        changed, distinct = changed_rows(statistics, examples, parts)
        first, rest = first_and_rest(changed, size, statistics.classes)
        given, share = texts_of(statistics, loaded(examples, parts[0])), len(first) / max(len(changed), 1)
        news = replace(read(texts_of(statistics, first), round(share * distinct), first), rest=rest)
    resent = resent_sample(given)
    return replace(news, resent=read(resent, len(resent.rows), Examples())) if resent else news


@within_memory("updating", _ADVICE)
def update_task(
    model: Model, index: int, news: News, notify: Listener = ignore, picking: Picking | None = None
) -> tuple[Model, Learning]:
    """The model in which task `index` has learned the news. Without `picking`, all its new texts calibrate."""
    learned, task, texts = model.state.tasks[index], news.task, news.rows.texts
    statistics = replace(news.statistics, surprise=picking.surprise) if picking else news.statistics
    learning = learn_rows(
        statistics, news.rows, notify, picked=picking.picked if picking else None, ancestors=ancestors(task)
    )
    if picking and picking.mistakes:
        learning = replace(learning, statistics=as_sharp_as(statistics, learning.statistics))
    if task == learned.task and not texts.rows:
        return model, learning
    if (old := learned.statistics) and old.prompting and not statistics.prompting:
        outgrown = f"its prompt was chosen for {old.prompting.classes} classes of what are now {len(task.labels)}"
        notify(Notice(f"{task.name}: {outgrown}, so it is set aside."))
    stands_for = 1 + len(news.rest) / max(len(news.examples), 1)
    learned = _with_routing(model, learned, texts[~texts.known].rows, statistics.rows, stands_for, notify)
    learned = with_statistics(replace(learned, task=task), learning.statistics)
    return replace(model, state=with_task(model.state, index, learned)), learning


def outgrows_its_prompt(statistics: Statistics) -> bool:
    return bool(statistics.prompting and statistics.classes > PROMPT_REACH * statistics.prompting.classes)


def _with_new_labels(model: Model, learned: LearnedTask, old: Statistics, task: Task) -> Statistics:
    if task.labels == learned.task.labels:
        return old
    grown = with_labels(old, names_of(model.network, task, learned.max_length))
    return without_prompt(grown) if outgrows_its_prompt(grown) else grown


def _with_routing(
    model: Model, learned: LearnedTask, rows: Sequence[Row], earlier: int, stands_for: float, notify: Listener
) -> LearnedTask:
    """The task with the Gaussian of its old and new texts. Each row stands for so many, in no telling order."""
    if not (rows and learned.routing):
        return learned
    # A task that began with no rows is routed by its labels' names.
    total = max(earlier, 2) + (new := round(stands_for * len(rows)))
    seen = points(model.network, rows[:SAMPLE_ROWS], notify)
    return replace(learned, routing=with_points(learned.routing, seen, new / total, total))
