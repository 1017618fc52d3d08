"""The method registry."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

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
