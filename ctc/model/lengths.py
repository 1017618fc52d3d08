"""In how many pieces to read a new task's texts, where the user has not said."""

from collections.abc import Sequence

import numpy as np

from ctc.data.task import Row, Task
from ctc.data.templates import in_pieces
from ctc.model.plan import Plan

MOST_PIECES = 8
# The share of the texts that are to be read whole,
_WHOLE = 0.95
# unless that is more work than this, in tokens times layers times width squared: a million tokens of MiniLM's,
_WORK = 1e12
# and also this many times the work of one piece.
_SLOWER = 1.5
_SAMPLE = 400


def enough_pieces(plan: Plan, task: Task, rows: Sequence[Row], max_length: int) -> int:
    """The fewest that hold nearly every text, within a bound on the time. `task` has the templates that are read."""
    sample, checkpoint = sorted(rows, key=lambda row: sum(map(len, row))), plan.checkpoint
    sample = sample[:: -max(1, len(rows) // _SAMPLE)]
    divided = in_pieces(sample, task.templates[0], task.fields, checkpoint.tokenizer, max_length, MOST_PIECES)
    wanted = int(np.quantile([*map(len, divided)], _WHOLE, method="higher"))
    lengths = np.array([sum(len(piece.ids) for piece in pieces) for pieces in divided])
    tokens = {count: len(rows) * np.minimum(lengths, count * max_length).mean() for count in range(1, wanted + 1)}
    bound = max(_WORK / (checkpoint.depth * checkpoint.width**2), _SLOWER * tokens[1])
    return max(count for count, total in tokens.items() if total <= bound)
