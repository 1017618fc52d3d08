"""A model in memory as a `Predictor`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ctc.data.legibility import legibility_of, unreadable
from ctc.data.task import Row
from ctc.data.templates import tokenize
from ctc.events import Listener, ignore
from ctc.model.inference import own_classes, scores_by_task
from ctc.model.model import Model
from ctc.model.router import Routed, read_for_routing
from ctc.prediction.predictor import Predictor, Score, Scored
from ctc.state import find_task, require_routable, task_names
from ctc.statistics.routing import Points


def predictor_of(model: Model, notify: Listener = ignore) -> Predictor:
    """`notify` hears how the scoring is getting on."""
    tokenizer, state = model.plan.checkpoint.tokenizer, model.state
    return Predictor(
        tasks=[each.task for each in state.tasks],
        score=partial(_score, model, notify, None),
        scorer=model.scorer,
        locate=partial(_locate, model, notify),
        router=lambda: model.router,
        gaussians={
            place: each.routing for place, each in enumerate(state.tasks) if each.routing and not each.statistics
        },
        unreadable=partial(unreadable, legibility_of(tokenizer), partial(tokenize, tokenizer=tokenizer)),
        require_whole=lambda task: (
            require_routable(state) if task is None else find_task(state, task_names(state)[task])
        ),
        version=model.version.number,
    )


def _locate(model: Model, notify: Listener, rows: Sequence[Row]) -> tuple[Points, Score]:
    routed = read_for_routing(model.network, rows, notify)
    return routed.points, partial(_score, model, notify, routed)


def _score(
    model: Model, notify: Listener, routed: Routed | None, asked: Mapping[int, Sequence[Row]]
) -> dict[int, Scored]:
    found = scores_by_task(model, asked, notify, routed).items()
    return {task: replace(scored, logits=own_classes(model, task, scored.logits)) for task, scored in found}
