"""The method registry."""

from typing import Any

from ctc.core.registry import Registry
from ctc.core.validation import field_names, to_plain
from ctc.methods.frozen.infocomp import INFOCOMP
from ctc.methods.frozen.per_task import PER_TASK
from ctc.methods.frozen.probe import PROBE
from ctc.methods.frozen.progprompt import PROGPROMPT
from ctc.methods.frozen.prompt_tuning import PROMPT_TUNING
from ctc.methods.frozen.q_tuning import Q_TUNING
from ctc.methods.full.a_gem import A_GEM
from ctc.methods.full.finetune import FINETUNE
from ctc.methods.full.idbr import IDBR
from ctc.methods.full.infocl import INFOCL
from ctc.methods.full.mbpa import MBPA
from ctc.methods.full.replay import REPLAY
from ctc.methods.full.slm import SLM
from ctc.methods.method import Method
from ctc.spec import ContinualRun


def _flaw(entry: Any) -> str | None:
    if not isinstance(entry, Method):
        return "it was not made by ctc.plugin.prompt_method or full_model_method"
    for name, default in to_plain(entry.options()).items():
        if name in field_names(ContinualRun):
            return f"its option '{name}' has the name of one of ctc's settings"
        if not isinstance(default, bool | int | float | str):
            return f"its option '{name}' must default to a number, a string or a boolean"
    return None


METHODS: Registry[Method] = Registry(
    "method",
    "ctc.methods",
    {
        "infocomp": INFOCOMP,
        "progprompt": PROGPROMPT,
        "per-task": PER_TASK,
        "probe": PROBE,
        "prompt-tuning": PROMPT_TUNING,
        "q-tuning": Q_TUNING,
        "slm": SLM,
        "finetune": FINETUNE,
        "replay": REPLAY,
        "a-gem": A_GEM,
        "mbpa++": MBPA,
        "idbr": IDBR,
        "infocl": INFOCL,
    },
    _flaw,
)
