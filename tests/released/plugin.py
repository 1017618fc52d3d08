"""A plug-in that uses each name and field of the table in release 0dd2030's docs/extending.md, and no others."""

from dataclasses import dataclass, replace

import torch

from ctc.plugin import (
    EvaluationContext,
    Learned,
    Objective,
    Part,
    State,
    Term,
    TrainingContext,
    batch_features,
    draw,
    full_model_method,
    minimise,
    prompt_method,
)

# What ctc has called, or has given.
SEEN = set()


@dataclass(frozen=True)
class Options:
    length: int = 2
    note: str = ""
    wanted: bool = True


def bank(options):
    return [
        Part("own", options.length, "task", lambda context, earlier, prompt: SEEN.add("donor") or earlier[-1]),
        *(Part(name=scope, length=1, scope=scope) for scope in ("progressive", "shared", "snapshot")),
    ]


def hooked(options, context, state, objective):
    def transform_gradients(tensors, gradients, step):
        SEEN.add("transform_gradients")
        return gradients

    def prepare(tensors, update):
        SEEN.add("prepare")
        return {}

    assert objective.rates.keys() <= objective.start.keys()
    SEEN.update(name.partition(".")[0] for name in objective.start)
    never = Term(inputs=lambda rows, step: None, loss=lambda tensors, inputs: 1 / 0)
    return replace(objective, terms=(*objective.terms, never), transform_gradients=transform_gradients, prepare=prepare)


def learn_a_head(options, context, state):
    assert isinstance(context, TrainingContext)
    assert isinstance(state, State)
    assert all(each.task.name != context.task.name and "head.bias" in each.tensors for each in state.tasks)
    assert all(len(part.rows) == len(part.labels) for part in (context.train, context.validation) if part)
    assert context.schedule is not None

    def loss(tensors, drawn):
        logits = batch_features(context.network, drawn.batch, None) @ tensors["head.weight"].T + tensors["head.bias"]
        return context.loss(logits, context.train.labels[drawn.rows]) @ drawn.weights

    classes, generator = len(context.task.labels), torch.Generator().manual_seed(context.seed)
    width = batch_features(context.network, draw(context, torch.arange(1).numpy(), 0).batch, None).shape[1]
    start = {"head.weight": torch.randn(classes, width, generator=generator) / 100, "head.bias": torch.zeros(classes)}
    term = Term(lambda rows, step: draw(context, rows, 0), loss)
    trained = minimise(context, Objective(start, dict.fromkeys(start, 0.01), (term,)))
    SEEN.add("learn")
    return Learned(trained, state.shared, classes * (width + 1))


def first_class(options, context, state):
    assert isinstance(context, EvaluationContext)
    assert (context.task_known, context.network is None) == (True, False)
    SEEN.add("score")
    return torch.eye(len(state.tasks[context.index].task.labels))[0].repeat(len(context.rows), 1)


def p_info(head, w1, prompt):
    SEEN.add("p_info")
    return (head @ w1 @ prompt.T).mean()


def p_info_with_words(head, w1, prompt, words, mask):
    SEEN.add("words")
    return (words[mask] @ prompt.T).mean()


def s_info(now, wq, before):
    SEEN.add("s_info")
    return (now @ wq.T - before).square().sum(dim=1)


SCOPES = prompt_method("A part of each scope.", bank=bank, options=Options, extend=hooked)
HEAD = prompt_method("A head alone.", bank=lambda options: [], learn=learn_a_head)
WHOLE = full_model_method("Always the first class.", options=Options, extend=hooked, learn=None, score=first_class)
