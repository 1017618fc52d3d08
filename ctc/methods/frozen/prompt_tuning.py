"""Prompt tuning (Lester et al. 2021), with one prompt that every task trains on, and a head for each."""

from pydantic.dataclasses import dataclass

from ctc.core.validation import CHECKED
from ctc.heads.linear import head_tensors
from ctc.methods.frozen.classification import classification, train_prompts
from ctc.methods.method import Learned, Method
from ctc.prompts.bank import new_prompt
from ctc.spec import Count
from ctc.state import State, count_parameters
from ctc.training.context import TrainingContext, generator


@dataclass(frozen=True, config=CHECKED)
class Options:
    prompt_length: Count = 40


def learn(options: Options, context: TrainingContext, state: State) -> Learned:
    fresh = new_prompt(context.network, options.prompt_length, generator=generator(context, "prompt"))
    trained, head = train_prompts(
        context, classification(context, state.shared or {"prompt": fresh}, lambda own: own["prompt"])
    )
    return Learned(head_tensors(head), {"prompt": trained["prompt"]}, count_parameters(trained))


PROMPT_TUNING = Method(
    summary="One prompt, which every task trains on.",
    trains="the prompt and a head",
    stores="the prompt and heads",
    options=Options,
    learn=learn,
    prompt=lambda options, state, index: state.shared["prompt"],
    prompt_length=lambda options, index: options.prompt_length,
)
