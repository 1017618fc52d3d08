"""Each of torch's operators under CUDA's rules. This level also sees backward passes and the parts of composites."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.pretend_cuda.graphs import run_and_tape
from tests.pretend_cuda.placement import HOST, device_of, on_card, place, storage_of, tensors_in
from tests.pretend_cuda.rules import makes_the_host_wait, name_of, require_one_device


class Operators(TorchDispatchMode):
    def __init__(self, driver):
        super().__init__()
        self.driver = driver
        self.default_device = HOST

    @contextmanager
    def creating_on(self, device):
        """Where tensors go that are made from no other. torch's C++ asks for the CPU, as it cannot see the marks."""
        before, self.default_device = self.default_device, device
        try:
            yield
        finally:
            self.default_device = before

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            inputs = tensors_in(args, kwargs)
            device = first_card(inputs) if inputs else self.default_device
            if device == HOST:
                return operator(*args, **kwargs)
            result = self._launch(operator, args, kwargs)
            given = {id(storage_of(each)) for each in inputs}
            for tensor in tensors_in(result):
                if id(storage_of(tensor)) not in given:
                    place(tensor, device)
            return result

    def _launch(self, operator, args, kwargs):
        require_one_device(operator, args, kwargs)
        if makes_the_host_wait(operator, args):
            self.driver.wait(name_of(operator))
        self.driver.operators.add(name_of(operator))
        capture = self.driver.own_capture()
        return run_and_tape(capture, operator, args, kwargs) if capture else operator(*args, **kwargs)


def first_card(tensors):
    """The device of the first that is on a card, or else the host."""
    return next((device_of(each) for each in tensors if on_card(each)), HOST)
