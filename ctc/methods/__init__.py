"""The method registry."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from ctc.methods.a_gem import A_GEM
from ctc.methods.finetune import FINETUNE
from ctc.methods.idbr import IDBR
from ctc.methods.infocl import INFOCL
from ctc.methods.infocomp import INFOCOMP
from ctc.methods.mbpa import MBPA
from ctc.methods.method import Method
from ctc.methods.per_task import PER_TASK
from ctc.methods.probe import PROBE
from ctc.methods.progprompt import PROGPROMPT
from ctc.methods.prompt_tuning import PROMPT_TUNING
from ctc.methods.q_tuning import Q_TUNING
from ctc.methods.replay import REPLAY
from ctc.methods.slm import SLM

METHODS: Mapping[str, Method[Any]] = MappingProxyType(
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
    }
)
