"""The loss registry: for each setting that names a loss, the forms it can take."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

from torch import Tensor

from ctc.errors import look_up
from ctc.losses import p_info, s_info, task

Loss = Callable[..., Tensor]

LOSSES: Mapping[str, Mapping[str, Loss]] = MappingProxyType(
    {
        "loss": {"cross-entropy": task.cross_entropy},
        "p_info": {"cosine": p_info.cosine, "printed": p_info.printed},
        "s_info": {"cosine": s_info.cosine, "printed": s_info.printed},
    }
)


def find_loss(setting: str, form: str) -> Loss:
    return look_up(setting, form, LOSSES[setting])
