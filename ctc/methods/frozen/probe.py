"""A head fitted on frozen features, with no prompt and no gradient step: the baseline to beat."""

from pydantic.dataclasses import dataclass

from ctc.core.validation import CHECKED
from ctc.heads.linear import absorb, head_tensors
from ctc.methods.method import Learned, Method
from ctc.state import State, count_parameters
from ctc.training.context import TrainingContext
from ctc.training.head_start import fitted_start


@dataclass(frozen=True, config=CHECKED)
class Options:
    pass


def learn(options: Options, context: TrainingContext, state: State) -> Learned:
    start = fitted_start(context, None)
    assert start.fitted
    own = head_tensors(absorb(start.fitted, start.standardiser))
    return Learned(own, {}, count_parameters(own))


PROBE = Method(
    summary="A linear head fitted on frozen features; no prompts.",
    trains="a head",
    stores="heads",
    options=Options,
    learn=learn,
    ignores=("head", "loss", "epochs", "batch_size", "rate", "head_rate", "decay", "keep", "compile"),
    validates=False,
)
