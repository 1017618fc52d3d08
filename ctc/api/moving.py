"""An update with `moved_from`: its rows stand for a part of one label, which now goes elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ctc.api.reports import Verdict
from ctc.api.verdict import with_harm
from ctc.data.shards import shard_size
from ctc.data.tables.label_cells import label_key
from ctc.data.task import Examples, Task
from ctc.errors import BadInput, either, unknown
from ctc.events import Listener
from ctc.model.model import Model
from ctc.model.update_task import News
from ctc.model.views import encode, with_statistics
from ctc.state import with_task
from ctc.statistics.ledger import texts_under
from ctc.statistics.splitting import with_part
from ctc.statistics.texts import Texts, distinct_texts, members_of
from ctc.statistics.vetting.harm import Vetted

FROM = either("moved_from=", "--from", "moved_from")
# Fewer rows show nothing of a part.
FEWEST_ROWS = 3
# The task must have given the label to this share of the rows that are said to come from it.
_LIKE = 1 / 3


@dataclass(frozen=True)
class Move:
    source: int
    # By the label that a part goes to, the texts that stand for it.
    parts: Mapping[int, Texts]


def find_label(task: Task, label: str) -> int:
    keys = [*map(label_key, task.labels)]
    if label_key(label) not in keys:
        raise unknown(f"label of '{task.name}'", label, task.labels)
    return keys.index(label_key(label))


def move_in(old: Task, source: int, news: News, examples: Examples) -> Move:
    """Raises `BadInput` unless the rows show where a part of `source` is to go."""
    labels, ledger = news.task.labels, news.statistics.ledger
    if len(examples) > (most := shard_size(examples.rows, len(labels))):
        raise BadInput(f"{FROM} takes up to {most:,} rows, and about ten are enough. Learn the others in an update.")
    given = distinct_texts(news.statistics, examples.rows, members_of(examples, len(labels)))
    leaving = given[given.members[:, source] < 0.5]
    having = leaving.members >= 0.5
    places = np.flatnonzero(having.any(axis=0)).tolist()
    if old.multi_label:
        # A row has other labels too. The part goes to the new ones, or else to those that all its rows have.
        places = [each for each in places if each >= len(old.labels)] or [e for e in places if having[:, e].all()]
    if not places:
        raise BadInput(f"With {FROM}, give rows with the label that a part of '{labels[source]}' now goes to.")
    if few := [labels[each] for each in places if having[:, each].sum() < FEWEST_ROWS]:
        raise BadInput(
            f"'{few[0]}' has under {FEWEST_ROWS} rows here, which cannot show what part of '{labels[source]}' goes to "
            f"it. Give about ten. If they are rows of their own, learn them in an update without {FROM}."
        )
    parts = {each: leaving[having[:, each]] for each in places}

    def moved_already(place: int) -> bool:
        marked = np.isin(texts_under(ledger, source), texts_under(ledger, place)).any()
        return bool(marked and not parts[place].changed.any())

    return Move(source, {place: texts for place, texts in parts.items() if not moved_already(place)})


def verdict_on_move(move: Move, news: News, vetted: Vetted | None) -> Verdict:
    """Such rows look like mistakes by design. What matters is that the task took them for the label that they leave."""
    texts, label = news.rows.texts, news.task.labels[move.source]
    leaving = texts.members[:, move.source] < 0.5
    if not (vetted and leaving.any()):
        return Verdict("usual")
    # In a multi-label task another label may well be likelier.
    rivals = (vetted.logits > vetted.logits[:, [move.source]]).sum(axis=1) - news.task.multi_label * 2
    if (share := float(((rivals <= 0) | (texts.former[:, move.source] > 0))[leaving].mean())) >= _LIKE:
        return Verdict("usual")
    harm = f"The task takes only {share:.0%} of these rows for '{label}', so they are no part of it."
    return with_harm(Verdict("misfit"), f"{harm} Check {FROM}, or leave it out.")


def with_move(model: Model, index: int, move: Move, notify: Listener) -> tuple[Model, dict[str, int]]:
    """The model with the parts moved, and by label about how many rows each had."""
    learned, moved = model.state.tasks[index], dict[str, int]()
    if not (move.parts and (statistics := learned.statistics)):
        return model, moved
    for place, texts in move.parts.items():
        before, like = statistics.counts[place], encode(model, index, texts, statistics.views, notify)[0]
        statistics = with_part(statistics, move.source, place, like)
        moved[learned.task.labels[place]] = round(float(statistics.counts[place] - before))
    return replace(model, state=with_task(model.state, index, with_statistics(learned, statistics))), moved
