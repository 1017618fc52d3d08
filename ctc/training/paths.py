"""Which steps may be recorded as CUDA graphs, and the shapes in which their batches are drawn."""

from ctc.backbones.bert import BERT
from ctc.backbones.layout import Shapes
from ctc.encoder.network import Network
from ctc.encoder.runtime import Runtime
from ctc.losses import LOSSES, Loss


def records_graphs(runtime: Runtime) -> bool:
    return runtime.device.type == "cuda" and runtime.records and not runtime.compile


def is_own_loss(loss: Loss) -> bool:
    """Whether ctc ships the loss. A plug-in's might read the host."""
    return any(loss is own for forms in LOSSES.values() for own in forms.built_in.values())


def stays_on_device(network: Network) -> bool:
    """Whether the prompted layers are known never to involve the host.

    transformers' own forward pass inspects its mask, and DeBERTa's attention makes tensors of Python numbers.
    """
    adapter = network.backbone.checkpoint.adapter
    return all(getattr(adapter, part) is getattr(BERT, part) for part in ("embed_prompt", "layer", "last_layer"))


def batch_shapes(network: Network) -> Shapes:
    if network.runtime.compile:
        return "traced"
    return "static" if records_graphs(network.runtime) and stays_on_device(network) else "free"
