"""A toy objective, and a comparison of recorded steps with eager ones."""

from dataclasses import replace

import torch
from torch.testing import assert_close

from ctc.encoder.runtime import Runtime
from ctc.events import ignore
from ctc.training.loop import Objective, Term, start_training, step


def distance(x, given):
    return (x - given.mean()).square().mean()


def toy(loss=distance, inputs=None, device="cuda"):
    """Two weights, and a term that claims to be recordable. An update is the size of its inputs."""
    table = torch.linspace(0.1, 0.4, 40, device=device)
    inputs = inputs or (lambda size, number: table[number : number + size])
    term = Term(inputs, lambda tensors, given: loss(tensors["x"], given), recordable=True)
    return Objective({"x": torch.zeros(2, device=device)}, {"x": 0.01}, (term,))


def on_cuda(dtype=torch.float32):
    return Runtime(torch.device("cuda"), dtype, compile=False, cache_bytes=0)


def trained_as_eagerly(objective, updates, runtime=None, notify=ignore, tolerance=1e-5):
    """The trainer, once its losses and its whole state have matched an eager one's under a falling rate."""
    runtime = runtime or on_cuda()
    unrecordable = replace(objective, terms=tuple(replace(term, recordable=False) for term in objective.terms))
    recorded, eager = start_training(objective, runtime, notify=notify), start_training(unrecordable, runtime)
    losses = [[step(trainer, each, i, 1 / (1 + i)) for i, each in enumerate(updates)] for trainer in (recorded, eager)]
    assert_close(*losses, atol=tolerance, rtol=tolerance)
    assert_close(recorded.tensors, eager.tensors, atol=10 * tolerance, rtol=tolerance)
    adam = (trainer.optimiser.state_dict()["state"] for trainer in (recorded, eager))
    assert_close(*adam, atol=10 * tolerance, rtol=tolerance)
    assert recorded.scaler.state_dict() == eager.scaler.state_dict()
    assert eager.graphs is None
    return recorded
