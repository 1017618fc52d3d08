"""A CUDA graph as a tape of operators. As in a real one, memory is read anew at each replay, and numbers are not."""

from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_map_only

from tests.pretend_cuda.driver import Capture
from tests.pretend_cuda.placement import on_card, tensors_in, unobserved
from tests.pretend_cuda.rules import written_by


@dataclass(frozen=True)
class Kernel:
    operator: object
    args: tuple
    kwargs: dict
    outputs: list


def run_and_tape(capture, operator, args, kwargs):
    """The operator does run, since what follows needs its outputs. The capture's end undoes what it overwrote."""
    if operator.is_view or torch.Tag.inplace_view in operator.tags:
        return operator(*args, **kwargs)
    capture.overwritten += [(each.detach(), each.clone()) for each in written_by(operator, args, kwargs)]
    arguments = _as_taped((args, kwargs))
    result = operator(*args, **kwargs)
    capture.kernels.append(Kernel(operator, *arguments, [each.detach() for each in tensors_in(result)]))
    return result


def _as_taped(values):
    """A tensor on a card stands for its memory, in its present shape. One on the host is only a number."""
    return tree_map_only(torch.Tensor, lambda each: each.detach() if on_card(each) else each.clone(), values)


class Graph:
    def __init__(self, driver):
        self.driver = driver
        self.kernels = None

    def capture_begin(self, pool=None, capture_error_mode="global"):
        if self.driver.capture:
            raise RuntimeError("Only one capture may be under way in a process")
        self.driver.capture = Capture(capture_error_mode)

    def capture_end(self):
        capture, self.driver.capture = self.driver.capture, None
        with unobserved():
            for tensor, values in reversed(capture.overwritten):
                tensor.copy_(values)
        if capture.ruined:
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")
        self.kernels = capture.kernels
        self.driver.recorded += 1

    def replay(self):
        self.driver.replayed += 1
        with unobserved():
            for kernel in self.kernels:
                fresh = tensors_in(kernel.operator(*kernel.args, **kernel.kwargs))
                for output, values in zip(kernel.outputs, fresh, strict=True):
                    output.copy_(values)
