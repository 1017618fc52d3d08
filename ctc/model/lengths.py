"""In how many pieces to read a new task's texts, where the user has not said."""

from collections.abc import Sequence

import numpy as np

from ctc.data.task import Row, Task
from ctc.data.templates import in_pieces
from ctc.model.plan import Plan

MOST_PIECES = 8
# Enough pieces are chosen for this share of the texts to be read whole.
_WHOLE_SHARE = 0.95
# The work allowed, in tokens times layers times width squared (a million tokens on MiniLM), or else this many times
# the work of one piece if that is more.
_MOST_WORK, _MOST_SLOWDOWN = 1e12, 1.5
_SAMPLE = 400


def enough_pieces(plan: Plan, task: Task, rows: Sequence[Row], max_length: int) -> int:
    """The fewest pieces that hold nearly every text, within a bound on the work. `task` has its final templates."""
    order, checkpoint = (
        np.fromiter((sum(map(len, row)) for row in rows), np.int64).argsort(stable=True),
        plan.checkpoint,
    )
    sample = [rows[place] for place in order[:: -max(1, len(rows) // _SAMPLE)].tolist()]
    divided = in_pieces(sample, task.templates[0], task.fields, checkpoint.tokenizer, max_length, MOST_PIECES)
    wanted = int(np.quantile([*map(len, divided)], _WHOLE_SHARE, method="higher"))
    lengths = np.array([sum(len(piece.ids) for piece in pieces) for pieces in divided])
    tokens = {count: len(rows) * np.minimum(lengths, count * max_length).mean() for count in range(1, wanted + 1)}
    bound = max(_MOST_WORK / (checkpoint.depth * checkpoint.width**2), _MOST_SLOWDOWN * tokens[1])
    return max(count for count, total in tokens.items() if total <= bound)
