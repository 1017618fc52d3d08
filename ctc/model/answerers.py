"""What answers for a task. That need not be what its method trained, as ctc sets aside training that did not help."""

from contextlib import suppress

from ctc.core.answered_by import Answerer
from ctc.errors import CtcError
from ctc.spec import Settings
from ctc.statistics.record import Statistics


def answerer_of(settings: Settings, statistics: Statistics | None, *, undone: bool) -> Answerer | None:
    """None if only a plug-in that is not installed could tell."""
    if statistics:
        if not statistics.prompting:
            return "statistics with no prompt"
        if statistics.prompting.borrowed:
            return "statistics under a borrowed prompt"
        return "statistics under the untrained start" if undone else "statistics under the trained prompt"
    if undone:
        return "untrained start"
    # Here, as the methods import torch.
    from ctc.model.options import method_and_options

    with suppress(CtcError):
        method, options = method_and_options(settings)
        if method.adapts_encoder:
            return "trained weights"
        return "trained prompt" if any(part.length for part in method.bank(options)) else "head with no prompt"
    return None
