"""Which device a tensor is on. The mark is on its storage, so that views and `.data` share it."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes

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
    """Those among the values, and in their lists, tuples and dictionaries."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple | dict):
            found += tensors_in(*(value.values() if isinstance(value, dict) else value))
    return found


@contextmanager
def unobserved():
    """Plain torch on the CPU, for the pretend device's own work."""
    with torch.no_grad(), torch._C.DisableTorchFunction(), _disable_current_modes():
        yield
