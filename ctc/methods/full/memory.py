"""The training examples that a method keeps: how they are chosen, stored and read back."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import torch
from jaxtyping import Int
from pydantic.dataclasses import dataclass

from ctc.core.validation import CHECKED
from ctc.encoder.corpus import Indices
from ctc.heads.estimators import Features
from ctc.methods.full.adaptation import Example
from ctc.spec import Amount, Share
from ctc.state import State, Tensors
from ctc.store.arrays import KEPT_LABELS
from ctc.training.context import TrainingContext, stream

# From a class's rows, how many of them to keep and a random stream, those to keep.
_Pick: TypeAlias = Callable[[Indices, int, np.random.Generator], Indices]


@dataclass(frozen=True, config=CHECKED)
class MemoryOptions:
    # Of each class's rows. At least one is kept, unless this is 0.
    memory_share: Share = 0.01
    # A fixed number of rows a class, in place of the share.
    memory_shots: Amount = 0


def at_random(options: MemoryOptions, context: TrainingContext, examples: Sequence[Example]) -> list[Example]:
    return [*_choose(options, context, examples, lambda rows, count, rng: rng.choice(rows, count, replace=False))]


def by_k_means(
    options: MemoryOptions, context: TrainingContext, examples: Sequence[Example], features: Features
) -> list[Example]:
    """In each class, the example nearest to each centre. A centre whose nearest is taken gets its next."""
    from scipy.cluster.vq import kmeans2
    from scipy.spatial.distance import cdist

    points = features.cpu().double().numpy()

    def pick(rows: Indices, count: int, rng: np.random.Generator) -> Int[np.ndarray, " kept"]:
        with warnings.catch_warnings(action="ignore"):  # Repeated texts leave clusters empty, which does no harm.
            centres, _ = kmeans2(points[rows], count, minit="points", rng=rng)
        taken = np.zeros(len(rows), dtype=bool)
        for distances in cdist(centres, points[rows]):
            taken[np.where(taken, np.inf, distances).argmin()] = True
        return rows[taken]

    return [*_choose(options, context, examples, pick)]


def _choose(
    options: MemoryOptions, context: TrainingContext, examples: Sequence[Example], pick: _Pick
) -> Iterator[Example]:
    labels, rng = np.array([example.label for example in examples]), stream(context, "memory")
    for rows in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        by_share = max(1, round(options.memory_share * len(rows))) if options.memory_share else 0
        if count := min(options.memory_shots or by_share, len(rows)):
            yield from (examples[row] for row in np.sort(pick(rows, count, rng)))


def memory_tensors(kept: Sequence[Example]) -> Tensors:
    if not kept:
        return {}
    return {
        "memory.ids": torch.from_numpy(np.concatenate([example.ids for example in kept])),
        "memory.lengths": torch.tensor([len(example.ids) for example in kept], dtype=torch.int32),
        "memory.boundaries": torch.tensor([example.boundary for example in kept], dtype=torch.int32),
        KEPT_LABELS: torch.tensor([example.label for example in kept], dtype=torch.int32),
    }


class Memory:
    """The examples that some tasks keep, task by task. Each is decoded only when it is asked for."""

    def __init__(self, tasks: Mapping[int, Tensors]) -> None:
        keeping = {task: tensors for task, tensors in tasks.items() if KEPT_LABELS in tensors}
        self.ids, lengths, self.boundaries, self.labels = (
            np.concatenate([np.zeros(0, np.int32), *(each[name].cpu().numpy() for each in keeping.values())])
            for name in ("memory.ids", "memory.lengths", "memory.boundaries", KEPT_LABELS)
        )
        self.edges = np.pad(lengths.cumsum(), (1, 0))
        self.tasks = np.repeat([*keeping], [len(each[KEPT_LABELS]) for each in keeping.values()])

    def __len__(self) -> int:
        return len(self.labels)

    def examples(self, places: Iterable[int] | None = None) -> list[Example]:
        """All of them, or those at `places`."""
        return [*map(self._example, range(len(self)) if places is None else places)]

    def _example(self, place: int) -> Example:
        ids = self.ids[self.edges[place] : self.edges[place + 1]]
        return Example(ids, int(self.boundaries[place]), int(self.tasks[place]), int(self.labels[place]))


def stored_examples(state: State) -> list[Example]:
    return Memory({task: learned.tensors for task, learned in enumerate(state.tasks)}).examples()
