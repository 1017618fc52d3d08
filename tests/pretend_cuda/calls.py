"""Python calls that name a device or ask for one. They must be answered before a CPU build of torch sees "cuda"."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from tests.pretend_cuda.operators import first_card
from tests.pretend_cuda.placement import HOST, device_of, on_card, place, tensors_in, unobserved

_FROM_HOST_VALUES = (torch.tensor, torch.as_tensor, Tensor.new_tensor)


class Calls(TorchFunctionMode):
    def __init__(self, driver, operators):
        super().__init__()
        self.driver, self.operators = driver, operators
        self.answers = {
            Tensor.device.__get__: lambda tensor: device_of(tensor) if on_card(tensor) else tensor.device,
            Tensor.is_cuda.__get__: on_card,
            Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not on_card(tensor),
            Tensor.to: self._to,
            Tensor.cpu: lambda tensor: self._to(tensor, "cpu"),
            Tensor.cuda: lambda tensor: self._to(tensor, "cuda"),
            Tensor.tolist: lambda tensor: self._to(tensor, "cpu").tolist(),
            Tensor.numpy: self._numpy,
            Tensor.__array__: lambda tensor, dtype=None: self._numpy(tensor).__array__(dtype),
            Tensor.pin_memory: Tensor.clone,
        }

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in self.answers:
            return self.answers[function](*args, **kwargs)
        if function in (torch.device, torch._C._nn._parse_to):
            return function(*args, **kwargs)
        device = first_card(tensors_in(args, kwargs))
        if function is scaled_dot_product_attention and device != HOST and _in_half_precision(args[0]):
            self.driver.cudnn_allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        if function in _FROM_HOST_VALUES or kwargs.get("device") is not None:
            return self._create(function, args, kwargs, kwargs.get("device") or device)
        with self.operators.creating_on(device):
            return function(*args, **kwargs)

    def _create(self, function, args, kwargs, name):
        if torch.device(name).type == "meta":
            return function(*args, **kwargs)
        device = self.driver.resolve(name)
        with self.operators.creating_on(HOST if function in _FROM_HOST_VALUES else device):
            made = function(*args, **kwargs | {"device": HOST})
        return self._to(made, device) if isinstance(made, Tensor) else made

    def _to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (device_of(args[0]), args[0].dtype)
        name, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if name is not None and name.type == "meta":
            return tensor.to(*args, **kwargs)
        device = device_of(tensor) if name is None else self.driver.resolve(name)
        if device != device_of(tensor):
            # A graph could hold a copy that does not block, but would read the same host memory at every replay.
            if not non_blocking or self.driver.own_capture():
                self.driver.wait(f"a copy to {device}")
            tensor = _Transfer.apply(tensor, device)
        return tensor.to(dtype or tensor.dtype, copy=copy)

    def _numpy(self, tensor, *, force=False):
        if on_card(tensor) and not force:
            raise TypeError(f"can't convert {device_of(tensor)} device type tensor to numpy. Use Tensor.cpu() first.")
        return self._to(tensor, "cpu").numpy(force=force)


class _Transfer(torch.autograd.Function):
    """A copy on another device, whose gradient goes back to the first."""

    @staticmethod
    def forward(context, tensor, device):
        context.source = device_of(tensor)
        with unobserved():
            return place(tensor.clone(), device)

    @staticmethod
    def backward(context, gradient):
        return _Transfer.apply(gradient, context.source), None


def _in_half_precision(tensor):
    return tensor.dtype != torch.float32 or torch.is_autocast_enabled("cpu")
