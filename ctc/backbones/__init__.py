"""The adapter registry, keyed by the `model_type` in a checkpoint's config."""

from collections.abc import Mapping
from types import MappingProxyType

from ctc.backbones.adapter import Adapter
from ctc.backbones.bert import BERT, ROBERTA
from ctc.backbones.deberta import DEBERTA, DEBERTA_V2
from ctc.backbones.generic import GENERIC

ADAPTERS: Mapping[str, Adapter] = MappingProxyType(
    {"bert": BERT, "roberta": ROBERTA, "xlm-roberta": ROBERTA, "deberta": DEBERTA, "deberta-v2": DEBERTA_V2}
)


def adapter_for(model_type: str) -> Adapter:
    return ADAPTERS.get(model_type, GENERIC)
