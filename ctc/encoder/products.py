"""The frozen layers' matrix products, in the type and through the library that the machine is quickest with."""

from functools import cached_property
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import gelu, linear

from ctc.backbones.adapter import Module
from ctc.encoder.runtime import Runtime


class _Halved(nn.Linear):
    """Stored in half precision, to which autocast would otherwise convert the weight at every use."""

    def forward(self, input: Tensor) -> Tensor:
        output = linear(input.to(self.weight.dtype), self.weight, self.bias)
        return output if torch.is_autocast_enabled(input.device.type) else output.to(input.dtype)


class _Product(torch.autograd.Function):
    """A frozen layer's product, of which only the input needs a gradient."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: Any) -> Tensor:
        context.layer = layer
        return layer.product(inputs, layer.weight, layer.bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.layer.product(gradient, context.layer.transposed, None), None


class _ThroughMkl(nn.Linear):
    """MKL is quickest with a weight that lies in memory input by input, which is not how torch keeps it."""

    product = staticmethod(linear)
    arranged = staticmethod(lambda weight: weight.T.contiguous().T)

    @cached_property
    def transposed(self) -> Tensor:
        """The weight for the backward pass. Only the layers that a gradient passes through pay for this copy."""
        return self.arranged(self.weight.T)

    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return linear(input, self.weight, self.bias)
        return _Product.apply(input, self) if input.requires_grad else self.product(input, self.weight, self.bias)


def onednn_linear(
    inputs: Float[Tensor, "*rows narrow"], weight: Float[Tensor, "wide narrow"], bias: Tensor | None
) -> Float[Tensor, "*rows wide"]:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _ThroughOneDnn(_ThroughMkl):
    product = staticmethod(onednn_linear)  # type: ignore[assignment]
    arranged = staticmethod(lambda weight: weight.contiguous())


def prefers_onednn() -> bool:
    """Whether this is an AMD CPU with AVX-512, which MKL, torch's default for fp32, leaves unused there.

    Timing both would tell too, but they round differently, and a run must repeat to the bit.
    """
    name = torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
    return "AMD" in name and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _plain_gelu(inputs: Tensor) -> Tensor:
    """GELU by torch's own kernel, to which a transposed view leads.

    oneDNN's keeps a small record for each shape. Strewn over the heap, those hold on to hundreds of megabytes.
    """
    return gelu(inputs.mT).mT


def spare_the_heap(encoder: Module) -> None:
    """Change the activations of a newly loaded encoder, so that batches of many lengths do not grow the process."""
    for module in encoder.modules():
        if getattr(module, "act", None) is gelu:
            module.act = _plain_gelu


def quicken(encoder: Module, runtime: Runtime) -> None:
    """Change the linear layers of a newly loaded encoder, whose weights must never be trained, to suit the runtime."""
    layers = [module for name, module in encoder.named_modules() if type(module) is nn.Linear and "layer" in name]
    if runtime.dtype != torch.float32:
        for layer in layers:
            layer.to(runtime.dtype).__class__ = _Halved
    elif runtime.device.type == "cpu" and torch.backends.mkl.is_available():
        kind = _ThroughOneDnn if prefers_onednn() else _ThroughMkl
        for layer in layers:
            layer.__class__, layer.weight.data = kind, kind.arranged(layer.weight.data)
