"""Per-task Prompts: each task trains a prompt of its own, and nothing is shared."""

from pydantic.dataclasses import dataclass

from ctc.core.validation import CHECKED
from ctc.encoder.network import Prompt
from ctc.heads.linear import head_tensors
from ctc.methods.frozen.classification import classification, solve
from ctc.methods.method import Learned, Method
from ctc.prompts.bank import new_prompt
from ctc.spec import Count
from ctc.state import State, Tensors, count_parameters
from ctc.training.context import Lesson, generator


@dataclass(frozen=True, config=CHECKED)
class Options:
    prompt_length: Count = 40


def _assemble(tensors: Tensors) -> Prompt:
    return tensors["prompt"]


def learn(options: Options, lesson: Lesson, state: State) -> Learned:
    start = new_prompt(lesson.network, options.prompt_length, generator=generator(lesson, "prompt"))
    trained, head = solve(lesson, classification(lesson, {"prompt": start}, _assemble))
    own = {"prompt": trained["prompt"], **head_tensors(head)}
    return Learned(own, {}, count_parameters(trained))


PER_TASK = Method(
    summary="A separate prompt for each task; nothing is shared.",
    trains="a prompt and a head",
    stores="prompts and heads",
    options=Options,
    learn=learn,
    prompt=lambda options, state, index: state.tasks[index].tensors["prompt"],
    prompt_rows=lambda options, index: options.prompt_length,
)
