"""Per-task Prompts: each task trains a prompt of its own, and nothing is shared."""

from pydantic.dataclasses import dataclass

from ctc.core.validation import CHECKED
from ctc.encoder.network import Prompt
from ctc.heads.linear import head_tensors
from ctc.methods.frozen.classification import classification, train_prompts
from ctc.methods.method import Learned, Method
from ctc.prompts.bank import new_prompt
from ctc.spec import Count
from ctc.state import State, Tensors, count_parameters
from ctc.training.context import TrainingContext, generator


@dataclass(frozen=True, config=CHECKED)
class Options:
    prompt_length: Count = 40


def _assemble(tensors: Tensors) -> Prompt:
    return tensors["prompt"]


def learn(options: Options, context: TrainingContext, state: State) -> Learned:
    start = new_prompt(context.network, options.prompt_length, generator=generator(context, "prompt"))
    trained, head = train_prompts(context, classification(context, {"prompt": start}, _assemble))
    own = {"prompt": trained["prompt"], **head_tensors(head)}
    return Learned(own, {}, count_parameters(trained))


PER_TASK = Method(
    summary="A separate prompt for each task; nothing is shared.",
    trains="a prompt and a head",
    stores="prompts and heads",
    options=Options,
    learn=learn,
    prompt=lambda options, state, index: state.tasks[index].tensors["prompt"],
    prompt_length=lambda options, index: options.prompt_length,
)
