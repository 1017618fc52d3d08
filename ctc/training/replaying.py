"""One recorded graph for each shape of a step's inputs, within a bound on their number and memory."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ctc.errors import first_line
from ctc.events import Listener, Notice
from ctc.training.buffers import copied, signature, tensors_in
from ctc.training.recording import Recorder, Recording

# Common shapes come early, so those that find no room are mostly rare ones.
MOST_GRAPHS = 128


@dataclass(frozen=True)
class Graph:
    recording: Recording
    buffers: list[Tensor]


@dataclass(frozen=True)
class Graphs:
    """A trainer's graphs. They change in place, as it does."""

    recorder: Recorder
    device: torch.device
    notify: Listener
    # Clears what a step that was only partly recorded has left behind.
    tidy: Callable[[], None]
    by_shape: dict[Hashable, Graph] = field(default_factory=dict)
    # Once there is one, nothing more is recorded.
    failures: list[str] = field(default_factory=list)


def run(graphs: Graphs, work: Callable[[Any], Tensor], inputs: Any) -> Float[Tensor, ""]:
    """Do `work(inputs)` exactly once: by replay if their shape has a graph, else directly. The result is the caller's.

    `work` must be the same at every call, and depend on nothing but tensors that stay in place.
    """
    shape = signature(inputs, graphs.device)
    if graph := graphs.by_shape.get(shape):
        if graph.buffers:
            torch._foreach_copy_(graph.buffers, tensors_in(inputs))
        graph.recording.replay()
        return graph.recording.result.clone()
    if shape is None or not _has_room(graphs):
        return work(inputs)
    kept = copied(inputs)
    result = graphs.recorder.warm_up(partial(work, kept))
    try:
        graphs.by_shape[shape] = Graph(graphs.recorder.record(partial(work, kept)), tensors_in(kept))
        return result
    except RuntimeError as error:
        graphs.failures.append(first_line(error))
    graphs.tidy()
    release(graphs)
    graphs.notify(Notice(f"A step could not be recorded ({graphs.failures[0]}), so this task trains more slowly."))
    return result


def release(graphs: Graphs) -> None:
    """Drop the graphs and give their memory back. Nothing may be recorded with their recorder afterwards."""
    graphs.by_shape.clear()
    graphs.recorder.release()


def _has_room(graphs: Graphs) -> bool:
    if graphs.failures or len(graphs.by_shape) >= MOST_GRAPHS:
        return False
    sizes = (each.recording.size + sum(buffer.nbytes for buffer in each.buffers) for each in graphs.by_shape.values())
    return sum(sizes) < graphs.recorder.budget
