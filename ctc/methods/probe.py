"""A head fitted on frozen features, with no prompt and no gradient step: the baseline to beat."""

from pydantic.dataclasses import dataclass

from ctc.heads.linear import absorb
from ctc.methods.method import Learned, Method
from ctc.state import State, count_parameters
from ctc.training.classification import fitted_head, head_tensors
from ctc.training.lesson import Lesson
from ctc.validation import CHECKED


@dataclass(frozen=True, config=CHECKED)
class Options:
    pass


def learn(options: Options, lesson: Lesson, state: State) -> Learned:
    head, standardiser, _ = fitted_head(lesson, None)
    own = head_tensors(absorb(head, standardiser))
    return Learned(own, {}, count_parameters(own))


PROBE = Method(
    summary="A linear head fitted on frozen features; no prompts.",
    options=Options,
    learn=learn,
    prompt=lambda options, state, index: None,
    prompt_rows=lambda options, index: 0,
)
