"""Whether a task's validation rows can bear a decision: on the epoch, on undoing training, or on calibration."""

import torch

from ctc.training.context import TrainingContext

FEWEST_ROWS = 20
# The share of the training rows whose class may lack validation rows. A few rare classes change no verdict.
UNCOVERED_SHARE = 0.1


def validation_shortfall(context: TrainingContext) -> str | None:
    """Why the validation rows must decide nothing. None if they may, or if there are none."""
    if context.validation is None:
        return None
    held, trained = context.validation.labels, context.train.labels
    if len(held) < FEWEST_ROWS:
        return f"there are {len(held)}, and {FEWEST_ROWS} are needed"
    if context.task.multi_label:
        return None
    lacking = trained[~torch.isin(trained, held)]
    if len(held.unique()) < 2 or len(lacking) > UNCOVERED_SHARE * len(trained):
        return f"they hold {len(held.unique())} of the {len(context.task.labels)} classes"
    return None
