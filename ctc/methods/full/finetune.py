"""Fine-tuning: the whole model learns each task in turn, and nothing guards the earlier ones.

The other methods that train the whole model are variations on this record.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic.dataclasses import dataclass

from ctc.core.validation import CHECKED
from ctc.methods.full.classes import own_heads
from ctc.methods.full.classifier import Tuning, begin, first_token, objective, score
from ctc.methods.full.encoder import Example
from ctc.methods.full.memory import memory_tensors
from ctc.methods.full.replaying import no_replay
from ctc.methods.method import PROMPT_SETTINGS, Learned, Method
from ctc.state import State, Tensors, count_parameters
from ctc.training.context import Schedule, TrainingContext
from ctc.training.loop import minimise

SCHEDULE = Schedule(
    "random", "cross-entropy", 1, batch_size=32, rate=3e-5, head_rate=3e-5, decay="none", keep="last", weight_decay=0.01
)


@dataclass(frozen=True, config=CHECKED)
class Options:
    pass


def learn(options: object, context: TrainingContext, state: State) -> Learned:
    tuning = begin(context, state)
    return learned(tuning, minimise(context, objective(tuning, no_replay(tuning.new))))


def learned(tuning: Tuning, trained: Tensors, kept: Sequence[Example] = (), by_task: Sequence[str] = ()) -> Learned:
    """Each task stores its rows of the head and of the tensors in `by_task`, and its examples. All else is shared."""
    *earlier, own = (
        {**head, **{name: trained[name][[task]] for name in by_task}}
        for task, head in enumerate(own_heads(tuning.classes, trained))
    )
    shared = {name: tensor for name, tensor in trained.items() if name not in own}
    return Learned({**own, **memory_tensors(kept)}, shared, count_parameters(trained), earlier)


FINETUNE: Method[object] = Method(
    summary="Fine-tuning, with no guard against forgetting.",
    trains="the whole model",
    stores="the encoder and heads",
    options=Options,
    learn=learn,
    score=partial(score, first_token),
    task_known=(False, True),
    schedule=SCHEDULE,
    refuses=PROMPT_SETTINGS,
)


def variation(summary: str, options: type, learn: Callable[[Any, TrainingContext, State], Learned]) -> Method[Any]:
    """A method that is fine-tuning but for how it learns, and that keeps examples."""
    return replace(FINETUNE, summary=summary, stores="the encoder, heads and examples", options=options, learn=learn)
