"""Which device a tensor is on. The mark is on its storage, so that views and `.data` share it."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

HOST = torch.device("cpu")


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def device_of(tensor):
    return getattr(storage_of(tensor), "pretend_device", HOST)


def on_card(tensor):
    return device_of(tensor) != HOST


def place(tensor, device):
    storage_of(tensor).pretend_device = device
    return tensor


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


@contextmanager
def unobserved():
    """Plain torch on the CPU, for the pretend device's own work."""
    with torch.no_grad(), torch._C.DisableTorchFunction(), _disable_current_modes():
        yield
