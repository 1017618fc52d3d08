"""A method: each task's prompt starts as the previous task's, and is held near it."""

from dataclasses import dataclass, replace

from ctc.plugin import Objective, Part, State, Term, TrainingContext, prompt_method


@dataclass(frozen=True)
class Options:
    prompt_length: int = 20
    anchor_weight: float = 0.1


def bank(options: Options) -> list[Part]:
    return [Part("prompt", options.prompt_length, donor=lambda context, earlier, prompt: earlier[-1])]


def anchored(options: Options, context: TrainingContext, state: State, objective: Objective) -> Objective:
    if not state.tasks:
        return objective
    anchor = Term(
        inputs=lambda rows, step: objective.start["prompt"],
        loss=lambda tensors, start: options.anchor_weight * (tensors["prompt"] - start).square().mean(),
    )
    return replace(objective, terms=(*objective.terms, anchor))


WARM_START = prompt_method("Each prompt starts from the one before.", options=Options, bank=bank, extend=anchored)
